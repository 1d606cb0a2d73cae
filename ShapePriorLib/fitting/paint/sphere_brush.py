"""Recognising slices that were painted with a sphere brush, which also paints the slices on both sides."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...geometry.grid import Grid, Region, merge_regions
from ..painted_planes import Plane
from .sections import Sections, make_plane_region

# In units of the organ's thickness: the largest brush radius, and the distance within which sections must be nested.
MAX_BRUSH_RADIUS, NESTING_DISTANCE = 0.4, 0.07
MIN_NESTED_FRACTION, MIN_PROMINENCE, MIN_COVERAGE = 0.95, 0.08, 0.95
LOG_VOLUME_STD = 0.03  # The brush misses thin parts of a section, and spills over where the organ narrows.
SPHERE_BRUSH = "The paint was read as {} slices painted with a sphere brush."


class Slab(NamedTuple):
    """The slices `span` around the `centre` slice along `axis`. `prominence` is the relative fall of their area."""

    prominence: float
    axis: int
    centre: int
    span: slice


def read_sphere_strokes(organ: Region, grid: Grid, label_grid: Grid, thickness: float) -> Sections | None:
    """Return the central slices of the rounded slabs that `organ` on `grid` consists of, or None if it does not.

    `thickness` is that of the model's organ, in millimetres.
    """
    slabs = [slab for axis in range(3) for slab in _find_slabs(organ.voxels, axis, thickness / grid.spacing[axis])]
    remaining, regions = organ.voxels.copy(), {}
    for _, axis, centre, span in sorted(slabs, key=lambda slab: -slab.prominence):
        section, block = organ.voxels.take(centre, axis), np.moveaxis(remaining, axis, 0)
        if np.count_nonzero(block[centre]) > 0.4 * np.count_nonzero(section):  # Otherwise it only crosses other slabs.
            block[span] &= ~section
            plane = Plane(axis, organ.box[axis].start + centre)
            regions[plane] = make_plane_region(plane, section, organ.box)
    if np.count_nonzero(remaining) > (1 - MIN_COVERAGE) * organ.voxel_count:
        return None
    notes = (SPHERE_BRUSH.format(len(regions)),)
    return Sections(
        merge_regions(regions.values()), grid, sorted(regions), label_grid, log_volume_std=LOG_VOLUME_STD, notes=notes
    )


def _find_slabs(voxels: Array, axis: int, thickness: float) -> Iterator[Slab]:
    """Yield each slice along `axis` that contains its smaller neighbours. `thickness` is the organ's, in slices."""
    slices, radius = np.moveaxis(voxels, axis, 0), max(int(MAX_BRUSH_RADIUS * thickness), 1)
    areas, steps = np.count_nonzero(slices, axis=(1, 2)), max(round(NESTING_DISTANCE * thickness), 1)
    for centre in range(1, len(slices) - 1):
        nearby = slice(max(centre - steps, 0), centre + steps + 1)
        peaks = np.flatnonzero(areas[nearby] == areas[nearby].max()) + nearby.start
        if centre != peaks[len(peaks) // 2] or not areas[centre - 1] or not areas[centre + 1]:
            continue
        before, after = (np.r_[side, 0][: radius + 2] for side in (areas[centre::-1], areas[centre:]))
        extents = int(before.argmin()), int(after.argmin())
        prominence = 1 - max(before.min(), after.min()) / areas[centre]
        neighbours = slices[nearby].any(axis=0)
        is_rounded = max(before[max(extents[0] - 1, 1)], after[max(extents[1] - 1, 1)]) < areas[centre]
        if prominence > MIN_PROMINENCE and is_rounded and areas[centre] > MIN_NESTED_FRACTION * neighbours.sum():
            yield Slab(prominence, axis, centre, slice(max(centre - extents[0], 0), centre + extents[1] + 1))
