"""The `compare` command."""

import re
import shlex
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from resample_cli.cli.command import DeclaredCommand
from resample_cli.cli.options import LARGE_TABLE_OPTIONS, REPORT_OPTION, RUN_OPTIONS, TARGET_OPTION
from resample_cli.cli.spelling import build_option_words
from resample_cli.evaluation.compare.options import COMPARE_OPTIONS, CompareOptions
from resample_cli.io.formats import CSV, PARQUET, check_output_suffix, infer_format
from resample_cli.messages import Parameter
from resample_cli.models.registry import allow_local_imports
from resample_cli.options.declaration import (
    Arguments,
    CommandOption,
    build_options,
    collect_options,
)
from resample_cli.options.table import OUTPUT_SECTION, TABLE_OPTIONS, TableOptions
from resample_cli.options.value_types import FILE
from resample_cli.reporting.saving import FIGURE_SUFFIXES, check_suffix
lazy from resample_cli.cli.job import OutputFile, open_job
lazy from resample_cli.evaluation.compare.comparison import compare_candidates
lazy from resample_cli.evaluation.compare.predictions import build_predictions_table
lazy from resample_cli.evaluation.compare.report import build_compare_report
lazy from resample_cli.io.write import build_table_writer
lazy from resample_cli.pipeline.dataset import split_table
lazy from resample_cli.reporting.compare_blocks import build_compare_blocks
lazy from resample_cli.reporting.figures.curves import draw_compare_curves
lazy from resample_cli.reporting.figures.style import build_figure_writer, render_figure


@dataclass(frozen=True)
class CompareFileOptions:
    """The files that `compare` can write, apart from its report."""

    plot: str | None = CommandOption.declare(
        OUTPUT_SECTION, FILE, "Precision-recall, ROC and calibration curves, as .png, .svg or .pdf."
    )
    predictions: str | None = CommandOption.declare(
        OUTPUT_SECTION, FILE, "Out-of-fold probabilities of none and each candidate not eliminated."
    )


def _run_compare(arguments: Arguments) -> None:
    """Compare the candidates on the input, and write the report and the requested files."""
    options = CompareOptions.from_arguments(arguments)
    paths = build_options(CompareFileOptions, arguments)
    if paths.plot:
        check_suffix(paths.plot, FIGURE_SUFFIXES)
    if paths.predictions:
        check_output_suffix(paths.predictions)
    output_paths = [path for path in (paths.plot, paths.predictions) if path]

    with allow_local_imports(options.model), open_job(arguments, output_paths) as job:
        comparison = compare_candidates(
            split_table(job.table, job.table_options, for_folds=True), options
        )
        format_command = partial(_format_sampler_command, arguments, job.table_options)
        report = build_compare_report(comparison, format_command, job.warnings)
        files: list[OutputFile] = []
        if paths.predictions:
            predictions = build_predictions_table(comparison)
            file_format = infer_format(paths.predictions) or CSV
            writer = build_table_writer(predictions, paths.predictions, file_format)
            files.append((paths.predictions, writer))
        image = None
        if paths.plot or job.options.has_html_report:
            figure = draw_compare_curves(comparison)
            if paths.plot:
                files.append((paths.plot, build_figure_writer(figure, paths.plot)))
            image = render_figure(figure, "png")
        job.write_results(report, build_compare_blocks(report, image), files, sys.stdout)


def _format_sampler_command(arguments: Arguments, table_options: TableOptions, chain: str) -> str:
    """Return the shell command that makes the split of `arguments`, and resamples with `chain`."""
    sources = arguments["sources"]
    # A path that starts with a hyphen would be parsed as an option.
    input_paths = [f"./{path}" if re.match("-.", path) else path for path in sources]
    output_name = _suggest_output_name(Path(sources[0]))
    words = ["resample", chain, *input_paths, "-t", table_options.target, "-o", output_name]
    for name, option in TABLE_OPTIONS.items():
        if name in arguments and not table_options.is_option_unused(option):
            words += build_option_words(Parameter(name, arguments[name]))
    return shlex.join(words)


def _suggest_output_name(source: Path) -> str:
    """Return a train file name that differs from `source`, in its format if that is typed."""
    source_format = PARQUET if source.is_dir() else infer_format(source.name)
    output_format = source_format if source_format and source_format.is_typed else CSV
    stem = "resampled" if source.name.lower().startswith("train.") else "train"
    return stem + output_format.suffixes[0]


COMPARE_COMMAND = DeclaredCommand(
    "compare",
    _run_compare,
    help="Find the best sampler and the smallest adequate train set.\n\nCross-validates on the "
    "train split, resampling within each fold, and ranks by PR-AUC. The baselines none and "
    "class-weight are always included. By default, the threshold maximizes F1.",
    examples=[
        "resample compare fraud.csv -t Class",
        "resample compare fraud.csv -t Class -s smote:k=7 -s enn --report x.html",
        "resample compare fraud.csv -t Class --model lightgbm --min-recall 0.8",
    ],
    options=[
        TARGET_OPTION,
        *COMPARE_OPTIONS.values(),
        REPORT_OPTION,
        *collect_options(CompareFileOptions).values(),
        *TABLE_OPTIONS.values(),
        *LARGE_TABLE_OPTIONS,
        *RUN_OPTIONS,
    ],
)
