"""Sparse Shape Composition (Zhang and others, 2012): a sparse combination of training shapes, plus sparse errors."""

__lazy_modules__ = ["scipy.optimize"]

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from ..arrays import Array
from .base import Observations
from .linear import apply_matrices, build_normal_equations, to_point_major

MAX_ITERATIONS = 30


@dataclass(frozen=True, eq=False)
class SparseComposition:
    """Linear combinations of the training `shapes` (M, N, d).

    `sparsity` is the L1 penalty on the coefficients, and `tolerance` that on the errors: a point is an outlier beyond
    that many standard deviations.
    """

    shapes: Array
    sparsity: float
    tolerance: float
    gaussian = None

    @cached_property
    def _atoms(self) -> Array:
        """The shapes in double precision, since they are nearly collinear."""
        return to_point_major(self.shapes.astype(float))

    def solve_coefficients(self, observed: Observations) -> Array:
        """Return the coefficient (M,) of each training shape given `observed`, without an outlier term."""
        matrix, vector = build_normal_equations(self._atoms, 0, observed)
        # A ridge favours equal coefficients, and a penalty holds their sum at 1 so that L1 does not shrink the organ.
        count, ridge, sum_penalty = len(vector), 1 + 1e-12 * np.trace(matrix), 100 * max(self.sparsity, 1)
        matrix += ridge * np.eye(count) + sum_penalty
        return solve_lasso(matrix, vector + ridge / count + sum_penalty + self.sparsity, self.sparsity)

    def most_plausible(self, observed: Observations, start: Array | None = None) -> Array:
        """Return the best combination (N, d) given `observed`, or one reweighting step from `start` (N, d)."""
        shape = self.shapes.mean(axis=0, dtype=float) if start is None else start
        for _ in range(MAX_ITERATIONS if start is None else 1):
            # Minimising over the sparse errors gives the Huber loss on each point.
            residuals = observed.points - shape
            distances = np.sqrt(np.abs(np.sum(residuals * apply_matrices(observed.precision, residuals), axis=1)))
            weights = self.tolerance / np.maximum(distances, self.tolerance)
            reweighted = Observations(observed.points, weights[:, None, None] * observed.precision)
            previous, shape = shape, self._atoms.transpose(1, 2, 0) @ self.solve_coefficients(reweighted)
            if np.abs(shape - previous).max() < 1e-4 * np.abs(shape).max():
                break
        return shape

    def typicality(self, shape: Array) -> float:
        """Return the negative lasso cost of `shape` (N, d), with the training shapes' variance as the noise."""
        variance = float(self.shapes.var(axis=0).mean() + 1e-8 * np.mean(self.shapes[0] ** 2))
        coefficients = self.solve_coefficients(Observations.isotropic(shape, 1 / variance))
        squared_error = np.sum((shape - np.tensordot(coefficients, self.shapes, 1)) ** 2) / variance
        return -float(squared_error / 2 + self.sparsity * np.abs(coefficients).sum())

    def sample(self, rng: np.random.Generator) -> Array:
        """Return a convex combination (N, d) with sparse Dirichlet coefficients drawn with `rng`."""
        return np.tensordot(rng.dirichlet(np.full(len(self.shapes), 3 / len(self.shapes))), self.shapes, 1)


def learn_ssc(shapes: Array, *, sparsity: float = 10.0, tolerance: float = 3.0) -> SparseComposition:
    """Return the prior that stores aligned `shapes` (M, N, d). `SparseComposition` describes the penalties."""
    return SparseComposition(shapes.astype(np.float32), sparsity, tolerance)


def solve_lasso(matrix: Array, vector: Array, penalty: float) -> Array:
    """Return the x (M,) that minimises x' `matrix` x / 2 - `vector`' x + `penalty` |x|, for a positive definite matrix.

    The dual is a least-distance problem, which Lawson and Hanson reduce to non-negative least squares.
    """
    factor = cholesky(matrix)
    norm = max(float(np.linalg.norm(solve_triangular(factor, vector, trans="T"))), 1e-30)
    slack = (np.r_[vector, -vector] - penalty) / norm
    design = np.vstack([np.hstack([factor, -factor]), slack]) / norm
    multipliers = nnls(design, np.r_[np.zeros(len(vector)), 1], maxiter=30 * len(slack))[0]
    return (multipliers[: len(vector)] - multipliers[len(vector) :]) / (1 - slack @ multipliers / norm)
