"""Building a model from cases or from a cohort. The library, the command and the module all use `build_model`."""

import os
import warnings
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np

from ..analysis.metadata import read_named_patients
from ..cohort import Cohort, Failure
from ..correspondence.normalising import LandmarkSources, find_landmark_sources, normalise
from ..correspondence.pipeline import Correspondence, correspond
from ..errors import ShapePriorError
from ..geometry.surface import Surface
from ..io.atomic import FilePath
from ..io.cases.discovery import CaseSource, Sources, find_cases
from ..io.cases.labels import Labels
from ..io.cases.scans import Scans, check_scans, pair_scans
from ..model.learning import learn
from ..model.model import Model
from ..model.patients import (
    REPEAT_NOTE_PREFIX,
    Patients,
    annotate_repeats,
    assign_patients,
    group_by_patient,
    list_patients,
)
from ..progress import Progress, ignore_progress
from .appearance.training import TrainingCase, train_appearance
from .screening import screen

LANDMARKS_WITH_IMAGES_ERROR = "choose landmarks or images: a model normalised by landmarks cannot segment an image"


def build_model(
    source: Sources | Cohort,
    label: Labels | None = None,
    points: int | None = None,
    images: Scans | None = None,
    *,
    correspondence: Correspondence = "template",
    landmarks: LandmarkSources | None = None,
    patients: Patients | FilePath | None = None,
    failures: Sequence[Failure] = (),
    cohort_path: FilePath | None = None,
    scale: bool = True,
    criterion: str = "loo",
    ssc: bool = False,
    seed: int = 0,
    executor: Executor | None = None,
    resume: FilePath | None = None,
    progress: Progress = ignore_progress,
) -> tuple[Model, Cohort]:
    """Return the model of `source`, which is label maps or a cohort, and the cohort that it was finally learned from.

    `failures` are inputs that the caller could not read, and are recorded in the cohort. The screened cohort is saved
    to `cohort_path` before learning, so that a later error does not lose it. The other arguments are as for `build`.
    """
    masks = None if isinstance(source, Cohort) else find_cases(source, label)
    cases = [CaseSource(name, "") for name in source.names] if isinstance(source, Cohort) else masks or []
    names = [case.name for case in cases]
    # Validate the patients, landmarks and scans first, because correspondence can take hours.
    if isinstance(patients, str | os.PathLike):
        patients = read_named_patients(patients, names)
    patient_by_name = dict(zip(names, list_patients(names, patients), strict=True))
    if landmarks is not None:
        if images is not None:
            raise ShapePriorError(LANDMARKS_WITH_IMAGES_ERROR)
        sources = find_landmark_sources(names, landmarks, masks)
        if cases and all(isinstance(entry, ShapePriorError) for entry in sources):
            raise ShapePriorError(f"no case has a landmark file; {cases[0].name}: {sources[0]}")
    scans = None if images is None else pair_scans(cases, images)
    if scans:
        check_scans(cases, scans, progress)

    if not isinstance(source, Cohort):
        source = correspond(
            cases, label, points, correspondence=correspondence, executor=executor, resume=resume, progress=progress
        )
    cohort, normalised = screen(replace(source, failures=(*failures, *source.failures)), progress=progress), None
    cohort = assign_patients(cohort, patient_by_name)
    cohort = annotate_repeats(cohort, groups := group_by_patient(cohort))
    if cohort_path:
        cohort.save(cohort_path)
    if landmarks is not None:
        normalised = normalise(cohort, landmarks, masks, label, executor=executor, progress=progress)
        cohort = annotate_repeats(normalised.cohort, groups := group_by_patient(normalised.cohort))
    model = learn(
        normalised or cohort,
        patients=groups.patient_ids,
        scale=scale,
        criterion=criterion,
        ssc=ssc,
        seed=seed,
        progress=progress,
    )
    if scans:
        model = learn_appearance(model, cohort, scans, seed=seed, executor=executor, progress=progress)
    return model, cohort


def build(
    masks: Sources, label: Labels | None = None, points: int | None = None, images: Scans | None = None, **options: Any
) -> Model:
    """Return the model of the organ `label` in `masks`, and warn of each case that is left out or a repeat.

    The steps, with the keyword arguments that each takes from `options`, are:

    1. `correspond`, with `points`, `correspondence` and `resume`.
    2. `screen`.
    3. `normalise`, if `landmarks` is given.
    4. `learn`, with `patients`, `scale`, `criterion`, `ssc` and `seed`. `patients` may also be the path of a CSV file.
    5. `learn_appearance`, if `images` is given.

    `executor` and `progress` apply to all steps.
    """
    model, cohort = build_model(masks, label, points, images, **options)
    for failure in cohort.failures:
        warnings.warn(f"left out {failure.name}: {failure.reason}", stacklevel=2)
    for case in cohort.cases:
        for note in case.notes:
            if note.startswith(REPEAT_NOTE_PREFIX):
                warnings.warn(f"{case.name}: {note}", stacklevel=2)
    return model


def learn_appearance(
    model: Model,
    cohort: Cohort,
    images: Scans,
    *,
    seed: int = 0,
    executor: Executor | None = None,
    progress: Progress = ignore_progress,
) -> Model:
    """Return `model` with an appearance model, so that it can segment scans like `images`.

    `cohort` is the cohort that `model` was learned from. `images` is a directory of scans named after its cases, a
    mapping by case name, or one scan per case. `seed` seeds the training. `executor` and `progress` are as for
    `correspond`.
    """
    if model.frame:
        raise ShapePriorError(LANDMARKS_WITH_IMAGES_ERROR)
    if not np.array_equal(np.sort(cohort.cells), np.sort(model.cells)):
        raise ShapePriorError("the cohort's points are not the model's; give the cohort that it was learned from")
    scans = pair_scans([CaseSource(name, "") for name in cohort.names], images)
    cases = [
        TrainingCase(case.name, Surface(points, model.cells), scans[case.name], case.mirrored)
        for case, points in zip(cohort.cases, cohort.points, strict=True)
    ]
    learned = train_appearance(model.surface, model.pca.modes, cases, seed=seed, executor=executor, progress=progress)
    return replace(model, appearance=learned)
