"""The EM fit of q-exponential distributions (equations 9 to 11), vectorised over terms and cross-validation folds.

With y = (1, x), a fit is its matrix of weighted moments S = mean(w y y'), and y' inv(S) y is one more than the squared
Mahalanobis distance. Both are linear in the monomials of x up to degree two, so an EM step is two matrix products.
Arrays are indexed by P monomials, T terms, F fits of each term and M samples.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Self

import numpy as np

from ..arrays import Array
from .qexponential import QExponential, compute_degrees_of_freedom

MIN_RELATIVE_VARIANCE = 1e-10  # In any direction, relative to the term's variance: samples may be coplanar or equal.
BATCH_SAMPLES = 100_000


@dataclass(frozen=True, eq=False)
class QuadraticForms:
    """Each fit's squared distance as `coefficients` (P, T, F) of the monomials, and its `log_determinant` (T, F)."""

    coefficients: Array
    log_determinant: Array

    def select_terms(self, index: Array | slice) -> Self:
        """Return the forms of the terms at `index`."""
        return type(self)(self.coefficients[:, index], self.log_determinant[index])

    def extrapolate_from(self, previous: Self) -> Self:
        """Return the forms one more step along the line from `previous` to these."""
        coefficients = 2 * self.coefficients - previous.coefficients
        return type(self)(coefficients, 2 * self.log_determinant - previous.log_determinant)


def list_index_pairs(d: int) -> list[tuple[int, int]]:
    """Return the P indices (i, j) of the upper triangle of a moment matrix in `d` dimensions."""
    return list(combinations_with_replacement(range(d + 1), 2))


def compute_monomials(samples: Array) -> Array:
    """Return the monomials up to degree two (P, T, M) of `samples` (T, M, d)."""
    entries = [np.ones(samples.shape[:2], samples.dtype), *np.ascontiguousarray(np.moveaxis(samples, 2, 0))]
    return np.array([entries[i] * entries[j] for i, j in list_index_pairs(samples.shape[2])])


def run_m_step(monomials: Array, weights: Array) -> Array:
    """Return the moments (P, T, F) of `monomials` (P, T, M) under `weights` (T, M, F).

    Dividing by the sum of the weights, where equation 11 has M, reaches the same fixed point in fewer steps.
    """
    moments = np.empty((*monomials.shape[:2], weights.shape[2]), monomials.dtype)
    np.matmul(monomials.transpose(1, 0, 2), weights, out=moments.transpose(1, 0, 2))
    return moments * (1 / moments[0])


def run_e_step(monomials: Array, forms: QuadraticForms, nu: Array | float) -> Array:
    """Return the weights (T, M, F), up to a factor, of `monomials` (P, T, M). `nu` is a scalar or (T, 1)."""
    coefficients = forms.coefficients * np.asarray(1 / nu, monomials.dtype)
    coefficients[0] += 1
    rows = monomials.transpose(1, 2, 0)
    # For many fits, the copy is repaid: BLAS has a much faster kernel for small matrices that are not transposed.
    weights = (rows.copy() if coefficients.shape[2] > 1 else rows) @ coefficients.transpose(1, 0, 2)
    # Rounding can make a squared distance negative when a scale matrix is nearly singular.
    return np.reciprocal(weights.clip(1, np.inf, out=weights), out=weights)


def invert_moments(moments: Array, d: int) -> QuadraticForms:
    """Return the forms of `moments` (P, T, F) by the sweep operator, which is much faster than LAPACK at this size."""
    packed, pairs = moments.copy(), list_index_pairs(d)
    entry = {key: row for (i, j), row in zip(pairs, packed, strict=True) for key in ((i, j), (j, i))}
    min_pivots = [np.finfo(packed.dtype).eps * 8 * entry[k, k] + MIN_RELATIVE_VARIANCE for k in range(d + 1)]
    log_determinant = np.zeros_like(packed[0])
    for k in range(d + 1):
        pivot = np.maximum(entry[k, k], min_pivots[k])
        log_determinant += np.log(pivot)
        reciprocal = 1 / pivot
        ratios = {i: entry[i, k] * reciprocal for i in range(d + 1) if i != k}
        for i, j in combinations_with_replacement(ratios, 2):
            entry[i, j] -= ratios[i] * entry[j, k]
        for i, ratio in ratios.items():
            entry[i, k][...] = ratio
        entry[k, k][...] = -reciprocal
    # Sweeping yields the negated inverse, and each off-diagonal entry occurs twice in the form.
    packed *= np.array([-1 if i == j else -2 for i, j in pairs], packed.dtype)[:, None, None]
    packed[0] -= 1
    return QuadraticForms(packed, log_determinant)


def compute_form_jacobian(forms: QuadraticForms, d: int) -> Array:
    """Return the negated derivative (T, P, P) of `forms`, with one fit per term, with respect to the moments."""
    rows, columns = np.transpose(list_index_pairs(d))
    multiplicity = np.where(rows == columns, 1, 2).astype(forms.coefficients.dtype)
    inverse = _unpack_symmetric(forms.coefficients[..., 0] / multiplicity[:, None], d)
    inverse[:, 0, 0] += 1
    left, right = inverse[:, rows], inverse[:, columns]
    products = left[..., rows] * right[..., columns] + left[..., columns] * right[..., rows]
    return products * (np.outer(multiplicity, multiplicity) / 2)


def fit(samples: Array, q: Array | float, *, tolerance: float = 1e-9, steps: int = 1000) -> QExponential:
    """Return the maximum-likelihood mean and scale of each term of `samples` (..., M, d), given its `q` (...).

    EM stops after `steps` iterations, or when no normalised moment changes by more than `tolerance`.
    """
    *term_shape, sample_count, d = samples.shape
    q = np.broadcast_to(np.asarray(q, float), term_shape)
    terms, nu = samples.reshape(-1, sample_count, d), compute_degrees_of_freedom(q, d).reshape(-1, 1)
    size = max(BATCH_SAMPLES // sample_count, 1)
    batches = [_fit_batch(terms[i : i + size], nu[i : i + size], tolerance, steps) for i in range(0, len(terms), size)]
    mean, scale = map(np.concatenate, zip(*batches, strict=True))
    return QExponential(mean.reshape(*term_shape, d), scale.reshape(*term_shape, d, d), q)


def _fit_batch(samples: Array, nu: Array, tolerance: float, steps: int) -> tuple[Array, Array]:
    d, centre = samples.shape[2], np.median(samples, axis=1, keepdims=True).astype(float)
    offsets = samples - centre
    squared_norms = np.einsum("tmi,tmi->tm", offsets, offsets)
    variance = np.maximum(np.median(squared_norms, axis=1), MIN_RELATIVE_VARIANCE * squared_norms.mean(axis=1))
    unit = np.sqrt(np.where(variance > 0, variance, 1))[:, None, None]
    monomials = compute_monomials(offsets / unit)
    # Robust initial weights save the many iterations that EM needs to down-weight a gross outlier.
    moments = run_m_step(monomials, 1 / (nu[..., None] + d * squared_norms[..., None] / unit**2))
    active = np.arange(len(samples))
    for _ in range(steps):
        previous = moments[:, active]
        weights = run_e_step(monomials, invert_moments(previous, d), nu[active])
        moments[:, active] = current = run_m_step(monomials, weights)
        unconverged = np.abs(current - previous).max(axis=(0, 2)) > tolerance
        if not unconverged.any():
            break
        if not unconverged.all():
            active, monomials = active[unconverged], monomials[:, unconverged]
    matrices = _unpack_symmetric(moments[..., 0], d)
    mean = matrices[:, :1, 1:]
    scale = matrices[:, 1:, 1:] - mean * mean.transpose(0, 2, 1)
    ridge = MIN_RELATIVE_VARIANCE * (1 + np.trace(matrices, axis1=1, axis2=2))[:, None, None] * np.eye(d)
    return (centre + unit * mean)[:, 0], (scale + ridge) * unit**2


def _unpack_symmetric(packed: Array, d: int) -> Array:
    """Return the symmetric matrices (T, d + 1, d + 1) whose upper triangles are `packed` (P, T)."""
    matrices = np.empty((packed.shape[1], d + 1, d + 1), packed.dtype)
    rows, columns = np.transpose(list_index_pairs(d))
    matrices[:, rows, columns] = matrices[:, columns, rows] = packed.T
    return matrices
