"""The panel, driven by simulated input on a real scene with real worker processes."""

import os
import signal
from pathlib import Path
from types import SimpleNamespace

import ctk
import numpy as np
import pytest
import qt
import slicer
from fakes import application
from fakes.gui_driver import PANEL_WIDTH, open_panel
from scene_helpers import (
    compute_overlap_fraction,
    get_patient,
    get_small_cohort,
    get_small_livers,
    load_segmentation,
    load_volume,
    read_voxels,
    save_and_reopen,
    write_cases,
)

import ShapePrior
import ShapePriorLib as sp
from ShapePriorScene.nodes import create_temporary_node, find_node
from ShapePriorScene.settings import LANDMARKS_ROLE, SCAN_ROLE, get_selected_node


def get_displayed_points():
    return slicer.util.arrayFromModelPoints(find_node("surface")) * [-1, -1, 1]


def add_cases(panel, tmp_path):
    panel.expand_sections("1. Cases", "2. Build")
    panel.click_button("Add directory...", str(write_cases(tmp_path / "cases", get_small_livers())))


def test_load_build_colour_refine_undo_save_and_reopen(panel, context, tmp_path):
    add_cases(panel, tmp_path)
    (tmp_path / "<b>x.nii.gz").write_text("not an image")
    panel.click_button("Add files...", (str(tmp_path / "<b>x.nii.gz"),))
    panel.expand_sections("1. Cases", "2. Build", "Advanced")
    panel.enter_value("Points:", 300)
    panel.click_row("Case", "cases/patient2", box=True)
    panel.click_button("Build model")
    rows = panel.get_table_rows("Case")
    assert rows[0][0] == "<b>x" and "<b>x.nii.gz" in rows[0][3] and rows[1][3] == "Left out"
    assert [row[2] for row in rows[2:]] == sorted(row[2] for row in rows[2:])
    assert "from 7 cases, 300 points" in panel.get_visible_text()

    panel.expand_sections("3. Explore")
    panel.select_option("Colour by:", "Edge q*")
    assert find_node("edges").GetPolyData().GetNumberOfCells() == len(context.logic.model.edges)

    case = get_patient()
    node = load_segmentation({"liver": case.damaged})
    load_volume(case.scan, "CT")
    panel.expand_sections("Advanced", tab="Fix or finish")
    assert "Choose a segment first" in panel.get_visible_text()
    panel.select_option("Segmentation:", "patient")
    panel.select_option("Scan:", "CT")
    panel.select_option("Allow:", "Removals only")
    panel.click_button("Refine")
    panel.click_button("Apply")
    assert compute_overlap_fraction(read_voxels(node, "liver"), of=case.leak) < 0.5
    assert not (read_voxels(node, "liver") & ~case.damaged).any()
    panel.click_button("Undo")
    assert np.array_equal(read_voxels(node, "liver"), case.damaged)

    save_and_reopen(tmp_path)
    panel.wait_until()
    assert "from 7 cases, 300 points" in panel.get_visible_text()
    displayed_values = [
        panel.find_field(label, qt.QComboBox).currentText for label in ("Segmentation:", "Segment:", "Scan:", "Allow:")
    ]
    assert displayed_values == ["patient", "liver", "CT", "Removals only"]
    panel.click_button("Refine")
    assert panel.find_button("Apply").enabled


def test_models_and_cohorts_are_saved_opened_dropped_and_learned_again(panel, context, tmp_path):
    get_small_cohort().save(tmp_path / "mine.cohort")
    reader = ShapePrior.ShapePriorFileReader(SimpleNamespace(userMessages=lambda: messages))
    messages = slicer.vtkMRMLMessageCollection()
    assert reader.load({"fileName": str(tmp_path / "mine.cohort")})
    panel.expand_sections("1. Cases", "2. Build")
    panel.click_row("Case", "case 3", box=True)
    panel.click_button("Learn again")
    assert len(panel.get_table_rows("Case")) == 8
    panel.click_button("Save...", str(tmp_path / "seven.shapeprior"))
    panel.click_button("Save cohort...", str(tmp_path / "seven.cohort"))
    assert "case 3" not in sp.load_cohort(tmp_path / "seven.cohort").names
    learned_model = context.logic.model
    panel.select_option("Model:", "Liver")
    assert context.logic.model.organ_name == "liver"
    panel.select_option("Model:", "New model")
    assert context.logic.model is learned_model
    panel.select_option("Model:", "Remove New model from the scene")
    assert context.logic.model.organ_name == "liver" and not slicer.util.getNodesByClass("vtkMRMLTextNode")
    panel.click_button("Open...", str(tmp_path / "seven.shapeprior"))
    assert (
        panel.find_field("Model:", qt.QComboBox).currentText == "seven" and "from 7 cases" in panel.get_visible_text()
    )
    assert not reader.load({"fileName": str(tmp_path / "absent.shapeprior")})
    assert "absent.shapeprior" in messages.GetAllMessagesAsString()


def test_exploring_modes_samples_cases_and_picks(panel, context):
    model = context.logic.learn(get_small_cohort())
    panel.expand_sections("3. Explore")
    panel.enter_value("Mode 2:", "2.0")
    np.testing.assert_allclose(get_displayed_points(), model.pca.shape(np.array([0, 2.0])), atol=1e-3)
    panel.select_option("Random:", "Principal components")
    panel.click_button("Sample")
    np.testing.assert_allclose(get_displayed_points(), model.sample("pca", 0).points, atol=1e-3)
    panel.select_option("Case:", "case 2")
    assert find_node("surface").GetDisplayNode().GetActiveScalarName() == "Colour"
    panel.click_button("Pick a point")
    assert slicer.util.getNode("Interaction").GetCurrentInteractionMode() == slicer.vtkMRMLInteractionNode.Place
    find_node("probe").AddControlPoint(*model.mean[17] * [-1, -1, 1])
    panel.wait_until()
    assert f"Point 17: q* = {model.point_q[17]:.3f}" in panel.get_visible_text()
    panel.click_button("Pick a point")
    panel.click_button("Show mean")
    assert slicer.util.getNode("Interaction").GetCurrentInteractionMode() != slicer.vtkMRMLInteractionNode.Place
    panel.click_button("Hide")
    assert not slicer.util.getNodesByClass("vtkMRMLModelNode")


@pytest.mark.parametrize("interruption", ["cancel", "crash"])
def test_interrupted_build_leaves_scene_unchanged(panel, context, scene, tmp_path, interruption):
    add_cases(panel, tmp_path)
    before = scene.GetNumberOfNodes()
    panel.click_button("Build model", wait=False)
    panel.wait_until(lambda: any(bar.maximum for bar in panel.find_visible_widgets(qt.QProgressBar)))
    assert not panel.find_button("Build model").enabled
    if interruption == "cancel":
        panel.click_button("Cancel")
    else:
        os.kill(context.builder.process.processId(), signal.SIGKILL)
    panel.wait_until()
    assert ("Cancelled" if interruption == "cancel" else "worker process stopped") in panel.get_visible_text()
    assert scene.GetNumberOfNodes() == before and context.logic.cohort is None
    assert panel.find_button("Build model").enabled


def test_worker_start_failure_is_reported(panel, context, monkeypatch, tmp_path):
    context.builder.close()
    monkeypatch.setattr("sys.executable", str(tmp_path / "no python"))
    add_cases(panel, tmp_path)
    assert "worker process stopped" in panel.get_visible_text()


def test_a_build_survives_leaving_the_module_deleting_its_nodes_and_closing_the_scene(panel, context, scene):
    for number, liver in enumerate(get_small_livers()):
        load_volume(liver, f"liver {number}", labels=True)
    panel.expand_sections("1. Cases", "2. Build", "Advanced")
    panel.enter_value("Points:", 100)
    panel.click_button("Add scene")
    panel.click_button("Build model", wait=False)
    panel.module.exit()
    scene.Clear()
    panel.wait_until()
    panel.module.enter()
    panel.wait_until()
    assert "from 8 cases, 100 points" in panel.get_visible_text() and len(panel.get_table_rows("Case")) == 8


def test_the_samples_load_offline_and_can_be_refined(panel):
    panel.click_button("Try a sample")
    panel.click_button("Refine")
    assert {row[0].split()[0] for row in panel.get_table_rows("Correction")} == {"Add", "Remove"}
    application.sample_downloaders["Synthetic livers"](None)
    assert len(slicer.util.getNodesByClass("vtkMRMLLabelMapVolumeNode")) == 12


def test_selecting_another_segmentation_replaces_the_scan(panel, context):
    context.logic.load_sample_patient()
    load_segmentation({"liver": get_patient().truth})
    panel.wait_until()
    for segmentation, scan in ("patient", "None (shape alone)"), ("Liver in five slices", "Synthetic CT"):
        panel.select_option("Segmentation:", segmentation)
        assert panel.find_field("Scan:", qt.QComboBox).currentText == scan


def test_reopening_a_scene_keeps_the_scan_and_the_landmarks(panel, scene):
    assert scene.ReadFromMRB(str(Path(__file__).parents[1] / "scene/data/version-1.mrb"), True)
    panel.wait_until()
    assert [get_selected_node(role).GetName() for role in (SCAN_ROLE, LANDMARKS_ROLE)] == ["CT", "landmarks"]
    assert panel.find_field("Scan:", qt.QComboBox).currentText == "CT"


def test_stored_models_are_excluded_from_the_data_tree(panel, context, scene):
    attribute = slicer.vtkMRMLSubjectHierarchyConstants.GetSubjectHierarchyExcludeFromTreeAttributeName()
    assert scene.ReadFromMRB(str(Path(__file__).parents[1] / "scene/data/version-1.mrb"), True)
    assert scene.GetFirstNodeByName("Small liver").GetAttribute(attribute)
    report = scene.AddNewNodeByClass("vtkMRMLTextNode")
    context.logic.use_model(context.logic.model, "copy")
    assert scene.GetFirstNodeByName("copy").GetAttribute(attribute) and not report.GetAttribute(attribute)


def test_a_scene_saved_during_a_preview_reopens_without_its_hierarchy_item(panel, scene, tmp_path):
    create_temporary_node("vtkMRMLSegmentationNode", "preview").GetSegmentation().AddEmptySegment()
    save_and_reopen(tmp_path)
    assert not slicer.vtkMRMLSubjectHierarchyNode.ResolveSubjectHierarchy(scene).GetItemByName("preview")


def test_every_control_has_a_tooltip_and_fits_panel_width(panel):
    panel.expand_sections(*(section.text for section in panel.window.findChildren(ctk.ctkCollapsibleButton)))
    for kind in qt.QPushButton, qt.QCheckBox, qt.QComboBox, qt.QSpinBox, ctk.ctkSliderWidget, qt.QTableWidget:
        for control in panel.window.findChildren(kind):
            assert control.toolTip or control.parentWidget().toolTip, control
    for tab in "Fix or finish", "Check a directory", "Build and explore":
        panel.open_tab(tab)
        assert panel.window.minimumSizeHint.width() <= PANEL_WIDTH


def test_closed_panel_removes_its_observers(context, scene):
    node = load_segmentation({"liver": get_patient().truth})
    with open_panel():
        scene.AddNewNodeByClass("vtkMRMLModelNode")
        assert context.is_busy
    qt.QApplication.processEvents()
    node.GetSegmentation().AddEmptySegment()
    scene.AddNewNodeByClass("vtkMRMLModelNode")
    assert not context.is_busy


def test_advanced_build_settings_reach_the_model(panel, context):
    context.logic.cohort = get_small_cohort()
    context.schedule_refresh()
    panel.expand_sections("2. Build", "Advanced")
    panel.select_option("Choose q by:", "Akaike's criterion")
    panel.click_button("Ignore size")
    panel.click_button("Keep the training shapes in the model")
    panel.click_button("Learn again")
    model = context.logic.model
    assert not model.scaled and "ssc" in model.prior_names
    np.testing.assert_allclose(model.point_q, sp.learn(context.logic.cohort, scale=False, criterion="aic").point_q)


def test_prior_accept_and_sensitivity_settings_reach_the_fit(panel, context):
    node = load_segmentation({"liver": get_patient().damaged})
    panel.expand_sections("Advanced", tab="Fix or finish")
    panel.select_option("Segmentation:", "patient")
    panel.click_button("Refine")
    assert not panel.find_button("Apply").enabled
    panel.click_button("Tick the likely corrections too")
    assert panel.find_button("Apply").enabled
    panel.select_option("Accept:", "All likely corrections")
    panel.click_button("Refine")
    default = context.session.edit.proposal
    panel.select_option("Prior:", "Principal components")
    panel.enter_value("Sensitivity:", "0.00")
    panel.click_button("Refine")
    actual = context.session.edit.proposal
    expected = context.logic.propose_refinement(node, "liver", prior="pca", accept="likely").proposal
    np.testing.assert_allclose(actual.surface.points, expected.surface.points, atol=0.01)
    assert not np.allclose(actual.surface.points, default.surface.points, atol=0.01)
    assert default.changed and expected.changed and not actual.changed
