"""Prior corrections with --by, and the classes that an imbalance ratio excludes."""

import numpy as np
import pandas as pd
import pytest
from support import make_blobs, run_compare, run_sampler


def build_sites(**class_sizes):
    """Return one subgroup per keyword, with features that are independent of the class."""
    sites = (
        make_blobs(sizes, apart=0, seed=seed).assign(site=site)
        for seed, (site, sizes) in enumerate(class_sizes.items())
    )
    return pd.concat(sites, ignore_index=True)


def get_corrections(run_report):
    """Return the prior correction of each class in `run_report`, or in one of its subgroups."""
    return [entry["prior_correction"] for entry in run_report["classes"]]


def collapse_whitespace(text):
    return " ".join(text.split())


def test_each_subgroup_has_a_separate_prior_correction(cli, report):
    build_sites(a=(388, 12), b=(70, 30)).to_csv("in.csv", index=False)
    command = "random-under in.csv -t y --by site --no-split -o out.csv"
    run_report = report(command)
    assert get_corrections(run_report) == [None, None]
    corrections_by_site = {
        subgroup["values"]["site"]: get_corrections(subgroup) for subgroup in run_report["by"]
    }
    assert corrections_by_site == {
        "a": pytest.approx([1.94, 0.06]),
        "b": pytest.approx([1.4, 0.6]),
    }
    text = collapse_whitespace(cli(command).err)
    assert "no single prior_correction" in text
    assert "Calibrate" not in text


@pytest.mark.parametrize("sampler", ["random-under", "smote", "random-over:ratio=0.8"])
def test_subgroup_corrections_restore_weighted_priors(sampler):
    frame = build_sites(a=(200, 20, 10), b=(50, 30, 25))
    frame["w"] = np.random.default_rng(0).integers(1, 5, len(frame))
    result = run_sampler(frame, sampler, by="site", weight="w")
    before = frame.groupby(["site", "y"])["w"].sum()
    after = result.weights.groupby([result.train["site"], result.train["y"]]).sum()
    assert len(result.report["by"]) == 2
    for subgroup in result.report["by"]:
        site = subgroup["values"]["site"]
        restored = after[site] / after[site].sum() * get_corrections(subgroup)
        assert restored.tolist() == pytest.approx((before[site] / before[site].sum()).tolist())


@pytest.mark.parametrize(
    ("sampler", "second_site", "expected"),
    [
        ("random-under", (90, 10), [1.8, 0.2]),
        ("weighted-under", (70, 30), [1, 1]),
        ("none", (70, 30), [1, 1]),
    ],
)
def test_top_level_correction_is_reported_if_all_subgroups_agree(sampler, second_site, expected):
    run_report = run_sampler(build_sites(a=(180, 20), b=second_site), sampler, by="site").report
    for section in (run_report, *run_report["by"]):
        assert get_corrections(section) == pytest.approx(expected)


def test_hard_under_has_no_correction_in_any_subgroup(cli, report):
    build_sites(a=(388, 12), b=(270, 30)).to_csv("in.csv", index=False)
    command = "hard-under in.csv -t y --by site --no-split -o out.csv"
    run_report = report(command)
    sections = [run_report, *run_report["by"]]
    assert list(map(get_corrections, sections)) == [[None, None]] * 3
    assert "Calibrate" in cli(command).err


def test_compare_corrects_each_row_by_its_subgroup():
    frame = build_sites(a=(970, 30), b=(150, 150))[["site", "y"]]
    run_report = run_compare(
        frame, ["random-under"], by="site", folds=2, test_size=None, no_group=True
    )
    result = next(entry for entry in run_report["results"] if entry["sampler"] == "random-under")
    site_rates = frame.groupby("site")["y"].transform("mean")
    expected_brier = ((site_rates - frame["y"]) ** 2).mean()  # pooled factors give 0.119 for 0.080
    assert result["brier_corrected"]["mean"] == pytest.approx(expected_brier, rel=0.03)
    assert result["corrected_rate"] == pytest.approx(frame["y"].mean(), rel=0.03)


@pytest.mark.parametrize(("sizes", "excluded_count"), [((90, 30, 3, 2), 2), ((90, 30, 30), 0)])
def test_imbalance_ratio_reports_excluded_class_count(cli, report, sizes, excluded_count):
    frame = make_blobs(sizes)
    frame.to_csv("in.csv", index=False)
    note = " (excluding 2 rare or empty classes)" if excluded_count else ""
    command = "random-under in.csv -t y --no-split -o out.csv"
    expected = {"before": excluded_count, "after": excluded_count}
    assert report(command)["imbalance_ratio_excluded"] == expected
    assert f"ratio: 3.0 before{note}, 1.0 after{note}" in collapse_whitespace(cli(command).err)
    assert report("inspect in.csv -t y")["imbalance_ratio_excluded"] == excluded_count
    assert f"ratio: 3.0{note} Column" in collapse_whitespace(cli("inspect in.csv -t y").out)


def test_mean_imbalance_ratio_reports_excluded_label_count(cli, report):
    tags = ["a", "a", "a;b", "a"] * 24 + ["a;late"] * 4
    make_blobs((100,)).assign(y=tags, day=range(100)).to_csv("in.csv", index=False)
    arguments = "in.csv -t y --label-separator ; --time day"
    command = f"none {arguments} -o out.csv"
    assert report(command)["mean_imbalance_ratio_excluded"] == {"before": 1, "after": 1}
    assert report(f"inspect {arguments}")["mean_imbalance_ratio_excluded"] == {"before": 1}
    expected = "Mean imbalance ratio: 2.5 before (excluding 1 absent label)"
    assert expected in collapse_whitespace(cli(command).err)
    assert expected in collapse_whitespace(cli(f"inspect {arguments}").out)
