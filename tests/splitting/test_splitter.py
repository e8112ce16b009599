"""`Splitter` partitions plain arrays by class, group, duplicates and time."""

import numpy as np
import pytest

from resample_cli.exceptions import DataError
from resample_cli.messages import Parameter
from resample_cli.splitting.splitter import ExclusionReason, Splitter

INDICES = np.arange(1000)
LABELS = (INDICES % 20 == 0).astype(int)
GROUPS = np.random.default_rng(0).integers(100, size=1000)


@pytest.mark.parametrize(
    ("test_size", "expected_counts"),
    [(0.2, [200, 11, 1, 0]), (0.01, [10, 1, 1, 0]), (0.99, [990, 52, 1, 0]), (100, [94, 5, 1, 0])],
)
def test_each_class_of_two_or_more_rows_is_in_both_partitions(test_size, expected_counts):
    labels = np.repeat([0, 1, 2, 3], [1000, 53, 2, 1])
    split = Splitter(labels).split_rows(test_size, valid_size=0, seed=0)
    assert np.bincount(labels[split.test], minlength=4).tolist() == expected_counts
    assert sorted([*split.train, *split.test]) == list(range(len(labels)))


@pytest.mark.parametrize("groups", [None, GROUPS], ids=["rows", "groups"])
def test_folds_are_stratified_and_hold_out_each_row_once(groups):
    folds = Splitter(LABELS, groups).build_folds(INDICES, 5, np.random.default_rng(0))
    assert sorted(np.concatenate([held_out for _, held_out in folds])) == INDICES.tolist()
    assert all(abs(LABELS[held_out].sum() - 10) <= 1 for _, held_out in folds)


def test_folds_and_bootstrap_samples_keep_groups_together():
    splitter, rng = Splitter(LABELS, GROUPS), np.random.default_rng(0)
    folds = [*splitter.build_folds(INDICES, 5, rng), splitter.draw_bootstrap(INDICES, rng)]
    for train, held_out in folds:
        assert len(held_out)
        assert set(GROUPS[train]).isdisjoint(GROUPS[held_out])


@pytest.mark.parametrize("seed", range(7))
@pytest.mark.parametrize("group_count", [5, 6, 7])
def test_few_groups_fill_every_fold(group_count, seed):
    rng = np.random.default_rng([group_count, seed])
    labels = rng.permutation(np.repeat([0, 1], [500, 100]))
    groups = rng.choice(group_count, 600, p=rng.dirichlet(np.full(group_count, 4)))
    folds = Splitter(labels, groups).build_folds(np.arange(600), 5, rng)
    groups_by_fold = [np.unique(groups[held_out]) for _, held_out in folds]
    assert all(map(len, groups_by_fold))
    assert sorted(np.concatenate(groups_by_fold)) == list(range(group_count))


def test_time_folds_train_on_all_earlier_periods():
    splitter = Splitter(LABELS, times=INDICES // 10)
    folds = splitter.build_folds(INDICES, 4, np.random.default_rng(0))
    assert [(train.tolist(), held_out.tolist()) for train, held_out in folds] == [
        (list(range(cutoff)), list(range(cutoff, cutoff + 200))) for cutoff in (200, 400, 600, 800)
    ]


def test_time_split_excludes_unlabeled_rows_the_gap_and_groups_seen_in_train():
    splitter = Splitter(
        labels=np.array([-1, 0, 1, 0, 1, 0, 1]),
        groups=np.array([0, 1, 2, 3, 1, 3, 4]),
        times=np.arange(7.0),
        gap=1,
    )
    split = splitter.split_rows(test_size=0, valid_size=0, seed=0, test_from=4)
    assert (split.train.tolist(), split.test.tolist()) == ([1, 2], [5, 6])
    assert {reason: indices.tolist() for reason, indices in split.excluded.items()} == {
        ExclusionReason.NO_LABEL: [0],
        ExclusionReason.GAP: [3],
        ExclusionReason.SEEN_GROUP: [4],
    }


@pytest.mark.parametrize(
    ("field", "expected_parameter"),
    [
        ("groups", Parameter("group")),
        ("times", Parameter("time")),
        ("duplicate_ids", Parameter("no_group", True)),
    ],
)
def test_constant_split_column_raises_an_error_that_names_the_parameter(field, expected_parameter):
    splitter = Splitter(LABELS, **{field: np.zeros(1000, int)})
    with pytest.raises(DataError, match="1,000 rows") as raised:
        splitter.split_rows(test_size=0.2, valid_size=0, seed=0)
    assert raised.value.parameters == [expected_parameter]
