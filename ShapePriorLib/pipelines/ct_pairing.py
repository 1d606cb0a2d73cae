"""Finding the organ in a CT, and checking that the user's mask or paint belongs to it."""

__lazy_modules__ = ["scipy"]

from typing import NamedTuple

import numpy as np
from scipy import fft

from ..arrays import Array
from ..fitting.fitting_model import FittingModel
from ..fitting.refusal import RefusalError
from ..geometry.grid import Grid, Region, Volume, find_bounding_box
from ..io.images.segment import Segment
from ..networks.ct_locator import LocatedOrgan, locate_organ
from ..results.input_cache import InputCache
from ..results.result import WarmStart
from ..validation.scans import check_overlap
from .ct_prediction import CtPrediction, predict_organ_unguided
from .ct_validation import find_detection_error

MIN_OVERLAP_FRACTION = 0.15  # Of the smaller of the user's voxels and the organ. A shifted scan leaves more.
# A shift must bring this fraction of the user's voxels into the organ, and this fraction of those that were outside.
MIN_SHIFT_GAIN, MIN_RELATIVE_SHIFT_GAIN = 0.03, 0.4
# A single slice, at most this many window voxels thick, nearly always fits better into a larger section.
MAX_SLICE_THICKNESS, MIN_SLICE_SHIFT_GAIN = 5, 0.2


class CtPairing(NamedTuple):
    """The `unguided` organ, as the scan alone shows it, and how the user's voxels relate to it.

    They cover `covered_fraction` of it, and `is_shifted` says that they would fit it clearly better elsewhere.
    """

    unguided: CtPrediction
    covered_fraction: float
    is_shifted: bool
    organ: Region
    occupancy: Array

    def resample_region(self, region: Region, grid: Grid) -> Array:
        """Return the occupancy (Z, Y, X) of `region` on the network's window, which is known for the user's `organ`."""
        if region is self.organ:
            return self.occupancy
        return region.to_volume(grid).resample_to(self.unguided.window.grid).voxels


def pair_with_scan(
    model: FittingModel, segment: Segment, scan: Volume | None, start: WarmStart | None, cache: InputCache
) -> CtPairing | None:
    """Return the pairing of `segment` with `scan`, or None unless the network of `model` finds its organ there.

    Raise `RefusalError` if `segment` lies outside that organ.
    """
    given = segment.organ.to_volume(segment.grid)
    previous = start.located if start else None
    located = locate_organ(model, scan, given.grid.corners, previous) if given.grid.dimension == 3 else None
    if not (scan and located):
        return None
    return cache.get_or_compute(located, lambda: _compare_with_organ(model, segment, scan, located, start))


def _compare_with_organ(
    model: FittingModel, segment: Segment, scan: Volume, located: LocatedOrgan, start: WarmStart | None
) -> CtPairing | None:
    unguided = predict_organ_unguided(located)
    if find_detection_error(model, scan, unguided, start):
        return None
    given, grid = segment.organ.to_volume(segment.grid), located.window.grid
    occupancy = given.resample_to(grid).voxels * located.window.in_view
    overlap = float(np.vdot(occupancy, unguided.organ)) * grid.voxel_size
    if overlap < MIN_OVERLAP_FRACTION * min(size := segment.organ.voxel_count * given.grid.voxel_size, unguided.size):
        check_overlap(scan, given.grid.corners)  # A scan that is elsewhere has a more specific message.
        reason = f"only {overlap / size:.0%} of it lies in the organ that the scan shows"
        raise RefusalError(segment.name, f"{reason}; check that it is this organ, and this scan", "another organ")
    return CtPairing(
        unguided, overlap / unguided.size, _is_shifted(occupancy, unguided.organ), segment.organ, occupancy
    )


def _is_shifted(occupancy: Array, organ: Array) -> bool:
    """Return whether a translation puts clearly more of `occupancy` inside `organ`. Both are (Z, Y, X)."""
    overlaps = fft.irfftn(fft.rfftn(occupancy).conj() * fft.rfftn(organ.astype(np.float32))) / max(occupancy.sum(), 1)
    overlap = overlaps[0, 0, 0]
    thickness = min(side.stop - side.start for side in find_bounding_box(occupancy > 0))
    min_gain = MIN_SHIFT_GAIN if thickness > MAX_SLICE_THICKNESS else MIN_SLICE_SHIFT_GAIN
    return bool(overlaps.max() - overlap > max(min_gain, MIN_RELATIVE_SHIFT_GAIN * (1 - overlap)))
