"""Dilating and closing a mask, and counting its holes."""

from itertools import product

import numpy as np

from ..arrays import Array
from .components import Components, find_cavities
from .grid import Volume
from .masks import compute_signed_distance


def dilate_voxels(values: Array, radius: int = 1) -> Array:
    """Return the maximum of `values` within `radius` voxels along each axis, far faster than `maximum_filter`."""
    for axis in radius * [*range(values.ndim)]:
        source, values = np.moveaxis(values, axis, 0), values.copy()
        target = np.moveaxis(values, axis, 0)
        np.maximum(target[1:], source[:-1], out=target[1:])
        np.maximum(target[:-1], source[1:], out=target[:-1])
    return values


def compute_closing_depth(mask: Volume, radius: float, *, fill_cavities: bool = False) -> Volume:
    """Return the signed distance in millimetres into `mask` after closing with a ball of `radius` millimetres.

    The grid must extend beyond `mask` by `radius`. With `fill_cavities`, whatever the closing encloses is inside too.
    """
    dilated = compute_signed_distance(mask).voxels > -radius
    if fill_cavities:
        dilated |= find_cavities(dilated)
    return Volume(compute_signed_distance(Volume(dilated, mask.grid)).voxels - radius, mask.grid)


def count_holes(mask: Array) -> tuple[int, int]:
    """Return the number of cavities, and of tunnels, in the boolean 2D or 3D `mask`."""
    background = np.pad(~mask, 1, constant_values=True)
    background_count = len(Components.from_mask(background).counts) - 1
    if mask.ndim == 2:
        return background_count - 1, 0
    body_count = len(Components.from_mask(mask, fully_connected=True).counts) - 1
    tunnel_count = background_count + body_count - _compute_euler_characteristic(background)
    return background_count - 1, tunnel_count


def _compute_euler_characteristic(mask: Array) -> int:
    """Return vertices - edges + faces - cubes of the lattice that joins the face-adjacent voxels of `mask`."""
    total = 0
    for is_spanned in product((0, 1), repeat=mask.ndim):
        cells = mask
        for axis in np.flatnonzero(is_spanned):
            slices = np.moveaxis(cells, axis, 0)
            cells = np.moveaxis(slices[1:] & slices[:-1], 0, axis)
        total += (-1) ** sum(is_spanned) * int(np.count_nonzero(cells))
    return total
