"""The four encodings of model inputs, and probabilities for classes that are absent in train."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from resample_cli.models.encoding import decode_bins, fit_encoder
from resample_cli.models.fitting import FitTask, fit_and_predict
from resample_cli.models.registry import build_model
from resample_cli.neighbors.feature_matrix import FeatureMatrix


def build_features(numbers, codes, category_count):
    """Return the columns of `numbers`, and then one categorical column of `codes`."""
    features = FeatureMatrix.from_array(np.column_stack([numbers, codes]))
    metric = replace(
        features.metric,
        medians=features.metric.medians[:-1],
        scales=features.metric.scales[:-1],
        category_counts=np.array([category_count]),
    )
    return replace(features, metric=metric)


@pytest.fixture
def mixed_features():
    """A number with a missing value, and three categories. Code 3 is unseen in train."""
    return build_features([1, 3, np.nan, 1, 3], [2, 2, 0, 1, 3], category_count=3)


@pytest.mark.parametrize(
    ("encoding", "expected", "expected_categorical"),
    [
        (
            "one-hot",
            [[-1, 0, 0, 1, 0], [1, 0, 0, 1, 0], [0, 1, 0, 0, 1], [-1, 0, 1, 0, 0], [1, 0, 0, 0, 0]],
            [False] * 5,
        ),
        ("standardized", [[-1, 2], [1, 2], [np.nan, 0], [-1, 1], [1, 3]], [False, False]),
        ("native", [[1, 0], [3, 0], [np.nan, 1], [1, 2], [3, 3]], [False, True]),
        ("binned", [[0, 0], [1, 0], [255, 1], [0, 2], [1, 3]], [False, True]),
    ],
)
def test_encoding_handles_missing_values_and_unseen_categories(
    mixed_features, encoding, expected, expected_categorical
):
    encoder = fit_encoder(encoding, mixed_features.take(slice(4)))
    np.testing.assert_array_equal(encoder.transform(mixed_features), expected)
    assert encoder.is_categorical.tolist() == expected_categorical


def test_only_the_standardized_encoding_selects_columns(mixed_features):
    encoder = fit_encoder("standardized", mixed_features, columns=[1])
    assert encoder.transform(mixed_features).tolist() == [[2], [2], [0], [1], [3]]
    with pytest.raises(ValueError, match="columns requires"):
        fit_encoder("native", mixed_features, columns=[1])


@pytest.mark.parametrize(
    ("category_count", "indicator_count"), [(2, 1), (32, 32), (33, 34), (100, 36), (1025, 66)]
)
def test_one_hot_encoding_keeps_many_categories_distinct_in_few_columns(
    category_count, indicator_count
):
    features = build_features(np.zeros(category_count), np.arange(category_count), category_count)
    encoder = fit_encoder("one-hot", features)
    inputs = encoder.transform(features)
    assert inputs.shape[1] == len(encoder.is_categorical) == 1 + indicator_count
    assert len(np.unique(inputs, axis=0)) == category_count


@pytest.mark.parametrize(
    "draw_values",
    [
        pytest.param(lambda rng: rng.normal(size=5100), id="normal"),
        pytest.param(lambda rng: rng.lognormal(0, 9, 5100), id="heavy-tailed"),
        pytest.param(lambda rng: 1e-200 * rng.normal(size=5100), id="tiny"),
        pytest.param(lambda rng: 1e12 + rng.permutation(5100) * 7.5, id="large-offset"),
    ],
)
def test_bins_are_quantiles_and_missing_values_stay_missing(draw_values):
    values = draw_values(np.random.default_rng(0))
    features = FeatureMatrix.from_array(np.append(values, [np.nan] * 9)[:, None], standardize=False)
    bins = decode_bins(fit_encoder("binned", features).transform(features))[:, 0]
    ranks = values.argsort().argsort()
    assert bins[:5100].tolist() == (ranks // 20).tolist()  # 255 bins of 20 values
    assert np.isnan(bins[5100:]).all()


def test_only_the_rarest_categories_beyond_the_bin_limit_share_a_rank():
    codes = np.repeat(np.arange(300), [2] * 100 + [3] * 200)
    features = build_features(np.zeros(len(codes)), codes, category_count=300)
    ranks = fit_encoder("native", features).transform(features)[:, 1]
    assert len(set(ranks)) == 255
    assert len(set(ranks[codes >= 100])) == 200
    assert ranks.max() == 254


def test_class_absent_from_train_gets_probability_zero():
    labels = np.repeat([0, 2], 20)
    inputs = np.random.default_rng(0).normal(size=(40, 2)) + labels[:, None]
    task = FitTask(
        build_model(LogisticRegression(), 0, {}),
        train_inputs=inputs,
        labels=labels,
        sample_weight=None,
        held_out_inputs=inputs,
        class_count=4,
        is_categorical=np.zeros(2, bool),
    )
    probabilities = fit_and_predict(task).probabilities
    expected = LogisticRegression().fit(inputs, labels).predict_proba(inputs)
    np.testing.assert_allclose(probabilities[:, [0, 2]], expected)
    assert not probabilities[:, [1, 3]].any()
