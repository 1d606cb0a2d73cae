"""Label maps of two neighbouring synthetic organs, for the tests of several organs."""

import numpy as np
import SimpleITK as sitk
from shapes import make_organ

from ShapePriorLib.geometry.grid import Grid, Volume

GRID = Grid.from_bounds(np.array([[-40.0, -40, -45], [120, 40, 45]]), 2.0)
POSITIONS = GRID.compute_positions()
VOXEL_ML = 0.008
OTHER_LABEL = 9


def make_organ_voxels(seed, shift_mm=0):
    """Return the voxels on `GRID` of the organ with `seed`, moved to the left by `shift_mm`."""
    image = make_organ(seed)
    image.SetOrigin(np.add(image.GetOrigin(), (shift_mm, 0, 0)).tolist())
    return Volume.from_image(image).resample_to(GRID).voxels > 0.5


def make_pair(shift_mm=66):
    """Return the labels of two organs, 1 and 2, and of a block of `OTHER_LABEL`. The lobe of 1 points at 2."""
    labels = np.select([make_organ_voxels(20), make_organ_voxels(21, shift_mm)], [1, 2]).astype(np.uint8)
    labels[:3, :3, :3] = OTHER_LABEL
    return labels


def mislabel_lobe(labels):
    """Return a copy of `labels` in which the lobe of organ 1 has label 2."""
    return np.where((labels == 1) & (POSITIONS[..., 0] > 17), 2, labels).astype(np.uint8)


def to_image(labels):
    return Volume(labels, GRID).to_image()


get_voxels = sitk.GetArrayFromImage
