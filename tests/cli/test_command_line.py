"""Usage errors, shared options, and the escaping of user text in reports."""

import html
import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from support import CUSTOMERS, make_blobs, write_rows

from resample_cli import __version__
from resample_cli.samplers.registry import REGISTRY

INPUT = f"{CUSTOMERS} -t churned"
MARKUP_LABELS = [
    "[/x]",
    ":smile:",
    "a|b",
    "$x$",
    "<b>",
    "\x1b[31mred",
    "[bold]",
    "*a*",
    "$\\frac{$",
]


@pytest.mark.parametrize(
    ("command", "expected_text"),
    [
        ("smoet", "Did you mean 'smote'"),
        ("smote+tomec", "Did you mean 'tomek'"),
        ("smote:ration=1", "Did you mean 'ratio'"),
        ("smote --ration 1", "--ratio"),
        ("smote:k", "key=value"),
        ("smote:k=0", "must be an integer from 1"),
        ("smote --ratio 2", "above 0 and at most 1"),
        ("smote --ratio nan", "above 0 and at most 1"),
        ("smote --count yes", "LABEL=N"),
        ("smote:k=3 --k 4", "given twice"),
        ("smote:ratio=1,per-row=2", "not both"),
        ("random-under:ratio=1,count=no=5,share=0.1", "give ratio or share, not both"),
        ("smote --share 0.1", "no option 'share'"),
        ("weighted-under --weight churned", "cannot also be"),
        ("smote+enn --k 4", "smote:k=4"),
        ("enn --ratio 0.5", "enn+random-under:ratio=0.5"),
        ("tomek:count=no=5", "is a cleaner"),
        ("none --test-size 1", "--no-split"),
        ("none --no-split --test-out t.csv", "Drop --test-out"),
        ("none --key plan --time signed_up", "must not depend on its time"),
        ("none --key plan --group region", "make the group the key"),
        ("none --key plan --stratify region", "must not depend on the other rows"),
        ("none --time age --stratify region", "--time age cannot be used with --stratify region"),
        ("none --gap 3d", "--gap 3d has no effect without --time"),
        ("none --time age --test-from 50 --test-size 0.2", "each sets the cutoff"),
        (
            "none --time age --test-from 50 --no-split",
            "--no-split cannot be used with --test-from 50",
        ),
        ("none --no-split --key plan", "Drop --key"),
        ("none --valid-size 0.8", "--valid-size 0.8 leaves no train rows"),
        ("none --valid-out v.csv", "--valid-size"),
        ("none --cv 1", "from 2 to 100"),
        ("none --stratify churned", "cannot also be"),
        ("smote:min=9,per-row=2", "give min or per-row"),
        ("smote --count yes=99 --count yes=98", "two counts"),
        ("smote --max 9", "no option 'max'"),
        ("none -t plan", "--target is repeated"),
        ("none -o other.csv", "--output takes one value"),
        ("none --time age --time signed_up", "--time takes one value"),
        ("none --group plan --no-group", "--group plan cannot be used with --no-group"),
        ("none --report r.txt", ".json or .md"),
        ("none --test-out t.xlsx", ".parquet"),
        ("none --memory lots", "500MB"),
        ("none --encoding klingon", "must be an encoding"),
    ],
)
def test_usage_error_exits_with_2_and_names_the_cause(refusal, command, expected_text):
    assert expected_text in refusal(f"{command} {INPUT} -o out.csv", 2)


def test_single_valued_option_may_be_repeated_with_an_equal_value(cli):
    finished = cli(f"none {INPUT} -t churned -o a.csv --test-size .2 --test-size 0.20")
    assert "300 test rows" in finished.err


@pytest.mark.parametrize(("encoding", "is_reported"), [("utf-8", False), ("cp1252", True)])
def test_report_names_the_encoding_unless_it_is_utf_8(cli, encoding, is_reported):
    write_rows("in.csv", [["ville", "y"], ["Orléans", 0], ["Besançon", 1]], encoding)
    assert (encoding in cli("none in.csv -t y -o out.csv --no-split").err) == is_reported


def test_standard_output_requires_a_path_for_the_test_rows(refusal):
    assert "--test-out" in refusal(f"smote {INPUT}", 2)


@pytest.mark.parametrize(
    ("command", "expected_text"),
    [
        ("smote --count yse=99", "Did you mean 'yes'"),
        ("smote --count yes=3", "under-sampler"),
        ("random-under --count yes=999", "over-sampler"),
        ("enn --classes maybe", "no class 'maybe'"),
    ],
)
def test_sampler_option_that_the_data_cannot_satisfy_is_rejected(refusal, command, expected_text):
    assert expected_text in refusal(f"{command} {INPUT} -o out.csv")


def test_flags_and_chain_options_give_the_same_output(report):
    chain_report = report(f"smote:k=7,ratio=0.5+enn:vote=all {INPUT} -o a.csv")
    report(f"smote:k=7+enn {INPUT} -o b.csv --ratio 0.5 --vote all")
    assert Path("a.csv").read_bytes() == Path("b.csv").read_bytes()
    assert [step["options"] for step in chain_report["steps"]] == [
        {"ratio": 0.5, "k": 7},
        {"k": 3, "vote": "all"},
    ]


@pytest.mark.parametrize("name", REGISTRY)
def test_list_and_help_show_the_sampler_within_80_columns(cli, name):
    sampler = REGISTRY[name]
    listing = cli("list").out
    root_help = cli("--help").out
    sampler_help = cli(f"{name} --help").out
    assert re.search(rf"^{name} +{sampler.sampler_type} ", listing, re.MULTILINE)
    assert f"  {name} " in root_help
    assert all(f"--{option} " in sampler_help for option in sampler.options)
    assert max(map(len, (listing + root_help + sampler_help).splitlines())) <= 80


def test_version_option_prints_the_package_version(cli):
    assert cli("--version").out == f"resample {__version__}\n"


def test_quiet_prints_only_warnings(cli):
    assert cli(f"smote {INPUT} -o out.csv --quiet --strict").err == ""
    assert cli(f"smote:k=99 {INPUT} -o out.csv --quiet").err.startswith("Warning: k is lowered")


def test_strict_turns_a_warning_into_an_error(refusal):
    assert "k is lowered" in refusal(f"smote:k=99 {INPUT} -o new.csv --strict")


@pytest.mark.parametrize("class_count", [2, 28])
def test_report_fits_80_columns_without_truncating_numbers(cli, class_count):
    frame = make_blobs([1200] + [30] * (class_count - 1))
    frame["y"] = frame["y"].map("a rather long name for the class number {}".format)
    frame.to_csv("in.csv")
    output = cli("smote in.csv -t y -o out.csv --no-split").err
    assert max(map(len, output.splitlines())) <= 80
    assert output.count("1,200") == class_count + 1


@pytest.mark.parametrize(
    "command",
    [
        "smote -o out.csv",
        "inspect",
        "compare --model logistic -s enn --positive '<b>' --plot c.svg",
    ],
)
def test_reports_escape_markup_in_labels(cli, command):
    rows = [[index * 7 % 31 / 3, "k", label] for index, label in enumerate(MARKUP_LABELS * 20)]
    write_rows("in.csv", [["x", " ".join(MARKUP_LABELS), "<i>[/y]"], *rows])
    finished = cli(f"{command} in.csv -t '<i>[/y]' --report r.md --report r.html")
    terminal = finished.out + finished.err
    page = Path("r.html").read_text()
    rendered = MarkdownIt("commonmark").enable("table").render(Path("r.md").read_text())
    assert "\x1b" not in terminal + rendered + page
    assert not re.search("<b>|<i>|<em>", rendered + page)
    for label in ["<i>[/y]", *(["<b>"] if "compare" in command else MARKUP_LABELS)]:
        escaped_label = label.replace("\x1b", "\\x1b")
        assert escaped_label in terminal
        assert html.escape(escaped_label) in rendered
        assert html.escape(escaped_label) in page


def test_errors_and_figures_escape_markup_in_labels(cli, refusal):
    rows = [[index / 3, index % 17, label] for index, label in enumerate(MARKUP_LABELS * 10)]
    write_rows("in.csv", [["x", "$z$", "y"], *rows])
    assert "\x1b" not in refusal("smote in.csv -t y -o out.csv --count nothing=5")
    cli("plot in.csv -t y --x x --y '$z$' -o plot.svg")
    svg = Path("plot.svg").read_text()
    assert all(f"<!-- {text} -->" in svg for text in ("class $x$", "$z$", "class $\\frac{$"))


def test_allow_accepts_only_the_warnings_that_it_names(report, refusal):
    make_blobs((40, 10, 2)).to_csv("in.csv", index=False)
    command = "smote:k=20 in.csv -t y -o out.csv --no-split --strict --allow stray-class"
    assert "--allow few-rows" in refusal(command)
    assert report(f"{command} --allow few-rows")["warning_names"] == ["stray-class", "few-rows"]
