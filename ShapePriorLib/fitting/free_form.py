"""The last step of a fit: a displacement along the normals, for detail that the modes do not represent."""

import numpy as np

from ..geometry.remeshing import subdivide_surface
from ..geometry.surface import Surface, build_incidence_matrix, dot
from ..priors.linear import TOTAL_DATA_WEIGHT
from ..priors.residual import ResidualGraph
from .loop import Evidence, Fit

MIN_POINT_COUNT = 3000  # A coarser 3D mesh is subdivided once.
NOISE_STD = 0.02  # Of the evidence, in organ radii.
ITERATION_COUNT = 2


def fit_free_form(graph: ResidualGraph, evidence: Evidence, fit: Fit, search_radius: float) -> Surface:
    """Return the surface of `fit`, displaced under `graph` toward the `evidence` within `search_radius` organ radii."""
    if fit.mean.dimension == 3 and len(fit.shape) < MIN_POINT_COUNT:
        fine = subdivide_surface(fit.mean)
        graph = graph.subdivide(fit.mean.edges, fine.edges)
        fit = Fit(fine, np.r_[fit.shape, fit.shape[fit.mean.edges].mean(axis=1)], fit.pose)
    start, count = fit.mean.with_points(fit.shape), len(fit.shape)
    incidence, displacements = build_incidence_matrix(fit.mean.edges, count), np.zeros(count)
    for _ in range(ITERATION_COUNT):
        matches = evidence(fit, search_radius * fit.radius)
        cosine = dot(matches.normal @ fit.pose.rotation, start.normals[matches.index])
        target = matches.offset / fit.pose.scale + cosine * displacements[matches.index]
        weight = matches.weight * cosine * TOTAL_DATA_WEIGHT / (NOISE_STD * fit.mean.equivalent_radius) ** 2
        precision, vector = (np.bincount(matches.index, weight * term, count) for term in (cosine, target))
        displacements = graph.solve_displacements(incidence, precision, vector, displacements)
        fit = Fit(fit.mean, start.points + displacements[:, None] * start.normals, fit.pose)
    return fit.surface
