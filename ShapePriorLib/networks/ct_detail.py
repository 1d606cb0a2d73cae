"""Sharpening the CT network's output along the scan's edges, by guided upsampling."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import Array, Box
from ..geometry.grid import Volume
from ..geometry.morphology import dilate_voxels
from ..geometry.separable import convolve_separably
from .ct_input import SPACING_MM, WINDOW_HU, CtWindow

NOISE_VARIANCE_HU2 = 300  # An edge with less variance than this around it hardly moves the boundary.
GAIN = 1.5  # Above 1, because the detail is blurred once more on the way to the label map.


@dataclass(frozen=True, eq=False)
class CtDetail:
    """The `residual` in Hounsfield units that the network's `window` lacks, on a grid of half its spacing."""

    window: CtWindow
    residual: Volume

    @classmethod
    def from_scan(cls, scan: Volume, window: CtWindow) -> Self:
        """Return the detail of the `scan` from which `window` was resampled."""
        grid = window.grid.make_isotropic(SPACING_MM / 2)
        residual = scan.resample_to(grid, None).voxels.clip(*WINDOW_HU)
        residual -= Volume(window.hounsfield, window.grid).resample_to(grid, None).voxels
        return cls(window, Volume(residual, grid))

    def sharpen_field(self, values: Array, box: Box) -> Volume:
        """Return the `box` of `values` (Z, Y, X) at half the spacing, varying with the scan as they do locally."""
        grid, values, hounsfield = self.window.grid.crop(box), values[box], self.window.hounsfield[box]
        residual = self.residual.crop(tuple(slice(2 * side.start, 2 * side.stop) for side in box))
        mean_value, mean_hu, mean_product, mean_square = (
            convolve_separably(field, np.ones(3)) for field in (values, hounsfield, values * hounsfield, hounsfield**2)
        )
        slope = GAIN * (mean_product - mean_value * mean_hu) / (mean_square - mean_hu**2 + NOISE_VARIANCE_HU2)
        slope[dilate_voxels(~self.window.in_view[box])] = 0  # The end of the scan is no edge of the organ.
        sharpened, slopes = (Volume(field, grid).resample_to(residual.grid, None) for field in (values, slope))
        sharpened.voxels[...] += slopes.voxels * residual.voxels
        return sharpened
