"""The manual is up to date, its examples run, and its links resolve."""

import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from support import CUSTOMERS, ROOT, extract_example

from resample_cli.samplers.registry import REGISTRY

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PIPELINES_PAGE = "docs/pipelines.md"
# The examples call `resample`, which is installed beside the interpreter.
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
# A stub model, which predicts a probability in proportion to the column support_calls.
MODEL_SCRIPT = """#!/bin/sh
awk -F, 'NR == 1 { for (i = 1; i <= NF; i++) if ($i == "support_calls") column = i }
  NR == 1 { print $0 ",probability" }
  NR > 1 { print $0 "," $column / 20 }' "$2"
"""


def run_shell_script(script, **variables):
    """Return the exit status of `script` in strict bash, with extra environment `variables`."""
    command = ["bash", "-euo", "pipefail", "-c", script]
    return subprocess.run(command, env=ENVIRONMENT | variables).returncode


def run_python_script(script):
    """Execute `script`, and return its global variables."""
    namespace = {}
    exec(script, namespace)
    return namespace


def run_makefile_example(heading):
    """Build the Makefile under `heading`, and check that its targets are then up to date."""
    Path("Makefile").write_text(extract_example(PIPELINES_PAGE, heading, "make"))
    Path("model").write_text(MODEL_SCRIPT)
    Path("model").chmod(0o755)
    # An enclosing `make test` would pass its flags down.
    environment = {name: value for name, value in ENVIRONMENT.items() if "MAKE" not in name}
    subprocess.run(["make", "-j2"], env=environment, check=True)
    subprocess.run(["make", "--question"], env=environment, check=True)


def run_target_example(report, heading):
    """Return the JSON report and the train rows of the command under `heading` of targets.md."""
    command = extract_example("docs/targets.md", heading, "sh").removeprefix("resample ")
    return report(command), pd.read_csv("train.csv")


def test_command_reference_is_up_to_date():
    expected = runpy.run_path(ROOT / "docs" / "make_reference.py")["reference"]()
    assert (ROOT / "docs" / "reference.md").read_text() == expected, "run make docs"


def test_every_sampler_and_option_is_documented():
    page = (ROOT / "docs" / "samplers.md").read_text()
    for name, spec in REGISTRY.items():
        assert f"`{name}`" in page
        assert all(f"`{option}" in page for option in spec.options)


def test_readme_shows_the_report_of_the_demo(cli):
    Path("out").mkdir()
    demo_command = re.search(r"/resample (smote.*)", (ROOT / "Makefile").read_text())[1]
    report_text = cli(demo_command.replace("sample_data", str(ROOT / "sample_data"))).err
    assert extract_example("README.md", "resample", "text").split() == report_text.split()


def test_shell_examples_write_a_summary_and_loadable_files(samples):
    workflow_step = extract_example(PIPELINES_PAGE, "GitHub Actions", "yaml").partition("run: |")[2]
    script = extract_example(PIPELINES_PAGE, "One-liners", "sh") + workflow_step
    assert run_shell_script(script, GITHUB_STEP_SUMMARY="summary") == 0
    assert Path("summary").read_text().startswith("### smote on 1,500 rows")
    loading_example = extract_example(PIPELINES_PAGE, "Loading the output", "python")
    namespace = run_python_script(loading_example.partition("import h2o")[0])
    assert len(namespace["test"]) == 300


def test_makefile_example_scores_the_test_rows_at_a_validation_threshold(samples):
    run_makefile_example("Make")
    reports = [json.loads(path.read_text()) for path in Path().glob("score-*.json")]
    assert [(score["rows"], score["threshold_from"]) for score in reports] == [(300, "valid")] * 2


def test_early_stopping_example_stops_before_the_last_iteration(samples):
    heading = "Early stopping with a validation file"
    assert run_shell_script(extract_example(PIPELINES_PAGE, heading, "sh")) == 0
    namespace = run_python_script(extract_example(PIPELINES_PAGE, heading, "python"))
    assert 1 < namespace["model"].best_iteration < 500


def test_cross_validation_example_scores_each_positive_row_once(samples):
    run_makefile_example("Cross-validation in a Makefile")
    assert json.loads(Path("score.json").read_text())["positives"] == 50


def test_weekly_example_keeps_earlier_test_rows_as_the_table_grows():
    script = extract_example(PIPELINES_PAGE, "A weekly run on a growing table", "sh")
    lines = CUSTOMERS.read_text().splitlines(keepends=True)

    def find_test_ids(line_count, expected_status):
        Path("customers.csv").write_text("".join(lines[:line_count]))
        assert run_shell_script(script) == expected_status
        return set(pd.read_parquet("week.test.parquet")["customer_id"])

    assert find_test_ids(200, expected_status=1) < find_test_ids(1501, expected_status=0)


def test_under_sampling_example_trains_a_model_that_predicts_the_base_rate(samples):
    page, heading = "docs/choosing.md", "A tenth of the rows"
    assert run_shell_script(extract_example(page, heading, "sh")) == 0
    namespace = run_python_script(extract_example(page, heading, "python"))
    assert namespace["risk"].mean() == pytest.approx(0.04, rel=0.5)


@pytest.mark.parametrize("page", ["columns", "formats", "samplers", "splits", "targets"])
def test_first_command_of_a_page_succeeds(samples, cli, page):
    cli(re.search(r"```sh\nresample (.*)", (ROOT / "docs" / f"{page}.md").read_text())[1])


def test_numeric_target_example_balances_the_upper_tail_with_new_values(samples, report):
    run_report, train = run_target_example(report, "A numeric target")
    input_targets = pd.read_csv(CUSTOMERS)["total_paid"]
    threshold = run_report["ranges"]["above"]
    assert threshold == pytest.approx(input_targets.quantile(0.95))
    assert (train["total_paid"] > threshold).mean() == 0.5
    assert not train["total_paid"].isin(input_targets).all()


def test_multilabel_example_stratifies_each_label_and_grows_the_rare_one(samples, report):
    run_report, train = run_target_example(report, "Several labels")
    counts = {entry["label"]: entry for entry in run_report["label_counts"]}
    assert counts.keys() == {"churned", "autopay"}
    assert all(abs(entry["test"] - 0.2 * entry["input"]) <= 2 for entry in counts.values())
    assert (train["churned"] == "yes").sum() == counts["churned"]["resampled"]
    assert counts["churned"]["resampled"] > counts["churned"]["train"]


def test_subgroup_example_balances_each_subgroup(samples, report):
    run_report, train = run_target_example(report, "Within subgroups")
    counts = pd.crosstab(train["plan"], train["churned"])
    assert len(counts) == len(run_report["by"]) == 3
    assert counts["yes"].equals(counts["no"])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
