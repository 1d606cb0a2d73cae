"""Linear filters that act along one axis at a time, as products with banded matrices.

BLAS multiplies these several times faster than `scipy.ndimage` filters, and needs no float32 copy of a whole scan.
"""

from collections.abc import Sequence

import numpy as np

from ..arrays import Array

BLOCK_SIZE = 32  # The geometric mean of the sides of a matrix block. A larger one would be mostly zeros.
CHUNK_SIZE = 200_000  # Values per chunk of slices, chosen to fit in the CPU cache.


class AxisFilter:
    """Computes each of P outputs as the sum of `weights` (P, T) times the inputs at the indices `columns` (P, T)."""

    def __init__(self, columns: Array, weights: Array) -> None:
        self.output_count = len(columns)
        self._blocks = []
        height = 16 * max(round(BLOCK_SIZE / 16 * (len(columns) / (np.ptp(columns) + 1)) ** 0.5), 1)
        for start in range(0, len(columns), height):
            rows = slice(start, start + height)
            first, row_count, width = columns[rows].min(), len(columns[rows]), np.ptp(columns[rows]) + 1
            positions = columns[rows] - first + width * np.arange(row_count)[:, None]
            matrix = np.bincount(positions.ravel(), weights[rows].ravel(), row_count * width).reshape(row_count, width)
            self._blocks.append((rows, slice(first, first + width), np.asfortranarray(matrix, np.float32)))

    def apply(self, values: Array, axis: int) -> Array:
        """Return the contiguous float32 `values`, filtered along `axis`."""
        result = np.empty((*values.shape[:axis], self.output_count, *values.shape[axis + 1 :]), np.float32)
        if axis == values.ndim - 1:
            source, target = (array.reshape(-1, array.shape[-1]) for array in (values, result))
            for rows, columns, matrix in self._blocks:
                np.matmul(source[:, columns], matrix.T, out=target[:, rows])
        else:
            source, target = (array.reshape(*array.shape[: axis + 1], -1) for array in (values, result))
            for rows, columns, matrix in self._blocks:
                np.matmul(matrix, source[..., columns, :], out=target[..., rows, :])
        return result


def apply_filters(voxels: Array, filters: Sequence[AxisFilter], fill: float = 0.0, level: float | None = None) -> Array:
    """Return `voxels` in float32, after one of `filters` along each axis. Weight that a filter lacks goes to `fill`.

    With a `level`, return instead where that result exceeds it.
    """
    shape, offset = tuple(f.output_count for f in filters), np.float32(fill)

    def convert_input(values: Array) -> Array:
        return np.subtract(values, offset, dtype=np.float32, order="C") if fill else np.asarray(values, "f", "C")

    def convert_output(values: Array) -> Array:
        return (values + offset if fill else values) if level is None else values > np.float32(level - fill)

    # The larger of the input and the output is visited once, in chunks of slices, and never held in float32 twice.
    is_enlarging = np.prod(shape) > voxels.size
    source = filters[0].apply(convert_input(voxels), 0) if is_enlarging else voxels
    result = np.empty((len(source), *shape[1:]), bool if is_enlarging and level is not None else np.float32)
    step = max(CHUNK_SIZE // max(source[0].size, result[0].size), 1)
    for start in range(0, len(source), step):
        chunk = source[start : start + step] if is_enlarging else convert_input(source[start : start + step])
        for axis in range(1, len(shape))[:: -1 if is_enlarging else 1]:
            chunk = filters[axis].apply(chunk, axis)
        result[start : start + step] = convert_output(chunk) if is_enlarging else chunk
    return result if is_enlarging else convert_output(filters[0].apply(result, 0))


def convolve_separably(voxels: Array, kernel: Array) -> Array:
    """Return `voxels` in float32, convolved along each axis with the symmetric `kernel` (K,). Borders are mirrored."""
    radius, filters = len(kernel) // 2, []
    for count in voxels.shape:
        columns = np.pad(np.arange(count), radius, "symmetric")[np.arange(count)[:, None] + np.arange(len(kernel))]
        filters.append(AxisFilter(columns, np.broadcast_to(kernel / kernel.sum(), columns.shape)))
    return apply_filters(voxels, filters)
