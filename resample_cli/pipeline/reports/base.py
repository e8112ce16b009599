"""The fields that all reports share, and the conversion of a report to JSON values.

A report is a frozen dataclass, and each field is one JSON key, in the order of declaration. The
metadata of a field can change that: see `JsonOptions`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cache
from types import NoneType
from typing import Any, NamedTuple

from resample_cli import __version__
from resample_cli.messages import Message, ParameterFormatter
from resample_cli.runtime.warnings import RenderedWarning, merge_similar_warnings

JSON_SCALAR_TYPES = (str, int, float, NoneType)


class JsonOptions(NamedTuple):
    """The metadata that a report's field may have, as in `field(metadata={"key": "gaps"})`."""

    key: str | None = None  # the public key, if it is not the name of the field
    inline: bool = False  # the keys of this dataclass become keys of its parent
    inline_keys: Sequence[str] | None = None  # inline only these keys, in this order
    omit: bool = False  # the field is only for the text report
    omit_if_none: bool = False  # None gives no key, instead of null
    last: bool = False  # the key follows those that subclasses add


@dataclass(frozen=True, kw_only=True)
class WarningSummary:
    """The warnings of a run, as two parallel lists."""

    texts: list[str] = field(metadata={"key": "warnings"})
    names: list[str] = field(metadata={"key": "warning_names"})  # keys of `WARNING_NAMES`


@dataclass(frozen=True, kw_only=True)
class InputSummary:
    """One input file or frame."""

    name: str  # the path, or "frame"
    row_count: int = field(metadata={"key": "rows"})
    sha256: str | None  # None for a frame


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """What is needed, besides the options, to reproduce a run."""

    inputs: list[InputSummary]
    library_versions: dict[str, str] = field(metadata={"key": "libraries"})  # Python's too


@dataclass(frozen=True, kw_only=True)
class Report:
    """The base class of each command's report."""

    command: str | None = None  # the command line that ran or, for `compare`, the recommended one
    version: str = __version__  # of this package
    seed: int  # of every random stream
    warnings: WarningSummary = field(metadata={"inline": True, "last": True})
    provenance: Provenance | None = field(  # set by `attach_provenance`
        default=None, metadata={"inline": True, "last": True, "omit_if_none": True}
    )

    @property
    def model_name(self) -> str | None:
        """The name of the model that the command fitted, if it fitted one."""
        return None


def summarize_warnings(warnings: Sequence[RenderedWarning]) -> WarningSummary:
    """Return the texts and names of `warnings`, after merging those that are similar."""
    merged = merge_similar_warnings(warnings)
    return WarningSummary(
        texts=[warning.text for warning in merged], names=[warning.name for warning in merged]
    )


def convert_to_dict(report: Report, format_parameter: ParameterFormatter) -> dict[str, Any]:
    """Return `report` as JSON values. `format_parameter` formats the parameters in messages."""
    return _convert_dataclass(report, format_parameter)


def _convert_dataclass(instance: Any, format_parameter: ParameterFormatter) -> dict[str, Any]:
    """Return the JSON object of a dataclass `instance`.

    If two fields have the same key, it has the position of the first and the value of the second.
    """
    content: dict[str, Any] = {}
    for name, options in _list_json_fields(instance.__class__):
        value = getattr(instance, name)
        if value is None and options.omit_if_none:
            continue
        converted = _convert_value(value, format_parameter)
        if options.inline_keys is not None:
            content |= {key: converted[key] for key in options.inline_keys}
        elif options.inline:
            content |= converted
        else:
            content[options.key or name] = converted
    return content


def _convert_value(value: Any, format_parameter: ParameterFormatter) -> Any:
    """Return `value` with every message in it as text, and every dataclass as a dict."""
    if isinstance(value, JSON_SCALAR_TYPES):
        return value
    if isinstance(value, list):
        return [_convert_value(item, format_parameter) for item in value]
    if isinstance(value, dict):
        return {key: _convert_value(item, format_parameter) for key, item in value.items()}
    if isinstance(value, Message):
        return value.render(format_parameter)
    return _convert_dataclass(value, format_parameter) if is_dataclass(value) else value


@cache
def _list_json_fields(dataclass_type: Any) -> list[tuple[str, JsonOptions]]:
    """Return the name and options of each field of `dataclass_type` that JSON shows, in order."""
    declared = [(item.name, JsonOptions(**item.metadata)) for item in fields(dataclass_type)]
    included = [(name, options) for name, options in declared if not options.omit]
    return sorted(included, key=lambda pair: pair[1].last)
