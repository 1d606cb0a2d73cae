"""Nodes are converted to the same LPS coordinates as SimpleITK reads from their files."""

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from scene_helpers import (
    add_linear_transform,
    add_nonlinear_transform,
    load_segmentation,
    load_volume,
    read_voxels,
    to_image,
)
from scipy.spatial.transform import Rotation

from ShapePriorLib.errors import ShapePriorError
from ShapePriorLib.geometry.grid import Grid, Region, Volume
from ShapePriorLib.worker.calls import run_in_process
from ShapePriorScene import cases
from ShapePriorScene.importing import add_segmentation, add_volume
from ShapePriorScene.reference_geometry import ReferenceGeometry
from ShapePriorScene.scans import get_scan_cache_key, read_volume
from ShapePriorScene.segments import SegmentLayers, TargetSegment, get_segmentation_version

SHAPE = 9, 11, 13
FULL_BOX = tuple(slice(0, n) for n in SHAPE)


def read_node(node, label):
    return run_in_process(cases.read_node(node, label))


def make_oblique_image(seed=0):
    """Return random values on a rotated, anisotropic grid, which is mirrored if `seed` is odd."""
    rng = np.random.default_rng(seed)
    image = sitk.GetImageFromArray(rng.integers(0, 100, SHAPE, np.int16))
    image.SetOrigin(rng.uniform(-99, 99, 3))
    image.SetSpacing(rng.uniform(0.5, 3, 3))
    image.SetDirection((Rotation.from_rotvec(rng.normal(size=3)).as_matrix() * [1, (-1) ** seed, 1]).ravel())
    return image


def make_box_mask(*box):
    mask = np.zeros(SHAPE, bool)
    mask[box] = True
    return mask


def get_nonzero_positions(volume):
    return volume.grid.to_world(np.argwhere(volume.voxels))


@pytest.mark.parametrize("seed", range(4))
def test_scan_values_match_file_at_same_positions(seed):
    expected = Volume.from_image(make_oblique_image(seed))
    actual = read_volume(load_volume(make_oblique_image(seed)))
    np.testing.assert_allclose(
        actual.interpolate_at(get_nonzero_positions(expected)), expected.voxels[expected.voxels > 0], atol=0.05
    )


@pytest.mark.parametrize("seed", range(4))
def test_segment_position_matches_file(seed):
    mask = make_box_mask(slice(2, 5), slice(1, 9), slice(6, 8))
    snapshot = read_node(load_segmentation({"organ": mask}, make_oblique_image(seed)), None)
    expected = get_nonzero_positions(Volume(mask, Grid.from_image(make_oblique_image(seed))))
    np.testing.assert_allclose(
        np.sort(get_nonzero_positions(snapshot.editable_region.to_volume(snapshot.grid)), 0),
        np.sort(expected, 0),
        atol=1e-3,
    )


def test_segments_in_shared_labelmap_are_read_separately():
    a, b = make_box_mask(slice(0, 3)), make_box_mask(slice(5, 8))
    node = load_segmentation({"a": a, "b": b}, make_oblique_image())
    assert node.GetSegmentation().GetNumberOfLayers() == 1
    layers = SegmentLayers(node, ReferenceGeometry.from_segmentation(node))
    assert np.array_equal(run_in_process(layers.read_region(["b"])).to_array(FULL_BOX), b)


def test_neighbour_is_locked_but_enclosing_segment_is_not():
    masks = {
        "organ": make_box_mask(slice(0, 3)),
        "beside": make_box_mask(slice(5, 8)),
        "body": make_box_mask(),
        "part": make_box_mask(3),
    }
    node = load_segmentation(masks, make_oblique_image())
    snapshot = run_in_process(
        TargetSegment(node, "organ", ("part",)).read_snapshot(ReferenceGeometry.from_segmentation(node))
    )
    assert np.array_equal(snapshot.locked_region.to_array(FULL_BOX), masks["beside"])
    assert np.array_equal(snapshot.fixed_region.to_array(FULL_BOX), masks["part"])


@pytest.mark.parametrize(
    "parent", [lambda: add_linear_transform(shift=(15, -7, 4)), lambda: add_nonlinear_transform((15, -7, 4))]
)
def test_scan_under_different_parent_is_read_at_world_position(parent):
    image, moved = make_oblique_image(), make_oblique_image()
    moved.SetOrigin(np.add(image.GetOrigin(), (15, -7, -4)))  # the opposite shift, in LPS
    scan, node = load_volume(moved), load_segmentation({"organ": make_box_mask(3)}, image)
    scan.SetAndObserveTransformNodeID(parent().GetID())
    inner = Volume.from_image(image).crop((slice(1, -1 + SHAPE[0]), slice(1, -1 + SHAPE[1]), slice(1, -1 + SHAPE[2])))
    actual = read_volume(scan, ReferenceGeometry.from_segmentation(node))
    np.testing.assert_allclose(
        actual.interpolate_at(get_nonzero_positions(inner)), inner.voxels[inner.voxels > 0], atol=1
    )


@pytest.mark.parametrize(
    "parent", [lambda: add_linear_transform(30, (5, 6, 7)), lambda: add_nonlinear_transform((5, 6, 7))]
)
def test_voxel_world_position_matches_slicer(parent):
    node = load_segmentation({"organ": make_box_mask(4, 5, 6)}, make_oblique_image())
    local = node.GetSegmentCenter("organ")
    node.SetAndObserveTransformNodeID(parent().GetID())
    geometry, world_position = ReferenceGeometry.from_segmentation(node), [0.0] * 3
    node.TransformPointToWorld(local, world_position)
    np.testing.assert_allclose(
        geometry.space.to_world(geometry.grid.to_world(np.array([4, 5, 6]))), world_position, atol=0.01
    )


def test_segment_without_reference_geometry_is_padded(scene):
    labels = load_volume(
        to_image(make_box_mask(slice(2, 7), slice(2, 7), slice(2, 7)), make_oblique_image()), labels=True
    )
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    slicer.vtkSlicerSegmentationsModuleLogic.ImportLabelmapToSegmentationNode(labels, node)
    snapshot = read_node(node, None)
    assert all(
        side.start > 0 and side.stop < n
        for side, n in zip(snapshot.editable_region.box, snapshot.grid.shape, strict=True)
    )


def test_library_volumes_round_trip_through_nodes():
    volume = Volume.from_image(make_oblique_image())
    scan = add_volume("scan", volume)
    np.testing.assert_allclose(read_volume(scan).grid.corners, volume.grid.corners, atol=1e-6)
    node = add_segmentation("made", scan, "organ", Region.from_mask(make_box_mask(slice(2, 4), 3)))
    assert np.array_equal(
        read_voxels(node, node.GetSegmentation().GetNthSegmentID(0), SHAPE), make_box_mask(slice(2, 4), 3)
    )


def test_versions_change_with_scan_or_parent_transform():
    scan, node = load_volume(make_oblique_image()), load_segmentation({"organ": make_box_mask(3)}, make_oblique_image())
    versions = [(get_segmentation_version(node), get_scan_cache_key(scan, ReferenceGeometry.from_segmentation(node)))]
    for change in (
        node.CreateClosedSurfaceRepresentation,
        lambda: slicer.util.arrayFromVolumeModified(scan),
        lambda: node.SetAndObserveTransformNodeID(add_linear_transform(10).GetID()),
    ):
        change()
        versions.append(
            (get_segmentation_version(node), get_scan_cache_key(scan, ReferenceGeometry.from_segmentation(node)))
        )
    assert versions[1] == versions[0]
    assert versions[2][1] != versions[1][1]
    assert versions[3][0] != versions[2][0]


def test_labels_of_a_node_are_chosen_by_name_or_number():
    a, b = make_box_mask(slice(0, 3)), make_box_mask(slice(5, 7))
    node = load_segmentation({"Liver": a, "Tumour": b}, make_oblique_image())
    labels = load_volume(to_image(a + 2 * b, make_oblique_image()), labels=True)
    assert (
        read_node(node, "liver, tumour").editable_region.voxel_count
        == read_node(labels, "1,2").editable_region.voxel_count
        == (a | b).sum()
    )
    assert read_node(labels, 2).editable_region.voxel_count == b.sum()
    with pytest.raises(ShapePriorError, match="patient: contains Liver, Tumour"):
        read_node(node, None)
