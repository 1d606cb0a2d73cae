"""Synthetic masks, scans and segmentation errors for the demo, the manual and Slicer's sample data."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from .arrays import Array
from .geometry.alignment import compute_rms_radius
from .geometry.grid import Grid, Volume, find_bounding_box
from .geometry.masks import compute_equivalent_radius, compute_signed_distance
from .geometry.rasterising import rasterise_surface
from .model.model import Model

# Positions are LPS offsets from the liver's centroid, in equivalent radii of the liver.
_FIELD_OF_VIEW = np.array([[-1.8, -1.9, -1.9], [3.0, 2.1, 1.6]])
_TRUNK_CENTRE, _TRUNK_RADII = np.array([0.6, 0.1]), np.array([1.95, 1.5])
_NEIGHBOURS = {  # centre, radii, Hounsfield units
    "heart": ((0.85, -0.35, 1.3), (0.8, 0.65, 0.6), 150),
    "stomach": ((1.45, -0.2, -0.2), (0.5, 0.55, 0.75), 25),
    "spleen": ((1.85, 0.75, -0.05), (0.35, 0.5, 0.7), 125),
    "right kidney": ((-0.25, 0.8, -1.2), (0.36, 0.36, 0.72), 175),
    "left kidney": ((1.45, 0.8, -1.1), (0.36, 0.36, 0.72), 175),
    "bowel": ((0.5, -0.65, -1.4), (0.9, 0.35, 0.35), 45),
    "aorta": ((0.8, 0.45, 0), (0.15, 0.15, 99), 190),
    "spine": ((0.6, 0.95, 0), (0.27, 0.25, 99), 330),
}
_AIR, _LUNG, _FAT, _MUSCLE, _LIVER, _VESSEL, _NOISE_STD = -1000, -800, -100, 50, 110, 170, 12


def generate_mask(model: Model, seed: int = 0, *, spacing: float | None = None) -> sitk.Image:
    """Return a label map of the shape that `seed` draws from `model`, with a field of view that fits an abdomen.

    `spacing` is in millimetres. The default scales with the organ, and is about 2 mm for a liver.
    """
    surface = model.sample(prior="pca", seed=seed)
    bounds = model.surface.equivalent_radius * _FIELD_OF_VIEW[:, : model.dimension]
    grid = Grid.from_bounds(np.r_[bounds, 1.1 * surface.points], spacing or compute_rms_radius(model.mean) / 40)
    return Volume(rasterise_surface(surface, grid), grid).to_image()


def generate_scan(mask: sitk.Image, seed: int = 0) -> sitk.Image:
    """Return a contrast-enhanced abdominal CT in Hounsfield units around the liver in the 3D `mask`, on its grid.

    `seed` determines the vessels and the noise.
    """
    (liver, centroid, radius), rng = _measure_organ(mask), np.random.default_rng(seed)
    points = ((liver.grid.compute_positions() - centroid) / radius).astype(np.float32)
    inside, depth = liver.voxels, compute_signed_distance(liver).voxels / radius
    # The abdominal wall is displaced outward wherever the liver would intersect it.
    trunk = np.minimum(np.linalg.norm((points[..., :2] - _TRUNK_CENTRE) / _TRUNK_RADII, axis=-1), 0.97 - 0.6 * depth)
    diaphragm = points[inside][:, 2].max() + 0.1 - 0.45 * (np.abs(points[..., 0] - 0.6) - 0.9) ** 2
    values = np.select([trunk > 1.22, trunk > 1.1, trunk > 1], [_AIR, _FAT, _MUSCLE], _FAT).astype(np.float32)
    cavity = (trunk < 0.98) & (depth < -0.04)
    values[cavity & (points[..., 2] > diaphragm - 0.3 * points[..., 1] ** 2)] = _LUNG
    coordinates, cavity_values = points[cavity].T.astype(float, order="C"), values[cavity]
    for centre, radii, value in _NEIGHBOURS.values():
        cavity_values[sum(((x - c) / r) ** 2 for x, c, r in zip(coordinates, centre, radii, strict=True)) < 1] = value
    values[cavity] = cavity_values
    # The zero sets of two smooth random fields intersect in curves, which serve as vessel centrelines.
    fields = (_generate_smooth_noise(liver.grid, 0.3 * radius, rng) for _ in range(2))
    values[inside] = np.where(np.hypot(*fields) < 0.25 * np.minimum(2.5 * depth, 1), _VESSEL, _LIVER)[inside]
    values = ndimage.gaussian_filter(values, 0.6) + _NOISE_STD * rng.standard_normal(values.shape, np.float32)
    return Volume(values.astype(np.int16), liver.grid).to_image()


def add_leak(
    mask: sitk.Image, direction: Sequence[float] = (0.6, -0.6, -0.8), relative_radius: float = 0.5
) -> sitk.Image:
    """Return `mask` with a ball of `relative_radius` organ radii added on its boundary, in the LPS `direction`."""
    organ, ball = _make_boundary_ball(mask, direction, relative_radius, 0.6)
    return Volume(organ.voxels | ball, organ.grid).to_image()


def add_gap(mask: sitk.Image, direction: Sequence[float] = (-1, 0.3, 0.2), relative_radius: float = 0.55) -> sitk.Image:
    """Return `mask` with a ball of `relative_radius` organ radii removed at its boundary, in the LPS `direction`."""
    organ, ball = _make_boundary_ball(mask, direction, relative_radius, -0.2)
    return Volume(organ.voxels & ~ball, organ.grid).to_image()


def keep_slices(mask: sitk.Image, count: int = 5, axis: int = 2) -> sitk.Image:
    """Return `mask` with only `count` evenly spaced slices along the image `axis`: 0 for i, 1 for j and 2 for k."""
    organ, array_axis = Volume.from_image(mask), mask.GetDimension() - 1 - axis
    extent, kept = find_bounding_box(organ.voxels)[array_axis], np.zeros_like(organ.voxels)
    indices = (extent.start + (np.arange(count) + 0.5) * (extent.stop - extent.start) / count).astype(int)
    np.moveaxis(kept, array_axis, 0)[indices] = np.moveaxis(organ.voxels, array_axis, 0)[indices]
    return Volume(kept, organ.grid).to_image()


def _measure_organ(mask: sitk.Image) -> tuple[Volume, Array, float]:
    """Return `mask` as a boolean volume, its centroid (d,) and its equivalent radius, in millimetres."""
    organ = Volume(sitk.GetArrayViewFromImage(mask) != 0, Grid.from_image(mask))
    radius = compute_equivalent_radius(np.count_nonzero(organ.voxels) * organ.grid.voxel_size, organ.grid.dimension)
    return organ, organ.grid.to_world(np.argwhere(organ.voxels).mean(axis=0)), radius


def _make_boundary_ball(
    mask: sitk.Image, direction: Sequence[float], relative_radius: float, offset: float
) -> tuple[Volume, Array]:
    """Return the organ, and a ball centred `offset` ball radii beyond the point where a ray from its centroid exits."""
    organ, centroid, radius = _measure_organ(mask)
    unit = np.array(direction[: len(centroid)]) / np.linalg.norm(direction[: len(centroid)])
    ray = centroid + np.linspace(0, 3 * radius, 300)[:, None] * unit
    exit_point = ray[np.argmax(organ.interpolate_at(ray) < 0.5)]
    vectors = organ.grid.compute_positions() - exit_point - offset * relative_radius * radius * unit
    return organ, np.linalg.norm(vectors, axis=-1) < relative_radius * radius


def _generate_smooth_noise(grid: Grid, length: float, rng: np.random.Generator) -> Array:
    """Return a random field on `grid` with unit variance and a correlation length of about `length` millimetres."""
    coarse = Grid.from_bounds(grid.corners, length / 3)
    field = ndimage.gaussian_filter(rng.standard_normal(coarse.shape), 2, mode="wrap")
    return Volume(field / field.std(), coarse).resample_to(grid).voxels
