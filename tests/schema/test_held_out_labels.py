"""In a split by key or time, the labels of held-out rows have no effect on train."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from target_tables import build_shops, format_options

from resample_cli import resample

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # they are not under test

LABEL_NAMES = ["a", "b", "c"]
OPTIONS_BY_TARGET_TYPE = {
    "indicators": {},
    "lists": {"label_separator": "|"},
    "classes": {},
    "numeric": {"above": "80%", "below": "15%"},
}


def draw_target_columns(rng, row_count, target_type, probabilities):
    """Return target columns by name, in which `LABEL_NAMES` occur with `probabilities`."""
    indicators = rng.random((row_count, 3)) < probabilities
    if target_type == "indicators":
        return dict(zip(LABEL_NAMES, indicators.T.astype(int), strict=True))
    if target_type == "lists":
        return {"y": ["|".join(rng.permutation(np.array(LABEL_NAMES)[row])) for row in indicators]}
    if target_type == "classes":
        return {"y": rng.choice(LABEL_NAMES, row_count, p=probabilities)}
    return {"y": rng.normal(probabilities[0] * 10, 2, row_count).round(2)}


@pytest.mark.parametrize("target_type", OPTIONS_BY_TARGET_TYPE)
@pytest.mark.parametrize("split", [{"key": "id"}, {"time": "day", "test_from": "150"}])
@pytest.mark.parametrize(
    ("seed", "sampler"), list(enumerate(["smote", "random-under", "rose", "enn"]))
)
def test_held_out_labels_do_not_change_train(cli, target_type, split, seed, sampler):
    rng = np.random.default_rng(seed)
    target = LABEL_NAMES if target_type == "indicators" else "y"
    target_options = "-t a -t b -t c" if target_type == "indicators" else "-t y"
    options = split | OPTIONS_BY_TARGET_TYPE[target_type]

    def resample_train(*frames):
        frame = pd.concat(frames, ignore_index=True)
        frame.to_csv("in.csv", index=False)
        cli(f"{sampler} in.csv {target_options} -o out.csv {format_options(options)}")
        result = resample(frame, target, sampler, **options)
        return Path("out.csv").read_bytes(), result.train.to_csv(index=False)

    frame = build_shops(200, seed).drop(columns="y")
    frame = frame.assign(id=[f"k{row}" for row in range(200)], day=rng.permutation(200))
    frame = frame.assign(**draw_target_columns(rng, 200, target_type, [0.22, 0.26, 0.52]))
    test_rows = resample(frame, target, "none", **options).test
    train_rows = frame.drop(test_rows.index)
    relabeled_rows = test_rows.assign(
        **draw_target_columns(rng, len(test_rows), target_type, [0.9, 0.05, 0.05])
    )
    expected = resample_train(test_rows, train_rows)
    assert resample_train(relabeled_rows, train_rows) == expected
    assert resample_train(test_rows, train_rows, relabeled_rows, relabeled_rows) == expected
