"""Totals rows, invalid cells, sentinels and ambiguous bounds of a numeric target."""

import numpy as np
import pandas as pd
import pytest
from support import make_blobs
from target_tables import build_shops, format_options, get_class_sizes

import resample_cli
from resample_cli import ResampleError, Sampler, resample

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # tests read them from the report


def append_total(frame, **overrides):
    return pd.concat([frame, pd.DataFrame([frame.sum().round(1).to_dict() | overrides])])


def append_subtotals(frame):
    return pd.concat(append_total(run) for _, run in frame.groupby(np.arange(len(frame)) // 30))


def append_subtotals_and_total(frame):
    return pd.concat([append_subtotals(frame), append_total(frame)[-1:]])


TOTALS_LAYOUTS = {
    "last": append_total,
    "first": lambda frame: append_total(frame)[::-1],
    "rounded": lambda frame: append_total(frame, y=frame["y"].sum() + 3),
    "target only": lambda frame: append_total(frame, staff=None, area=None),
    "mean target": lambda frame: append_total(frame, y=frame["y"].mean()),
    "subtotals": append_subtotals,
    "subtotals and total": append_subtotals_and_total,
}


@pytest.mark.parametrize("layout", TOTALS_LAYOUTS)
def test_totals_rows_are_excluded_before_the_percentile(run_report, layout):
    shops = build_shops()
    record = run_report(TOTALS_LAYOUTS[layout](shops).reset_index(drop=True), above="90%")
    assert record["ranges"]["above"] == pytest.approx(shops["y"].quantile(0.9))
    assert sum(get_class_sizes(record).values()) == len(shops)
    assert "no-label" in record["warning_names"]


def test_total_followed_by_a_mean_is_excluded():
    shops = build_shops()
    frame = pd.concat([append_total(shops), shops.mean().to_frame().T], ignore_index=True)
    result = resample(frame, "y", "rose", above=4000)
    assert max(result.train["y"].max(), result.test["y"].max()) == shops["y"].max()


@pytest.mark.parametrize(
    "draw_target",
    [
        lambda rng: rng.pareto(0.8, 60).round(),
        lambda rng: rng.integers(-3, 4, 60),
        lambda rng: np.tile([1, 2, 3], 20),
        lambda rng: np.repeat(rng.integers(1, 99, 30), 2),
        lambda rng: rng.permutation([0] * 56 + [1, 1, 1, 3]),
        lambda rng: np.append(1, 2.0 ** np.arange(59)),
    ],
)
@pytest.mark.parametrize("seed", range(8))
def test_coincidental_sums_are_not_totals(draw_target, seed):
    frame = build_shops(60, seed).assign(y=draw_target(np.random.default_rng(seed)))
    assert len(resample(frame, "y", "none", above="50%", test_size=None).train) == 60


@pytest.mark.parametrize(
    ("cell", "template"),
    [(cell, "{}") for cell in (">1000", "<0.5", "1000+", ">=9", "inf", "pending")]
    + [(">$1000", "${}")],
)
@pytest.mark.parametrize("invalid_count", [1, 25])
def test_invalid_target_is_refused_until_declared_missing(run_error, cell, template, invalid_count):
    frame = build_shops()
    valid_cells = [template.format(value) for value in frame["y"][invalid_count:]]
    frame["y"] = [cell] * invalid_count + valid_cells
    message = run_error(frame, above=4000)
    assert f"in {invalid_count} row" in message
    assert f"y={cell}" in message
    record = resample_cli.inspect(frame, "y", above=4000, missing=f"y={cell}")
    assert sum(get_class_sizes(record).values()) == 100 - invalid_count


def test_long_invalid_cell_is_not_printed_in_full(run_error):
    frame = build_shops().astype({"y": str})
    frame.loc[0, "y"] = "x" * 5000
    message = run_error(frame, above=4000)
    assert "COLUMN=TEXT" in message
    assert len(message) < 500


def test_missing_values_and_declared_sentinels_are_not_invalid(run_report):
    frame = build_shops().astype({"y": str})
    frame.loc[:3, "y"] = ["", "N/A", "-1.0", "-1"]
    assert sum(get_class_sizes(run_report(frame, above=4000, missing="y=-1")).values()) == 96


@pytest.mark.parametrize(("na_entry", "row_count"), [("rain=-999", 290), ("rain=not:-999", 300)])
def test_suspected_sentinel_is_refused_until_declared(refusal, report, na_entry, row_count):
    rain = np.random.default_rng(0).gamma(2, 5, 300).round(1)
    rain[::30] = -999
    make_blobs((290, 10)).drop(columns="y").assign(rain=rain).to_csv("in.csv", index=False)
    command = "none in.csv -t rain --above 90% -o out.csv"
    assert f"--missing {na_entry}" in refusal(command).replace("'", "")
    assert sum(get_class_sizes(report(f"{command} --missing {na_entry}")).values()) == row_count


def build_target_with_sentinel():
    return make_blobs((290, 10)).assign(y=np.append(np.arange(297), [99999] * 3))


@pytest.mark.parametrize("seed", range(4))
def test_suspected_sentinel_is_refused_for_every_split(seed):
    with pytest.raises(ResampleError, match="y=not:99999"):
        resample(build_target_with_sentinel(), "y", "none", above=250, seed=seed)


def test_estimator_accepts_a_suspected_sentinel():
    frame = build_target_with_sentinel()
    _, y = Sampler("random-over", above=250).fit_resample(frame.drop(columns="y"), frame["y"])
    assert len(y) == 2 * 251


def build_percentages():
    return build_shops().assign(y=["0", *(f"{value / 2}%" for value in range(1, 100))])


@pytest.mark.parametrize("option", ["above", "below"])
def test_percent_bound_on_percentages_is_refused(run_error, option):
    message = run_error(build_percentages(), **{option: "20%"})
    assert "For the value" in message
    assert "p20" in message


@pytest.mark.parametrize(("bound", "expected"), [("20", 20), ("p20", 9.9), ("P20", 9.9)])
def test_value_and_percentile_each_have_an_unambiguous_form(run_report, bound, expected):
    assert run_report(build_percentages(), below=bound)["ranges"]["below"] == expected


@pytest.mark.parametrize(
    ("bins", "status"),
    [("5,000", 2), ("1,000,2,000", 2), ("3,000,", 2), ("1,500", 1), ("1,500,2,500", 1)],
)
def test_thousands_separator_in_bins_is_refused(run_error, bins, status):
    assert "edge" in run_error(build_shops(), status, bins=bins)


@pytest.mark.parametrize(
    ("bins", "expected"),
    [("1,900,", [1, 900]), ("100,900", [100, 900]), ("0,1,900", [0, 1, 900]), ("1500,", [1500])],
)
def test_unambiguous_bins_are_edges(run_report, bins, expected):
    assert run_report(build_shops(), bins=bins)["ranges"]["edges"] == expected


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(
    "options", [{"above": 0.3}, {"above": 0.1}, {"below": 0.7}, {"below": 0.1}, {"bins": "0.3,0.6"}]
)
def test_narrow_floats_give_the_classes_of_their_text(report, dtype, options):
    frame = build_shops().assign(y=np.arange(100) % 10 / 10)
    expected = get_class_sizes(resample_cli.inspect(frame, "y", **options))
    narrow = frame.astype({"y": dtype})
    narrow.to_parquet("in.parquet")
    assert get_class_sizes(resample_cli.inspect(narrow, "y", **options)) == expected
    assert get_class_sizes(report(f"inspect in.parquet -t y {format_options(options)}")) == expected
