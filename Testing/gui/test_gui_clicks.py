"""Steering a preview with clicks, and segmenting the scan, in the effect and in the panel."""

import numpy as np
import pytest
import slicer
from fakes.gui_driver import open_effect
from scene_helpers import (
    add_linear_transform,
    compute_overlap_fraction,
    find_voxel,
    get_patient,
    get_segmenting_model,
    load_segmentation,
    load_volume,
    read_voxels,
    to_world_ras,
)
from scipy import ndimage

from ShapePriorLib.geometry.grid import compute_dice


@pytest.fixture
def view(scene):
    node = scene.AddNewNodeByClass("vtkMRMLSliceNode")
    node.SetOrientationToCoronal()
    return node


def find_exterior_voxel():
    """Return a voxel that is two voxels outside the liver, far from its leak."""
    case = get_patient()
    shell = ndimage.binary_dilation(case.truth, iterations=3) & ~ndimage.binary_dilation(case.truth, iterations=2)
    return np.unravel_index((shell * ndimage.distance_transform_edt(~case.leak & ~case.gap)).argmax(), shell.shape)


def get_click_labels():
    nodes = [node for node in slicer.util.getNodesByClass("vtkMRMLMarkupsNode") if node.GetHideFromEditors()]
    return [node.GetNthControlPointLabel(n) for node in nodes for n in range(node.GetNumberOfControlPoints())]


def test_clicks_steer_a_refinement_under_a_parent_transform_and_are_undone_one_by_one(context, view):
    case, parent = get_patient(), add_linear_transform(5, (15, -20, 10))
    node, scan = load_segmentation({"liver": case.truth}), load_volume(case.scan)
    for child in node, scan:
        child.SetAndObserveTransformNodeID(parent.GetID())
    added, removed = find_exterior_voxel(), find_voxel(case.gap)
    with open_effect(node, "liver", scan) as driver:
        assert not driver.editor.click_in_view(view, to_world_ras(added, parent))  # There is no preview yet.
        driver.click_button("Refine")
        assert not driver.editor.click_in_view(view, to_world_ras(added, parent), shift=True)
        assert driver.editor.click_in_view(view, to_world_ras(added, parent))
        driver.wait_until()
        first_volume = context.session.edit.proposal.volume_after_ml

        driver.click_button("Outside")
        driver.editor.click_in_view(view, to_world_ras(removed, parent))
        driver.wait_until()
        assert read_voxels(context.logic.preview.node, "remove")[removed] and get_click_labels() == ["in", "out"]
        driver.click_button("Undo click")
        assert context.session.edit.proposal.volume_after_ml == first_volume and get_click_labels() == ["in"]

        driver.click_button("Apply")
        assert read_voxels(node, "liver")[added] and read_voxels(node, "liver")[removed] and not get_click_labels()


def test_a_rejected_correction_stays_rejected_and_a_stray_click_is_ignored(view):
    case = get_patient()
    node = load_segmentation({"liver": case.damaged})
    with open_effect(node, "liver", load_volume(case.scan)) as driver:
        driver.click_button("Refine")
        driver.click_row("Correction", "Remove", box=True)
        driver.editor.click_in_view(view, to_world_ras(find_exterior_voxel()))
        driver.wait_until()
        driver.editor.click_in_view(view, (0, 0, 5000))
        driver.wait_until()
        assert "The click was ignored" in driver.get_visible_text() and get_click_labels() == ["in"]
        driver.click_button("Apply")
    liver = read_voxels(node, "liver")
    assert liver[find_exterior_voxel()] and compute_overlap_fraction(liver, of=case.leak) > 0.9


@pytest.mark.parametrize("is_bundled", [True, False])
def test_an_empty_segment_is_segmented_steered_and_applied_as_one_undo_step(context, view, is_bundled):
    case, removed = get_patient(), find_voxel(get_patient().gap)
    context.logic.use_model(None if is_bundled else get_segmenting_model())
    node = load_segmentation({"liver": np.zeros_like(case.truth)})
    with open_effect(node, "liver", load_volume(case.scan)) as driver:
        assert not driver.find_button("Refine").enabled
        driver.click_button("Segment the scan")
        assert "Estimated" in driver.get_visible_text() and not read_voxels(node, "liver").any()
        assert read_voxels(context.logic.preview.node, "add")[removed]
        driver.click_button("Outside")
        driver.editor.click_in_view(view, to_world_ras(removed))
        driver.wait_until()
        assert not read_voxels(context.logic.preview.node, "add")[removed]
        driver.click_button("Undo click")
        assert read_voxels(context.logic.preview.node, "add")[removed]
        driver.editor.click_in_view(view, to_world_ras(removed))
        driver.wait_until()
        driver.click_button("Apply")
        assert compute_dice(read_voxels(node, "liver"), case.truth) > 0.8 and not read_voxels(node, "liver")[removed]
        assert driver.find_button("Refine").enabled
        driver.editor.logic.Undo()
        assert not read_voxels(node, "liver").any() and not driver.editor.logic.CanUndo()


def test_the_panel_takes_clicks_in_place_mode_and_keeps_them_when_completing_again(panel, scene):
    node, added = load_segmentation({"liver": get_patient().slices}), find_exterior_voxel()
    application = slicer.modules.markups.logic().GetApplicationLogic()
    interaction = application.GetInteractionNode()
    panel.wait_until()
    panel.select_option("Segmentation:", "patient")
    panel.click_button("Complete")
    assert interaction.GetCurrentInteractionMode() == interaction.ViewTransform
    panel.click_button("Inside")
    scene.GetNodeByID(application.GetSelectionNode().GetActivePlaceNodeID()).AddControlPoint(to_world_ras(added))
    panel.wait_until()
    assert panel.find_button("Inside").checked and interaction.GetCurrentInteractionMode() == interaction.Place
    interaction.SwitchToViewTransformMode()  # As a right click does.
    panel.wait_until()
    assert not panel.find_button("Inside").checked

    panel.click_button("Outside")
    assert interaction.GetCurrentInteractionMode() == interaction.Place
    panel.click_button("Complete")
    panel.click_button("Apply")
    assert read_voxels(node, "liver")[added] and not slicer.util.getNodesByClass("vtkMRMLMarkupsNode")
    assert interaction.GetCurrentInteractionMode() == interaction.ViewTransform
