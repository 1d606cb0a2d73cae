"""Slices through a suspected fault, kept with a finding so that a report need not read the files again."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..geometry.grid import Volume, merge_regions
from ..geometry.reflection import reflect_grid, reflect_points
from ..io.images.segment import Segment
from ..results.result import Correction

PIXEL_COUNT = 240  # Along each side of a slice.
FIELD_OF_VIEW_FACTOR = 1.25  # Relative to the largest extent of the mask and its corrections.
MASK_BIT, ADD_BIT, REMOVE_BIT = 1, 2, 4
PLANES = {  # The LPS directions that point down and right in each slice, by the radiological convention.
    "Axial": ((0, 1, 0), (1, 0, 0)),
    "Coronal": ((0, 0, -1), (1, 0, 0)),
    "Sagittal": ((0, 0, -1), (0, 1, 0)),
}
_MAX_AIR_HU, _MIN_BONE_HU = -200, 250
_LUNG_WINDOW, _SOFT_TISSUE_WINDOW, _BONE_WINDOW = (-1350, 150), (-150, 250), (-500, 1300)


@dataclass(frozen=True, eq=False)
class Overlay:
    """One slice for each of `PLANES`, or one in 2D, as uint8 arrays (S, H, W) with no header field of any file.

    `labels` is a sum of `MASK_BIT`, `ADD_BIT` and `REMOVE_BIT`. `grey` is the windowed scan, or None without one.
    """

    labels: Array
    grey: Array | None


def sample_overlay(
    segment: Segment, corrections: Sequence[Correction], scan: Volume | None, centre: Array | None, *, mirrored: bool
) -> Overlay:
    """Return the slices of `segment`, its `corrections` and `scan` through the patient's LPS point `centre` (d,).

    Without a `centre`, they pass through the middle of the organ. If `mirrored`, the grids of `segment` and `scan` are
    reflections of the patient's, and the slices undo that.
    """
    organ, grid = segment.organ, reflect_grid(segment.grid) if mirrored else segment.grid
    added, removed = (merge_regions(c.region for c in corrections if c.kind == kind) for kind in ("add", "remove"))
    regions = [item for item in ((MASK_BIT, organ), (ADD_BIT, added), (REMOVE_BIT, removed)) if item[1].voxel_count]
    corners = np.concatenate([grid.crop(region.box).corners for _, region in regions])
    centre = grid.crop(organ.box).to_world(organ.median_index) if centre is None else centre
    points = _compute_slice_points(corners, centre)
    labels = np.zeros(points.shape[:-1], np.uint8)
    for bit, region in regions:
        labels[region.to_volume(grid).interpolate_at(points) >= 0.5] |= bit
    if scan is None:
        return Overlay(labels, None)
    points = reflect_points(points) if mirrored else points
    values, is_imaged = scan.interpolate_at(points, None), scan.grid.contains_points(points)
    if not is_imaged.any():
        return Overlay(labels, None)
    window = _select_window(values[is_imaged], values[is_imaged & (labels > 0)])
    return Overlay(labels, (np.interp(values, window, (0, 255)) * is_imaged).astype(np.uint8))


def _compute_slice_points(corners: Array, centre: Array) -> Array:
    """Return the pixel positions (S, H, W, d) of square slices through `centre` (d,) that cover `corners` (C, d)."""
    directions = np.array(list(PLANES.values()) if len(centre) == 3 else [((0, 1), (1, 0))])
    offsets = np.linspace(-0.5, 0.5, PIXEL_COUNT) * FIELD_OF_VIEW_FACTOR * np.ptp(corners, axis=0).max()
    middle = (corners.min(axis=0) + corners.max(axis=0)) / 2
    origins = np.where(directions.any(axis=1), middle, centre)
    return origins[:, None, None] + np.stack(np.meshgrid(offsets, offsets, indexing="ij"), -1) @ directions[:, None]


def _select_window(values: Array, organ_values: Array) -> tuple[float, float]:
    """Return a standard window for the median of `organ_values` if `values` are from CT, or else their range."""
    if values.min() > _MAX_AIR_HU or not len(organ_values):
        low, high = np.percentile(values, [1, 99.5]).tolist()
        return low, high
    density = np.median(organ_values)
    return _LUNG_WINDOW if density < _MAX_AIR_HU else _BONE_WINDOW if density > _MIN_BONE_HU else _SOFT_TISSUE_WINDOW
