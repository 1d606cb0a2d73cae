"""The probability that a candidate of the CT network is a fault, and not a difference between raters.

Two logistic regressions give it. `python -m Benchmarks.calibration.regression` fits and prints their weights.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from ...arrays import Array
from ...geometry.morphology import dilate_voxels
from ...geometry.separable import convolve_separably
from ..ct_prediction import CtPrediction
from .ct_candidates import CtCandidate, Zone

MAX_EDGE_RATIO = 0.9  # Thresholds and seeds follow edges too, so a sharper edge is no sign of a correct mask.
MAX_RATER_MARGIN = 1.3  # The network's logit against a correct mask is rarely larger.
SURFACE_WEIGHTS = np.array([-4.16, 1.95, 3.35, 1.66, 109.11, 11.72, -13.71])
LOCAL_WEIGHTS = np.array([5.18, -0.24, 1.75, 0.59, -0.09, -0.26, -1.1, -1.38])


def compute_confidences(candidates: Sequence[CtCandidate], prediction: CtPrediction) -> tuple[float, list[float]]:
    """Return the probability that the mask is inexact over its whole surface, and the confidence of each candidate."""
    inexact = float(expit(compute_surface_features(candidates, prediction) @ SURFACE_WEIGHTS))
    return inexact, [
        inexact if c.zone == Zone.SURFACE else float(expit(compute_local_features(c, inexact) @ LOCAL_WEIGHTS))
        for c in candidates
    ]


def compute_surface_features(candidates: Sequence[CtCandidate], prediction: CtPrediction) -> Array:
    """Return the features (F,) of the mask as a whole. A few deep faults in an exact mask hardly change them."""
    shallow = [c for c in candidates if c.zone == Zone.SURFACE]
    size = sum(c.size for c in shallow) + 1e-3
    probability, marked = prediction.probability, prediction.marked
    difference, on_boundary = marked - probability, (probability > 0.2) & (probability < 0.8)
    near = dilate_voxels(on_boundary)
    edges = np.sqrt(sum(slope**2 for slope in np.gradient(prediction.window.hounsfield)))[near]
    mask_steps, organ_steps = (np.abs(np.gradient(v, axis=0)[near]).sum() + 1 for v in (marked, probability))
    organ_weights = probability * (1 - probability) * on_boundary
    # A mask on the window's own grid has no partial voxels, and then takes the organ's edge.
    mask_weights = marked * (1 - marked) + 1e-3 * organ_weights
    mask_edge, organ_edge = (np.average(edges, weights=weights[near]) + 1 for weights in (mask_weights, organ_weights))
    margin = sum(c.size * c.margin for c in shallow) / size
    # A rater's habit is an even offset. An error varies, often from slice to slice, and misses the scan's edges.
    offsets = convolve_separably(difference, np.ones(5))[on_boundary]
    unevenness = np.median(np.abs(offsets - np.median(offsets)))
    edge_ratio = min(mask_edge / organ_edge, MAX_EDGE_RATIO)
    excess_margin = max(margin - MAX_RATER_MARGIN, 0)
    return np.array([1, np.log(size), margin, excess_margin, unevenness, mask_steps / organ_steps, edge_ratio])


def compute_local_features(candidate: CtCandidate, inexact: float) -> Array:
    """Return the features (F,) of a deep `candidate`, in a mask that is `inexact` with that probability."""
    c, size = candidate, np.log(candidate.size + 1e-3)
    return np.array([1, c.kind == "add", size, c.margin, c.unguided_margin, c.thickness, inexact, inexact * size])
