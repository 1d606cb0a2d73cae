"""The samples behind a term's q*, as in Figures 6 and 7 of the first paper, and the cases behind a region's."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import special

from ..arrays import Array
from ..cohort import Cohort
from ..geometry.alignment import align_to_mean, compute_rms_radius
from ..geometry.surface import dot
from ..model.model import Model
from ..model.patients import group_by_patient
from ..priors import em
from ..priors.selection import compute_max_q, q_scores

OUTLIER_PROBABILITY = 0.01
CURVE_STEPS = 40
REGION_RADIUS = 0.25  # In organ radii: about 18 mm on a liver.


@dataclass(frozen=True, eq=False)
class TermAnalysis:
    """The selected `q` of the term at `point_indices`, and its leave-one-out log likelihood `scores` at `q_values`.

    Each patient contributes one sample (d,) in mm, in the model's frame. Edge vectors start at the mean position of the
    edge's first point. `outliers` are the samples beyond the `OUTLIER_PROBABILITY` tail of a Gaussian with the same
    median Mahalanobis distance, and `inliers` are the others.
    """

    point_indices: tuple[int, ...]
    q: float
    q_values: Array
    scores: Array
    inliers: Array
    outliers: Array
    outlier_names: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class DrivingCase:
    """The case called `name`, at `index` in its cohort, with its `shape` (N, d) in the model's frame, in mm.

    Over a region, `deviation_sd` is its RMS robust Mahalanobis distance, and `offset_mm` is its mean distance outside
    the cohort's median surface, which is negative for a dent.
    """

    name: str
    index: int
    deviation_sd: float
    offset_mm: float
    shape: Array


@dataclass(frozen=True, eq=False)
class Region:
    """The `point_indices` of a picked region, whether it `is_significant`, and its outlying `cases`, farthest first."""

    point_indices: tuple[int, ...]
    is_significant: bool
    cases: tuple[DrivingCase, ...]


def analyse_term(model: Model, cohort: Cohort, position: Array, *, edge: bool) -> TermAnalysis:
    """Analyse the point of `model` nearest to `position` (3,), in mm, using its training `cohort`.

    If `edge` is true, analyse the edge whose midpoint is nearest instead.
    """
    terms, index = _find_nearest_term(model, position, edge)
    indices, q = terms[index], float((model.edge_q if edge else model.point_q)[index])
    case_indices, shapes = _align_training_cases(model, cohort)
    samples = _extract_samples(shapes, terms[[index]])[0] + (model.mean[indices[0]] if edge else 0)
    count, d = samples.shape
    q_values = np.linspace(1, compute_max_q(count, d), CURVE_STEPS)
    outliers, _ = _find_outliers(samples[None])
    names = tuple(cohort.names[case] for case in case_indices[outliers])
    scores, inliers = q_scores(samples, q_values), np.delete(samples, outliers, axis=0)
    return TermAnalysis(tuple(indices.tolist()), q, q_values, scores, inliers, samples[outliers], names)


def list_driving_cases(model: Model, cohort: Cohort, position: Array, *, edge: bool = False) -> Region:
    """Return the region of `model` at `position` (3,), in mm, and the cases of its training `cohort` that raise q*.

    The region is made of the points, or with `edge` the edges, within `REGION_RADIUS` of the nearest one. If that one
    is significant, only the significant ones are used.
    """
    terms, index = _find_nearest_term(model, position, edge)
    centres, significant = model.mean[terms].mean(axis=1), model.significant_edges if edge else model.significant_points
    is_near = np.linalg.norm(centres - centres[index], axis=1) <= REGION_RADIUS * model.surface.equivalent_radius
    terms = terms[is_near & significant if significant[index] else is_near]
    (case_indices, shapes), point_indices = _align_training_cases(model, cohort), np.unique(terms)
    outliers, deviations = _find_outliers(_extract_samples(shapes, terms))
    points = shapes[:, point_indices]
    offsets = dot(points - np.median(points, axis=0), model.surface.normals[point_indices]).mean(axis=1)
    cases = tuple(
        DrivingCase(cohort.names[case], case, float(deviations[row]), float(offsets[row]), shapes[row])
        for row, case in zip(outliers, case_indices[outliers].tolist(), strict=True)
    )
    return Region(tuple(point_indices.tolist()), bool(significant[index]), cases)


@lru_cache(maxsize=1)
def is_training_cohort(model: Model, cohort: Cohort) -> bool:
    """Return whether `model` was learned from `cohort` by Procrustes alignment.

    A model has no case names or weights, so this tests whether its mean is a weighted mean of the cohort's shapes.
    """
    if model.frame or cohort.points.shape != (model.cases, *model.mean.shape):
        return False
    rows = np.array([align_to_mean(shape, model.mean, scale=model.scaled).ravel() for shape in cohort.points])
    residuals = np.linalg.lstsq(rows.T, model.mean.ravel())[0] @ rows - model.mean.ravel()
    return bool(np.abs(residuals).max() < 1e-4 * compute_rms_radius(model.mean))


def _find_nearest_term(model: Model, position: Array, edge: bool) -> tuple[Array, int]:
    """Return the point indices (T, 1) of all points, or (T, 2) of all edges, and the row nearest to `position`."""
    terms = model.edges if edge else np.arange(len(model.mean))[:, None]
    return terms, int(np.linalg.norm(model.mean[terms].mean(axis=1) - position[: model.dimension], axis=1).argmin())


@lru_cache(maxsize=1)
def _align_training_cases(model: Model, cohort: Cohort) -> tuple[Array, Array]:
    """Return the indices (M,) of the cases that selected q*, and their shapes (M, N, d) in the model's frame."""
    has_repeats = model.patients not in (None, model.cases)
    indices = group_by_patient(cohort).first_of_organs if has_repeats else np.arange(len(cohort.cases))
    return indices, np.array([align_to_mean(cohort.points[i], model.mean, scale=model.scaled) for i in indices])


def _extract_samples(shapes: Array, terms: Array) -> Array:
    """Return the samples (T, M, d) in `shapes` (M, N, d) of `terms`, which are points (T, 1) or edges (T, 2)."""
    points = shapes[:, terms]
    return (points[:, :, 1] - points[:, :, 0] if terms.shape[1] == 2 else points[:, :, 0]).transpose(1, 0, 2)


def _find_outliers(samples: Array) -> tuple[Array, Array]:
    """Return the outlying cases of `samples` (T, M, d), farthest first, and each case's RMS distance (M,) in SD.

    The fit has heavy tails whatever q* is, so that a group of outliers cannot mask itself by inflating the scale.
    """
    _, count, d = samples.shape
    fitted = em.fit(samples, min(1 + 1.2 / d, compute_max_q(count, d)), tolerance=1e-4)
    squared = fitted.compute_squared_mahalanobis(samples.transpose(1, 0, 2))
    medians = np.maximum(np.median(squared, axis=0), 1e-12)  # Zero if the cases coincide.
    deviations = np.sqrt(special.chdtri(d, 0.5) * (squared / medians).mean(axis=1))
    order = np.argsort(-deviations)
    return order[deviations[order] ** 2 > special.chdtri(d, OUTLIER_PROBABILITY)], deviations
