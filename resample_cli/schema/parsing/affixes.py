"""Infers the currency or unit that all numbers of a column share, as in $1,234.50 and 13.5%."""

import re
from collections import Counter
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

CURRENCY_PATTERN = r"[A-Z]{0,2}[$€£¥₹₩]"
# A single letter right after the digits, as in 154b, is not a suffix: it usually belongs to a code.
AFFIXED_NUMBER_PATTERN = re.compile(
    rf"[-+]?(?P<prefix>{CURRENCY_PATTERN}\s?|(?:USD|EUR|GBP|CHF)\s)?"
    r"[-+]?[\d.,]*\d(?:\s\d[\d.,]*)*"
    rf"(?P<suffix>\s?(?:[%‰]|{CURRENCY_PATTERN}|°[CF]?|[a-zµ][a-zA-Z/²³]{{1,9}})"
    r"|\s[a-zA-Z]{1,3})?"
)
# The fraction of cells that must share an affix. Any numeric column may have a few invalid values.
MIN_AFFIX_FRACTION = 0.9


class Affix(NamedTuple):
    """The text before and after the digits of a number."""

    prefix: str = ""
    suffix: str = ""
    is_minus_first: bool = True  # -$5 rather than $-5

    def strip_from(self, cells: pa.Array) -> pa.Array:
        """Return `cells` without this affix. A cell that lacks it is unchanged."""
        if not (self.prefix or self.suffix):
            return cells
        pattern = rf"^\s*([-+]?)\Q{self.prefix}\E(.+)\Q{self.suffix}\E\s*$"
        return pc.replace_substring_regex(cells, pattern, r"\1\2")

    def attach_to(self, cells: pa.Array) -> pa.Array:
        """Return the formatted numbers in `cells` with this affix added."""
        if not (self.prefix or self.suffix):
            return cells
        # The first group is the text that goes before the prefix.
        pattern = r"^([-+]?)(.*)$" if self.is_minus_first else r"^()(.*)$"
        return pc.replace_substring_regex(cells, pattern, rf"\1{self.prefix}\2{self.suffix}")


NO_AFFIX = Affix()


def infer_affix(sample: list[str]) -> Affix | None:
    """Return the affix that at least `MIN_AFFIX_FRACTION` of `sample` share, or None."""
    matches = filter(None, map(AFFIXED_NUMBER_PATTERN.fullmatch, sample))
    affix_counts = Counter((match["prefix"] or "", match["suffix"] or "") for match in matches)
    affix_counts.pop(("", ""), None)
    if not affix_counts or max(affix_counts.values()) < MIN_AFFIX_FRACTION * len(sample):
        return None
    prefix, suffix = affix_counts.most_common(1)[0][0]
    is_minus_after_prefix = bool(prefix) and any(f"{prefix}-" in cell for cell in sample)
    return Affix(prefix, suffix, is_minus_first=not is_minus_after_prefix)
