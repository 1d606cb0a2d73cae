"""Telling cysts, which belong to the organ, from resection cavities, which the CT network may take for cysts."""

from dataclasses import replace

import numpy as np

from ...arrays import Array
from ...fitting.evidence.clicks import Clicks
from ...geometry.components import label_components
from ...geometry.morphology import dilate_voxels
from ..ct_prediction import CtPrediction

MIN_CAVITY_COUNT = 300  # Window voxels, 8 mL.
MAX_MARKED_FRACTION = 0.25  # Of a section through a cavity. With more paint in it, it is a cyst.
OUTSIDE_PROBABILITY = 0.1  # The network doubts the thin capsule of a cyst, but less than this.


def classify_fluid(prediction: CtPrediction, clicks: Clicks) -> CtPrediction:
    """Return `prediction` with each cyst filled, and without each unmarked body of fluid that opens at its surface."""
    window, fluid, is_marked = prediction.window, prediction.fluid, prediction.marked > 0.5
    labels, counts = label_components(fluid)

    def count_voxels(mask: Array) -> Array:
        return np.bincount(labels[mask & fluid], minlength=len(counts))

    section = counts ** (2 / 3)
    is_open = count_voxels(dilate_voxels(prediction.probability < OUTSIDE_PROBABILITY, 2)) > section
    is_cyst = ~is_open & (2 * count_voxels(prediction.organ) > counts)
    is_cavity = is_open & (counts > MIN_CAVITY_COUNT) & (count_voxels(is_marked) < MAX_MARKED_FRACTION * section)
    for verdict, points in ((is_cavity, clicks.inside), (is_cyst, clicks.outside)):
        for point in points:
            verdict[labels[window.measure_distance(point, 0)[0]]] = False
    cavities, cysts = is_cavity.take(labels), dilate_voxels(is_cyst.take(labels)) & window.in_view
    cavities |= dilate_voxels(cavities) & (window.hounsfield < prediction.organ_hu / 2) & ~is_marked
    return replace(prediction, probability=np.maximum(prediction.probability, cysts) * ~cavities)
