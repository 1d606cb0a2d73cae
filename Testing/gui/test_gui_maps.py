"""Reading, picking and saving q* maps in the panel, and the inputs of a build."""

import zipfile
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import qt
import SimpleITK as sitk
import slicer
from PIL import Image
from scene_helpers import get_small_cohort, get_small_livers, load_segmentation, save_and_reopen, write_cases
from vtkmodules.util.numpy_support import vtk_to_numpy

import ShapePriorLib as sp
from ShapePriorLib.reporting.q_maps import fit_q_scale, plot_q_maps
from ShapePriorScene.nodes import find_node
from ShapePriorScene.settings import read_settings

BULGE_POINT = 30


@cache
def learn_bulge_model():
    """Return a model and its cohort of 30 cases, in which p7 and p3 bulge at `BULGE_POINT`."""
    surface = get_small_cohort().surface(0)
    points = surface.points + np.random.default_rng(0).normal(size=(30, *surface.points.shape))
    points[[7, 3], BULGE_POINT] += np.outer([30, 20], surface.normals[BULGE_POINT])
    cases = tuple(sp.cohort.Case(f"p{number}", 1.0, patient=str(number)) for number in range(30))
    cohort = sp.Cohort(points, surface.cells, cases)
    return sp.learn(cohort), cohort


@pytest.fixture
def bulge_model(panel, context):
    model, context.logic.cohort = learn_bulge_model()
    context.logic.use_model(model)
    panel.expand_sections("3. Explore")
    panel.click_button("Show mean")
    return model


def get_displayed_scalars(role):
    return vtk_to_numpy(find_node(role).GetDisplayNode().GetActiveScalarArray())


def test_significance_is_the_default_and_raw_q_is_one_click_away(panel, bulge_model, tmp_path):
    scale = fit_q_scale(bulge_model, "raw")
    assert np.flatnonzero(get_displayed_scalars("surface") > 1).tolist() == [BULGE_POINT]
    assert find_node("outline").GetPolyData().GetNumberOfLines() and "1 of 120 points" in panel.get_visible_text()
    panel.select_option("Colour by:", "Edge q*")
    assert np.array_equal(get_displayed_scalars("edges") > 1, bulge_model.significant_edges)
    panel.click_button("Only where significant")
    np.testing.assert_allclose(get_displayed_scalars("edges"), bulge_model.edge_q)
    assert find_node("edges").GetDisplayNode().GetScalarRange() == (scale.low, scale.high)
    panel.click_button("Save figure...", str(tmp_path / "q.png"))
    with Image.open(tmp_path / "q.png") as figure:
        assert np.array_equal(figure, plot_q_maps(bulge_model, "raw"))


def test_an_untested_model_shows_raw_q_and_says_so(panel, context, bulge_model):
    context.logic.use_model(replace(bulge_model, significance=None))
    panel.click_button("Show mean")
    np.testing.assert_allclose(get_displayed_scalars("surface"), bulge_model.point_q)
    assert "predates the significance test" in panel.get_visible_text()


def test_a_pick_lists_the_driving_cases_and_shows_one_without_saving_it(panel, bulge_model, tmp_path):
    def get_displayed_offset():
        point = slicer.util.arrayFromModelPoints(find_node("driving case"))[BULGE_POINT] * [-1, -1, 1]
        return np.linalg.norm(point - bulge_model.mean[BULGE_POINT])

    panel.click_button("Pick a point")
    find_node("probe").AddControlPoint(*bulge_model.mean[BULGE_POINT] * [-1, -1, 1])
    panel.wait_until()
    assert [row[0] for row in panel.get_table_rows("Outlying case")[:2]] == ["p7", "p3"]
    assert ", significant." in panel.get_visible_text() and get_displayed_offset() == pytest.approx(28, abs=3)
    panel.click_row("Outlying case", "p3")
    assert get_displayed_offset() == pytest.approx(18, abs=3)
    with zipfile.ZipFile(save_and_reopen(tmp_path)) as archive:
        assert not any("Outlying case" in name for name in archive.namelist())
    panel.wait_until()
    assert not find_node("driving case") and not panel.find_visible_widgets(qt.QTableWidget)


def test_the_variance_of_each_mode_is_shown_and_reported(panel, bulge_model, tmp_path):
    expected = bulge_model.pca.variances / bulge_model.pca.variances.sum()
    assert all(f"{fraction:.0%} of variance" in panel.get_visible_text() for fraction in expected[:3])
    panel.click_button("Plot the variance of all modes")
    table = find_node("variance").GetNthPlotSeriesNode(0).GetTableNode()
    np.testing.assert_allclose(slicer.util.arrayFromTableColumn(table, "% of the variance"), 100 * expected, rtol=1e-5)
    panel.expand_sections("Evaluate, compare and export")
    panel.click_button("Save report...", str(tmp_path / "report.html"))
    assert "1 of 120 points" in (tmp_path / "report.html").read_text()


def test_learning_takes_a_patient_table_and_landmark_files(panel, context, tmp_path):
    cohort = context.logic.cohort = get_small_cohort()
    rows = [f"{name},{max(index, 1)}\n" for index, name in enumerate(cohort.names)]
    (tmp_path / "patients.csv").write_text("case,patient\n" + "".join(rows))
    (tmp_path / "landmarks").mkdir()
    for name, points in zip(cohort.names, cohort.points, strict=True):
        positions = points.mean(axis=0) + 150 * np.r_[np.eye(3), -np.eye(3)]
        rows = [f"{label},{x},{y},{z}\n" for label, (x, y, z) in zip("abcdef", positions, strict=True)]
        (tmp_path / f"landmarks/{name}.csv").write_text("label,l,p,s\n" + "".join(rows))
    context.schedule_refresh()
    panel.expand_sections("2. Build")
    panel.select_option("Patients:", "From a table...", str(tmp_path / "patients.csv"))
    panel.select_option("Normalise by:", "Landmark files...", str(tmp_path / "landmarks"))
    assert panel.find_field("Patients:", qt.QComboBox).currentText == "patients.csv"
    panel.click_button("Learn again")
    assert context.logic.model.frame.names == tuple("abcdef") and context.logic.model.patients == 7
    panel.expand_sections("3. Explore")
    assert "normalised by landmarks" in panel.get_visible_text()


def test_a_first_build_offers_the_labels_even_if_only_the_last_case_has_a_tumour(panel, context, tmp_path):
    *livers, last = get_small_livers()[:6]
    voxels = sitk.GetArrayFromImage(last)
    voxels[len(voxels) // 2] *= 2
    with_tumour = sitk.GetImageFromArray(voxels)
    with_tumour.CopyInformation(last)
    panel.expand_sections("1. Cases", "2. Build", "Advanced")
    panel.click_button("Add directory...", str(write_cases(tmp_path / "cases", [*livers, with_tumour])))
    panel.enter_value("Points:", 120)
    panel.click_button("Build model")
    assert panel.get_table_rows("Label") == [["1"], ["2"]] and context.logic.cohort is None
    assert "--label" not in panel.get_visible_text()
    for label in "12":
        panel.click_row("Label", label, box=True)
    assert read_settings().label == "1, 2"
    panel.click_button("Build model")
    assert context.logic.model.cases == 6 and "several labels" not in panel.get_visible_text()


@pytest.mark.parametrize("button", ["Build model", "Check cases"])
def test_building_and_checking_offer_the_segments_of_a_node(panel, button):
    liver = get_small_livers()[0]
    load_segmentation(dict.fromkeys(["liver", "tumour"], sitk.GetArrayFromImage(liver)), liver)
    panel.open_tab("Build and explore")
    panel.click_button("Add scene")
    if button == "Check cases":
        panel.open_tab("Check a directory")
        panel.select_option("Masks:", "The cases listed for building")
    panel.click_button(button)
    assert panel.get_table_rows("Label") == [["liver"], ["tumour"]]
