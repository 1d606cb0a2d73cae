"""The corrections proposed for a segment snapshot."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ..arrays import Array, Box
from ..fitting.evidence.clicks import NO_CLICKS, Clicks
from ..geometry.grid import Grid, Region, Volume, merge_regions
from ..geometry.masks import blur_volume, format_size
from ..geometry.polydata import extract_isosurface
from ..geometry.surface import Surface, concatenate_surfaces
from ..io.images.voxels import make_slice_grid
from ..results.result import Completion, Correction, CorrectionSet, Result, Slice

ENVELOPE_RESOLUTION = 64  # Voxels along the longest side of a correction.


@dataclass(frozen=True, eq=False)
class Proposal(CorrectionSet):
    """A `Result` without its label map, on the 3D `grid` of the snapshot that it came from.

    `is_restricted` tells that some corrections were ruled out, and `is_whole_organ` that they complete or segment the
    organ rather than refine it. `clicks` are those that were obeyed, in 3D. `next_slice` is a `Completion`'s.
    `envelopes` caches a coarse surface for each correction, so that the worker computes it and the GUI does not.
    """

    grid: Grid
    clicks: Clicks = NO_CLICKS
    is_restricted: bool = False
    is_whole_organ: bool = False
    interval_ml: tuple[float, float] | None = None
    next_slice: Slice | None = None
    envelopes: dict[Region, Surface] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        for region in (correction.region for correction in self.corrections):
            if region not in self.envelopes and 1 not in self.grid.shape:
                self.envelopes[region] = _build_envelope(region.to_volume(self.grid))

    @classmethod
    def from_result(cls, result: Result, grid: Grid, clicks: Clicks) -> Self:
        """Return `result` as a proposal on the 3D `grid`, which has a single slice if `result` is 2D."""
        corrections = tuple(_lift_correction(correction, grid) for correction in result.corrections)
        surface = result.surface.with_points(lift_to_3d(result.surface.points, grid))
        proposal = cls(surface, corrections, reword_notes(result), result.volume_before_ml, grid, clicks)
        if isinstance(result, Completion):  # Completions are always 3D.
            return replace(proposal, is_whole_organ=True, interval_ml=result.interval_ml, next_slice=result.next_slice)
        return proposal

    def restore_choices(self, toggled: Sequence[Correction]) -> Self:
        """Return a copy in which each correction has the state of the last of `toggled` that is mostly the same region.

        `toggled` are corrections of earlier proposals on this grid. A correction that contains a click keeps its state.
        """
        clicked_voxels, corrections = self.clicks.find_voxels(self.grid), []
        for correction in self.corrections:
            matches = [earlier for earlier in toggled if _is_same_correction(correction, earlier)]
            is_restored = matches and not correction.region.contains_voxels(clicked_voxels).any()
            corrections.append(replace(correction, applied=matches[-1].applied) if is_restored else correction)
        return replace(self, corrections=tuple(corrections))

    def describe_volume(self, volume_ml: float) -> str:
        """Format `volume_ml` with its unit, as an area if the image is 2D."""
        grid = _squeeze_grid(self.grid) if 1 in self.grid.shape else self.grid
        return format_size(1000 * volume_ml, grid.dimension, grid.nominal_pixel_width)

    def merge_regions(self, kind: str, *, applied: bool = True) -> Region:
        """Return the union of the corrections of `kind` whose state equals `applied`."""
        return merge_regions(self.list_regions(kind, applied=applied))

    def build_envelope(self, kind: str, *, applied: bool = True) -> Surface | None:
        """Return a coarse surface around `merge_regions(kind, applied)`, or None if that is empty or 2D."""
        regions = self.list_regions(kind, applied=applied)
        if not regions or 1 in self.grid.shape:
            return None
        return concatenate_surfaces([self.envelopes[region] for region in regions])

    def exclude_locked(self, get_locked: Callable[[Box], Array]) -> Self:
        """Return a copy without the locked voxels, which `get_locked` returns as a boolean array for any box.

        `interval_ml` is shifted by the change in volume.
        """
        kept, is_restricted = [], self.is_restricted
        for correction in self.corrections:
            region = correction.region
            unlocked = Region.from_mask(region.voxels & ~get_locked(region.box), region.box)
            is_restricted |= unlocked.voxel_count < region.voxel_count
            if unlocked.voxel_count == region.voxel_count:
                kept.append(correction)
            elif unlocked.voxel_count:
                volume_ml = correction.volume_ml * unlocked.voxel_count / region.voxel_count
                kept.append(replace(correction, region=unlocked, volume_ml=volume_ml))
        remainder = replace(self, corrections=tuple(kept), is_restricted=is_restricted)
        if not self.interval_ml:
            return remainder
        low, high = np.maximum(np.add(self.interval_ml, remainder.volume_after_ml - self.volume_after_ml), 0).tolist()
        return replace(remainder, interval_ml=(low, high))


def reword_notes(result: CorrectionSet) -> tuple[str, ...]:
    """Return the notes of `result` without label values, which are internal to the worker's label map."""
    return tuple(re.sub(r"under label \d+", "in another segment", note) for note in result.notes)


def lift_to_3d(points: Array, grid: Grid) -> Array:
    """Return `points` (..., d) as LPS points (..., 3). 2D points are in the plane of the single-slice `grid`."""
    if points.shape[-1] == 3:
        return points
    return grid.to_world(np.insert(_squeeze_grid(grid).to_index(points), grid.shape.index(1), 0, axis=-1))


def project_to_image(points: Array, grid: Grid) -> Array:
    """Return LPS `points` (N, 3) in the 2D coordinates of a single-slice `grid`, or unchanged for any other grid."""
    if 1 not in grid.shape:
        return points
    return _squeeze_grid(grid).to_world(np.delete(grid.to_index(points), grid.shape.index(1), axis=-1))


def _squeeze_grid(grid: Grid) -> Grid:
    return make_slice_grid(grid, grid.shape.index(1))


def _is_same_correction(first: Correction, second: Correction) -> bool:
    """Return whether both are of one kind, and share more than half of the smaller one's voxels."""
    shared_count = np.count_nonzero(first.region.voxels & second.region.to_array(first.region.box))
    return first.kind == second.kind and 2 * shared_count > min(first.region.voxel_count, second.region.voxel_count)


def _lift_correction(correction: Correction, grid: Grid) -> Correction:
    if len(box := correction.region.box) == 3:
        return correction
    axis = grid.shape.index(1)
    region = Region((*box[:axis], slice(0, 1), *box[axis:]), np.expand_dims(correction.region.voxels, axis))
    return replace(correction, region=region, centre=lift_to_3d(correction.centre, grid))


def _build_envelope(block: Volume) -> Surface:
    """Return a surface slightly outside `block`, so that the segment's own surface does not hide a removal."""
    spacing = block.grid.spacing
    step = max(np.max(spacing * block.grid.shape) / ENVELOPE_RESOLUTION, spacing.min())
    coarse = blur_volume(block.resample_to(block.grid.make_isotropic(step, 3 * step + spacing.max())), 1)
    surface = extract_isosurface(coarse, 0.3 * coarse.voxels.max())
    return surface.with_points(surface.points + 0.3 * spacing.max() * surface.normals)
