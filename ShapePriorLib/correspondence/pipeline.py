"""From label maps to a cohort. A case that fails is recorded with its reason, and does not stop the others."""

from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Literal, get_args

import numpy as np

from ..arrays import Array
from ..blas import limit_blas_threads
from ..cohort import Case, Cohort, Failure
from ..errors import ShapePriorError
from ..geometry.alignment import align_shapes
from ..geometry.surface import Surface
from ..io.atomic import FilePath
from ..io.cases.discovery import CaseSource, Sources, check_case_labels, find_cases
from ..io.cases.labels import Labels, split_labels
from ..io.limits import MAX_POINTS, MIN_POINTS, check_cohort_size, check_limit
from ..io.text import normalise_name
from ..parallel import map_cases
from ..progress import Progress, ignore_progress
from .consensus import MAX_GROUP_SIZE, predict_from_other_cases
from .gmds import MAX_GMDS_POINTS, GeodesicMetric
from .grooming import GroomedMask
from .preprocessing import read_groomed_masks, require_cases
from .registration import Template
from .template import learn_template

DEFAULT_POINT_COUNTS = {2: 106, 3: 1300}  # By dimension, as in the two papers.
MIN_DICE = 0.85

Correspondence = Literal["template", "gmds"]


@limit_blas_threads()
def correspond(
    masks: Sources,
    label: Labels | None = None,
    points: int | None = None,
    *,
    correspondence: Correspondence = "template",
    executor: Executor | None = None,
    resume: FilePath | None = None,
    progress: Progress = ignore_progress,
) -> Cohort:
    """Return a cohort with corresponding points on the organ `label` in each of `masks`.

    `points` is the number of points per case: by default 1,300, or 106 in 2D. They are placed by smoothly deforming a
    template. With `correspondence="gmds"` they then move within each surface to minimise the distortion of the
    template's geodesic distances.

    If the label holds both organs of a pair, each patient gives two cases, of which the left one is mirrored.

    `executor` replaces the default thread pool, `resume` is a directory in which groomed masks are cached, and
    `progress` is called with `(stage, done, total)`.
    """
    if correspondence not in get_args(Correspondence):
        raise ShapePriorError(f"correspondence must be template or gmds; got {correspondence!r}")
    if points is not None:
        check_limit(points, MAX_POINTS, "points", "the template")
        if correspondence == "gmds":
            check_limit(points, MAX_GMDS_POINTS, "points", "GMDS")
        if points < MIN_POINTS:
            raise ShapePriorError(f"{points} points are too few; ask for at least {MIN_POINTS}")
    cases = find_cases(masks, label)
    check_cohort_size(len(cases), points or DEFAULT_POINT_COUNTS[3])
    check_case_labels(cases, label)
    groomed, failures, side = read_groomed_masks(
        cases, label, points or DEFAULT_POINT_COUNTS[3], executor=executor, resume=resume, progress=progress
    )
    require_cases(len(groomed), 2, failures)
    point_count = points or DEFAULT_POINT_COUNTS[next(iter(groomed.values())).grid.dimension]
    template = learn_template(list(groomed.values()), point_count, executor, progress)
    no_points = np.zeros((0, *template.surface.points.shape))
    selections = _list_label_selections(cases, label)
    labels = selections[0] if len(selections) == 1 else ()
    empty = Cohort(no_points, template.surface.cells, (), tuple(failures), correspondence, labels, side)
    cohort = _add_cases(empty, template, groomed, executor, progress)
    require_cases(len(cohort.cases), 2, cohort.failures)
    return cohort


@limit_blas_threads()
def extend(
    cohort: Cohort,
    masks: Sources,
    label: Labels | None = None,
    *,
    other_labels: bool = False,
    executor: Executor | None = None,
    resume: FilePath | None = None,
    progress: Progress = ignore_progress,
) -> Cohort:
    """Return `cohort` with the cases in `masks` added. The points of its existing cases do not change.

    A `label` that differs from the cohort's is rejected, unless `other_labels` says that `masks` label the same organ
    differently. The other arguments are as for `correspond`.
    """
    cases = find_cases(masks, label)
    check_cohort_size(len(cohort.cases) + len(cases), cohort.points.shape[1])
    if differing := [labels for labels in _list_label_selections(cases, label) if labels != cohort.labels]:
        if cohort.labels and not other_labels:
            raise ShapePriorError(
                f"the cohort was made with the label {','.join(cohort.labels)}, not {','.join(differing[0])}; give the "
                "same, or --other-labels if the new files label the same organ differently"
            )
        check_case_labels(cases, label)
    template = Template(Surface(align_shapes(cohort.points).mean(axis=0), cohort.cells))
    groomed, failures, _ = read_groomed_masks(
        cases, label, cohort.points.shape[1], existing=cohort, executor=executor, resume=resume, progress=progress
    )
    extended = replace(cohort, failures=(*cohort.failures, *failures))
    return _add_cases(extended, template, groomed, executor, progress) if groomed else extended


def _list_label_selections(cases: list[CaseSource], label: Labels | None) -> list[tuple[str, ...]]:
    """Return each distinct selection, normalised and sorted. A mirrored case may have the other side's label."""
    selections = (label if case.label is None else case.label for case in cases if not case.mirrored)
    key_lists = (split_labels(selection) for selection in selections if selection is not None)
    return sorted({tuple(sorted({normalise_name(str(key)) for key in keys})) for keys in key_lists})


def _add_cases(
    cohort: Cohort, template: Template, groomed: dict[str, GroomedMask], executor: Executor | None, progress: Progress
) -> Cohort:
    map_jobs = partial(map_cases, executor=executor, progress=progress)
    metric = GeodesicMetric.from_template(template.surface) if cohort.correspondence == "gmds" else None
    fits = map_jobs(template.fit_to_mask, list(groomed.values()), stage="Fitting the template")
    errors = {name: fit for name, fit in zip(groomed, fits, strict=True) if isinstance(fit, ShapePriorError)}
    fitted = {name: mask for name, mask in groomed.items() if name not in errors}
    failures = [*cohort.failures, *(Failure(name, str(error)) for name, error in errors.items())]
    if not fitted:
        return replace(cohort, failures=tuple(failures))
    initial = np.array([fit.points for fit in fits if isinstance(fit, Surface)])
    predictions = predict_from_other_cases(template, np.r_[initial, cohort.points[:MAX_GROUP_SIZE]])[: len(initial)]
    refit_case = partial(_refit_case, template, metric)
    outcomes = map_jobs(refit_case, list(zip(fitted.values(), predictions, strict=True)), stage="Matching cases")
    shapes, cases = list(cohort.points), list(cohort.cases)
    for (name, mask), outcome in zip(fitted.items(), outcomes, strict=True):
        if isinstance(outcome, ShapePriorError):
            failures.append(Failure(name, str(outcome)))
        else:
            points, quality, notes = outcome
            shapes.append(points)
            case = Case(name, mask.size, quality, (*mask.notes, *notes), mask.digest)
            cases.append(replace(case, nominal_pixel_width=mask.nominal_pixel_width))
    return replace(cohort, points=np.array(shapes), cases=tuple(cases), failures=tuple(failures))


def _refit_case(
    template: Template, metric: GeodesicMetric | None, job: tuple[GroomedMask, Array]
) -> tuple[Array, float, list[str]]:
    """Refit one mask from its predicted points, and return the final points (N, d), their Dice and any notes."""
    mask, prediction = job
    surface = template.refit_to_mask(mask, prediction)
    quality, notes = mask.assess_fit(surface)
    if quality < MIN_DICE:
        raise ShapePriorError(f"the cohort's template does not fit it (Dice {quality:.2f}); check the organ")
    if metric:
        embedded = surface.with_points(metric.embed_in_surface(surface) @ surface.points)
        # The new triangles are chords of the old surface, so they must be projected back onto the boundary.
        surface = template.project_to_boundary(embedded, mask, iterations=2)
        quality, notes = mask.assess_fit(surface)
    return surface.points, quality, notes
