"""What each way of completing an organ hands to the steps that they share."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...arrays import Array
from ...fitting.painted_planes import Plane
from ...geometry.grid import EMPTY_REGION, Region, Volume
from ...results.result import WarmStart


@dataclass(frozen=True, eq=False)
class OrganPrediction:
    """The organ's `logits` on a working grid, positive inside. `start` holds the fit, and is for the next completion.

    `finished_planes` are slices of the label map that are kept exactly, and `partial_planes` are added to.
    `normal_std` (N,) is the standard deviation of each point of the fit in millimetres, and `log_volume_std` is that of
    the logarithm of the volume. Painting `next_plane` would reduce them most. `supported` tells whether the scan
    agrees, and is None if the scan is absent or inconclusive. `outlined` holds the voxels of the label map that traced
    outlines enclose, or that a solid lacks. They are added whatever the logits, even on finished planes.
    """

    logits: Volume
    start: WarmStart
    finished_planes: Sequence[Plane]
    partial_planes: Sequence[Plane]
    normal_std: Array
    log_volume_std: float
    next_plane: Plane | None
    supported: bool | None
    notes: tuple[str, ...]
    outlined: Region = EMPTY_REGION
