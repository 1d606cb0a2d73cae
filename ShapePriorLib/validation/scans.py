"""Checking that a scan belongs to a mask."""

from ..arrays import Array
from ..errors import ShapePriorError
from ..geometry.grid import Volume

MIN_OVERLAP_FRACTION = 0.5


def check_overlap(scan: Volume | None, points: Array) -> None:
    """Raise `ShapePriorError` if a `scan` is given and does not cover the mask's LPS boundary `points` (S, d)."""
    if scan and scan.grid.dimension != points.shape[1]:
        raise ShapePriorError(f"the scan is {scan.grid.dimension}D, and the segment is {points.shape[1]}D")
    if scan and scan.grid.contains_points(points, -scan.grid.spacing.max()).mean() < MIN_OVERLAP_FRACTION:
        raise ShapePriorError("the scan does not overlap the segment; is it the same patient, in the same space?")
