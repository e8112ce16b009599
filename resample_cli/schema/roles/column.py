"""A column as fitted on the train rows: its role, and the parameters that this role needs."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from resample_cli.neighbors.distance import compute_vector_norms, normalize_vectors
from resample_cli.runtime.on_disk import ColumnRef, gather_columns
from resample_cli.schema.parsing.affixes import NO_AFFIX, Affix
from resample_cli.schema.parsing.precision import UNROUNDED
from resample_cli.schema.roles import thresholds
from resample_cli.utils.arrays import FloatArray, IntArray, to_arrow

ROUNDING_SAMPLE_SIZE = 16  # vectors, which rule out most numbers of decimal places cheaply


class Role(StrEnum):
    """How a column counts in distances and in synthetic rows. The values are public."""

    CONTINUOUS = "continuous"  # a numeric distance; interpolated
    DISCRETE = "discrete"  # a numeric distance; copied
    CATEGORY = "category"  # a match or a mismatch; copied or voted on
    VECTOR = "vector"  # a distance between directions; interpolated
    PASSTHROUGH = "carried"  # in no distance; copied


class RoleAssignment(NamedTuple):
    """A role, with the reason that reports and the roles file give for it."""

    role: Role
    reason: str
    is_forced: bool = False  # the user chose it


@dataclass(frozen=True)
class Column:
    """A fitted column. A passthrough column is of this class, and any other of a subclass."""

    index: int  # in the input table
    name: str
    role: Role
    reason: str
    is_forced: bool = False  # the user chose the role
    _: KW_ONLY
    missing_count: int = 0  # in train
    decimal_separator: str = "."  # of numbers that are stored as text
    is_unusable: bool = False  # passthrough, although it may hold information that a model needs


@dataclass(frozen=True, kw_only=True)
class FeatureColumn(Column):
    """A scalar column that counts in distances."""

    values: ColumnRef  # one per input row
    determinant_index: int | None = None  # the index of the column that determines this one


@dataclass(frozen=True, kw_only=True)
class CategoryColumn(FeatureColumn):
    """A column whose `values` are codes. A category unseen in train has code `category_count`."""

    category_count: int
    # If the categories are numbers, constraints see the column as `as_number`, and
    # `category_values` holds the scaled value of each code.
    numeric_view: NumberColumn | None = None
    category_values: FloatArray | None = None


@dataclass(frozen=True, kw_only=True)
class NumberColumn(FeatureColumn):
    """A column of numbers or dates, with NaN for a missing value.

    `values`, `low`, `high`, `median` and `scale` are all multiplied by `scale_factor`.
    """

    low: float
    high: float
    median: float
    scale: float  # the divisor of a difference in distances
    decimal_places: int = UNROUNDED
    is_date: bool = False
    affix: Affix = NO_AFFIX
    sentinels: Sequence[float] = ()  # unscaled values, such as -999, that are treated as missing

    @property
    def scale_factor(self) -> float:
        """The power of ten that makes the column's values integers, or 1 if they are unrounded."""
        return float(10.0 ** max(self.decimal_places, 0))


@dataclass(frozen=True)
class VectorFormat:
    """The type, norm and precision of a column's vectors. Matrices have one row per coordinate."""

    list_type: pa.DataType
    has_unit_norm: bool
    decimal_places: int | None  # if the input's coordinates are rounded, as in JSON

    @classmethod
    def from_sample(cls, list_type: pa.DataType, sample: FloatArray) -> VectorFormat:
        """Return the format of the vectors in `sample`, whose column has the type `list_type`."""
        norms = compute_vector_norms(sample)
        has_unit_norm = bool((np.abs(norms[norms > 0] - 1) < thresholds.UNIT_NORM_TOLERANCE).all())
        head = sample[:, :ROUNDING_SAMPLE_SIZE]
        for decimal_places in range(thresholds.MAX_VECTOR_DECIMAL_PLACES + 1):
            if all((values.round(decimal_places) == values).all() for values in (head, sample)):
                return cls(list_type, has_unit_norm, decimal_places)
        return cls(list_type, has_unit_norm, None)

    def round_vectors(self, values: FloatArray) -> FloatArray:
        """Return the vectors in `values` with this format's norm and precision."""
        if self.has_unit_norm:
            values = normalize_vectors(values)
        if self.decimal_places is not None:
            values = values.round(self.decimal_places)
        return values.astype(self._coordinate_dtype).astype(float)

    def to_cells(self, values: FloatArray) -> pa.Array:
        """Return the vectors in `values` as an Arrow array of `list_type`."""
        coordinates = to_arrow(values.astype(self._coordinate_dtype).T.ravel())
        return pa.FixedSizeListArray.from_arrays(coordinates, len(values)).cast(self.list_type)

    @property
    def _coordinate_dtype(self) -> str:
        return f"f{self.list_type.value_type.bit_width // 8}"


@dataclass(frozen=True, kw_only=True)
class VectorColumn(Column):
    """A column of float lists of one length, such as embeddings."""

    coordinates: list[NumberColumn]
    format: VectorFormat


def get_sentinels(column: Column) -> Sequence[float]:
    """Return the numbers that stand for a missing value in `column`."""
    return column.sentinels if isinstance(column, NumberColumn) else ()


def trace_determinants(index: int, determinant_by_index: Mapping[int, int | None]) -> list[int]:
    """Return `index`, its entry in `determinant_by_index`, and so on up to the root.

    The chain stops before any repeat, since a roles file may hold a cycle.
    """
    chain = [index]
    determinant = determinant_by_index.get(index)
    while determinant is not None and determinant not in chain:
        chain.append(determinant)
        determinant = determinant_by_index.get(determinant)
    return chain


def gather_scaled_values(columns: Sequence[FeatureColumn], row_indices: IntArray) -> FloatArray:
    """Return the stored values at `row_indices`, with one matrix row for each of `columns`."""
    values = np.empty((len(columns), len(row_indices)))
    gather_columns([column.values for column in columns], row_indices, values)
    return values


def gather_unscaled_values(columns: Sequence[NumberColumn], row_indices: IntArray) -> FloatArray:
    """Return `gather_scaled_values` of `columns` and `row_indices`, in the units of the input."""
    scale_factors = np.array([[column.scale_factor] for column in columns])
    return gather_scaled_values(columns, row_indices) / scale_factors
