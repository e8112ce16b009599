"""The `plot` command."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

lazy from matplotlib.figure import Figure

from resample_cli.cli.command import DeclaredCommand
from resample_cli.cli.options import OUTPUT_FLAGS, RUN_OPTIONS, TARGET_OPTION
from resample_cli.evaluation.compare.options import SAMPLER_CHAIN
from resample_cli.exceptions import UsageError
from resample_cli.options.declaration import (
    SWITCH,
    Arguments,
    CommandOption,
    build_options,
    collect_options,
)
from resample_cli.options.table import INPUT_SECTION, OUTPUT_SECTION, TABLE_OPTIONS
from resample_cli.options.value_types import COLUMN, FILE
from resample_cli.reporting.saving import FIGURE_SUFFIXES, check_suffix
from resample_cli.samplers.syntax import Step, parse_chain
lazy from resample_cli.cli.job import open_job
lazy from resample_cli.evaluation.plot import compute_distributions, project_rows
lazy from resample_cli.pipeline.dataset import Dataset, split_table
lazy from resample_cli.pipeline.encoding import encode_train, warn_about_rare_classes
lazy from resample_cli.reporting.figures.columns import draw_distributions
lazy from resample_cli.reporting.figures.scatter import draw_projection
lazy from resample_cli.reporting.figures.style import build_figure_writer
lazy from resample_cli.reporting.plot_blocks import build_plot_blocks

MAX_PANEL_COUNT = 24  # more panels would be too small to read


@dataclass(frozen=True)
class PlotOptions:
    """The options of `plot`, apart from the table's. Each field's help describes it."""

    samplers: Sequence[str] = CommandOption.declare(
        INPUT_SECTION,
        SAMPLER_CHAIN,
        "Add a panel for a sampler or chain; repeatable.",
        repeatable=True,
        custom_flags=("-s", "--sampler"),
    )
    output: str = CommandOption.declare(
        OUTPUT_SECTION,
        FILE,
        "The figure, as .png, .svg or .pdf.",
        custom_flags=OUTPUT_FLAGS,
        is_required=True,
    )
    columns: bool = CommandOption.declare(
        OUTPUT_SECTION,
        SWITCH,
        "Plot the distribution of real and synthetic values in each numeric column.",
        requires="samplers",
        conflicts=dict.fromkeys(["x", "y"], "each column gets its own axes"),
    )
    x: str | None = CommandOption.declare(
        OUTPUT_SECTION,
        COLUMN,
        "Horizontal axis.  [default: the first principal component]",
        requires="y",
    )
    y: str | None = CommandOption.declare(
        OUTPUT_SECTION,
        COLUMN,
        "Vertical axis.  [default: the second principal component]",
        requires="x",
    )


def _run_plot(arguments: Arguments) -> None:
    """Run each chain on the train split, and write the figure."""
    options = build_options(PlotOptions, arguments)
    chains = {chain: parse_chain(chain) for chain in options.samplers}
    check_suffix(options.output, FIGURE_SUFFIXES)
    if len(chains) > MAX_PANEL_COUNT:
        raise UsageError(
            f"--sampler is given {len(chains)} chains, and a figure holds at most "
            f"{MAX_PANEL_COUNT}. Divide them among several figures."
        )

    with open_job(arguments, [options.output]) as job:
        dataset = split_table(job.table, job.table_options)
        if options.columns:
            figure = _draw_column_distributions(dataset, chains)
        else:
            axes = (options.x, options.y) if options.x and options.y else None
            figure = draw_projection(project_rows(dataset, chains, axes))
        blocks = build_plot_blocks(dataset, options.output, job.warnings)
        files = [(options.output, build_figure_writer(figure, options.output))]
        job.write_results(None, blocks, files, sys.stderr)


def _draw_column_distributions(dataset: Dataset, chains: Mapping[str, list[Step]]) -> Figure:
    """Return a figure of each numeric column of `dataset`, before and after each of `chains`."""
    train = encode_train(dataset)
    warn_about_rare_classes(train.rows)
    resampled_by_chain = {}
    for chain, steps in chains.items():
        resampled_by_chain[chain], _ = train.runner.run_chain(train.rows, steps)
    return draw_distributions(compute_distributions(train, resampled_by_chain))


PLOT_COMMAND = DeclaredCommand(
    "plot",
    _run_plot,
    help="Plot the train split before and after each sampler.",
    examples=[
        "resample plot fraud.csv -t Class -s nearmiss-1 -s cnn -o samplers.png",
        "resample plot fraud.csv -t Class -s smote --x V1 --y Amount -o smote.svg",
        "resample plot fraud.csv -t Class -s smote --columns -o columns.png",
    ],
    options=[
        TARGET_OPTION,
        *collect_options(PlotOptions).values(),
        *TABLE_OPTIONS.values(),
        *RUN_OPTIONS,
    ],
)
