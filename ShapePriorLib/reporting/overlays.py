"""The picture of a mask's outline and its proposed corrections, on slices of its scan."""

import numpy as np
from PIL import Image, ImageOps
from scipy import ndimage

from ..analysis.overlay import ADD_BIT, MASK_BIT, PLANES, REMOVE_BIT, Overlay
from ..arrays import Array
from .drawing import get_direction_letter
from .layout import compose_grid, draw_text

MASK_COLOUR, ADD_COLOUR, REMOVE_COLOUR = "#f0e442", "#38b6ff", "#ff4f3a"  # Distinct with colour vision deficiencies.
_TILE_WIDTH, _FONT_SIZE, _LINE_WIDTH = 400, 18, 2
_MASK_GREY, _CORRECTION_OPACITY = 90, 0.3


def plot_overlay(overlay: Overlay) -> Image.Image:
    """Plot the slices of `overlay` side by side. Without a scan, the mask is filled in grey."""
    greys = _MASK_GREY * (overlay.labels & MASK_BIT) if overlay.grey is None else overlay.grey
    tiles = [_render_slice(grey, labels) for grey, labels in zip(greys, overlay.labels, strict=True)]
    if len(tiles) == 1:
        return tiles[0]
    for tile, (down, right) in zip(tiles, PLANES.values(), strict=True):
        for direction, x, y in (down, _TILE_WIDTH / 2, _FONT_SIZE), (right, _FONT_SIZE, _TILE_WIDTH / 2):
            letter = get_direction_letter(-np.array(direction))
            for offset, colour in (1, "black"), (0, "white"):  # The shadow keeps the letter legible on bright tissue.
                draw_text(tile, (x + offset, y + offset), letter, _FONT_SIZE, "mm", colour)
    return compose_grid({"": [ImageOps.expand(tile, 3, "white") for tile in tiles]}, list(PLANES), _FONT_SIZE)


def _render_slice(grey: Array, labels: Array) -> Image.Image:
    """Return the image of `grey` (H, W), with the outlines of `labels` (H, W) and its corrections tinted."""
    image = _enlarge_slice(grey).convert("RGB")
    for bit, colour in (MASK_BIT, MASK_COLOUR), (ADD_BIT, ADD_COLOUR), (REMOVE_BIT, REMOVE_COLOUR):
        is_inside = np.asarray(_enlarge_slice(np.where(labels & bit, 255, 0))) > 127
        is_interior = ndimage.binary_erosion(is_inside, iterations=_LINE_WIDTH)
        opacity = np.where(is_interior, 0 if bit == MASK_BIT else _CORRECTION_OPACITY, is_inside)
        image.paste(colour, mask=Image.fromarray((255 * opacity).astype(np.uint8)))
    return image


def _enlarge_slice(pixels: Array) -> Image.Image:
    return Image.fromarray(pixels.astype(np.uint8)).resize((_TILE_WIDTH, _TILE_WIDTH), Image.Resampling.BICUBIC)
