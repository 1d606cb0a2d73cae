"""Line charts with error bars and a linear scale on both axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from PIL import Image, ImageDraw

from ..arrays import Array
from .colours import compute_ticks, format_ticks
from .drawing import SUPERSAMPLING
from .layout import MUTED_COLOUR, draw_text, render_text, stack_images

_GRID_COLOUR = "#e3e5e8"


@dataclass(frozen=True, eq=False)
class Curve:
    """The values `y` (K,) at the counts `x` (K,), with the half-lengths `errors` (K,) of their error bars."""

    name: str
    colour: str
    x: Array
    y: Array
    errors: Array


def render_line_chart(curves: Sequence[Curve], title: str, axis_titles: tuple[str, str], font_size: int) -> Image.Image:
    """Return a chart of `curves`, about 25 times `font_size` pixels wide. Non-finite values are omitted."""
    unit = SUPERSAMPLING * font_size
    image = Image.new("RGB", (24 * unit, 15 * unit), "white")
    canvas, left, right, top, bottom = ImageDraw.Draw(image), 3 * unit, 22.5 * unit, 2 * unit, 13 * unit
    tables = [np.c_[curve.x, curve.y, np.nan_to_num(curve.errors)][np.isfinite(curve.y)] for curve in curves]
    x, y, errors = np.vstack(tables).T if any(map(len, tables)) else np.zeros((3, 1))
    x_ticks, y_ticks = compute_ticks(0, x.max(), min_step=1), compute_ticks(min(y - errors), max(y + errors))

    def project_values(x: Array, y: Array) -> Array:
        return np.c_[np.interp(x, x_ticks[[0, -1]], (left, right)), np.interp(y, y_ticks[[0, -1]], (bottom, top))]

    for row, label in zip(project_values(y_ticks, y_ticks)[:, 1], format_ticks(y_ticks), strict=True):
        canvas.line((left, row, right, row), _GRID_COLOUR, SUPERSAMPLING)
        draw_text(image, (left - unit / 3, row), label, unit, "rm", MUTED_COLOUR)
    for column, label in zip(project_values(x_ticks, x_ticks)[:, 0], format_ticks(x_ticks), strict=True):
        draw_text(image, (column, bottom + unit / 3), label, unit, "ma", MUTED_COLOUR)
    for index, (curve, table) in enumerate(zip(curves, tables, strict=True)):
        points, lows, highs = (project_values(table[:, 0], table[:, 1] + sign * table[:, 2]) for sign in (0, -1, 1))
        for start, end in pairwise(points):
            canvas.line([*start, *end], curve.colour, unit // 8)
        for point, low, high in zip(points, lows, highs, strict=True):
            canvas.line([*low, *high], curve.colour, unit // 12)
            canvas.ellipse([*(point - unit / 6), *(point + unit / 6)], curve.colour)
        draw_text(image, (left + 4 * unit * index, 0), curve.name, unit, "la", curve.colour)

    chart = image.reduce(SUPERSAMPLING)
    x_title = render_text(axis_titles[0], chart.width, font_size, MUTED_COLOUR)
    column = stack_images([render_text(title, chart.width, round(1.2 * font_size)), chart, x_title], 0)
    y_title = render_text(axis_titles[1], 20 * font_size, font_size, MUTED_COLOUR).rotate(90, expand=True)
    return stack_images([y_title, column], 0, horizontal=True)
