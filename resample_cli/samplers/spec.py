"""A sampler's entry in the registry. This imports no NumPy, so that `--help` is quick."""

import math
from dataclasses import dataclass
from enum import StrEnum

from resample_cli.options.declaration import (
    Option,
    ValueType,
    build_integer_type,
    build_number_type,
)


class SamplerType(StrEnum):
    """Whether a sampler only splits, under-samples, cleans or over-samples."""

    SPLIT = "split"
    UNDER = "under"
    CLEAN = "clean"
    OVER = "over"


def _parse_label_count(text: str) -> tuple[str, int]:
    """Return the label and the count in `text`, which has the form LABEL=N."""
    label, count = text.rsplit("=", 1)
    return label, build_integer_type().parse(count)


FRACTION = build_number_type("R", "a number above 0 and at most 1", lambda x: 0 < x <= 1)
NON_NEGATIVE_NUMBER = build_number_type("X", "a number from 0", lambda x: 0 <= x < math.inf)

RATIO = Option(
    "ratio",
    FRACTION,
    None,
    "The size of the smaller class over that of the larger one, after resampling.  [default: 1]",
)
COUNT = Option(
    "count",
    ValueType("LABEL=N", "LABEL=N, with N from 1", _parse_label_count),
    None,
    "The number of rows that class LABEL ends with; repeatable.",
    repeatable=True,
)
KEPT_FRACTION = Option(
    "share", FRACTION, None, "Keep this fraction of each class but the minority."
)
MAX_COUNT = Option(
    "max", build_integer_type(), None, "Reduce each class but the minority to at most N rows."
)
MIN_COUNT = Option("min", build_integer_type(), None, "Grow each class to at least N rows.")
PER_ROW = Option("per-row", build_integer_type(), None, "Add N rows for each minority row.")
CLASSES = Option(
    "classes",
    ValueType("all|LABEL", "all or a label", str),
    None,
    "Classes to clean; repeatable.  [default: all but the minority; all after an over-sampler]",
    repeatable=True,
)
SHARED_OPTIONS = {
    SamplerType.SPLIT: (),
    SamplerType.UNDER: (RATIO, KEPT_FRACTION, MAX_COUNT, COUNT),
    SamplerType.CLEAN: (CLASSES,),
    SamplerType.OVER: (RATIO, MIN_COUNT, COUNT, PER_ROW),
}


@dataclass(frozen=True)
class SamplerSpec:
    """What the command line and the chain runner need to know about one sampler."""

    name: str
    sampler_type: SamplerType
    function: str  # module.function in this package
    summary: str
    own_options: tuple[Option, ...] = ()
    citation: str = ""
    needs_features: bool = True  # at least one, for distances or a model
    generates_values: bool = False  # it needs the feature values, even if it needs no distances
    needs_memory: bool = False  # it cannot work block by block
    returns_weights: bool = False  # its rows are biased without their weights
    needs_calibration: bool = False  # no prior correction can undo its sampling
    cleans_minority: bool = False  # by default
    is_local: bool = False  # whether it removes a row depends only on the rows near it
    libraries: tuple[
        str, ...
    ] = ()  # slow to import, so their import starts while the input is read

    @property
    def needs_values(self) -> bool:
        """Whether the sampler reads feature values, and not only labels."""
        return self.needs_features or self.generates_values

    @property
    def options(self) -> dict[str, Option]:
        return {
            option.name: option
            for option in (*SHARED_OPTIONS[self.sampler_type], *self.own_options)
        }
