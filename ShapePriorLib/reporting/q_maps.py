"""A model's q* maps: their values, their one colour scale, and their figure, after Figure 5 of the first paper."""

from typing import Literal

import numpy as np
from PIL import Image, ImageOps

from ..arrays import Array
from ..errors import ShapePriorError
from ..model.model import Model
from .colours import ColourScale, fit_colour_scale
from .drawing import VIEWS, Viewport, get_direction_letter, render_edges, render_surface
from .layout import MUTED_COLOUR, compose_grid, draw_text, render_legend, render_text, stack_images

type MapKind = Literal["significant", "raw", "shrunk"]

MIN_Q_LIMIT = 1.1  # A narrower colour scale would exaggerate negligible differences.
PRINT_WIDTH = 2400  # In pixels: about 200 mm at 300 dpi.
_FIGURE_VIEWS = ["anterior", "posterior", "superior", "inferior"]
_TITLES = {"significant": "q* where significant", "raw": "Raw q*", "shrunk": "Shrunk q*"}
_SIGNIFICANT_NOTE = (
    "Colour marks where a few cases lie far from the rest, by more than chance explains (family-wise 5%). Disease and "
    "labelling errors look alike, so review those cases. In grey regions q* may be sampling noise."
)
_RAW_NOTE = "A q* above 1 means that a few cases lie far from the rest. Unless significant, it may be sampling noise."
_SHRUNK_NOTE = "q* pooled with its neighbours, as fitting uses it. Its pattern may still be sampling noise."
_UNTESTED_NOTE = "This model predates the significance test, so any pattern may be sampling noise. Build it again."


def resolve_map_kind(model: Model, kind: MapKind) -> MapKind:
    """Return `kind`, or "raw" in place of "significant" if the tails of `model` were not tested."""
    return "raw" if kind == "significant" and model.significance is None else kind


def get_q_values(model: Model, kind: MapKind) -> tuple[Array, Array]:
    """Return q* of the points (N,) and the edges (E,) of `model`. For "significant", the others are NaN."""
    match resolve_map_kind(model, kind):
        case "significant":
            point_q = np.where(model.significant_points, model.point_q, np.nan)
            return point_q, np.where(model.significant_edges, model.edge_q, np.nan)
        case "raw":
            return model.point_q, model.edge_q
        case "shrunk":
            return model.qexp.point_q_shrunk, model.qexp.edge_q_shrunk
    raise ShapePriorError(f"kind must be one of {', '.join(_TITLES)}; got {kind!r}")


def fit_q_scale(model: Model, kind: MapKind) -> ColourScale:
    """Return the scale titled for `kind`. Its range is the same for all q* maps of `model`, and clips none."""
    max_q = max(MIN_Q_LIMIT, float(model.point_q.max()), float(model.edge_q.max()))
    return fit_colour_scale(_TITLES[resolve_map_kind(model, kind)], 1, max_q)


def describe_q_map(model: Model, kind: MapKind) -> str:
    """Return how to read the map of `model` of this `kind`."""
    if model.significance is None:
        return _UNTESTED_NOTE
    if kind != "significant":
        return _RAW_NOTE if kind == "raw" else _SHRUNK_NOTE
    points, edges = model.significant_points, model.significant_edges
    if not points.any() and not edges.any():
        return "No point or edge is significant: no case lies farther out than chance explains (family-wise 5%)."
    counts = f"{points.sum():,} of {len(points):,} points and {edges.sum():,} of {len(edges):,} edges are significant."
    return f"{counts} {_SIGNIFICANT_NOTE}"


def plot_q_maps(model: Model, kind: MapKind = "significant", width: int = PRINT_WIDTH) -> Image.Image:
    """Plot q* of the points and edges of `model` on its mean shape, in a figure about `width` pixels wide.

    A 3D model is shown in anterior, posterior, superior and inferior views.
    """
    surface, (point_q, edge_q), scale = model.surface, get_q_values(model, kind), fit_q_scale(model, kind)
    views, font_size = _FIGURE_VIEWS if model.dimension == 3 else _FIGURE_VIEWS[:1], round(width / 70)
    viewports = Viewport.from_points(model.mean, views, round(width * (0.198 if model.dimension == 3 else 0.4)))
    points = [render_surface(surface, point_q, scale, viewport) for viewport in viewports]
    edges = [render_edges(surface, model.edges, edge_q, scale, viewport) for viewport in viewports]
    if model.dimension == 3:
        rows = {
            title: [
                _label_directions(tile, view, round(0.75 * font_size)) for tile, view in zip(tiles, views, strict=True)
            ]
            for title, tiles in (("Points", points), ("Edges", edges))
        }
        grid = compose_grid(rows, [view.capitalize() for view in views], font_size)
    else:
        grid = compose_grid({"": points + edges}, ["Points", "Edges"], font_size)
    patients = f" of {model.patients:,} patients" if model.patients not in (None, model.cases) else ""
    caption = f"From {model.cases:,} cases{patients}. {describe_q_map(model, kind)}"
    parts = [grid, render_legend(scale, font_size), render_text(caption, grid.width, font_size * 6 // 7, MUTED_COLOUR)]
    return ImageOps.expand(stack_images(parts, font_size // 2), font_size // 2, "white")


def _label_directions(tile: Image.Image, view: str, font_size: int) -> Image.Image:
    """Return `tile` with a border that holds the anatomical direction of its left, right and top side in `view`."""
    image, (right, up) = ImageOps.expand(tile, round(1.7 * font_size), "white"), np.array(VIEWS[view])
    inset = 1.3 * font_size
    sides = (-right, inset, None), (right, image.width - inset, None), (up, None, inset)
    for direction, column, row in sides:
        letter = get_direction_letter(direction)
        draw_text(image, (column or image.width / 2, row or image.height / 2), letter, font_size, "mm", MUTED_COLOUR)
    return image
