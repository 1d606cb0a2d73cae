"""Linear resampling of voxel arrays under an affine map of indices."""

__lazy_modules__ = ["scipy"]

import numpy as np
from scipy import ndimage

from ..arrays import Array
from .separable import AxisFilter, apply_filters


def resample_voxels(
    voxels: Array, matrix: Array, offset: Array, shape: tuple[int, ...], fill: float | None, level: float | None = None
) -> Array:
    """Return a float32 array of `shape` whose value at `index` interpolates `voxels` at `matrix @ index + offset`.

    Values outside `voxels` are `fill`, or the nearest border value if it is None. With a `level`, return instead where
    the values exceed it.
    """
    order = np.abs(matrix).argmax(axis=0)
    steps = matrix[order, np.arange(len(shape))]
    is_rotated = np.abs(matrix).sum() - np.abs(steps).sum() > 1e-6 or len(set(order)) < len(shape)
    if is_rotated or 0 in shape or not voxels.size:
        values = ndimage.affine_transform(voxels, matrix, offset, shape, np.float32, 1, **get_border_options(fill))
        return values if level is None else values > level
    # Axis-aligned grids are resampled separably, which is many times faster and anti-aliases when downsampling.
    voxels, filters = voxels.transpose(order), []
    for axis, (start, step, count) in enumerate(zip(offset[order], steps, voxels.shape, strict=True)):
        positions = start + step * np.arange(shape[axis])
        columns, weights = _compute_tent_weights(positions, max(abs(step), 1), count, fill is None)
        voxels = voxels[(slice(None),) * axis + (slice(columns.min(), columns.max() + 1),)]
        filters.append(AxisFilter(columns - columns.min(), weights))
    return apply_filters(voxels, filters, fill or 0.0, level)


def get_border_options(fill: float | None) -> dict[str, str | float]:
    """Return the `scipy.ndimage` keywords that pad with `fill`, or with the nearest border value if it is None."""
    return {"mode": "nearest"} if fill is None else {"mode": "grid-constant", "cval": fill}


def _compute_tent_weights(positions: Array, width: float, count: int, clamp: bool) -> tuple[Array, Array]:
    """Return the indices (P, T), of `count` source voxels, that contribute at `positions` (P,), and their weights."""
    radius = int(np.ceil(width))
    columns = np.floor(positions).astype(int)[:, None] + np.arange(1 - radius, radius + 1)
    weights = np.maximum(1 - np.abs(columns - positions[:, None]) / width, 0)
    weights /= weights.sum(axis=1, keepdims=True)
    if not clamp:
        weights[(columns < 0) | (columns >= count)] = 0
    return columns.clip(0, count - 1), weights
