"""The options that say how to read a table, split it and treat its columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from resample_cli.exceptions import UsageError
from resample_cli.messages import Parameter
from resample_cli.options.declaration import (
    SWITCH,
    Arguments,
    CommandOption,
    build_choice_type,
    build_integer_type,
    build_options,
    build_text_type,
    collect_options,
)
from resample_cli.options.value_types import (
    BINS,
    BOUND,
    COLUMN,
    DELIMITER,
    ENCODING,
    FILE,
    LABEL,
    NONEMPTY_TEXT,
    PARTITION_SIZE,
    SEED,
    TEST_SIZE,
    TIME_FORMAT,
)

# The default name of an added weight column. An input column with this name is read as weights.
WEIGHT_COLUMN_NAME = "sample_weight"
FRACTION_TOLERANCE = 1e-9  # so that 0.7 and 0.3 sum to 1 despite rounding

INPUT_SECTION = "Input"
OUTPUT_SECTION = "Output"
SPLIT_SECTION = "Split"
TARGET_SECTION = "Numeric and multilabel targets"
COLUMNS_SECTION = "Columns"
FORMAT_SECTION = "Input format"

NO_SPLIT = Parameter("test_size", None)
SINGLE_TARGET_OPTIONS = ("above", "below", "bins", "label_separator", "labels")
BINS_CONFLICTS = dict.fromkeys(
    ["labels", "label_separator"], "the classes are ranges of a numeric target"
)
BOUND_CONFLICTS = BINS_CONFLICTS | {"bins": "each defines the ranges"}


@dataclass(frozen=True, kw_only=True)
class TableOption(CommandOption):
    """The declaration of a field of `TableOptions`."""

    needs_held_out_rows: bool = False  # it has no effect without a held-out partition or folds


@dataclass(frozen=True)
class TableOptions:
    """The options of every command that reads a table. Each field's help describes it."""

    target: str
    test_size: float | None = TableOption.declare(
        SPLIT_SECTION, TEST_SIZE, "Fraction or number of rows to hold out, stratified.", 0.2
    )
    valid_size: float | None = TableOption.declare(
        SPLIT_SECTION, PARTITION_SIZE, "Fraction or number of rows for a validation set."
    )
    stratify: Sequence[str] = TableOption.declare(
        SPLIT_SECTION,
        COLUMN,
        "Also stratify by COLUMN; repeatable.",
        repeatable=True,
        needs_held_out_rows=True,
    )
    key: str | None = TableOption.declare(
        SPLIT_SECTION,
        COLUMN,
        "Split by a hash of COLUMN, so that rows keep their partition as the table grows.",
        needs_held_out_rows=True,
        conflicts={
            "group": "a key already keeps its rows together, so make the group the key",
            "time": "a key's partition must not depend on its time",
            "stratify": "a key's partition must not depend on the other rows",
        },
    )
    group: Sequence[str] = TableOption.declare(
        SPLIT_SECTION,
        COLUMN,
        "Keep rows with the same value of COLUMN in one partition; repeatable.",
        repeatable=True,
        conflicts={"no_group": "one enables grouping and the other disables it"},
    )
    no_group: bool = TableOption.declare(
        SPLIT_SECTION,
        SWITCH,
        "Do not keep duplicates, near duplicates or inferred entity ids in one partition.",
    )
    time: str | None = TableOption.declare(
        SPLIT_SECTION,
        COLUMN,
        "Hold out the latest rows by COLUMN.",
        needs_held_out_rows=True,
        conflicts={"stratify": "a time cutoff alone determines the held-out rows"},
    )
    test_from: str | None = TableOption.declare(
        SPLIT_SECTION,
        build_text_type("TIME"),
        "With --time: start the test set at TIME.",
        requires="time",
        conflicts={"test_size": "each sets the cutoff"},
    )
    gap: str | None = TableOption.declare(
        SPLIT_SECTION,
        build_text_type("LENGTH"),
        "With --time: exclude the rows within LENGTH, such as 30d, before each cutoff.",
        requires="time",
        needs_held_out_rows=True,
    )
    no_split: bool = TableOption.declare(
        SPLIT_SECTION,
        SWITCH,
        "Hold out no test set: the input is already a train split.",
        conflicts=dict.fromkeys(
            ["test_from", "test_size"], "one disables the test set and the other defines it"
        ),
        is_cli_only=True,
        python_equivalent=NO_SPLIT,
    )
    seed: int = TableOption.declare(
        SPLIT_SECTION, SEED, "Random seed. The same seed gives the same bytes.", 0
    )

    other_targets: Sequence[str] = ()  # if there are any, each target is a binary label column
    above: str | None = TableOption.declare(
        TARGET_SECTION,
        BOUND,
        "Treat target values above X, a number or a percentile such as p95, as a class.",
        conflicts=BOUND_CONFLICTS,
    )
    below: str | None = TableOption.declare(
        TARGET_SECTION, BOUND, "Treat target values below X as a class.", conflicts=BOUND_CONFLICTS
    )
    bins: str | None = TableOption.declare(
        TARGET_SECTION,
        BINS,
        "Discretize the target into N quantile bins, or at EDGES.",
        conflicts=BINS_CONFLICTS,
    )
    label_separator: str | None = TableOption.declare(
        TARGET_SECTION,
        NONEMPTY_TEXT,
        "Split each target cell into several labels at TEXT.",
        conflicts={"labels": "a row has several labels"},
    )

    by: Sequence[str] = TableOption.declare(
        COLUMNS_SECTION,
        COLUMN,
        "Resample separately within each value of COLUMN; repeatable.",
        repeatable=True,
    )
    scale: str = TableOption.declare(
        COLUMNS_SECTION,
        build_choice_type("standard", "none"),
        "Feature scaling, applied to distances only.",
        "standard",
    )
    labels: Sequence[str] = TableOption.declare(
        COLUMNS_SECTION,
        LABEL,
        "Declare a class, and reject undeclared labels; repeatable.",
        repeatable=True,
        custom_flags=("--class",),
    )
    weight: str | None = TableOption.declare(
        COLUMNS_SECTION, COLUMN, "Read sample weights from COLUMN."
    )
    carry: Sequence[str] = TableOption.declare(
        COLUMNS_SECTION,
        COLUMN,
        "Pass COLUMN through, and exclude it from distances; repeatable.",
        repeatable=True,
    )
    category: Sequence[str] = TableOption.declare(
        COLUMNS_SECTION, COLUMN, "Treat COLUMN as categorical; repeatable.", repeatable=True
    )
    number: Sequence[str] = TableOption.declare(
        COLUMNS_SECTION, COLUMN, "Treat COLUMN as continuous; repeatable.", repeatable=True
    )
    roles: str | None = TableOption.declare(
        COLUMNS_SECTION, FILE, "Override the inferred roles with a file from inspect --roles-out."
    )

    # The options that apply only to files are CLI-only, since Python takes frames.
    sheet: str | None = TableOption.declare(
        FORMAT_SECTION,
        build_text_type("NAME"),
        "Worksheet to read, if several have the target.",
        is_cli_only=True,
    )
    delimiter: str | None = TableOption.declare(
        FORMAT_SECTION, DELIMITER, "Field delimiter, or the word tab.", is_cli_only=True
    )
    encoding: str | None = TableOption.declare(
        FORMAT_SECTION,
        ENCODING,
        "Text encoding, such as utf-8, cp1252 or shift_jis.",
        is_cli_only=True,
    )
    decimal: str | None = TableOption.declare(
        FORMAT_SECTION, build_choice_type(".", ","), "Decimal separator."
    )
    time_format: str | None = TableOption.declare(
        FORMAT_SECTION, TIME_FORMAT, "strptime format of dates, such as %d/%m/%Y."
    )
    skip_rows: int | None = TableOption.declare(
        FORMAT_SECTION, build_integer_type(0), "Skip N lines above the header.", is_cli_only=True
    )
    missing: Sequence[str] = TableOption.declare(
        FORMAT_SECTION,
        build_text_type("[COL=]TEXT"),
        "Treat TEXT as a missing value, or with not:TEXT as an ordinary one; repeatable.",
        repeatable=True,
    )
    skip_under_header: int | None = TableOption.declare(
        FORMAT_SECTION,
        build_integer_type(0),
        "Skip N rows, such as units, below the header.",
        is_cli_only=True,
    )
    no_header: bool = TableOption.declare(
        FORMAT_SECTION, SWITCH, "Read no header, and name the columns 1, 2, ...", is_cli_only=True
    )
    no_quotes: bool = TableOption.declare(
        FORMAT_SECTION, SWITCH, "Treat quote characters as ordinary text.", is_cli_only=True
    )

    @classmethod
    def from_arguments(cls, targets: Sequence[str], arguments: Arguments) -> TableOptions:
        """Return the checked options for the columns `targets` and the parsed `arguments`."""
        target, *other_targets = dict.fromkeys(targets)
        options = build_options(cls, arguments, target=target, other_targets=other_targets)
        for name in SINGLE_TARGET_OPTIONS:
            if other_targets and name in arguments:
                raise UsageError(
                    t"{Parameter(name, arguments[name])} applies to one {Parameter('target')}, "
                    t"and {len(options.targets)} are given. Keep one."
                )
        if options.no_split:
            options = replace(options, test_size=None)
        options._check_partition_sizes()
        return options

    def _check_partition_sizes(self) -> None:
        """Reject a row count with `key`, and fractions that leave no train rows."""
        for name, size in (("test_size", self.test_size), ("valid_size", self.valid_size)):
            if self.key and size is not None and size > 1:
                raise UsageError(
                    t"{Parameter('key', self.key)} cannot be used with {Parameter(name, size)}: a "
                    t"row count would move keys between partitions as the table grows. Give a "
                    t"fraction."
                )
        # A row count or a time cutoff gives a fraction that is unknown until the table is read.
        test_fraction = 0 if self.test_from else (self.test_size or 0) % 1
        available = 1 - test_fraction
        if self.valid_size is not None and available - FRACTION_TOLERANCE <= self.valid_size < 1:
            raise UsageError(
                t"{Parameter('valid_size', self.valid_size)} leaves no train rows. Give a fraction "
                t"below {available:g}."
            )

    @property
    def targets(self) -> list[str]:
        return [self.target, *self.other_targets]

    @property
    def has_ranges(self) -> bool:
        """Whether the classes are ranges of a numeric target."""
        return (self.above, self.below, self.bins) != (None, None, None)

    @property
    def has_held_out_rows(self) -> bool:
        return self.test_size is not None or self.valid_size is not None

    def get_named_columns(self, section: str) -> list[str]:
        """Return the column names that were given to the options of the help `section`."""
        column_names: list[str] = []
        for option in TABLE_OPTIONS.values():
            value = getattr(self, option.field_name)
            if option.section == section and option.value_type is COLUMN and value is not None:
                column_names += value if option.repeatable else [value]
        return column_names

    def is_option_unused(self, option: TableOption) -> bool:
        """Return whether `option` would have no effect on a run without folds."""
        return option.needs_held_out_rows and not self.has_held_out_rows

    def reject_unused_options(self) -> None:
        """Raise `UsageError` if an option is set that has no effect on a run without folds."""
        for option in TABLE_OPTIONS.values():
            value = getattr(self, option.field_name)
            if self.is_option_unused(option) and value not in (option.default, []):
                raise UsageError(
                    t"{NO_SPLIT} holds out no rows, so {Parameter(option.name, value)} has no "
                    t"effect. Drop {Parameter(option.name)}."
                )


TABLE_OPTIONS: dict[str, TableOption] = collect_options(TableOptions)
