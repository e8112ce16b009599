"""The warnings of a run: their names, and how they are collected for its report."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from resample_cli.messages import Message, MessageLike, ParameterFormatter
from resample_cli.utils.text import format_list

# By name, what each warning means. Users pass these names to --allow, so none may change.
WARNING_NAMES = {
    "empty-file": "An input file has no rows",
    "quoted-rows": "A quoted cell spans lines that look like rows",
    "no-label": "Rows without a label go to no output",
    "label-case": "Labels differ only in letter case",
    "stray-class": "A class is too small to resample",
    "column-reading": "A column has invalid values, or may be parsed as the wrong type",
    "unusable-column": "A model cannot use a column",
    "column-ignored": "In Python, `Sampler` leaves a column of an array out of distances",
    "shared-id": "An id is in both train and a held-out partition",
    "giveaway": "One column alone predicts a class, which suggests target leakage",
    "class-absent": "A partition or a fold lacks a class",
    "split-size": "A partition is far from its requested size",
    "few-rows": "A class has too few rows for a sampler's options",
    "fallback": "A sampler could not work as defined, and did something simpler",
    "class-damaged": "Resampling leaves a class very small, or mostly duplicates",
    "written-as-text": "A column stays text in a format with types",
    "type-lost": "The output's format cannot keep a type or a value",
    "candidate-failed": "A candidate of compare could not run",
    "already-resampled": "The input looks oversampled, so its scores are too high",
    "scores-reversed": "A model's scores rank worse than chance",
    "predicted-label-score": "A model's scores seem to be those of each row's predicted label",
    "goal-missed": "No threshold meets the objective",
}

MAX_SIMILAR_WARNINGS = 3  # more are merged into one
RECENT_WARNING_COUNT = 200  # checked for a repeat; an earlier one is dropped by the merge
QUOTED_TEXT_PATTERN = r"(?<!\w)'.*?'(?!\w)"  # the user's own text, in a message


class RunWarning(NamedTuple):
    """A warning whose parameters no interface has spelled yet."""

    name: str  # one of `WARNING_NAMES`
    message: Message


class RenderedWarning(NamedTuple):
    """A warning as one interface spells it."""

    name: str
    text: str


_collected: ContextVar[list[RunWarning]] = ContextVar("warnings")


@contextmanager
def collect_warnings() -> Iterator[list[RunWarning]]:
    """Yield a list that receives the warnings issued inside this block."""
    collected: list[RunWarning] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)


def issue_warning(name: str, text: MessageLike) -> None:
    """Add the warning `name` to this run, once. Outside a run, issue it as a `UserWarning`."""
    assert name in WARNING_NAMES
    warning, collected = RunWarning(name, Message.from_text(text)), _collected.get(None)
    if collected is None:
        warnings.warn(f"{warning.message} [{name}]", stacklevel=2)
    elif warning not in collected[-RECENT_WARNING_COUNT:]:
        collected.append(warning)


def render_warnings(
    warnings: Sequence[RunWarning], format_parameter: ParameterFormatter
) -> list[RenderedWarning]:
    """Return `warnings` as text, with their parameters spelled by `format_parameter`."""
    return [RenderedWarning(name, message.render(format_parameter)) for name, message in warnings]


def merge_similar_warnings(issued: Sequence[RenderedWarning]) -> list[RenderedWarning]:
    """Return `issued` without repeats, and with each large set of similar warnings as one.

    Warnings are similar if they differ only in quoted text and numbers.
    """
    issued = list(dict.fromkeys(issued))
    by_template: dict[tuple[str, str], list[RenderedWarning]] = {}
    for warning in issued:
        template = re.sub(rf"{QUOTED_TEXT_PATTERN}|[\d,.]+s?", "", warning.text)
        by_template.setdefault((warning.name, template), []).append(warning)
    replacements: dict[RenderedWarning, RenderedWarning | None] = {}
    for first, *others in by_template.values():
        if len(others) >= MAX_SIMILAR_WARNINGS:
            replacements |= dict.fromkeys(others)
            replacements[first] = _summarize_warnings(first, others)
    return list(filter(None, (replacements.get(warning, warning) for warning in issued)))


def _summarize_warnings(first: RenderedWarning, others: list[RenderedWarning]) -> RenderedWarning:
    """Return `first` with a sentence that counts `others`, and quotes what sets each apart."""
    common_names = set(re.findall(QUOTED_TEXT_PATTERN, first.text))
    quoted_names = (re.findall(QUOTED_TEXT_PATTERN, other.text) for other in others)
    subjects = (next((n for n in names if n not in common_names), "") for names in quoted_names)
    listed = format_list(filter(None, dict.fromkeys(subjects)))
    suffix = f", for {listed}" if listed else ""
    return first._replace(text=f"{first.text} There are {len(others):,} more like it{suffix}.")
