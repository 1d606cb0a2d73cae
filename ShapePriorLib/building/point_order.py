"""Detection of cases whose surface is valid, but whose point indices do not correspond to those of the other cases.

Imported points can be flipped in this way, because a nearly symmetric organ also registers in a rotated pose.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import permutations, product

import numpy as np
from scipy.spatial import KDTree

from ..arrays import Array
from ..geometry.alignment import compute_rms_radius, fit_pose
from ..geometry.point_cloud import sample_by_area
from ..geometry.surface import Surface, dot

SAMPLE_COUNT, MAX_TYPICAL_CASES = 300, 20
START_COUNT, ICP_ITERATIONS = 4, 10
MIN_FLIP_DEGREES = 45
MIN_FLIP_GAIN = 1.35  # The ratio of the surface distance in the pose of the indices to that in the best pose.
MAX_FLIPPED_DISTANCE_RATIO = 2.0  # Of the surface distance in the best pose to that of a typical case.
MIN_DISTORTION, MIN_DISTORTION_RATIO = 0.4, 3.0  # Absolute, and relative to a typical case.


@dataclass(frozen=True, eq=False)
class PointOrderValidator:
    """Compares the point order of single cases with the `median` surface of a cohort's aligned `shapes` (M, N, d)."""

    shapes: Array
    median: Surface

    def find_order_error(self, index: int) -> str | None:
        """Return why the points of the case at `index` do not correspond to the median's, or None if they do."""
        shape = self.shapes[index]
        if self.median.with_points(shape).size * self.median.size < 0:
            return "its point order is flipped: it mirrors that of the other cases; check the correspondence"
        if degrees := self._measure_flip_angle(shape):
            return f"its point order is flipped: it is rotated by about {degrees} degrees; check the correspondence"
        typical = np.median([self._measure_distortion(other) for other in self._typical_shapes])
        if self._measure_distortion(shape) > max(MIN_DISTORTION, MIN_DISTORTION_RATIO * typical):
            return "its points are in another order than those of the other cases; check the correspondence"
        return None

    def _measure_distortion(self, shape: Array) -> float:
        """Return the mean absolute log ratio of the edge lengths of `shape` (N, d) to the median's, ignoring scale."""
        lengths = (np.linalg.norm(np.diff(p[self.median.edges], axis=1), axis=2) for p in (shape, self.median.points))
        log_ratios = np.subtract(*(np.log(length + 1e-9) for length in lengths))
        return float(np.abs(log_ratios - np.median(log_ratios)).mean())

    def _measure_flip_angle(self, shape: Array) -> int | None:
        """Return the rotation in degrees that makes `shape` (N, d) match the median clearly better, or None."""
        points = self._normalise_samples(shape)
        starts = [points @ rotation for rotation in _list_axis_alignments(points, self._samples)]
        starts = sorted(starts, key=self._measure_distance)[:START_COUNT]
        best = min(map(self._register_points, starts), key=self._measure_distance)
        rotation, distance = fit_pose(points, best).rotation, self._measure_distance(best)
        degrees = np.degrees(np.arccos(np.clip((np.trace(rotation) - len(rotation) + 2) / 2, -1, 1)))
        is_better = self._measure_distance(points) > MIN_FLIP_GAIN * distance
        is_typical = distance < MAX_FLIPPED_DISTANCE_RATIO * self._typical_distance
        return 10 * round(degrees / 10) if degrees > MIN_FLIP_DEGREES and is_better and is_typical else None

    def _register_points(self, points: Array) -> Array:
        """Return `points` (S, d) moved rigidly onto the median by symmetric iterative closest points."""
        for _ in range(ICP_ITERATIONS):
            own, reference = self._match_points(points)
            points = fit_pose(points[own], self._samples[reference], scale=False)(points)
        return points

    def _measure_distance(self, points: Array) -> float:
        """Return the RMS point-to-plane distance between `points` (S, d) and the median, in RMS radii."""
        own, reference = self._match_points(points)
        offsets = dot(points[own] - self._samples[reference], self.median.normals[self._sample_indices[reference]])
        return float(np.sqrt(np.mean(offsets**2)))

    def _match_points(self, points: Array) -> tuple[Array, Array]:
        """Return the indices into `points` and into the median's samples of the nearest pairs in both directions."""
        indices = np.arange(len(points))
        return np.r_[indices, KDTree(points).query(self._samples)[1]], np.r_[self._tree.query(points)[1], indices]

    def _normalise_samples(self, shape: Array) -> Array:
        points = shape[self._sample_indices]
        return (points - points.mean(axis=0)) / compute_rms_radius(points)

    @cached_property
    def _sample_indices(self) -> Array:
        return sample_by_area(self.median, SAMPLE_COUNT)

    @cached_property
    def _samples(self) -> Array:
        return self._normalise_samples(self.median.points)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._samples)

    @cached_property
    def _typical_shapes(self) -> Array:
        return self.shapes[:: -(-len(self.shapes) // MAX_TYPICAL_CASES)]

    @cached_property
    def _typical_distance(self) -> float:
        distances = [self._measure_distance(self._normalise_samples(shape)) for shape in self._typical_shapes]
        return max(float(np.median(distances)), 0.02)  # The bound is the sampling error of identical shapes.


def _list_axis_alignments(moving: Array, fixed: Array) -> list[Array]:
    """Return each rotation (d, d) of row vectors that maps the principal axes of `moving` onto those of `fixed`."""
    d = moving.shape[1]
    moving_axes, fixed_axes = (np.linalg.eigh(points.T @ points)[1] for points in (moving, fixed))
    orders = product(permutations(range(d)), product((1, -1), repeat=d))
    matrices = ((moving_axes[:, order] * signs) @ fixed_axes.T for order, signs in orders)
    return [matrix for matrix in matrices if np.linalg.det(matrix) > 0]
