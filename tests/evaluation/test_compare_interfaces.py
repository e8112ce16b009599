"""The options, errors, warnings and reports of `compare`, in the command line and in Python."""

import json
from pathlib import Path

import pandas as pd
import pytest
from compare_support import index_results
from support import CUSTOMERS, drop_timings, make_blobs, run_compare, run_sampler

import resample_cli

CUSTOMERS_PARQUET = CUSTOMERS.with_suffix(".parquet")


def drop_interface_details(report):
    """Return `report` without the values that differ between the command line and Python."""
    return drop_timings(report | {"command": "", "inputs": []})


@pytest.mark.parametrize(
    "split_flags",
    [
        "--group region",
        "--time signed_up --gap 30d",
        "--key customer_id",
        "--valid-size 0.1",
        "--no-split",
    ],
)
def test_split_options_apply_and_appear_in_the_recommended_command(report, split_flags):
    comparison = report(
        f"compare {CUSTOMERS} -t churned --model logistic -s tomek --folds 3 {split_flags}"
    )
    assert index_results(comparison)["none"]["roc_auc"]["mean"] > 0.65
    assert comparison["command"].endswith(split_flags)
    assert (comparison["test"] is None) == (split_flags == "--no-split")


def test_recommended_command_runs_for_a_file_named_like_a_flag(cli):
    make_blobs((200, 40)).to_csv("-x.csv", index=False)
    output = cli("compare -t y -s none --model logistic --folds 2 --report - -- -x.csv").out
    cli(json.loads(output)["command"].removeprefix("resample "))
    assert Path("train.csv").exists()


@pytest.mark.parametrize("class_sizes", [(50, 2), (500, 5, 1)])
def test_table_with_too_few_minority_rows_is_refused(refusal, class_sizes):
    make_blobs(class_sizes).to_csv("in.csv", index=False)
    assert "Too few rows" in refusal("compare in.csv -t y")


@pytest.mark.parametrize(
    ("flags", "expected_texts"),
    [
        ("--min-recall 0.5 --cost fn=2", ["--min-recall", "--cost"]),
        ("--min-precision 80", ["--min-precision", "at most 1"]),
        ("--cost miss=5", ["--cost", "fn"]),
    ],
)
def test_invalid_threshold_objective_is_refused(refusal, flags, expected_texts):
    error = refusal(f"compare {CUSTOMERS} -t churned -s none -j 1 {flags}", 2)
    assert [text for text in expected_texts if text not in error] == []


@pytest.mark.parametrize(
    ("sampler", "expects_warning"),
    [("smote", True), ("random-over", True), ("adasyn", True), ("random-under", False)],
)
@pytest.mark.parametrize("minority_count", [60, 300])
def test_oversampled_input_gets_a_warning(sampler, expects_warning, minority_count):
    frame = make_blobs((700, minority_count), columns=6, apart=0).round(2)
    comparison = run_compare(run_sampler(frame, sampler).train, ["none"], folds=2)
    assert ("already-resampled" in comparison["warning_names"]) == expects_warning


def test_html_report_is_self_contained(cli):
    cli(f"compare {CUSTOMERS} -t churned --model logistic -s enn --report r.html --plot c.pdf")
    page = Path("r.html").read_text()
    assert page.count("src=") == page.count('src="data:image/png;base64,') == 1
    image_data = page[page.index("base64,") : page.index('" alt=')]
    assert "http" not in page.replace(image_data, "")
    assert Path("c.pdf").read_bytes().startswith(b"%PDF")


def test_terminal_report_starts_with_the_recommendation_and_fits_80_columns(cli):
    make_blobs((3000, 20), apart=2).to_csv("in.csv", index=False)
    lines = cli("compare in.csv -t y --model logistic --folds 2 --report r.md").out.splitlines()
    assert lines[2].startswith("Recommended: ")
    assert max(map(len, lines)) <= 80
    table_count = sum(line.startswith("───") for line in lines)
    assert table_count == 1
    assert sum(line.startswith("weighted-under:share=0.") and "%  " in line for line in lines) == 3
    assert "Brier" in Path("r.md").read_text()


def test_python_compare_returns_the_report_of_the_command(report):
    expected = report(
        f"compare {CUSTOMERS_PARQUET} -t churned --group region --seed 2 "
        "-s smote --model logistic --min-recall 0.5"
    )
    frame = pd.read_parquet(CUSTOMERS_PARQUET)
    comparison = resample_cli.compare(
        frame, "churned", ["smote"], group="region", seed=2, model="logistic", min_recall=0.5
    )
    assert drop_interface_details(comparison) == drop_interface_details(expected)
    resampled = eval(comparison["command"], {"resample_cli": resample_cli, "frame": frame})
    assert len(resampled.test) == comparison["test_rows"]


def test_python_inspect_returns_the_report_of_the_command(report):
    expected = report(f"inspect {CUSTOMERS_PARQUET} -t churned --group region --seed 2")
    frame = pd.read_parquet(CUSTOMERS_PARQUET)
    inspection = resample_cli.inspect(frame, "churned", group="region", seed=2)
    assert drop_interface_details(inspection) == drop_interface_details(expected)
