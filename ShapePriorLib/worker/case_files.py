"""Reading a case's files in the worker, as values from which Slicer creates nodes without another pass over them."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from ..geometry.grid import Grid, Volume, find_bounding_box
from ..io.atomic import FilePath
from ..io.cases.labels import list_label_keys
from ..io.images.files import read_image
from ..io.images.segment import round_labels
from ..io.images.segment_metadata import Label
from ..io.images.voxels import get_array_view
from ..progress import Progress
from .snapshot import LabelBlock

_WINDOW_PERCENTILES = 0.1, 99.9  # As in Slicer's automatic window.
_WINDOW_SAMPLE_COUNT = 10**6


@dataclass(frozen=True, eq=False)
class LabelFile:
    """A label map on the 3D `grid`: its cropped `layers`, its `labels`, and the text fields of its `header`."""

    grid: Grid
    layers: dict[int, LabelBlock]
    labels: list[Label]
    header: dict[str, str]


def read_label_file(path: FilePath, *, progress: Progress) -> LabelFile:
    """Return the label map or DICOM SEG at `path`. A 2D image becomes a single slice."""
    progress("Reading the mask", 0, 1)
    image = read_image(path, str(path)).image
    labels, grid, layers = list_label_keys(image), _get_3d_grid(image), {}
    voxels = get_array_view(image).reshape(*grid.shape, -1)
    for layer in {label.layer for label in labels}:
        box = find_bounding_box(voxels[..., layer])
        data_type = np.result_type(*(np.min_scalar_type(label.value) for label in labels))
        layers[layer] = LabelBlock(box, round_labels(voxels[(*box, layer)]).astype(data_type, order="C"))
    keys = (key for key in image.GetMetaDataKeys() if key.startswith("Segment"))
    return LabelFile(grid, layers, labels, {key: image.GetMetaData(key) for key in keys})


def read_scan_file(path: FilePath, *, progress: Progress) -> tuple[Volume, tuple[float, float]]:
    """Return the first channel of the scan at `path` as a 3D volume, and the range of intensities to display."""
    progress("Reading the scan", 0, 1)
    image = read_image(path, str(path)).image
    grid = _get_3d_grid(image)
    voxels = get_array_view(image).reshape(*grid.shape, -1)[..., 0].copy()
    samples = voxels.ravel()[:: voxels.size // _WINDOW_SAMPLE_COUNT | 1]
    low, high = np.nanpercentile(samples, _WINDOW_PERCENTILES).tolist()
    return Volume(voxels, grid), (low, high)


def _get_3d_grid(image: sitk.Image) -> Grid:
    return Grid.from_image(image if image.GetDimension() == 3 else sitk.JoinSeries([image]))
