"""The model of `label-errors` is simplified only where that changes no probability."""

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

from resample_cli.models.out_of_fold import BOOSTING_PARAMETERS, _build_regularized_classifier
from resample_cli.neighbors.feature_matrix import FeatureMatrix


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("row_count", [7, 38, 39, 40, 41, 60])
def test_a_small_sample_gets_the_probabilities_of_boosting(row_count, class_count):
    labels = np.arange(row_count) * class_count // row_count
    X = np.random.default_rng(row_count).normal(size=(row_count, 2)) + 5 * labels[:, None]
    features = FeatureMatrix.from_array(X)
    classifier, encoder = _build_regularized_classifier(features, class_count, seed=0)
    inputs = encoder.transform(features)
    booster = HistGradientBoostingClassifier(random_state=0, **BOOSTING_PARAMETERS)
    np.testing.assert_allclose(
        classifier.fit(inputs, labels).predict_proba(inputs),
        booster.fit(inputs, labels).predict_proba(inputs),
        rtol=1e-12,
    )
