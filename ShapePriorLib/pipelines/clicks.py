"""The last step of every pipeline: making the result's mask agree with the user's clicks."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..arrays import Array, Box
from ..errors import ShapePriorError
from ..fitting.evidence.clicks import Clicks, compute_click_margin
from ..geometry.components import label_components
from ..geometry.grid import Grid, Region, Volume, merge_regions
from ..geometry.masks import compute_signed_distance
from ..io.images.segment import Segment
from ..results.result import Correction, CorrectionKind, Result

# A local edit fades out at a multiple of its click's distance from the boundary, within a range in organ radii.
EXTENT_RATIO, EXTENT_RANGE = 4, (0.15, 0.5)
MIN_KEPT_FRACTION = 0.7  # A correction that clicks trim to less than this is withheld.


def obey_clicks[R: Result](result: R, clicks: Clicks) -> R:
    """Return `result` with corrections that put each of `clicks` on its side of the mask's boundary.

    A correction that satisfies a click is applied, whatever its confidence. One that contradicts a click is trimmed or
    withheld. Any other click gets a local edit, as a correction of its own. Raise `ShapePriorError` if a click is
    outside the image, or would change another label.
    """
    if not clicks:
        return result
    segment, grid = result.segment, result.segment.grid
    voxels = clicks.find_voxels(grid)
    _check_editable(segment, clicks, voxels)
    clicked = {"add": voxels[clicks.is_inside], "remove": voxels[~clicks.is_inside]}
    requested = [c for c in result.corrections if c.region.contains_voxels(clicked[c.kind]).any()]
    applied = [c for c in result.corrections if c.applied or c in requested]

    added, removed = ([c.region for c in applied if c.kind == kind] for kind in ("add", "remove"))
    organ = merge_regions([segment.organ, *added]).subtract_regions(removed)
    edits = compute_local_edits(organ, grid, clicks, result.surface.equivalent_radius)
    corrections = []
    for correction in result.corrections:
        region = correction.region.subtract_regions(edits)
        is_trimmed = region.voxel_count < MIN_KEPT_FRACTION * correction.region.voxel_count
        is_applied = correction in requested or (correction.applied and not is_trimmed)
        if region.voxel_count:
            is_likely = is_applied or (correction.likely and not is_trimmed)
            volume_ml = correction.volume_ml * region.voxel_count / correction.region.voxel_count
            corrections.append(
                replace(correction, region=region, volume_ml=volume_ml, applied=is_applied, likely=is_likely)
            )
    corrections += _make_corrections(result, *edits)
    return replace(result, corrections=tuple(sorted(corrections, key=lambda correction: -correction.volume_ml)))


def obey_clicks_in_region(organ: Region, grid: Grid, clicks: Clicks, radius: float) -> Region:
    """Return `organ` on `grid` with a local edit at each of `clicks` that it contradicts. `radius` is its, in mm."""
    added, removed = compute_local_edits(organ, grid, clicks, radius)
    return merge_regions([organ, added]).subtract_regions([removed])


def compute_local_edits(organ: Region, grid: Grid, clicks: Clicks, radius: float) -> tuple[Region, Region]:
    """Return the voxels of `grid` to add to `organ` and to remove from it, so that it agrees with `clicks`.

    Each edit is a smooth bump or dent in the boundary, or a small ball if its click is far from the boundary. `radius`
    is the organ's, in millimetres.
    """
    voxels, edited = clicks.find_voxels(grid), organ
    centres = grid.to_world(voxels)
    for voxel, centre, is_inside in zip(voxels, centres, clicks.is_inside, strict=True):
        if edited.contains_voxels(voxel[None])[0] != is_inside:
            # Ending at the nearest opposite click, an edit cannot undo another.
            distances = np.linalg.norm(centres[clicks.is_inside != is_inside] - centre, axis=1)
            bump = _compute_bump(edited, grid, voxel, radius, distances.min(initial=np.inf))
            edited = merge_regions([edited, bump]) if is_inside else edited.subtract_regions([bump])
    added, removed = edited.subtract_regions([organ]), organ.subtract_regions([edited])
    return Region.from_mask(added.voxels, added.box), Region.from_mask(removed.voxels, removed.box)


def _compute_bump(organ: Region, grid: Grid, voxel: Array, radius: float, max_extent: float) -> Region:
    """Return the voxels that change side if the boundary of `organ` is pushed past `voxel`, within `max_extent` mm."""
    centre = grid.to_world(voxel)
    box = grid.find_enclosing_box(centre[None], EXTENT_RANGE[1] * radius + grid.spacing.max())
    index, local_grid, side = tuple(voxel - [s.start for s in box]), grid.crop(box), organ.to_array(box)
    is_same_side = side == side[index]
    depth = np.full(side.shape, EXTENT_RANGE[1] * radius)
    if not is_same_side.all():
        depth = np.minimum(depth, compute_signed_distance(Volume(is_same_side, local_grid)).voxels)
    margin = compute_click_margin(depth[index], radius)
    extent = min(np.clip(EXTENT_RATIO * depth[index], *radius * np.array(EXTENT_RANGE)), max_extent)
    near = local_grid.find_enclosing_box(centre[None], extent)
    squared_distance = np.sum((local_grid.crop(near).compute_positions(np.float32) - centre) ** 2, axis=-1)
    height = np.zeros(side.shape, np.float32)
    height[near] = (depth[index] + margin) * np.clip(1 - squared_distance / extent**2, 0, None)
    labels, _ = label_components(is_same_side & (depth < height))
    return Region.from_mask(labels == labels[index], box)


def _check_editable(segment: Segment, clicks: Clicks, voxels: Array) -> None:
    for index in np.flatnonzero(segment.organ.contains_voxels(voxels) != clicks.is_inside):
        box: Box = tuple(map(slice, voxels[index], voxels[index] + 1))
        if not (segment.find_addable if clicks.is_inside[index] else segment.find_removable)(box).all():
            reason = "is in another label, which is never changed; erase that label there first"
            raise ShapePriorError(f"{segment.name}: {clicks.describe_click(index)} {reason}")


def _make_corrections(result: Result, added: Region, removed: Region) -> Iterator[Correction]:
    """Yield a correction for the part of `added`, and of `removed`, that changes the input of `result`."""
    segment = result.segment
    changes: list[tuple[CorrectionKind, Box, Array]] = [
        ("add", added.box, added.voxels & segment.find_addable(added.box) & ~segment.organ.to_array(added.box)),
        ("remove", removed.box, removed.voxels & segment.find_removable(removed.box)),
    ]
    for kind, box, voxels in changes:
        if voxels.any():
            yield Correction.from_region(kind, Region.from_mask(voxels, box), segment.grid, result.surface, 1.0, None)
