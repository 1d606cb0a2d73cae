"""A permutation test of one coefficient of a linear model, for many responses at once.

The residuals of the model without the tested column are permuted (Freedman and Lane). The statistic is a t with a
heteroscedasticity-consistent standard error (HC2), which equals Welch's t for two groups without covariates. The
p-values are corrected by the maximum statistic (Westfall and Young).

Permutation is valid if all patients vary alike, but is too liberal if a small group varies more. Flipping the signs of
the residuals keeps each patient's variance, and assumes symmetric errors instead. The larger of the two p-values is
valid under either assumption.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import Array
from ..progress import Progress
from .design import Design

BATCH_SIZE = 64
RANK_TOLERANCE = 1e-6  # For standardised columns.


@dataclass(frozen=True, eq=False)
class Regression:
    """An orthonormal basis `nuisance` (R, K) of the covariates, and the part `tested` (R,) that is orthogonal to it."""

    nuisance: Array
    tested: Array

    @classmethod
    def from_columns(cls, tested: Array, covariates: Array) -> Self:
        """Return the regression on the columns `tested` (R,) and `covariates` (R, C), which may be collinear."""
        vectors, singular_values, _ = np.linalg.svd(covariates, full_matrices=False)
        nuisance = vectors[:, singular_values > RANK_TOLERANCE]
        return cls(nuisance, tested - nuisance @ (tested @ nuisance))

    @property
    def basis(self) -> Array:
        """An orthonormal basis (R, 1 + K) of the full model, with the tested column first."""
        return np.c_[self.tested / np.linalg.norm(self.tested), self.nuisance]

    @property
    def is_testable(self) -> bool:
        """Whether the tested coefficient has a standard error: it depends only on rows that have a residual."""
        is_informative = np.abs(self.tested) > RANK_TOLERANCE
        return bool(is_informative.any() and np.all(np.vecdot(self.basis, self.basis)[is_informative] < 1 - 1e-9))

    def estimate_coefficients(self, responses: Array) -> Array:
        """Return the tested column's least-squares coefficient (V,) for `responses` (R, V)."""
        return self.tested @ responses / (self.tested @ self.tested)

    def remove_covariates(self, responses: Array) -> Array:
        """Return the residuals (R, V) of `responses` (R, V) under the null hypothesis."""
        return responses - self.nuisance @ (self.nuisance.T @ responses)

    def compute_t_statistics(self, residuals: Array, orders: Array, signs: Array) -> Array:
        """Return the tested coefficient's t (P, V) for `residuals` (R, V) and each of the `orders` and `signs` (P, R).

        Permuting the model's rows is equivalent to permuting the residuals, and needs only matrix products.
        """
        basis = self.basis
        weights = basis[:, 0] ** 2 / np.maximum(1 - np.vecdot(basis, basis), 1e-9)
        # The squared standard error is sum(weights * (residuals - basis @ coefficients) ** 2), expanded.
        cross_terms = basis @ (basis.T * weights @ basis) - 2 * weights[:, None] * basis
        columns = (np.c_[basis, cross_terms].T[:, orders] * signs).astype(residuals.dtype)
        products = columns.reshape(-1, len(basis)) @ residuals
        coefficients, corrections = products.reshape(2, basis.shape[1], len(orders), -1)
        total = weights[orders].astype(residuals.dtype) @ residuals**2
        variance = total + np.einsum("kpv,kpv->pv", coefficients, corrections)
        return coefficients[0] / np.sqrt(np.maximum(variance, 1e-5 * total) + 1e-30)


def compute_corrected_p(
    observed: Array,
    statistic: Callable[[Array, Array], Array],
    design: Design,
    permutations: int,
    rng: np.random.Generator,
    progress: Progress,
) -> Array:
    """Return the family-wise corrected p-value (V,) of each `observed` statistic (V,).

    It is the fraction of `permutations` random permutations of `design`, or as many sign flips, whose maximum statistic
    is at least as large. `statistic` maps row orders and signs (P, R) to statistics (P, V).
    """
    samplers = [design.sample_sign_flips] if design.paired else [design.sample_sign_flips, design.sample_permutations]
    maxima = np.empty((len(samplers), permutations))
    for done in range(0, permutations, BATCH_SIZE):
        progress("Permuting", done, permutations)
        for batch, sample in zip(maxima[:, done : done + BATCH_SIZE], samplers, strict=True):
            batch[:] = statistic(*sample(len(batch), rng)).max(axis=1)
    progress("Permuting", permutations, permutations)
    # The tolerance makes a permutation equivalent to the identity count as a tie, despite rounding.
    below_count = np.min([np.searchsorted(row, observed * (1 - 1e-3)) for row in np.sort(maxima)], axis=0)
    return (1 + permutations - below_count) / (1 + permutations)
