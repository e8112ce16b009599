"""The command of a sampler or a chain."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from resample_cli.cli.command import DeclaredCommand
from resample_cli.cli.options import (
    LARGE_TABLE_OPTIONS,
    REPORT_OPTION,
    RUN_OPTIONS,
    TARGET_OPTION,
    build_table_options,
)
from resample_cli.cli.output_paths import (
    OutputFileOptions,
    load_manifest,
    reject_stale_files,
    resolve_output_paths,
)
from resample_cli.io.atomic_writes import check_outputs
from resample_cli.io.formats import FORMAT_DISPLAY_NAMES
from resample_cli.options.declaration import (
    Arguments,
    CommandOption,
    Option,
    build_options,
    build_text_type,
    collect_options,
)
from resample_cli.options.run import TRAIN_OUTPUT_OPTIONS, TrainOutputOptions
from resample_cli.options.table import TABLE_OPTIONS
from resample_cli.samplers.spec import SamplerSpec
from resample_cli.samplers.syntax import SIZE_OPTIONS, has_weighting_step, parse_chain
lazy from resample_cli.cli.job import open_job
lazy from resample_cli.evaluation.plot import compute_distributions, has_synthetic_numbers
lazy from resample_cli.pipeline.dataset import apply_default_weight_column
lazy from resample_cli.pipeline.outputs import OutputWriters, estimate_max_output_rows
lazy from resample_cli.pipeline.reports.resample import build_resample_report
lazy from resample_cli.pipeline.resampling import ResampleOptions, ResampleResult, resample_table
lazy from resample_cli.pipeline.weight_column import check_weight_name
lazy from resample_cli.reporting.figures.columns import draw_distributions
lazy from resample_cli.reporting.figures.style import render_figure
lazy from resample_cli.reporting.resample_blocks import build_resample_blocks

SAMPLER_SECTION = "Sampler"


def build_sampler_command(chain: str) -> DeclaredCommand:
    """Return the command that runs `chain`, with a flag for each option of its samplers."""
    samplers = [step.sampler for step in parse_chain(chain)]
    sampler_options = _collect_sampler_options(samplers)
    summary = " Then: ".join(map(_format_summary, samplers))
    return DeclaredCommand(
        chain,
        partial(_run_chain, chain, list(sampler_options)),
        help=f"{summary}\n\nINPUT is one or more files, a directory, or - for standard input, in "
        f"one of these formats: {FORMAT_DISPLAY_NAMES}. Text may be compressed.",
        examples=[
            f"resample {chain} fraud.csv -t Class -o train.csv",
            f"resample {chain} - -t Class --no-split < train.csv > out.csv",
        ],
        options=[
            TARGET_OPTION,
            *map(_declare_sampler_flag, sampler_options.values()),
            *collect_options(OutputFileOptions).values(),
            *TRAIN_OUTPUT_OPTIONS.values(),
            REPORT_OPTION,
            *TABLE_OPTIONS.values(),
            *LARGE_TABLE_OPTIONS,
            *RUN_OPTIONS,
        ],
    )


def _format_summary(sampler: SamplerSpec) -> str:
    citation = f" ({sampler.citation})" if sampler.citation else ""
    return f"{sampler.summary}{citation}."


def _collect_sampler_options(samplers: Iterable[SamplerSpec]) -> dict[str, Option]:
    """Return the options of `samplers` by name, and hidden ones for the other size options.

    The hidden ones reach `parse_chain`, whose error says what to use instead.
    """
    options = {name: option for sampler in samplers for name, option in sampler.options.items()}
    for name in SIZE_OPTIONS:
        options.setdefault(name, Option(name, build_text_type("X"), default=None, help=""))
    return options


def _declare_sampler_flag(option: Option) -> CommandOption:
    """Return a command option that collects the text of a sampler `option` for `parse_chain`."""
    default_help = "" if option.default is None else f"  [default: {option.default}]"
    return CommandOption(
        name=option.name.replace("-", "_"),
        value_type=replace(option.value_type, parse=str, convert=None),
        default=(),
        help=option.help + default_help,
        repeatable=True,
        section=SAMPLER_SECTION,
    )


def _run_chain(chain: str, option_names: Sequence[str], arguments: Arguments) -> None:
    """Resample the input with `chain`, which gets the `arguments` in `option_names`."""
    steps = parse_chain(
        chain, {name: arguments.get(name.replace("-", "_"), ()) for name in option_names}
    )
    table_options = build_table_options(arguments)
    train_options = build_options(TrainOutputOptions, arguments)
    file_options = build_options(OutputFileOptions, arguments)
    fold_count = train_options.cv
    if not fold_count:
        table_options.reject_unused_options()

    paths = resolve_output_paths(file_options, table_options, fold_count)
    output_paths = list(paths.values())
    check_outputs(output_paths, arguments["sources"])
    reject_stale_files(paths)
    manifest = load_manifest(paths, file_options)
    if manifest:
        output_paths.append(manifest.path)

    weight_name = train_options.resolve_weight_name(has_weighting_step(steps))
    options = ResampleOptions(steps, train_options.shuffle, weight_name, fold_count)
    libraries = [name for step in steps for name in step.sampler.libraries]
    with open_job(arguments, output_paths, libraries) as job:
        if weight_name is not None:
            input_weight_name = apply_default_weight_column(job.table, table_options).weight
            check_weight_name(job.table, weight_name, input_weight_name)
        max_row_count = estimate_max_output_rows(job.table, paths["train"], file_options.format)
        job.context.max_output_rows = max_row_count / (fold_count or 1)
        result = resample_table(job.table, table_options, options)
        files = OutputWriters(result, file_options.format).build_writers(paths)
        report = build_resample_report(result, job.warnings, paths)
        image = _render_distributions(chain, result) if job.options.has_html_report else None
        job.write_results(report, build_resample_blocks(report, image), files, sys.stderr, manifest)


def _render_distributions(chain: str, result: ResampleResult) -> bytes | None:
    """Return a PNG of real against synthetic values, or None if `chain` generated no numbers."""
    if not has_synthetic_numbers(result.train.schema, result.resampled):
        return None
    distributions = compute_distributions(result.train, {chain: result.resampled})
    return render_figure(draw_distributions(distributions), "png")
