"""The q-exponential distribution of Yamada, Hontani and Matsuzoe: a Gaussian at q = 1, with heavier tails above.

It is equivalent to a multivariate t distribution. All functions broadcast over terms.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from ..arrays import Array
from ..geometry.surface import dot
from .linear import apply_matrices


def compute_degrees_of_freedom(q: Array | float, d: int) -> Array:
    """Return the t distribution's nu for `q` in `d` dimensions. At q = 1 it is finite, but effectively Gaussian."""
    return 2 / np.maximum(np.asarray(q, float) - 1, 1e-14) - d


def compute_log_density(squared_distance: Array, log_determinant: Array, q: Array | float, d: int) -> Array:
    """Return equation 5 from the squared Mahalanobis distance, in its dtype, and the scale's `log_determinant`."""
    nu = compute_degrees_of_freedom(q, d)
    constant = (np.log(special.poch(nu / 2, d / 2)) - d / 2 * np.log(np.pi * nu)).astype(squared_distance.dtype)
    nu = nu.astype(squared_distance.dtype)
    return (constant - log_determinant / 2) - (nu + d) / 2 * np.log1p(squared_distance / nu)


@dataclass(frozen=True, eq=False)
class QExponential:
    """Independent terms, each with its `mean` (..., d), `scale` matrix (..., d, d) and `q` (...)."""

    mean: Array
    scale: Array
    q: Array

    @property
    def dimension(self) -> int:
        return int(self.mean.shape[-1])

    @cached_property
    def precision(self) -> Array:
        """The inverse (..., d, d) of each scale matrix."""
        return np.linalg.inv(self.scale.astype(float))

    def compute_squared_mahalanobis(self, values: Array) -> Array:
        """Return the squared Mahalanobis distances (...) of `values` (..., d), which broadcast against `mean`."""
        offsets = values - self.mean
        return dot(apply_matrices(self.precision, offsets), offsets)

    def compute_log_density(self, values: Array) -> Array:
        """Return the log density (...) of each term at `values` (..., d)."""
        log_determinant = np.linalg.slogdet(self.scale)[1]
        return compute_log_density(self.compute_squared_mahalanobis(values), log_determinant, self.q, self.dimension)

    def compute_weights(self, values: Array) -> Array:
        """Return the EM weights (...) of `values` (..., d), equation 9: about 1 for inliers and near 0 for outliers."""
        nu = compute_degrees_of_freedom(self.q, self.dimension)
        return (nu + self.dimension) / (nu + self.compute_squared_mahalanobis(values))

    def compute_quantile_radius(self, probability: float) -> Array:
        """Return the root-mean-square semi-axis (...) of the ellipsoid that contains `probability` of each term.

        It replaces the standard deviation, which is undefined for q >= 1.4 in 3D.
        """
        nu = np.minimum(compute_degrees_of_freedom(self.q, self.dimension), 1e6)
        return np.sqrt(special.fdtri(self.dimension, nu, probability) * np.trace(self.scale, axis1=-2, axis2=-1))

    def sample(self, rng: np.random.Generator) -> Array:
        """Return one sample (..., d) of each term, drawn with `rng`."""
        nu = compute_degrees_of_freedom(self.q, self.dimension)
        normal = apply_matrices(np.linalg.cholesky(self.scale), rng.standard_normal(self.mean.shape))
        return self.mean + normal * np.sqrt(nu / rng.chisquare(nu))[..., None]
