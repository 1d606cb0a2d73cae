"""The completion U-Net's input: channels for the fit, the paint and the scan, independent of scale and modality."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from ..arrays import Array
from ..fitting.evidence.intensity import MIN_CONTRAST, IntensityEvidence
from ..fitting.paint.sections import make_section_grid
from ..fitting.painted_planes import Plane
from ..geometry.grid import Grid, Region, Volume
from ..geometry.masks import compute_subvoxel_distance
from ..geometry.rasterising import rasterise_surface
from ..geometry.surface import Surface

# In organ radii. Distances are encoded linearly up to LINEAR_DISTANCE, then logarithmically up to MAX_DISTANCE.
VOXEL_SPACING, MARGIN, LINEAR_DISTANCE, MAX_DISTANCE = 1 / 24, 0.12, 0.06, 0.5
TILE_SIZE = 8  # Voxels. The network halves the grid three times.
PAINT_CHANNELS, SCAN_CHANNELS = slice(1, 6), slice(6, 10)  # Zero without paint and without a scan, respectively.


@dataclass(frozen=True, eq=False)
class UNetInput:
    """The `channels` (Z, Y, X, F) on a `grid` around the organ. Channel 0 is the signed distance from the fit.

    `label_spacing_ratio` is the label map's median spacing divided by that of `grid`.
    """

    channels: Array
    grid: Grid
    label_spacing_ratio: float

    @classmethod
    def from_surface(
        cls, surface: Surface, paint: Region, label_grid: Grid, planes: Sequence[Plane], scan: IntensityEvidence | None
    ) -> Self:
        """Encode the fitted `surface`, the `paint` on the finished `planes` of `label_grid`, and the `scan`."""
        radius, painted = surface.equivalent_radius, paint.to_volume(label_grid)
        grid = _make_tiled_grid(surface, painted.reorient_to_lps().grid, radius)
        fine_grid = grid.make_isotropic(grid.spacing[0] / 2)
        fitted = Volume(rasterise_surface(surface, fine_grid), fine_grid).resample_to(grid)
        distance = _compress_distance(compute_subvoxel_distance(fitted).voxels / radius)
        paint_channels = _compute_paint_channels(fitted, painted, label_grid, planes)
        channels = np.broadcast_arrays(distance, *paint_channels, *_compute_scan_channels(scan, grid))
        spacing_ratio = float(np.median(label_grid.spacing) / grid.spacing[0])
        return cls(np.stack(channels, axis=-1, dtype=np.float32), grid, spacing_ratio)


def _make_tiled_grid(surface: Surface, reference: Grid, radius: float) -> Grid:
    """Return a grid of whole tiles counted from the organ's centre, so that similar fits are tiled alike."""
    centre, steps = surface.points.mean(axis=0), VOXEL_SPACING * radius * reference.steps / reference.spacing[:, None]
    indices = (surface.points - centre) @ np.linalg.inv(steps)
    extents = np.abs([indices.min(axis=0), indices.max(axis=0)]) + MARGIN / VOXEL_SPACING
    before, after = TILE_SIZE * np.ceil(extents / TILE_SIZE)
    return Grid(tuple((before + after).astype(int).tolist()), centre - (before - 0.5) @ steps, steps)


def _compute_paint_channels(fitted: Volume, paint: Volume, label_grid: Grid, planes: Sequence[Plane]) -> list[Array]:
    """Interpolate the painted `planes` along each axis, and combine the axes by inverse squared distance."""
    grid, sums = fitted.grid, np.zeros((4, *fitted.grid.shape), np.float32)
    total_weight, min_distance = np.full(1, 1e-6, np.float32), np.full(1, np.inf, np.float32)
    for label_axis in sorted({plane.axis for plane in planes}):
        step, numbers = label_grid.steps[label_axis], [plane.number for plane in planes if plane.axis == label_axis]
        axis = int(np.abs(step @ np.linalg.inv(grid.steps)).argmax())
        heights = np.sort(grid.to_index(label_grid.origin + np.outer(numbers, step))[:, axis])
        sections = [make_section_grid(grid, axis, height, label_grid.spacing[label_axis]) for height in heights]
        painted, expected = (np.array([_compute_distance_2d(v, s, axis) for s in sections]) for v in (paint, fitted))
        interpolated = _interpolate_sections(painted, expected, heights, grid.shape[axis])
        distance, *channels = (np.moveaxis(values.astype(np.float32, copy=False), 0, axis) for values in interpolated)
        weight = (distance + 0.02) ** -2
        for total, channel in zip(sums, channels, strict=True):
            total += weight * channel
        total_weight, min_distance = total_weight + weight, np.minimum(min_distance, distance)
    (*distances, is_between), proximity = sums / total_weight, np.exp(-min_distance / 0.15)
    blended, residual, nearest = map(_compress_distance, distances)
    return [blended, residual, proximity * nearest, 2 * proximity, is_between]


def _interpolate_sections(painted: Array, expected: Array, heights: Array, count: int) -> Iterator[Array]:
    """Extend the signed distances of the paint and the fit, on sections at `heights`, to `count` slices.

    Yields the distance to the nearest section, the interpolated paint, its residual from the fit, the nearest section's
    paint, and whether the slice lies between sections.
    """
    indices = np.arange(count)
    distances = np.abs(indices - heights[:, None])
    weights = np.array([np.interp(indices, heights, row) for row in np.eye(len(heights))], np.float32)
    yield VOXEL_SPACING * distances.min(axis=0)[:, None, None]
    yield np.tensordot(weights, painted, (0, 0))
    yield np.tensordot(weights, painted - expected, (0, 0))
    yield painted[distances.argmin(axis=0)]
    yield ((heights[0] <= indices) & (indices <= heights[-1]))[:, None, None]


def _compute_distance_2d(mask: Volume, section: Grid, axis: int) -> Array:
    """Return the in-plane signed distance, in organ radii, from the contour of `mask` on `section`."""
    occupancy = mask.resample_to(section).voxels.squeeze(axis)
    inside = occupancy > 0.5
    if not inside.any():
        return np.full(occupancy.shape, -MAX_DISTANCE, np.float32)
    steps = ndimage.distance_transform_edt(inside) - ndimage.distance_transform_edt(~inside) - inside + occupancy
    return np.clip(VOXEL_SPACING * steps, -MAX_DISTANCE, MAX_DISTANCE).astype(np.float32)


def _compute_scan_channels(scan: IntensityEvidence | None, grid: Grid) -> list[Array | float]:
    if scan is None:
        return [0.0] * 4
    values, log_ratio = (volume.resample_to(grid, None).voxels for volume in (scan.values, scan.log_likelihood_ratio))
    values *= -np.sign(scan.background_level)  # Makes fat negative in every modality.
    relative = np.clip(values / max(abs(scan.background_level), MIN_CONTRAST), -1.5, 1.5)
    return [np.arcsinh(np.clip(values / 2, -8, 8)), log_ratio / 2, 2 * relative, 0.5 + scan.edge_reliability]


def _compress_distance(distance: Array) -> Array:
    return np.arcsinh(np.clip(distance, -MAX_DISTANCE, MAX_DISTANCE) / np.float32(LINEAR_DISTANCE))
