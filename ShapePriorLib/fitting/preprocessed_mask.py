"""A mask resampled to a working grid whose spacing is proportional to the organ's radius."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Array
from ..geometry import masks
from ..geometry.components import find_cavities
from ..geometry.grid import Grid, Region, Volume
from ..geometry.morphology import compute_closing_depth
from ..geometry.point_cloud import OrientedPointCloud, sample_by_area
from ..geometry.polydata import extract_isosurface

SAMPLE_COUNT = 3000
# In organ radii.
GRID_MARGIN, NORMAL_WEIGHT, CLOSING_RADIUS, PARTIAL_VOLUME_WIDTH = 0.15, 0.2, 0.06, 0.055
PIT_DEPTHS = (0.02, 0.08)
PITTED_FRACTION_RANGE = (0.005, 0.012)  # Of the shell at `PIT_DEPTHS`. A rater's fissures take less.
OPEN_PORE_FRACTION_RANGE = (0.1, 0.2)


@dataclass(frozen=True, eq=False)
class PreprocessedMask:
    """The `organ` region of a label map's `grid`. Each derived value is computed on first use.

    If many small holes have been filled in it, `open_pore_fraction` of them were tunnels, and the rest cavities.
    """

    organ: Region
    grid: Grid
    open_pore_fraction: float = 0.0

    @cached_property
    def size(self) -> float:
        """The volume in mm³, or the area in mm²."""
        return self.organ.voxel_count * self.grid.voxel_size

    @cached_property
    def radius(self) -> float:
        """The radius of a ball of the same size, in millimetres."""
        return masks.compute_equivalent_radius(self.size, self.grid.dimension)

    @cached_property
    def occupancy(self) -> Volume:
        """The fraction of each working voxel that the organ fills."""
        source = self.organ.to_volume(self.grid).reorient_to_lps()
        return source.resample_to(masks.make_working_grid(source.grid, self.radius, margin=GRID_MARGIN))

    @cached_property
    def cavities(self) -> Array:
        """A boolean array of the working voxels that are background enclosed by the organ."""
        return find_cavities(self.occupancy.voxels > 0.5)

    @cached_property
    def raggedness(self) -> float:
        """How far pores have eaten into the boundary too, from 0 for an intact boundary to 1."""
        if not (openness := np.interp(self.open_pore_fraction, OPEN_PORE_FRACTION_RANGE, (0, 1))):
            return 0.0
        depth = self._closing_depth / self.radius
        pitted = np.mean(self.occupancy.voxels[(depth > PIT_DEPTHS[0]) & (depth < PIT_DEPTHS[1])] < 0.5)
        return float(openness * np.interp(pitted, PITTED_FRACTION_RANGE, (0, 1)))

    @cached_property
    def filled_occupancy(self) -> Volume:
        """The occupancy with cavities filled and with cracks, which no model surface could enter, closed.

        Whatever pits a boundary also loses the voxels that straddle it, so this grows with `raggedness`.
        """
        grid, filled = self.occupancy.grid, np.maximum(self.occupancy.voxels, self.cavities)
        filled = np.maximum(filled, masks.blur_volume(Volume(filled, grid), 1.3).voxels)
        if self.raggedness:
            depth = self._closing_depth + self.raggedness * PARTIAL_VOLUME_WIDTH * self.radius
            envelope = np.clip(0.5 + depth / (2 * grid.spacing[0]), 0, 1)
            filled = np.maximum(filled, envelope, dtype=np.float32)
        return Volume(filled, grid)

    @cached_property
    def _closing_depth(self) -> Array:
        inside = Volume(self.occupancy.voxels > 0.5, self.occupancy.grid)
        return compute_closing_depth(inside, CLOSING_RADIUS * self.radius, fill_cavities=True).voxels

    @cached_property
    def signed_distance(self) -> Volume:
        """The distance into the filled mask in millimetres, on a grid of twice the working spacing."""
        grid = self.occupancy.grid
        coarse = self.filled_occupancy.resample_to(grid.make_isotropic(2 * grid.spacing[0]))
        return masks.compute_signed_distance(Volume(coarse.voxels > 0.4, coarse.grid))

    @cached_property
    def samples(self) -> OrientedPointCloud:
        """Evenly spaced points on the filled mask's boundary, except where the image truncates it."""
        boundary = extract_isosurface(masks.blur_volume(self.filled_occupancy, 0.6))
        # Selected in index space, so that a slightly rotated or sheared copy of the file gets the same samples.
        in_index_space = boundary.with_points(np.round(self.occupancy.grid.to_index(boundary.points), 2))
        indices = sample_by_area(in_index_space, SAMPLE_COUNT)
        samples = OrientedPointCloud(boundary.points[indices], boundary.normals[indices], NORMAL_WEIGHT * self.radius)
        return samples.select_points(self.is_in_field_of_view(samples.points))

    @cached_property
    def truncated_faces(self) -> list[tuple[int, int]]:
        """The (axis, end) of each image face that truncates the organ."""
        return masks.find_truncating_faces(self.organ, self.grid)

    def is_in_field_of_view(self, points: Array) -> Array:
        """Return whether each of the LPS `points` (S, d) lies inside every truncating face."""
        return self.compute_truncation_distance(points) > 0

    def compute_truncation_distance(self, points: Array) -> Array:
        """Return the distance (S,) in mm of LPS `points` (S, d) inside the nearest truncating face, or infinity."""
        indices, distance = self.grid.to_index(points), np.full(len(points), np.inf)
        margin = 1.5 * self.occupancy.grid.spacing[0]
        for axis, end in self.truncated_faces:
            steps = self.grid.shape[axis] - 1 - indices[:, axis] if end else indices[:, axis]
            distance = np.minimum(distance, (steps + 0.5) * self.grid.spacing[axis] - margin)
        return distance
