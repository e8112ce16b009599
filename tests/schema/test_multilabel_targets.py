"""Targets with several labels per row: indicator columns, lists and delimited text."""

import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score
from support import make_blobs, read_rows, run_sampler
from target_tables import build_costs, build_shops, get_label_counts, parametrize_samplers

import resample_cli
from resample_cli import Sampler, resample

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # tests read them from the report


def build_films(row_count=600, label_count=6, seed=0):
    """Return a frame with indicator columns of decreasing frequency, and their names."""
    rng = np.random.default_rng(seed)
    indicators = rng.random((row_count, label_count)) < np.geomspace(0.5, 0.03, label_count)
    names = [f"genre{index}" for index in range(label_count)]
    frame = make_blobs((row_count - 1, 1), seed=seed).drop(columns="y")
    frame["studio"] = rng.integers(row_count // 3, size=row_count)
    return frame.join(pd.DataFrame(indicators.astype(int), columns=names)), names


@pytest.mark.parametrize(
    ("seed", "label_count", "group", "tolerance"),
    [(0, 6, (), 2), (1, 25, (), 2), (2, 12, "studio", 5)],
)
def test_every_label_is_stratified_in_each_partition_and_fold(seed, label_count, group, tolerance):
    frame, names = build_films(1500, label_count, seed)
    result = resample(frame, names, "none", valid_size=0.1, cv=3, group=group, seed=seed)
    splits = [(result.test, frame, 0.2), (result.valid, frame, 0.1)]
    splits += [(fold.valid, result.train, 1 / 3) for fold in result.folds]
    for held_out, source, fraction in splits:
        assert (held_out[names].sum() - fraction * source[names].sum()).abs().max() <= tolerance
        if group:
            assert not set(held_out[group]) & set(source.drop(held_out.index)[group])


@parametrize_samplers
def test_row_is_resampled_as_its_rarest_label(sampler):
    frame, names = build_films(300, 3)
    names_by_rarity = frame[names].sum().sort_values().index
    rarest_labels = [
        next((name for name in names_by_rarity if row[name]), "") for _, row in frame.iterrows()
    ]
    result = resample(frame, names, sampler, test_size=None)
    expected = run_sampler(frame.drop(columns=names).assign(y=rarest_labels), sampler)
    pd.testing.assert_frame_equal(
        result.train.drop(columns=names), expected.train.drop(columns="y")
    )
    source_indices = result.origin["row"] - 1
    assert (result.train[names].to_numpy() == frame[names].to_numpy()[source_indices]).all()
    label_counts = get_label_counts(result.report, "resampled")
    assert label_counts == result.train[names].sum().to_dict()
    counts = np.array(list(label_counts.values()))
    expected_ratio = np.mean(counts.max() / counts)
    assert result.report["mean_imbalance_ratio"]["after"] == pytest.approx(expected_ratio)


@pytest.mark.parametrize("representation", ["indicators", "lists", "text"])
def test_every_representation_gives_the_same_labels(report, representation):
    frame, names = build_films()
    features = frame.drop(columns=names)
    lists = [[name for name in names if row[name]] for _, row in frame.iterrows()]
    if representation == "indicators":
        frame.to_csv("in.csv", index=False)
        arguments = "in.csv -t " + " -t ".join(names)
    elif representation == "lists":
        features.assign(y=lists).to_json("in.jsonl", orient="records", lines=True)
        arguments = "in.jsonl -t y"
    else:
        features.assign(y=list(map(" | ".join, lists))).to_csv("in.csv", index=False)
        arguments = "in.csv -t y --label-separator '|'"
    assert get_label_counts(report(f"smote {arguments} -o out.csv")) == dict(frame[names].sum())
    assert len(read_rows("out.test.csv")) == 121


def test_score_reports_each_label():
    frame, names = build_films()
    score_columns = {name: f"p{name}" for name in names}
    noise = np.random.default_rng(0).random((600, 6)) * 2
    frame[list(score_columns.values())] = (frame[names] + noise) / 3
    record = resample_cli.score(frame, names, score_columns)
    expected = [average_precision_score(frame[name], frame[score_columns[name]]) for name in names]
    assert [entry["pr_auc"] for entry in record["classes"]] == pytest.approx(expected)
    assert record["pr_auc"] == pytest.approx(np.mean(expected))


def test_empty_label_set_does_not_become_null_in_a_typed_output(cli):
    cells = ["a|b", "", "a"] * 20
    make_blobs((40, 20)).assign(y=cells).to_csv("in.csv", index=False)
    cli("none in.csv -t y --label-separator '|' --no-split -o out.parquet")
    assert pd.read_parquet("out.parquet")["y"].tolist() == cells


def test_estimator_accepts_lists_of_labels():
    X = build_costs(60).drop(columns="y")
    _, lists = Sampler().fit_resample(X, [["a"], ["a"], ["a", "b"], [], [], []] * 10)
    assert Counter(map(len, lists)) == {0: 30, 1: 30, 2: 30}


def test_column_that_leaks_one_label_is_reported():
    frame, names = build_films()
    record = resample_cli.inspect(frame.assign(leak=3.5 * frame["genre1"]), names)
    assert record["giveaways"] == [{"column": "leak", "classes": ["genre1"]}]


def test_row_with_a_missing_indicator_goes_to_no_output(report):
    frame, names = build_films(100, 2)
    frame.assign(genre1=frame["genre1"].mask(frame.index < 3)).to_csv("in.csv", index=False)
    record = report(f"none in.csv -t {' -t '.join(names)} --no-split -o out.csv")
    assert pd.read_csv("out.csv")["studio"].tolist() == frame["studio"][3:].tolist()
    assert "no-label" in record["warning_names"]


@pytest.mark.parametrize("format_tags", [str, json.dumps, lambda tags: str(np.array(tags))])
def test_printed_lists_are_parsed_as_lists(report, format_tags):
    tags = [["a"], ["a", "b, c"], [], ["d e"]] * 20
    pd.DataFrame({"x": range(80), "tags": map(format_tags, tags)}).to_csv("in.csv", index=False)
    record = report("none in.csv -t tags --label-separator , -o out.csv")
    assert get_label_counts(record) == {"a": 40, "b, c": 20, "d e": 20}


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (["[bug]|[ui]", "[bug]", "[ui]"], "|", {"[bug]", "[ui]"}),
        (["[1 2]", "[2]", "[]"], " ", {"1", "2"}),
        (['["caf\\u00e9"]', '["café", "tea"]', "[]"], ",", {"café", "tea"}),
    ],
)
def test_only_brackets_around_a_printed_list_are_dropped(cells, separator, expected):
    frame = pd.DataFrame({"x": range(60), "tags": cells * 20})
    record = resample(frame, "tags", "none", label_separator=separator).report
    assert set(get_label_counts(record)) == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["{a}", '{a,"b, c"}', "{}", "{d}"],
        ["{'a'}", "{'a', 'b, c'}", "set()", "{'d'}"],
        ["frozenset({'a'})", "frozenset({'a', 'b, c'})", "frozenset()", "frozenset({'d'})"],
        ["('a',)", "('a', 'b, c')", "()", "('d',)"],
        ["[a]", '[a, "b, c"]', "[]", "[d]"],
        ["a", 'c("a", "b, c")', "", "d"],
    ],
)
def test_brackets_of_a_collection_are_not_part_of_its_labels(run_report, cells):
    record = run_report(build_shops().assign(y=cells * 25), label_separator=",")
    assert get_label_counts(record) == {"a": 50, "b, c": 25, "d": 25}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["{NULL}", "{a,NULL}", "{ null , b}", "{a}"], {"a": 50, "b": 25}),
        (["{NULL}", '{a,"NULL"}', "{NULLABLE}", "{a}"], {"a": 50, "NULL": 25, "NULLABLE": 25}),
    ],
)
def test_only_unquoted_null_in_a_postgresql_array_is_no_label(run_report, cells, expected):
    record = run_report(build_shops().assign(y=cells * 25), label_separator=",")
    assert get_label_counts(record) == expected
    assert sum(entry["input"] for entry in record["classes"]) == 100
