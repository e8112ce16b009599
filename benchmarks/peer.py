"""The script that `resample` replaces: read, split, standardize, resample, write train and test.

Usage: peer.py pandas|polars[+intelex] TASK INPUT TARGET OUTPUT [--no-header]

TASK is a sampler chain, `inspect`, `score`, `labels` or `compare MODEL SAMPLER...`. Imports are
inside the functions, so that a task is timed with only those that it needs. The peer runs on
Python 3.14, which has no `lazy import`.
"""

import io
import sys
import time
from pathlib import Path

import numpy as np
from peer_frames import BACKENDS
from peer_samplers import build_sampler_steps

INTELEX_SUFFIX = "+intelex"
TEST_SIZE = 0.2  # our default
MAX_CATEGORY_FRACTION = 0.5  # a text column with this many distinct values per row is an id
ONE_HOT_SCALE = 0.5**0.5  # puts two different categories at distance 1
FOLD_COUNT = 5
COMPARE_METRICS = ["average_precision", "roc_auc", "precision", "recall", "f1", "neg_brier_score"]
BOOTSTRAP_DRAW_COUNT = 200
DECISION_THRESHOLD = 0.5


def enable_intelex():
    """Replace scikit-learn's neighbor searches with those of scikit-learn-intelex."""
    from sklearnex import patch_sklearn

    patch_sklearn(
        ["sklearn.neighbors.NearestNeighbors", "sklearn.neighbors.KNeighborsClassifier"],
        verbose=False,
    )


class FeatureEncoder:
    """Converts the features of the frame `train` to the matrix for `sampler_name`, and back."""

    def __init__(self, backend, train, target, sampler_name):
        from sklearn.preprocessing import StandardScaler

        self.train = train
        self.sampler_name = sampler_name
        self.scaler = StandardScaler()
        self.numeric_names = []
        self.codes_by_name = {}
        self.categories_by_name = {}
        self.categorical_indices = ()  # of the matrix columns that hold category codes
        for name in train.columns:
            if name == target:
                continue
            if not backend.is_text(train[name]):
                self.numeric_names.append(name)
                continue
            codes, categories = backend.encode_categories(train[name])
            if len(categories) < MAX_CATEGORY_FRACTION * len(train):
                self.codes_by_name[name] = codes
                self.categories_by_name[name] = categories

    def encode_features(self):
        """Return the matrix of the numeric features, followed by the categorical ones.

        Categories are integer codes for `smote`, which uses SMOTENC, and one-hot for the others.
        """
        X = self.train[self.numeric_names].to_numpy()
        uses_distances = not self.sampler_name.startswith(("random-", "weighted-"))
        if uses_distances:
            X = self.scaler.fit_transform(X)
            has_missing_values = np.min(self.scaler.n_samples_seen_) < len(X)
            if has_missing_values:
                from sklearn.impute import SimpleImputer

                X = SimpleImputer(strategy="median", add_indicator=True).fit_transform(X)
        code_columns = list(self.codes_by_name.values())
        if not code_columns:
            return X
        if self.sampler_name == "smote":
            self.categorical_indices = range(X.shape[1], X.shape[1] + len(code_columns))
            return np.column_stack([X, *code_columns])
        from sklearn.preprocessing import OneHotEncoder

        codes = np.column_stack(code_columns)
        one_hot = OneHotEncoder(sparse_output=False).fit_transform(codes) * ONE_HOT_SCALE
        return np.hstack([X, one_hot])

    def decode_features(self, X):
        """Return the columns of the resampled matrix `X` by name, without the one-hot ones."""
        numeric_values = self.scaler.inverse_transform(X[:, : len(self.numeric_names)])
        columns = dict(zip(self.numeric_names, numeric_values.T, strict=True))
        for index, name in zip(self.categorical_indices, self.categories_by_name, strict=False):
            columns[name] = self.categories_by_name[name][X[:, index].astype(int)]
        return columns


def split_and_resample(backend, frame, target, sampler_name):
    """Return (train, test): a split of `frame` stratified by `target`, with train resampled.

    `backend` is that of the frame's library, and `sampler_name` is our name for the sampler.
    """
    from sklearn.model_selection import train_test_split

    y = frame[target].to_numpy()
    classes = None
    if backend.is_text(frame[target]):  # the majority vote of ENN needs numeric labels
        y, classes = backend.encode_categories(frame[target])
    train_indices, test_indices = train_test_split(
        np.arange(len(y)), test_size=TEST_SIZE, stratify=y, random_state=0
    )
    train = backend.take_rows(frame, train_indices)
    test = backend.take_rows(frame, test_indices)
    y = y[train_indices]
    if sampler_name == "none":
        return train, test
    if "embedding" in frame.columns:
        return resample_embeddings(backend, train, target, sampler_name), test

    encoder = FeatureEncoder(backend, train, target, sampler_name)
    X = encoder.encode_features()
    steps = build_sampler_steps(sampler_name, encoder.categorical_indices)
    for step in steps:
        X, y = step.fit_resample(X, y)
    # ROSE has `sample_indices_` too, but it perturbs the rows that it selects.
    only_selects_rows = (
        len(steps) == 1 and sampler_name != "rose" and hasattr(steps[0], "sample_indices_")
    )
    if only_selects_rows:
        return backend.take_rows(train, steps[0].sample_indices_), test
    columns = encoder.decode_features(X)
    columns[target] = y if classes is None else classes[y]
    return backend.build_frame(columns), test


def resample_embeddings(backend, train, target, sampler_name):
    """Return the frame `train` resampled by `sampler_name`, on its `embedding` and `target`.

    The embeddings have unit length, so their Euclidean neighbors are their cosine neighbors.
    """
    from sklearn.preprocessing import normalize

    (step,) = build_sampler_steps(sampler_name)
    X, y = step.fit_resample(backend.to_matrix(train["embedding"]), train[target].to_numpy())
    if hasattr(step, "sample_indices_"):
        return backend.take_rows(train, step.sample_indices_)
    return backend.build_frame({"embedding": backend.to_vector_column(normalize(X)), target: y})


def build_classifier(model_name, class_weight):
    """Return the classifier for `model_name` (logistic, boosting or forest) with `class_weight`."""
    from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
    from sklearn.linear_model import LogisticRegression

    if model_name == "logistic":
        return LogisticRegression(class_weight=class_weight, max_iter=1000)
    if model_name == "boosting":
        return HistGradientBoostingClassifier(
            class_weight=class_weight, l2_regularization=1, early_stopping=False
        )
    return RandomForestClassifier(class_weight=class_weight, random_state=0)


def compare_samplers(frame, target, model_name, sampler_names):
    """Cross-validate `model_name` on `frame` and `target`, after each of `sampler_names`.

    No resampling and class weights are candidates too. Print the test confusion matrices of the
    baseline and of the candidate with the best average precision.
    """
    from imblearn.pipeline import make_pipeline
    from sklearn.metrics import confusion_matrix
    from sklearn.model_selection import StratifiedKFold, cross_validate, train_test_split
    from sklearn.preprocessing import StandardScaler

    y = frame[target].to_numpy()
    X = frame[[name for name in frame.columns if name != target]].to_numpy()
    # The train rows replace the full arrays, which would otherwise add to the peak memory.
    X, X_test, y, y_test = train_test_split(X, y, test_size=TEST_SIZE, stratify=y, random_state=0)
    folds = StratifiedKFold(FOLD_COUNT, shuffle=True, random_state=0)
    pipelines = {}
    mean_scores = {}
    for name in ["none", "class-weight", *sampler_names]:
        classifier = build_classifier(model_name, "balanced" if name == "class-weight" else None)
        steps = build_sampler_steps(name) if name in sampler_names else []
        pipelines[name] = make_pipeline(StandardScaler(), *steps, classifier)
        scores = cross_validate(pipelines[name], X, y, cv=folds, scoring=COMPARE_METRICS, n_jobs=-1)
        mean_scores[name] = scores["test_average_precision"].mean()
    best_name = max(mean_scores, key=mean_scores.get)
    for name in {"none", best_name}:
        if model_name == "forest":  # no folds run in parallel now, so the trees can
            pipelines[name][-1].set_params(n_jobs=-1)
        print(name, confusion_matrix(y_test, pipelines[name].fit(X, y).predict(X_test)))


def print_inspection(backend, frame, target):
    """Print the `backend`'s summary of `frame`, and each feature's ROC AUC against `target`."""
    from sklearn.metrics import roc_auc_score

    backend.print_summary(frame, target)
    y = frame[target].to_numpy()
    print([roc_auc_score(y, frame[name].to_numpy()) for name in frame.columns if name != target])


def print_score_intervals(y, probabilities):
    """Print 95% bootstrap intervals for five metrics of `probabilities` against the labels `y`."""
    from sklearn import metrics

    rng = np.random.default_rng(0)
    draws = []
    for _ in range(BOOTSTRAP_DRAW_COUNT):
        indices = rng.integers(len(y), size=len(y))
        precision, recall, f1, _ = metrics.precision_recall_fscore_support(
            y[indices], probabilities[indices] >= DECISION_THRESHOLD, average="binary"
        )
        pr_auc = metrics.average_precision_score(y[indices], probabilities[indices])
        roc_auc = metrics.roc_auc_score(y[indices], probabilities[indices])
        draws.append([pr_auc, roc_auc, precision, recall, f1])
    print(np.percentile(draws, [2.5, 97.5], axis=0))


def measure_multilabel_split(frame):
    """Return the seconds that iterative stratification takes on the label columns of `frame`."""
    from iterstrat.ml_stratifiers import MultilabelStratifiedShuffleSplit

    labels = frame[[name for name in frame.columns if name.startswith("label")]].to_numpy()
    start_time = time.perf_counter()
    splitter = MultilabelStratifiedShuffleSplit(1, test_size=TEST_SIZE, random_state=0)
    next(splitter.split(labels, labels))
    return time.perf_counter() - start_time


def main(implementation, task, source, target, output, *options):
    """Run `task` with the command-line arguments that the module's docstring describes."""
    if implementation.endswith(INTELEX_SUFFIX):
        enable_intelex()
    backend = BACKENDS[implementation.removesuffix(INTELEX_SUFFIX)]()
    is_piped = source == "-"
    has_header = "--no-header" not in options
    frame = backend.read_frame(
        io.BytesIO(sys.stdin.buffer.read()) if is_piped else source, Path(source).suffix, has_header
    )
    if not has_header:
        target = frame.columns[int(target) - 1]

    if task == "inspect":
        print_inspection(backend, frame, target)
    elif task == "labels":
        print(measure_multilabel_split(frame))
    elif task == "score":
        print_score_intervals(frame[target].to_numpy(), frame["probability"].to_numpy())
    elif task.startswith("compare"):
        _, model_name, *sampler_names = task.split()
        compare_samplers(frame, target, model_name, sampler_names)
    else:
        train, test = split_and_resample(backend, frame, target, task)
        suffix = Path(output).suffix
        backend.write_frame(train, sys.stdout.buffer if is_piped else output, suffix)
        backend.write_frame(test, Path(output).with_stem("test"), suffix)


if __name__ == "__main__":
    main(*sys.argv[1:])
