"""Segmenting by a deformable model that alternates image search with the prior, starting from the mean pose."""

from collections.abc import Iterator

import numpy as np

from ...arrays import Array
from ...fitting.evidence.clicks import NO_CLICKS, Clicks, steer_fit
from ...fitting.fitting_model import FittingModel
from ...fitting.loop import Fit, Stage, fit_prior
from ...fitting.refusal import RefusalError
from ...geometry.grid import Grid, Region, Volume
from ...geometry.rasterising import rasterise_surface
from ...networks.appearance.search import OFFSETS, Appearance, AppearanceEvidence, measure_field_of_view
from ...progress import Progress, ignore_progress
from ...results.result import WarmStart
from .detection import Detection

ITERATIONS_PER_LEVEL, MODE_COUNT = 4, 400
NOISE_STD = 2.0  # Of a confident match, in units of the level's spacing.
MIN_SUPPORT, RELIABLE_SUPPORT = 0.8, 0.92  # Below the first the image is refused; below the second, fitting restarts.
RESTART_OFFSET = 0.8  # Organ radii.
MIN_VISIBLE_FRACTION = 0.5


def detect_by_appearance(
    model: FittingModel, appearance: Appearance, name: str, scan: Volume, clicks: Clicks, progress: Progress
) -> Detection:
    """Return the organ of `model` in the `scan` called `name`, found by its `appearance`, or raise `RefusalError`."""
    # Fit from each initial pose until the image supports a fit well.
    best, support = None, np.zeros(1)
    for start in generate_initial_fits(model, appearance, scan.grid):
        fit, fit_support = fit_to_image(model, appearance, scan, start, progress, clicks)
        if fit_support.mean() > support.mean():
            best, support = fit, fit_support
        if support.mean() >= RELIABLE_SUPPORT:
            break
    coverage = f"image supports only {support.mean():.0%} of the outline"
    if best is None or support.mean() < MIN_SUPPORT:
        advice = "check that it is upright, not inverted, and like the model's training images"
        raise RefusalError(name, f"the organ was not found (the {coverage}); {advice}")
    notes = (f"The {coverage}; check it.",) if support.mean() < RELIABLE_SUPPORT else ()
    box = scan.grid.find_enclosing_box(best.surface.points)
    organ = Region(box, rasterise_surface(best.surface, scan.grid.crop(box)))
    return Detection(organ, WarmStart(best), support, None, notes)


def generate_initial_fits(model: FittingModel, appearance: Appearance, grid: Grid) -> Iterator[Fit]:
    """Yield `model`'s mean at the position on `grid` that `appearance` expects, then shifted along each axis."""
    low, extent, field_size = measure_field_of_view(grid)
    centre, framed_scale = low + appearance.centre * extent, appearance.share * field_size / model.radius
    # Without real spacing, only the field of view indicates size. With it, scale 1 is right for any field of view.
    scales = [framed_scale, 1.0] if 0.15 < abs(np.log(framed_scale)) < 1.5 else [framed_scale]
    axes = np.eye(grid.dimension)
    for direction in (0 * axes[0], *axes, *-axes):
        for scale in scales:
            yield model.create_initial_fit(centre + RESTART_OFFSET * scale * model.radius * direction, scale)


def fit_to_image(
    model: FittingModel,
    appearance: Appearance,
    scan: Volume,
    fit: Fit,
    progress: Progress = ignore_progress,
    clicks: Clicks = NO_CLICKS,
) -> tuple[Fit, Array]:
    """Return `fit` after searching `scan` at each level of `appearance`, and its support (N,) from 0 to 1.

    `clicks` steer the fit at each level.
    """
    evidence = []
    for index, level in enumerate(appearance.levels):
        progress("Segmenting", index, len(appearance.levels))
        if scan.grid.contains_points(fit.surface.points).mean() < MIN_VISIBLE_FRACTION:
            return fit, np.zeros(len(fit.shape))
        evidence.append(AppearanceEvidence.from_level(fit.surface, scan, level, appearance.codes))
        stage = Stage(float(OFFSETS[-1]) * level.spacing, NOISE_STD * level.spacing, MODE_COUNT)
        fit = fit_prior(model.prior, evidence[-1], fit, [stage] * ITERATIONS_PER_LEVEL)
        _, fit = steer_fit(model.prior, evidence[-1], fit, clicks, [stage] * ITERATIONS_PER_LEVEL)
    progress("Segmenting", len(evidence), len(evidence))
    return fit, np.mean([level.compute_support(fit.surface) for level in evidence], axis=0)
