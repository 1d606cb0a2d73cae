"""Checking with the prior that what the CT network found is the organ. The network outlines something in most scans."""

from dataclasses import replace

import numpy as np

from ..fitting.fitting_model import FittingModel
from ..geometry.grid import Grid, Volume
from ..geometry.masks import compute_equivalent_radius
from ..networks.ct_locator import locate_organ
from ..results.result import WarmStart
from ..validation.diagnosis import Diagnosis, InputDefect, diagnose_mask, list_reflections
from .ct_prediction import CtPrediction, predict_organ_unguided

NOT_FOUND = InputDefect("", "the organ was not found; check that the scan shows it, and the file's orientation", True)
MAX_AMBIGUITY = 0.25
# Agreements with the prior. A correct outline has about 0.55, and one in a misoriented scan at most 0.3.
SUFFICIENT_AGREEMENT, MIN_AGREEMENT, MIN_AGREEMENT_GAIN = 0.33, 0.15, 1.3
MIN_ATYPICAL_FRACTION = 0.3  # Of the mean volume. Disease distorts an organ by enlarging it.


def find_detection_error(
    model: FittingModel, scan: Volume, detected: CtPrediction, start: WarmStart | None
) -> InputDefect | None:
    """Return a defect if `detected` is not the organ in `scan`. The scan of `start` has passed already."""
    if start and start.located and start.located.key == detected.located.key:
        return None
    diagnosis = _diagnose_prediction(model, detected)
    if diagnosis.defect and diagnosis.defect.is_certain:
        return NOT_FOUND if diagnosis.defect.kind == "another organ" else diagnosis.defect
    if diagnosis.agreement > SUFFICIENT_AGREEMENT:
        return None
    # An unusual organ still looks most like one as it lies, and a misoriented scan does once it is reflected.
    for transform, kind, reason in list_reflections(3):
        grid = Grid(scan.grid.shape, scan.grid.origin @ transform, scan.grid.steps @ transform)
        if kind != "upside down" and (located := locate_organ(model, replace(scan, grid=grid), np.zeros((0, 3)))):
            agreement = _diagnose_prediction(model, predict_organ_unguided(located), explain_misfit=False).agreement
            if agreement > max(SUFFICIENT_AGREEMENT, MIN_AGREEMENT_GAIN * diagnosis.agreement):
                return InputDefect(kind, reason, True)
    is_possible = diagnosis.agreement > MIN_AGREEMENT and detected.size > MIN_ATYPICAL_FRACTION * model.mean.size
    return None if is_possible else NOT_FOUND


def _diagnose_prediction(model: FittingModel, detected: CtPrediction, *, explain_misfit: bool = True) -> Diagnosis:
    if not detected.organ.any() or detected.ambiguity > MAX_AMBIGUITY:
        return Diagnosis(0.0)
    radius = compute_equivalent_radius(detected.size, 3)
    return diagnose_mask(model, detected.samples, radius, detected.is_in_view, explain_misfit=explain_misfit)
