"""Feature rows with their distance metric, as ids into values in memory or on disk."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from resample_cli.neighbors.config import DEFAULT_SEARCH_CONFIG, SearchConfig
from resample_cli.neighbors.distance import DistanceMetric, LoadedFeatures
from resample_cli.runtime.context import get_context
from resample_cli.runtime.on_disk import ArrayOnDisk, ColumnRef, StoredMatrix, gather_columns
from resample_cli.utils.arrays import FloatArray, IntArray, as_slice, iter_slices

FLOAT64_BYTES = 8
MAX_SPARSE_FRACTION = 0.25  # a larger fraction of the stored rows touches every page anyway
MIN_BLOCK_ROWS = 32  # a smaller block is mostly overhead
MAX_BLOCK_ROWS = 8192  # a larger block does not make a matrix product faster
MIN_ROWS_PER_READ = 2048  # each column is a separate read, which for fewer rows is mostly overhead

Segment = list[ColumnRef] | StoredMatrix  # consecutive ids, with one vector per column


@dataclass(frozen=True)
class ValueStore:
    """An append-only store of feature values, addressed by row id."""

    segments: list[Segment] = field(default_factory=list)
    # The first id of each segment, followed by the total number of rows.
    starts: list[int] = field(default_factory=lambda: [0])

    def append_segment(self, segment: Segment, row_count: int) -> None:
        """Add the `row_count` rows of `segment`, which get the next unused ids."""
        self.segments.append(segment)
        self.starts.append(self.starts[-1] + row_count)

    def gather_values(
        self, ids: IntArray, columns: Sequence[int], out: FloatArray | None = None
    ) -> FloatArray:
        """Return the values of the rows `ids`, with shape (len(columns), len(ids)).

        They are written to `out`, or else to a new matrix.
        """
        values = np.empty((len(columns), len(ids))) if out is None else out
        if len(self.segments) == 1 or ids.max(initial=0) < self.starts[1]:
            _copy_from_segment(self.segments[0], columns, ids, values)
            return values
        if (ids[1:] < ids[:-1]).any():
            sorted_ids, inverse = np.unique(ids, return_inverse=True)
            return self.gather_values(sorted_ids, columns).take(inverse, axis=1, out=out)
        boundaries = np.searchsorted(ids, self.starts)
        for index in np.flatnonzero(np.diff(boundaries)):
            span = slice(boundaries[index], boundaries[index + 1])
            offsets = ids[span] - self.starts[index]
            _copy_from_segment(self.segments[index], columns, offsets, values[:, span])
        return values


def _copy_from_segment(
    segment: Segment, columns: Sequence[int], offsets: IntArray, out: FloatArray
) -> None:
    """Fill `out` with the `columns` of the rows at `offsets` within `segment`."""
    if isinstance(segment, ArrayOnDisk):
        segment = segment.open()
    if isinstance(segment, list):
        gather_columns([segment[column] for column in columns], offsets, out)
        return
    column_selection = as_slice(np.asarray(columns, np.intp))
    row_selection = as_slice(offsets)
    if isinstance(row_selection, slice):
        out[:] = segment[column_selection, row_selection]
    else:
        out[:] = segment[column_selection].take(row_selection, axis=1)


@dataclass(frozen=True)
class FeatureMatrix:
    """The rows `ids` of a `value_store`, with the `metric` that compares them.

    Selecting rows copies no values. The numeric features come first, and then the categorical ones.
    """

    metric: DistanceMetric
    value_store: ValueStore
    ids: IntArray
    assigned_ranks: IntArray | None = None  # see `tie_break_ranks`
    continuous_count: int = 0  # the leading columns, which samplers interpolate
    has_target: bool = False  # a regression target is stored after the features
    search_config: SearchConfig = DEFAULT_SEARCH_CONFIG

    @classmethod
    def from_array(
        cls,
        X: ArrayLike,
        standardize: bool = True,
        *,
        categorical_columns: Sequence[int] = (),
        search_config: SearchConfig = DEFAULT_SEARCH_CONFIG,
    ) -> FeatureMatrix:
        """Return the rows of the numeric matrix `X`, in which NaN is a missing value.

        The `categorical_columns` are moved to the end and recoded from 0, with NaN as a category.
        The others are continuous, and with `standardize`, distances divide each by its standard
        deviation. Of two equally distant rows, the earlier one counts as nearer.
        """
        columns = np.ascontiguousarray(np.transpose(X), float)
        row_count = columns.shape[1]
        continuous = columns
        category_counts = []
        if len(categorical_columns):
            continuous = np.delete(columns, categorical_columns, axis=0)
            codes = [np.unique(columns[i], return_inverse=True)[1] for i in categorical_columns]
            category_counts = [int(column_codes.max()) + 1 for column_codes in codes]
            columns = np.vstack([continuous, *codes])
        value_store = ValueStore()
        value_store.append_segment(columns, row_count)
        indices = np.arange(row_count)
        return cls(
            DistanceMetric.from_columns(continuous, standardize, category_counts),
            value_store,
            ids=indices,
            assigned_ranks=indices,
            continuous_count=len(continuous),
            search_config=search_config,
        )

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def tie_break_ranks(self) -> IntArray:
        """Distinct integers: of two equally distant rows, the one with the lower rank is nearer."""
        assert self.assigned_ranks is not None, "call assign_tie_break_ranks before searching"
        return self.assigned_ranks

    @property
    def block_rows(self) -> int:
        """How many rows a kernel loads at once, as float64 values and float32 coordinates."""
        float64_count = self.metric.feature_count + self.metric.embedding_width // 2
        row_count = get_context().budget.block_bytes * 2 // (FLOAT64_BYTES * max(float64_count, 1))
        return int(np.clip(row_count, MIN_BLOCK_ROWS, MAX_BLOCK_ROWS))

    def take(self, indices: IntArray | slice) -> FeatureMatrix:
        """Return the rows at `indices`, with their tie-break ranks."""
        ranks = None if self.assigned_ranks is None else self.assigned_ranks[indices]
        return self._with_rows(self.ids[indices], ranks)

    def with_ids(self, ids: IntArray) -> FeatureMatrix:
        """Return the rows of the same value store that have `ids`, without tie-break ranks."""
        return self._with_rows(ids, None)

    def _with_rows(self, ids: IntArray, ranks: IntArray | None) -> FeatureMatrix:
        # `dataclasses.replace` is several times slower, and this runs for every block.
        return FeatureMatrix(
            self.metric,
            self.value_store,
            ids,
            ranks,
            self.continuous_count,
            self.has_target,
            self.search_config,
        )

    def load_values(self, columns: Sequence[int] | None = None) -> FloatArray:
        """Return the `columns` (by default all features) with shape (columns, rows).

        Missing values are NaN.
        """
        return self.value_store.gather_values(
            self.ids, range(self.metric.feature_count) if columns is None else columns
        )

    def load_continuous(self) -> FloatArray:
        """Return the values of the continuous columns, with a row for each column."""
        return self.load_values(range(self.continuous_count))

    def load_targets(self) -> FloatArray:
        """Return the regression target of each row. It requires `has_target`."""
        targets: FloatArray = self.load_values([self.metric.feature_count])[0]
        return targets

    def load_for_distances(self) -> LoadedFeatures:
        """Return all features in memory, with vectors normalized and missing values imputed."""
        return self.metric.prepare_values(self.load_values())

    def fork_store(self) -> FeatureMatrix:
        """Return the same rows on a value store that can grow without changing this one."""
        value_store = ValueStore([*self.value_store.segments], [*self.value_store.starts])
        return replace(self, value_store=value_store)

    def pack_rows(self) -> FeatureMatrix:
        """Return the features in contiguous storage, if they are slow to read from disk.

        It is meant for rows that many tasks will load. The copy has new ids, and no target.
        """
        context = get_context()
        if not (context.store.has_spilled and len(self)):
            return self
        is_sparse = len(self) <= MAX_SPARSE_FRACTION * self.value_store.starts[-1]
        is_shuffled = (self.ids[1:] < self.ids[:-1]).any()
        is_wide = self.block_rows < MIN_ROWS_PER_READ
        if not (is_sparse or is_shuffled or is_wide):
            return self
        value_store = ValueStore()
        file_name = context.store.reserve_file(value_store)
        row_bytes = FLOAT64_BYTES * self.metric.feature_count
        segment_rows = max(context.budget.packed_features_bytes // row_bytes, self.block_rows)
        for span in iter_slices(len(self), segment_rows):
            values = self.take(span).load_values()
            segment = context.store.store_array(values, file_name)
            value_store.append_segment(segment, values.shape[1])
        return FeatureMatrix(
            self.metric,
            value_store,
            np.arange(len(self)),
            self.assigned_ranks,
            search_config=self.search_config,
        )
