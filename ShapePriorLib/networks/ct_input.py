"""The input channels of the CT network: the scan, its field of view, a mask, paint and clicks."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..arrays import Array, Box
from ..geometry.grid import Grid, Volume
from ..geometry.morphology import dilate_voxels

SPACING_MM, LOCATOR_SPACING_MM = 3.0, 6.0
CHANNEL_COUNT = 6
BLOCK_SIZE = 16  # Voxels: the network halves the grid four times.
WINDOW_HU = (-125.0, 275.0)
MIN_PAINT_OCCUPANCY = 0.1
CLICK_DECAY_MM = 6.0
MIN_EXTENT_MM = 50.0  # The network has seen no thinner scan.


def is_ct(scan: Volume) -> bool:
    """Return whether `scan` is a 3D image in Hounsfield units: it has both fat or air, and soft tissue."""
    if scan.grid.dimension != 3 or np.min(scan.grid.spacing * scan.grid.shape) < MIN_EXTENT_MM:
        return False
    sample = scan.voxels[tuple(slice(None, None, count // 40 + 1) for count in scan.grid.shape)]
    return bool(np.mean(sample < -60) > 0.02 and np.mean((sample > 10) & (sample < 200)) > 0.01)


@dataclass(frozen=True, eq=False)
class CtWindow:
    """The part of a scan on `scan_grid` that covers the points `bounds`, resampled to a network `grid`.

    `intensity` (Z, Y, X) runs from -1 to 1, and `in_view` (Z, Y, X) marks the voxels inside the scan.
    """

    scan_grid: Grid
    bounds: Array
    grid: Grid
    intensity: Array
    in_view: Array

    @classmethod
    def from_scan(cls, source: Volume, bounds: Array, spacing: float) -> Self:
        """Return the window of `source` that covers the LPS `bounds` (S, 3), with voxels of `spacing` millimetres."""
        scan = source.reorient_to_lps()
        indices, ratios = scan.grid.to_index(bounds), spacing / scan.grid.spacing
        low, high = indices.min(axis=0), indices.max(axis=0)
        counts = BLOCK_SIZE * np.ceil((high - low) / ratios / BLOCK_SIZE - 1e-3).astype(int)
        first = (low + high - (counts - 1) * ratios) / 2
        grid = Grid(tuple(counts.tolist()), scan.grid.to_world(first), ratios[:, None] * scan.grid.steps)
        axes = zip(first, ratios, counts, (np.array(scan.grid.shape) - 1) / 2, strict=True)
        z, y, x = (np.abs(start + step * np.arange(n) - middle) <= middle + 0.5 for start, step, n, middle in axes)
        in_view = z[:, None, None] & y[:, None] & x
        hounsfield = scan.crop(scan.grid.find_enclosing_box(grid.corners, spacing)).resample_to(grid, None).voxels
        intensity = (hounsfield - np.float32(np.mean(WINDOW_HU))) * np.float32(2 / np.ptp(WINDOW_HU))
        return cls(source.grid, bounds, grid, intensity.clip(-1, 1) * in_view, in_view)

    @cached_property
    def hounsfield(self) -> Array:
        return self.intensity * np.float32(np.ptp(WINDOW_HU) / 2) + np.float32(np.mean(WINDOW_HU))

    def build_channels(
        self, mask: Array | None = None, paint: Array | None = None, clicks: Array | None = None
    ) -> Array:
        """Return the network's input (Z, Y, X, 6), given the occupancy of a `mask` or of `paint`, and `clicks`."""
        channels = np.zeros((*self.grid.shape, CHANNEL_COUNT), np.float32)
        channels[..., 0], channels[..., 1] = self.intensity, self.in_view
        if self.grid.spacing[0] > (SPACING_MM + LOCATOR_SPACING_MM) / 2:
            channels[..., 2] = self.in_view  # Tells the network which scale it sees.
        if mask is not None:
            channels[..., 3] = 2 * mask * self.in_view - 1
        if paint is not None:
            # Relative to the local maximum, so that a thin slice looks like a thick one.
            channels[..., 4] = paint * self.in_view / np.maximum(dilate_voxels(paint), MIN_PAINT_OCCUPANCY)
        if clicks is not None:
            channels[..., 5] = clicks
        return channels

    def measure_distance(self, point: Array, radius: float) -> tuple[Box, Array]:
        """Return the box that holds the voxels within `radius` mm of the LPS `point`, and their distances from it.

        The box always holds the voxel nearest to `point`.
        """
        centre, spacing, last = self.grid.to_index(point), self.grid.spacing[0], np.array(self.grid.shape) - 1
        low, high = (np.rint(centre + side * radius / spacing).clip(0, last).astype(int).tolist() for side in (-1, 1))
        box = tuple(slice(start, end + 1) for start, end in zip(low, high, strict=True))
        squares = ((indices - index) ** 2 for indices, index in zip(np.ogrid[box], centre, strict=True))
        return box, spacing * np.sqrt(sum(squares))
