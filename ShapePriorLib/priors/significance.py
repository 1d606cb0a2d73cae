"""A rotation test of whether a term has heavier tails than a Gaussian cohort of the same size shows.

An orthogonal mixture of the centred cases of a Gaussian cohort is an equally probable cohort, with the same covariance
between all terms. The maximum of a statistic over the terms of such mixtures is therefore its exact family-wise null
distribution. Whitening commutes with mixing, so each mixture costs one matrix product.

Two statistics share the error rate. Mardia's kurtosis detects scattered outliers. Several outliers in one direction
inflate the variance and mask each other, so the second statistic tests the most extreme group of cases together.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from ..arrays import Array
from ..geometry.alignment import compute_rms_radius
from ..parallel import map_items
from ..progress import Progress, ignore_progress
from .graph import extract_term_samples

FAMILY_WISE_ERROR_RATE = 0.05
ROTATION_COUNT = 119  # With two statistics, the smallest p-value is 2 / 120, and 0.05 is attainable.
MAX_RANK = 64  # Larger cohorts are projected before mixing, which keeps the cost linear in the case count.
MAX_GROUP_FRACTION = 0.1  # A larger group of cases is a second mode, not a tail.
RELATIVE_RIDGE = 0.002  # Of a term's total variance. Alignment is nonlinear, which shows in directions with less.
MIN_RELATIVE_STD = 1e-4  # In organ radii. Smaller variation is rounding error.
BATCH_SAMPLES = 200_000  # Smaller batches contend for the GIL, and larger ones exceed the CPU cache.


@dataclass(frozen=True, eq=False)
class TailSignificance:
    """The p-values `point_p` (N,) and `edge_p` (E,), adjusted for the family of all points and edges."""

    point_p: Array
    edge_p: Array


def compute_tail_significance(
    shapes: Array, edges: Array, *, seed: int = 0, progress: Progress = ignore_progress
) -> TailSignificance:
    """Test each point of aligned, independent `shapes` (M, N, d) and each of `edges` (E, 2), with the random `seed`."""
    (case_count, point_count, d), mean, rng = shapes.shape, shapes.mean(axis=0), np.random.default_rng(seed)
    p_values = np.ones(point_count + len(edges))
    if case_count >= d + 3:
        samples = extract_term_samples(shapes - mean, edges).transpose(0, 2, 1)
        min_variance, rank = (MIN_RELATIVE_STD * compute_rms_radius(mean)) ** 2, min(case_count - 1, MAX_RANK)
        observed = _compute_statistics(_whiten_terms(samples, min_variance), np.eye(case_count, dtype=np.float32))
        scores = _whiten_terms(samples @ _draw_frame(case_count, rank, rng).T, min_variance)
        frames = [_draw_frame(case_count, rank, rng) for _ in range(ROTATION_COUNT)]
        find_maxima = partial(_find_maxima, scores)
        maxima = np.transpose(map_items(find_maxima, frames, stage="Testing the tails", progress=progress))
        exceedance_counts = (maxima[:, :, None] >= observed[:, None]).sum(axis=1).min(axis=0)
        p_values = np.minimum(len(observed) * (1 + exceedance_counts) / (1 + ROTATION_COUNT), 1)
    return TailSignificance(p_values[:point_count], p_values[point_count:])


def _draw_frame(case_count: int, rank: int, rng: np.random.Generator) -> Array:
    """Return `rank` uniformly random orthonormal rows (rank, case_count), each of which sums to zero."""
    normal = rng.standard_normal((case_count, rank))
    basis, triangle = np.linalg.qr(normal - normal.mean(axis=0))
    return (basis * np.sign(np.diag(triangle))).T.astype(np.float32)


def _whiten_terms(samples: Array, min_variance: float) -> Array:
    """Return centred `samples` (T, d, M) as (d, T, M), with a scatter matrix that is the identity less the ridge."""
    values, vectors = np.linalg.eigh(np.einsum("tim,tjm->tij", samples, samples, dtype=float))
    ridge = RELATIVE_RIDGE * values.sum(axis=1, keepdims=True) + min_variance * samples.shape[2]
    transforms = (vectors / np.sqrt(values + ridge)[:, None]).astype(np.float32)
    return np.ascontiguousarray((transforms.transpose(0, 2, 1) @ samples).transpose(1, 0, 2))


def _find_maxima(scores: Array, frame: Array) -> Array:
    return _compute_statistics(scores, frame).max(axis=1)


def _compute_statistics(scores: Array, frame: Array) -> Array:
    """Return the kurtosis and the group statistic (2, T) of the samples `scores` (d, T, R) @ `frame` (R, M)."""
    (d, term_count, _), case_count = scores.shape, frame.shape[1]
    statistics, batch_size = np.full((2, term_count), -np.inf), max(BATCH_SAMPLES // case_count, 32)
    # Somewhat above the Gaussian mean. Only terms with this kurtosis are searched for a group.
    min_kurtosis = d * (d + 2) * (case_count - 1) / (case_count + 1) + 0.5 * np.sqrt(8 * d * (d + 2) / case_count)
    for start in range(0, term_count, batch_size):
        samples = scores[:, start : start + batch_size] @ frame
        leverages = np.einsum("itm,itm->tm", samples, samples)
        statistics[0, start : start + batch_size] = kurtosis = case_count * np.einsum("tm,tm->t", leverages, leverages)
        heavy = np.flatnonzero(kurtosis > min_kurtosis)
        statistics[1, start + heavy] = _score_extreme_group(samples[:, heavy], leverages[heavy])
    return statistics


def _score_extreme_group(samples: Array, leverages: Array) -> Array:
    """Return the evidence (T,) that a few of the whitened `samples` (d, T, M) have a different mean from the others.

    It is the log likelihood ratio of the best group, less the log of the number of groups of that size. Groups are
    taken from the extreme cases along the direction of skewness, which is initialised from `leverages` (T, M).
    """
    (d, _, case_count), weights = samples.shape, leverages * leverages
    for _ in range(2):
        direction = np.einsum("itm,tm->it", samples, weights)
        projections = np.einsum("itm,it->tm", samples, direction / (np.linalg.norm(direction, axis=0) + 1e-30))
        weights = np.maximum(projections, 0) * projections * projections
    sizes = np.arange(1, np.ceil(MAX_GROUP_FRACTION * case_count) + 1)
    members = np.argsort(-projections, axis=1)[None, :, : len(sizes)]
    sums = np.take_along_axis(samples, members, axis=2).cumsum(axis=2)
    explained = np.einsum("itk,itk->tk", sums, sums) / (sizes * (1 - sizes / case_count))
    log_group_counts = -np.log(case_count + 1) - special.betaln(sizes + 1, case_count - sizes + 1)
    return (-(case_count - 1 - d) / 2 * np.log1p(-explained) - log_group_counts).max(axis=1)
