"""Calibration of the probability that a candidate correction is correct."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import minimize

from ShapePriorLib.arrays import Array
from ShapePriorLib.fitting.evidence.boundary import BoundaryEvidence
from ShapePriorLib.networks.boundary_classifier import BoundaryClassifier
from ShapePriorLib.networks.boundary_features import compute_boundary_features
from ShapePriorLib.pipelines.refine.candidates import find_candidates
from ShapePriorLib.pipelines.refine.mask_fit import fit_to_mask, run_coarse_fits
from ShapePriorLib.pipelines.refine.scoring import compute_region_features

from .examples import generate_example

MIN_VOLUME_FRACTION = 0.003  # Smaller candidates are numerous and never applied.
CLEAN_WEIGHT = 10  # Most masks are correct, and a false correction costs more than a missed fault.


def label_candidates(classifier: BoundaryClassifier, seed: int) -> Iterator[tuple[Array, bool, float]]:
    """Yield the features (F,), the label and the sample weight of each candidate in the held-out example `seed`."""
    is_clean = seed % 4 == 0
    model, mask, truth = generate_example(seed, held_out=True, faults="none" if is_clean else None)
    fits = run_coarse_fits(model, mask)
    features = compute_boundary_features(model, mask, fits)
    boundary = BoundaryEvidence(mask, classifier.predict_probabilities(features, mask.samples, mask.radius))
    for candidate in find_candidates(mask, fit_to_mask(model, boundary, fits[-1], None).surface):
        is_addition = candidate.kind == "add"
        if candidate.size > MIN_VOLUME_FRACTION * mask.size and not (candidate.is_isolated or candidate.is_layer):
            is_correct = np.mean((truth.interpolate_at(candidate.sample_points, None) > 0) == is_addition) > 0.5
            yield compute_region_features(candidate, boundary), bool(is_correct), CLEAN_WEIGHT if is_clean else 1


def fit_logistic_regression(candidates: list[tuple[Array, bool, float]]) -> Array:
    """Return the coefficients (F,) for the output of `label_candidates`. The last is the unpenalised intercept."""
    features, is_correct, weights = map(np.array, zip(*candidates, strict=True))

    def compute_loss(coefficients: Array) -> float:
        return (
            weights @ np.logaddexp(0, np.where(is_correct, -1, 1) * (features @ coefficients))
            + coefficients[:-1] @ coefficients[:-1]
        )

    return minimize(compute_loss, np.zeros(features.shape[1])).x
