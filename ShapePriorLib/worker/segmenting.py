"""A segmentation of the scan, as a proposal to fill an empty segment."""

from dataclasses import replace

import numpy as np

from ..fitting.evidence.clicks import Clicks
from ..geometry.grid import Grid, Region, Volume
from ..progress import Progress
from ..results.result import Correction, compute_volume_ml
from ..results.segmentation import Segmentation
from .proposal import Proposal, lift_to_3d
from .snapshot import SegmentSnapshot


def create_proposal(result: Segmentation, scan_grid: Grid, snapshot: SegmentSnapshot, clicks: Clicks) -> Proposal:
    """Return `result`, which is on the 3D `scan_grid`, as one addition to the empty `snapshot` that obeys `clicks`."""
    grid, organ = snapshot.grid, result.organ
    if len(organ.box) == 2:
        organ = Region.from_mask(Volume.from_image(result.mask).voxels.reshape(scan_grid.shape))
    surface = result.surface.with_points(lift_to_3d(result.surface.points, scan_grid))
    added = _resample_region(organ, scan_grid, grid).subtract_regions([snapshot.fixed_region])
    addition = Correction("add", added, compute_volume_ml(added, grid), surface.points.mean(axis=0), "", 1, None, True)

    notes = result.notes
    if (scan_grid.contains_points(surface.points) & ~grid.contains_points(surface.points)).any():
        notes += ("The organ reaches beyond the segmentation's geometry, so part of it is left out.",)
    parts_ml = compute_volume_ml(snapshot.fixed_region, grid)
    proposal = Proposal(surface, (addition,) * bool(added.voxel_count), notes, parts_ml, grid, clicks)
    return replace(proposal, is_whole_organ=True, interval_ml=result.interval_ml)


def exclude_neighbours(proposal: Proposal, neighbours: Region, *, progress: Progress) -> Proposal:
    """Return `proposal` without the voxels of `neighbours`, with a note if that changes it."""
    progress("Excluding other segments", 0, 1)
    remainder = proposal.exclude_locked(neighbours.to_array)
    if not remainder.is_restricted:
        return proposal
    excluded = proposal.describe_volume(proposal.volume_after_ml - remainder.volume_after_ml)
    note = f"Another {excluded} of the organ is in other segments, and is left out."
    return replace(remainder, is_restricted=False, notes=(*proposal.notes, note))


def _resample_region(region: Region, source: Grid, target: Grid) -> Region:
    if source.shape == target.shape and np.allclose(source.corners, target.corners, atol=1e-3):
        return region
    block = region.to_volume(source)
    box = target.find_enclosing_box(block.grid.corners)
    return Region.from_mask(block.resample_to(target.crop(box)).voxels >= 0.5, box)
