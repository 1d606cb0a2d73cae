"""Synthetic patients for scene tests. They are loaded by Slicer's own readers, so that its RAS convention is tested."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import SimpleITK as sitk
import slicer
import vtk
from scipy import ndimage
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy

import ShapePriorLib as sp
from ShapePriorLib import synthetic
from ShapePriorLib.building.appearance import training


@cache
def get_patient():
    """Return a coarse synthetic liver with large errors. Its boolean arrays are on the grid of the image `mask`."""
    mask = synthetic.generate_mask(sp.load("liver"), 3, spacing=4)
    truth, with_leak, with_gap, slices = (
        sitk.GetArrayFromImage(image) > 0
        for image in (mask, synthetic.add_leak(mask), synthetic.add_gap(mask), synthetic.keep_slices(mask))
    )
    leak, gap = with_leak & ~truth, truth & ~with_gap
    scan = synthetic.generate_scan(mask)
    return SimpleNamespace(
        mask=mask, scan=scan, truth=truth, leak=leak, gap=gap, damaged=with_gap | leak, slices=slices
    )


def to_image(voxels, like=None):
    image = sitk.GetImageFromArray(voxels.astype(np.uint8))
    image.CopyInformation(like or get_patient().mask)
    return image


def load_volume(image, name="scan", *, labels=False):
    with TemporaryDirectory() as directory:
        sitk.WriteImage(image, path := str(Path(directory, "volume.nrrd")))
        return slicer.modules.volumes.logic().AddArchetypeVolume(path, name, int(labels))


def load_segmentation(segments, like=None, name="patient"):
    """Add a segmentation with a segment for each mask in `segments`, with its key as both name and ID."""
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", name)
    node.CreateDefaultDisplayNodes()
    for segment_id, mask in segments.items():
        volume = load_volume(to_image(mask, like), labels=True)
        node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
        labelmap = slicer.vtkSlicerSegmentationsModuleLogic.CreateOrientedImageDataFromVolumeNode(volume)
        labelmap.UnRegister(None)
        node.AddSegmentFromBinaryLabelmapRepresentation(labelmap, segment_id, [0.87, 0.51, 0.4], segment_id)
        slicer.mrmlScene.RemoveNode(volume)
    node.GetSegmentation().CollapseBinaryLabelmaps(False)
    return node


def read_voxels(node, segment_id, shape=None):
    """Return a segment as a boolean array on the grid that it was loaded on, without resampling."""
    labelmap, mask = slicer.vtkOrientedImageData(), np.zeros(shape or get_patient().truth.shape, bool)
    node.GetBinaryLabelmapRepresentation(segment_id, labelmap)
    if not labelmap.IsEmpty():
        box = tuple(slice(low, high + 1) for low, high in np.reshape(labelmap.GetExtent(), (3, 2))[::-1])
        mask[box] = vtk_to_numpy(labelmap.GetPointData().GetScalars()).reshape(mask[box].shape) > 0
    return mask


def add_linear_transform(degrees=0, shift=(0, 0, 0)):
    transform, node = vtk.vtkTransform(), slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode")
    transform.Translate(shift)
    transform.RotateZ(degrees)
    node.SetMatrixTransformToParent(transform.GetMatrix())
    return node


def add_nonlinear_transform(shift):
    """Add a translation by `shift` as a thin-plate spline, which Slicer treats as non-linear."""
    corners = 300.0 * np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1]])
    spline, node = vtk.vtkThinPlateSplineTransform(), slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode")
    spline.SetBasisToR()
    spline.SetSourceLandmarks(vtk.vtkPoints(data=numpy_to_vtk(corners, deep=True)))
    spline.SetTargetLandmarks(vtk.vtkPoints(data=numpy_to_vtk(corners + shift, deep=True)))
    node.SetAndObserveTransformToParent(spline)
    return node


def save_and_reopen(directory):
    bundle_path = str(directory / "scene.mrb")
    assert slicer.mrmlScene.WriteToMRB(bundle_path)
    slicer.mrmlScene.Clear()
    assert slicer.mrmlScene.ReadFromMRB(bundle_path, True)
    return bundle_path


def compute_overlap_fraction(mask, of):
    """Return the fraction of the voxels of the mask `of` that are in `mask`."""
    return np.count_nonzero(mask & of) / np.count_nonzero(of)


@cache
def get_small_livers():
    return [synthetic.generate_mask(sp.load("liver"), seed, spacing=6) for seed in range(20, 28)]


@cache
def get_small_cohort():
    return sp.correspond(get_small_livers(), points=120)


@cache
def get_segmenting_model():
    """Return a small model with an appearance, which segments the scan of `get_patient`."""
    scans = [synthetic.generate_scan(mask, seed) for seed, mask in enumerate(get_small_livers())]
    with patch.multiple(training, EXAMPLES_PER_CASE=1000, LEVEL_COUNT=2):
        return sp.learn_appearance(sp.learn(get_small_cohort()), get_small_cohort(), scans)


def find_voxel(mask):
    """Return the index [z, y, x] of a voxel deep inside `mask`."""
    return np.unravel_index(ndimage.distance_transform_edt(mask).argmax(), mask.shape)


def to_world_ras(index, parent=None, like=None):
    """Return the world position of the voxel `index` [z, y, x] of a node that is under the transform `parent`."""
    left, posterior, superior = (like or get_patient().mask).TransformIndexToPhysicalPoint([*map(int, index[::-1])])
    local = -left, -posterior, superior
    return parent.GetTransformToParent().TransformPoint(local) if parent else local


def mirror_image(image):
    flipped = sitk.GetImageFromArray(sitk.GetArrayFromImage(image)[:, :, ::-1])
    flipped.CopyInformation(image)
    return flipped


def write_cases(directory, images):
    directory.mkdir(exist_ok=True)
    for number, image in enumerate(images, 1):
        sitk.WriteImage(image, directory / f"patient{number}.nii.gz")
    return directory
