"""The figures of a report: modes, quality curves, group differences and single cases."""

import numpy as np
from PIL import Image

from ..analysis.evaluation import Evaluation
from ..analysis.groups import Comparison
from ..analysis.measures import compute_mode_fractions
from ..arrays import Array
from ..geometry.masks import get_length_unit
from ..geometry.surface import Surface, dot
from ..model.model import Model
from .colours import NEUTRAL_COLOUR, SERIES_COLOURS, ColourScale, fit_diverging_scale
from .drawing import VIEWS, Viewport, render_surface
from .layout import compose_grid, render_legend, stack_images
from .line_charts import Curve, render_line_chart

RESIDUAL_SCALE = ColourScale("Deviation from the model (SD)", 0, 4, (NEUTRAL_COLOUR, "#f6c667", "#e8702a", "#a5122b"))
_MODE_COUNT, _MODE_SD = 4, 2
_TILE_WIDTH, _FONT_SIZE = 320, 20


def plot_modes(model: Model) -> Image.Image:
    """Plot the first modes of `model` at both extremes, coloured by the normal displacement."""
    mean, scores = model.surface, (-_MODE_SD, _MODE_SD)
    shapes = model.mean + np.multiply.outer(scores, model.pca.modes[:_MODE_COUNT])
    offsets = dot(shapes - model.mean, mean.normals)
    unit = get_length_unit(model.nominal_pixel_width)
    scale = fit_diverging_scale(f"{unit} outside the mean", np.percentile(np.abs(offsets), [99]))
    (viewport,) = Viewport.from_points(shapes, ["anterior"], _TILE_WIDTH)
    rows = {
        f"{score:+} SD": [
            render_surface(mean.with_points(shape), values, scale, viewport)
            for shape, values in zip(shapes[row], offsets[row], strict=True)
        ]
        for row, score in enumerate(scores)
    }
    fractions = compute_mode_fractions(model.pca)[:_MODE_COUNT]
    titles = [f"Mode {number} ({fraction:.0%})" for number, fraction in enumerate(fractions, 1)]
    return stack_images([compose_grid(rows, titles, _FONT_SIZE), render_legend(scale, _FONT_SIZE)], _FONT_SIZE)


def plot_compactness(fractions: Array) -> Image.Image:
    """Plot the cumulative explained variance `fractions` (K,) against the number of modes."""
    percentages = 100 * np.r_[0, fractions]
    curve = Curve("", SERIES_COLOURS[0], np.arange(len(percentages)), percentages, np.zeros_like(percentages))
    return render_line_chart([curve], "Compactness", ("Modes", "% of the variance"), _FONT_SIZE)


def plot_evaluation(evaluation: Evaluation) -> Image.Image:
    """Plot the compactness of `evaluation`, then each measure against cohort size, with standard errors."""
    colours = dict(zip(sorted({score.prior for score in evaluation.scores}), SERIES_COLOURS, strict=False))
    charts = [plot_compactness(evaluation.compactness)]
    for measure, unit in evaluation.measures.items():
        curves = [Curve(prior, colours[prior], *arrays) for prior, arrays in evaluation.curves(measure).items()]
        title = "Compactness by cohort size" if measure == "compactness" else measure.capitalize()
        charts.append(render_line_chart(curves, title, ("Cases learned from", unit), _FONT_SIZE))
    return stack_images([stack_images(row, 0, horizontal=True) for row in (charts[:3], charts[3:])], _FONT_SIZE)


def plot_difference(comparison: Comparison) -> Image.Image:
    """Plot the mean difference of `comparison` from each side, and below it the significant part alone."""
    surface, difference = comparison.surface, comparison.difference
    direction = "outward" if comparison.variable else "second group outside the first"
    scale = fit_diverging_scale(f"{comparison.unit}, {direction}", difference)
    rows = {"Mean difference": difference, "Where significant": np.where(comparison.significant, difference, np.nan)}
    grid = _render_views(surface, rows, scale, list(VIEWS))
    return stack_images([grid, render_legend(scale, _FONT_SIZE)], _FONT_SIZE)


def plot_residuals(surface: Surface, residuals: Array) -> Image.Image:
    """Plot `surface` coloured by `residuals` (N,), in standard deviations.

    A 3D surface is shown in the anterior view, and in the other view that shows the largest residuals.
    """
    views = ["anterior"]
    if surface.dimension == 3:
        facing = {view: surface.normals @ np.cross(*VIEWS[view]) for view in VIEWS if view not in views}
        views.append(max(facing, key=lambda view: facing[view].clip(0) @ (surface.areas * residuals**3)))
    return _render_views(surface, {"": residuals}, RESIDUAL_SCALE, views)


def _render_views(surface: Surface, rows: dict[str, Array], scale: ColourScale, views: list[str]) -> Image.Image:
    """Return a grid with a row for each of the titled values (N,) in `rows`. A contour has one untitled view."""
    titles = [view.capitalize() for view in views] if surface.dimension == 3 else [""]
    viewports = Viewport.from_points(surface.points, views[: len(titles)], _TILE_WIDTH)
    tiles = {
        title: [render_surface(surface, values, scale, viewport) for viewport in viewports]
        for title, values in rows.items()
    }
    return compose_grid(tiles, titles, _FONT_SIZE)
