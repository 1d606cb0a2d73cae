"""The library's exports, loaded by Slicer's readers."""

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from scene_helpers import get_small_livers, write_cases

from ShapePriorLib.errors import ShapePriorError
from ShapePriorLib.geometry.grid import compute_dice


def test_exported_surface_overlaps_its_mask(logic, tmp_path):
    moved = sitk.DICOMOrient(get_small_livers()[0], "ASR")
    moved.SetOrigin(np.add(moved.GetOrigin(), (120, -80, 400)))
    directory = write_cases(tmp_path / "masks", [moved, *get_small_livers()[1:5]])
    logic.build(directory, points=300)
    (exported,) = (path for path in logic.export_cases(tmp_path / "out") if path.name == "patient1.vtp")

    mask = slicer.modules.volumes.logic().AddArchetypeVolume(str(directory / "patient1.nii.gz"), "mask", 1)
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    node.SetReferenceImageGeometryParameterFromVolumeNode(mask)
    model = slicer.modules.models.logic().AddModel(str(exported))
    slicer.vtkSlicerSegmentationsModuleLogic.ImportModelToSegmentationNode(model, node)
    filled = slicer.util.arrayFromSegmentBinaryLabelmap(node, node.GetSegmentation().GetNthSegmentID(0), mask)
    assert compute_dice(filled, slicer.util.arrayFromVolume(mask)) > 0.93


def test_exported_map_matches_displayed_map(logic, tmp_path):
    points = next(path for path in logic.export_maps(tmp_path) if path.name == "points.vtp")
    loaded = slicer.modules.models.logic().AddModel(str(points))
    expected = slicer.util.arrayFromModelPoints(logic.show_model())
    np.testing.assert_allclose(slicer.util.arrayFromModelPoints(loaded), expected, atol=1e-3)
    np.testing.assert_allclose(slicer.util.arrayFromModelPointData(loaded, "q"), logic.model.point_q, atol=1e-6)


def test_saving_and_exporting_leave_the_files_of_the_user_alone(logic, tmp_path):
    (tmp_path / "points.csv").write_text("the user's")
    with pytest.raises(ShapePriorError, match=r"points\.csv: exists, and was not written by"):
        logic.export_maps(tmp_path)
    with pytest.raises(ShapePriorError, match="another kind"):
        logic.save_model(tmp_path / "points.csv")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["the user's"]
    assert logic.export_maps(tmp_path, overwrite=True) == logic.export_maps(tmp_path)
