"""Pack the labelled CT scans into one small archive, which is all that training reads.

python -m Training.liver_network.pack_data OUTPUT.npz
"""

import io
import sys

import numpy as np
import SimpleITK as sitk
from PIL import Image

from ShapePriorLib.geometry.grid import Grid, Volume

from ..data import DATA_DIRECTORY
from .patients import OCCUPANCY_LEVELS, STORED_SPACING_MM, STORED_WINDOW_HU


def resample_image(image: sitk.Image) -> Volume:
    """Return `image` along the LPS axes, at `STORED_SPACING_MM` within slices. Thicker slices keep their thickness."""
    volume = Volume.from_image(image).reorient_to_lps()
    grid = volume.grid
    ratios = np.array([max(STORED_SPACING_MM, grid.spacing[0]), STORED_SPACING_MM, STORED_SPACING_MM]) / grid.spacing
    shape = tuple(((np.array(grid.shape) - 1) / ratios + 1.001).astype(int).tolist())
    return volume.resample_to(Grid(shape, grid.origin, ratios[:, None] * grid.steps), None)


def encode_scan(hounsfield: np.ndarray) -> np.ndarray:
    """Return the bytes of one JPEG that holds all slices of `hounsfield` (Z, Y, X), stacked vertically."""
    grey = np.round(np.interp(hounsfield, STORED_WINDOW_HU, (0, 255))).astype(np.uint8)
    buffer = io.BytesIO()
    Image.fromarray(grey.reshape(-1, grey.shape[2])).save(buffer, "JPEG", quality=90, optimize=True)
    return np.frombuffer(buffer.getvalue(), np.uint8)


def main() -> None:
    arrays = {}
    for path in sorted((DATA_DIRECTORY / "liver-ct/labels").iterdir()):
        name = path.name.removesuffix(".nii.gz")
        label = resample_image(sitk.ReadImage(path) > 0)
        scan = resample_image(sitk.ReadImage(DATA_DIRECTORY / "liver-ct/images" / path.name))
        arrays[f"{name}/occupancy"] = np.round(OCCUPANCY_LEVELS * label.voxels).astype(np.uint8)
        arrays[f"{name}/spacing"] = label.grid.spacing
        arrays[f"{name}/scan"] = encode_scan(scan.voxels)
    np.savez_compressed(sys.argv[1], **arrays)


if __name__ == "__main__":
    main()
