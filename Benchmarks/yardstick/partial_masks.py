"""Inputs for `complete`. Each generator takes a case and a random generator, and returns a boolean mask."""

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from .cases import Case
from .morphology import compute_distance_to


def find_occupied_slices(mask: np.ndarray) -> np.ndarray:
    """Return the indices of the axial slices of `mask` that are not empty."""
    return np.flatnonzero(mask.any(axis=(1, 2)))


def keep_axial_slices(case: Case, fractions: np.ndarray) -> np.ndarray:
    """Return the ground truth on the axial slices at `fractions` of the organ's extent."""
    occupied = find_occupied_slices(case.truth)
    indices = np.round(occupied[0] + fractions * (occupied[-1] - occupied[0])).astype(int)
    mask = np.zeros_like(case.truth)
    mask[indices] = case.truth[indices]
    return mask


def paint_one_slice(case: Case, rng: Generator) -> np.ndarray:
    """Paint one axial slice near the middle of the organ."""
    return keep_axial_slices(case, rng.uniform(0.4, 0.8, 1))


def paint_three_slices(case: Case, rng: Generator) -> np.ndarray:
    """Paint three evenly spaced axial slices."""
    return keep_axial_slices(case, (np.arange(3) + 0.5) / 3)


def paint_six_slices(case: Case, rng: Generator) -> np.ndarray:
    """Paint six evenly spaced axial slices."""
    return keep_axial_slices(case, (np.arange(6) + 0.5) / 6)


def paint_orthogonal_slices(case: Case, rng: Generator) -> np.ndarray:
    """Paint the axial, coronal and sagittal slices through the centroid."""
    z, y, x = np.round(ndimage.center_of_mass(case.truth)).astype(int)
    planes = np.zeros_like(case.truth)
    planes[z], planes[:, y], planes[:, :, x] = True, True, True
    return case.truth & planes


def paint_from_one_end(case: Case, rng: Generator) -> np.ndarray:
    """Paint consecutive axial slices from one end, up to 60% of the volume."""
    step = rng.choice([1, -1])
    is_painted = np.cumsum(case.truth.sum(axis=(1, 2))[::step])[::step] <= 0.6 * case.truth.sum()
    return case.truth & is_painted[:, None, None]


def paint_tilted_slices(case: Case, rng: Generator) -> np.ndarray:
    """Paint six slices in a view that is tilted by 2 to 15 degrees from the voxel grid."""
    height = _compute_tilted_height(case, rng.uniform(2, 15), rng)
    low, high = height[case.truth].min(), height[case.truth].max()
    levels = low + (np.arange(6) + 0.5) / 6 * (high - low)
    return case.truth & np.any([abs(height - level) <= case.spacing[0] / 2 for level in levels], axis=0)


def paint_with_sphere_brush(case: Case, rng: Generator) -> np.ndarray:
    """Paint six slices with a sphere brush of radius 10 mm that just reaches each contour."""
    centres = np.zeros_like(case.truth)
    for z in find_occupied_slices(paint_six_slices(case, rng)):
        centres[z] = compute_distance_to(~case.truth[z], case.spacing[1:]) > 10
    return compute_distance_to(centres, case.spacing) <= 10


def paint_contours(case: Case, rng: Generator) -> np.ndarray:
    """Trace only the contours of six slices, with a brush 4 mm wide."""
    mask = paint_six_slices(case, rng)
    for z in find_occupied_slices(mask):
        mask[z] &= compute_distance_to(~mask[z], case.spacing[1:]) <= 4
    return mask


def paint_fragment(case: Case, rng: Generator) -> np.ndarray:
    """Paint three quarters of the organ, up to a rough oblique face."""
    noise = ndimage.gaussian_filter(rng.normal(size=case.truth.shape).astype(np.float32), 8 / case.spacing)
    height = rng.choice([1, -1]) * _compute_tilted_height(case, rng.uniform(20, 70), rng) + 3 * noise / noise.std()
    return case.truth & (height < np.percentile(height[case.truth], 75))


def _compute_tilted_height(case: Case, tilt_degrees: float, rng: Generator) -> np.ndarray:
    """Return each voxel's coordinate in millimetres along a random direction at `tilt_degrees` from the z axis."""
    azimuth, tilt = rng.uniform(0, 2 * np.pi), np.radians(tilt_degrees)
    direction = np.array([np.cos(tilt), np.sin(tilt) * np.cos(azimuth), np.sin(tilt) * np.sin(azimuth)])
    z, y, x = np.meshgrid(*(np.arange(n, dtype=np.float32) for n in case.truth.shape), indexing="ij", sparse=True)
    steps = (direction * case.spacing).astype(np.float32)
    return z * steps[0] + y * steps[1] + x * steps[2]
