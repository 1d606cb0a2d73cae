"""Refining and completing a paired organ, such as the kidney: on either side, or on both under one label.

Each side is fitted by itself, the opposite side by the reflected model. No pipeline sees the other organ in its input.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
from scipy.spatial import KDTree

from ..arrays import Array
from ..fitting.evidence.clicks import Clicks
from ..fitting.fitting_model import FittingModel
from ..fitting.refusal import RefusalError
from ..fitting.warped_prior import reflect_model
from ..geometry.grid import Grid, Region, Volume
from ..geometry.masks import compute_equivalent_radius
from ..geometry.rasterising import rasterise_surface
from ..geometry.sides import Side, SideClassifier, sample_points
from ..io.images.segment import Segment
from ..progress import Progress
from ..results.merging import PairedStart, merge_completions, merge_results, name_side
from ..results.result import Completion, Result, WarmStart, compute_volume_ml
from ..validation.diagnosis import DefectKind, InputDefect
from .clicks import obey_clicks
from .complete.extent import extend_cropped_segment
from .extension import EXTENDED

SIDE_REFUSED = "It was left as it is, because {}."


@dataclass(frozen=True, eq=False)
class SideTask:
    """A pipeline's arguments for one side: its `model`, and its share of the `segment`, `clicks` and `progress`."""

    model: FittingModel
    segment: Segment
    clicks: Clicks
    progress: Progress

    def run_pipeline[R](self, pipeline: Callable[..., R], scan: Volume | None, **options: object) -> R:
        return pipeline(self.model, self.segment, scan, clicks=self.clicks, progress=self.progress, **options)


def refine_sides(
    refine: Callable[..., Result],
    model_side: Side,
    model: FittingModel,
    segment: Segment,
    scan: Volume | None,
    *,
    clicks: Clicks,
    progress: Progress,
    **options: object,
) -> Result:
    """Call `refine` with `options` on each side of `segment`, given the `model` of `model_side`, and merge the results.

    If only one of two sides is refused, as it may be for a large tumour, it is left unchanged, with a note.
    """
    tasks = _split_task(SideTask(model, segment, clicks, progress), model_side, scan)
    outcomes: dict[Side, Result | RefusalError] = {}
    for side, task in tasks.items():
        try:
            outcomes[side] = task.run_pipeline(refine, scan, **options)
        except RefusalError as refusal:
            outcomes[side] = refusal
    (side, task), outcome = next(iter(tasks.items())), next(iter(outcomes.values()))
    if len(tasks) == 1:
        defect = outcome if isinstance(outcome, RefusalError) else outcome.suspected_defect
        if defect and defect.kind == "mirrored":  # The shape overrules the side that position and tilt suggested.
            with suppress(RefusalError):
                return replace(task, model=reflect_model(task.model)).run_pipeline(refine, scan, **options)
        if isinstance(outcome, RefusalError):
            raise outcome
        return outcome
    if isinstance(outcome, RefusalError) and isinstance(outcomes["left"], RefusalError):
        raise _name_refusal(outcome, segment, side)
    results = {s: o if isinstance(o, Result) else _keep_unchanged(tasks[s], o) for s, o in outcomes.items()}
    return merge_results(segment, results)


def complete_sides(
    complete: Callable[..., Completion],
    model_side: Side,
    model: FittingModel,
    segment: Segment,
    scan: Volume | None,
    *,
    clicks: Clicks,
    start: WarmStart | None,
    progress: Progress,
) -> Completion:
    """Call `complete` on each side of `segment` that has paint, given the `model` of `model_side`, and merge them."""
    tasks = _split_task(SideTask(model, segment, clicks, progress), model_side, scan)
    starts = {"right": start, "left": start.left if isinstance(start, PairedStart) else start}
    completions: dict[Side, Completion] = {}
    for side, task in tasks.items():
        if len(tasks) == 1:
            return task.run_pipeline(complete, scan, start=starts[side])
        try:  # Both sides must stay on one grid, so it is extended below, for both at once.
            fixed_task = replace(task, segment=replace(task.segment, has_fixed_grid=True))
            completions[side] = fixed_task.run_pipeline(complete, scan, start=starts[side])
        except RefusalError as refusal:
            raise _name_refusal(refusal, segment, side) from None
    merged = merge_completions(segment, completions)
    grid = Grid.from_bounds(merged.surface.points, model.radius / 12)
    if not (extended := extend_cropped_segment(segment, Volume(rasterise_surface(merged.surface, grid), grid), scan)):
        return merged
    inputs = model_side, model, replace(extended, has_fixed_grid=True), scan
    merged = complete_sides(complete, *inputs, clicks=clicks, start=merged.start, progress=progress)
    return replace(merged, notes=(EXTENDED, *merged.notes))


def _split_task(whole: SideTask, model_side: Side, scan: Volume | None) -> dict[Side, SideTask]:
    """Return a task for each side that the `whole` segment has. Each click goes to the nearer side."""
    model, segment, clicks = whole.model, whole.segment, whole.clicks
    model.check_dimension(segment.name, segment.grid)
    parts = SideClassifier.from_surface(model.mean, model_side).split_region(
        segment.organ, segment.grid, scan.grid if scan else None
    )
    clicks.find_voxels(segment.grid)  # Validates them together, since opposite clicks could go to different sides.
    nearest = np.argmin([_measure_distances(clicks, part, segment.grid) for part in parts.values()], axis=0)
    return {
        side: SideTask(
            model if side == model_side else reflect_model(model),
            replace(segment, organ=part),
            Clicks(*(clicks.points[(nearest == index) & (clicks.is_inside == inside)] for inside in (True, False))),
            partial(_report_progress, whole.progress, index, len(parts)),
        )
        for index, (side, part) in enumerate(parts.items())
    }


def _measure_distances(clicks: Clicks, organ: Region, grid: Grid) -> Array:
    """Return the distance in millimetres from each of `clicks` to `organ`, which is 0 only for a click in it."""
    if not clicks:
        return np.zeros(0)
    distances = KDTree(sample_points(organ, grid)).query(clicks.points)[0]
    return np.where(organ.contains_voxels(clicks.find_voxels(grid)), 0, distances)


def _report_progress(progress: Progress, index: int, side_count: int, stage: str, done: int, total: int) -> None:
    progress(stage, index * total + done, side_count * total)


def _keep_unchanged(task: SideTask, refusal: RefusalError) -> Result:
    """Return the result for a side that was refused. Its surface is the model's mean, at the mask's place and size."""
    organ, grid = task.segment.organ, task.segment.grid
    scale = compute_equivalent_radius(organ.voxel_count * grid.voxel_size, grid.dimension) / task.model.radius
    fit = task.model.create_initial_fit(sample_points(organ, grid).mean(axis=0), scale)
    defect = InputDefect(cast(DefectKind, refusal.kind), refusal.reason, is_certain=True)
    notes, volume_ml = (SIDE_REFUSED.format(refusal.reason),), compute_volume_ml(organ, grid)
    result = Result(fit.surface, (), notes, volume_ml, task.segment, WarmStart(fit), suspected_defect=defect)
    return obey_clicks(result, task.clicks)


def _name_refusal(refusal: RefusalError, segment: Segment, side: Side) -> RefusalError:
    return RefusalError(refusal.name, f"{name_side(segment, side)}: {refusal.reason}", refusal.kind)
