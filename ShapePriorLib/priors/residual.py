"""The q-exponential graph of Yamada and others, on the displacement along the normals that a fit of modes leaves."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg

from ..arrays import Array
from ..geometry.alignment import compute_pose_modes
from ..geometry.surface import Surface, build_incidence_matrix, dot
from ..progress import Progress, ignore_progress
from . import em
from .blend import BlendKernels
from .gaussian import learn_pca
from .linear import TOTAL_DATA_WEIGHT
from .qexponential import QExponential
from .selection import select_weighted_q
from .shrinkage import draw_bootstrap_counts, shrink_q

FOLD_COUNT = 3
# In organ radii: the noise of the last stage of a fit, the scale of a liver's terms, and the floor of any term's.
FIT_NOISE_STD, DEFAULT_STD, MIN_STD = 0.04, 0.01, 0.003
# Neighbouring terms are dependent, so all points and all edges are tempered to count as this many independent terms.
EFFECTIVE_POINT_COUNT, EFFECTIVE_EDGE_COUNT = 13, 39
REWEIGHTING_COUNT = 2
MAX_REFIT_COUNT = 24  # Only the shrunk q* is kept, so the folds are approximated sooner than for a map.


@dataclass(frozen=True, eq=False)
class ResidualGraph:
    """One-dimensional terms for each point's displacement (N,), and for its difference along each mesh edge (E,).

    Lengths are in millimetres in the model's frame, and edges are in the order of `Surface.edges`.
    """

    point_terms: QExponential
    edge_terms: QExponential

    @classmethod
    def create_uniform(cls, mean: Surface, point_q: float = 1.0, edge_q: float = 1.0) -> Self:
        """Return a graph on `mean` whose terms have the default scale, and `point_q` or `edge_q`."""
        variance, sizes = (DEFAULT_STD * mean.equivalent_radius) ** 2, (len(mean.points), len(mean.edges))
        return cls(
            *(_create_terms(np.full(n, variance), np.full(n, q)) for n, q in zip(sizes, (point_q, edge_q), strict=True))
        )

    def subdivide(self, edges: Array, fine_edges: Array) -> Self:
        """Return the graph on the mesh with `fine_edges` that `subdivide_surface` makes of the one with `edges`."""
        count = len(self.point_terms.q)
        ends = np.r_[np.arange(count).repeat(2).reshape(-1, 2), edges]
        # Each fine edge takes the terms of the edges whose midpoints it touches, and spans half their difference.
        midpoints = np.where(fine_edges < count, fine_edges[:, ::-1], fine_edges) - count
        points, differences = (
            _create_terms(factor * terms.scale[index, 0, 0].mean(axis=1), terms.q[index].mean(axis=1))
            for terms, index, factor in ((self.point_terms, ends, 1), (self.edge_terms, midpoints, 1 / 4))
        )
        return type(self)(points, differences)

    def solve_displacements(self, incidence: sparse.csr_array, precision: Array, vector: Array, start: Array) -> Array:
        """Return the displacements (N,) after a few EM steps from `start` (N,) toward the most probable ones.

        `incidence` (E, N) is that of the edges. The data have `precision` (N,) and the information `vector` (N,).
        """
        for _ in range(REWEIGHTING_COUNT):
            unary = _compute_precision(self.point_terms, start, EFFECTIVE_POINT_COUNT)
            pairwise = _compute_precision(self.edge_terms, incidence @ start, EFFECTIVE_EDGE_COUNT)
            matrix = incidence.T @ sparse.diags_array(pairwise) @ incidence + sparse.diags_array(unary + precision)
            start = cg(matrix, vector, start, rtol=1e-2)[0]
        return start


def compute_held_out_residuals(shapes: Array, mean: Surface, progress: Progress = ignore_progress) -> Array:
    """Return the distance (M, N) along the normals of aligned `shapes` (M, N, d) from fits that exclude their fold.

    Residuals of the training shapes themselves would be far smaller than those of a new patient.
    """
    residuals, folds = np.empty(shapes.shape[:2]), np.arange(len(shapes)) % FOLD_COUNT
    noise_variance = (FIT_NOISE_STD * mean.equivalent_radius) ** 2 * len(mean.points) / TOTAL_DATA_WEIGHT
    kernels = BlendKernels.from_surface(mean)
    for fold in range(FOLD_COUNT):
        progress("Cross-validating the modes", fold, FOLD_COUNT)
        factors = kernels.compute_factors(pca := learn_pca(shapes[folds != fold]))
        modes = np.concatenate([compute_pose_modes(pca.mean), factors], dtype=np.float32).transpose(1, 2, 0).copy()
        ridge = noise_variance * np.diag(np.r_[np.full(modes.shape[2] - len(factors), 1e-6), np.ones(len(factors))])
        for index in np.flatnonzero(folds == fold):
            normals = mean.with_points(shapes[index]).normals
            design = (normals[:, None].astype(np.float32) @ modes)[:, 0]
            target = dot(shapes[index] - pca.mean, normals)
            residuals[index] = target - design @ np.linalg.solve(design.T @ design + ridge, target @ design)
    progress("Cross-validating the modes", FOLD_COUNT, FOLD_COUNT)
    return residuals


def learn_residual_graph(
    residuals: Array, mean: Surface, *, criterion: str = "loo", progress: Progress = ignore_progress
) -> ResidualGraph:
    """Return the graph of `residuals` (M, N) on `mean`, with each term's shrunk q* selected by `criterion`."""
    counts, terms = draw_bootstrap_counts(len(residuals)), []
    for operator in (
        sparse.eye_array(len(mean.points), format="csr"),
        build_incidence_matrix(mean.edges, len(mean.points)),
    ):
        samples = (operator @ residuals.T)[..., None]
        q = select_weighted_q(samples, counts, criterion=criterion, max_refit_count=MAX_REFIT_COUNT, progress=progress)
        shrunk = shrink_q(q, abs(operator), mean.edges, mean.dimension)[0]
        terms.append(fit_residual_terms(samples, shrunk, mean.equivalent_radius))
    return ResidualGraph(*terms)


def fit_residual_terms(samples: Array, q: Array, radius: float) -> QExponential:
    """Return zero-mean terms with `q` (T,) for `samples` (T, M, 1) of an organ of `radius` millimetres."""
    fitted = em.fit(samples, q, tolerance=1e-3)
    return _create_terms(fitted.scale[:, 0, 0] + fitted.mean[:, 0] ** 2 + (MIN_STD * radius) ** 2, q)


def _create_terms(variance: Array, q: Array) -> QExponential:
    return QExponential(
        np.zeros((len(q), 1), np.float32), variance.astype(np.float32)[:, None, None], q.astype(np.float32)
    )


def _compute_precision(terms: QExponential, values: Array, effective_count: int) -> Array:
    """Return the precision (T,) of the tempered `terms`, reweighted at `values` (T,) by equation 9."""
    return min(effective_count / len(values), 1) * terms.compute_weights(values[:, None]) * terms.precision[:, 0, 0]
