"""Completing a rounded solid. Every slice of it looks finished, so only refining can find the parts that it lacks."""

from dataclasses import replace
from math import hypot

from ...fitting.fitting_model import FittingModel
from ...fitting.painted_planes import has_flat_face
from ...geometry.grid import Volume, merge_regions
from ...io.images.segment import Segment
from ...results.notes import describe_corrections
from ..refine.pipeline import refine_segment
from .prediction import OrganPrediction

MIN_SOLID_FRACTION = 0.85  # Of the fit's volume. Paint that fills less of it is being completed already.
ADDITION_RELATIVE_STD = 0.25  # Of the volume that refining adds.
SOLID = "The paint was read as a solid with missing parts, and these were added."


def add_missing_parts(
    model: FittingModel, segment: Segment, scan: Volume | None, prediction: OrganPrediction
) -> OrganPrediction:
    """Return `prediction` with the likely additions of refining, if the paint of `segment` is a rounded solid."""
    organ, grid = segment.organ, segment.grid
    is_filled = organ.voxel_count * grid.voxel_size > MIN_SOLID_FRACTION * prediction.start.fit.surface.size
    if not is_filled or has_flat_face(organ, grid):
        return prediction
    result = refine_segment(model, segment, scan, accept="likely", allow="add", start=prediction.start)
    additions = [correction for correction in result.corrections if correction.applied]
    if not additions:
        return prediction
    added = merge_regions(correction.region for correction in additions)
    added_fraction = added.voxel_count / (added.voxel_count + organ.voxel_count)
    return replace(
        prediction,
        outlined=merge_regions([prediction.outlined, added]),
        finished_planes=[plane for plane in prediction.finished_planes if not plane.extract_voxels(added).any()],
        log_volume_std=hypot(prediction.log_volume_std, ADDITION_RELATIVE_STD * added_fraction),
        notes=(*prediction.notes, SOLID, *describe_corrections(additions, segment.grid, has_scan=scan is not None)),
    )
