"""The filters behind two Segment Editor effects. Calling them needs slicer-core."""

import os
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData


def fill_between_slices(mask: np.ndarray) -> np.ndarray:
    """Return the boolean `mask` after the effect Fill between slices."""
    interpolator = create_slicer_filter("vtkITKMorphologicalContourInterpolator")
    interpolator.SetInputData(convert_to_vtk(mask))
    return _run_filter(interpolator, mask.shape) > 0


def grow_from_seeds(intensities: np.ndarray, seed_labels: np.ndarray) -> np.ndarray:
    """Return the label map that the effect Grow from seeds computes. All three arrays have the same shape."""
    grow_cut = create_slicer_filter("vtkImageGrowCutSegment")
    grow_cut.SetIntensityVolume(convert_to_vtk(intensities))
    grow_cut.SetSeedLabelVolume(convert_to_vtk(seed_labels))
    return _run_filter(grow_cut, seed_labels.shape)


def create_slicer_filter(class_name: str) -> Any:
    """Return a new instance of the class `slicer.<class_name>`."""
    os.environ["ITK_GLOBAL_DEFAULT_THREADER"] = "Platform"  # With ITK's thread pool, these filters crash at exit.
    import slicer

    return getattr(slicer, class_name)()


def convert_to_vtk(voxels: np.ndarray) -> vtkImageData:
    """Return a 16-bit copy of `voxels` with unit spacing."""
    image = vtkImageData()
    image.SetDimensions(voxels.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(voxels.astype(np.int16).ravel(), deep=True))
    return image


def _run_filter(algorithm: Any, shape: tuple[int, ...]) -> np.ndarray:
    algorithm.Update()
    return vtk_to_numpy(algorithm.GetOutput().GetPointData().GetScalars()).reshape(shape).copy()
