"""The options of a run that both interfaces have: its resources, and a sampler's train output."""

import re
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

from resample_cli.options.declaration import (
    SWITCH,
    CommandOption,
    ValueType,
    build_integer_type,
    collect_options,
)
from resample_cli.options.table import OUTPUT_SECTION, WEIGHT_COLUMN_NAME

RUN_SECTION = "Run"
LARGE_TABLES_SECTION = "Large tables"
MAX_FOLD_COUNT = 100  # each fold is written as two files
MAX_THREAD_COUNT = 1024  # a larger value is more likely a typo than a core count
BYTE_PREFIX_EXPONENTS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


def _parse_byte_size(text: str) -> int:
    """Return the number of bytes in a `text` such as 500MB, 1.5GiB or 4096."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt]?)(i?)b?", text.strip().lower())
    if not match:
        raise ValueError(text)
    number, prefix, binary_marker = match.groups()
    base = 1024 if binary_marker else 1000
    return _convert_byte_size(int(float(number) * base ** BYTE_PREFIX_EXPONENTS[prefix]))


def _convert_byte_size(byte_count: Any) -> int:
    if not (isinstance(byte_count, Integral) and int(byte_count) > 0):
        raise ValueError(byte_count)
    return int(byte_count)


def _convert_thread_count(jobs: Any) -> Any:
    """Return the checked `jobs`, or None (all cores) for 0 and for scikit-learn's -1."""
    if isinstance(jobs, Integral) and int(jobs) in (-1, 0):
        return None
    return THREAD_COUNT.parse(str(jobs))


def _convert_weight_name(add_weight: Any) -> str | None:
    """Return the default column name if the Boolean `add_weight` is true, and otherwise None."""
    return WEIGHT_COLUMN_NAME if add_weight else None


THREAD_COUNT: ValueType = replace(
    build_integer_type(1, MAX_THREAD_COUNT), convert=_convert_thread_count
)
BYTE_SIZE = ValueType(
    "SIZE",
    "a number of bytes or, on the command line, a size such as 500MB or 4GB",
    _parse_byte_size,
    is_numeric=True,
    convert=_convert_byte_size,
)
WEIGHT_NAME = ValueType("NAME", "a column name", str, convert=_convert_weight_name)


@dataclass(frozen=True)
class ResourceOptions:
    """The limits of a run. None selects the default for this machine."""

    jobs: int | None = CommandOption.declare(
        RUN_SECTION,
        THREAD_COUNT,
        "Number of threads.  [default: all cores]",
        custom_flags=("-j", "--jobs"),
    )
    memory: int | None = CommandOption.declare(
        LARGE_TABLES_SECTION,
        BYTE_SIZE,
        "Memory limit, beyond which data spills to disk.  [default: half of RAM]",
    )


@dataclass(frozen=True)
class TrainOutputOptions:
    """How the resampled train rows are returned, for any sampler."""

    cv: int | None = CommandOption.declare(
        OUTPUT_SECTION,
        replace(build_integer_type(2, MAX_FOLD_COUNT), metavar="K"),
        "Also write K folds: out.fold1.csv, out.fold1.valid.csv, ...",
    )
    add_weight: str | None = CommandOption.declare(
        OUTPUT_SECTION,
        WEIGHT_NAME,
        "Add a train column of sample weights that restore the class totals.  "
        f"[default: {WEIGHT_COLUMN_NAME} for weighted-under]",
    )
    shuffle: bool = CommandOption.declare(
        OUTPUT_SECTION,
        SWITCH,
        "Shuffle the train rows. By default, real rows come first, in input order.",
    )

    def resolve_weight_name(self, has_weighting_step: bool) -> str | None:
        """Return the name of the weight column, or None if the train rows get no weights.

        If the chain `has_weighting_step`, its rows get weights even without `add_weight`.
        """
        if self.add_weight is None and has_weighting_step:
            return WEIGHT_COLUMN_NAME
        return self.add_weight


RESOURCE_OPTIONS: dict[str, CommandOption] = collect_options(ResourceOptions)
TRAIN_OUTPUT_OPTIONS: dict[str, CommandOption] = collect_options(TrainOutputOptions)
