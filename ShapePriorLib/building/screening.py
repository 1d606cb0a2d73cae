"""Screening a cohort for defective inputs, such as mirrored or wrongly scaled masks, which would bias its model."""

from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..cohort import Case, Cohort
from ..fitting.fitting_model import FittingModel
from ..fitting.preprocessed_mask import NORMAL_WEIGHT
from ..geometry.alignment import align_shapes
from ..geometry.kernels import compute_principal_modes, compute_vector_modes
from ..geometry.point_cloud import OrientedPointCloud
from ..geometry.surface import Surface
from ..priors.gaussian import GaussianPrior, learn_pca
from ..progress import Progress, ignore_progress
from ..validation.agreement import SAMPLE_COUNT, SCHEDULE
from ..validation.diagnosis import InputDefect, diagnose_mask
from .point_order import PointOrderValidator

MIN_SCREENING_CASES = 5
REFERENCE_FRACTION, MAX_REFERENCE_CASES = 0.6, 60
# Ratios to the cohort's median, of the distance from the median shape or of the radius.
SUSPECT_SHAPE_RATIO, UNUSUAL_SHAPE_RATIO, SUSPECT_SIZE_RATIO = 1.35, 2.0, 1.4
KERNEL_SCALES = ((0.7, 0.04), (0.35, 0.02))  # Widths and standard deviations in organ radii, to augment a small PCA.
UNUSUAL_NOTE_PREFIX = "unusual, but kept: "


def screen(cohort: Cohort, *, progress: Progress = ignore_progress) -> Cohort:
    """Return `cohort` with its clearly defective cases, such as mirrored ones, moved to its failures.

    The cases furthest from the median shape or size are diagnosed as in `check`, with a small model of the most typical
    cases. Imported cases are also tested for a flipped point order. A case that is only unusual is kept, with a note.
    """
    case_count = len(cohort.cases)
    if case_count < MIN_SCREENING_CASES:
        return cohort
    shapes = align_shapes(cohort.points)
    radii = np.array([Surface(points, cohort.cells).equivalent_radius for points in cohort.points])
    median = Surface(np.median(shapes, axis=0), cohort.cells)
    distances = np.linalg.norm(shapes - median.points, axis=-1).mean(axis=1)
    # The lower bound keeps negligible differences among near-identical shapes from giving large ratios.
    distances /= max(np.median(distances), 0.02 * np.median(radii))
    size_ratios = np.exp(np.abs(np.log(radii / np.median(radii))))
    scores = np.maximum(distances / SUSPECT_SHAPE_RATIO, size_ratios / SUSPECT_SIZE_RATIO)
    reference, others = np.split(np.argsort(scores), [int(np.ceil(REFERENCE_FRACTION * case_count))])
    suspects = others[scores[others] > 1].tolist()
    if not suspects:
        return cohort
    stride = -(-len(reference) // MAX_REFERENCE_CASES)
    model = _learn_reference_model(cohort.points[reference[::stride]], cohort.cells)
    validator = PointOrderValidator(shapes, median)
    defects: dict[str, InputDefect] = {}
    notes: dict[str, str] = {}
    for done, index in enumerate(suspects):
        progress("Screening", done, len(suspects))
        name, surface = cohort.cases[index].name, Surface(cohort.points[index], cohort.cells)
        boundary = OrientedPointCloud.from_surface(surface, 2 * SAMPLE_COUNT, NORMAL_WEIGHT * radii[index])
        is_unusual = distances[index] > UNUSUAL_SHAPE_RATIO
        is_imported = cohort.cases[index].quality is None  # Otherwise the template determines the point order.
        if is_imported and (reason := validator.find_order_error(index)):
            defects[name], notes[name] = InputDefect("turned", reason, is_certain=True), reason
        elif defect := diagnose_mask(model, boundary, radii[index], None, cohort.nominal_pixel_width).defect:
            # Training labels are assumed complete, so a distant shape that a transform explains is certainly defective.
            is_certain = defect.is_certain or (defect.kind not in ("another organ", "") and is_unusual)
            defects[name], notes[name] = replace(defect, is_certain=is_certain), defect.reason
        elif is_unusual:
            notes[name] = f"its shape is {distances[index]:.1f} times as far from the rest as is typical"
    cases = tuple(_replace_note(case, notes[case.name]) if case.name in notes else case for case in cohort.cases)
    return replace(cohort, cases=cases).without(_select_rejected(defects, len(notes), case_count))


def _replace_note(case: Case, note: str) -> Case:
    """Return `case` with `note` in place of the note from any earlier screening."""
    kept = (existing for existing in case.notes if not existing.startswith(UNUSUAL_NOTE_PREFIX))
    return replace(case, notes=(*kept, UNUSUAL_NOTE_PREFIX + note))


def _select_rejected(defects: dict[str, InputDefect], noted_count: int, case_count: int) -> dict[str, str]:
    """Return the reasons by name of the cases to exclude. Mirrored cases are kept if the cohort mixes both sides."""
    # Mirroring is not always detected in a nearly symmetric organ, so unusual cases without a defect count too.
    is_mixed = noted_count - sum(defect.kind != "mirrored" for defect in defects.values()) > max(3, case_count / 4)
    certain = {name: defect for name, defect in defects.items() if defect.is_certain}
    return {name: defect.reason for name, defect in certain.items() if not (is_mixed and defect.kind == "mirrored")}


def _learn_reference_model(points: Array, cells: Array) -> FittingModel:
    """Return a low-rank Gaussian model of `points` (M, N, d), which suffices for a stiff fit and is quick to learn."""
    pca, rank = learn_pca(align_shapes(points)), SCHEDULE[-1].mode_count
    mean = Surface(pca.mean, cells)
    kernel_modes = compute_vector_modes(mean, KERNEL_SCALES, rank).astype(float)
    prior = GaussianPrior(pca.mean, compute_principal_modes(np.concatenate([pca.modes, kernel_modes]), rank))
    return FittingModel.from_gaussian(prior, cells)
