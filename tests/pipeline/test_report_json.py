"""How the dataclasses of a report become its JSON."""

from dataclasses import dataclass, field, fields

from resample_cli import __version__
from resample_cli.messages import Message, Parameter
from resample_cli.options.table import SPLIT_SECTION, TABLE_OPTIONS
from resample_cli.pipeline.reports.base import Report, convert_to_dict, summarize_warnings
from resample_cli.pipeline.reports.dataset import SplitSummary
from resample_cli.runtime.warnings import RenderedWarning


@dataclass(frozen=True, kw_only=True)
class Counts:
    missing_count: int = field(metadata={"key": "gaps"})
    row_count: int


@dataclass(frozen=True, kw_only=True)
class ExampleReport(Report):
    inlined: Counts = field(metadata={"inline": True})
    nested: list[Counts]
    hidden: int = field(metadata={"omit": True})
    absent: int | None = field(metadata={"omit_if_none": True})
    error: Message


def test_field_metadata_decides_json_keys_and_their_order():
    report = ExampleReport(
        seed=7,
        warnings=summarize_warnings([RenderedWarning("no-label", "Text.")]),
        inlined=Counts(missing_count=1, row_count=2),
        nested=[Counts(missing_count=3, row_count=4)],
        hidden=5,
        absent=None,
        error=Message.from_text(t"Lower {Parameter('folds')}."),
    )
    content = convert_to_dict(report, lambda parameter: parameter.name.upper())
    assert list(content.items()) == [
        ("command", None),
        ("version", __version__),
        ("seed", 7),
        ("gaps", 1),
        ("row_count", 2),
        ("nested", [{"gaps": 3, "row_count": 4}]),
        ("error", "Lower FOLDS."),
        ("warnings", ["Text."]),
        ("warning_names", ["no-label"]),
    ]


def test_split_summary_has_field_for_every_split_option():
    options = {name for name, option in TABLE_OPTIONS.items() if option.section == SPLIT_SECTION}
    reported_under_other_keys = {"group", "no_group", "no_split", "seed"}
    assert options - {item.name for item in fields(SplitSummary)} == reported_under_other_keys
