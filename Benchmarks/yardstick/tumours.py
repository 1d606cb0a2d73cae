"""What refining by shape alone does to a good network's kidneys with tumours, on patients left out of training."""

from collections.abc import Iterator

import numpy as np

import ShapePriorLib as sp
from ShapePriorLib.cohort import Cohort
from ShapePriorLib.geometry.grid import Volume
from ShapePriorLib.io.cases.discovery import CaseSource, find_cases
from ShapePriorLib.io.cases.mirroring import OTHER_SIDE_SUFFIX
from Training.bundled_models import learn_model
from Training.cohorts import KIDNEY_DIRECTORY, KIDNEY_LABELS

from .cases import convert_to_mask
from .metrics import compute_dice
from .scoring import ScoreTable

FOLD_COUNT, TUMOUR_LABEL = 2, 2


def score_tumours(cohort: Cohort) -> ScoreTable:
    """Refine both kidneys and their lesions under one label, with models of the other folds' kidneys in `cohort`."""
    dice, lost_ml, refused_count = np.array(list(_score_patients(cohort))).T
    row = {"patients": len(dice), "worst after": dice.min(), "most lost mL": lost_ml.max()}
    return {"tumours": row | {"unchanged": np.mean(dice == 1), "sides refused": refused_count.sum()}}


def _score_patients(cohort: Cohort) -> Iterator[tuple[float, float, int]]:
    cases = find_cases(KIDNEY_DIRECTORY)
    for fold in range(FOLD_COUNT):
        held_out = cases[fold::FOLD_COUNT]
        names = [case.name + suffix for case in held_out for suffix in ("", OTHER_SIDE_SUFFIX)]
        model = learn_model(cohort.without(dict.fromkeys(names, "held out")))
        yield from (_score_patient(model, case) for case in held_out)


def _score_patient(model: sp.Model, case: CaseSource) -> tuple[float, float, int]:
    """Return the Dice after refining, the millilitres of tumour that were removed, and the number of refused sides."""
    segment = case.read_segment(KIDNEY_LABELS)
    labels, grid = segment.layers[..., 0], segment.grid
    try:
        result = model.refine(Volume(labels > 0, grid).to_image())
    except sp.ShapePriorError:
        return 1.0, 0.0, 2
    refined, defect = convert_to_mask(result.mask), result.suspected_defect
    lost_ml = np.count_nonzero(~refined & (labels == TUMOUR_LABEL)) * grid.voxel_size / 1000
    return compute_dice(refined, labels > 0), lost_ml, int(bool(defect and defect.is_certain))
