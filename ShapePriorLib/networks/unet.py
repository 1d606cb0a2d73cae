"""The residual 3D U-Net that the bundled voxel networks share. Arrays are (Z, Y, X, channels)."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..arrays import Array
from ..parallel import run_concurrently
from .layers import apply_affine

CACHE_LINE_BYTES = 64

type Convolution = Callable[[Any, Any], Any]
type SliceMapper = Callable[..., Any]
"""`map_slices` for arrays, and `operator.call` for tensors."""


@dataclass(frozen=True, eq=False)
class UNetLevel:
    """The weights of one level with C channels, at half the resolution of the level above, which has A channels."""

    downsampling: Array = field(metadata={"key": "down"})  # (8 * A + 1, C)
    encoder_kernels: Array = field(metadata={"key": "before"})  # (convolutions, 27 * C + 1, C)
    decoder_kernels: Array = field(metadata={"key": "after"})
    upsampling: Array = field(metadata={"key": "up"})  # (C + 1, 8 * A)


def merge_voxels(values: Any) -> Any:
    """Return `values` (Z, Y, X, C) as blocks of 2 x 2 x 2 voxels (Z / 2, Y / 2, X / 2, 8 * C)."""
    z, y, x = (length // 2 for length in values.shape[:3])
    return values.reshape(z, 2, y, 2, x, -1).swapaxes(1, 2).swapaxes(2, 4).reshape(z, y, x, -1)


def split_voxels(blocks: Any) -> Any:
    """Return the voxels (2 * Z, 2 * Y, 2 * X, C) of `blocks` (Z, Y, X, 8 * C): the inverse of `merge_voxels`."""
    z, y, x = blocks.shape[:3]
    return blocks.reshape(z, y, x, 2, 2, -1).swapaxes(2, 4).swapaxes(1, 2).reshape(2 * z, 2 * y, 2 * x, -1)


def run_levels(levels: tuple[UNetLevel, ...], blocks: Any, convolve: Convolution) -> Any:
    """Return the last state of the first of `levels`, before its upsampling, for its input `blocks`."""
    level, *coarser = levels
    state = apply_affine(blocks, level.downsampling)
    for kernel in level.encoder_kernels:
        state = state + convolve(state.clip(0), kernel)
    if coarser:
        below = run_levels(tuple(coarser), merge_voxels(state), convolve)
        state = state + split_voxels(apply_affine(below, coarser[0].upsampling))
    for kernel in level.decoder_kernels:
        state = state + convolve(state.clip(0), kernel)
    return state


def map_slices(function: Callable[..., Array], *arrays: Array) -> Array:
    """Return `function(*arrays)`, computed for one slice at a time, so that wide layers stay in the CPU cache."""

    def map_range(indices: range) -> list[Array]:
        return [function(*(array[z : z + 1] for array in arrays)) for z in indices]

    depth = len(arrays[0])
    first, second = run_concurrently(
        partial(map_range, range(depth // 2)), partial(map_range, range(depth // 2, depth))
    )
    return np.concatenate(first + second)


def convolve_3d(state: Array, kernel: Array) -> Array:
    """Return the zero-padded 3 x 3 x 3 convolution of `state` (Z, Y, X, C) with `kernel` (27 * C + 1, C).

    No neighbourhood is gathered. A buffer interleaves three slices, so that the 9 * C values around a voxel along Z and
    X are contiguous, and BLAS reads those of every third voxel of a row in place. Each row then adds to three.
    """
    depth, height, width, channel_count = state.shape
    result, padded_width = np.empty_like(state, order="C"), -(-width // 3) * 3
    taps = kernel[:-1].reshape(3, 3, 3, channel_count, channel_count).transpose(1, 2, 0, 3, 4)
    # Slice z replaces slice z - 3 in the buffer, so the taps rotate instead of the slices.
    weights, biases = _allocate_aligned((3, *taps.shape), state.dtype), np.tile(kernel[-1], (width, 1))
    for rotation in range(3):
        weights[rotation] = np.roll(taps, rotation - 1, axis=2)
    weights = weights.reshape(3, 3, 1, 1, -1, channel_count)

    def convolve_slices(start: int, stop: int) -> None:
        buffer = _allocate_aligned((height, padded_width + 2, 3, channel_count), state.dtype)
        products = _allocate_aligned((3, height + 2, padded_width, channel_count), state.dtype)
        windows = sliding_window_view(buffer.reshape(height, -1), 9 * channel_count, axis=1)[:, :: 3 * channel_count]
        inputs, outputs = (a.reshape(*a.shape[:-2], -1, 3, a.shape[-1]).swapaxes(-2, -3) for a in (windows, products))
        above, middle, below = (products[row, row : row + height, :width] for row in range(3))
        for z in range(start - 2, stop):
            buffer[:, 1 : width + 1, (z + 1) % 3] = state[z + 1] if 0 <= z + 1 < depth else 0
            if z >= start:
                np.matmul(inputs, weights[z % 3], out=outputs[:, 1:-1])
                middle += above
                middle += below
                np.add(middle, biases, out=result[z])

    run_concurrently(partial(convolve_slices, 0, depth // 2), partial(convolve_slices, depth // 2, depth))
    return result


def _allocate_aligned(shape: tuple[int, ...], dtype: np.dtype) -> Array:
    """Return zeros of `shape` that start on a cache line, on which BLAS is up to twice as fast."""
    buffer = np.zeros(prod(shape) + CACHE_LINE_BYTES, dtype)
    return buffer[-buffer.ctypes.data % CACHE_LINE_BYTES // buffer.itemsize :][: prod(shape)].reshape(shape)
