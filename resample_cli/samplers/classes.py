"""The names of the classes, and which of them are the minority and rare."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from resample_cli.exceptions import DataError
from resample_cli.utils.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
)
from resample_cli.utils.numerals import parse_decimal
from resample_cli.utils.text import quote_text, suggest_names

MIN_CLASS_ROWS = 6  # a base row and the five neighbors that SMOTE needs


@dataclass(frozen=True)
class ClassInfo:
    """Facts about the classes that hold for a whole chain, whatever its steps add or remove."""

    names: list[str]  # per label
    minority: int
    is_rare: (
        BoolArray  # per label: too small to be the minority, to set a target count or to change
    )

    @classmethod
    def from_labels(cls, labels: IntArray, names: list[str] | None = None) -> ClassInfo:
        """Return the classes of `labels`, which are integers from 0 that index `names`."""
        names = list(map(str, range(labels.max() + 1))) if names is None else names
        class_counts = np.bincount(labels, minlength=len(names))
        is_rare = mark_rare_classes(class_counts)
        return cls(names, find_minority_class(class_counts, is_rare), is_rare)

    def __len__(self) -> int:
        return len(self.names)

    def count_rows(self, labels: IntArray) -> IntArray:
        """Return the number of `labels` in each class."""
        return np.bincount(labels, minlength=len(self))

    def sum_weights(self, labels: IntArray, sample_weight: FloatArray | None) -> FloatArray:
        """Return the total `sample_weight` of the `labels` in each class; None weighs each 1."""
        return np.bincount(labels, sample_weight, len(self)).astype(float)

    def describe_class(self, label: int) -> str:
        """Return the class `label` for a message, as in `class 'fraud'`."""
        return f"class {quote_text(self.names[label])}"


def find_minority_class(class_counts: IntArray, is_rare: BoolArray) -> int:
    """Return the label of the smallest class in `class_counts` that is neither empty nor rare."""
    return int(np.lexsort((class_counts, is_rare, class_counts == 0))[0])


def find_class(names: Sequence[str], requested_name: str) -> int:
    """Return the index in `names` of `requested_name`, or raise `DataError`.

    It is matched as written, or else as a number, or else in any letter case.
    """
    for key in (str.strip, parse_label_key, lambda name: name.strip().strip("'\"").casefold()):
        matches = [label for label, name in enumerate(names) if key(name) == key(requested_name)]
        if len(matches) == 1:
            return matches[0]
    raise DataError(
        f"There is no class {quote_text(requested_name)}. {suggest_names(requested_name, names)}"
    )


def mark_rare_classes(train_counts: IntArray) -> BoolArray:
    """Return, per entry of `train_counts`, whether that class is so small that it may be a typo.

    Only three or more classes can have a rare one.
    """
    is_tiny = (train_counts > 0) & (train_counts < MIN_CLASS_ROWS)
    return is_tiny & (np.count_nonzero(train_counts) > 2)


def parse_label_key(label: str) -> Decimal | str:
    """Return `label` as a number if it is one, and otherwise stripped of whitespace."""
    number = parse_decimal(label.strip())
    return label.strip() if number is None else number
