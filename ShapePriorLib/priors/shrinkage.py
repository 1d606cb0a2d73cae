"""Spatial smoothing and James-Stein shrinkage of q*, whose estimate from a single term is dominated by noise."""

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..geometry.surface import diffuse_values

REPLICATE_COUNT = 40
NEIGHBOURHOOD_FRACTION = 0.03  # Of the organ's surface, independent of the point count.


def draw_bootstrap_counts(case_count: int) -> Array:
    """Return each case's multiplicity (1 + B, M): ones in the first row, then one row per bootstrap replicate."""
    replicates = np.random.default_rng(0).multinomial(case_count, np.full(case_count, 1 / case_count), REPLICATE_COUNT)
    return np.vstack([np.ones(case_count), replicates])


def shrink_q(q: Array, membership: sparse.csr_array, edges: Array, d: int) -> tuple[Array, Array]:
    """Return the shrunk q* (T,) and its bootstrap standard deviation (T,).

    `q` (1 + B, T) is q* under each row of `draw_bootstrap_counts`, and `membership` (T, N) marks each term's points.
    q* is smoothed along `edges` (E, 2) of a mesh in `d` dimensions, then shrunk toward the organ's mean by the
    fraction of its variance that the bootstrap attributes to noise.
    """
    point_count = membership.shape[1]
    rows, columns = np.r_[edges, edges[:, ::-1], np.arange(point_count).repeat(2).reshape(-1, 2)].T
    laplacian = sparse.eye_array(point_count) - sparse.csr_array((1 / np.bincount(rows)[rows], (rows, columns)))
    point_q = membership.T @ q.T / np.maximum(membership.sum(axis=0), 1)[:, None]
    point_q = diffuse_values(laplacian, (NEIGHBOURHOOD_FRACTION * point_count) ** (2 / (d - 1)) / 16, point_q)
    smoothed = (membership @ point_q / membership.sum(axis=1)[:, None]).T
    mean = smoothed.mean(axis=1, keepdims=True)
    deviations = smoothed - mean
    noise_variance, total_variance = deviations[1:].var(axis=0, ddof=1).mean(), deviations[0].var()
    shrunk = mean + (1 - noise_variance / total_variance if total_variance > noise_variance else 0) * deviations
    return shrunk[0], shrunk[1:].std(axis=0, ddof=1)
