"""Grooming: from a segment to a single solid component on a small working grid."""

from dataclasses import dataclass
from hashlib import sha256

import numpy as np

from ..arrays import Array
from ..errors import ShapePriorError
from ..geometry import masks
from ..geometry.components import Components, find_cavities
from ..geometry.grid import Grid, Region, Volume, compute_dice
from ..geometry.masks import format_size
from ..geometry.point_cloud import OrientedPointCloud
from ..geometry.polydata import extract_isosurface
from ..geometry.rasterising import rasterise_surface
from ..geometry.surface import Surface

MAX_SECONDARY_VOLUME_FRACTION = 0.25  # Larger secondary components indicate another organ, not noise.
MIN_VOXELS = 64
OCCUPANCY_LEVEL = 0.50001  # Exactly 0.5 is common, and rounding would make the digest depend on the axis order.
OMITTED_PART_DISTANCE = 0.1  # Organ radii. Anything closer is within the error of a fit.
MIN_OMITTED_FRACTION = 0.003  # Of the organ's size.
TOO_THIN_ERROR = "the label is too thin or too scattered to be an organ"


@dataclass(frozen=True, eq=False)
class GroomedMask:
    """A groomed case: its `boundary` points, and its mask on `grid`, bit-packed so that thousands fit in memory.

    `size` is in mm³ (mm² in 2D), `notes` describe what grooming changed, and `digest` identifies duplicates.
    `nominal_pixel_width` is that of the input's grid.
    """

    boundary: OrientedPointCloud
    grid: Grid
    packed_voxels: Array
    size: float
    notes: tuple[str, ...]
    digest: str
    nominal_pixel_width: float | None = None

    @property
    def radius(self) -> float:
        return masks.compute_equivalent_radius(self.size, self.grid.dimension)

    @property
    def mask(self) -> Volume:
        voxels = np.unpackbits(self.packed_voxels, count=int(np.prod(self.grid.shape)))
        return Volume(voxels.reshape(self.grid.shape).view(bool), self.grid)

    def assess_fit(self, surface: Surface) -> tuple[float, list[str]]:
        """Return the Dice of the fitted `surface`, and a note if a part of the mask lies well outside it."""
        if not np.isfinite(surface.points).all():
            return 0.0, []
        mask, interior = self.mask, rasterise_surface(surface, self.grid)
        size = _measure_omitted_size(mask, interior, self.radius)
        note = (
            f"its surface omits thin parts of {format_size(size, self.grid.dimension, self.nominal_pixel_width)} in all"
        )
        return compute_dice(interior, mask.voxels), [note] if size > MIN_OMITTED_FRACTION * self.size else []


def groom_mask(organ: Region, grid: Grid, point_count: int = 1300) -> GroomedMask:
    """Keep the largest connected component of `organ`, a region of `grid`, and fill its cavities.

    The boundary is sampled densely enough for a template of `point_count` points. Raise `ShapePriorError` if the region
    is too small, too thin, truncated by the scan, or has several large components.
    """
    d, pixel_width = grid.dimension, grid.nominal_pixel_width
    if organ.voxel_count < MIN_VOXELS:
        raise ShapePriorError(f"the label has {organ.voxel_count} voxels, too few; the minimum is {MIN_VOXELS}")
    if masks.find_truncating_faces(organ, grid):
        raise ShapePriorError("the edge of the scan cuts the organ off; training cases must show the whole organ")
    source = organ.to_volume(grid).reorient_to_lps()
    radius = masks.compute_equivalent_radius(organ.voxel_count * grid.voxel_size, d)
    working_grid = masks.make_working_grid(source.grid, radius, margin=0)
    occupancy = source.resample_to(working_grid).voxels
    components = Components.from_mask(is_occupied := occupancy > OCCUPANCY_LEVEL, fully_connected=True)
    sizes = np.sort(components.counts[1:])[::-1] * working_grid.voxel_size
    if sizes.sum() < 0.5 * organ.voxel_count * grid.voxel_size:
        raise ShapePriorError(TOO_THIN_ERROR)
    if sizes[1:].sum() > MAX_SECONDARY_VOLUME_FRACTION * sizes[0]:
        raise ShapePriorError(
            f"the label holds {len(sizes)} separate bodies, the largest of {format_size(sizes[0], d, pixel_width)} and "
            f"{format_size(sizes[1], d, pixel_width)}; give each organ a label of its own"
        )
    largest = components.paint_values(np.arange(len(components.counts)) == components.counts.argmax())
    cavities = find_cavities(largest)
    cavity_size = np.count_nonzero(cavities) * working_grid.voxel_size
    notes = [f"dropped islands of {format_size(sizes[1:].sum(), d, pixel_width)} in all"] if len(sizes) > 1 else []
    notes += [f"filled cavities of {format_size(cavity_size, d, pixel_width)} in all"] if cavity_size else []
    # A part thinner than half a working voxel is in no component.
    thin_size = _measure_omitted_size(Volume(occupancy, working_grid), is_occupied, radius)
    if thin_size > MIN_OMITTED_FRACTION * sizes[0]:
        notes.append(f"dropped thin parts of {format_size(thin_size, d, pixel_width)} in all")
    occupancy[cavities], occupancy[is_occupied & ~largest & ~cavities] = 1, 0
    boundary = extract_isosurface(masks.blur_volume(Volume(occupancy, working_grid), 0.5))
    if len(boundary.points) < MIN_VOXELS:
        raise ShapePriorError(TOO_THIN_ERROR)
    cloud = OrientedPointCloud.from_surface(boundary, 5 * max(point_count, 1000), normal_weight=0.2 * radius)
    packed = np.packbits(largest | cavities)
    geometry = np.r_[source.grid.origin, source.grid.steps.ravel()].round(2) + 0  # Adding 0 turns -0.0 into 0.0.
    digest = sha256(packed.tobytes() + geometry.tobytes()).hexdigest()[:16]
    return GroomedMask(cloud, working_grid, packed, float(sizes[0] + cavity_size), tuple(notes), digest, pixel_width)


def _measure_omitted_size(occupancy: Volume, body: Array, radius: float) -> float:
    """Return the mm³ (mm² in 2D) of `occupancy` that lie well outside the boolean `body` of an organ of `radius` mm."""
    distance_voxels = max(OMITTED_PART_DISTANCE * radius / occupancy.grid.spacing[0], 2)
    return masks.sum_distant_occupancy(occupancy.voxels, body, distance_voxels) * occupancy.grid.voxel_size
