"""Composing images, text and legends into figures, and saving them. Sizes are in pixels.

Figures use only pillow, because Slicer has no matplotlib. Pillow's built-in font covers only ASCII.
"""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from textwrap import wrap

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..errors import ShapePriorError
from ..io.atomic import FilePath, write_atomically
from .colours import ColourScale, format_ticks
from .drawing import SUPERSAMPLING

TEXT_COLOUR, MUTED_COLOUR = "#22262b", "#5b626b"
PRINT_DPI = 300
_load_font = lru_cache(ImageFont.load_default)


def draw_text(
    image: Image.Image, position: tuple[float, float], text: str, font_size: int, anchor: str, colour: str = TEXT_COLOUR
) -> None:
    """Draw `text` on `image`. `anchor` is pillow's code for the part of the text that lies at `position`."""
    ImageDraw.Draw(image).text(position, text, colour, _load_font(font_size), anchor)


def render_text(text: str, width: int, font_size: int, colour: str = TEXT_COLOUR) -> Image.Image:
    """Return an image of `text`, centred and wrapped to `width`."""
    lines = wrap(text, max(int(width / (0.52 * font_size)), 1), break_on_hyphens=False) or [""]
    line_height = round(1.4 * font_size)
    # Hinting spaces small letters unevenly, so the text is supersampled.
    image = Image.new("RGB", (SUPERSAMPLING * width, SUPERSAMPLING * line_height * len(lines)), "white")
    for index, line in enumerate(lines):
        position = image.width / 2, (index + 0.5) / len(lines) * image.height
        draw_text(image, position, line, SUPERSAMPLING * font_size, "mm", colour)
    return image.reduce(SUPERSAMPLING)


def render_legend(scale: ColourScale, font_size: int) -> Image.Image:
    """Return a horizontal colour bar for `scale`, with its title above and its ticks below."""
    length, margin = 22 * font_size, 2 * font_size
    top, bottom = round(1.5 * font_size), round(2.3 * font_size)
    image = Image.new("RGB", (length + 2 * margin, 4 * font_size), "white")
    colours = np.rint(255 * scale.map_values(np.linspace(scale.low, scale.high, length))).astype(np.uint8)
    image.paste(Image.fromarray(np.tile(colours, (bottom - top, 1, 1))), (margin, top))
    draw_text(image, (image.width / 2, 0), scale.title, font_size, "ma")
    canvas, columns = ImageDraw.Draw(image), margin + length * scale.normalise_values(scale.ticks)
    canvas.rectangle((margin, top, margin + length, bottom), outline=MUTED_COLOUR)
    for column, label in zip(columns, format_ticks(scale.ticks), strict=True):
        canvas.line((column, bottom, column, bottom + 0.25 * font_size), MUTED_COLOUR)
        draw_text(image, (column, bottom + 0.3 * font_size), label, font_size, "ma")
    return image


def stack_images(images: Sequence[Image.Image], gap: int, *, horizontal: bool = False) -> Image.Image:
    """Return `images` centred in a column, or in a row if `horizontal`, with `gap` between them."""
    sizes, axis = np.array([image.size for image in images]), 0 if horizontal else 1
    corners, total = (sizes.max(axis=0) - sizes) // 2, sizes.max(axis=0)
    ends = np.cumsum(sizes[:, axis] + gap) - gap
    corners[:, axis], total[axis] = ends - sizes[:, axis], ends[-1]
    stack = Image.new("RGB", tuple(total.tolist()), "white")
    for image, corner in zip(images, corners.tolist(), strict=True):
        stack.paste(image, tuple(corner))
    return stack


def compose_grid(rows: dict[str, list[Image.Image]], column_titles: Sequence[str], font_size: int) -> Image.Image:
    """Return a grid of equally sized tiles. `rows` maps each row's title, which may be empty, to its tiles."""
    width, height = next(iter(rows.values()))[0].size
    bands = [stack_images([render_text(title, width, font_size) for title in column_titles], 0, horizontal=True)]
    for title, tiles in rows.items():
        label = render_text(title, max(height, len(title) * font_size * 3 // 5), font_size).rotate(90, expand=True)
        bands.append(stack_images([label, *tiles, Image.new("RGB", label.size, "white")], 0, horizontal=True))
    return stack_images(bands, font_size // 2)


def save_figure(figure: Image.Image, path: FilePath) -> None:
    """Write `figure` atomically to the PNG file `path`."""
    if Path(path).suffix.lower() != ".png":
        raise ShapePriorError(f"{path}: end the name in .png")
    with write_atomically(path) as staged:
        figure.save(staged, dpi=(PRINT_DPI, PRINT_DPI))
