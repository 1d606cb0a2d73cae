"""Direct, unvectorised implementations of the equations of Yamada and others, as a reference for the library."""

import numpy as np
from scipy.special import gammaln


def fit_term(samples, q, tolerance=1e-6):
    """Return the mean and scale of `samples` (M, d) by equations 9 to 11, starting from the Gaussian fit."""
    sample_count, d = samples.shape
    mean = samples.mean(axis=0)
    scale = (samples - mean).T @ (samples - mean) / sample_count
    while q > 1:
        nu = -d - 2 / (1 - q)
        weights = (nu + d) / (nu + np.sum((samples - mean) @ np.linalg.inv(scale) * (samples - mean), axis=1))
        mean = weights @ samples / weights.sum()
        previous, scale = scale, (weights * (samples - mean).T) @ (samples - mean) / sample_count
        if np.abs(scale - previous).max() < tolerance * np.abs(scale).max():
            break
    return mean, scale


def compute_log_density(value, mean, scale, q):
    """Return the log density at `value` (d,) by equation 5."""
    d, squared_distance = len(mean), (value - mean) @ np.linalg.solve(scale, value - mean)
    if q == 1:
        return -(squared_distance + np.linalg.slogdet(2 * np.pi * scale)[1]) / 2
    nu = -d - 2 / (1 - q)
    constant = gammaln((nu + d) / 2) - gammaln(nu / 2) - np.linalg.slogdet(np.pi * nu * scale)[1] / 2
    return constant + np.log1p(squared_distance / nu) / (1 - q)


def score_leave_one_out(samples, q, tolerance=1e-6):
    """Return the leave-one-out log likelihood of `samples` (M, d): step 2 of section 2.4."""
    folds = (fit_term(np.delete(samples, index, axis=0), q, tolerance) for index in range(len(samples)))
    return sum(compute_log_density(value, *fold, q) for value, fold in zip(samples, folds, strict=True))
