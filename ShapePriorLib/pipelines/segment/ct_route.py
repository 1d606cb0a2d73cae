"""Segmenting a CT with the model's network."""

import numpy as np

from ...fitting.evidence.clicks import Clicks
from ...fitting.fitting_model import FittingModel
from ...fitting.refusal import RefusalError
from ...geometry.grid import Volume
from ...networks.ct_input import MIN_EXTENT_MM, is_ct
from ...networks.ct_locator import locate_organ
from ...parallel import run_concurrently
from ...results.result import WarmStart
from ..ct_prediction import UNGUIDED_THRESHOLD, fit_to_prediction, predict_organ, predict_organ_unguided
from ..ct_validation import NOT_FOUND, find_detection_error
from .detection import Detection

SUPPORT_OFFSET_MM = 6.0


def detect_by_network(
    model: FittingModel, name: str, scan: Volume, clicks: Clicks, start: WarmStart | None
) -> Detection:
    """Return the organ of `model` in the CT `scan` called `name`, steered by `clicks`, or raise `RefusalError`."""
    if not is_ct(scan):
        advice = "for other images, paint a few slices and complete them, or build a model with --images"
        raise RefusalError(name, f"is not a CT in Hounsfield units, at least {MIN_EXTENT_MM:.0f} mm long; {advice}")
    located = locate_organ(model, scan, clicks.inside, start.located if start else None)
    if not located:
        raise RefusalError(name, NOT_FOUND.reason)
    prediction = predict_organ_unguided(located)
    if defect := find_detection_error(model, scan, prediction, start):
        raise RefusalError(name, defect.reason, defect.kind)
    if clicks:
        prediction = predict_organ(model, located, clicks)
    fit, organ = run_concurrently(
        lambda: fit_to_prediction(model, prediction, start),
        lambda: prediction.rasterise_organ(scan.grid, UNGUIDED_THRESHOLD),
    )
    offsets = SUPPORT_OFFSET_MM * np.array([-1, 1])[:, None, None] * fit.surface.normals
    inner, outer = Volume(prediction.probability, prediction.window.grid).interpolate_at(fit.surface.points + offsets)
    return Detection(organ, WarmStart(fit, located=located), inner * (1 - outer), prediction.estimate_log_volume_std(0))
