"""Extending the grid of a mask that was cropped more tightly than its organ."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..fitting.evidence.clicks import Clicks
from ..fitting.fitting_model import FittingModel
from ..geometry.grid import Grid, Region, Volume
from ..geometry.masks import compute_equivalent_radius, find_truncating_faces
from ..io.images.segment import Segment
from ..io.limits import MAX_IMAGE_BYTES
from ..results.result import Correction, Result, compute_volume_ml

CROP_MARGIN = 2  # The empty slices that cropping may leave on each side of the paint.
REFINING_MARGIN = 1.0  # Organ radii around the mask, within which refining can add a missing part.
MAX_CLIPPED_FRACTION = 0.0025  # Of the organ. If no more than this is added beyond the grid, the grid is kept.
EXTENDED = "The mask was cropped more tightly than the organ, so the result is on a larger grid."


def find_index_limits(segment: Segment, scan: Volume | None) -> tuple[Array, Array]:
    """Return the first and last index (3,) to which the grid of `segment` may grow, which can be infinite.

    A grid grows no further than `scan`. Without a scan, it grows only along axes on which it was cropped to its paint,
    since its other faces are presumably those of the scan.
    """
    if scan:
        scan_indices = segment.grid.to_index(scan.grid.corners)
        return np.ceil(scan_indices.min(axis=0)), np.floor(scan_indices.max(axis=0))
    reach = np.where(_find_cropped_axes(segment), np.inf, 0)
    return -reach, np.array(segment.grid.shape) - 1 + reach


def pad_to_indices(segment: Segment, low: Array, high: Array) -> Segment:
    """Return `segment` on a grid that also holds the indices from `low` to `high` (3,), or itself if its own does."""
    widths = np.ceil(np.maximum([-low, high - segment.grid.shape + 1], 0)).astype(int).T
    return segment.pad(widths) if widths.any() else segment


def refine_beyond_grid(
    refine: Callable[..., Result],
    model: FittingModel,
    segment: Segment,
    scan: Volume | None,
    *,
    clicks: Clicks,
    **options: object,
) -> Result:
    """Call `refine` with `options` as if `segment` had not been cropped, and return the result for `segment` itself.

    The regions index the grid of `segment`, so an addition's box can reach beyond it.
    """
    padded = _pad_for_refining(segment, scan)
    result = refine(model, padded, scan, clicks=clicks, **options)
    if padded is segment:
        return result
    grid = segment.grid
    offset = np.rint(grid.to_index(padded.grid.origin)).astype(int)
    corrections = [replace(c, region=c.region.translate(offset)) for c in result.corrections]
    if grid.contains_points(clicks.inside).all():
        corrections = [_clip_slight_overhang(correction, segment) for correction in corrections]
    corrections = sorted((c for c in corrections if c.region.voxel_count), key=lambda c: -c.volume_ml)
    result = replace(result, corrections=tuple(corrections), segment=segment, field_of_view=padded.grid)
    is_extended = segment.measure_overhang(result.list_regions("add")).any()
    return replace(result, notes=(EXTENDED, *result.notes)) if is_extended else result


def _pad_for_refining(segment: Segment, scan: Volume | None) -> Segment:
    """Return `segment` with `REFINING_MARGIN` around its organ, as far as its grid may grow."""
    grid, organ = segment.grid, segment.organ
    if segment.has_fixed_grid or grid.dimension != 3 or (scan and scan.grid.dimension != 3) or not organ.voxel_count:
        return segment
    first, last = find_index_limits(segment, scan)
    # A mask that is tight on only some axes, or is flat at several faces, is probably cut off by its scan.
    if not scan and (np.isfinite(last).any() or len(find_truncating_faces(organ, grid)) > 1):
        return segment
    radius = compute_equivalent_radius(organ.voxel_count * grid.voxel_size, 3)
    margin = np.minimum(REFINING_MARGIN * radius / grid.spacing, organ.voxels.shape)
    start, stop = np.array([(side.start, side.stop) for side in organ.box]).T
    low, high = np.maximum(start - margin, first), np.minimum(stop - 1 + margin, last)
    voxel_count = np.prod(np.maximum(high + 1, grid.shape) - np.minimum(low, 0))
    # The input, the padded copy and the output must together stay within the memory of three images.
    fits_in_memory = voxel_count * segment.layers[0, 0, 0].nbytes < MAX_IMAGE_BYTES / 2
    return pad_to_indices(segment, low, high) if fits_in_memory else segment


def _clip_slight_overhang(correction: Correction, segment: Segment) -> Correction:
    """Return `correction` without its voxels beyond the grid of `segment`, unless they are a real part of the organ."""
    region, grid = correction.region, segment.grid
    if not segment.measure_overhang([region]).any():
        return correction
    clipped = _clip_region(region, grid)
    if region.voxel_count - clipped.voxel_count > MAX_CLIPPED_FRACTION * segment.organ.voxel_count:
        return correction
    centre = grid.crop(clipped.box).to_world(clipped.median_index) if clipped.voxel_count else correction.centre
    return replace(correction, region=clipped, volume_ml=compute_volume_ml(clipped, grid), centre=centre)


def _clip_region(region: Region, grid: Grid) -> Region:
    sides = zip(region.box, grid.shape, strict=True)
    box = tuple(slice(*np.clip([side.start, side.stop], 0, count).tolist()) for side, count in sides)
    return Region.from_mask(region.to_array(box), box)


def _find_cropped_axes(segment: Segment) -> Array:
    """Return for each array axis (3,) whether the grid of `segment` ends at its paint on both sides by cropping."""
    organ, sides = segment.organ, zip(segment.organ.box, segment.grid.shape, strict=True)
    is_tight = np.array([max(side.start, count - side.stop) <= CROP_MARGIN for side, count in sides])
    # Solid paint that spans one axis only is more likely an organ that leaves the scan at both ends.
    is_sparse = [not np.moveaxis(organ.voxels, axis, 0).any(axis=(1, 2)).all() for axis in range(3)]
    is_thin = np.array(organ.voxels.shape) <= 2 * CROP_MARGIN
    return is_tight & (is_tight.all() | np.array(is_sparse) | is_thin)
