"""Giving each voxel that two organs claim to the one in whose fitted surface it lies deeper."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from ..arrays import Array
from ..geometry.contact import intersect_regions
from ..geometry.grid import Grid, Region, Volume
from ..geometry.masks import compute_signed_distance
from ..geometry.rasterising import rasterise_surface
from ..geometry.surface import Surface
from ..results.multi_organ import OrganResult
from ..results.result import Correction, compute_volume_ml

DEPTH_SPACING = 0.05  # Organ radii.


def resolve_overlaps(organs: Sequence[OrganResult], grid: Grid) -> list[OrganResult]:
    """Return `organs` with corrections that leave them disjoint on `grid`.

    No correction touches a moved piece, or adds another organ's voxel. An applied addition comes before one that is
    only listed. Where the input's own layers overlap, one organ gets a removal.
    """
    moved = [move.region for organ in organs for move in organ.gained]
    present = [organ.segment.organ for organ in organs if organ.segment]
    resolved = [_exclude_voxels(organ, moved, grid, organ.corrections) for organ in organs]
    resolved = [_exclude_voxels(organ, present, grid, _list_additions(organ)) for organ in resolved]
    for i, j in combinations([index for index, organ in enumerate(organs) if organ.result], 2):
        first, second = _split_additions(resolved[i], resolved[j], grid)
        resolved[i], resolved[j] = _split_shared_voxels(first, second, grid)
    return resolved


def _list_additions(organ: OrganResult) -> list[Correction]:
    return [correction for correction in organ.corrections if correction.kind == "add" and not correction.locked]


def _split_additions(first: OrganResult, second: OrganResult, grid: Grid) -> tuple[OrganResult, OrganResult]:
    for a in _list_additions(first):
        for b in _list_additions(second):
            contested = intersect_regions(a.region, b.region)
            if not contested.voxel_count:
                continue
            won = _select_deeper(contested, first, second, grid) if a.applied == b.applied else contested
            won, lost = (won, contested.subtract_regions([won]))[:: -1 if b.applied > a.applied else 1]
            first = _exclude_voxels(first, [lost], grid, _list_additions(first))
            second = _exclude_voxels(second, [won], grid, _list_additions(second))
    return first, second


def _split_shared_voxels(first: OrganResult, second: OrganResult, grid: Grid) -> tuple[OrganResult, OrganResult]:
    assert first.segment and second.segment
    shared = intersect_regions(first.segment.organ, second.segment.organ)
    shared = shared.subtract_regions(c.region for organ in (first, second) for c in organ.list_applied("remove"))
    if not shared.voxel_count:
        return first, second
    # A lesion label never changes, so its organ keeps the voxel.
    won = _select_deeper(shared, first, second, grid).voxels | ~first.segment.find_removable(shared.box)
    won &= second.segment.find_removable(shared.box)
    lost = ~won & first.segment.find_removable(shared.box)
    return (
        _add_removal(first, Region.from_mask(shared.voxels & lost, shared.box), second.name, grid),
        _add_removal(second, Region.from_mask(shared.voxels & won, shared.box), first.name, grid),
    )


def _add_removal(organ: OrganResult, region: Region, other_name: str, grid: Grid) -> OrganResult:
    if not (region.voxel_count and organ.result):
        return organ
    removal = Correction.from_region("remove", region, grid, organ.result.surface, 1.0, None)
    others = _exclude_voxels(organ, [region], grid, organ.corrections).corrections
    return replace(organ, corrections=(*others, replace(removal, artefact=f"overlap with the {other_name}")))


def _select_deeper(region: Region, first: OrganResult, second: OrganResult, grid: Grid) -> Region:
    """Return the voxels of `region` that lie deeper in the fitted surface of `first` than in that of `second`."""
    assert first.result and second.result
    points, voxels = grid.crop(region.box).to_world(np.argwhere(region.voxels)), region.voxels.copy()
    voxels[region.voxels] = _measure_depth(first.result.surface, points) > _measure_depth(second.result.surface, points)
    return Region(region.box, voxels)


def _measure_depth(surface: Surface, points: Array) -> Array:
    radius = surface.equivalent_radius
    grid = Grid.from_bounds(surface.points, DEPTH_SPACING * radius, 4 * DEPTH_SPACING * radius)
    return compute_signed_distance(Volume(rasterise_surface(surface, grid), grid)).interpolate_at(points, None)


def _exclude_voxels(
    organ: OrganResult, regions: Iterable[Region], grid: Grid, affected: Sequence[Correction]
) -> OrganResult:
    """Return `organ` with `regions` subtracted from its `affected` corrections, and without any that become empty."""
    regions, corrections = list(regions), []
    for correction in organ.corrections:
        if correction in affected:
            region = correction.region.subtract_regions(regions)
            correction = replace(correction, region=region, volume_ml=compute_volume_ml(region, grid))
        corrections += [correction] * (correction.region.voxel_count > 0)
    return replace(organ, corrections=tuple(corrections))
