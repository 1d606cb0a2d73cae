"""Filling a closed surface or contour on a grid, by scan conversion. It takes a tenth of the time of VTK's stencil."""

import numpy as np

from ..arrays import Array
from .grid import Grid
from .runs import expand_ranges, paint_runs
from .surface import Surface


def rasterise_surface(surface: Surface, grid: Grid) -> Array:
    """Return a boolean array of the voxels of `grid` whose centres are inside the closed `surface`."""
    simplices, rows = grid.to_index(surface.points)[surface.cells], np.zeros(len(surface.cells), int)
    for count in grid.shape[:-1]:
        owners, levels, simplices = _cut_simplices(simplices, count)
        rows = rows[owners] * count + levels
    # A row is inside between alternate crossings. With an odd number, it passes an internal wall, which is dropped.
    crossings = np.sort(rows * grid.shape[-1] + np.ceil(simplices.ravel()).clip(0, grid.shape[-1]).astype(int))
    counts = np.bincount(rows)
    crossings = np.delete(crossings, (np.cumsum(counts) - counts // 2 - 1)[counts % 2 == 1])
    return paint_runs(crossings, np.ones(len(crossings) // 2, bool), grid.shape)


def _cut_simplices(simplices: Array, level_count: int) -> tuple[Array, Array, Array]:
    """Cut triangles into segments, or segments into points, where their first coordinate is 0 to `level_count` - 1.

    Return the index (S,) in `simplices` (K, n, n) of each section, its level (S,), and the sections (S, n - 1, n - 1).
    """
    # Both cells at an edge then interpolate it in the same direction, so that no rounding opens a gap between them.
    simplices = np.take_along_axis(simplices, simplices[..., :1].argsort(axis=1), axis=1)
    owners, levels = expand_ranges(*np.ceil(simplices[:, [0, -1], 0].T).clip(0, level_count).astype(int))
    vertices = simplices[owners]
    starts, ends = vertices[:, :1], vertices[:, -1:]
    if simplices.shape[1] == 3:
        is_upper = (levels >= vertices[:, 1, 0])[:, None, None]
        starts = np.hstack([starts, np.where(is_upper, vertices[:, 1:2], starts)])
        ends = np.hstack([ends, np.where(is_upper, ends, vertices[:, 1:2])])
    fractions = (levels[:, None, None] - starts[..., :1]) / (ends[..., :1] - starts[..., :1])
    return owners, levels, starts[..., 1:] + fractions * (ends[..., 1:] - starts[..., 1:])
