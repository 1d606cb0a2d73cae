"""Which painted slices are finished, and which slice to paint next, judged from the CT network's prediction."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ...arrays import Array
from ...fitting.paint.sections import Sections, make_plane_region
from ...fitting.painted_planes import Plane
from ...geometry.grid import Grid, Region, Volume, merge_regions
from ...geometry.masks import compute_signed_distance
from ...geometry.surface import Surface, normalise_vectors

MIN_GAP_WIDTH_MM = 8.0  # Raters and the network differ over anything narrower.
# Of a section of the organ, for a slice that may outline a part, and for one that is unfinished.
MIN_CUT_FRACTION, MIN_UNFINISHED_FRACTION = 0.12, 0.2
MIN_GAP_AREA_MM2 = 900
MIN_EXCLUDED_FRACTION = 0.1  # Of all the sections together, for a part.
SLICE_INFLUENCE_MM = 12.0  # How far painting a slice reduces the uncertainty.


class PlaneStates(NamedTuple):
    """The `finished` and the `partial` planes. If the paint outlines only a part, `excluded` is what it leaves out."""

    finished: list[Plane]
    partial: list[Plane]
    excluded: Region | None = None


def classify_planes(sections: Sections, predicted: Region) -> PlaneStates:
    """Compare each of `sections` with the organ `predicted` on their grid."""
    planes, grid = [plane for plane in sections.planes if plane not in sections.scribbled], sections.grid
    missing = predicted.subtract_regions([sections.region])
    gaps = {plane: _find_gap(missing, plane, grid) for plane in planes}
    counts = {plane: np.count_nonzero(plane.extract_voxels(predicted)) for plane in planes}

    def list_short_planes(min_fraction: float) -> list[Plane]:
        min_counts = (
            max(min_fraction * counts[p], MIN_GAP_AREA_MM2 * grid.spacing[p.axis] / grid.voxel_size) for p in planes
        )
        return [plane for plane, count in zip(planes, min_counts, strict=True) if gaps[plane].voxel_count > count]

    cut = list_short_planes(MIN_CUT_FRACTION)
    excluded = merge_regions(gaps[plane] for plane in cut)
    if len(cut) > 1 and excluded.voxel_count > MIN_EXCLUDED_FRACTION * sum(counts.values()):
        # Slices may be unfinished by chance, so they must also lack the same side.
        offsets = np.array([_compute_gap_direction(gaps[plane], sections.region, plane, grid) for plane in cut])
        if np.linalg.norm(offsets.mean(axis=0)) > 0.7:
            return PlaneStates(planes, [], excluded)
    partial = list_short_planes(MIN_UNFINISHED_FRACTION)
    return PlaneStates([plane for plane in planes if plane not in partial], partial)


def select_painted_part(paint: Array, excluded: Volume) -> Array:
    """Return, from 0 to 1, which voxels of the grid of `excluded` lie nearer to the `paint` (Z, Y, X) than to it."""
    near, far = (
        compute_signed_distance(Volume(values > 0.4 * values.max(), excluded.grid)).voxels
        for values in (paint, excluded.voxels)
    )
    return (0.5 + (near - far) / np.float32(excluded.grid.spacing[0])).clip(0, 1)


def _find_gap(missing: Region, plane: Plane, grid: Grid) -> Region:
    """Return the parts of `missing` in `plane` that are at least `MIN_GAP_WIDTH_MM` wide."""
    size = np.ceil(MIN_GAP_WIDTH_MM / np.delete(grid.spacing, plane.axis)).astype(int)
    return make_plane_region(
        plane, ndimage.grey_opening(plane.extract_voxels(missing), size, mode="constant"), missing.box
    )


def _compute_gap_direction(gap: Region, paint: Region, plane: Plane, grid: Grid) -> Array:
    """Return the unit vector (3,) from the centroid of `paint` in `plane` to that of `gap`."""
    section = make_plane_region(plane, plane.extract_voxels(paint), paint.box)
    start, end = (grid.crop(part.box).to_world(np.argwhere(part.voxels).mean(axis=0)) for part in (section, gap))
    return normalise_vectors(end - start)


def select_next_plane(surface: Surface, std: Array, grid: Grid, painted: Sequence[Plane]) -> Plane | None:
    """Return the unpainted slice, along an axis in use, near which `surface` has the most uncertainty `std` (N,)."""
    indices = grid.to_index(surface.points)
    scores: dict[Plane, float] = {}
    for axis in sorted({plane.axis for plane in painted}):
        heights, numbers = indices[:, axis], np.arange(grid.shape[axis])
        numbers = numbers[(numbers > np.percentile(heights, 1)) & (numbers < np.percentile(heights, 99))]
        done = np.array([plane.number for plane in painted if plane.axis == axis])
        scale = grid.spacing[axis] / SLICE_INFLUENCE_MM
        remaining = surface.areas * std**2 * np.minimum(np.abs(heights[:, None] - done).min(axis=1) * scale / 2, 1)
        gains = np.exp(-0.5 * ((numbers[:, None] - heights) * scale) ** 2) @ remaining
        scores |= {Plane(axis, int(n)): gain for n, gain in zip(numbers, gains, strict=True) if n not in done}
    return max(scores, key=scores.__getitem__, default=None)
