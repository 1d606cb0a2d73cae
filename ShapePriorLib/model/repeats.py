"""Detection of repeat scans: pairs of cases whose shapes are much closer than those of two patients."""

import numpy as np
from scipy import special

from ..arrays import Array
from ..geometry.alignment import align_shapes
from ..geometry.surface import extract_edges

MIN_CASES = 5  # Fewer pairs do not estimate the distances between patients.
MAX_REFERENCE_CASES = 200
MAX_DISTANCE_RATIO = 0.65  # Of a repeat's distance to the typical distance between patients.
MAX_TYPICAL_RATIO = 1.15  # Limits an unusual case's typical distance, so that two cases with one disease stay distinct.
# The probabilities of a false match for a patient and for a pair, if squared distances have a chi-squared distribution.
# The second applies to small cohorts, whose distribution is poorly estimated.
MAX_PATIENT_ERROR_RATE, MAX_PAIR_ERROR_RATE = 0.004, 1.5e-4
# One site's protocol makes its patients alike, so a repeat must also be closer than a case's other neighbours. That
# lowers the limit by a bounded factor, so that a patient with more scans than `NEIGHBOUR_RANK` is still found.
NEIGHBOUR_RANK, MAX_NEIGHBOUR_RATIO, MIN_LOCAL_FACTOR = 8, 0.785, 0.7
DUPLICATE_DISTANCE = 1e-5  # Relative to the edge lengths.
BATCH_SIZE = 512


def find_repeat_pairs(points: Array, cells: Array) -> Array:
    """Return the index pairs (P, 2), lower first, of cases of `points` (M, N, d) that probably show the same patient.

    Shapes are compared by the edge vectors of `cells` (K, d), in which individual detail outweighs the overall form.
    The threshold adapts to the cohort: where shapes have few degrees of freedom, distinct patients are often close.
    """
    case_count, (tails, heads) = len(points), extract_edges(cells).T
    if case_count < MIN_CASES:
        return np.zeros((0, 2), int)
    shapes = align_shapes(points)
    vectors = np.array([(shape[heads] - shape[tails]).ravel() for shape in shapes])
    min_distance = DUPLICATE_DISTANCE * np.linalg.norm(vectors[0])
    vectors -= vectors.mean(axis=0)
    reference = np.arange(0, case_count, -(-case_count // MAX_REFERENCE_CASES))
    distances = np.maximum(_compute_distances(vectors, vectors[reference]), min_distance)
    distances[reference, np.arange(len(reference))] = np.nan
    typical = np.nanquantile(distances, 0.6, axis=1)  # Above the median, because some of these pairs are repeats.
    scales = np.sqrt(np.minimum(typical, MAX_TYPICAL_RATIO * np.median(typical)))
    max_ratio = _compute_max_ratio(distances / np.outer(scales, scales[reference]), case_count)
    neighbours = np.sqrt(np.minimum(np.sort(distances)[:, min(NEIGHBOUR_RANK, len(reference) - 1) - 1], typical))
    pairs = []
    for start in range(0, case_count, BATCH_SIZE):
        batch = slice(start, start + BATCH_SIZE)
        limits = max_ratio * np.outer(scales[batch], scales[start:])
        local_limits = MAX_NEIGHBOUR_RATIO * np.outer(neighbours[batch], neighbours[start:])
        limits = np.maximum(local_limits.clip(MIN_LOCAL_FACTOR * limits, limits), min_distance)
        pairs.append(start + np.argwhere(np.triu(_compute_distances(vectors[batch], vectors[start:]) < limits, 1)))
    return np.concatenate(pairs)


def _compute_distances(first: Array, second: Array) -> Array:
    """Return the distances (A, B) between the rows of `first` and `second`, many times faster than scipy's `cdist`."""
    squared = np.vecdot(first, first)[:, None] + np.vecdot(second, second) - 2 * first @ second.T
    return np.sqrt(np.maximum(squared, 0))


def _compute_max_ratio(ratios: Array, case_count: int) -> float:
    """Return the distance ratio below which a pair is a repeat, given a sample of the cohort's `ratios`."""
    levels = [0.25, 0.5, 0.85]  # The lowest quarter may be repeats.
    lower, median, upper = np.nanquantile(ratios, levels)
    log_std = max(np.log(upper / lower) / np.ptp(special.ndtri(levels)), 0.01)
    half_freedom, probability = 1 / (2 * log_std) ** 2, min(MAX_PATIENT_ERROR_RATE / case_count, MAX_PAIR_ERROR_RATE)
    quantile = special.gammaincinv(half_freedom, probability) / half_freedom
    return float(min(median * np.sqrt(quantile), MAX_DISTANCE_RATIO))
