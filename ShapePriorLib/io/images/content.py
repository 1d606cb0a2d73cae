"""Classification of voxel values as labels, scan intensities or probabilities, from a sample of rows."""

import math

import numpy as np

from ...arrays import Array

# Scaling labels 0 to 13 into a byte, as nibabel may do, changes them by up to 0.03.
_INTEGER_TOLERANCE = 0.05
_SAMPLE_ROW_COUNT = 200
_SMALL_VALUE_COUNT = 24


def find_label_map_error(block: Array) -> str | None:
    """Return why the voxels `block` (..., L), with L layers, are not a label map, or None if they are."""
    if has_scan_intensities(block):
        return "is a scan, not a label map"
    if block.dtype.kind == "f":
        for plane in block:
            if not np.isfinite(plane).all():
                return "holds NaN or infinite values, so it is not a label map"
            if np.abs(plane - np.rint(plane)).max() > _INTEGER_TOLERANCE:
                return "holds fractions, as a probability map or an interpolated mask does; threshold it first"
    values, transitions, counts = _count_value_transitions(block)
    if len(values) > _SMALL_VALUE_COUNT and np.median(transitions / counts) > 0.8:
        return "holds graded values, as a probability map or an interpolated mask does; threshold it first"
    return None


def has_scan_intensities(block: Array) -> bool:
    """Return whether `block` (..., L) has many values and most voxels differ from their neighbour, as in a scan."""
    values, transitions, counts = _count_value_transitions(block)
    if len(values) <= _SMALL_VALUE_COUNT or (values[0] >= -_INTEGER_TOLERANCE and values[-1] <= 1 + _INTEGER_TOLERANCE):
        return False  # Labels, or probabilities that smoothing has pushed slightly outside [0, 1].
    # Exclude the most frequent value: air or padding is as uniform as a label.
    is_minority = np.arange(len(values)) != np.argmax(counts)
    is_mostly_padding = counts.max() > 0.95 * counts.sum()
    return bool(not is_mostly_padding and transitions[is_minority].sum() > 0.6 * counts[is_minority].sum())


def has_label_values(block: Array) -> bool:
    """Return whether `block` (..., L) is clearly a label map: uniform patches of positive values, on zeros."""
    values, transitions, counts = _count_value_transitions(block)
    if len(values) and values[0] < 0:
        return False
    zero_fraction = np.mean(_sample_rows(block) == 0)
    if len(values) <= _SMALL_VALUE_COUNT:
        return bool(zero_fraction)
    return bool(zero_fraction > 0.5 and transitions.sum() < 0.4 * counts.sum())


def _sample_rows(block: Array) -> Array:
    row_shape = block.shape[:-2]
    row_count = math.prod(row_shape)
    row_indices = np.random.default_rng(0).integers(row_count, size=min(row_count, _SAMPLE_ROW_COUNT))
    return block[np.unravel_index(row_indices, row_shape)]


def _count_value_transitions(block: Array) -> tuple[Array, Array, Array]:
    """For sampled rows, return each non-zero value, how often the next voxel differs, and its count."""
    rows = _sample_rows(block)
    current, following = rows[:, :-1], rows[:, 1:]
    is_nonzero = current != 0
    values, inverse, counts = np.unique(current[is_nonzero], return_inverse=True, return_counts=True)
    return values, np.bincount(inverse, (current != following)[is_nonzero], len(values)), counts
