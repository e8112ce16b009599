"""The `inspect` command."""

import sys

from resample_cli.cli.command import DeclaredCommand
from resample_cli.cli.options import REPORT_OPTION, RUN_OPTIONS, TARGET_OPTION
from resample_cli.options.declaration import Arguments, CommandOption
from resample_cli.options.table import OUTPUT_SECTION, TABLE_OPTIONS
from resample_cli.options.value_types import FILE
lazy from resample_cli.cli.job import OutputFile, open_job
lazy from resample_cli.evaluation.inspection import (
    build_inspect_report,
    build_roles_file,
    inspect_dataset,
)
lazy from resample_cli.pipeline.dataset import split_table
lazy from resample_cli.reporting.inspect_blocks import build_inspect_blocks

ROLES_OUT_OPTION = CommandOption(
    name="roles_out",
    value_type=FILE,
    default=None,
    help="Write the inferred roles, to edit and pass to --roles.",
    section=OUTPUT_SECTION,
)


def _run_inspect(arguments: Arguments) -> None:
    """Inspect the input, and write the report and, if requested, the roles file."""
    roles_path = arguments.get("roles_out")
    with open_job(arguments, [roles_path] if roles_path else []) as job:
        inspection = inspect_dataset(split_table(job.table, job.table_options))
        report = build_inspect_report(inspection, job.warnings)
        files: list[OutputFile] = []
        if roles_path:
            files.append((roles_path, lambda sink: sink.write(build_roles_file(inspection))))
        job.write_results(report, build_inspect_blocks(report), files, sys.stdout)


INSPECT_COMMAND = DeclaredCommand(
    "inspect",
    _run_inspect,
    help="Show classes, roles, missing values, duplicates and leakage.\n\nCounts cover the full "
    "table. Column roles are inferred from the train split, as they are for a sampler.",
    examples=[
        "resample inspect fraud.csv -t Class",
        "resample inspect fraud.csv -t Class --report x.json",
    ],
    options=[TARGET_OPTION, REPORT_OPTION, ROLES_OUT_OPTION, *TABLE_OPTIONS.values(), *RUN_OPTIONS],
)
