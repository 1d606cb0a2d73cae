"""The second paper's segmentation test: 156 training and 30 test radiographs, unchanged and locally warped.

python -m Benchmarks.radiographs [right-lung left-lung hippocampus]

Models are cached under `build/`. Delete them to train again.
"""

import sys
from dataclasses import replace
from time import process_time

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

import ShapePriorLib as sp
from ShapePriorLib.geometry.grid import Volume, compute_dice
from ShapePriorLib.geometry.rasterising import rasterise_surface
from ShapePriorLib.geometry.surface import build_averaging_matrix
from ShapePriorLib.io.images.scans import read_scan
from ShapePriorLib.networks.appearance.search import AppearanceEvidence
from ShapePriorLib.pipelines.segment.appearance_route import ITERATIONS_PER_LEVEL, generate_initial_fits
from Training import data

from .measures import print_table

TEST_COUNT = 30
SMOOTHING_ITERATIONS = 150  # Per unit of spacing: the best setting on the training cases.
WARP_AMPLITUDE, WARP_WIDTH = 0.3, 0.5  # the largest displacement and its Gaussian width, in lung radii


def shuffle_files(organ):
    """Return the label files with the test cases first. Settings were chosen on the other cases."""
    files = data.list_label_files(organ)
    return [files[index] for index in np.random.default_rng(0).permutation(len(files))]


def load_or_train_model(organ):
    """Return a model trained without the test cases, and the test scans with their masks."""
    files, label = shuffle_files(organ), data.ORGANS[organ][1]
    path, start = data.CACHE_DIRECTORY / f"{organ}-appearance.shapeprior", process_time()
    if not path.exists():
        data.CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        sp.build(files[TEST_COUNT:], label, images=files[0].parents[1] / "images", ssc=True).save(path)
        print(f"Built from {len(files) - TEST_COUNT} cases in {process_time() - start:.0f} s of CPU time: {path}")
    cases = [
        (read_scan(file.parents[1] / "images" / file.name), sitk.GetArrayFromImage(sitk.ReadImage(file)).squeeze())
        for file in files[:TEST_COUNT]
    ]
    return sp.load(path), [(scan, np.isin(labels, label)) for scan, labels in cases]


def warp_case(scan: Volume, truth, rng):
    """Return `scan` and `truth` with the area around a random boundary point displaced in a random direction."""
    radius, indices = np.sqrt(truth.sum() / np.pi), np.indices(truth.shape)
    centre, angle = rng.choice(np.argwhere(truth & ~ndimage.binary_erosion(truth))), rng.uniform(0, 2 * np.pi)
    falloff = np.exp(-np.sum((indices - centre[:, None, None]) ** 2, axis=0) / (2 * (WARP_WIDTH * radius) ** 2))
    source = indices + WARP_AMPLITUDE * radius * falloff * np.array([np.cos(angle), np.sin(angle)])[:, None, None]
    image, mask = (ndimage.map_coordinates(1.0 * v, source, order=1, mode="nearest") for v in (scan.voxels, truth))
    return Volume(image, scan.grid), mask > 0.5


def segment_or_empty(model: sp.Model, scan: Volume, prior):
    """Return the segmented mask, or an empty mask (Dice 0) if the scan is refused."""
    try:
        return sitk.GetArrayFromImage(model.segment(scan, prior).mask)
    except sp.ShapePriorError:
        return np.zeros(scan.grid.shape, bool)


def get_mean_pose(model: sp.Model, scan: Volume):
    assert model.appearance
    return next(generate_initial_fits(model.get_fitting_model(), model.appearance, scan.grid))


def search_without_prior(model: sp.Model, scan: Volume):
    """Run the image search with no prior, smoothing each step along the contour as an active contour does."""
    fit, smoothing = get_mean_pose(model, scan), build_averaging_matrix(model.cells, len(model.mean))
    assert model.appearance
    for level in model.appearance.levels:
        search = AppearanceEvidence.from_level(fit.surface, scan, level, model.appearance.codes)
        for _ in range(ITERATIONS_PER_LEVEL):
            matches = search(fit, 0)
            displacements = (
                matches.weight[:, None] * np.c_[matches.offset[:, None] * matches.normal, np.ones(len(matches.offset))]
            )
            for _ in range(round(SMOOTHING_ITERATIONS * level.spacing)):
                displacements = (displacements + smoothing @ displacements) / 2
            moved = fit.surface.points + displacements[:, :-1] / (displacements[:, -1:] + 1e-12)
            fit = replace(fit, shape=fit.pose.invert()(moved))
    return fit.surface


def score_masks(masks, cases):
    return np.array([compute_dice(mask, truth) for mask, (_, truth) in zip(masks, cases, strict=True)])


def score_surfaces(surfaces, cases):
    return score_masks(
        [rasterise_surface(surface, scan.grid) for surface, (scan, _) in zip(surfaces, cases, strict=True)], cases
    )


def format_row(name, dice):
    return [name, f"{dice.mean():.3f} ± {dice.std():.3f}", f"{np.median(dice):.3f}", f"{dice.min():.3f}"]


def compare_priors(model: sp.Model, cases):
    """Print the Dice for each prior, and its gain over the search with no prior, with the standard error."""
    baseline_surfaces = [search_without_prior(model, scan) for scan, _ in cases]
    baseline_dice = score_surfaces(baseline_surfaces, cases)
    rows = [
        [
            *format_row("mean pose", score_surfaces([get_mean_pose(model, scan).surface for scan, _ in cases], cases)),
            "",
            "",
            "",
        ]
    ]
    rows.append([*format_row("no prior", baseline_dice), "", "", ""])
    for prior in model.prior_names:
        start = process_time()
        dice = score_masks([segment_or_empty(model, scan, prior) for scan, _ in cases], cases)
        seconds = (process_time() - start) / len(cases)
        gain = 100 * (dice - baseline_dice)
        error = gain.std(ddof=1) / np.sqrt(len(gain))
        rows.append(
            [*format_row(prior, dice), f"{gain.mean():+.1f} ± {error:.1f}", np.sum(dice == 0), f"{seconds:.2f}"]
        )
    print_table(["Prior", "Dice", "Median", "Worst", "Points gained", "Refused", "CPU seconds"], rows)


def compare_sources(model: sp.Model, cases, files):
    """Print the Dice for each source data set. The two have different annotators and protocols."""
    dice = score_masks([segment_or_empty(model, scan, "auto") for scan, _ in cases], cases)
    sets = {"Montgomery": "MCU", "Shenzhen": "CHN"}
    groups = {name: dice[[file.name.startswith(prefix) for file in files]] for name, prefix in sets.items()}
    print_table(
        ["Set", "Dice", "Median", "Worst"],
        [format_row(f"{name}, {len(group)} cases", group) for name, group in groups.items()],
    )


def count_refusals(model: sp.Model, cases):
    rng = np.random.default_rng(0)
    corruptions = {
        "inverted": lambda grey: 255 - grey,
        "upside down": lambda grey: grey[::-1],
        "on its side": np.rot90,
        "noise": lambda grey: rng.random(grey.shape),
    }
    counts = [
        sum(not segment_or_empty(model, Volume(corrupt(scan.voxels), scan.grid), "auto").any() for scan, _ in cases)
        for corrupt in corruptions.values()
    ]
    print_table(["Image", *corruptions], [[f"Refused, of {len(cases)}", *counts]])


def main(organs):
    for organ in organs:
        print(organ)
        model, cases = load_or_train_model(organ)
        compare_priors(model, cases)
        if model.dimension == 2:
            compare_sources(model, cases, shuffle_files(organ)[:TEST_COUNT])
            print(f"{organ}, partly bent")
            rng = np.random.default_rng(0)
            compare_priors(model, [warp_case(scan, truth, rng) for scan, truth in cases])
            count_refusals(model, cases)


if __name__ == "__main__":
    main(sys.argv[1:] or ["right-lung", "left-lung", "hippocampus"])
