"""Cohort splits, Dice and figures for the experiments on priors."""

from functools import cache

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from ShapePriorLib.geometry.alignment import align_shapes, align_to_mean
from ShapePriorLib.geometry.grid import Grid, compute_dice
from ShapePriorLib.geometry.rasterising import rasterise_surface
from ShapePriorLib.geometry.surface import Surface
from Training import data

IMAGE_DIRECTORY = data.REPOSITORY_ROOT / "docs" / "images"


def split_cohort(organ, training_count, test_count, seed=0):
    """Return aligned training shapes, test shapes aligned to their mean, and the cells, with one case per patient."""
    cohort = data.load_cohort(organ)
    points = cohort.points
    if organ == "liver":
        points = points[np.unique(data.get_patient_ids(cohort.names), return_index=True)[1]]
    points = np.random.default_rng(seed).permutation(points)
    shapes = align_shapes(points[test_count : test_count + training_count])
    return shapes, np.array([align_to_mean(shape, shapes.mean(axis=0)) for shape in points[:test_count]]), cohort.cells


def compute_shape_dice(truth: Surface, points):
    """Return the Dice between the surface `truth` and the surface with the same cells through `points`."""
    grid, inside = _rasterise_reference(truth)
    return compute_dice(inside, rasterise_surface(truth.with_points(points), grid))


@cache
def _rasterise_reference(truth: Surface):
    size = np.ptp(truth.points, axis=0).max()
    grid = Grid.from_bounds(truth.points, size / (400 if truth.dimension == 2 else 50), size / 4)
    return grid, rasterise_surface(truth, grid)


def create_figure(rows, columns, size, **options):
    figure = Figure(figsize=size, dpi=110, layout="constrained")
    axes = figure.subplots(rows, columns, **options)
    for panel in figure.axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def save_palette_image(image, path):
    """Save the pillow `image` with 256 colours, which keeps the repository small."""
    path.parent.mkdir(parents=True, exist_ok=True)
    image.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=1, dither=Image.Dither.NONE).save(path, optimize=True)


def save_paper_figure(figure, name, directory=IMAGE_DIRECTORY):
    directory.mkdir(parents=True, exist_ok=True)
    figure.savefig(directory / f"paper-{name}.png", facecolor="white")
