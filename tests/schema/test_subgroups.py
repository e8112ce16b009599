"""Resampling within subgroups, stratifying by them, and options that conflict with the table."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from support import find_kept_indices, make_blobs, read_rows, run_sampler
from target_tables import build_costs, parametrize_samplers

from resample_cli import resample
from resample_cli.samplers.registry import REGISTRY
from resample_cli.samplers.spec import SamplerType


def build_sites(seed=0):
    frame = make_blobs((420, 90), seed=seed)
    return frame.assign(site=np.random.default_rng(seed).choice(["a", "NA", "c"], len(frame)))


@parametrize_samplers
def test_by_equals_resampling_each_subgroup_alone(sampler):
    frame = build_sites()
    result = run_sampler(frame, sampler, by="site", scale="none", add_weight=True)
    source_indices = result.origin["row"].to_numpy() - 1
    spec = REGISTRY[sampler.partition(":")[0]]
    is_over_sampler = spec.sampler_type is SamplerType.OVER
    fits_model = "centroids" in sampler or bool(spec.libraries)
    is_random = sampler.startswith(("random", "cnn", "oss")) or is_over_sampler
    tolerance = 0.3 if "weighted" in sampler else 1e-9
    for site, subgroup in frame.groupby("site"):
        is_in_site = (result.train["site"] == site).to_numpy()
        labels = result.train["y"][is_in_site]
        class_weights = result.weights[is_in_site].groupby(labels).sum()
        assert class_weights.to_numpy() == pytest.approx(np.bincount(subgroup["y"]), rel=tolerance)
        if not fits_model:  # a model's random draws depend on the table's columns
            by = "site" if is_random else ()  # selects the random stream of this subgroup
            expected = subgroup.index[find_kept_indices(subgroup, sampler, scale="none", by=by)]
            assert Counter(source_indices[is_in_site]) == Counter(expected)
        if is_over_sampler:
            assert labels.mean() == 0.5


def test_smote_stays_within_subgroups_and_skips_one_with_a_single_class(cli, report):
    frame = build_sites()
    frame["unit"] = (frame["site"] == "a") * 100 + frame["x0"] / 1e3
    frame.loc[frame["site"] == "c", "y"] = 0
    frame.to_csv("in.csv", index=False)
    record = report("smote in.csv -t y --by site --scale none -o out.csv")
    cli("smote in.csv -t y --by site --scale none -o disk.csv --memory 50KB")
    assert read_rows("out.csv") == read_rows("disk.csv")
    train = pd.read_csv("out.csv", keep_default_na=False)
    assert ((train["unit"] / 100).round(2) == (train["site"] == "a")).all()
    assert record["warning_names"] == ["class-absent"]
    for subgroup in record["by"]:
        labels = train["y"][train["site"] == subgroup["values"]["site"]]
        reported_counts = [entry["resampled"] for entry in subgroup["classes"]]
        assert reported_counts == np.bincount(labels, minlength=2).tolist()


def test_subgroup_that_lacks_one_of_three_classes_is_not_resampled():
    frame = build_costs(110).assign(
        y=np.repeat([0, 1, 2, 0, 1], [40, 10, 10, 40, 10]), site=["a"] * 60 + ["b"] * 50
    )
    result = run_sampler(frame, "random-over", by="site")
    assert result.train.groupby(["site", "y"]).size().tolist() == [40, 40, 40, 40, 10]
    assert result.report["warning_names"] == ["class-absent"]


def test_each_subgroup_has_an_independent_random_stream():
    frame = build_costs(800).assign(site=np.arange(800) // 20, y=np.arange(800) % 20 < 2)
    positions_in_site = np.array(find_kept_indices(frame, "random-under", by="site")) % 20
    assert len(set(positions_in_site)) > 15


@pytest.mark.parametrize("options", [{}, {"stratify": ["site", "is_positive"]}, {"time": "x0"}])
@pytest.mark.parametrize("test_size", [7, 101, 333])
def test_partition_sizes_may_be_row_counts(options, test_size):
    frame = build_sites().eval("is_positive = x1 > 0")
    result = resample(frame, "y", "none", test_size=test_size, valid_size=50, **options)
    assert (len(result.test), len(result.valid)) == (test_size, 50)
    for name in options.get("stratify", ()):
        expected_counts = frame[name].value_counts() * test_size / len(frame)
        assert (result.test[name].value_counts() - expected_counts).abs().max() < 4


@pytest.mark.parametrize(
    ("options", "status", "fragments"),
    [
        ("-t y -t x0", 2, ["requires binary columns"]),
        ("-t y --above 5", 1, ["No value of 'y' is above 5"]),
        ("-t site --above 5", 1, ["holds no numbers"]),
        ("-t x0 --above 0 --below 1", 2, ["overlap", "--bins 0,1"]),
        ("-t x0 --above 0 --bins 3", 2, ["--above", "--bins"]),
        ("-t y --by y", 2, ["--by", "target"]),
        ("-t y --test-size 510", 1, ["510", "--test-size"]),
        ("-t y --test-size 50 --key site", 2, ["--key"]),
    ],
)
def test_impossible_options_are_refused(refusal, options, status, fragments):
    build_sites().to_csv("in.csv", index=False)
    message = refusal(f"smote in.csv -o out.csv {options}", status)
    assert [fragment for fragment in fragments if fragment not in message] == []
