"""Input weights, the weight column that is added to train, and how the report describes them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from support import (
    CUSTOMER_ROWS,
    CUSTOMERS,
    format_csv,
    get_synthetic_rows,
    make_blobs,
    read_rows,
    run_sampler,
    write_file,
    write_rows,
)

INPUT_ARGUMENTS = f"{CUSTOMERS} -t churned"
FORMATTERS_BY_DIALECT = {
    "decimal comma": lambda rows: format_csv(
        [[cell.replace(".", ",") for cell in row] for row in rows], delimiter=";"
    ),
    "trailing delimiter": lambda rows: format_csv([[*row, ""] for row in rows]),
    "trailing delimiter in body": lambda rows: format_csv(
        [rows[0], *([*row, ""] for row in rows[1:])]
    ),
    "trailing delimiter in header": lambda rows: format_csv([[*rows[0], ""], *rows[1:]]),
    "padded cells": lambda rows: "".join(
        ", ".join(cell.replace(",", "") for cell in row) + "\n" for row in rows
    ),
    "UTF-16 with tabs": lambda rows: format_csv(rows, delimiter="\t", lineterminator="\r\n").encode(
        "utf-16"
    ),
}


@pytest.mark.parametrize("input_suffix", [".csv", ".parquet"])
@pytest.mark.parametrize("output_suffix", [".csv", ".parquet"])
def test_weight_column_is_appended_to_train_only(report, input_suffix, output_suffix):
    input_path = CUSTOMERS.with_suffix(input_suffix)
    run_report = report(f"weighted-under {input_path} -t churned -o out{output_suffix}")
    read_frame = pd.read_parquet if output_suffix == ".parquet" else pd.read_csv
    train = read_frame(f"out{output_suffix}")
    test = read_frame(f"out.test{output_suffix}")
    assert list(train.columns) == [*CUSTOMER_ROWS[0], "sample_weight"]
    assert list(test.columns) == CUSTOMER_ROWS[0]
    weights = train["sample_weight"]
    assert run_report["weights"] == pytest.approx(
        {
            "column": "sample_weight",
            "min": 1,
            "max": weights.max(),
            "effective_rows": weights.sum() ** 2 / (weights**2).sum(),
        }
    )


@pytest.mark.parametrize(
    "sampler", ["none", "random-under", "smote", "enn", "cluster-centroids", "smote+enn --shuffle"]
)
def test_added_weights_restore_class_totals_and_change_no_row(cli, report, sampler):
    run_report = report(f"{sampler} {INPUT_ARGUMENTS} -o with.csv --add-weight w")
    cli(f"{sampler} {INPUT_ARGUMENTS} -o without.csv")
    assert [row[:-1] for row in read_rows("with.csv")] == read_rows("without.csv")
    weights = pd.read_csv("with.csv").groupby("churned")["w"]
    assert weights.sum().to_dict() == pytest.approx({"no": 1150, "yes": 50})
    assert weights.nunique().tolist() == [1, 1]
    assert [entry["prior_correction"] for entry in run_report["classes"]] == pytest.approx([1, 1])


@pytest.mark.parametrize("chain", ["enn+weighted-under", "weighted-under+smote+tomek"])
def test_other_steps_of_weighted_chain_preserve_class_totals(chain):
    result = run_sampler(make_blobs((4000, 100)), chain)
    totals = result.weights.groupby(result.train["y"]).sum()
    assert totals.tolist() == pytest.approx([4000, 100], rel=0.05)


@pytest.mark.parametrize("dialect", FORMATTERS_BY_DIALECT)
def test_weight_column_is_written_in_the_input_dialect(cli, dialect):
    format_rows = FORMATTERS_BY_DIALECT[dialect]
    write_rows("clean.csv", CUSTOMER_ROWS)
    write_file("in.csv", format_rows(CUSTOMER_ROWS))
    for name in ("clean", "in"):
        cli(f"random-under:ratio=0.7 {name}.csv -t churned -o {name}.out.csv --add-weight w")
    write_file("expected", format_rows(read_rows("clean.out.csv")))
    assert Path("in.out.csv").read_bytes() == Path("expected").read_bytes()


def test_weight_column_adds_no_header_to_headerless_file(cli):
    write_rows("in.csv", CUSTOMER_ROWS[1:])
    cli("none in.csv -t 10 --no-header --no-split -o out.csv --add-weight w")
    assert read_rows("out.csv") == [[*row, "1.0"] for row in CUSTOMER_ROWS[1:]]


def build_weighted_frame(weight_name="w"):
    """Return an imbalanced table whose second column, `weight_name`, holds integer weights."""
    frame = make_blobs((1500, 60))
    frame.insert(1, weight_name, np.random.default_rng(0).integers(0, 40, len(frame)))
    return frame


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_existing_column_name_is_refused_unless_it_holds_input_weights(cli, refusal, suffix):
    frame = build_weighted_frame("Sample_Weight")
    if suffix == "csv":
        frame.to_csv("in.csv", index=False)
    else:
        frame.to_parquet("in.parquet")
    command = f"weighted-under in.{suffix} -t y"
    assert "--add-weight" in refusal(f"{command} -o out.parquet --number sample_weight")
    assert "already has a column 'x0'" in refusal(f"{command} -o out.parquet --add-weight x0")
    cli(f"{command} -o out.parquet --weight sample_weight")
    cli(f"{command} -o both.parquet --weight sample_weight --add-weight final")
    replaced = pd.read_parquet("out.parquet")
    both = pd.read_parquet("both.parquet")
    assert list(replaced.columns) == list(frame.columns)
    assert replaced["Sample_Weight"].equals(both["final"])
    assert pq.read_table("out.test.parquet").equals(pq.read_table("both.test.parquet"))


def test_output_weights_are_multiplied_by_input_weights():
    frame = build_weighted_frame()
    results = [run_sampler(frame, "weighted-under", weight="w", seed=seed) for seed in range(8)]
    train = results[0].train
    weights = results[0].weights
    assert weights[train["y"] == 1].tolist() == frame["w"][frame["y"] == 1].tolist()
    assert (weights >= train["w"]).all()
    mean_total = np.mean([result.weights.sum() for result in results])
    assert mean_total == pytest.approx(frame["w"].sum(), rel=0.06)
    restored = run_sampler(frame, "random-under", weight="w", add_weight=True)
    totals = restored.weights.groupby(restored.train["y"]).sum()
    assert totals.tolist() == pytest.approx(frame.groupby("y")["w"].sum().tolist())


def test_input_weights_are_excluded_from_distances_and_copied_from_base_row():
    frame = build_weighted_frame()
    result = run_sampler(frame, "smote", weight="w")
    synthetic, base_indices = get_synthetic_rows(result)
    assert synthetic["w"].tolist() == frame["w"][base_indices].tolist()
    assert result.weights.tolist() == result.train["w"].tolist()
    unweighted = run_sampler(frame.drop(columns="w"), "smote")
    assert result.train.drop(columns="w").equals(unweighted.train)
    before, after = (
        rows.groupby("y")["w"].sum() / rows["w"].sum() for rows in (frame, result.train)
    )
    corrections = [entry["prior_correction"] for entry in result.report["classes"]]
    assert corrections == pytest.approx((before / after).tolist())


@pytest.mark.parametrize("cell", ["-1", "", "NA", "inf", "heavy"])
def test_invalid_weight_is_refused_with_its_line_number(refusal, cell):
    rows = [[index, index % 2] for index in range(30)]
    rows[7][0] = cell
    write_rows("in.csv", [["w", "y"], *rows])
    assert "in 1 row (line 9)" in refusal("none in.csv -t y -o out.csv --weight w")
