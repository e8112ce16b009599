"""The steps that Python calls share: parse the keywords, open a context, and return the report."""

import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd

from resample_cli.exceptions import UsageError
from resample_cli.io.table import Table
from resample_cli.messages import Parameter, format_keyword
from resample_cli.options.declaration import (
    SWITCH,
    Arguments,
    CommandOption,
    build_options,
    convert_to_strings,
)
from resample_cli.options.run import ResourceOptions
from resample_cli.options.table import TableOptions
from resample_cli.pipeline.reports.base import Report, convert_to_dict
from resample_cli.pipeline.reports.provenance import attach_provenance
from resample_cli.runtime.context import ExecutionContext, open_context
from resample_cli.runtime.machine import check_memory
from resample_cli.runtime.threads import single_threaded_blas
from resample_cli.runtime.warnings import RenderedWarning, merge_similar_warnings, render_warnings
from resample_cli.utils.text import quote_text, suggest_names

Frame = Any  # a pandas or Polars DataFrame, or an Arrow table
Target = Hashable | list[Hashable]  # a list names several binary label columns
ColumnNames = str | Sequence[Hashable]

# The frames from `warnings.warn` up: `open_python_run`, its `__exit__`, our function, the caller.
CALLER_STACK_LEVEL = 4


def select_keyword_options(*groups: Mapping[str, CommandOption]) -> dict[str, CommandOption]:
    """Return, by name, the options in `groups` that a Python function accepts."""
    return {
        name: option for group in groups for name, option in group.items() if not option.is_cli_only
    }


def parse_keywords(
    keywords: Mapping[str, Any], options: Mapping[str, CommandOption], frame: Frame
) -> Arguments:
    """Return the `keywords` that are set, each parsed and checked by its declaration in `options`.

    `frame` is used only to tell a tuple that names one of its columns from a tuple of names.
    """
    arguments: dict[str, Any] = {}
    for name, value in keywords.items():
        if name not in options:
            raise UsageError(
                f"There is no argument {quote_text(name)}. {suggest_names(name, options)}"
            )
        if name == "test_size" and value is None:
            arguments["no_split"] = True
        elif (parsed_value := _parse_keyword(options[name], value, frame)) is not None:
            arguments[name] = parsed_value
    return arguments


def _parse_keyword(option: CommandOption, value: Any, frame: Frame) -> Any:
    """Return the parsed `value` of `option`, or None if that value leaves the option unset."""
    if option.value_type is SWITCH:
        return True if value else None
    if option.repeatable:
        is_column_label = (
            isinstance(frame, pd.DataFrame) and isinstance(value, tuple) and value in list(frame)
        )
        items = [value] if is_column_label else option.split_values(value)
        return [option.parse(item) for item in items] or None
    if value is None and option.default is None:
        return None
    if option.value_type.is_numeric and isinstance(value, str):
        raise UsageError(
            t"{Parameter(option.name)} must be a number, not the string {quote_text(value)}."
        )
    return option.parse(value)


def build_table_options(target: Target, arguments: Arguments) -> TableOptions:
    """Return the table options in `arguments`, for the column or list of columns `target`."""
    is_column_list = isinstance(target, list | pd.Index) and len(target) > 0
    targets = convert_to_strings(target) if is_column_list else [str(target)]
    return TableOptions.from_arguments(targets, arguments)


@contextmanager
def open_python_run(arguments: Arguments) -> Iterator[ExecutionContext]:
    """Open an in-memory execution context with the `jobs` and `memory` in `arguments`.

    When the block ends without an error, the run's warnings are issued as `UserWarning`s.
    """
    resources = build_options(ResourceOptions, arguments)
    if resources.memory is not None:
        check_memory(resources.memory)
    with (
        single_threaded_blas.acquire(),
        open_context(resources.jobs, resources.memory, spill=False) as context,
    ):
        yield context
    for name, text in merge_similar_warnings(get_warnings(context)):
        warnings.warn(f"{text} [{name}]", stacklevel=CALLER_STACK_LEVEL)


def get_warnings(context: ExecutionContext) -> list[RenderedWarning]:
    """Return the warnings of `context` so far, with their parameters formatted as keywords."""
    return render_warnings(context.warnings, format_keyword)


def export_report(report: Report, table: Table) -> dict[str, Any]:
    """Return `report` as a dict, with the provenance of its input `table`."""
    return convert_to_dict(attach_provenance(report, table, None), format_keyword)


def document_keywords[Function: Callable[..., Any]](
    keywords: Mapping[str, CommandOption],
) -> Callable[[Function], Function]:
    """Return a decorator that lists the declared `keywords`, by section, in a docstring."""

    def extend_docstring(function: Function) -> Function:
        names_by_section: dict[str, list[str]] = {}
        for name, option in keywords.items():
            names_by_section.setdefault(option.section, []).append(f"`{name}`")
        lines = [
            f"    {section}: {', '.join(names)}." for section, names in names_by_section.items()
        ]
        function.__doc__ = "\n".join([function.__doc__ or "", "Keywords:", *lines])
        return function

    return extend_docstring
