"""The one definition of a number in text, for headers, labels and columns."""

import re
from collections.abc import Sequence
from decimal import Decimal

SPACE_SEPARATORS = " \u00a0\u202f'’"
MAX_EXACT_INTEGER = 2**53  # a float holds every integer up to here
THOUSANDS_SEPARATORS = {".": "," + SPACE_SEPARATORS, ",": "." + SPACE_SEPARATORS}
NA_VALUES = frozenset({"na", "n/a", "#n/a", "nan", "null", "<null>", "?"})


def _build_number_pattern(decimal_separator: str) -> str:
    """Return the regular expression of a number that is written with `decimal_separator`."""
    thousands_separator = f"[{THOUSANDS_SEPARATORS[decimal_separator]}]"
    grouped = f"[1-9][0-9]{{0,2}}(?:{thousands_separator}[0-9]{{3}})+"
    lakhs = "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if decimal_separator == "." else ""
    digits = (
        f"(?:[0-9]+|{grouped}{lakhs})(?:[{decimal_separator}][0-9]*)?|[{decimal_separator}][0-9]+"
    )
    return f"[-+−]?(?:{digits})(?:[eE][-+]?[0-9]+)?|(?i:[-+]?(?:inf|infinity|nan))"


NUMBER_PATTERNS = {separator: _build_number_pattern(separator) for separator in ".,"}
_match_with_point, _match_with_comma = (
    re.compile(NUMBER_PATTERNS[separator]).fullmatch for separator in ".,"
)


def is_number_text(cell: str) -> bool:
    """Return whether `cell` is a number, with either decimal separator."""
    return bool(_match_with_point(cell) or _match_with_comma(cell))


def infer_decimal_separator(cells: Sequence[str]) -> str | None:
    """Return the decimal separator with which more of `cells` are numbers, or None for a tie."""
    point_excess = sum(
        bool(_match_with_point(cell)) - bool(_match_with_comma(cell)) for cell in cells
    )
    return None if not point_excess else "." if point_excess > 0 else ","


def parse_decimal(cell: str) -> Decimal | None:
    """Return the exact value of `cell`, or None if it is no finite number.

    A comma is the decimal separator only if it cannot be a thousands separator.
    """
    separator = "." if _match_with_point(cell) else "," if _match_with_comma(cell) else None
    if separator is None or not any(map(str.isdigit, cell)) or re.search(r"[eE][-+]?\d{5}", cell):
        return None
    digits = re.sub(f"[{THOUSANDS_SEPARATORS[separator]}]", "", cell)
    return Decimal(digits.replace(",", ".").replace("−", "-"))


def is_integer_text(cell: str) -> bool:
    """Return whether `cell` is a number without a fractional part, as 12 and 12.0 are."""
    number = parse_decimal(cell)
    return number is not None and number == number.to_integral_value()
