"""Oriented point clouds, point-to-plane matches between them, and the observations that matches give a prior."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from itertools import combinations_with_replacement

import numpy as np
from scipy.spatial import KDTree

from ..arrays import Array
from .surface import Surface, dot, normalise_vectors

MAX_EXHAUSTIVE_POINTS = 2500  # In a larger cloud, a tree is faster than computing every distance.
BATCH_DISTANCES = 200_000  # Chosen to fit in the CPU cache.


@dataclass(frozen=True, eq=False)
class Observations:
    """The observed position of each point (N, d) in millimetres, and its `precision` (N, d, d), or inverse covariance.

    An unobserved point has zero precision. A point constrained to a plane has precision along the normal only.
    """

    points: Array
    precision: Array

    @classmethod
    def isotropic(cls, points: Array, confidence: Array | float) -> Observations:
        """Return observations of `points` (N, d). `confidence`, a scalar or (N,), is the inverse variance in 1/mm²."""
        return cls(points, np.broadcast_to(confidence, len(points))[:, None, None] * np.eye(points.shape[1]))


@dataclass(frozen=True, eq=False)
class Matches:
    """Point-to-plane constraints: point `index` (S,) should move by `offset` (S,) along the unit `normal` (S, d).

    Each has a `weight` (S,). `distance` (S,) is the Euclidean distance to the matched point. Lengths are millimetres.
    """

    index: Array
    normal: Array
    offset: Array
    weight: Array
    distance: Array

    @classmethod
    def concatenate(cls, *parts: Matches) -> Matches:
        """Return the matches of all `parts`, in order."""
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def scale_weights(self, factor: Array | float) -> Matches:
        """Return the matches with their weights multiplied by `factor`, a scalar or (S,)."""
        return replace(self, weight=self.weight * factor)

    def to_observations(self, points: Array, tangential_weight: float = 0.01) -> Observations:
        """Combine the matches into one observation for each of `points` (N, d).

        `tangential_weight` is the fraction of each weight that also penalises motion within the plane.
        """
        precision, information = self.to_normal_equations(len(points), tangential_weight)
        displacements = np.linalg.solve(precision + 1e-12 * np.eye(points.shape[1]), information[..., None])[..., 0]
        return Observations(points + displacements, precision)

    def to_normal_equations(self, point_count: int, tangential_weight: float) -> tuple[Array, Array]:
        """Return the precision (N, d, d) of each point's displacement, and its information vector (N, d)."""
        d, sum_by_point = self.normal.shape[1], partial(np.bincount, self.index, minlength=point_count)
        normals = np.ascontiguousarray(self.normal.T)
        weighted, precision = self.weight * normals, np.empty((point_count, d, d))
        tangential = tangential_weight * sum_by_point(self.weight)
        for i, j in combinations_with_replacement(range(d), 2):
            precision[:, i, j] = precision[:, j, i] = sum_by_point(weighted[i] * normals[j]) + (i == j) * tangential
        return precision, np.stack([sum_by_point(row * self.offset) for row in weighted], axis=1)


@dataclass(frozen=True, eq=False)
class OrientedPointCloud:
    """`points` (S, d) sampled uniformly on a boundary, with outward unit `normals` (S, d).

    In nearest-neighbour searches, a unit difference in normals counts as `normal_weight` millimetres. This prevents
    the two sides of a thin part from matching each other.
    """

    points: Array
    normals: Array
    normal_weight: float

    @classmethod
    def from_surface(cls, surface: Surface, count: int, normal_weight: float) -> OrientedPointCloud:
        """Return at most `count` points of `surface`, sampled uniformly by area, in float32."""
        index = sample_by_area(surface, count)
        return cls(surface.points[index].astype(np.float32), surface.normals[index].astype(np.float32), normal_weight)

    def select_points(self, index: Array | slice) -> OrientedPointCloud:
        """Return the points at `index`: integers, a boolean mask or a slice."""
        return OrientedPointCloud(self.points[index], self.normals[index], self.normal_weight)

    def subsample(self, count: int) -> OrientedPointCloud:
        """Return every n-th point, with the largest n that leaves at least `count`."""
        return self.select_points(slice(None, None, max(len(self.points) // count, 1)))

    def offset_inward(self, depths: Array) -> Array:
        """Return the points (D * S, d) moved against their normals by each of `depths` (D,), in millimetres."""
        return np.concatenate([self.points - depth * self.normals for depth in depths])

    def find_nearest(self, query: OrientedPointCloud) -> Array:
        """Return the index (Q,) of the approximate nearest neighbour in this cloud of each point of `query`."""
        queries = self._embed_points(query)
        if 0 < len(self.points) <= MAX_EXHAUSTIVE_POINTS:
            return _search_exhaustively(self._embed_points(self), queries)
        # The approximate search takes half the time of the exact one, and fits equally well.
        return self._tree.query(queries, eps=0.2)[1]

    def find_k_nearest(self, query: OrientedPointCloud, k: int) -> tuple[Array, Array, Array]:
        """Return `k` neighbours of each point of `query`, as query indices, indices here and weights, each (Q * k,).

        A point's weights sum to 1 and fall to 0 at the distance of neighbour k + 1, so they vary continuously.
        """
        ranks = np.minimum(np.arange(1, k + 2), len(self.points))
        distances, neighbours = self._tree.query(self._embed_points(query), ranks)
        margins = distances[:, -1:] - distances[:, :-1] + 1e-9
        weights = margins / margins.sum(axis=1, keepdims=True)
        return np.repeat(np.arange(len(neighbours)), k), neighbours[:, :-1].ravel(), weights.ravel()

    def match_forward(self, moving: OrientedPointCloud, nearest: Array | None = None) -> Matches:
        """Match each point of `moving` to its nearest neighbour here. Pass those indices as `nearest` if known."""
        index = self.find_nearest(moving) if nearest is None else nearest
        return match_pairs(moving, np.arange(len(moving.points)), self.select_points(index))

    def match_backward(self, moving: OrientedPointCloud) -> Matches:
        """Match each point here to its nearest neighbour in `moving`, so that every part of this cloud is covered."""
        return match_pairs(moving, moving.find_nearest(self), self)

    def _embed_points(self, cloud: OrientedPointCloud) -> Array:
        """Return the points of `cloud` in the search space (S, 2 * d) of positions and weighted normals."""
        return np.hstack([cloud.points, self.normal_weight * cloud.normals])

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._embed_points(self), balanced_tree=False, compact_nodes=False)


def _search_exhaustively(points: Array, queries: Array) -> Array:
    """Return the index (Q,) of the nearest of `points` (S, k) to each of `queries` (Q, k), by matrix products."""
    # Centring keeps the rounding errors of float32 small, wherever the organ lies.
    points, queries = (points - points[0]).astype(np.float32), (queries - points[0]).astype(np.float32)
    columns = np.vstack([points.T, dot(points, points) / -2]).copy()
    rows, batch_size = np.hstack([queries, np.ones_like(queries[:, :1])]), BATCH_DISTANCES // len(points)
    nearest = np.empty(len(rows), int)
    for start in range(0, len(rows), batch_size):
        np.argmax(rows[start : start + batch_size] @ columns, axis=1, out=nearest[start : start + batch_size])
    return nearest


def sample_by_area(surface: Surface, count: int) -> Array:
    """Return the indices of at most `count` points of `surface`, uniform by area. Every n-th of them is uniform too."""
    order = KDTree(surface.points, leafsize=2).indices
    cumulative_area = np.cumsum(surface.areas[order])
    return order[np.unique(np.searchsorted(cumulative_area, (np.arange(count) + 0.5) * cumulative_area[-1] / count))]


def match_pairs(moving: OrientedPointCloud, index: Array, fixed: OrientedPointCloud) -> Matches:
    """Match the `moving` points at `index` (S,) to the S `fixed` points, weighted by the agreement of their normals."""
    moving_normals, vectors = moving.normals.take(index, axis=0), fixed.points - moving.points.take(index, axis=0)
    # Along the mean of both normals, two points on the same curved surface have zero offset.
    normals = normalise_vectors(moving_normals + fixed.normals)
    weights = np.clip(0.5 + dot(moving_normals, fixed.normals), 0, 1)
    return Matches(index, normals, dot(vectors, normals), weights, np.sqrt(dot(vectors, vectors)))
