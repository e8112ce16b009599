"""The figures of `plot`, and the calibration curve of `compare`."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler
from support import CUSTOMERS, find_kept_indices, make_blobs

from resample_cli.api.frames import convert_frame
from resample_cli.evaluation.plot import project_rows
from resample_cli.options.table import TableOptions
from resample_cli.pipeline.dataset import split_table
from resample_cli.reporting.figures.scatter import draw_projection
from resample_cli.samplers.syntax import parse_chain


def project_frame(frame, samplers, columns=None):
    """Return the projection of all rows of `frame`, with a panel for each of `samplers`."""
    dataset = split_table(convert_frame(frame), TableOptions("y", None))
    return project_rows(dataset, {name: parse_chain(name) for name in samplers}, columns)


def test_panels_contain_the_kept_removed_and_synthetic_rows():
    frame = make_blobs((200, 30), columns=4)
    original, cleaned, oversampled = project_frame(frame, ["enn", "smote"]).panels
    components = PCA(2).fit_transform(StandardScaler().fit_transform(frame.drop(columns="y")))
    removed_components = np.delete(components, find_kept_indices(frame, "enn"), axis=0)
    assert np.allclose(original.kept.coordinates, components)
    assert np.allclose(cleaned.removed.coordinates, removed_components)
    assert len(oversampled.kept.labels) == 230
    assert len(oversampled.synthetic.labels) == 170
    assert len(oversampled.removed.labels) == 0


def test_named_columns_become_the_axes():
    frame = make_blobs((200, 30), columns=4)
    (panel,) = project_frame(frame, [], columns=["x2", "x0"]).panels
    assert np.allclose(panel.kept.coordinates, frame[["x2", "x0"]])


@pytest.mark.parametrize(
    ("suffix", "magic_bytes"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")]
)
def test_plot_writes_the_same_bytes_on_every_run(cli, suffix, magic_bytes):
    first = Path(f"first.{suffix}")
    second = Path(f"second.{suffix}")
    for path in (first, second):
        cli(f"plot {CUSTOMERS} -t churned -s smote+enn -o {path}")
    assert first.read_bytes().startswith(magic_bytes)
    assert first.read_bytes() == second.read_bytes()


def test_target_is_refused_as_an_axis(refusal):
    assert "is the target" in refusal(f"plot {CUSTOMERS} -t churned --x churned --y age -o p.png")


@pytest.mark.filterwarnings("error:Glyph")
def test_character_without_a_glyph_is_drawn_as_an_escape(cli):
    frame = make_blobs((60, 10))
    frame.assign(y=frame["y"].map({0: "正常", 1: "é\U00013000"})).to_csv("in.csv", index=False)
    cli("plot in.csv -t y -o p.svg")
    assert "é\\U00013000" in Path("p.svg").read_text()


@pytest.mark.parametrize(
    ("class_count", "samplers"), [(5, []), (5, ["smote+enn"]), (28, ["smote+enn", "enn"])]
)
def test_legend_stays_inside_the_figure_and_below_the_panels(class_count, samplers):
    frame = make_blobs([40] + [8] * (class_count - 1))
    frame["y"] = frame["y"].map("Payment fraud, type {}".format)
    figure = draw_projection(project_frame(frame, samplers))
    figure.draw_without_rendering()
    legend = figure.legends[0].get_window_extent()
    panel = figure.axes[0].get_window_extent()
    assert 0 <= legend.x0 < legend.x1 <= figure.bbox.width
    assert 0 <= legend.y0 < legend.y1 < panel.y0
    assert panel.height > 2 * figure.dpi
