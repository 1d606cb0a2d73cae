"""Learning a model's priors from corresponding points."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, to_numeric_array
from ..blas import limit_blas_threads
from ..cohort import Case, Cohort
from ..correspondence.frame import Frame
from ..correspondence.normalising import NormalisedCohort
from ..correspondence.preprocessing import require_cases
from ..errors import ShapePriorError
from ..geometry.alignment import align_shapes, align_to_mean
from ..geometry.surface import Surface
from ..io.limits import check_cohort_size
from ..priors.blend import learn_blend
from ..priors.gaussian import learn_pca
from ..priors.graph import learn_graph
from ..priors.hierarchical import learn_hierarchy
from ..priors.rbm import learn_rbm
from ..priors.significance import compute_tail_significance
from ..priors.ssc import learn_ssc
from ..progress import Progress, ignore_progress
from .model import Model
from .patients import PatientGroups, Patients, group_by_patient

MIN_TRAINING_CASES = 5  # In leave-one-out, the other four cases must span three dimensions.
_BYTES_PER_POINT, _BYTES_PER_CASE_POINT = 60_000, 250  # The blend's factors, and the graph's samples.


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """A valid `cohort`, its `groups` by patient, and its aligned `shapes` (M, N, d) in mm.

    `is_scaled` and `frame` say how they were aligned, as `scaled` and `frame` do in `Model`.
    """

    cohort: Cohort
    groups: PatientGroups
    shapes: Array
    is_scaled: bool
    frame: Frame | None

    @classmethod
    def from_cohort(
        cls,
        cohort: Cohort | NormalisedCohort | ArrayLike,
        cells: ArrayLike | None,
        patients: Patients | None,
        scale: bool,
    ) -> Self:
        """Validate, group and align `cohort`, and log its repeat scans. The arguments are as for `learn`."""
        source = _validate_cohort(cohort.cohort if isinstance(cohort, NormalisedCohort) else cohort, cells)
        groups = group_by_patient(source, patients)
        groups.log_repeats()
        if isinstance(cohort, NormalisedCohort):
            return cls(source, groups, cohort.shapes, scale, cohort.frame)
        return cls(source, groups, _align_cases(source.points, groups.first_of_organs, scale), scale, None)


@limit_blas_threads()
def learn(
    cohort: Cohort | NormalisedCohort | ArrayLike,
    cells: ArrayLike | None = None,
    *,
    patients: Patients | None = None,
    scale: bool = True,
    criterion: str = "loo",
    ssc: bool = False,
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> Model:
    """Learn every prior from `cohort`, or from an array of points (M, N, d) in mm, in any poses, and `cells` (K, d).

    `patients` identifies each case's patient, in order or by case name, so that each patient counts once. Where it is
    unknown, repeat scans are found by shape, and logged.

    `scale=False` keeps size as part of shape. `criterion` selects q* by leave-one-out ("loo") or by "aic". `ssc` adds
    sparse shape composition, which stores the training shapes in the model. `seed` seeds the RBM's training and the
    significance test. A cohort that was normalised by landmarks is not aligned again.
    """
    training = TrainingSet.from_cohort(cohort, cells, patients, scale)
    model = learn_point_priors(training, criterion=criterion, ssc=ssc, seed=seed, progress=progress)
    shapes, firsts, organs = training.shapes, training.groups.first_of_patients, training.groups.first_of_organs
    significance = compute_tail_significance(shapes[firsts], model.edges, seed=seed, progress=progress)
    points = None if training.frame else training.cohort.points[organs]
    hierarchy = learn_hierarchy(
        shapes[organs], points, model.cells, model.pca, model.blend, criterion=criterion, seed=seed, progress=progress
    )
    return replace(model, significance=significance, hierarchy=hierarchy)


def learn_point_priors(
    training: TrainingSet,
    *,
    criterion: str = "loo",
    ssc: bool = False,
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> Model:
    """Return the model of `training` with every `Model.prior`, but without `hierarchy` and `significance`.

    The other arguments are as for `learn`.
    """
    shapes, groups, cells = training.shapes, training.groups, training.cohort.cells
    # The other estimators hold cases out or assume that they are independent, so they get one scan of each organ.
    pca, distinct = learn_pca(shapes, weights=groups.weights), shapes[groups.first_of_organs]
    if Surface(pca.mean, cells).size < 0:
        cells = cells[:, ::-1].copy()
    return Model(
        cells,
        len(shapes),
        training.is_scaled,
        pca,
        learn_blend(pca, cells),
        learn_graph(distinct, cells, criterion=criterion, progress=progress),
        learn_rbm(distinct, seed=seed, progress=progress),
        learn_ssc(shapes) if ssc else None,
        frame=training.frame,
        patients=len(groups.first_of_patients),
        side=training.cohort.side,
        nominal_pixel_width=training.cohort.nominal_pixel_width,
    )


def estimate_learning_bytes(case_count: int, point_count: int) -> int:
    """Return an upper estimate of the memory that `learn` needs for `case_count` cases of `point_count` points."""
    return point_count * (_BYTES_PER_POINT + _BYTES_PER_CASE_POINT * case_count) + 32 * case_count**2


def _align_cases(points: Array, reference: Array, scale: bool) -> Array:
    """Return all `points` (M, N, d) aligned to the Procrustes mean of the cases at the indices `reference`."""
    shapes, repeats = np.empty_like(points), np.setdiff1d(np.arange(len(points)), reference)
    shapes[reference] = align_shapes(points[reference], scale=scale)
    mean = shapes[reference].mean(axis=0)
    for index in repeats:
        shapes[index] = align_to_mean(points[index], mean, scale=scale)
    return shapes


def _validate_cohort(source: Cohort | ArrayLike, cells: ArrayLike | None) -> Cohort:
    """Return `source` as a cohort with valid arrays. The cases of an array with `cells` are numbered from 1."""
    if isinstance(source, Cohort):
        require_cases(len(source.cases), MIN_TRAINING_CASES, source.failures)
        return Cohort(*_validate_arrays(source.points, source.cells), source.cases, side=source.side)
    points, cells = _validate_arrays(source, cells)
    return Cohort(points, cells, tuple(Case(f"case {index + 1}", 0.0) for index in range(len(points))))


def _validate_arrays(points: ArrayLike, cells: ArrayLike | None) -> tuple[Array, Array]:
    if cells is None:
        raise ShapePriorError("give a cohort, as from correspond or load_cohort, or else both points and cells")
    points, cells = to_numeric_array(points, "points"), to_numeric_array(cells, "cells")
    if points.ndim != 3 or points.shape[2] not in (2, 3):
        raise ShapePriorError(f"points must be of shape (cases, points, 2 or 3); got {points.shape}")
    case_count, point_count, d = points.shape
    require_cases(case_count, MIN_TRAINING_CASES)
    check_cohort_size(case_count, point_count)
    is_index_table = cells.shape[1:] == (d,) and cells.dtype.kind in "iu"
    if not is_index_table or not np.array_equal(np.unique(cells), range(point_count)):
        raise ShapePriorError(f"the cells must be rows of {d} indices, which use each of the {point_count} points")
    for number, shape in enumerate(points, 1):
        if not np.isfinite(shape).all() or not np.ptp(shape, axis=0).any():
            raise ShapePriorError(f"case {number}: its points are not finite, or all coincide")
    return points.astype(float), cells.astype(int)
