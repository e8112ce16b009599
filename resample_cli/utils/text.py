"""The wording that messages share: quoted names, counts, lists and suggestions."""

from collections.abc import Iterable
lazy from difflib import get_close_matches


def quote_text(text: str, max_length: int = 60) -> str:
    """Return `text` in quotes, shortened to `max_length` characters.

    A long text loses its middle, since names that start alike often differ at the end.
    """
    tail_length = max_length // 4
    return (
        f"'{text}'"
        if len(text) <= max_length
        else f"'{text[: max_length - tail_length]}…{text[-tail_length:]}'"
    )


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, in the plural unless the count is 1."""
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def format_list(items: Iterable[str], max_count: int = 8) -> str:
    """Return the first `max_count` of `items` joined by commas, and how many more there are."""
    items = list(items)
    remainder = f" and {len(items) - max_count:,} more" if len(items) > max_count else ""
    return ", ".join(items[:max_count]) + remainder


def suggest_names(unknown_name: str, valid_names: Iterable[str]) -> str:
    """Return a sentence with the `valid_names` closest to `unknown_name`, or else the first few."""
    by_casefold = {name.strip().casefold(): name.strip() for name in valid_names}
    matches = get_close_matches(unknown_name.casefold(), by_casefold, n=3)
    if matches:
        return f"Did you mean {' or '.join(quote_text(by_casefold[name]) for name in matches)}?"
    return (
        f"Choose from {format_list((quote_text(name, 30) for name in by_casefold.values()), 12)}."
    )
