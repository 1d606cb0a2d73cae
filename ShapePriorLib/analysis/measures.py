"""Quality measures of one model: compactness, generalisation, specificity and likelihood."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal

import numpy as np
from vtkmodules.vtkCommonCore import reference
from vtkmodules.vtkCommonDataModel import vtkGenericCell, vtkStaticCellLocator

from ..arrays import Array
from ..geometry.alignment import align_to_mean, compute_rms_radius
from ..geometry.polydata import to_polydata
from ..geometry.surface import Surface
from ..model.model import Model
from ..priors.base import Observations, Prior
from ..priors.gaussian import GaussianPrior
from ..priors.graph import extract_term_samples
from ..priors.qexponential import QExponential

Distance = Literal["points", "surface"]
SAMPLE_COUNT = 30
EXPLAINED_VARIANCE = 0.95


def measure_model(
    model: Model, train: Array, test: Array, distance: Distance, rng: np.random.Generator
) -> Iterator[tuple[str, str, Array]]:
    """Yield each measure's name, the prior's name, and the value for each test case or random sample.

    `train` and `test` are shapes (M, N, d) in mm, aligned to the mean of `model`. `distance` is as for `evaluate`, and
    `rng` draws the samples.
    """
    yield "compactness", "pca", np.array([count_required_modes(model.pca)])

    def compute_errors(shapes: Array, match: Callable[[Array], Array]) -> Array:
        return np.array([compute_mean_distance(s, Surface(match(s), model.cells), distance) for s in shapes])

    # These priors have a standard reconstruction. The others use their most plausible shape.
    reconstructions = {"pca": lambda shape: model.pca.shape(model.pca.compute_scores(shape)), "rbm": model.rbm.refine}
    for name in model.prior_names:
        prior = model.prior(name)
        # These two reproduce almost any smooth shape regardless of training size, so the error would be uninformative.
        if name not in ("auto", "qexp"):
            reconstruct = reconstructions.get(name, partial(_find_most_plausible, prior))
            yield "generalisation", name, compute_errors(test, reconstruct)
        samples = [align_to_mean(prior.sample(rng), model.mean, scale=model.scaled) for _ in range(SAMPLE_COUNT)]
        yield "specificity", name, compute_errors(np.array(samples), partial(_find_nearest_shape, train))
        if likelihoods := compute_log_likelihoods(model, name, test):
            yield "point likelihood", name, likelihoods[0]
            yield "edge likelihood", name, likelihoods[1]


def compute_mode_fractions(pca: GaussianPrior) -> Array:
    """Return the fraction (K,) of the variance in each mode of `pca`."""
    return pca.variances.astype(float) / pca.variances.sum(dtype=float)


def compute_explained_variance(pca: GaussianPrior) -> Array:
    """Return the cumulative fraction (K,) of the variance in the first 1, 2, ... modes of `pca`."""
    return np.cumsum(compute_mode_fractions(pca))


def count_required_modes(pca: GaussianPrior) -> int:
    """Return the number of modes of `pca` that explain `EXPLAINED_VARIANCE` of the variance."""
    return int(np.searchsorted(compute_explained_variance(pca), EXPLAINED_VARIANCE)) + 1


def _find_most_plausible(prior: Prior, shape: Array) -> Array:
    return prior.most_plausible(Observations.isotropic(shape, (0.05 * compute_rms_radius(shape)) ** -2))


def _find_nearest_shape(train: Array, shape: Array) -> Array:
    return train[np.linalg.norm(train - shape, axis=-1).mean(axis=1).argmin()]


def compute_mean_distance(points: Array, other: Surface, distance: Distance) -> float:
    """Return the mean distance in mm from `points` (N, d) to the surface `other`.

    `distance` is "points" to measure to the corresponding vertices, or "surface" to measure to the closest points.
    """
    if distance == "points":
        return float(np.linalg.norm(points - other.points, axis=1).mean())
    locator, cell, closest = vtkStaticCellLocator(), vtkGenericCell(), [0.0] * 3
    locator.SetDataSet(to_polydata(other.points, other.cells))
    locator.BuildLocator()
    cell_id, sub_id, squared, total = reference(0), reference(0), reference(0.0), 0.0
    for point in np.pad(points, ((0, 0), (0, 3 - other.dimension))).tolist():
        locator.FindClosestPoint(point, closest, cell, cell_id, sub_id, squared)  # type: ignore[call-overload]
        total += math.dist(point, closest)
    return total / len(points)


def compute_log_likelihoods(model: Model, prior_name: str, shapes: Array) -> tuple[Array, Array] | None:
    """Return the mean log density of the points (M,) and of the edges (M,) of the aligned `shapes` (M, N, d).

    Each term is scored under its own distribution in the named prior, or None is returned if the prior has no such
    distributions. Joint densities are not comparable: PCA's is singular, and the graph's is not normalised.
    """
    point_count, samples = shapes.shape[1], extract_term_samples(shapes, model.edges).transpose(1, 0, 2)
    if gaussian := model.prior(prior_name).gaussian:
        modes = extract_term_samples(gaussian.modes, model.edges)
        floor = (1e-4 * compute_rms_radius(gaussian.mean)) ** 2 * np.eye(model.dimension)  # For constant points.
        covariance = (modes.transpose(0, 2, 1) @ modes).astype(float) + floor
        means = extract_term_samples(gaussian.mean[None], model.edges)[:, 0]
        densities = QExponential(means, covariance, np.ones(len(modes))).compute_log_density(samples)
        points, edges = densities[:, :point_count], densities[:, point_count:]
    elif prior_name == "qexp":
        points = model.qexp.point_terms.compute_log_density(samples[:, :point_count])
        edges = model.qexp.edge_terms.compute_log_density(samples[:, point_count:])
    else:
        return None
    return points.mean(axis=1), edges.mean(axis=1)
