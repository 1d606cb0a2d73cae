"""Generalised multidimensional scaling (Bronstein, Bronstein and Kimmel), as used in the first paper.

The template's points are embedded in a case's surface with minimal distortion of their geodesic distances. A point may
lie anywhere in a triangle, and its distances are interpolated from those of the corners. With the other points fixed,
its stress is quadratic in its barycentric coordinates, and is minimised in closed form.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..errors import ShapePriorError
from ..geometry.surface import Surface
from ..io.limits import check_limit
from .geodesics import compute_geodesics

MAX_GMDS_POINTS = 3000  # Time and memory are quadratic in the point count.
COARSEST_POINT_COUNT = 32
LEVEL_GROWTH_FACTOR = 4
MAX_SWEEPS = 20
MIN_RELATIVE_IMPROVEMENT = 0.002
WEIGHT_DISTANCE_OFFSET = 0.05  # In mean distances. Bounds the weights of short distances, which interpolate poorly.

type Embedding = sparse.csr_array
"""Points on a mesh, as barycentric weights (P, V) of its vertices."""


@dataclass(frozen=True, eq=False)
class GeodesicMetric:
    """The template's geodesic `distances` (N, N), scaled to a mean of 1, and its farthest-point `order` (N,)."""

    distances: Array
    order: Array

    @classmethod
    def from_template(cls, template: Surface) -> GeodesicMetric:
        """Compute the metric of `template`, a 3D surface with at most `MAX_GMDS_POINTS` points."""
        if template.dimension != 3:
            raise ShapePriorError("GMDS needs surfaces, but the cases are 2D; use correspondence='template'")
        check_limit(len(template.points), MAX_GMDS_POINTS, "points", "GMDS")
        distances = _compute_unit_geodesics(template)
        order, min_distances = [], distances.mean(axis=0) + distances.max()
        for _ in distances:
            order.append(int(min_distances.argmax()))
            min_distances = np.minimum(min_distances, distances[order[-1]])
            min_distances[order[-1]] = -1
        return cls(distances, np.array(order))

    def embed_in_surface(self, surface: Surface) -> Embedding:
        """Return the positions of the template's points on `surface`, as barycentric weights (N, N) of its vertices.

        `surface` is the template fitted to a case. The coarsest level is initialised at the vertices with the same
        indices, because distances alone do not determine the orientation of a nearly symmetric organ.
        """
        mesh, count = _TargetMesh.from_surface(surface), min(COARSEST_POINT_COUNT, len(self.order))
        embedding = _select_vertices(self.order[:count], len(surface.points))
        while True:
            selected = self.order[:count]
            embedding = mesh.minimise_stress(embedding, self.distances[np.ix_(selected, selected)])
            if count == len(self.order):
                return embedding[np.argsort(self.order)]
            new_distances = self.distances[np.ix_(self.order[count : LEVEL_GROWTH_FACTOR * count], selected)]
            embedding = sparse.vstack([embedding, mesh.find_best_vertices(embedding, new_distances)], format="csr")
            count = embedding.shape[0]

    def compute_stress(self, surface: Surface) -> float:
        """Return the weighted RMS error of the geodesic distances of `surface`, relative to the mean distance."""
        return _compute_stress(_compute_unit_geodesics(surface), self.distances, _compute_weights(self.distances))


@dataclass(frozen=True, eq=False)
class _TargetMesh:
    """A case's geodesic `distances` (V, V), each vertex's one-`ring` (V, R), and its triangle `fan` (V, F, 3)."""

    distances: Array
    ring: Array
    fan: Array

    @classmethod
    def from_surface(cls, surface: Surface) -> _TargetMesh:
        corners = surface.cells.ravel()
        valence = np.bincount(corners)
        fans = np.split(surface.cells[np.argsort(corners, kind="stable") // 3], np.cumsum(valence)[:-1])
        rings = [np.unique(fan) for fan in fans]
        # np.resize pads each row to a common length by repeating it.
        local = [np.resize(np.searchsorted(r, fan), (valence.max(), 3)) for r, fan in zip(rings, fans, strict=True)]
        padded_rings = np.array([np.resize(ring, valence.max() + 1) for ring in rings])
        return cls(_compute_unit_geodesics(surface), padded_rings, np.array(local))

    def find_best_vertices(self, embedding: Embedding, target: Array) -> Embedding:
        """Return, for each of Q new points, the vertex whose distances to `embedding` best match `target` (Q, P)."""
        actual, weights = embedding @ self.distances, _compute_weights(target)
        costs = weights @ actual**2 - 2 * (weights * target) @ actual
        return _select_vertices(np.argmin(costs, axis=1), len(self.ring))

    def minimise_stress(self, embedding: Embedding, target: Array) -> Embedding:
        """Move the points of `embedding` until their stress relative to the `target` distances (P, P) converges."""
        weights, best, min_stress = _compute_weights(target), embedding, np.inf
        for _ in range(MAX_SWEEPS):
            from_vertices = np.ascontiguousarray((embedding @ self.distances).T)
            actual = embedding @ from_vertices
            stress = _compute_stress(actual, target, weights)
            best = embedding if stress < min_stress else best
            if stress >= (1 - MIN_RELATIVE_IMPROVEMENT) * min_stress:
                break
            # All points move simultaneously, so each corrects only part of each pairwise error.
            damped = actual + 0.8 * (target - actual)
            min_stress, embedding = stress, self._run_sweep(embedding, from_vertices, damped, weights)
        return best

    def _run_sweep(self, embedding: Embedding, from_vertices: Array, target: Array, weights: Array) -> Embedding:
        """Move each point to its position of minimal stress in the triangles around its nearest vertex."""
        nearest, rows = np.ravel(embedding.argmax(axis=1)), np.arange(len(target))
        ring, fan, roots = self.ring[nearest], self.fan[nearest], np.sqrt(weights)
        products = np.empty((*ring.shape, ring.shape[1]))
        for block in np.array_split(rows, len(rows) // 16 + 1):  # Blocks of 16 rows fit in the CPU cache.
            errors = (from_vertices[ring[block]] - target[block, None]) * roots[block, None]
            products[block] = errors @ errors.transpose(0, 2, 1)
        forms = products[rows[:, None, None, None], fan[..., None], fan[..., None, :]]
        barycentric, stress = minimise_on_triangle(forms)
        triangle = stress.argmin(axis=1)
        corners = np.take_along_axis(ring, fan[rows, triangle], axis=1)
        values = barycentric[rows, triangle].astype(np.float32).ravel()
        return sparse.csr_array((values, (np.repeat(rows, 3), corners.ravel())), shape=embedding.shape)


def minimise_on_triangle(forms: Array) -> tuple[Array, Array]:
    """Minimise u' F u over barycentric coordinates u, for each positive semi-definite F in `forms` (..., 3, 3).

    Return the minimisers (..., 3) and the minima (...).
    """
    ridge = (1e-9 * np.trace(forms, axis1=-2, axis2=-1) + 1e-30)[..., None, None] * np.eye(3)
    interior = np.linalg.solve(forms + ridge, np.ones((3, 1)))[..., 0]
    interior = np.maximum(interior, 0)  # If a coordinate is clipped, the minimum lies on an edge.
    candidates = [interior / interior.sum(axis=-1, keepdims=True)]
    for i, j in combinations(range(3), 2):
        first, mixed, second = forms[..., i, i], forms[..., i, j], forms[..., j, j]
        fraction = np.clip((first - mixed) / np.maximum(first - 2 * mixed + second, 1e-30), 0, 1)[..., None]
        candidates.append((1 - fraction) * np.eye(3)[i] + fraction * np.eye(3)[j])
    barycentric = np.stack(candidates, axis=-2)
    values = np.sum(barycentric @ forms * barycentric, axis=-1)
    best = values.argmin(axis=-1)[..., None, None]
    return np.take_along_axis(barycentric, best, -2)[..., 0, :], values.min(axis=-1)


def _compute_unit_geodesics(surface: Surface) -> Array:
    """Return the geodesic distances divided by their area-weighted mean, which makes the stress scale-invariant."""
    distances, fractions = compute_geodesics(surface), surface.areas / surface.areas.sum()
    return distances / np.float32(fractions @ distances @ fractions)


def _compute_weights(target: Array) -> Array:
    """Weight errors relative to the `target` distance. On livers this gives a more compact model than equal weights."""
    return (target > 0) / (target + np.float32(WEIGHT_DISTANCE_OFFSET)) ** 2


def _compute_stress(actual: Array, target: Array, weights: Array) -> float:
    return float(np.sqrt(np.sum(weights * (actual - target) ** 2) / weights.sum()))


def _select_vertices(vertices: Array, count: int) -> Embedding:
    return sparse.eye_array(count, dtype=np.float32, format="csr")[vertices]
