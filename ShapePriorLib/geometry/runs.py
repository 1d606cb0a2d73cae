"""Ranges of integers in bulk, for masks that are stored as runs of voxels along their last axis."""

import numpy as np

from ..arrays import Array


def expand_ranges(starts: Array, stops: Array) -> tuple[Array, Array]:
    """Return, for every integer in the ranges from `starts` (R,) up to `stops` (R,), its range's index and itself."""
    lengths = stops - starts
    owners = np.repeat(np.arange(len(lengths)), lengths)
    return owners, np.arange(len(owners)) + (stops - np.cumsum(lengths))[owners]


def paint_runs(bounds: Array, values: Array, shape: tuple[int, ...]) -> Array:
    """Return an array of `shape` that has `values` (R,) in R runs, and zero elsewhere.

    `bounds` (2 * R,) are ascending flat indices: the start and the stop of each run in turn.
    """
    pieces = np.zeros(len(bounds) + 1, values.dtype)
    pieces[1::2] = values
    return np.repeat(pieces, np.diff(bounds, prepend=0, append=np.prod(shape, dtype=int))).reshape(shape)
