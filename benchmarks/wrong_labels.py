"""Flips some train labels, and measures how well `label-errors` and cleanlab detect them.

A fifth of the minority gets the other label, and so does the same number of majority rows. The
loss is the fraction of LightGBM's PR-AUC that `label-errors` costs, with noisy or clean labels.
"""

import argparse
import warnings
from unittest.mock import patch

import numpy as np
from cleanlab.filter import find_label_issues
from quality import MODEL_BUILDERS, add_table_arguments, fit_encoder, get_feature_names, load_tables
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import resample_cli
from resample_cli.samplers.cleaning import label_errors

FLIPPED_FRACTION = 0.2  # of the minority
FOLD_COUNT = 5
MODEL_NAME = "LightGBM"
DETECTOR_NAMES = ("label-errors", "cleanlab, LightGBM", "cleanlab, our model")


def run_label_errors(train, seed):
    """Run `label-errors` on `train` with `seed`, and return (is_removed, probabilities).

    The probabilities are the sampler's out-of-fold ones, with a column each for `y` = 0 and 1.
    """
    # No output includes the probabilities, so they are read from an internal call.
    with patch.object(
        label_errors, "compute_error_probabilities", wraps=label_errors.compute_error_probabilities
    ) as spy:
        result = resample_cli.resample(train, "y", "label-errors", test_size=None, seed=seed)
    probabilities, class_codes, _ = spy.call_args.args
    column_order = [class_codes[train["y"].to_numpy() == label][0] for label in (0, 1)]
    row_numbers = np.arange(1, len(train) + 1)
    return np.isin(row_numbers, result.removed["row"]), probabilities[:, column_order]


def flip_labels(labels, rng):
    """Return a copy of the binary `labels` with equally many flipped per class, chosen by `rng`."""
    flip_count = int(FLIPPED_FRACTION * labels.sum())
    noisy_labels = labels.copy()
    for label in (0, 1):
        flipped_indices = rng.choice(np.flatnonzero(labels == label), flip_count, replace=False)
        noisy_labels[flipped_indices] = 1 - label
    return noisy_labels


def run_trial(frame, seed):
    """Return (detection counts, PR-AUCs) for the split of `frame` and the flips that `seed` gives.

    The counts have a row for each of `DETECTOR_NAMES`: true positives, flagged rows and flipped
    rows. The PR-AUCs have a row for noisy and one for clean labels: after and before cleaning.
    """
    split = resample_cli.resample(frame, "y", "none", seed=seed)
    feature_names = get_feature_names(split.report)
    encode_frame = fit_encoder(split.train[feature_names], MODEL_NAME)
    X_train = encode_frame(split.train[feature_names])
    X_test = encode_frame(split.test[feature_names])
    clean_labels = split.train["y"].to_numpy()
    noisy_labels = flip_labels(clean_labels, np.random.default_rng(seed))

    is_removed, our_probabilities = run_label_errors(split.train.assign(y=noisy_labels), seed)
    folds = StratifiedKFold(FOLD_COUNT, shuffle=True, random_state=seed)
    lightgbm_probabilities = cross_val_predict(
        MODEL_BUILDERS[MODEL_NAME](), X_train, noisy_labels, cv=folds, method="predict_proba"
    )
    detections = [
        is_removed,
        find_label_issues(noisy_labels, lightgbm_probabilities.astype(float), n_jobs=1),
        find_label_issues(noisy_labels, our_probabilities.astype(float), n_jobs=1),
    ]
    is_flipped = noisy_labels != clean_labels
    counts = [
        [(is_flagged & is_flipped).sum(), is_flagged.sum(), is_flipped.sum()]
        for is_flagged in detections
    ]

    def compute_pr_auc(X, y):
        model = MODEL_BUILDERS[MODEL_NAME]().fit(X, y)
        return average_precision_score(split.test["y"], model.predict_proba(X_test)[:, 1])

    is_removed_from_clean, _ = run_label_errors(split.train, seed)
    pr_aucs = [
        [compute_pr_auc(X_train[is_kept], labels[is_kept]), compute_pr_auc(X_train, labels)]
        for labels, is_kept in ((noisy_labels, ~is_removed), (clean_labels, ~is_removed_from_clean))
    ]
    return counts, pr_aucs


def evaluate_detectors(frame, seed_count):
    """Return each detector's precision and recall on `frame`, then the two losses of PR-AUC.

    Counts and scores are pooled over `seed_count` trials.
    """
    counts, pr_aucs = zip(*(run_trial(frame, seed) for seed in range(seed_count)), strict=True)
    metrics = []
    for true_positive_count, flagged_count, flipped_count in np.sum(counts, axis=0):
        metrics.append(true_positive_count / max(flagged_count, 1))
        metrics.append(true_positive_count / max(flipped_count, 1))
    for after_cleaning, before_cleaning in np.sum(pr_aucs, axis=0):
        metrics.append(1 - after_cleaning / before_cleaning)
    return metrics


def main():
    """Print a Markdown table with a row for each table that the command line selects."""
    parser = argparse.ArgumentParser(description=__doc__)
    add_table_arguments(parser)
    parser.add_argument("--seeds", type=int, default=3, help="the number of trials per table")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    tables = load_tables(arguments.table, skip_generated=arguments.given_only)
    rows = {name: evaluate_detectors(frame, arguments.seeds) for name, frame in tables.items()}
    rows["Mean"] = np.mean(list(rows.values()), axis=0)
    headers = [f"{name}: {metric}" for name in DETECTOR_NAMES for metric in ("precision", "recall")]
    headers += ["Loss, noisy labels", "Loss, clean labels"]
    print(f"| Table | {' | '.join(headers)} |")
    print("| --- |" + " ---: |" * len(headers))
    for name, metrics in rows.items():
        print(f"| {name} | {' | '.join(f'{value:.1%}' for value in metrics)} |")


if __name__ == "__main__":
    main()
