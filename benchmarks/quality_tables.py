"""Generated tables whose features predict the binary target `y`."""

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification

MISSING_FRACTION = 0.1
CATEGORY_COUNTS = (3, 16, 105)


def generate_clusters():
    """Return 120,000 rows of 20 features. Two clusters, 1% of them, overlap the majority."""
    values, labels = make_classification(
        n_samples=120_000,
        n_features=20,
        n_informative=10,
        weights=[0.99],
        flip_y=0,
        class_sep=0.8,
        random_state=0,
    )
    return pd.DataFrame(values.round(6)).add_prefix("x").assign(y=labels)


def generate_mixed(row_count=150_000, intercept=-7.2):
    """Return `row_count` rows of 12 numeric features, 9 with missing values, and 3 categorical.

    The labels follow a nonlinear logistic model, whose `intercept` sets the minority's size.
    """
    rng = np.random.default_rng(0)
    x = rng.normal(size=(row_count, 12))
    log_odds = intercept + 1.2 * x[:, 0] + x[:, 1] * x[:, 2] + np.abs(x[:, 3]) + np.sin(2 * x[:, 4])
    frame = pd.DataFrame(x.round(2)).add_prefix("x")
    for name in frame.columns[3:]:
        frame[name] = frame[name].mask(rng.random(row_count) < MISSING_FRACTION)
    for category_count in CATEGORY_COUNTS:
        codes = (category_count * rng.random(row_count) ** 2).astype(int)  # low codes are frequent
        log_odds += rng.normal(0, 0.8, category_count)[codes]
        frame[f"kind{category_count}"] = pd.Series(codes).map("level {}".format)
    probabilities = 1 / (1 + np.exp(-log_odds))
    return frame.assign(y=(rng.random(row_count) < probabilities).astype(int))


TABLE_BUILDERS = {"clusters": generate_clusters, "mixed": generate_mixed}
