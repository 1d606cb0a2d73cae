"""Uniform remeshing of closed surfaces and contours to a given number of points."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, depth_first_order, dijkstra

from .point_cloud import sample_by_area
from .surface import Surface, dot, sum_by_index

POINTS_PER_VORONOI_CELL = 20  # The input is subdivided to this density, so that the cells can become round.
LLOYD_ITERATIONS = 8


def remesh_surface(surface: Surface, point_count: int) -> Surface | None:
    """Return a mesh of `point_count` points distributed uniformly over `surface`.

    Return None if the result is not a topological sphere, or a single loop in 2D.
    """
    if surface.dimension == 2:
        return _resample_loop(surface, point_count)
    while len(surface.points) < POINTS_PER_VORONOI_CELL * point_count:
        surface = subdivide_surface(surface)
    graph, seeds = _build_edge_graph(surface), sample_by_area(surface, point_count)
    if len(seeds) < point_count or connected_components(graph)[0] > 1:
        return None
    # Lloyd's algorithm with geodesic distances, which do not cross thin parts. Additional iterations usually repair
    # a dual mesh that is not yet manifold.
    for iteration in range(3 * LLOYD_ITERATIONS):
        labels = np.empty(len(surface.points), int)
        labels[seeds] = np.arange(point_count)
        labels = labels[dijkstra(graph, indices=seeds, min_only=True, return_predecessors=True)[2]]
        if iteration >= LLOYD_ITERATIONS:
            corners = labels[surface.cells]
            dual = Surface(surface.points[seeds], corners[np.all(corners != np.roll(corners, 1, axis=1), axis=1)])
            if is_sphere(dual):
                return dual
        centroids = sum_by_index(labels, surface.areas[:, None] * surface.points, point_count)
        centroids /= np.maximum(np.bincount(labels, surface.areas, point_count), 1e-30)[:, None]
        offsets, minima = surface.points - centroids.take(labels, axis=0), np.full(point_count, np.inf)
        np.minimum.at(minima, labels, squared_distances := dot(offsets, offsets))
        nearest = np.flatnonzero(squared_distances == minima[labels])
        seeds = nearest[np.unique(labels[nearest], return_index=True)[1]]
    return None


def subdivide_surface(surface: Surface) -> Surface:
    """Return `surface` with each triangle split in four at its edge midpoints. Existing points keep their indices."""
    count, edges = len(surface.points), surface.edges
    sides = np.sort(np.stack([surface.cells, np.roll(surface.cells, -1, axis=1)], axis=-1), axis=-1)
    ab, bc, ca = count + np.searchsorted(edges @ [count, 1], sides @ [count, 1]).T
    a, b, c = surface.cells.T
    cells = np.concatenate([np.c_[a, ab, ca], np.c_[b, bc, ab], np.c_[c, ca, bc], np.c_[ab, bc, ca]])
    return Surface(np.r_[surface.points, surface.points[edges].mean(axis=1)], cells)


def is_sphere(surface: Surface) -> bool:
    """Return whether the triangles of `surface` use every point and form a closed, oriented mesh of genus 0."""
    count, tails, heads = len(surface.points), surface.cells.ravel(), np.roll(surface.cells, -1, axis=1).ravel()
    half_edges = np.unique(tails * count + heads)
    is_closed = len(half_edges) == len(tails) and np.array_equal(half_edges, np.sort(heads * count + tails))
    return is_closed and len(surface.cells) == 2 * count - 4 and np.bincount(tails, minlength=count).min() >= 3


def _resample_loop(contour: Surface, point_count: int) -> Surface | None:
    successors = sparse.csr_matrix((np.ones(len(contour.cells)), tuple(contour.cells.T)), (len(contour.points),) * 2)
    order = depth_first_order(successors, contour.points[:, 1].argmin(), return_predecessors=False)
    if len(order) < len(contour.points):
        return None
    loop = contour.points[np.r_[order, order[0]]]
    arc_lengths = np.r_[0, np.cumsum(np.linalg.norm(np.diff(loop, axis=0), axis=1))]
    targets = np.linspace(0, arc_lengths[-1], point_count, endpoint=False)
    points = np.column_stack([np.interp(targets, arc_lengths, column) for column in loop.T])
    return Surface(points, np.c_[np.arange(point_count), np.roll(np.arange(point_count), -1)])


def _build_edge_graph(surface: Surface) -> sparse.csr_matrix:
    tails, heads = surface.cells.ravel(), np.roll(surface.cells, -1, axis=1).ravel()
    # csgraph would treat a zero length as a missing edge.
    lengths = np.linalg.norm(surface.points[tails] - surface.points[heads], axis=1) + 1e-9
    return sparse.csr_matrix((lengths, (tails, heads)), (len(surface.points),) * 2)
