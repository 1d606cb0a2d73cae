"""Landmark normalisation, as in the first paper: each case's landmarks are warped onto their mean positions."""

import os
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..arrays import Array
from ..cohort import Cohort
from ..errors import ShapePriorError
from ..io.atomic import FilePath
from ..io.cases.discovery import CaseSource, Sources, find_cases
from ..io.cases.labels import Labels
from ..io.cases.pairing import find_landmark_files
from ..io.images.files import count_reader_threads
from ..parallel import map_cases
from ..progress import Progress, ignore_progress
from .frame import MISPLACED_ORGAN_ERROR, Frame, is_misplaced
from .landmarks import LandmarkSource, NamedPoints, compute_structure_centres, read_named_points
from .preprocessing import require_cases

AUTOMATIC = "auto"

type LandmarkSources = FilePath | Mapping[str, LandmarkSource]


@dataclass(frozen=True, eq=False)
class NormalisedCohort:
    """The `cohort` without the cases whose landmarks were rejected, and its `shapes` (M, N, 3) in `frame`, in mm."""

    cohort: Cohort
    shapes: Array
    frame: Frame


def normalise(
    cohort: Cohort,
    landmarks: LandmarkSources,
    masks: Sources | None = None,
    label: Labels | None = None,
    *,
    executor: Executor | None = None,
    progress: Progress = ignore_progress,
) -> NormalisedCohort:
    """Warp each case of the 3D `cohort` into the standard body. Cases with unusable landmarks become failures.

    `landmarks` is a directory of files named after the cases, a mapping from case names to files, or "auto". With
    "auto", the landmarks are the centroids of the structures other than `label` in `masks`, the label maps that the
    cohort was made from. `executor` and `progress` are as for `correspond`.
    """
    if cohort.points.shape[2] != 3:
        raise ShapePriorError("landmarks normalise 3D cases only, and the cohort is 2D")
    if any(case.mirrored for case in cohort.cases):
        raise ShapePriorError("mirrored cases cannot be normalised, since their landmarks would change sides")
    read_landmarks = partial(_read_case_landmarks, label)
    sources = find_landmark_sources(cohort.names, landmarks, masks, label)
    thread_count = count_reader_threads(source.source for source in sources if isinstance(source, CaseSource))
    outcomes = map_cases(
        read_landmarks,
        sources,
        stage="Reading landmarks",
        executor=executor,
        max_thread_count=thread_count,
        progress=progress,
    )
    reasons = {name: str(e) for name, e in zip(cohort.names, outcomes, strict=True) if isinstance(e, ShapePriorError)}
    point_sets = [entry for entry in outcomes if not isinstance(entry, ShapePriorError)]
    cohort = cohort.without(reasons)
    # Re-estimate the frame after each rejection, so that rejected cases do not bias it.
    while True:
        require_cases(len(point_sets), 2, cohort.failures[::-1])
        frame = Frame.from_landmarks(point_sets, automatic=landmarks == AUTOMATIC)
        shapes, reasons = _warp_cases(cohort, point_sets, frame)
        if not reasons:
            centre = shapes.mean(axis=(0, 1))
            return NormalisedCohort(cohort, shapes - centre, replace(frame, points=frame.points - centre))
        point_sets = [entry for name, entry in zip(cohort.names, point_sets, strict=True) if name not in reasons]
        cohort = cohort.without(reasons)


def find_landmark_sources(
    names: list[str], landmarks: LandmarkSources, masks: Sources | None, label: Labels | None = None
) -> list[LandmarkSource | CaseSource | ShapePriorError]:
    """Return the landmark source for each of the case `names`, or why it has none. See `normalise`."""
    if isinstance(landmarks, Mapping):
        no_file = ShapePriorError("no landmark file in landmarks has this name as its key")
        return [landmarks.get(name, no_file) for name in names]
    if not isinstance(landmarks, str | os.PathLike):
        raise ShapePriorError(f'landmarks must be a directory, a mapping or "auto"; got {type(landmarks).__name__}')
    cases = {} if masks is None else {case.name: case for case in find_cases(masks, label)}
    if landmarks != AUTOMATIC:
        return [*find_landmark_files([cases.get(name, CaseSource(name, "")) for name in names], landmarks)]
    if not cases.keys() >= set(names):
        raise ShapePriorError("automatic landmarks need the label maps that the cohort was made from")
    return [cases[name] for name in names]


def _read_case_landmarks(label: Labels | None, source: LandmarkSource | CaseSource | ShapePriorError) -> NamedPoints:
    if isinstance(source, ShapePriorError):
        raise source
    if isinstance(source, CaseSource):
        return compute_structure_centres(source.read_segment(label))
    return read_named_points(source)


def _warp_cases(cohort: Cohort, point_sets: list[NamedPoints], frame: Frame) -> tuple[Array, dict[str, str]]:
    """Return the shapes warped into `frame`, and the rejection reason for each case that must be excluded."""
    shapes, reasons = {}, {}
    for name, points, landmarks in zip(cohort.names, cohort.points, point_sets, strict=True):
        try:
            warp = frame.fit_warp(landmarks)
            warp.compute_jacobians(warp.pose(points))  # Raises if the warp folds the organ.
            shapes[name] = warp(points)
        except ShapePriorError as error:
            reasons[name] = str(error)
    if shapes:
        median_shape = np.median(list(shapes.values()), axis=0)
        misplaced = [name for name, shape in shapes.items() if is_misplaced(shape.mean(axis=0), median_shape)]
        reasons |= dict.fromkeys(misplaced, MISPLACED_ORGAN_ERROR)
    return np.array(list(shapes.values())), reasons
