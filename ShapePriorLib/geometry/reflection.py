"""Left-right reflection of points, grids and surfaces, in the plane x = 0."""

from ..arrays import Array
from .grid import Grid
from .surface import Surface


def reflect_points(points: Array) -> Array:
    """Return the LPS points or directions `points` (..., d) with x negated."""
    return points * [-1, 1, 1][: points.shape[-1]]


def reflect_grid(grid: Grid) -> Grid:
    """Return the grid that maps each index to the reflection of its position in `grid`."""
    return Grid(grid.shape, reflect_points(grid.origin), reflect_points(grid.steps))


def reflect_surface(surface: Surface) -> Surface:
    """Return the reflection of `surface`, with its cells reversed so that they still face outward."""
    return Surface(reflect_points(surface.points), surface.cells[:, ::-1])
