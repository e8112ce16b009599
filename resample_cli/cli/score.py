"""The `score` command."""

import sys

from resample_cli.cli.command import DeclaredCommand
from resample_cli.cli.options import REPORT_OPTION, RUN_OPTIONS, TARGET_OPTION
from resample_cli.evaluation.score.options import SCORE_OPTIONS, SCORE_TABLE_OPTIONS, ScoreOptions
from resample_cli.io.atomic_writes import check_outputs
from resample_cli.options.declaration import Arguments, CommandOption
from resample_cli.options.threshold import THRESHOLD_SECTION
from resample_cli.options.value_types import FILE
lazy from resample_cli.cli.job import open_job
lazy from resample_cli.evaluation.score.overlap import refuse_shared_files
lazy from resample_cli.evaluation.score.report import build_score_report, check_requirements
lazy from resample_cli.evaluation.score.scoring import score_predictions
lazy from resample_cli.io.read import read_table
lazy from resample_cli.reporting.figures.curves import draw_score_curves
lazy from resample_cli.reporting.figures.style import render_figure
lazy from resample_cli.reporting.score_blocks import build_score_blocks

VALID_OPTION = CommandOption(
    name="valid",
    value_type=FILE,
    default=(),
    help="Tune the threshold on these validation predictions, by default for F1; repeatable.",
    repeatable=True,
    section=THRESHOLD_SECTION,
)


def _run_score(arguments: Arguments) -> None:
    """Score the input's predictions and write the report, and only then enforce --require."""
    valid_paths = arguments.get("valid", ())
    options = ScoreOptions.from_arguments(arguments, has_valid=bool(valid_paths))
    check_outputs(arguments.get("report", ()), valid_paths)
    with open_job(arguments, output_paths=[]) as job:
        valid_table = None
        if valid_paths:
            valid_table = read_table(valid_paths, job.table_options)
            refuse_shared_files(job.table, valid_table)
        result = score_predictions(job.table, valid_table, job.table_options, options)
        report = build_score_report(result, job.warnings)
        image = None
        if job.options.has_html_report:
            image = render_figure(draw_score_curves(result, report), "png")
        job.write_results(report, build_score_blocks(report, image), [], sys.stdout)
    check_requirements(report)


SCORE_COMMAND = DeclaredCommand(
    "score",
    _run_score,
    help="Score a model's predictions, with confidence intervals.\n\nINPUT has the true labels and "
    "the model's scores, for rows that it was not trained on.",
    examples=[
        "resample score test.csv -t Class -p probability --report score.html",
        "resample score test.csv -t Class -p risk --valid valid.csv --min-recall 0.8",
        "resample score test.csv -t Class -p new --against old --require 'gain>=0'",
    ],
    options=[
        TARGET_OPTION,
        VALID_OPTION,
        REPORT_OPTION,
        *SCORE_OPTIONS.values(),
        *SCORE_TABLE_OPTIONS.values(),
        *RUN_OPTIONS,
    ],
)
