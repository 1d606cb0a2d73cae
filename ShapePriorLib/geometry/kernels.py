"""Low-rank bases for smooth random fields on a surface."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist

from ..arrays import Array
from .point_cloud import sample_by_area
from .surface import Surface

JITTER = 1e-9  # Of a point's variance. A wide kernel's matrix is singular to within rounding.


def compute_kernel_modes(surface: Surface, scales: Sequence[tuple[float, float]], rank: int) -> Array:
    """Return at most `rank` orthogonal modes (K, N) of a Gaussian random field on the points of `surface`.

    The covariance is a sum of Gaussian kernels, one for each (width in millimetres, standard deviation) in `scales`.
    Each mode's norm is its standard deviation. The Nyström approximation keeps the cost linear in N.
    """
    inducing = sample_by_area(surface, 2 * rank)
    squared_distances = cdist(surface.points[inducing], surface.points, "sqeuclidean")
    kernel = np.sum([std**2 * np.exp(-squared_distances / (2 * width**2)) for width, std in scales], axis=0)
    factor = np.linalg.cholesky(kernel[:, inducing] + JITTER * kernel.max() * np.eye(len(inducing)))
    return compute_principal_modes(solve_triangular(factor, kernel, lower=True), rank)


def compute_vector_modes(surface: Surface, scales: Sequence[tuple[float, float]], rank: int) -> Array:
    """Return smooth displacement modes (K * d, N, d) in millimetres: K <= `rank` kernel modes along each axis.

    Each of `scales` is a (width, standard deviation), both in equivalent radii of `surface`.
    """
    modes = compute_kernel_modes(surface, surface.equivalent_radius * np.array(scales), rank)
    axes = np.eye(surface.dimension, dtype=np.float32)
    return (modes[:, None, :, None] * axes[:, None]).reshape(-1, *surface.points.shape)


def compute_principal_modes(factors: Array, rank: int, min_variance: float = 0.0) -> Array:
    """Return at most `rank` orthogonal float32 modes that approximate the covariance of `factors` (K, ...).

    The modes are sorted by descending variance. Those with a variance below `min_variance` are dropped.
    """
    # In single precision, the Gram matrix's rounding errors would pass for modes, which are not orthogonal.
    rows = factors.reshape(len(factors), -1).astype(float)
    if len(rows) > rows.shape[1]:
        rows = np.linalg.qr(rows).R
    variances, vectors = np.linalg.eigh(rows @ rows.T)
    kept = np.flatnonzero(variances > max(min_variance, 1e-10 * variances[-1]))[::-1][:rank]
    return (vectors[:, kept].T @ rows).reshape(-1, *factors.shape[1:]).astype(np.float32)
