"""Completing an organ from any paint with the model's CT network."""

from dataclasses import replace
from math import hypot

import numpy as np

from ...fitting.evidence.clicks import Clicks
from ...fitting.fitting_model import FittingModel
from ...fitting.paint.reading import read_paint
from ...fitting.paint.sections import Sections
from ...fitting.painted_planes import Plane
from ...geometry.grid import Region, Volume, merge_regions
from ...geometry.morphology import dilate_voxels
from ...io.images.segment import Segment
from ...results import notes
from ...results.input_cache import InputCache
from ...results.result import WarmStart
from ..ct_pairing import CtPairing
from ..ct_prediction import (
    CLICK_EXTENT_MM,
    UNGUIDED_THRESHOLD,
    CtPrediction,
    fit_to_prediction,
    predict_organ,
)
from .ct_fluid import classify_fluid
from .ct_slices import classify_planes, select_next_plane, select_painted_part
from .filling import exclude_finished_block
from .partial_slices import PART_OF_ORGAN
from .prediction import OrganPrediction
from .slice_residuals import spread_slice_residuals

# The error of the volume grows for a part, whose cut no scan shows, and falls when slices show the rater's habits.
PART_STD_FACTOR, FINISHED_STD_FACTOR = 1.6, 0.72
MAX_BRUSH_STD = 0.022  # Of the logarithm of the volume, from inexact paint. The scan shows the edge that it missed.


def predict_with_network(
    model: FittingModel,
    segment: Segment,
    pairing: CtPairing,
    clicks: Clicks,
    start: WarmStart | None,
    cache: InputCache,
) -> OrganPrediction:
    """Predict the organ that `segment` is part of, given its `pairing` with a scan."""
    # 1. Read the paint, and run the network on it.
    grid, located, window = segment.grid, pairing.unguided.located, pairing.unguided.window.grid
    sections = cache.get_or_compute(model, lambda: read_paint(model, segment.organ, grid))
    occupancy = cache.get_or_compute(
        (model, located), lambda: pairing.resample_region(_select_guiding_paint(segment, sections), grid)
    )
    prediction = predict_organ(model, located, clicks, paint=occupancy)

    # 2. Tell finished slices from unfinished ones, and from those that outline only a part.
    planes = classify_planes(sections, Volume(prediction.probability, window).find_region(sections.grid, 0.5))
    prediction = classify_fluid(prediction, clicks)
    std_factor = FINISHED_STD_FACTOR if len(planes.finished) > 1 and not planes.partial else 1.0
    if planes.excluded:
        part = select_painted_part(prediction.marked, planes.excluded.to_volume(sections.grid).resample_to(window))
        prediction, std_factor = replace(prediction, probability=prediction.probability * part), PART_STD_FACTOR
    elif not sections.log_volume_std:  # The edge of a sphere brush says less than the scan does.
        prediction = _follow_slices(prediction, sections, planes.finished, clicks)

    # 3. Fit the prior to the result, and estimate the uncertainty.
    fit = fit_to_prediction(model, prediction, start)
    normal_std = prediction.compute_normal_std(fit.surface)
    # The edge of rotated or scribbled paint is inexact, so only half of such paint counts as known.
    known_size = segment.organ.voxel_count * grid.voxel_size / (2 if sections.is_rotated or sections.scribbled else 1)
    known_fraction = min(known_size / prediction.size, 0.99)
    logits = Volume(prediction.probability - np.float32(UNGUIDED_THRESHOLD), window)
    if sections.is_rotated:
        logits = exclude_finished_block(logits, sections, planes.finished)
    brush_std = min(sections.log_volume_std, MAX_BRUSH_STD)
    messages = *sections.notes, *[PART_OF_ORGAN] * bool(planes.excluded)
    result = OrganPrediction(
        prediction.sharpen_field(logits.voxels),
        WarmStart(fit, located=located, cache=cache),
        finished_planes=[],
        partial_planes=[],
        normal_std=normal_std,
        log_volume_std=hypot(std_factor * prediction.estimate_log_volume_std(known_fraction), brush_std),
        next_plane=select_next_plane(fit.surface, normal_std, grid, sections.find_label_planes(sections.planes)),
        supported=True,
        notes=(*messages, *notes.describe_fit_anomalies(fit, grid, None)),
    )
    if sections.is_rotated:
        return result
    return replace(result, finished_planes=planes.finished, partial_planes=planes.partial, outlined=sections.outlined)


def _select_guiding_paint(segment: Segment, sections: Sections) -> Region:
    """Return the paint that the network sees: with outlines filled, and without what a sphere brush spilled."""
    # Among filled slices a ring may surround a cavity, so the scan decides whether it is an outline.
    if sections.is_rotated or 0 < sections.outlined.voxel_count < segment.organ.voxel_count:
        return segment.organ
    return merge_regions([segment.organ, sections.outlined]) if sections.scribbled else sections.region


def _follow_slices(prediction: CtPrediction, sections: Sections, finished: list[Plane], clicks: Clicks) -> CtPrediction:
    """Return `prediction`, drawn toward the `finished` planes of `sections`, except near `clicks`."""
    window, probability = prediction.window, prediction.probability
    change = spread_slice_residuals(Volume(probability, window.grid), sections, finished)
    for point in clicks.points:
        box, distance = window.measure_distance(point, CLICK_EXTENT_MM)
        change[box] *= np.minimum(distance / CLICK_EXTENT_MM, 1) ** 2
    # Only the boundary moves: a hole or a spill in a slice must not reappear beside it.
    change *= dilate_voxels(prediction.organ, 2) & dilate_voxels(~prediction.organ, 2) & window.in_view
    return replace(prediction, probability=(probability + change).clip(0, 1))
