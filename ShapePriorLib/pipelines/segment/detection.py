"""What each way of segmenting an image hands to the steps that they share."""

from dataclasses import dataclass

from ...arrays import Array
from ...geometry.grid import Region
from ...results.result import WarmStart


@dataclass(frozen=True, eq=False)
class Detection:
    """The `organ` on the image's grid. `start` holds the prior's fit, and `support` (N,) is the image's for its points.

    `log_volume_std` is the standard deviation of the logarithm of the volume, if it is known.
    """

    organ: Region
    start: WarmStart
    support: Array
    log_volume_std: float | None
    notes: tuple[str, ...] = ()
