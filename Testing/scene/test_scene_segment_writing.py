"""Writing a region into a label map that several segments share."""

import numpy as np
import pytest
import slicer
from scene_helpers import get_patient, load_segmentation, read_voxels

from ShapePriorLib.geometry.grid import Region
from ShapePriorLib.worker import snapshot
from ShapePriorLib.worker.calls import run_in_process
from ShapePriorScene.reference_geometry import ReferenceGeometry
from ShapePriorScene.segment_writing import SegmentChange, prepare_change

LIVER, SPLEEN = np.s_[10:20, 10:20, 10:20], np.s_[10:20, 20:25, 10:20]


def create_mask(box):
    mask = np.zeros_like(get_patient().truth)
    mask[box] = True
    return mask


@pytest.mark.parametrize("has_surface", [False, True])
@pytest.mark.parametrize("kind", ["add", "remove"])
@pytest.mark.parametrize("box", [np.s_[2:14, 3:15, 12:30], np.s_[12:14, 15:23, 12:16]], ids=["outward", "neighbour"])
def test_change_is_exact_and_undoable_and_leaves_the_neighbour(monkeypatch, kind, box, has_surface):
    monkeypatch.setattr(snapshot, "SLAB_VOXEL_COUNT", 1000)
    liver, spleen, region = map(create_mask, (LIVER, SPLEEN, box))
    node = load_segmentation({"spleen": spleen, "liver": liver})
    segmentation, history = node.GetSegmentation(), slicer.vtkSegmentationHistory()
    assert segmentation.GetNumberOfLayers() == 1
    if has_surface:
        node.CreateClosedSurfaceRepresentation()
    history.SetSegmentation(segmentation)
    history.SaveState()
    geometry = ReferenceGeometry.from_segmentation(node, "liver")
    run_in_process(prepare_change(node, geometry, SegmentChange("liver", kind, Region.from_mask(region))))()
    assert np.array_equal(read_voxels(node, "liver"), liver | region if kind == "add" else liver & ~region)
    assert np.array_equal(read_voxels(node, "spleen"), spleen)
    assert segmentation.ContainsRepresentation("Closed surface") == has_surface
    logic = slicer.vtkSlicerSegmentationsModuleLogic
    assert logic.GetSegmentStatus(segmentation.GetSegment("liver")) == logic.InProgress
    history.RestorePreviousState()
    assert np.array_equal(read_voxels(node, "liver"), liver)
