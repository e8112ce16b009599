"""The data that `plot` draws: rows projected onto two axes, and the distribution of each column."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
lazy from sklearn.decomposition import PCA

from resample_cli.exceptions import DataError
from resample_cli.messages import Parameter
from resample_cli.models.encoding import fit_encoder
from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.pipeline.dataset import Dataset
from resample_cli.pipeline.encoding import EncodedTrain, encode_train, warn_about_rare_classes
from resample_cli.runtime.context import get_context
from resample_cli.samplers.sample_set import SampleSet
from resample_cli.samplers.syntax import Step
from resample_cli.schema.feature_schema import FeatureSchema
from resample_cli.utils.arrays import FloatArray, IntArray, subsample_evenly
from resample_cli.utils.text import quote_text

MAX_COLUMN_COUNT = 60  # more histograms do not fit one figure
HISTOGRAM_SAMPLE_SIZE = 20_000  # more rows do not visibly change a histogram


@dataclass(frozen=True)
class Distribution:
    """The real and the synthetic values of one column."""

    column_name: str
    real: FloatArray
    synthetic: dict[str, FloatArray]  # the synthetic values, by sampler name


@dataclass(frozen=True)
class Distributions:
    """The distributions of the numeric columns within one class."""

    class_name: str
    columns: list[Distribution]  # at most `MAX_COLUMN_COUNT`, continuous ones first
    total_column_count: int  # including those beyond that limit


def has_synthetic_numbers(schema: FeatureSchema, rows: SampleSet) -> bool:
    """Return whether `rows` has synthetic rows, and `schema` a numeric column to plot for them."""
    return bool(rows.is_synthetic.any() and _list_numeric_features(schema))


def compute_distributions(train: EncodedTrain, results: Mapping[str, SampleSet]) -> Distributions:
    """Return the real values in `train` and the synthetic ones in `results`, for one class.

    `results` maps sampler names to resampled rows. The first one with synthetic rows determines
    the class: the minority or, if that did not grow, the class that grew most.
    """
    oversampled = {
        name: rows for name, rows in results.items() if has_synthetic_numbers(train.schema, rows)
    }
    if not oversampled:
        raise DataError(
            t"{Parameter('columns', True)} plots the numeric values of synthetic rows, but there "
            t"are none. Add an over-sampler, such as {Parameter('samplers', 'smote')}."
        )
    first_result = next(iter(oversampled.values()))
    label = _choose_plotted_class(first_result)
    all_feature_indices = _list_numeric_features(train.schema)
    feature_indices = all_feature_indices[:MAX_COLUMN_COUNT]

    def load_sample(rows: SampleSet, ids: IntArray) -> FloatArray:
        sample = rows.features.with_ids(subsample_evenly(ids, HISTOGRAM_SAMPLE_SIZE))
        return sample.load_values(feature_indices)

    real_values = load_sample(first_result, train.rows.source_indices[train.rows.labels == label])
    synthetic_values = {
        name: load_sample(rows, rows.features.ids[rows.is_synthetic & (rows.labels == label)])
        for name, rows in oversampled.items()
    }
    distributions = []
    for index, feature_index in enumerate(feature_indices):
        column = train.schema.numeric_columns[feature_index]
        real = real_values[index] / column.scale_factor
        synthetic = {
            name: values[index] / column.scale_factor for name, values in synthetic_values.items()
        }
        distributions.append(Distribution(column.name, real, synthetic))
    return Distributions(first_result.classes.names[label], distributions, len(all_feature_indices))


def _choose_plotted_class(rows: SampleSet) -> int:
    """Return the minority of `rows` if it has synthetic rows, or else the class that has most."""
    synthetic_counts = rows.classes.count_rows(rows.labels[rows.is_synthetic])
    minority = rows.classes.minority
    return minority if synthetic_counts[minority] else int(synthetic_counts.argmax())


def _list_numeric_features(schema: FeatureSchema) -> list[int]:
    """Return the feature indices of the numeric columns of `schema`, except dates and vectors."""
    return [
        feature_index
        for feature_index in schema.scalar_feature_indices.values()
        if not schema.numeric_columns[feature_index].is_date
    ]


# Dates are stored as seconds since the Unix epoch, and plotted as years.
EPOCH_YEAR = 1970
SECONDS_PER_YEAR = 365.2425 * 86400

type Projector = Callable[[FeatureMatrix], FloatArray]  # it returns an (x, y) pair per row


@dataclass(frozen=True)
class ScatterPoints:
    """Projected rows with their classes."""

    coordinates: FloatArray  # an (x, y) pair per row
    labels: IntArray


@dataclass(frozen=True)
class Panel:
    """The projected result of one sampler chain."""

    title: str
    class_counts: IntArray  # after resampling
    kept: ScatterPoints
    removed: ScatterPoints
    synthetic: ScatterPoints


@dataclass(frozen=True)
class Projection:
    """The panels of one figure, which share their axes and classes."""

    class_names: list[str]
    classes_by_size: list[int]  # largest first
    axis_titles: Sequence[str]
    panels: list[Panel]


def project_rows(
    dataset: Dataset, chains: Mapping[str, list[Step]], columns: Sequence[str] | None
) -> Projection:
    """Return a panel of the train rows of `dataset`, and one for the result of each of `chains`.

    The axes are the two named `columns` or, if that is None, the first two principal components.
    """
    train = encode_train(dataset)
    original = train.rows
    warn_about_rare_classes(original)
    if columns:
        axis_titles, project = _build_column_projector(train, columns)
    else:
        axis_titles, project = _fit_pca_projector(original.features)
    coordinates = project(original.features)
    panels = []
    for title, steps in {"Original": [], **chains}.items():
        resampled = train.runner.run_chain(original, steps)[0]
        is_kept = np.isin(original.row_ids, resampled.row_ids)
        synthetic = resampled.take(np.flatnonzero(resampled.is_synthetic))
        synthetic_coordinates = project(synthetic.features) if len(synthetic) else coordinates[:0]
        panel = Panel(
            title,
            resampled.class_counts,
            kept=ScatterPoints(coordinates[is_kept], original.labels[is_kept]),
            removed=ScatterPoints(coordinates[~is_kept], original.labels[~is_kept]),
            synthetic=ScatterPoints(synthetic_coordinates, synthetic.labels),
        )
        panels.append(panel)
    get_context().start_stage("Drawing")
    return Projection(original.classes.names, dataset.sort_classes_by_size(), axis_titles, panels)


def _fit_pca_projector(train: FeatureMatrix) -> tuple[list[str], Projector]:
    """Return the axis titles and the projector of the first two principal components of `train`."""
    encoder = fit_encoder("one-hot", train)
    input_column_count = len(encoder.is_categorical)
    if input_column_count < 2:
        raise DataError(
            t"A plot requires 2 usable columns, but the table has {input_column_count}. Name them "
            t"with {Parameter('number')} or {Parameter('category')}."
        )
    pca = PCA(2, random_state=0).fit(encoder.transform(train))
    axis_titles = [
        f"Component {number} ({fraction:.0%} of variance)"
        for number, fraction in enumerate(pca.explained_variance_ratio_, 1)
    ]
    return axis_titles, lambda features: pca.transform(encoder.transform(features))


def _build_column_projector(
    train: EncodedTrain, column_names: Sequence[str]
) -> tuple[list[str], Projector]:
    """Return the axis titles and the projector onto `column_names`, in their original units."""
    feature_indices = [_find_axis_feature(train, name) for name in column_names]
    columns = [train.schema.numeric_columns[index] for index in feature_indices]
    divisors = np.array(
        [column.scale_factor * (SECONDS_PER_YEAR if column.is_date else 1) for column in columns]
    )
    offsets = np.array([EPOCH_YEAR if column.is_date else 0 for column in columns])
    axis_titles = [f"{column.name} (year)" if column.is_date else column.name for column in columns]

    def project_features(features: FeatureMatrix) -> FloatArray:
        values = features.load_for_distances().numbers[feature_indices]
        coordinates: FloatArray = values.T / divisors + offsets
        return coordinates

    return axis_titles, project_features


def _find_axis_feature(train: EncodedTrain, column_name: str) -> int:
    """Return the feature index of `column_name` in `train`, or raise if it cannot be an axis."""
    column_index = train.dataset.table.find_column(column_name)
    if column_index in train.dataset.profile.target_indices:
        raise DataError(
            f"Column {quote_text(column_name)} is the target. Choose a feature as the axis."
        )
    feature_indices = train.schema.scalar_feature_indices
    if column_index not in feature_indices:
        raise DataError(
            t"Column {quote_text(column_name)} is not a numeric feature, so it cannot be an axis. "
            t"Choose another, or pass {Parameter('number', column_name)}."
        )
    return feature_indices[column_index]
