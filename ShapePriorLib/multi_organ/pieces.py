"""Finding, without a model, the pieces of one organ's label that are continuous with another organ."""

from collections.abc import Iterator

import numpy as np
import SimpleITK as sitk

from ..geometry.contact import measure_contact, split_components
from ..geometry.grid import Grid, Region, Volume, merge_regions
from ..geometry.masks import blur_volume, compute_equivalent_radius, compute_signed_distance

BASIN_SPACING, MIN_BASIN_DEPTH = 0.06, 0.02  # Radii of the two organs together.
MIN_PIECE_FRACTION = 0.01  # Of the organ that would gain it. A smaller piece is within raters' differences.
MIN_CONTACT_RATIO = 0.5  # Of the cross-section of a ball with the piece's volume.


def find_pieces(source: Region, target: Region, grid: Grid) -> Iterator[Region]:
    """Yield the pieces of `source` that have a broad face on `target`, and at most a narrower one on the rest.

    Two organs meet at a neck, whereas a mislabelled piece and its organ form one body. The pieces are therefore cut
    along the watershed of the depth within both organs together. Whole components of `source` are yielded too.
    """
    min_count = MIN_PIECE_FRACTION * target.voxel_count
    for component in split_components(source):
        contact = measure_contact(component, target, grid)
        if component.voxel_count < min_count or contact < _compute_min_contact(min_count, grid):
            continue
        if contact > _compute_min_contact(component.voxel_count, grid):
            yield component
        for piece in _split_at_necks(component, target, grid):
            contact, rest = measure_contact(piece, target, grid), component.subtract_regions([piece])
            min_contact = max(_compute_min_contact(piece.voxel_count, grid), measure_contact(piece, rest, grid))
            if piece.voxel_count >= min_count and rest.voxel_count and contact > min_contact:
                yield piece


def select_adjoining(region: Region, target: Region, grid: Grid) -> Iterator[Region]:
    """Yield the components of `region` that are large enough to be pieces, and have a broad face on `target`."""
    for piece in split_components(region):
        is_large = piece.voxel_count >= MIN_PIECE_FRACTION * target.voxel_count
        if is_large and measure_contact(piece, target, grid) > _compute_min_contact(piece.voxel_count, grid):
            yield piece


def _compute_min_contact(voxel_count: float, grid: Grid) -> float:
    radius = compute_equivalent_radius(voxel_count * grid.voxel_size, grid.dimension)
    return MIN_CONTACT_RATIO * (np.pi * radius**2 if grid.dimension == 3 else 2 * radius)


def _split_at_necks(component: Region, target: Region, grid: Grid) -> Iterator[Region]:
    """Yield each part of `component` that lies in one basin and touches `target`, with what its removal cuts off."""
    both = merge_regions([component, target])
    radius = compute_equivalent_radius(both.voxel_count * grid.voxel_size, grid.dimension)
    coarse = grid.crop(both.box).make_isotropic(BASIN_SPACING * radius, 2 * BASIN_SPACING * radius)
    depth = blur_volume(
        compute_signed_distance(Volume(both.to_volume(grid).resample_to(coarse).voxels > 0.5, coarse)), 1
    )
    height = Volume(-depth.voxels, coarse).to_image()
    basins = sitk.MorphologicalWatershed(height, MIN_BASIN_DEPTH * radius, markWatershedLine=False)
    numbers = sitk.GetArrayFromImage(
        sitk.Resample(basins, component.to_volume(grid).to_image(), interpolator=sitk.sitkNearestNeighbor)
    )
    for number in np.unique(numbers[component.voxels]):
        basin = Region.from_mask(component.voxels & (numbers == number), component.box)
        if measure_contact(basin, target, grid):
            body = split_components(component.subtract_regions([basin]))[:1]
            parts = split_components(component.subtract_regions(body))
            yield merge_regions(part for part in parts if measure_contact(part, target, grid))
