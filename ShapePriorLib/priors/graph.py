"""The prior of Yamada and others: a q-exponential term for every point, and for every edge of the Delaunay graph."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU

from ..arrays import Array
from ..geometry.alignment import compute_rms_radius
from ..geometry.surface import build_incidence_matrix
from ..progress import Progress, ignore_progress
from . import em
from .base import Observations
from .delaunay import compute_delaunay_edges, orient_edges
from .graph_system import GraphSystem
from .linear import apply_matrices
from .qexponential import QExponential
from .selection import select_weighted_q
from .shrinkage import draw_bootstrap_counts, shrink_q

# The number of independent terms to which all point terms, and all edge terms by dimension, are tempered.
EFFECTIVE_POINT_COUNT = 3
EFFECTIVE_EDGE_COUNT = {2: 30, 3: 80}
MAX_ITERATIONS = 50


@dataclass(frozen=True, eq=False)
class GraphPrior:
    """Equation 3, tempered: its terms are strongly correlated, so they are raised to `point_power` and `edge_power`.

    `edges` (E, 2) run from lower to higher q*. `point_q` (N,) and `edge_q` (E,) are the paper's q*. The terms use the
    shrunk q*, which predicts unseen cases better; `point_q_spread` and `edge_q_spread` are its bootstrap standard
    deviations.
    """

    edges: Array
    point_q: Array
    edge_q: Array
    point_q_spread: Array
    edge_q_spread: Array
    point_terms: QExponential
    edge_terms: QExponential
    point_power: float
    edge_power: float
    gaussian = None

    @property
    def point_q_shrunk(self) -> Array:
        return self.point_terms.q

    @property
    def edge_q_shrunk(self) -> Array:
        return self.edge_terms.q

    @cached_property
    def spread(self) -> Array:
        """The radius in millimetres (N,) around each point's mean that contains about 90% of the cases."""
        return self.point_terms.compute_quantile_radius(0.9)

    @cached_property
    def _system(self) -> GraphSystem:
        return GraphSystem(self.edges, len(self.point_q))

    @cached_property
    def _factors(self) -> SuperLU:
        precisions = self.point_power * self.point_terms.precision, self.edge_power * self.edge_terms.precision
        return self._system.factorise_matrix(*precisions)

    def __getstate__(self) -> dict[str, object]:
        """Omit the cached properties, since `_factors` cannot be pickled."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def most_plausible(self, observed: Observations, start: Array | None = None) -> Array:
        """Return the posterior mode (N, d) given `observed`, or the result of one EM step from `start` (N, d)."""
        if start is not None:
            return self._run_em_step(observed, start, solver_steps=40)
        shape = self.point_terms.mean.astype(float)
        for _ in range(MAX_ITERATIONS):
            previous, shape = shape, self._run_em_step(observed, shape, solver_steps=100)
            if np.abs(shape - previous).max() < 1e-4 * compute_rms_radius(shape):
                break
        return shape

    def typicality(self, shape: Array) -> float:
        """Return the tempered sum of the terms' log densities at `shape` (N, d)."""
        point_sum = self.point_terms.compute_log_density(shape).sum()
        edge_sum = self.edge_terms.compute_log_density(self._system.incidence @ shape).sum()
        return float(self.point_power * point_sum + self.edge_power * edge_sum)

    def sample(self, rng: np.random.Generator) -> Array:
        """Return a shape (N, d): samples of the point terms, smoothed by the edge terms and rescaled to their spread.

        An exact sample of equation 3 would be rough, since no term couples adjacent edges.
        """
        points = self.point_terms
        information = self.point_power * apply_matrices(points.precision, points.sample(rng) - points.mean)
        offsets = self._factors.solve(information.ravel()).reshape(information.shape)
        offsets -= offsets.mean(axis=0)
        mean_square = points.compute_squared_mahalanobis(points.mean + offsets).mean()
        return points.mean + offsets * np.sqrt(points.dimension / mean_square)

    def _run_em_step(self, observed: Observations, shape: Array, solver_steps: int) -> Array:
        """Weight each term by equation 9 at `shape`, then solve the weighted least-squares problem."""
        points, edges, vectors = self.point_terms, self.edge_terms, self._system.incidence @ shape
        unary = (self.point_power * points.compute_weights(shape))[:, None, None] * points.precision
        pairwise = (self.edge_power * edges.compute_weights(vectors))[:, None, None] * edges.precision
        data_information = apply_matrices(observed.precision, observed.points - shape)
        unary_terms = unary + observed.precision, apply_matrices(unary, points.mean - shape) + data_information
        pairwise_terms = pairwise, apply_matrices(pairwise, edges.mean - vectors)
        return shape + self._system.solve_displacements(*unary_terms, *pairwise_terms, solver_steps)


def learn_graph(
    shapes: Array, cells: Array, *, criterion: str = "loo", progress: Progress = ignore_progress
) -> GraphPrior:
    """Return the graph prior of aligned `shapes` (M, N, d) with `cells` (K, d). `criterion` is as in `select_q`."""
    (case_count, point_count, d), mean = shapes.shape, shapes.mean(axis=0)
    edges, counts = compute_delaunay_edges(mean, cells), draw_bootstrap_counts(case_count)
    # q* is invariant to reversing an edge, so it is selected before the edges are oriented.
    q = select_weighted_q(extract_term_samples(shapes, edges), counts, criterion=criterion, progress=progress)
    edges = orient_edges(edges, q[0, :point_count])
    samples, radius = extract_term_samples(shapes, edges), compute_rms_radius(mean)
    point_shrunk, point_std = shrink_q(q[:, :point_count], sparse.eye_array(point_count, format="csr"), edges, d)
    edge_shrunk, edge_std = shrink_q(q[:, point_count:], abs(build_incidence_matrix(edges, point_count)), edges, d)
    return GraphPrior(
        edges.astype(np.int32),
        q[0, :point_count],
        q[0, point_count:],
        point_std.astype(np.float32),
        edge_std.astype(np.float32),
        fit_terms(samples[:point_count], point_shrunk, radius),
        fit_terms(samples[point_count:], edge_shrunk, radius),
        min(EFFECTIVE_POINT_COUNT / point_count, 1),
        min(EFFECTIVE_EDGE_COUNT[d] / len(edges), 1),
    )


def extract_term_samples(shapes: Array, edges: Array) -> Array:
    """Return the points of `shapes` (M, N, d), then the vectors of `edges` (E, 2), as float32 (N + E, M, d)."""
    case_count, point_count, d = shapes.shape
    blocks = [sparse.eye_array(point_count), build_incidence_matrix(edges, point_count)]
    points = np.ascontiguousarray(shapes.transpose(1, 0, 2), np.float32).reshape(point_count, -1)
    return (sparse.vstack(blocks, format="csr", dtype=np.float32) @ points).reshape(-1, case_count, d)


def fit_terms(samples: Array, q: Array, radius: float) -> QExponential:
    """Fit terms with `q` (T,) to `samples` (T, M, d) of an organ of `radius` millimetres.

    The scale matrices get a ridge that grows as M falls, so that no term is nearly singular in a small cohort.
    """
    fitted, (_, case_count, d) = em.fit(samples, q, tolerance=1e-3), samples.shape
    median_variance = np.median(np.trace(fitted.scale, axis1=1, axis2=2)) / d
    scale = fitted.scale + (median_variance * (d / case_count) ** 2 + (1e-4 * radius) ** 2) * np.eye(d)
    return QExponential(fitted.mean.astype(np.float32), scale.astype(np.float32), fitted.q.astype(np.float32))
