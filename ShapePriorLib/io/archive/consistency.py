"""Checks on the arrays of a loaded archive. An index out of range would crash VTK."""

from ...arrays import Array
from ..limits import MAX_STORED_POINTS


def check_surface(points: Array, cells: Array) -> None:
    """Raise ValueError unless `points` are floats (N, d), with d of 2 or 3, and `cells` (K, d) index them."""
    if points.shape[1:] not in ((2,), (3,)) or len(points) > MAX_STORED_POINTS or points.dtype.kind != "f":
        expected = f"floats of shape (<={MAX_STORED_POINTS}, 2 or 3)"
        raise ValueError(f"points must be {expected}; got {points.dtype} {points.shape}")
    check_indices(cells, points.shape[1], len(points), "cells")


def check_indices(rows: Array, width: int, count: int, name: str) -> None:
    """Raise ValueError unless `rows`, called `name`, are integers (K, `width`) in [0, `count`), with K > 0."""
    has_layout = rows.shape[1:] == (width,) and rows.dtype.kind in "iu" and rows.size > 0
    if not (has_layout and rows.min() >= 0 and rows.max() < count):
        raise ValueError(f"{name} must be indices of shape (K, {width}) in [0, {count}); got {rows.dtype} {rows.shape}")
