"""Steering fits with points, and segmenting a scan into an empty segment."""

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from scene_helpers import (
    add_linear_transform,
    add_nonlinear_transform,
    find_voxel,
    get_patient,
    get_segmenting_model,
    load_segmentation,
    load_volume,
    read_voxels,
    to_world_ras,
)
from scipy import ndimage

from ShapePriorLib import ShapePriorError
from ShapePriorLib.geometry.grid import compute_dice
from ShapePriorScene.clicks import ClickList
from ShapePriorScene.segments import TargetSegment


@pytest.fixture
def scan(logic):
    logic.use_model(get_segmenting_model())
    return load_volume(get_patient().scan)


def find_boundary_voxels(mask):
    """Return a voxel just outside `mask`, and a distant one just inside it."""
    return tuple(np.argwhere(ndimage.binary_dilation(mask) & ~mask)[-1]), tuple(np.argwhere(mask)[0])


@pytest.mark.parametrize(
    "add_parent", [lambda: add_linear_transform(8, (15, -7, 4)), lambda: add_nonlinear_transform((15, -7, 4))]
)
def test_world_positions_and_point_lists_are_obeyed_under_a_parent_transform(logic, scene, add_parent):
    node, parent = load_segmentation({"liver": get_patient().truth}), add_parent()
    node.SetAndObserveTransformNodeID(parent.GetID())
    added, removed = find_boundary_voxels(get_patient().truth)
    points = scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    points.AddControlPoint(to_world_ras(removed, parent))
    logic.refine(node, "liver", inside=[to_world_ras(added, parent)], outside=points)
    assert read_voxels(node, "liver")[added] and not read_voxels(node, "liver")[removed]


@pytest.mark.parametrize(
    ("points", "message"),
    [([(1, 2, 9000)], r"RAS \(1, 2, 9000\) is not in the image"), ([(1, 2)], "outside must be a list of points of 3")],
)
def test_an_invalid_point_is_named(logic, points, message):
    with pytest.raises(ShapePriorError, match=message):
        logic.propose_completion(load_segmentation({"liver": get_patient().slices}), "liver", outside=points)


def test_clicks_move_with_the_segmentation_and_leave_the_active_point_list(scene):
    active_list = scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    node = load_segmentation({"liver": get_patient().truth})
    node.SetAndObserveTransformNodeID(add_linear_transform(0, (10, 0, 0)).GetID())
    clicks = ClickList(node)
    clicks.append_click((11, 2, 3), is_inside=False)
    node.SetAndObserveTransformNodeID(add_linear_transform(0, (0, 20, 0)).GetID())
    clicks.update_display()
    assert clicks.get_options() == {"inside": (), "outside": ((1, 22, 3),)}
    assert tuple(clicks.node.GetNthControlPointPositionWorld(0)) == (1, 22, 3)
    assert slicer.modules.markups.logic().GetActiveListID() == active_list.GetID()


@pytest.mark.parametrize("overwrite", [False, True])
def test_segmenting_stops_at_neighbours_but_not_at_an_enclosing_segment(logic, scan, overwrite):
    case = get_patient()
    masks = {"liver": np.zeros_like(case.truth), "tumour": case.gap, "body": np.ones_like(case.truth)}
    node = load_segmentation(masks)
    edit = logic.apply(logic.propose_segmentation(node, "liver", scan, overwrite=overwrite))
    liver, tumour, body = (read_voxels(node, name) for name in masks)
    assert compute_dice(liver, case.truth if overwrite else case.truth & ~case.gap) > 0.85
    assert body.all() and np.array_equal(tumour, case.gap & ~liver) and (liver & case.gap).any() == overwrite
    assert any("in other segments" in note for note in edit.proposal.notes) != overwrite
    assert edit.proposal.volume_after_ml == pytest.approx(liver.sum() * 0.064)
    with pytest.raises(ShapePriorError, match="liver is not empty"):
        logic.propose_segmentation(node, "liver", scan)
    logic.undo()
    assert TargetSegment(node, "liver").is_empty and not TargetSegment(node, "tumour").is_empty


def test_segmenting_fills_a_segment_on_another_grid_or_without_one(logic, scan, scene):
    fine_mask = sitk.Flip(sitk.Expand(get_patient().mask, [2, 2, 1], sitk.sitkNearestNeighbor), [True, True, False])
    expected = sitk.GetArrayFromImage(fine_mask) > 0
    fine_node = load_segmentation({"liver": np.zeros_like(expected)}, fine_mask)
    new_node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    new_node.GetSegmentation().AddEmptySegment("liver")
    for node, truth in (fine_node, expected), (new_node, get_patient().truth):
        logic.apply(logic.propose_segmentation(node, "liver", scan))
        assert compute_dice(read_voxels(node, "liver", truth.shape), truth) > 0.85


def test_a_new_segmentation_obeys_points_and_states_its_volume(logic, scan):
    index = find_voxel(get_patient().gap)
    node = logic.segment(scan, outside=[to_world_ras(index)])
    liver = read_voxels(node, node.GetSegmentation().GetNthSegmentID(0))
    assert not liver[index] and compute_dice(liver, get_patient().truth) > 0.8
    assert f"Estimated {liver.sum() * 0.064:,.0f} mL" in node.GetDescription()
