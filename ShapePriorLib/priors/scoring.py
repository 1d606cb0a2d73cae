"""The log likelihood of each sample of a term as a function of q, which `selection` maximises."""

from copy import deepcopy

import numpy as np

from ..arrays import Array
from . import em
from .qexponential import compute_degrees_of_freedom, compute_log_density

MAX_REFIT_COUNT = 64  # Refitting every fold is quadratic in the sample count. Above this, one Newton step suffices.
MAX_ITERATIONS = 300
MIN_LOG_DENSITY = -1e12


def score_samples(
    samples: Array, qs: Array, criterion: str, *, precise: bool = False, max_refit_count: int = MAX_REFIT_COUNT
) -> Array:
    """Return the log density (Q, T, M) of `samples` (T, M, d) at each of `qs` (Q,), warm-starting each fit.

    With `criterion` "loo", each sample is scored by a fit that excludes it, and with "aic" by the fit to all samples.
    Unless `precise`, the computation is in float32, with a looser tolerance at a q that scores far below the best,
    and the fits that exclude a sample are approximated if there are more than `max_refit_count` samples.
    """
    term_count, sample_count, d = samples.shape
    refit = criterion == "loo" and (precise or sample_count <= max_refit_count)
    whitened, log_jacobian = _whiten_samples(samples)
    monomials = em.compute_monomials(whitened.astype(np.float64 if precise else np.float32))
    moments = _run_m_step(monomials, np.ones((term_count, sample_count, sample_count if refit else 1), monomials.dtype))
    scores, best = np.empty((len(qs), term_count, sample_count), monomials.dtype), np.full(term_count, -np.inf)
    fitted = last = em.invert_moments(moments, d)
    for index, q in enumerate(qs):
        # Extrapolating from the last two fits saves a fifth of the iterations.
        forms, last = fitted.extrapolate_from(last), fitted
        active, subset, fitted = np.arange(term_count), monomials, deepcopy(fitted)
        previous, nu = _evaluate_forms(monomials, forms, q, d), compute_degrees_of_freedom(q, d)
        for _ in range(MAX_ITERATIONS):
            moments[:, active] = updated = _run_m_step(subset, em.run_e_step(subset, forms, nu))
            forms = em.invert_moments(updated, d)
            fitted.coefficients[:, active], fitted.log_determinant[active] = forms.coefficients, forms.log_determinant
            scores[index, active] = current = _evaluate_forms(subset, forms, q, d)
            deficit = np.maximum(best[active] - current.sum(axis=1), 0)
            tolerance = 1e-10 if precise else 5e-4 + 0.01 * deficit**2 / sample_count
            unconverged = np.abs(current - previous).mean(axis=1) > tolerance
            if not unconverged.any():
                break
            kept = slice(None) if unconverged.all() else unconverged
            active, subset, forms, previous = active[kept], subset[:, kept], forms.select_terms(kept), current[kept]
        best = np.maximum(best, scores[index].sum(axis=1))
        if criterion == "loo" and not refit:
            with np.errstate(all="ignore"):
                fold_forms = em.invert_moments(_approximate_fold_moments(monomials, moments, fitted, q, d), d)
                held_out = np.nan_to_num(_evaluate_forms(monomials, fold_forms, q, d), nan=MIN_LOG_DENSITY)
            # The Newton step can overshoot where one outlier determines the scale. Such a q is far from the best.
            scores[index] = np.minimum(scores[index], held_out.clip(MIN_LOG_DENSITY))
    return scores - log_jacobian[:, None]


def _whiten_samples(samples: Array) -> tuple[Array, Array]:
    """Return robustly whitened `samples`, as float32 requires, and the log determinant (T,) of the inverse map."""
    estimate = em.fit(samples, 1 + 0.8 / samples.shape[2], steps=2)
    factor = np.linalg.cholesky(estimate.scale)
    whitened = (samples - estimate.mean[:, None]) @ np.linalg.inv(factor).transpose(0, 2, 1)
    return whitened, np.log(np.diagonal(factor, axis1=1, axis2=2)).sum(axis=1)


def _run_m_step(monomials: Array, weights: Array) -> Array:
    """Run the M-step. If `weights` has one fit per sample, each fit excludes its own sample."""
    if weights.shape[2] > 1:
        np.einsum("tmm->tm", weights)[...] = 0
    return em.run_m_step(monomials, weights)


def _evaluate_forms(monomials: Array, forms: em.QuadraticForms, q: float, d: int) -> Array:
    squared_distances = np.maximum(np.einsum("ptm,ptm->tm", monomials, forms.coefficients), 0)
    return compute_log_density(squared_distances, forms.log_determinant, q, d)


def _approximate_fold_moments(monomials: Array, moments: Array, forms: em.QuadraticForms, q: float, d: int) -> Array:
    """Return the leave-one-out moments (P, T, M) by one Newton step from the full fit's `moments` and `forms`.

    The step is exact at q = 1. All folds share one Jacobian, with a Sherman-Morrison update for the excluded sample.
    """
    nu = float(compute_degrees_of_freedom(q, d))
    weights = em.run_e_step(monomials, forms, nu).transpose(0, 2, 1)
    fractions = weights / weights.sum(axis=2, keepdims=True)
    residuals = fractions * (monomials - moments).transpose(1, 0, 2)
    log_weight_gradients = weights / nu * (em.compute_form_jacobian(forms, d) @ monomials.transpose(1, 0, 2))
    jacobian = residuals @ log_weight_gradients.transpose(0, 2, 1)
    influence = np.linalg.inv((1 + 1e-9) * np.eye(len(monomials)) - jacobian).astype(monomials.dtype) @ residuals
    leverage = np.maximum(np.einsum("tpm,tpm->tm", log_weight_gradients, influence), 0)
    return moments - influence.transpose(1, 0, 2) / np.maximum(1 - fractions[:, 0] + leverage, 1e-3)
