"""Similarity transforms and Procrustes alignment."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ..arrays import Array


@dataclass(frozen=True, eq=False)
class Pose:
    """The similarity transform that maps points (..., d) to `scale * points @ rotation.T + translation`."""

    rotation: Array
    scale: float
    translation: Array

    def __call__(self, points: Array) -> Array:
        return self.scale * points @ self.rotation.T + self.translation

    def compose_with(self, first: Pose) -> Pose:
        """Return the pose that applies `first`, then this pose."""
        return Pose(self.rotation @ first.rotation, self.scale * first.scale, self(first.translation))

    def invert(self) -> Pose:
        """Return the inverse transform."""
        return Pose(self.rotation.T, 1 / self.scale, -self.translation @ self.rotation / self.scale)


def fit_pose(moving: Array, fixed: Array, weights: Array | None = None, *, scale: bool = True) -> Pose:
    """Return the pose that maps `moving` (N, d) onto `fixed` (N, d) by least squares with `weights` (N,).

    The pose never includes a reflection. With `scale=False` it is rigid.
    """
    weights = np.full(len(moving), 1 / len(moving)) if weights is None else weights / weights.sum()
    moving_centroid, fixed_centroid = weights @ moving, weights @ fixed
    weighted = weights[:, None] * (moving - moving_centroid)
    rotation, covariance = _fit_rotations((fixed - fixed_centroid).T @ weighted)
    factor = float(covariance / np.sum(weighted * (moving - moving_centroid))) if scale else 1.0
    return Pose(rotation, factor, fixed_centroid - factor * rotation @ moving_centroid)


def _fit_rotations(cross_covariances: Array) -> tuple[Array, Array]:
    """Return the rotations (..., d, d) nearest to `cross_covariances` (..., d, d), and their inner products (...)."""
    left, singular_values, right = np.linalg.svd(cross_covariances)
    signs = np.ones_like(singular_values, float)
    signs[..., -1] = np.sign(np.linalg.det(left @ right))
    return (left * signs[..., None, :]) @ right, np.vecdot(singular_values, signs)


def align_shapes(shapes: Array, *, scale: bool = True) -> Array:
    """Return the generalised Procrustes alignment (M, N, d) of `shapes` (M, N, d).

    The aligned mean is centred on the origin and has the shapes' average orientation. With `scale`, size differences
    are removed, and the mean's RMS radius is the geometric mean of the shapes' radii.
    """
    centred = shapes - shapes.mean(axis=1, keepdims=True, dtype=float)
    radius = float(np.exp(np.log(np.einsum("mnd,mnd->m", centred, centred) / shapes.shape[1]).mean() / 2))
    mean = centred[0]
    for _ in range(5):
        rotations, covariances = _fit_rotations(centred.mT @ mean)
        aligned = centred @ (rotations * (np.sum(mean**2) / covariances[:, None, None] if scale else 1))
        mean = aligned.mean(axis=0)
    # Without this rotation the result would keep the orientation of the first shape.
    rotation = fit_pose(mean, centred.mean(axis=0), scale=False).rotation
    return aligned @ rotation.T * (radius / compute_rms_radius(mean) if scale else 1)


def align_to_mean(shape: Array, mean: Array, *, scale: bool = True) -> Array:
    """Return `shape` (N, d) in the frame of `mean` (N, d), so that their difference has no pose component."""
    return fit_pose(mean, shape, scale=scale).invert()(shape)


def compute_rms_radius(points: Array) -> float:
    """Return the root-mean-square distance of `points` (N, d) from their centroid, in the units of `points`."""
    return float(np.sqrt(points.var(axis=0).sum()))


def compute_pose_modes(points: Array) -> Array:
    """Return the derivatives (P, N, d) of `points` (N, d) by translation, rotation in radians and log scale."""
    centred, axes = points - points.mean(axis=0), np.eye(points.shape[1])
    translations = [np.broadcast_to(axis, points.shape) for axis in axes]
    rotations = [centred @ (np.outer(a, b) - np.outer(b, a)) for a, b in combinations(axes, 2)]
    return np.array([*translations, *rotations, centred])
