"""Refining and completing segments of a real segmentation node."""

from itertools import product

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from scene_helpers import (
    add_linear_transform,
    add_nonlinear_transform,
    compute_overlap_fraction,
    get_patient,
    get_small_cohort,
    load_segmentation,
    load_volume,
    read_voxels,
    save_and_reopen,
    to_image,
)
from scipy import ndimage

import ShapePriorLib as sp
from ShapePriorLib.geometry.grid import compute_dice, find_bounding_box
from ShapePriorLib.geometry.rasterising import rasterise_surface
from ShapePriorLib.io.tables.landmarks import Landmarks
from ShapePriorScene.markups import get_points_version
from ShapePriorScene.reference_geometry import ReferenceGeometry


def make_inscribed_ball(mask, radius=2):
    depth = ndimage.distance_transform_edt(mask)
    return mask & (ndimage.distance_transform_edt(np.arange(mask.size).reshape(mask.shape) != depth.argmax()) <= radius)


def test_refining_node_matches_library_and_can_be_undone(logic):
    case = get_patient()
    node = load_segmentation({"liver": case.damaged})
    edit = logic.refine(node, "liver", load_volume(case.scan))
    refined = read_voxels(node, "liver")
    assert compute_overlap_fraction(refined, of=case.leak) < 0.4
    assert compute_overlap_fraction(refined, of=case.gap) > 0.6
    expected = sp.load("liver").refine(to_image(case.damaged), case.scan).mask
    assert compute_dice(refined, sitk.GetArrayFromImage(expected)) > 0.999
    assert edit.proposal.volume_after_ml == pytest.approx(refined.sum() * 0.064)
    logic.undo()
    assert np.array_equal(read_voxels(node, "liver"), case.damaged)
    assert not logic.can_undo


@pytest.mark.parametrize("missing_slice_count", [0, 6])
def test_a_cropped_geometry_grows_only_for_a_part_that_is_added_beyond_it(logic, missing_slice_count):
    case = get_patient()
    voxels = case.truth.copy()
    voxels[find_bounding_box(voxels)[0].stop - missing_slice_count :] = False
    box = find_bounding_box(voxels)
    node = load_segmentation({"liver": voxels[box]}, case.mask[box[::-1]])
    edit = logic.refine(node, "liver", load_volume(case.scan))
    geometry = ReferenceGeometry.from_segmentation(node)
    assert (geometry.grid.shape != voxels[box].shape) == bool(missing_slice_count)
    stored = geometry.resample_image(node.GetBinaryLabelmapInternalRepresentation("liver"))
    labels = geometry.read_labels(stored).extract_region([1])
    count = labels.to_array(tuple(slice(0, size) for size in geometry.grid.shape)).sum()
    assert 0.064 * count == pytest.approx(edit.proposal.volume_after_ml)
    assert case.truth.sum() - count <= 0.2 * (case.truth.sum() - voxels.sum())


@pytest.mark.parametrize(
    "parent", [lambda: add_linear_transform(8, (15, 0, -9)), lambda: add_nonlinear_transform((15, 0, -9))]
)
def test_parent_transform_does_not_shift_corrections(logic, parent):
    case = get_patient()
    node = load_segmentation({"liver": case.damaged})
    node.SetAndObserveTransformNodeID(parent().GetID())
    edit = logic.refine(node, "liver", accept="likely")
    full_box = tuple(slice(0, n) for n in case.truth.shape)
    added, removed = (edit.proposal.merge_regions(kind).to_array(full_box) for kind in ("add", "remove"))
    assert np.array_equal(read_voxels(node, "liver"), case.damaged & ~removed | added)
    assert compute_overlap_fraction(removed, of=case.leak) > 0.5


@pytest.mark.parametrize("overwrite", [False, True])
def test_overwrite_changes_neighbours_but_never_parts(logic, overwrite):
    case = get_patient()
    tumour, vessel = make_inscribed_ball(case.damaged & case.truth), make_inscribed_ball(case.gap)
    masks = {"liver": case.damaged & ~tumour, "tumour": tumour, "vessel": vessel, "body": np.ones_like(tumour)}
    node = load_segmentation(masks)
    logic.refine(node, "liver", parts=["Tumour"], overwrite=overwrite, accept="likely")
    liver = read_voxels(node, "liver")
    assert compute_overlap_fraction(liver, of=case.gap) > 0.5
    assert np.array_equal(read_voxels(node, "tumour"), tumour) and not (liver & tumour).any()
    assert read_voxels(node, "body").all()
    assert np.array_equal(read_voxels(node, "vessel"), vessel & ~liver)
    assert (liver & vessel).any() == overwrite
    logic.undo()
    assert all(np.array_equal(read_voxels(node, key), mask) for key, mask in masks.items())


def test_only_the_chosen_corrections_are_applied(logic):
    case = get_patient()
    node = load_segmentation({"liver": case.damaged})
    edit = logic.propose_refinement(node, "liver", accept="likely")
    assert np.array_equal(read_voxels(node, "liver"), case.damaged)
    logic.apply(edit.choosing([n for n, c in enumerate(edit.proposal.corrections) if c.kind == "remove"]))
    assert compute_overlap_fraction(read_voxels(node, "liver"), of=case.leak) < 0.5
    assert not (read_voxels(node, "liver") & ~case.damaged).any()


def test_undo_reverts_one_edit_at_a_time(logic):
    node = load_segmentation({"liver": get_patient().damaged})
    states = []
    for allow in "add", "remove":
        states.append(read_voxels(node, "liver"))
        assert logic.refine(node, "liver", allow=allow, accept="likely").proposal.changed
    for expected in reversed(states):
        logic.undo()
        assert np.array_equal(read_voxels(node, "liver"), expected)
    assert not logic.can_undo


def test_stale_edit_and_undo_are_rejected_after_changes(logic):
    node = load_segmentation({"liver": get_patient().damaged})
    edit = logic.refine(node, "liver", accept="likely")
    with pytest.raises(sp.ShapePriorError, match="changed since"):
        logic.apply(edit)
    slicer.util.arrayFromSegmentInternalBinaryLabelmap(node, "liver").flat[0] = 1
    node.GetBinaryLabelmapInternalRepresentation("liver").Modified()
    with pytest.raises(sp.ShapePriorError, match="edited since"):
        logic.undo()


def test_applying_stops_if_the_segmentation_changes_between_its_steps(logic):
    node = load_segmentation({"liver": get_patient().damaged})
    job = logic.apply.job(logic.propose_refinement(node, "liver", accept="likely"))
    next(job)
    node.GetBinaryLabelmapInternalRepresentation("liver").Modified()
    with pytest.raises(sp.ShapePriorError, match="changed since"):
        list(job)
    assert np.array_equal(read_voxels(node, "liver"), get_patient().damaged)


def test_completing_keeps_the_painted_slices(logic):
    case = get_patient()
    node = load_segmentation({"liver": case.slices, "unpainted": np.zeros_like(case.slices)})
    logic.complete(node, "liver")
    completed, painted = read_voxels(node, "liver"), case.slices.any(axis=(1, 2))
    assert compute_dice(completed, case.truth) > 0.85
    assert np.array_equal(completed[painted], case.slices[painted])
    logic.undo()
    assert np.array_equal(read_voxels(node, "liver"), case.slices)


def test_preview_nodes_are_not_saved_with_scene(logic, scene, tmp_path):
    node = load_segmentation({"liver": get_patient().damaged})
    edit = logic.propose_refinement(node, "liver", accept="likely")
    before = scene.GetNumberOfNodes()
    logic.preview.show(edit)
    logic.preview.hide()
    assert scene.GetNumberOfNodes() == before
    logic.preview.show(edit)
    assert compute_overlap_fraction(read_voxels(logic.preview.node, "remove"), of=get_patient().leak) > 0.5
    assert len(slicer.util.getNodesByClass("vtkMRMLModelNode")) >= 3
    save_and_reopen(tmp_path)
    (reopened,) = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    assert reopened.GetDisplayNode().GetOpacity3D() == 1
    assert not slicer.util.getNodesByClass("vtkMRMLModelNode") + slicer.util.getNodesByClass("vtkMRMLModelDisplayNode")


def test_removal_envelope_encloses_its_voxels_tightly(logic):
    proposal = logic.propose_refinement(
        load_segmentation({"liver": get_patient().damaged}), "liver", accept="likely"
    ).proposal
    removed = proposal.merge_regions("remove").to_array(tuple(slice(0, n) for n in proposal.grid.shape))
    envelope_mask = rasterise_surface(proposal.build_envelope("remove"), proposal.grid)
    assert compute_overlap_fraction(envelope_mask, of=removed) > 0.98
    assert compute_overlap_fraction(ndimage.binary_dilation(removed, iterations=2), of=envelope_mask) > 0.98


def test_segments_finer_than_the_reference_geometry_are_not_resampled(logic):
    case = get_patient()
    tumour = make_inscribed_ball(case.damaged & case.truth)
    node = load_segmentation({"liver": case.damaged & ~tumour, "tumour": tumour})
    node.SetReferenceImageGeometryParameterFromVolumeNode(load_volume(sitk.BinShrink(case.scan, [2, 2, 3])))
    logic.refine(node, "liver", parts="tumour", allow="remove", accept="likely")
    assert np.array_equal(read_voxels(node, "tumour"), tumour)
    assert compute_overlap_fraction(read_voxels(node, "liver"), of=case.leak) < 0.5
    assert not (read_voxels(node, "liver") & ~case.damaged).any()


def test_empty_or_missing_segment_is_named_in_error(logic):
    node = load_segmentation({"liver": np.zeros_like(get_patient().truth)})
    with pytest.raises(sp.ShapePriorError, match="liver is empty"):
        logic.refine(node, "liver")
    with pytest.raises(sp.ShapePriorError, match=r"0 segments called spleen.*liver"):
        logic.refine(node, "spleen")


def test_a_model_normalised_by_landmarks_takes_them_from_a_point_list_in_the_world(logic, scene):
    cohort, names = get_small_cohort(), tuple("abcdefgh")
    corners = np.array(list(product([-160.0, 160.0], repeat=3)))
    logic.use_model(sp.learn(sp.normalise(cohort, dict.fromkeys(cohort.names, Landmarks("box", names, corners)))))
    node, parent = load_segmentation({"liver": get_patient().truth}), add_linear_transform(shift=(400, 0, 0))
    with pytest.raises(sp.ShapePriorError, match="point list with these names: a, b"):
        logic.refine(node, "liver")
    points = scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    for name, corner in zip(names, corners, strict=True):
        points.AddControlPoint(*corner * [-1, -1, 1], name)
    for child in node, points:
        child.SetAndObserveTransformNodeID(parent.GetID())
    proposal = logic.propose_refinement(node, "liver", landmarks=points).proposal
    assert compute_dice(rasterise_surface(proposal.surface, proposal.grid), get_patient().truth) > 0.8
    before = get_points_version(points)
    points.SetAndObserveTransformNodeID(None)
    assert get_points_version(points) != before
    with pytest.raises(sp.ShapePriorError, match="landmarks"):
        logic.refine(node, "liver", landmarks=points)
