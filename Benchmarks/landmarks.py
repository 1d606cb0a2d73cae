"""The effect of normalising by automatic landmarks on a liver model, on the 15 CTs with 13 labelled organs.

python -m Benchmarks.landmarks
"""

import numpy as np
import SimpleITK as sitk

import ShapePriorLib as sp
from ShapePriorLib.correspondence.landmarks import compute_structure_centres
from ShapePriorLib.fitting.warped_prior import warp_model_to_patient
from ShapePriorLib.geometry.alignment import align_to_mean
from ShapePriorLib.geometry.grid import compute_dice
from ShapePriorLib.geometry.kernels import compute_principal_modes
from ShapePriorLib.io.cases.discovery import find_cases
from ShapePriorLib.io.images.segment import Segment
from ShapePriorLib.io.tables.landmarks import Landmarks
from ShapePriorLib.priors.gaussian import GaussianPrior
from ShapePriorLib.synthetic import add_gap, add_leak
from Training import data

from .measures import print_table

LIVER_LABEL, FOLD_COUNT = 6, 5


def compute_landmarks(segment: Segment):
    centres = compute_structure_centres(segment)
    return Landmarks(segment.name, tuple(centres), np.array(list(centres.values())))


def score_case(model: sp.Model, segment: Segment, landmarks, truth):
    """Return the errors (mm) of the mean and of the PCA reconstruction, and the Dice after refining three masks."""
    fitting_model = warp_model_to_patient(model.get_fitting_model("pca"), model.frame, segment, landmarks)
    mean, modes = fitting_model.mean.points, fitting_model.prior.basis.modes
    pca = GaussianPrior(mean, compute_principal_modes(modes, len(modes)))
    shape, intact = align_to_mean(truth, mean), segment.source.image == LIVER_LABEL
    errors = [
        np.linalg.norm(estimate - shape, axis=1).mean() for estimate in (mean, pca.shape(pca.compute_scores(shape)))
    ]
    masks = [intact, add_leak(intact), add_gap(intact)]
    return errors + [
        compute_image_dice(model.refine(mask, landmarks=landmarks, accept="likely").mask, intact) for mask in masks
    ]


def compute_image_dice(a, b):
    return compute_dice(sitk.GetArrayFromImage(a), sitk.GetArrayFromImage(b))


def format_mean_q(model: sp.Model):
    is_posterior = model.mean[:, 1] > np.median(model.mean[:, 1])
    return f"{model.point_q[~is_posterior].mean():.3f}, {model.point_q[is_posterior].mean():.3f}"


def main():
    cases = find_cases(data.DATA_DIRECTORY / "abdomen-ct" / "labels", LIVER_LABEL)
    segments = {case.name: case.read_segment(LIVER_LABEL) for case in cases}
    landmarks_by_case = {name: compute_landmarks(segment) for name, segment in segments.items()}
    full = sp.normalise(sp.correspond(cases, LIVER_LABEL), landmarks_by_case)
    cohort, counts = full.cohort, [len(landmarks.labels) for landmarks in landmarks_by_case.values()]
    print(f"{len(cohort.cases)} cases, with {min(counts)} to {max(counts)} landmarks; left out: {cohort.failures}")
    plain, normalised = [], []
    for fold in range(FOLD_COUNT):
        held_out = cohort.names[fold::FOLD_COUNT]
        training = cohort.without(dict.fromkeys(held_out, "held out"))
        models = sp.learn(training), sp.learn(sp.normalise(training, landmarks_by_case))
        for name, truth in zip(held_out, cohort.points[fold::FOLD_COUNT], strict=True):
            plain.append(score_case(models[0], segments[name], None, truth))
            normalised.append(score_case(models[1], segments[name], landmarks_by_case[name], truth))
    rows = [
        [name, *(f"{value:.3f}" for value in np.mean(results, axis=0)), format_mean_q(sp.learn(source))]
        for name, results, source in (("Procrustes", plain, cohort), ("landmarks", normalised, full))
    ]
    refined = [f"Dice, {kind} refined" for kind in ("intact", "leak", "gap")]
    print_table(["", "Mean's error, mm", "PCA's error, mm", *refined, "q* anterior, posterior"], rows)
    masks = [segments[name].source.image == LIVER_LABEL for name in cohort.names]
    for add_fault in add_leak, add_gap:
        dice = np.mean([compute_image_dice(add_fault(mask), mask) for mask in masks])
        print(f"Dice after {add_fault.__name__}, unrefined: {dice:.3f}")


if __name__ == "__main__":
    main()
