"""Triangulation of points that have no cells, such as ShapeWorks particles."""

from heapq import heappop, heappush
from itertools import combinations

import numpy as np
from scipy.spatial import Delaunay, KDTree, QhullError

from ...arrays import Array
from ...geometry.remeshing import is_sphere
from ...geometry.surface import Surface

_FACES = np.array([[1, 2, 3], [0, 3, 2], [0, 1, 3], [0, 2, 1]])  # The outward face opposite each vertex.
_MAX_CIRCUMRADIUS = 1.2  # In point spacings. A larger face spans a concavity.


def triangulate_points(points: Array) -> Array | None:
    """Return cells (K, d) that join `points` (N, d) into a closed genus-0 surface, or None if they are too sparse.

    In 2D the points must be ordered along the contour.
    """
    count = len(points)
    spacing = float(np.median(KDTree(points).query(points, 3)[0][:, 2]))
    if points.shape[1] == 2:
        cells = np.c_[np.arange(count), np.roll(np.arange(count), -1)]
        return cells if Surface(points, cells).areas.sum() < 2 * count * spacing else None
    try:
        cells = _sculpt_hull(points, spacing)
    except QhullError:
        return None
    return cells if is_sphere(Surface(points, cells)) else None


def _sculpt_hull(points: Array, spacing: float) -> Array:
    """Boissonnat's sculpting: remove tetrahedra from the hull, largest face first, preserving spherical topology."""
    # Jitter the points: coplanar ones give degenerate tetrahedra with no orientation.
    points = points + np.random.default_rng(0).normal(0, 1e-3 * spacing, points.shape)
    delaunay = Delaunay(points)
    vertices, neighbours = delaunay.simplices, delaunay.neighbors
    a, b, c = np.moveaxis(points[vertices[:, _FACES]], 2, 0)
    areas = np.linalg.norm(np.cross(b - a, c - a), axis=-1) / 2
    radii = np.prod(np.linalg.norm([a - b, b - c, c - a], axis=-1), axis=0) / (4 * areas + 1e-30) / spacing
    solid = np.r_[np.ones(len(vertices), bool), False]  # The last entry represents the exterior.
    exposed = {part for face in delaunay.convex_hull.tolist() for part in _list_vertices_and_edges(face)}
    queue: list[tuple[float, int]] = []

    def enqueue_cell(cell: int) -> None:
        if solid[cell] and (is_open := ~solid[neighbours[cell]]).any():
            heappush(queue, (-radii[cell, is_open].max(), cell))

    for cell in range(len(vertices)):
        enqueue_cell(cell)
    while queue:
        _, cell = heappop(queue)
        is_open = ~solid[neighbours[cell]]
        # Removal exposes a vertex (one open face) or an edge (two). If already exposed, it becomes non-manifold.
        if not solid[cell] or is_open.sum() > 2 or frozenset(vertices[cell, is_open].tolist()) in exposed:
            continue
        is_small = radii[cell, is_open].max() < _MAX_CIRCUMRADIUS
        if is_open.sum() == 2 and is_small and areas[cell, is_open].sum() < areas[cell, ~is_open].sum():
            continue
        solid[cell] = False
        exposed.update(_list_vertices_and_edges(vertices[cell].tolist()))
        for other in neighbours[cell]:
            enqueue_cell(other)
    cells, sides = np.nonzero(solid[:-1, None] & ~solid[neighbours])
    faces = np.take_along_axis(vertices[cells], _FACES[sides], axis=1)
    inverted = np.linalg.det(points[vertices[cells, 1:]] - points[vertices[cells, :1]]) < 0
    return np.where(inverted[:, None], faces[:, ::-1], faces).astype(int)


def _list_vertices_and_edges(vertices: list[int]) -> list[frozenset[int]]:
    """Return the vertices and edges of a face or a tetrahedron."""
    return [frozenset(part) for size in (1, 2) for part in combinations(vertices, size)]
