"""Leave-one-out prediction of each case's points from the other cases.

Independent fits of a distant template to two similar organs can converge to different correspondences. Refitting each
case from its prediction makes them consistent.
"""

import numpy as np

from ..arrays import Array
from ..geometry.alignment import align_shapes, fit_pose
from .registration import Template

MAX_GROUP_SIZE = 128  # Larger cohorts are split into groups, which keeps the cost linear.
DETAIL_STD = 0.05  # Standard deviation of the detail that the template's modes cannot express, in organ radii.
RIDGE_PENALTY = 40
SELF_WEIGHT = 0.1  # Without this weight on a case's own fit, two near-identical cases would swap their fits.


def predict_from_other_cases(template: Template, fits: Array) -> Array:
    """Predict each of the fitted point sets `fits` (M, N, d) by ridge regression on the others.

    The predictions (M, N, d) are in millimetres, each in the pose of its own fit.
    """
    predictions = np.empty_like(fits)
    size_order = np.argsort([template.surface.with_points(points).size for points in fits])
    for group in np.array_split(size_order, -(-len(fits) // MAX_GROUP_SIZE)):
        shapes = align_shapes(fits[group])
        estimates = shapes - (1 - SELF_WEIGHT) * _compute_loo_residuals(template, shapes)
        predictions[group] = [fit_pose(s, f)(b) for s, f, b in zip(shapes, fits[group], estimates, strict=True)]
    return predictions


def _compute_loo_residuals(template: Template, shapes: Array) -> Array:
    """Return the leave-one-out ridge regression residuals (M, N, d) of the aligned `shapes`.

    Differences along the template's modes have a low weight, because the subsequent fit removes them.
    """
    count, noise_variance = len(shapes), (DETAIL_STD * template.radius) ** 2
    if count < 2:
        return np.zeros_like(shapes)
    deviations = shapes - shapes.mean(axis=0)
    whitening = template.modes / np.sqrt(np.sum(template.modes**2, axis=1, keepdims=True) + noise_variance)
    smooth, total = (whitening @ deviations).reshape(count, -1), deviations.reshape(count, -1)
    inverse = np.linalg.inv((total @ total.T - smooth @ smooth.T) / noise_variance + RIDGE_PENALTY * np.eye(count))
    inverse -= np.outer(inverse.sum(axis=1), inverse.sum(axis=0)) / inverse.sum()  # The regression weights sum to one.
    return (inverse @ total / inverse.diagonal()[:, None]).reshape(shapes.shape)
