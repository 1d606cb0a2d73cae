"""Rendered surfaces have the correct orientation and occlusion, and q* maps show what is significant."""

import csv
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

import ShapePriorLib as sp
from ShapePriorLib.geometry.surface import Surface
from ShapePriorLib.priors.significance import TailSignificance
from ShapePriorLib.reporting.colours import ColourScale, compute_ticks, format_ticks
from ShapePriorLib.reporting.drawing import Viewport, create_edge_ribbons, render_edges, render_surface
from ShapePriorLib.reporting.layout import save_figure
from ShapePriorLib.reporting.line_charts import Curve, render_line_chart
from ShapePriorLib.reporting.q_maps import describe_q_map, fit_q_scale, plot_q_maps

RED_IF_POSITIVE = ColourScale("", -0.01, 0.01, ("#0000ff", "#ff0000"))


@pytest.fixture
def patch_model(model):
    """A model whose q* is 1.3 everywhere but at one point, and is significant only on its posterior side."""
    point_p = np.where(model.surface.normals[:, 1] > 0.7, 0.02, 1)
    point_q, edge_q = np.r_[1.62, np.full(len(model.mean) - 1, 1.3)], np.full(len(model.edges), 1.3)
    significance = TailSignificance(point_p, point_p[model.edges].max(axis=1))
    return replace(model, qexp=replace(model.qexp, point_q=point_q, edge_q=edge_q), significance=significance)


def render_redness(render, surface, *arguments, view="anterior"):
    """Call `render`, and return red minus blue for each pixel, from -1 to 1."""
    (viewport,) = Viewport.from_points(surface.points, [view], 200)
    return np.asarray(render(surface, *arguments, RED_IF_POSITIVE, viewport)) @ [1, 0, -1] / 255


def find_red_side(image):
    red, blue = (np.argwhere(sign * image > 0.3).mean(axis=0) for sign in (1, -1))
    down, right = red - blue
    return ("left", "right")[int(right > 0)] if abs(right) > abs(down) else ("top", "bottom")[int(down > 0)]


def count_coloured_pixels(figure):
    """Return the number of coloured pixels in each quarter of the width of `figure`, above its legend."""
    is_coloured = np.ptp(np.asarray(figure), axis=-1) > 60
    legend_row = np.flatnonzero(is_coloured.any(axis=1))[-1] - figure.width // 60
    return [int(part.sum()) for part in np.array_split(is_coloured[:legend_row], 4, axis=1)]


@pytest.mark.parametrize(
    ("view", "expected_sides"),
    [
        ("anterior", {0: "right", 2: "top"}),
        ("posterior", {0: "left", 2: "top"}),
        ("superior", {0: "right", 1: "top"}),
        ("inferior", {0: "right", 1: "bottom"}),
    ],
)
def test_each_lps_axis_points_to_the_expected_side(view, expected_sides, model):
    for axis, side in expected_sides.items():
        assert find_red_side(render_redness(render_surface, model.surface, model.mean[:, axis], view=view)) == side


@pytest.mark.parametrize(("view", "axis", "sign"), [("anterior", 1, -1), ("posterior", 1, 1), ("inferior", 2, -1)])
def test_the_far_side_is_occluded(view, axis, sign, model):
    values = model.surface.normals[:, axis]
    for image in (
        render_redness(render_surface, model.surface, values, view=view),
        render_redness(render_edges, model.surface, model.edges, values[model.edges].mean(axis=1), view=view),
    ):
        assert np.sum(sign * image > 0.15) > 5 * np.sum(sign * image < -0.15)


def test_a_nearer_part_occludes_front_facing_edges(model):
    points, edges = np.vstack([0.7 * model.mean, model.mean - [0, 1000, 0]]), model.edges
    surface = Surface(points, np.vstack([model.cells, model.cells + len(model.mean)]))
    assert render_redness(render_edges, surface, edges, np.ones(len(edges))).max() < 0.1


def test_a_contour_is_drawn_with_y_pointing_down():
    angles, ends = np.linspace(0, 2 * np.pi, 20, endpoint=False), np.arange(20)
    circle = Surface(np.c_[np.cos(angles), np.sin(angles)], np.c_[ends, np.roll(ends, -1)])
    assert find_red_side(render_redness(render_surface, circle, circle.points[:, 1])) == "bottom"


def test_ribbon_width_grows_with_the_value_and_is_zero_for_nan(model):
    corners = create_edge_ribbons(
        model.surface, model.edges, np.resize([np.nan, -1, 1], len(model.edges)), RED_IF_POSITIVE
    )
    hidden, low, high = np.linalg.norm(corners[:3, 3] - corners[:3, 0], axis=1)
    assert hidden == 0 and 0 < 5 * low < high


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [(1, 1.385, "1.0 1.1 1.2 1.3 1.4"), (1, 1.2, "1.00 1.05 1.10 1.15 1.20"), (-13, 13, "-15 -10 -5 0 5 10 15")],
)
def test_ticks_are_round_and_span_the_values(low, high, expected):
    assert format_ticks(compute_ticks(low, high)) == expected.split()


def test_all_q_maps_share_a_range_that_clips_nothing(patch_model):
    scales = [fit_q_scale(patch_model, kind) for kind in ("significant", "raw", "shrunk")]
    assert {(scale.low, scale.high) for scale in scales} == {(1, 1.8)}


def test_the_figure_colours_only_the_significant_side_by_default(patch_model):
    anterior, posterior, *_ = count_coloured_pixels(plot_q_maps(patch_model, width=800))
    assert anterior == 0 and posterior > 1000
    assert min(count_coloured_pixels(plot_q_maps(patch_model, "raw", 800))) > 1000


def test_an_untested_model_shows_raw_q_and_says_so(patch_model, tmp_path):
    untested = replace(patch_model, significance=None)
    assert min(count_coloured_pixels(plot_q_maps(untested, width=800))) > 1000
    assert "predates the significance test" in describe_q_map(untested, "significant")
    assert "significant" not in sp.export_maps(untested, tmp_path)[2].read_text()


def test_exports_append_significance_and_show_it_by_default(patch_model, tmp_path):
    mesh_file, _, *table_files = sp.export_maps(patch_model, tmp_path)
    points, edges = (list(csv.DictReader(file.read_text().splitlines())) for file in table_files)
    assert list(edges[0]) == ["from", "to", "q", "q_shrunk", "q_shrunk_sd", "q_significant", "significant", "p"]
    assert [row["significant"] == "1" for row in points] == patch_model.significant_points.tolist()
    assert [float(row["q_significant"]) for row in edges] == np.where(patch_model.significant_edges, 1.3, 1).tolist()
    mesh = vtkXMLPolyDataReader(file_name=str(mesh_file)).update().output
    assert mesh.GetPointData().GetScalars().GetName() == "q_significant"


def test_the_report_shows_significance_first_and_raw_q_on_request(patch_model, tmp_path):
    sp.report(tmp_path / "report.html", patch_model)
    page = (tmp_path / "report.html").read_text()
    assert "edges are significant" in re.search('<img alt="([^"]*)"', page)[1]
    assert "<details><summary>Raw q*</summary><img" in page


@pytest.mark.parametrize("values", [[2.0], [np.nan, -np.inf], [1e-9, 3e-9]])
def test_a_chart_accepts_degenerate_curves(values):
    curve = Curve("pca", "#ff0000", 5 + np.arange(len(values)), np.array(values), np.full(len(values), np.nan))
    plot_area = np.asarray(render_line_chart([curve], "", ("", ""), 20))[80:]
    assert (np.ptp(plot_area, axis=-1) > 200).any() == np.isfinite(values).any()


def test_a_figure_needs_a_png_name(tmp_path):
    with pytest.raises(sp.ShapePriorError, match=r"q\.svg: end the name in \.png"):
        save_figure(Image.new("RGB", (1, 1)), tmp_path / "q.svg")
