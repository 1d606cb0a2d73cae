"""The hierarchical priors on held-out livers: completion by each prior, and the ablation of q* against q = 1.

python -m Benchmarks.priors.fitting [completion] [tails] [small]
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from time import process_time

import numpy as np
from scipy.spatial import KDTree

from ShapePriorLib.arrays import Array
from ShapePriorLib.fitting.evidence.boundary import BoundaryEvidence
from ShapePriorLib.fitting.fitting_model import FittingModel
from ShapePriorLib.fitting.free_form import fit_free_form
from ShapePriorLib.fitting.preprocessed_mask import PreprocessedMask
from ShapePriorLib.geometry.alignment import align_shapes
from ShapePriorLib.geometry.grid import Region, Volume, compute_dice
from ShapePriorLib.geometry.point_cloud import OrientedPointCloud
from ShapePriorLib.geometry.rasterising import rasterise_surface
from ShapePriorLib.geometry.remeshing import subdivide_surface
from ShapePriorLib.geometry.surface import Surface, build_incidence_matrix, dot
from ShapePriorLib.io.cases.labels import read_segment
from ShapePriorLib.pipelines.complete.prior_route import fit_to_slices
from ShapePriorLib.pipelines.complete.slice_fit import FINE_SCHEDULE
from ShapePriorLib.pipelines.refine.mask_fit import fit_to_mask, run_coarse_fits
from ShapePriorLib.priors.blend import learn_blend
from ShapePriorLib.priors.gaussian import learn_pca
from ShapePriorLib.priors.hierarchical import HierarchicalPrior, assemble_priors, learn_hierarchy
from ShapePriorLib.priors.residual import ResidualGraph, compute_held_out_residuals, fit_residual_terms
from Training import data

from ..measures import print_table, run_parts
from ..yardstick import partial_masks
from ..yardstick.cases import Case

ORGAN = "all-livers"
TEST_FOLDS = 2, 3  # Folds 0 and 1 chose the design.
SPACING_MM, MARGIN_MM = 2.5, 60
PAINTINGS = {
    "Three slices": partial_masks.paint_three_slices,
    "Cross": partial_masks.paint_orthogonal_slices,
    "60% from one end": partial_masks.paint_from_one_end,
}
WRONG_FRACTION, WRONG_PATCH_COUNT, WRONG_OFFSET_MM = 0.05, 5, (4, 15)


def list_patients(*folds: int) -> Array:
    """Return the index in the cohort of the first case of each patient in `folds`."""
    first = np.unique(data.get_patient_ids(data.load_cohort(ORGAN).names), return_index=True)[1]
    return first[np.isin(np.random.default_rng(0).permutation(len(first)) % data.FOLD_COUNT, folds)]


@cache
def read_liver(index: int) -> tuple[Volume, float]:
    """Return the resampled mask of case `index`, and the fraction of it that is labelled as tumour."""
    path = next(data.DATA_DIRECTORY.glob(f"{data.load_cohort(ORGAN).names[index]}.*"))
    segment = read_segment(path, [1, 2])
    mask = segment.organ.to_volume(segment.grid).reorient_to_lps()
    coarse = mask.resample_to(mask.grid.make_isotropic(SPACING_MM, MARGIN_MM))
    return Volume(coarse.voxels > 0.5, coarse.grid), 1 - read_segment(
        path, 1
    ).organ.voxel_count / segment.organ.voxel_count


@cache
def learn_fold(fold: int, patient_count: int | None = None) -> tuple[Array, dict[str, FittingModel]]:
    """Return the aligned shapes of `patient_count` or all patients outside `fold`, and their models by name."""
    cohort = data.load_cohort(ORGAN)
    indices = np.random.default_rng(fold).permutation(list_patients(*set(range(data.FOLD_COUNT)) - {fold}))
    points = cohort.points[indices[:patient_count]]
    shapes = align_shapes(points)
    pca = learn_pca(shapes)
    blend, mean = learn_blend(pca, cohort.cells), Surface(pca.mean, cohort.cells)
    priors = assemble_priors(learn_hierarchy(shapes, points, cohort.cells, pca, blend), pca, blend)
    priors["Gaussian"] = HierarchicalPrior.from_gaussian(blend, mean)
    return shapes, {
        name: FittingModel(mean, prior, priors["auto"] if name == "pca" else prior) for name, prior in priors.items()
    }


def score_completions(model: FittingModel, index: int) -> Iterator[float]:
    """Yield the Dice of the surface that `model` fits to each painting of case `index`, with the paint kept."""
    truth = read_liver(index)[0]
    case = Case("", truth.to_image(), None, truth.voxels, [])
    for paint in PAINTINGS.values():
        segment = read_segment(Volume(paint(case, np.random.default_rng(index)), truth.grid).to_image())
        fitted = fit_to_slices(model, segment, None)
        surface = fit_free_form(model.prior.residual, fitted.evidence, fitted.fit, FINE_SCHEDULE[-1].search_radius)
        mask = rasterise_surface(surface, truth.grid)
        for axis, number in fitted.finished_planes:
            np.moveaxis(mask, axis, 0)[number] = np.moveaxis(truth.voxels, axis, 0)[number]
        yield compute_dice(mask, truth.voxels)


def format_mean(values: Array, spec: str) -> str:
    """Return the mean of `values` (M,) in the format `spec`, with its standard error."""
    return f"{values.mean():{spec}} ± {values.std(ddof=1) / np.sqrt(len(values)):{spec.lstrip('+')}}"


def compare_priors(names: list[str], folds: tuple[int, ...], patient_count: int | None = None) -> None:
    """Print the Dice of each prior in `names`, and its difference from the first, on the patients of `folds`."""
    scores: dict[str, list[list[float]]] = {name: [] for name in names}
    seconds = dict.fromkeys(names, 0.0)
    for fold in folds:
        models = learn_fold(fold, patient_count)[1]
        for index in list_patients(fold):
            read_liver(index)
            for name in names:
                start = process_time()
                scores[name].append(list(score_completions(models[name], index)))
                seconds[name] += process_time() - start
    baseline, rows = np.mean(scores[names[0]], axis=1), []
    for name, dice in scores.items():
        means, columns = np.mean(dice, axis=1), [f"{value:.4f}" for value in np.mean(dice, axis=0)]
        rows.append(
            [
                name,
                *columns,
                format_mean(means, ".4f"),
                format_mean(means - baseline, "+.4f"),
                f"{seconds[name] / np.size(dice):.2f}",
            ]
        )
    print_table([f"{len(baseline)} patients", *PAINTINGS, "Mean", f"Less {names[0]}", "CPU seconds"], rows)


def remove_tails(model: FittingModel, shapes: Array) -> FittingModel:
    """Return `model` with q = 1 in its scores and its residual graph, whose terms are refitted to `shapes`."""
    residuals = compute_held_out_residuals(shapes, model.mean).T
    differences = build_incidence_matrix(model.mean.edges, len(residuals)) @ residuals
    terms = (fit_residual_terms(rows[..., None], np.ones(len(rows)), model.radius) for rows in (residuals, differences))
    prior = replace(model.prior, score_q=1.0, residual=ResidualGraph(*terms))
    return FittingModel(model.mean, prior, prior)


def displace_patches(samples: OrientedPointCloud, rng: np.random.Generator) -> OrientedPointCloud:
    """Return `samples` with `WRONG_FRACTION` of them moved inward or outward, in patches."""
    points, size = samples.points.copy(), round(WRONG_FRACTION * len(samples.points) / WRONG_PATCH_COUNT)
    features = np.c_[samples.points, samples.normal_weight * samples.normals]
    for centre in rng.choice(len(points), WRONG_PATCH_COUNT, replace=False):
        patch = np.argsort(np.linalg.norm(features - features[centre], axis=1))[:size]
        points[patch] += rng.choice([-1, 1]) * rng.uniform(*WRONG_OFFSET_MM) * samples.normals[centre]
    return replace(samples, points=points)


def compute_fit_errors(models: list[FittingModel], index: int, is_wrong: bool) -> Iterator[float]:
    """Yield the mean distance (mm) from the boundary of case `index` to each model's fit, and to the last's modes."""
    truth = read_liver(index)[0]
    mask = PreprocessedMask(Region.from_mask(truth.voxels), truth.grid)
    samples = mask.samples
    if is_wrong:
        vars(mask)["samples"] = displace_patches(samples, np.random.default_rng(index))  # Replaces the cached value.
    fits = [fit_to_mask(m, BoundaryEvidence.from_inliers(mask), run_coarse_fits(m, mask)[1], None) for m in models]
    for surface in *(fit.surface for fit in fits), subdivide_surface(fits[-1].fit.surface):
        nearest = KDTree(surface.points).query(samples.points)[1]
        yield float(np.abs(dot(samples.points - surface.points[nearest], surface.normals[nearest])).mean())


def compare_tails() -> None:
    """Print the error of the default prior with q = 1 and with q*, when it is fitted to a whole boundary."""
    folds, names = range(data.FOLD_COUNT), data.load_cohort(ORGAN).names
    labelled = [index for index in list_patients(*folds) if names[index].startswith("liver/")]
    diseased = sorted(labelled, key=lambda index: read_liver(index)[1])[-len(labelled) // 5 :]
    tested = list_patients(*TEST_FOLDS)[::2]
    groups = {"Exact": (tested, False), "5% wrong": (tested, True), "Largest tumour fraction": (diseased, False)}
    errors: dict[str, list[list[float]]] = {title: [] for title in groups}
    for fold in folds:
        shapes, models = learn_fold(fold)
        pair = [remove_tails(models["auto"], shapes), models["auto"]]
        for title, (indices, is_wrong) in groups.items():
            errors[title] += [
                list(compute_fit_errors(pair, i, is_wrong)) for i in np.intersect1d(indices, list_patients(fold))
            ]
    rows = []
    for title, values in errors.items():
        gaussian, selected, modes = np.transpose(values)
        change = format_mean(100 * (selected - gaussian) / gaussian.mean(), "+.1f")
        rows.append([title, len(values), *(format_mean(error, ".3f") for error in (modes, gaussian, selected)), change])
    print_table(["Boundary", "Patients", "Modes alone (mm)", "q = 1 (mm)", "q* (mm)", "Change (%)"], rows)


def compare_small_cohorts() -> None:
    """Print the completion by priors that were learned from few patients."""
    for patient_count in 5, 20:
        print(f"Learned from {patient_count} patients")
        compare_priors(["Gaussian", "qexp", "auto"], TEST_FOLDS[:1], patient_count)


if __name__ == "__main__":
    run_parts(
        {
            "completion": lambda: compare_priors(["Gaussian", "qexp", "auto"], TEST_FOLDS),
            "tails": compare_tails,
            "small": compare_small_cohorts,
        }
    )
