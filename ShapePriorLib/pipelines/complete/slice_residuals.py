"""Carrying the difference between finished slices and the CT network's prediction into the slices near them.

A rater's choices, such as whether to include the vena cava, persist over several slices, and are finer than the
network's voxels.
"""

from collections.abc import Sequence

import numpy as np

from ...arrays import Array
from ...fitting.paint.sections import Sections, make_section_grid
from ...fitting.painted_planes import Plane
from ...geometry.grid import Volume

GAIN, DECAY_MM = 0.8, 15.0  # The fraction of the difference that is added at a slice, and its decay away from it.


def spread_slice_residuals(probability: Volume, sections: Sections, finished: Sequence[Plane]) -> Array:
    """Return the change (Z, Y, X) that the `finished` planes of `sections` suggest for `probability`."""
    grid, painted = sections.grid, set(finished)
    planes = [plane for plane in finished if not painted.issuperset(map(plane.offset_by, (-1, 1)))]
    if not planes:
        return np.zeros_like(probability.voxels)
    paint = sections.region.to_volume(grid)
    coarse = grid.crop(grid.find_enclosing_box(probability.grid.corners)).make_isotropic(probability.grid.spacing[0])
    total, total_weight = np.zeros(coarse.shape, np.float32), np.float32(0)
    for axis, number in planes:
        height = coarse.to_index(grid.origin + number * grid.steps[axis])[axis]
        section = make_section_grid(coarse, axis, height, grid.spacing[axis])
        distance = np.abs(np.indices(coarse.shape, sparse=True)[axis] - height) * coarse.spacing[axis]
        weight = np.exp(-distance / DECAY_MM, dtype=np.float32)
        total += weight * (paint.resample_to(section).voxels - probability.resample_to(section).voxels)
        total_weight = total_weight + weight
    return Volume(GAIN * total / np.maximum(total_weight, 1), coarse).resample_to(probability.grid).voxels
