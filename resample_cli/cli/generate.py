"""The `generate` command."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from resample_cli.cli.command import DeclaredCommand
from resample_cli.cli.options import FILE_FORMAT, FILE_FORMAT_HELP, OUTPUT_FLAGS
from resample_cli.io.atomic_writes import check_outputs, write_atomically
from resample_cli.io.formats import CSV, check_output_suffix, infer_format
from resample_cli.options.declaration import (
    Arguments,
    CommandOption,
    ValueType,
    build_integer_type,
    build_options,
    collect_options,
)
from resample_cli.options.table import OUTPUT_SECTION
from resample_cli.options.value_types import FILE, FINITE_NUMBER, SEED
lazy from resample_cli.io.write import build_table_writer
lazy from resample_cli.pipeline.generation import GenerateOptions, generate_table
lazy from resample_cli.runtime.context import open_context

TABLE_SECTION = "Table"
CLASSES_SECTION = "Classes"


def _parse_fractions(text: str) -> list[float]:
    return [float(fraction) for fraction in text.split(",")]


FRACTION_LIST = ValueType("A,B,...", "a list such as 0.85,0.1,0.05", _parse_fractions)


@dataclass(frozen=True)
class GenerateCommandOptions:
    """The options of `generate`. Each field's help describes it."""

    rows: int = CommandOption.declare(TABLE_SECTION, build_integer_type(2), "Number of rows.", 2000)
    features: int = CommandOption.declare(
        TABLE_SECTION, build_integer_type(), "Number of feature columns.", 10
    )
    informative: int | None = CommandOption.declare(
        TABLE_SECTION, build_integer_type(), "Number of informative features.  [default: up to 10]"
    )
    redundant: int = CommandOption.declare(
        TABLE_SECTION,
        build_integer_type(0),
        "Number of linear combinations of the informative features.",
        0,
    )
    repeated: int = CommandOption.declare(
        TABLE_SECTION, build_integer_type(0), "Number of duplicated features.", 0
    )
    minority: float = CommandOption.declare(
        CLASSES_SECTION,
        FINITE_NUMBER,
        "Fraction of the rows in class 1.",
        0.03,
        conflicts={"shares": "each sets the class sizes"},
    )
    shares: Sequence[float] | None = CommandOption.declare(
        CLASSES_SECTION, FRACTION_LIST, "Fraction of the rows in each of any number of classes."
    )
    clusters_per_class: int | None = CommandOption.declare(
        CLASSES_SECTION,
        build_integer_type(),
        "Number of clusters per class.  [default: 2]",
        custom_flags=("--clusters-per-class", "--clusters"),
    )
    separation: float = CommandOption.declare(
        CLASSES_SECTION, FINITE_NUMBER, "Separation of the clusters.", 1.5
    )
    seed: int = CommandOption.declare(
        CLASSES_SECTION, SEED, "Random seed. The same seed gives the same bytes.", 0
    )
    output: str | None = CommandOption.declare(
        OUTPUT_SECTION,
        FILE,
        "The generated table.  [default: standard output]",
        custom_flags=OUTPUT_FLAGS,
    )
    format: str | None = CommandOption.declare(OUTPUT_SECTION, FILE_FORMAT, FILE_FORMAT_HELP)


def _run_generate(arguments: Arguments) -> None:
    """Generate the table that `arguments` describe, and write it."""
    options = build_options(GenerateCommandOptions, arguments)
    path = "-" if options.output is None else options.output
    check_output_suffix(path)
    check_outputs([path])
    file_format = infer_format(path, options.format) or CSV

    # The options that remain have the same names in `GenerateOptions`.
    settings = asdict(options)
    del settings["output"], settings["format"], settings["minority"]
    settings["shares"] = options.shares or [1 - options.minority, options.minority]
    with open_context():
        table = generate_table(GenerateOptions(**settings), as_text=not file_format.is_typed)
        write_atomically([(path, build_table_writer(table, path, file_format))])


GENERATE_COMMAND = DeclaredCommand(
    "generate",
    _run_generate,
    help="Generate a synthetic imbalanced table from a seed.\n\nThe features x1, x2, ... come from "
    "scikit-learn's make_classification, with six decimals. The last column is class: 0, 1, ...",
    examples=[
        "resample generate --rows 2000 --features 10 --minority 0.03 -o demo.csv",
        "resample generate --rows 100000 --shares 0.85,0.1,0.05 -o three.parquet",
    ],
    options=collect_options(GenerateCommandOptions).values(),
    reads_input=False,
)
