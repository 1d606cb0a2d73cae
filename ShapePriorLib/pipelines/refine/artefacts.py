"""Defects that no anatomy or surgery leaves. They are found on the input's own grid, without a model or a scan."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from ...arrays import Array
from ...fitting.preprocessed_mask import PreprocessedMask
from ...geometry import masks
from ...geometry.components import Components, find_cavities, label_components
from ...geometry.grid import Grid, Region, Volume
from ...geometry.morphology import compute_closing_depth, count_holes
from ...results.result import CorrectionKind
from .proposal import Edit

# Lengths are in organ radii, and fractions are of the organ's volume.
MIN_ISLAND_DISTANCE = 0.2  # Correct labels have closer islands where a thin lobe breaks up.
MAX_ISLAND_FRACTION = 0.1
MAX_GAP_WIDTH = 0.3  # Slices farther apart were painted for `complete`.
MAX_CAP_AREA_RATIO = 0.8  # Of a rounded body's last slice to the one before it.
MAX_PORE_RADIUS, MAX_PORE_FRACTION = 0.06, 0.003  # A wider hole could be a large vessel, a lesion or an ablation.
MAX_MANUAL_HOLE_COUNT = 30  # Cavities and tunnels. A rater leaves out a few vessels, and a threshold dozens.
MIN_POROSITY = 0.015  # A smaller volume of pores is mostly fissures, so only the cavities are filled.
NEIGHBOURHOOD_WIDTH, MIN_NEIGHBOURHOOD_OCCUPANCY = 0.06, 0.58  # A smooth boundary has an occupancy of one half.
HOLE_RESOLUTION = 0.02  # Holes are counted at about this spacing, so that the count does not depend on the voxel size.


def repair_artefacts(organ: Region, grid: Grid) -> tuple[PreprocessedMask, list[Edit]]:
    """Return the region `organ` of `grid` without far islands, empty slices and pores, and the edits that do that."""
    radius, edits = PreprocessedMask(organ, grid).radius, list[Edit]()

    def apply_changes(kind: CorrectionKind, artefact: str, changes: Array) -> Region:
        if not changes.any():
            return organ
        edits.append(Edit(kind, Region.from_mask(changes, organ.box), 1, artefact=artefact))
        return Region.from_mask(organ.voxels ^ changes, organ.box)

    organ = apply_changes("remove", "islands", _find_islands(organ.to_volume(grid), radius))
    organ = apply_changes("add", "empty slices", _interpolate_empty_slices(organ.to_volume(grid), radius))
    strides = np.maximum(np.rint(HOLE_RESOLUTION * radius / grid.spacing), 1).astype(int)
    cavity_count, tunnel_count = count_holes(organ.voxels[tuple(slice(None, None, stride) for stride in strides)])
    if cavity_count + tunnel_count <= MAX_MANUAL_HOLE_COUNT:
        return PreprocessedMask(organ, grid), edits
    cavities, pores = _find_pores(organ.to_volume(grid), radius)
    if np.count_nonzero(pores) < MIN_POROSITY * organ.voxel_count:
        return PreprocessedMask(apply_changes("add", "small holes", cavities), grid), edits
    organ = apply_changes("add", "small holes", pores)
    return PreprocessedMask(organ, grid, tunnel_count / (cavity_count + tunnel_count)), edits


def _find_islands(organ: Volume, radius: float) -> Array:
    """Return the voxels of the small components that lie far from every large one.

    Components are found on a coarse grid, which joins only those that are too close to be islands.
    """
    coarse = _resample_coarsely(organ, radius)
    is_occupied = coarse.voxels > 0
    labels, _ = label_components(is_occupied, fully_connected=True)
    sizes = np.bincount(labels[is_occupied], coarse.voxels[is_occupied])
    is_large = sizes > MAX_ISLAND_FRACTION * sizes.max()
    if is_large[1:].all():
        return np.zeros_like(organ.voxels)
    depth = masks.compute_signed_distance(Volume(is_large[labels] & (coarse.voxels > 0.1), coarse.grid)).voxels
    distances, is_small = np.full(len(sizes), np.inf), is_occupied & ~is_large[labels]
    np.minimum.at(distances, labels[is_small], -depth[is_small])
    # A larger component must lie farther away, since it could be a lobe that a missing part has detached.
    diameters = 2 * radius * (sizes / sizes.sum()) ** (1 / organ.grid.dimension)
    islands = (distances > MIN_ISLAND_DISTANCE * radius + diameters)[labels] & is_small
    return organ.voxels & Volume(islands, coarse.grid).threshold_on(organ.grid, 0.5)


def _find_pores(organ: Volume, radius: float) -> tuple[Array, Array]:
    """Return the voxels of the small cavities, and those of the small cavities and narrow tunnels together."""
    holes = Components.from_mask(find_cavities(organ.voxels))
    cavities = holes.paint_values(holes.counts < MAX_PORE_FRACTION * np.count_nonzero(organ.voxels))
    coarse = _resample_coarsely(Volume(organ.voxels | cavities, organ.grid), radius)
    closed = compute_closing_depth(Volume(coarse.voxels > 0.5, coarse.grid), MAX_PORE_RADIUS * radius)
    occupancy = masks.blur_volume(coarse, NEIGHBOURHOOD_WIDTH * radius / coarse.grid.spacing[0]).voxels
    interior = Volume((closed.voxels > 0) & (occupancy > MIN_NEIGHBOURHOOD_OCCUPANCY), coarse.grid)
    return cavities, cavities | (~organ.voxels & interior.threshold_on(organ.grid, 0.5))


def _resample_coarsely(organ: Volume, radius: float) -> Volume:
    grid = masks.make_working_grid(organ.grid, radius, margin=2 * MAX_PORE_RADIUS)
    return organ.resample_to(grid)


def _interpolate_empty_slices(organ: Volume, radius: float) -> Array:
    """Return the voxels of each short run of empty slices, interpolated between the signed distances on its sides."""
    voxels, spacing, filled = organ.voxels, organ.grid.spacing, organ.voxels.copy()
    for axis in range(voxels.ndim):
        slices, pixel_spacing = np.moveaxis(filled, axis, 0), np.delete(spacing, axis)
        for before, after in _find_gaps(slices):
            width = (after - before - 1) * spacing[axis]
            overlap = np.count_nonzero(slices[before] & slices[after]) * pixel_spacing.prod()
            is_wide = overlap > (2 * width) ** (voxels.ndim - 1)
            if width <= MAX_GAP_WIDTH * radius and is_wide and not _are_separate_caps(slices, before, after):
                first, last = (_compute_slice_distance(slices[index], pixel_spacing) for index in (before, after))
                for index in range(before + 1, after):
                    slices[index] = (after - index) * first + (index - before) * last > 0
    return filled & ~voxels


def _find_gaps(slices: Array) -> Iterator[tuple[int, int]]:
    """Yield the indices of the occupied `slices` before and after each run of empty ones."""
    occupied = np.flatnonzero(slices.any(axis=tuple(range(1, slices.ndim))))
    for position in np.flatnonzero(np.diff(occupied) > 1):
        yield occupied[position], occupied[position + 1]


def _are_separate_caps(slices: Array, before: int, after: int) -> bool:
    """Return whether the `slices` at `before` and `after` are the caps of separate bodies, not sections of one."""
    sides = slices[max(before - 1, 0) : before + 1][::-1], slices[after : after + 2]
    return all(np.count_nonzero(side[0]) < MAX_CAP_AREA_RATIO * np.count_nonzero(side[-1]) for side in sides)


def _compute_slice_distance(pixels: Array, spacing: Array) -> Array:
    padded, interior = np.pad(pixels, 1), (slice(1, -1),) * pixels.ndim
    return (ndimage.distance_transform_edt(padded, spacing) - ndimage.distance_transform_edt(~padded, spacing))[
        interior
    ]
