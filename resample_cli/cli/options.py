"""The command-line options that several commands share, and that have no Python keyword."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from resample_cli.cli.command import DIRECTORY
from resample_cli.io.formats import GENERAL_FORMATS
from resample_cli.options.declaration import (
    SWITCH,
    Arguments,
    CommandOption,
    ValueType,
    build_choice_type,
    build_text_type,
    collect_options,
)
from resample_cli.options.run import LARGE_TABLES_SECTION, RESOURCE_OPTIONS, RUN_SECTION
from resample_cli.options.table import INPUT_SECTION, OUTPUT_SECTION, TableOptions
from resample_cli.options.value_types import COLUMN, FILE
from resample_cli.runtime.warnings import WARNING_NAMES
lazy from resample_cli.io.read import read_declared_targets

OUTPUT_FLAGS = ("-o", "--output")


def _build_named_choice_type(metavar: str, choices: Sequence[str]) -> ValueType:
    """Return a type for `choices` that are too many to serve as the metavar."""
    description = f"one of {', '.join(choices)}"
    return replace(build_choice_type(*choices), metavar=metavar, description=description)


FILE_FORMAT = _build_named_choice_type("FORMAT", list(GENERAL_FORMATS))
FILE_FORMAT_HELP = f"Output format, if the extension implies none: {', '.join(GENERAL_FORMATS)}."


@dataclass(frozen=True)
class JobOptions:
    """The options that `open_job` handles for every command that reads a table."""

    target: Sequence[str] = CommandOption.declare(
        INPUT_SECTION,
        COLUMN,
        "Target column, unless a KEEL file declares it; repeatable, for binary label columns.",
        repeatable=True,
        custom_flags=("-t", "--target"),
    )
    report: Sequence[str] = CommandOption.declare(
        OUTPUT_SECTION,
        FILE,
        "Write the report as .json, .md or .html, or - for JSON on standard output; repeatable.",
        repeatable=True,
    )
    scratch: Path | None = CommandOption.declare(
        LARGE_TABLES_SECTION, DIRECTORY, "Directory for temporary files.  [default: TMPDIR]"
    )
    cluster: str | None = CommandOption.declare(
        LARGE_TABLES_SECTION,
        build_text_type("ADDRESS"),
        "Run on Dask: a scheduler's address, or local.",
    )
    quiet: bool = CommandOption.declare(
        RUN_SECTION,
        SWITCH,
        "Print only warnings: no report and no progress bar.",
        custom_flags=("-q", "--quiet"),
    )
    strict: bool = CommandOption.declare(
        RUN_SECTION, SWITCH, "Fail on any warning, before anything is written."
    )
    allow: Sequence[str] = CommandOption.declare(
        RUN_SECTION,
        _build_named_choice_type("NAME", list(WARNING_NAMES)),
        "Exempt the warning NAME from --strict; repeatable.",
        repeatable=True,
    )

    @property
    def has_html_report(self) -> bool:
        return any(path.lower().endswith(".html") for path in self.report)


JOB_OPTIONS: dict[str, CommandOption] = collect_options(JobOptions) | RESOURCE_OPTIONS
TARGET_OPTION = JOB_OPTIONS["target"]
REPORT_OPTION = JOB_OPTIONS["report"]
LARGE_TABLE_OPTIONS = [JOB_OPTIONS[name] for name in ("memory", "scratch", "cluster")]
RUN_OPTIONS = [option for option in JOB_OPTIONS.values() if option.section == RUN_SECTION]


def build_table_options(arguments: Arguments) -> TableOptions:
    """Return the table options in `arguments`. Without --target, the first input must name it."""
    targets = arguments.get("target") or read_declared_targets(arguments["sources"][0])
    return TableOptions.from_arguments(targets, arguments)
