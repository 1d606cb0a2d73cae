"""Compatibility of the library's files with Slicer's readers and writers."""

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from saving import make_asymmetric_mask, make_segmentation, save_image
from scene_helpers import read_voxels
from vtkmodules.util.numpy_support import vtk_to_numpy

from ShapePriorLib.geometry.grid import Region
from ShapePriorLib.io.cases.labels import read_segment
from ShapePriorLib.io.images.files import write_image
from ShapePriorLib.io.tables.landmarks import read_landmarks
from ShapePriorLib.model.exports import export_maps
from ShapePriorLib.progress import ignore_progress
from ShapePriorLib.worker.case_files import read_label_file
from ShapePriorScene.importing import add_label_file


def load_segmentation(path, name):
    return add_label_file(name, read_label_file(path, progress=ignore_progress))


def add_storage_node(node, path):
    storage = node.CreateDefaultStorageNode() if path.suffix != ".fcsv" else slicer.vtkMRMLMarkupsFiducialStorageNode()
    slicer.mrmlScene.AddNode(storage).SetFileName(str(path))
    return storage


def test_exported_maps_load_at_correct_position(liver, scene, tmp_path):
    points, edges = (scene.AddNewNodeByClass("vtkMRMLModelNode") for _ in range(2))
    for node, path in zip((points, edges), export_maps(liver, tmp_path), strict=False):
        assert add_storage_node(node, path).ReadData(node)
        np.testing.assert_allclose(slicer.util.arrayFromModelPoints(node), liver.mean * [-1, -1, 1], atol=1e-4)
    np.testing.assert_allclose(vtk_to_numpy(points.GetMesh().GetPointData().GetArray("q")), liver.point_q, rtol=1e-6)
    np.testing.assert_allclose(vtk_to_numpy(edges.GetMesh().GetCellData().GetArray("q")), liver.edge_q, rtol=1e-6)


def test_a_segmentation_in_centimetres_is_loaded_in_millimetres(tmp_path):
    write_image(make_asymmetric_mask(), tmp_path / "mm.nrrd")
    write_image(make_asymmetric_mask(), tmp_path / "cm.nrrd", length_unit="cm")
    expected, actual = np.zeros((2, 6))
    load_segmentation(str(tmp_path / "mm.nrrd"), "mm").GetRASBounds(expected)
    load_segmentation(str(tmp_path / "cm.nrrd"), "cm").GetRASBounds(actual)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_slicer_reads_edits_to_its_layered_segmentation(tmp_path):
    image = make_asymmetric_mask()
    organ_mask = sitk.GetArrayFromImage(image) != 0
    x = np.indices(organ_mask.shape)[2]
    border_mask = (x < 9) | (x == 25)  # Slicer crops the file to its segments
    segments = [("Liver", 0, 1, organ_mask), ("Région", 1, 1, border_mask)]
    load = slicer.modules.segmentations.logic().LoadSegmentationFromFile
    node = load(str(save_image(make_segmentation(image, segments), tmp_path / "ours.seg.nrrd")))
    assert add_storage_node(node, tmp_path / "slicers.seg.nrrd").WriteData(node)

    segment = read_segment(tmp_path / "slicers.seg.nrrd", "liver")
    segment.save_image(segment.apply_edits([Region.from_mask(x > 22)], []), tmp_path / "edited.seg.nrrd")
    edited = load(str(tmp_path / "edited.seg.nrrd"))
    for index, expected in enumerate((organ_mask | (x > 22), border_mask)):
        before, after = (
            segmentation_node.GetSegmentation().GetNthSegment(index) for segmentation_node in (node, edited)
        )
        voxels = vtk_to_numpy(after.GetRepresentation("Binary labelmap").GetPointData().GetScalars())
        assert np.sum(voxels == after.GetLabelValue()) == expected.sum()
        assert (after.GetName(), after.GetColor()) == (segments[index][0], before.GetColor())
        assert after.GetTerminology() == before.GetTerminology() != ""


def test_a_layered_file_opens_as_slicers_reader_opens_it(tmp_path):
    image = make_asymmetric_mask()
    organ_mask = sitk.GetArrayFromImage(image) != 0
    x = np.indices(organ_mask.shape)[2]
    segments = [("Liver", 0, 2, organ_mask), ("Rib", 0, 5, ~organ_mask & (x == 25)), ("Région", 1, 1, x < 9)]
    path = str(save_image(make_segmentation(image, segments), tmp_path / "layers.seg.nrrd"))
    expected, actual = slicer.modules.segmentations.logic().LoadSegmentationFromFile(path), load_segmentation(path, "a")
    assert actual.GetSegmentation().GetSegmentIDs() == expected.GetSegmentation().GetSegmentIDs()
    for segment_id, (*_, mask) in zip(expected.GetSegmentation().GetSegmentIDs(), segments, strict=True):
        first, second = (node.GetSegmentation().GetSegment(segment_id) for node in (expected, actual))
        assert all(
            getattr(first, name)() == getattr(second, name)() for name in ("GetName", "GetColor", "GetTerminology")
        )
        assert np.array_equal(read_voxels(actual, segment_id, mask.shape), mask)
        np.testing.assert_allclose(*(node.GetSegmentCenterRAS(segment_id) for node in (expected, actual)), atol=1e-3)


@pytest.mark.parametrize("name", ["a.mrk.json", "a.fcsv"])
@pytest.mark.parametrize("system", ["RAS", "LPS"])
def test_landmarks_saved_by_slicer_are_read_as_lps(name, system, scene, tmp_path):
    node = scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    for label in 'dome, "top"', "not yet":
        node.AddControlPoint([1.5, 2, 3], label)
    node.UnsetNthControlPointPosition(1)
    storage = add_storage_node(node, tmp_path / name)
    storage.SetCoordinateSystem(storage.GetCoordinateSystemFromString(system))
    assert storage.WriteData(node)
    landmarks = read_landmarks(tmp_path / name)
    assert landmarks.labels == ('dome, "top"', "not yet")
    np.testing.assert_array_equal(landmarks.points, [[-1.5, -2, 3], [np.nan] * 3])
