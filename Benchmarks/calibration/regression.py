"""Fit the two regressions of `pipelines/refine/ct_confidence.py` to the bundled network, and print their weights.

python -m Benchmarks.calibration.regression

The first run needs slicer-core, for Grow from seeds and Fill between slices.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

import ShapePriorLib as sp
from ShapePriorLib.fitting.evidence.clicks import NO_CLICKS
from ShapePriorLib.geometry.grid import Region
from ShapePriorLib.networks.ct_locator import locate_organ
from ShapePriorLib.pipelines.ct_prediction import predict_organ
from ShapePriorLib.pipelines.refine.artefacts import repair_artefacts
from ShapePriorLib.pipelines.refine.ct_candidates import CtCandidate, Zone, find_ct_candidates
from ShapePriorLib.pipelines.refine.ct_confidence import compute_local_features, compute_surface_features

from .drafts import generate_drafts

MIN_CORRECT_FRACTION = 0.55  # Of a candidate's voxels, for it to count as a fault.
RIDGE = 0.3
# Spoiling correct work costs more than missing a fault. The surface, which is one row a mask, takes the square root.
CORRECT_MASK_WEIGHT = 3


class Outcome(NamedTuple):
    """One mask's surface `features`, its `candidates`, the correct fraction of each, and its `weight` in a fit."""

    features: np.ndarray
    candidates: list[CtCandidate]
    correct_fractions: np.ndarray
    weight: float


def measure_outcomes() -> Iterator[Outcome]:
    model, located = sp.load().get_fitting_model(), None
    for case, masks in generate_drafts():
        scan = case.scan_volume
        for mask in masks.values():
            organ = repair_artefacts(Region.from_mask(mask), scan.grid)[0].organ
            given = organ.to_volume(scan.grid)
            if located := locate_organ(model, scan, given.grid.corners, located):
                prediction = predict_organ(model, located, NO_CLICKS, given.resample_to(located.window.grid).voxels)
                candidates = find_ct_candidates(organ, scan.grid, prediction, np.zeros((0, 3)))
                correct = [np.mean(case.truth[c.region.box][c.region.voxels] == (c.kind == "add")) for c in candidates]
                weight = CORRECT_MASK_WEIGHT if np.array_equal(mask, case.truth) else 1
                yield Outcome(compute_surface_features(candidates, prediction), candidates, np.array(correct), weight)


def fit_regression(rows: list[tuple[np.ndarray, float, float]]) -> np.ndarray:
    """Return the coefficients of a logistic ridge regression on `rows` of features, correct fraction and weight."""
    features, fractions, weights = map(np.array, zip(*rows, strict=True))
    signs, scales = np.where(fractions > MIN_CORRECT_FRACTION, 1, -1), features.std(axis=0)

    def compute_loss(coefficients: np.ndarray) -> float:
        return RIDGE * np.sum((coefficients * scales) ** 2) - weights @ log_expit(signs * (features @ coefficients))

    return minimize(compute_loss, np.zeros(len(scales))).x


def fit_weights(outcomes: list[Outcome]) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights for the surface, and for deep candidates."""
    surface_weights = fit_regression(
        [
            (
                features,
                np.average(correct, weights=[c.size * (c.zone == Zone.SURFACE) for c in candidates]),
                weight**0.5,
            )
            for features, candidates, correct, weight in outcomes
        ]
    )
    local_rows = [
        (compute_local_features(candidate, expit(features @ surface_weights)), fraction, weight)
        for features, candidates, correct, weight in outcomes
        for candidate, fraction in zip(candidates, correct, strict=True)
        if candidate.zone != Zone.SURFACE
    ]
    return surface_weights, fit_regression(local_rows)


if __name__ == "__main__":
    for name, weights in zip(("SURFACE", "LOCAL"), fit_weights(list(measure_outcomes())), strict=True):
        print(f"{name}_WEIGHTS = np.array({weights.round(2).tolist()})")
