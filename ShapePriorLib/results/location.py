"""Describing a position within the organ in words."""

import numpy as np

from ..arrays import Array
from ..geometry.sides import Side

VIEWS = ("sagittal", "coronal", "axial")
# The words for the negative and the positive direction of each LPS axis.
_DIRECTIONS_3D = (("right", "left"), ("anterior", "posterior"), ("inferior", "superior"))
_PAIRED_DIRECTIONS = {"right": ("lateral", "medial"), "left": ("medial", "lateral")}
_DIRECTIONS_2D = (("left", "right"), ("top", "bottom"))  # A picture has no anatomical axes.


def describe_location(point: Array, surface_points: Array, side: Side | None = None) -> str:
    """Return a phrase such as "left superior" for an LPS `point` (d,) of the organ with `surface_points` (N, d).

    In an organ of a known `side`, right and left are called lateral and medial.
    """
    offset = (point - surface_points.mean(axis=0)) / surface_points.std(axis=0)
    directions: tuple[tuple[str, str], ...] = _DIRECTIONS_3D if len(point) == 3 else _DIRECTIONS_2D
    if side and len(point) == 3:
        directions = (_PAIRED_DIRECTIONS[side], *directions[1:])
    axes = sorted(axis for axis in np.argsort(-np.abs(offset))[:2] if abs(offset[axis]) > 0.5)
    words = [directions[axis][int(offset[axis] > 0)] for axis in axes]
    if not words:
        return "central"
    if len(point) == 2:
        return " ".join([*reversed(words), "as displayed"])
    return " ".join([*words, "side"] if axes == [0] else words)
