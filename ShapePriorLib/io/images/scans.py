"""Reading scans: images of intensities."""

import numpy as np
import SimpleITK as sitk

from ...errors import ShapePriorError
from ...geometry.grid import Volume
from ..atomic import FilePath
from .content import has_label_values
from .files import read_image
from .voxels import get_layers_and_grid, is_greyscale

type ScanSource = FilePath | sitk.Image | Volume


def read_scan(source: ScanSource, *, name: str = "the scan") -> Volume:
    """Return the scan `source` as a read-only view in its own data type. Messages call an in-memory image `name`."""
    if isinstance(source, Volume):
        return _reject_label_map(source, name)
    loaded = read_image(source, name)
    layers, grid = get_layers_and_grid(loaded.image, loaded.name)
    if layers.shape[-1] > 1 and not is_greyscale(layers):
        raise ShapePriorError(f"{loaded.name}: holds several values per voxel; give a scan in grey values")
    voxels = layers[..., 0]
    if voxels.dtype.kind == "f" and not np.isfinite([voxels.min(), voxels.max()]).all():
        raise ShapePriorError(f"{loaded.name}: holds NaN or infinite values")
    return _reject_label_map(Volume(voxels, grid), loaded.name)


def _reject_label_map(scan: Volume, name: str) -> Volume:
    if has_label_values(scan.voxels[..., None]):
        raise ShapePriorError(f"{name}: is a label map or is blank; give the scan that the labels were drawn on")
    return scan
