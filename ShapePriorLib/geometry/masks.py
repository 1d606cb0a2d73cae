"""Measurements of masks, and working grids whose spacing scales with the organ."""

from itertools import product

import numpy as np
import SimpleITK as sitk

from ..arrays import Array
from .grid import MM_PER_INCH, Grid, Region, Volume
from .separable import convolve_separably

VOXELS_PER_RADIUS = {2: 100, 3: 36}
MAX_WORKING_VOXELS = 2_000_000


def compute_equivalent_radius(size: float, dimension: int) -> float:
    """Return the radius of the ball with volume `size` if `dimension` is 3, or of the disc with that area if 2."""
    return float((size / (np.pi if dimension == 2 else 4 * np.pi / 3)) ** (1 / dimension))


def format_size(size: float, dimension: int, nominal_pixel_width: float | None = None) -> str:
    """Format `size`, in mm³ if `dimension` is 3 and in mm² if 2, as mL or cm² for a message.

    With the `nominal_pixel_width` of a `Grid` that has no real spacing, it is formatted as a number of pixels.
    """
    if nominal_pixel_width:
        count = round(size / nominal_pixel_width**2)
        return f"{count:,} pixel{'s' * (count != 1)}"
    value, unit = (size / 100, "cm²") if dimension == 2 else (size / 1000, "mL")
    return f"{value:,.0f} {unit}" if value >= 10 else f"{value:.2g} {unit}"


def get_length_unit(nominal_pixel_width: float | None) -> str:
    """Return the name of the unit of positions on a `Grid` with this `nominal_pixel_width`."""
    if nominal_pixel_width is None:
        return "mm"
    return "pixels" if nominal_pixel_width == 1 else f"mm at {MM_PER_INCH / nominal_pixel_width:.0f} dpi"


def make_working_grid(grid: Grid, radius: float, margin: float) -> Grid:
    """Return an isotropic grid for an organ of `radius` millimetres that covers `grid` plus `margin` organ radii."""
    extent = grid.spacing * grid.shape + 2 * margin * radius
    min_spacing = (np.prod(extent) / MAX_WORKING_VOXELS) ** (1 / grid.dimension)
    spacing = max(radius / VOXELS_PER_RADIUS[grid.dimension], min_spacing)
    return grid.make_isotropic(spacing, max(margin * radius, 4 * spacing))


def blur_volume(volume: Volume, sigma_voxels: float) -> Volume:
    """Return `volume` in float32, smoothed by a Gaussian with a standard deviation of `sigma_voxels`."""
    radius = int(3 * sigma_voxels + 0.5)
    kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma_voxels) ** 2) if radius else np.ones(1)
    return Volume(convolve_separably(volume.voxels, kernel), volume.grid)


def sum_distant_occupancy(occupancy: Array, body: Array, distance_voxels: float) -> float:
    """Return the sum of `occupancy` further than about `distance_voxels` from the boolean `body` on the same grid.

    The body is probed in 26 directions, or 8 in 2D, which is much faster than a distance map for a few voxels.
    """
    indices = np.array(np.unravel_index(np.flatnonzero((occupancy > 0) & ~body), body.shape))
    for direction in filter(any, product((-1, 0, 1), repeat=body.ndim)):
        step = np.rint(np.multiply(direction, distance_voxels / np.linalg.norm(direction))).astype(int)
        is_near = body.take(np.ravel_multi_index(tuple(indices + step[:, None]), body.shape, "clip"))
        indices = indices.compress(~is_near, axis=1)
    return float(occupancy[tuple(indices)].sum())


def compute_signed_distance(mask: Volume) -> Volume:
    """Return the distance in millimetres from the boundary of `mask`, positive inside."""
    image = sitk.SignedMaurerDistanceMap(
        mask.to_image(), insideIsPositive=True, squaredDistance=False, useImageSpacing=True
    )
    diagonal = float(np.linalg.norm(mask.grid.spacing * mask.grid.shape))
    # The filter measures from the centres of the outermost voxels, which lie inside the boundary.
    offset = np.float32(0.4 * mask.grid.spacing.min())
    return Volume(np.clip(sitk.GetArrayViewFromImage(image), -diagonal, diagonal) + offset, mask.grid)


def compute_subvoxel_distance(occupancy: Volume) -> Volume:
    """Return the signed distance in millimetres, without staircase artefacts, from the 0.5 level of `occupancy`.

    `occupancy` holds the fraction of each voxel that is inside, on an isotropic grid.
    """
    distance, spacing = compute_signed_distance(Volume(occupancy.voxels > 0.5, occupancy.grid)), occupancy.grid.spacing
    near = np.abs(distance.voxels) < 1.001 * spacing[0]
    distance.voxels[near] = 1.5 * spacing[0] * (occupancy.voxels[near] - 0.5)
    return distance


def find_truncating_faces(organ: Region, grid: Grid) -> list[tuple[int, int]]:
    """Return the faces of `grid` that truncate `organ`, as (array axis, 0 for the first face or -1 for the last).

    A face that the organ only touches, as in a tight crop, is excluded: its contact area is that of a thin cap.
    """
    radius = compute_equivalent_radius(organ.voxel_count * grid.voxel_size, grid.dimension)
    touched = [
        (axis, end)
        for axis, side in enumerate(organ.box)
        for end, touches in ((0, side.start == 0), (-1, side.stop == grid.shape[axis]))
        if touches
    ]
    is_tight_crop = len(touched) == 2 * grid.dimension

    def is_truncating(axis: int, end: int) -> bool:
        contact_area = np.count_nonzero(organ.voxels.take(end, axis)) * grid.voxel_size / grid.spacing[axis]
        cap_height = grid.spacing[axis] + (0.1 if is_tight_crop else 0.01) * radius
        chord = 2 * np.sqrt(2 * radius * cap_height)
        return bool(contact_area > (2 * chord if grid.dimension == 2 else np.pi * chord**2 / 4))

    return [face for face in touched if is_truncating(*face)]


def compute_weighted_centroid(distance: Volume) -> Array:
    """Return the centroid (d,) of a mask, weighted by its squared signed `distance` to discount lobes and leaks."""
    inside = distance.voxels > 0
    return distance.grid.to_world(np.average(np.argwhere(inside), axis=0, weights=distance.voxels[inside] ** 2))
