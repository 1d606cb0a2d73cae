"""Software rendering of shaded surfaces and their edges, without a display or OpenGL.

Points are in LPS millimetres. A 2D contour is drawn as a line. A value of NaN is left uncoloured.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image, ImageDraw

from ..arrays import Array
from ..geometry.surface import Surface, dot, normalise_vectors
from .colours import ColourScale

VIEWS = {  # The LPS directions that point right and up in the image.
    "anterior": ((1, 0, 0), (0, 0, 1)),
    "posterior": ((-1, 0, 0), (0, 0, 1)),
    "superior": ((1, 0, 0), (0, 1, 0)),
    "inferior": ((1, 0, 0), (0, -1, 0)),
    "left": ((0, 1, 0), (0, 0, 1)),
    "right": ((0, -1, 0), (0, 0, 1)),
}
SUPERSAMPLING = 2
MIN_RIBBON_WIDTH, MAX_RIBBON_WIDTH = 0.04, 0.34  # Fractions of the median edge length.
AMBIENT_LIGHT = 0.66  # Mostly ambient light, so that colours remain comparable with the legend.
_LIGHT_DIRECTION = normalise_vectors(np.array([-0.25, 0.35, 0.9]))
_OUTLINE_GREY = 0.3
_MARGIN = 1.06


@dataclass(frozen=True, eq=False)
class Viewport:
    """An orthographic `view` from `VIEWS`, of `size` (width, height) pixels of `pixel_size` mm, at `centre` (d,)."""

    view: str
    centre: Array
    pixel_size: float
    size: tuple[int, int]

    @classmethod
    def from_points(cls, points: Array, views: list[str], width: int) -> list[Self]:
        """Return a viewport of `points` (..., d) for each of `views`, all with one scale and `width` pixels wide."""
        points = points.reshape(-1, points.shape[-1])
        centre, extent = (points.min(axis=0) + points.max(axis=0)) / 2, _MARGIN * np.ptp(points, axis=0)
        half_height = max(np.abs(_rotate_vectors(extent, view))[1] for view in views) / 2
        pixel_size = max(np.abs(_rotate_vectors(extent, view))[:2].max() for view in views) / width
        return [cls(view, centre, pixel_size, (width, int(2 * half_height / pixel_size) + 1)) for view in views]

    @property
    def raster_size(self) -> tuple[int, int]:
        return SUPERSAMPLING * self.size[0], SUPERSAMPLING * self.size[1]

    def project_points(self, points: Array) -> Array:
        """Return the column, the row and, in 3D, the height toward the viewer of `points`, in supersampled pixels."""
        screen = _rotate_vectors(points - self.centre, self.view) * (SUPERSAMPLING / self.pixel_size)
        screen[:, :2] = screen[:, :2] * [1, -1] + np.array(self.raster_size) / 2
        return screen


def get_direction_letter(direction: Array) -> str:
    """Return the initial of the anatomical direction that the LPS axis `direction` (3,) points in, such as "L"."""
    return ("LPS" if direction.sum() > 0 else "RAI")[np.abs(direction).argmax()]


def render_surface(surface: Surface, values: Array, scale: ColourScale, viewport: Viewport) -> Image.Image:
    """Return an image of `surface` with `values` (N,) mapped through `scale`. Regions among NaN are outlined."""
    if surface.dimension == 2:
        ends = surface.points[surface.cells]
        halves = np.stack([ends, np.broadcast_to(ends.mean(axis=1, keepdims=True), ends.shape)], axis=2)
        return _render_segments(halves.reshape(-1, 2, 2), values[surface.cells].ravel(), scale, viewport)
    raster = _Raster(viewport.project_points(surface.points), surface.cells, viewport.raster_size)
    weights = raster.interpolate_values(np.isfinite(values))
    is_coloured = weights >= 0.5
    pixel_values = raster.interpolate_values(np.nan_to_num(values)) / np.where(is_coloured, weights, np.nan)
    colours = scale.map_values(pixel_values)
    colours[_find_outline(raster.covered, is_coloured)] = _OUTLINE_GREY
    return _shade_pixels(raster, colours, surface, viewport)


def render_edges(surface: Surface, edges: Array, values: Array, scale: ColourScale, viewport: Viewport) -> Image.Image:
    """Return an image of the visible `edges` (E, 2) of `surface`, with `values` (E,) as both colour and width."""
    if surface.dimension == 2:
        return _render_segments(surface.points[edges], values, scale, viewport)
    screen = viewport.project_points(surface.points)
    raster = _Raster(screen, surface.cells, viewport.raster_size)
    corners = viewport.project_points(create_edge_ribbons(surface, edges, values, scale).reshape(-1, 3))
    shown = np.flatnonzero(np.isfinite(values))
    ribbons = _Raster(corners, np.arange(len(corners)).reshape(-1, 4)[shown], viewport.raster_size)
    heights, edge_values = np.full((2, *raster.covered.shape), np.nan, np.float32)
    heights[ribbons.covered] = ribbons.interpolate_values(corners[:, 2])
    edge_values[ribbons.covered] = values[shown][ribbons.cell_indices]
    tolerance = np.median(np.linalg.norm(screen[edges[:, 1]] - screen[edges[:, 0]], axis=1))
    is_visible = heights[raster.covered] > raster.interpolate_values(screen[:, 2]) - tolerance
    colours = scale.map_values(np.where(is_visible, edge_values[raster.covered], np.nan))
    return _shade_pixels(raster, colours, surface, viewport)


def create_edge_ribbons(surface: Surface, edges: Array, values: Array, scale: ColourScale) -> Array:
    """Return a quadrilateral (E, 4, 3) tangent to the 3D `surface` along each of `edges` (E, 2), facing outward.

    Its width grows with `values` (E,) on `scale`, and is zero for NaN. Unlike lines, ribbons are foreshortened with
    the surface, so they do not accumulate at the silhouette.
    """
    starts, ends = surface.points[edges.T]
    fractions = MIN_RIBBON_WIDTH + (MAX_RIBBON_WIDTH - MIN_RIBBON_WIDTH) * scale.normalise_values(values) ** 2
    widths = np.isfinite(values) * fractions * np.median(np.linalg.norm(ends - starts, axis=1))
    left = widths[:, None] / 2 * normalise_vectors(np.cross(surface.normals[edges].sum(axis=1), ends - starts))
    return np.stack([starts - left, ends - left, ends + left, starts + left], axis=1)


class _Raster:
    """The pixels (H, W) `covered` by front-facing planar `cells`, and their nearest `cell_indices` (P,)."""

    def __init__(self, screen: Array, cells: Array, size: tuple[int, int]) -> None:
        corners = np.concatenate([screen[cells[:, :3], :2], np.ones((len(cells), 3, 1))], axis=2)
        is_facing = np.linalg.det(corners) < -1e-3  # Rows increase downward, which reverses the winding.
        facing, index_image = np.flatnonzero(is_facing), Image.new("I", size, -1)
        canvas = ImageDraw.Draw(index_image)
        for cell in facing[np.argsort(screen[cells[facing], 2].mean(axis=1))]:  # The painter's algorithm.
            canvas.polygon(np.rint(screen[cells[cell], :2]).ravel().tolist(), fill=int(cell))
        nearest = np.asarray(index_image)
        self.covered = nearest >= 0
        self.cell_indices = nearest[self.covered]
        self._rows, self._columns = np.nonzero(self.covered)
        self._cells, self._inverses = cells, np.linalg.inv(np.where(is_facing[:, None, None], corners, np.eye(3)))

    def interpolate_values(self, point_values: Array) -> Array:
        """Return `point_values` (N,) at each covered pixel (P,), within the range of the pixel's cell."""
        corner_values = point_values[self._cells].astype(float)
        planes = np.einsum("kij,kj->ik", self._inverses, corner_values[:, :3])
        terms = np.vstack([planes, corner_values.min(axis=1), corner_values.max(axis=1)])
        column_slope, row_slope, offset, low, high = terms.take(self.cell_indices, axis=1)
        return np.clip(column_slope * self._columns + row_slope * self._rows + offset, low, high)


def _rotate_vectors(vectors: Array, view: str) -> Array:
    """Return view coordinates: right, up and, in 3D, toward the viewer. In a 2D image, y points down."""
    right, up = VIEWS[view]
    return vectors * [1, -1] if vectors.shape[-1] == 2 else vectors @ np.array([right, up, np.cross(right, up)]).T


def _find_outline(covered: Array, is_coloured: Array) -> Array:
    """Return which `covered` pixels (P,) have a 4-neighbour that differs from them in `is_coloured` (P,)."""
    signs = np.zeros(covered.shape, np.int8)
    signs[covered] = np.where(is_coloured, 1, -1)
    crossings = [signs * np.roll(signs, shift, axis) < 0 for shift in (-1, 1) for axis in (0, 1)]
    return np.any(crossings, axis=0)[covered]


def _shade_pixels(raster: _Raster, colours: Array, surface: Surface, viewport: Viewport) -> Image.Image:
    """Return the image of `colours` (P, 3) on white, lit from near the camera so that all views are equally bright."""
    diffuse = dot(_rotate_vectors(surface.normals, viewport.view), _LIGHT_DIRECTION).clip(0)
    brightness = raster.interpolate_values(255 * (AMBIENT_LIGHT + (1 - AMBIENT_LIGHT) * diffuse))
    pixels = np.full((*raster.covered.shape, 3), 255, np.uint8)
    pixels[raster.covered] = colours * brightness[:, None]
    return Image.fromarray(pixels).reduce(SUPERSAMPLING)


def _render_segments(ends: Array, values: Array, scale: ColourScale, viewport: Viewport) -> Image.Image:
    """Return an image of the 2D line segments with `ends` (K, 2, 2) and `values` (K,), on a darker border."""
    image = Image.new("RGB", viewport.raster_size, "white")
    canvas, screen = ImageDraw.Draw(image), viewport.project_points(ends.reshape(-1, 2)).reshape(-1, 2, 2)
    line_width, border_colours = 0.016 * image.width, np.full((len(ends), 3), 0.6)
    for colours, width in (border_colours, 1.3 * line_width), (scale.map_values(values), line_width):
        for index in np.argsort(np.nan_to_num(values, nan=-np.inf)):
            fill = tuple(np.rint(255 * colours[index]).astype(int).tolist())
            canvas.line(screen[index].ravel().tolist(), fill, round(width))
            for point in screen[index]:
                canvas.ellipse([*(point - width / 2), *(point + width / 2)], fill)
    return image.reduce(SUPERSAMPLING)
