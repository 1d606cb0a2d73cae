"""Closed surfaces in 3D and closed contours in 2D, and sparse operators on their points."""

from __future__ import annotations

__lazy_modules__ = ["scipy", "scipy.sparse.linalg"]

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from ..arrays import Array
from .masks import compute_equivalent_radius


@dataclass(frozen=True, eq=False)
class Surface:
    """A mesh of `points` (N, d) in millimetres and `cells` (K, d) of point indices.

    Cells are triangles in 3D and line segments in 2D, in counter-clockwise order as seen from outside.
    """

    points: Array
    cells: Array

    @property
    def dimension(self) -> int:
        return int(self.points.shape[1])

    @cached_property
    def cell_vectors(self) -> Array:
        """Each cell's outward unit normal times its area (K, d)."""
        corners = self.points.T.take(self.cells.T, axis=1)  # With the cells along the last axis, numpy uses SIMD.
        side = corners[:, 1] - corners[:, 0]
        if self.dimension == 2:
            return side[::-1].T * [1, -1]
        (x, y, z), (u, v, w) = side, (corners[:, 2] - corners[:, 0]) / 2
        return np.array([y * w - z * v, z * u - x * w, x * v - y * u]).T

    @cached_property
    def point_vectors(self) -> Array:
        """The cell vectors distributed equally over their points (N, d). This is the gradient of `size`."""
        return np.stack([self._distribute_to_points(values) for values in self.cell_vectors.T], axis=1)

    @cached_property
    def normals(self) -> Array:
        """The outward unit normal at each point (N, d)."""
        return normalise_vectors(self.point_vectors)

    @cached_property
    def areas(self) -> Array:
        """The area in square millimetres that belongs to each point (N,), or the length in 2D."""
        return self._distribute_to_points(np.sqrt(dot(self.cell_vectors, self.cell_vectors)))

    @cached_property
    def edges(self) -> Array:
        """The unique edges (E, 2), lower index first."""
        return extract_edges(self.cells)

    @cached_property
    def size(self) -> float:
        """The enclosed volume in cubic millimetres, or the area in 2D. It is negative if the cells face inward."""
        offsets = self.points[self.cells[:, 0]] - self.points[0]
        return float(np.sum(offsets * self.cell_vectors)) / self.dimension

    @property
    def equivalent_radius(self) -> float:
        """The radius in millimetres of a ball of the same volume, or of a disc of the same area."""
        return compute_equivalent_radius(abs(self.size), self.dimension)

    @property
    def inverted_cells(self) -> Array:
        """A boolean mask (K,) of the cells whose normal opposes the normals at their points."""
        return dot(self.cell_vectors, self.normals.take(self.cells.T, axis=0).sum(axis=0)) <= 0

    def with_points(self, points: Array) -> Surface:
        """Return a surface with the same cells and new `points` (N, d)."""
        return Surface(points, self.cells)

    def _distribute_to_points(self, values: Array) -> Array:
        """Return the sum (N,) at each point of an equal part of the `values` (K,) of its cells."""
        return np.bincount(self.cells.T.ravel(), np.tile(values / self.dimension, self.dimension), len(self.points))


def concatenate_surfaces(surfaces: Sequence[Surface]) -> Surface:
    """Return one mesh with the points and the cells of all `surfaces`, in order."""
    starts = np.cumsum([0, *(len(surface.points) for surface in surfaces[:-1])])
    cells = [surface.cells + start for surface, start in zip(surfaces, starts, strict=True)]
    return Surface(np.concatenate([surface.points for surface in surfaces]), np.concatenate(cells))


def extract_edges(cells: Array) -> Array:
    """Return the unique edges (E, 2) of `cells` (K, d), sorted, with the lower index first."""
    pairs = np.concatenate([cells[:, pair] for pair in combinations(range(cells.shape[1]), 2)])
    point_count = int(cells.max()) + 1
    return np.column_stack(np.divmod(np.unique(np.sort(pairs, axis=1) @ [point_count, 1]), point_count))


def build_incidence_matrix(edges: Array, point_count: int) -> sparse.csr_array:
    """Return the (E, N) matrix that maps points to the vectors of `edges` (E, 2): second end minus first."""
    rows = np.repeat(np.arange(len(edges)), 2)
    return sparse.csr_array((np.tile([-1.0, 1.0], len(edges)), (rows, edges.ravel())), shape=(len(edges), point_count))


def build_averaging_matrix(cells: Array, point_count: int) -> sparse.csr_array:
    """Return the (N, N) matrix that averages a value over each point's neighbours in `cells` (K, d)."""
    edges = extract_edges(cells)
    rows, columns = np.r_[edges, edges[:, ::-1]].T
    return sparse.csr_array((1 / np.bincount(rows)[rows], (rows, columns)), shape=(point_count, point_count))


def diffuse_values(laplacian: sparse.sparray, time_step: float, values: Array) -> Array:
    """Return `values` (N, ...) after two implicit Euler steps of diffusion under the graph `laplacian` (N, N).

    The cost is independent of `time_step`. Unlike a spatial kernel, diffusion does not cross between the two sides of
    a thin part.
    """
    solve = splu(sparse.csc_matrix(sparse.eye_array(len(values)) + time_step * laplacian)).solve
    return solve(solve(values))


def sum_by_index(index: Array, values: Array, row_count: int) -> Array:
    """Return the sums (row_count, ...) of the rows of `values` (S, ...), grouped by `index` (S,)."""
    columns = values.reshape(len(values), int(np.prod(values.shape[1:]))).T
    return np.stack([np.bincount(index, column, row_count) for column in columns], 1).reshape(-1, *values.shape[1:])


def fit_plane(points: Array) -> tuple[Array, Array]:
    """Return the centroid (d,) of `points` (S, d), and the unit normal (d,) of their least-squares plane."""
    centred = points - (centroid := points.mean(axis=0))
    return centroid, np.linalg.eigh(centred.T @ centred)[1][:, 0]


def dot(a: Array, b: Array) -> Array:
    """Return the dot products (...) of the vectors `a` and `b` (..., d)."""
    return np.einsum("...i,...i", a, b)


def normalise_vectors(vectors: Array) -> Array:
    """Return `vectors` (..., d) scaled to unit length. Zero vectors remain zero."""
    return vectors / np.maximum(np.sqrt(dot(vectors, vectors)), 1e-30)[..., None]
