"""The steps that commands share: read the input, show progress, and write outputs and reports."""

import os
import shlex
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from importlib import import_module
from typing import TextIO

import click
import pyarrow as pa
lazy from rich import progress

from resample_cli.cli.command import COMMAND_LINE_KEY
from resample_cli.cli.options import JobOptions, build_table_options
from resample_cli.cli.spelling import format_option
from resample_cli.exceptions import DataError
from resample_cli.io.atomic_writes import Writer, check_outputs, write_atomically
from resample_cli.io.manifest import Manifest
from resample_cli.io.read import read_table
from resample_cli.io.table import Table
from resample_cli.options.declaration import Arguments, build_options
from resample_cli.options.run import ResourceOptions
from resample_cli.options.table import TableOptions
from resample_cli.pipeline.reports.base import Report, convert_to_dict
from resample_cli.pipeline.reports.provenance import attach_provenance
from resample_cli.reporting.document import (
    Block,
    WarningBlock,
    escape_control_characters,
    flatten_blocks,
)
from resample_cli.reporting.saving import REPORT_SUFFIXES, build_report_writer, check_suffix
from resample_cli.runtime.context import ExecutionContext, open_context
from resample_cli.runtime.machine import check_memory
from resample_cli.runtime.warnings import RenderedWarning, render_warnings
lazy from resample_cli.reporting.methods_blocks import build_methods_blocks
lazy from resample_cli.reporting.terminal import create_console, print_blocks

PROGRESS_DELAY_SECONDS = 0.9  # a shorter run shows no progress bar
PROGRESS_REFRESH_SECONDS = 0.1
MAX_PROGRESS_LABEL_LENGTH = 40  # leaves half of an 80-column line for the bar

type OutputFile = tuple[str, Writer]  # a path, or "-" for standard output, and its writer


class ProgressBar:
    """Draws the progress of `context` on standard error, from a thread, if `is_enabled`."""

    def __init__(self, context: ExecutionContext, is_enabled: bool) -> None:
        self._context = context
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._draw_bar, daemon=True) if is_enabled else None

    def __enter__(self) -> ProgressBar:
        if self._thread:
            self._thread.start()
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.stop_drawing()

    def stop_drawing(self) -> None:
        """Erase the bar and wait for its thread. A second call does nothing."""
        self._stop_event.set()
        if self._thread:
            self._thread.join()

    def _draw_bar(self) -> None:
        """Wait for the initial delay, and then redraw the bar until `stop_drawing` is called."""
        if self._stop_event.wait(PROGRESS_DELAY_SECONDS):
            return
        with progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[remaining]}"),
            console=create_console(sys.stderr),
            transient=True,
            auto_refresh=False,
            redirect_stdout=False,
            redirect_stderr=False,
        ) as bar:
            bar.add_task("", total=None, remaining="")
            task = bar.tasks[0]
            while True:
                stage = self._context.progress
                label = escape_control_characters(stage.label)
                task.description = label[:MAX_PROGRESS_LABEL_LENGTH]
                task.completed = stage.done
                task.total = stage.total
                seconds = stage.seconds_left
                task.fields["remaining"] = "" if seconds is None else f"about {seconds:.0f} s left"
                bar.refresh()
                if self._stop_event.wait(PROGRESS_REFRESH_SECONDS):
                    return


@dataclass
class Job:
    """A running command whose input `table` has been read."""

    options: JobOptions
    table_options: TableOptions
    table: Table
    context: ExecutionContext
    progress_bar: ProgressBar

    @property
    def warnings(self) -> list[RenderedWarning]:
        """The warnings so far, with their parameters formatted as options."""
        return render_warnings(self.context.warnings, format_option)

    def write_results(
        self,
        report: Report | None,
        blocks: list[Block],
        files: list[OutputFile],
        stream: TextIO,
        manifest: Manifest | None = None,
    ) -> None:
        """Write `files`, `manifest` and each --report atomically, then print `blocks` to `stream`.

        `blocks` is the text form of `report`. It goes to standard error if a file takes standard
        output.
        """
        self._enforce_strict_mode()
        outputs = [*files, *self._build_report_files(report, blocks)]
        if sys.stdout.isatty() and any(path == "-" for path, _ in files):
            self.progress_bar.stop_drawing()  # or it would overwrite the rows on the terminal
        write_atomically(outputs, manifest)
        self.progress_bar.stop_drawing()

        if self.options.quiet:
            blocks = [block for block in blocks if isinstance(block, WarningBlock)]
        if self.options.quiet or any(path == "-" for path, _ in outputs):
            stream = sys.stderr
        if blocks:
            # The files are written, so an unwritable log must not fail the run.
            with suppress(OSError) if stream is sys.stderr else nullcontext():
                print_blocks(flatten_blocks(blocks, with_details=False), stream)

    def _enforce_strict_mode(self) -> None:
        """Under --strict, raise `DataError` for the first warning that --allow does not exempt."""
        failures = [warning for warning in self.warnings if warning.name not in self.options.allow]
        if self.options.strict and failures:
            (name, text), *others = failures
            other_count = f" (and {len(others)} more)" if others else ""
            raise DataError(
                f"--strict stops at a warning{other_count}: {text} "
                f"To accept it, pass --allow {name}."
            )

    def _build_report_files(self, report: Report | None, blocks: list[Block]) -> list[OutputFile]:
        """Return a file for each --report, with provenance and methods added to the report."""
        if report is None or not self.options.report:
            return []
        command_line = shlex.join(["resample", *click.get_current_context().meta[COMMAND_LINE_KEY]])
        report = attach_provenance(report, self.table, command_line)
        all_blocks = [*blocks, *build_methods_blocks(report)]
        content = convert_to_dict(report, format_option)
        return [
            (path, build_report_writer(path, content, all_blocks)) for path in self.options.report
        ]


@contextmanager
def open_job(
    arguments: Arguments, output_paths: Sequence[str], libraries: Sequence[str] = ()
) -> Iterator[Job]:
    """Check `arguments` and `output_paths`, open an execution context, and read the input.

    `libraries` are slow modules to import in the background while the input is read.
    """
    options = build_options(JobOptions, arguments)
    resources = build_options(ResourceOptions, arguments)
    if resources.memory is not None:
        check_memory(resources.memory)
    table_options = build_table_options(arguments)
    for path in options.report:
        if path != "-":
            check_suffix(path, REPORT_SUFFIXES)
    sources = arguments["sources"]
    check_outputs([*output_paths, *options.report], _list_input_paths(sources, table_options.roles))

    with (
        open_context(resources.jobs, resources.memory, options.scratch, options.cluster) as context,
        ProgressBar(context, is_enabled=sys.stderr.isatty() and not options.quiet) as progress_bar,
    ):
        pa.set_cpu_count(context.thread_count)
        context.start_stage("Reading")
        threading.Thread(target=_import_libraries, args=[libraries], daemon=True).start()
        table = read_table(sources, table_options, with_digests=bool(options.report))
        yield Job(options, table_options, table, context, progress_bar)


def _list_input_paths(sources: Sequence[str], roles_path: str | None) -> list[str]:
    """Return the paths that no output may overwrite: `sources` and the roles file."""
    if roles_path == "-":  # for --roles, this is a file name and not standard input
        roles_path = os.path.join(os.curdir, "-")
    return list(sources) if roles_path is None else [*sources, roles_path]


def _import_libraries(names: Sequence[str]) -> None:
    with suppress(Exception):  # the code that needs a library imports it again, and reports errors
        for name in names:
            import_module(name)
