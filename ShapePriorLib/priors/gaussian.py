"""Gaussian priors: a mean plus linear modes whose coefficients are independent standard normal variables."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import Array
from ..geometry.kernels import compute_principal_modes
from ..geometry.point_cloud import Observations
from .linear import build_normal_equations


@dataclass(frozen=True, eq=False)
class GaussianPrior:
    """A `mean` (N, d) and orthogonal `modes` (K, N, d) in millimetres, by descending norm, or standard deviation."""

    mean: Array
    modes: Array

    @property
    def gaussian(self) -> Self:
        return self

    @property
    def variances(self) -> Array:
        """The variance (K,) along each mode, in square millimetres."""
        return np.einsum("knd,knd->k", self.modes, self.modes)

    def shape(self, scores: Array) -> Array:
        """Return the shape (..., N, d) that lies `scores` (..., k) standard deviations along the first k modes."""
        return self.mean + np.tensordot(scores, self.modes[: np.shape(scores)[-1]], 1)

    def compute_scores(self, shapes: Array) -> Array:
        """Return the coordinates (..., K) of `shapes` (..., N, d) along the modes, in standard deviations."""
        return np.tensordot(shapes - self.mean, self.modes, ((-2, -1), (1, 2))) / self.variances

    def most_plausible(self, observed: Observations, start: Array | None = None) -> Array:
        """Return the posterior mean (N, d) given `observed`. It has a closed form, so `start` is unused."""
        matrix, vector = build_normal_equations(self.modes, self.mean, observed)
        return self.shape(np.linalg.solve(matrix + np.eye(len(vector)), vector))

    def typicality(self, shape: Array) -> float:
        """Return the log density, up to a constant, of the projection of `shape` (N, d) onto the modes."""
        return -0.5 * float(np.sum(self.compute_scores(shape) ** 2))

    def sample(self, rng: np.random.Generator) -> Array:
        """Return a random shape (N, d) drawn with `rng`."""
        return self.shape(rng.standard_normal(len(self.modes)))


def learn_pca(shapes: Array, max_mode_count: int = 150, *, weights: Array | None = None) -> GaussianPrior:
    """Return the mean and at most `max_mode_count` principal components of aligned `shapes` (M, N, d).

    `weights` (M,) say how many cases each shape counts as.
    """
    weights = np.ones(len(shapes), shapes.dtype) if weights is None else weights
    mean = np.average(shapes, axis=0, weights=weights)
    factors = (shapes - mean) * np.sqrt(weights / (weights.sum() - 1))[:, None, None]
    return GaussianPrior(mean, compute_principal_modes(factors, max_mode_count, 1e-12 * np.sum(mean**2)))
