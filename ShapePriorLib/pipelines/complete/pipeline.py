"""`Model.complete`: predict the whole organ from its paint, and add what the paint lacks."""

from dataclasses import replace
from functools import partial

import numpy as np

from ...blas import limit_blas_threads
from ...fitting.evidence.clicks import NO_CLICKS, Clicks
from ...fitting.fitting_model import FittingModel
from ...fitting.painted_planes import Plane
from ...geometry.grid import Grid, Region, Volume, merge_regions
from ...geometry.surface import Surface
from ...io.images.segment import Segment
from ...progress import Progress, ignore_progress
from ...results import notes
from ...results.location import VIEWS
from ...results.result import Completion, Correction, Slice, WarmStart, compute_volume_ml, select_cache
from ..clicks import obey_clicks
from ..ct_pairing import pair_with_scan
from ..extension import EXTENDED
from .ct_route import predict_with_network
from .extent import extend_cropped_segment, measure_shortfall
from .filling import fill_unpainted_slices
from .prediction import OrganPrediction
from .prior_route import predict_with_prior
from .solid_paint import add_missing_parts
from .uncertainty import compute_volume_interval

MAX_UNSCANNED_FRACTION = 0.02  # Of the points of the fitted surface.


@limit_blas_threads()
def complete_segment(
    model: FittingModel,
    segment: Segment,
    scan: Volume | None = None,
    *,
    clicks: Clicks = NO_CLICKS,
    start: WarmStart | None = None,
    progress: Progress = ignore_progress,
) -> Completion:
    """Return the organ of `model` completed from the paint in `segment`, or raise `RefusalError`.

    The optional `scan` and the `clicks` steer the result. `start` is reused if it is of the same model and organ.
    """
    progress("Completing", 0, 2)
    prediction = _predict_organ(model, segment, scan, clicks, start)
    if extended := extend_cropped_segment(segment, prediction.logits, scan):
        segment, prediction = extended, _predict_organ(model, extended, scan, clicks, prediction.start)
        prediction = replace(prediction, notes=(EXTENDED, *prediction.notes))
    progress("Completing", 1, 2)
    prediction = add_missing_parts(model, segment, scan, prediction)
    completion = _make_completion(segment, prediction, clicks)
    progress("Completing", 2, 2)
    return completion


def _predict_organ(
    model: FittingModel, segment: Segment, scan: Volume | None, clicks: Clicks, start: WarmStart | None
) -> OrganPrediction:
    """Predict with the model's network if `scan` is a CT of the painted organ, and otherwise with the prior."""
    cache = select_cache(start, segment)
    pairing = pair_with_scan(model, segment, scan, start, cache)
    if scan and pairing and not pairing.is_shifted:
        prediction = predict_with_network(model, segment, pairing, clicks, start, cache)
        points = prediction.start.fit.surface.points
        # The network stops where the scan does. Only the prior can go on into a larger label map.
        if np.mean(segment.grid.contains_points(points) & ~scan.grid.contains_points(points)) < MAX_UNSCANNED_FRACTION:
            return prediction
    return predict_with_prior(model, segment, scan, clicks, start, cache)


def _make_completion(segment: Segment, prediction: OrganPrediction, clicks: Clicks) -> Completion:
    """Add the `prediction` to `segment` on the label map's grid, and obey the `clicks`."""
    grid, surface = segment.grid, prediction.start.fit.surface
    shortfall = measure_shortfall(segment, prediction.logits)
    filled = fill_unpainted_slices(segment, prediction.logits, prediction.finished_planes)
    region = merge_regions([filled, prediction.outlined])
    region = Region.from_mask(region.voxels & segment.find_addable(region.box), region.box)
    additions = (
        [Correction.from_region("add", region, grid, surface, 1.0, prediction.supported)] if region.voxel_count else []
    )
    describe, painted_ml = partial(_describe_plane, grid, surface), compute_volume_ml(segment.organ, grid)
    partial_slices = tuple(map(describe, prediction.partial_planes))
    completion = Completion(
        surface,
        tuple(additions),
        (*map(notes.PARTIAL_SLICE.format, partial_slices), *prediction.notes, *shortfall.notes),
        painted_ml,
        segment,
        interval_ml=(painted_ml, painted_ml),
        uncertainty=prediction.normal_std,
        painted=tuple(map(describe, prediction.finished_planes)),
        partial=partial_slices,
        next_slice=describe(prediction.next_plane) if prediction.next_plane and additions else None,
        start=prediction.start,
    )
    completion = obey_clicks(completion, clicks)
    volume_ml = completion.volume_after_ml
    low, high = compute_volume_interval(volume_ml, prediction.log_volume_std)
    high /= 1 - shortfall.fraction
    return replace(completion, interval_ml=(max(low, min(painted_ml, volume_ml)), high))


def _describe_plane(grid: Grid, surface: Surface, plane: Plane) -> Slice:
    indices = grid.to_index(surface.points)
    centre = indices[np.argsort(np.abs(indices[:, plane.axis] - plane.number))[: len(indices) // 20 + 1]].mean(axis=0)
    centre[plane.axis] = plane.number
    view = VIEWS[np.abs(np.linalg.inv(grid.steps)[:, plane.axis]).argmax()]
    return Slice(grid.dimension - 1 - plane.axis, plane.number, view, grid.to_world(centre))
