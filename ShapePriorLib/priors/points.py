"""Denoising points that already correspond to the model's, in any pose, with noise and gross outliers."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree
from scipy.special import chdtri

from ..arrays import Array, to_numeric_array
from ..blas import limit_blas_threads
from ..errors import ShapePriorError
from ..geometry.alignment import Pose, compute_rms_radius, fit_pose
from .base import Observations, Prior

MAX_ITERATIONS = 30
POSE_TRIAL_COUNT = 40
FALSE_OUTLIER_RATE = 0.002  # The probability that Gaussian noise exceeds the cut-off and is down-weighted.
LOW_NOISE_THRESHOLD = 0.015  # The noise's standard deviation, as a fraction of the shape's RMS radius.


@limit_blas_threads()
def refine_points(
    prior: Prior, mean: Array, points: ArrayLike, *, scale: bool = True, low_noise_prior: Prior | None = None
) -> Array:
    """Return the most plausible shape (N, d) under `prior` given noisy `points` (N, d), in their pose.

    `mean` (N, d) is the prior's mean shape, and `scale` allows the pose to scale it. The noise is estimated from the
    points. Below `LOW_NOISE_THRESHOLD`, `low_noise_prior` is used instead: it preserves more detail, and more noise.
    """
    points = _validate_points(points, mean)
    pose = fit_robust_pose(mean, points, scale=scale)
    radius, shape = compute_rms_radius(mean), mean
    # A flexible prior can fit the noise, so the residuals underestimate it. Local roughness gives a lower bound.
    min_variance = max(_estimate_local_variance(mean, pose.invert()(points) - mean), (1e-5 * radius) ** 2)
    if low_noise_prior and min_variance < (LOW_NOISE_THRESHOLD * radius) ** 2:
        prior = low_noise_prior
    for _ in range(MAX_ITERATIONS):
        aligned = pose.invert()(points)
        variance = max(_estimate_variance(aligned - shape), min_variance)
        weights = _compute_robust_weights(aligned - shape, variance)
        previous, shape = shape, prior.most_plausible(Observations.isotropic(aligned, weights / variance), shape)
        pose = fit_pose(shape, points, weights, scale=scale)
        if np.abs(shape - previous).max() < 1e-3 * radius:
            break
    return pose(shape)


def fit_robust_pose(mean: Array, points: Array, *, scale: bool = True) -> Pose:
    """Return the pose that maps `mean` (N, d) onto `points` (N, d), of which nearly half may be outliers.

    A least-median-of-squares search is followed by reweighted least squares. With `scale=False` the pose is rigid.
    """
    rng, (count, d), radius = np.random.default_rng(0), mean.shape, compute_rms_radius(mean)
    subsets = [rng.choice(count, min(d + 1, count), replace=False) for _ in range(POSE_TRIAL_COUNT)]
    poses = [fit_pose(mean[subset], points[subset], scale=scale) for subset in (np.arange(count), *subsets)]
    pose = min(poses, key=lambda pose: _estimate_variance(points - pose(mean)))
    for _ in range(10):
        residuals = points - pose(mean)
        variance = max(_estimate_variance(residuals), (1e-5 * pose.scale * radius) ** 2)
        if not pose.scale > 1e-9 * np.abs(np.median(points, axis=0)).max() / radius:
            raise ShapePriorError(f"most of the {count} points coincide, so their pose is undefined; check points")
        pose = fit_pose(mean, points, _compute_robust_weights(residuals, variance), scale=scale)
    return pose


def _estimate_variance(residuals: Array) -> float:
    """Return a median-based estimate of the variance per coordinate of `residuals` (N, d)."""
    return float(np.median(np.sum(residuals**2, axis=1)) / chdtri(residuals.shape[1], 0.5))


def _estimate_local_variance(mean: Array, offsets: Array) -> float:
    """Estimate the noise variance of `offsets` (N, d) from each inlier's difference from its neighbours' mean."""
    inliers = _compute_robust_weights(offsets, _estimate_variance(offsets) + 1e-30) == 1
    points, offsets = mean[inliers], offsets[inliers]
    neighbour_count = min(2 * mean.shape[1] - 2, len(points) - 1)
    neighbours = KDTree(points).query(points, neighbour_count + 1)[1][:, 1:]
    return _estimate_variance(offsets - offsets[neighbours].mean(axis=1)) / (1 + 1 / neighbour_count)


def _compute_robust_weights(residuals: Array, variance: float) -> Array:
    """Return weights (N,) that are 1 up to the cut-off, then fall as the fourth power of the distance.

    They must fall faster than Student's t weights, or a heavy-tailed prior would follow the outliers.
    """
    cutoff = variance * chdtri(residuals.shape[1], FALSE_OUTLIER_RATE)
    return (cutoff / np.maximum(np.sum(residuals**2, axis=1), cutoff)) ** 2


def _validate_points(points: ArrayLike, mean: Array) -> Array:
    points = to_numeric_array(points, "points")
    if points.shape != mean.shape:
        raise ShapePriorError(f"points must have the model's shape {mean.shape}; got {points.shape}")
    if not np.isfinite(points).all():
        raise ShapePriorError(f"points must be finite; got {np.sum(~np.isfinite(points))} NaN or infinite values")
    return points.astype(float)
