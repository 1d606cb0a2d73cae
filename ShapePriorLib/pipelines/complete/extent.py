"""The parts of a predicted organ that its label map cannot hold: those outside its grid, and under other labels."""

from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...fitting.refusal import RefusalError
from ...geometry.grid import Volume
from ...io.images.segment import Segment
from ..extension import find_index_limits, pad_to_indices

# Of the organ. Less outside the grid, or under other labels, is within the prediction's error.
MIN_OUTSIDE_FRACTION, MIN_OCCUPIED_FRACTION = 0.01, 0.05
MAX_OCCUPIED_FRACTION = 0.5  # Of the organ. With more under other labels, no useful result is left.
SAMPLE_COUNT = 400_000  # Voxels of a prediction. A finer one is subsampled.
PADDING_FRACTION = 0.1  # Of the organ's extent, since the prediction on the extended grid may differ.


class Shortfall(NamedTuple):
    """The `fraction` of the predicted organ that cannot be added to the label map, and `notes` about it."""

    fraction: float
    notes: tuple[str, ...]


def extend_cropped_segment(segment: Segment, logits: Volume, scan: Volume | None) -> Segment | None:
    """Return `segment` on a grid that holds the organ of `logits`, or None if it needs or allows no larger one."""
    grid, points = segment.grid, _list_organ_points(logits)
    indices, (first, last) = grid.to_index(points), find_index_limits(segment, scan)
    is_reachable = np.all((indices > first - 0.5) & (indices < last + 0.5), axis=1)
    if segment.has_fixed_grid or np.mean(is_reachable & ~grid.contains_points(points)) < MIN_OUTSIDE_FRACTION:
        return None
    padding = PADDING_FRACTION * np.ptp(indices, axis=0)
    low, high = np.maximum(indices.min(axis=0) - padding, first), np.minimum(indices.max(axis=0) + padding, last)
    return pad_to_indices(segment, low, high)


def measure_shortfall(segment: Segment, logits: Volume) -> Shortfall:
    """Return how much of the organ of `logits` cannot be added to `segment`.

    Raise `RefusalError` if other labels cover most of it.
    """
    points = _list_organ_points(logits)
    is_visible, fraction, notes = segment.grid.contains_points(points), 0.0, []
    if (outside_fraction := 1 - float(is_visible.mean())) > MIN_OUTSIDE_FRACTION:
        fraction += outside_fraction
    voxels = np.minimum(
        np.floor(segment.grid.to_index(points[is_visible]) + 0.5), np.array(segment.grid.shape) - 1
    ).astype(int)
    box = tuple(map(slice, voxels.min(axis=0), voxels.max(axis=0) + 1))
    is_free = segment.find_addable(box)[tuple((voxels - voxels.min(axis=0)).T)] | segment.organ.contains_voxels(voxels)
    if (occupied_fraction := np.count_nonzero(~is_free) / len(points)) > MIN_OCCUPIED_FRACTION:
        occupant = segment.find_occupant(voxels[~is_free])
        cause = f"{occupied_fraction:.0%} of the organ lies under other labels, mostly {occupant}"
        if occupied_fraction > MAX_OCCUPIED_FRACTION:
            raise RefusalError(
                segment.name, f"{cause}, which are never changed; if it marks unannotated voxels, set it to 0"
            )
        fraction += occupied_fraction
        notes.append(f"About {cause}, where nothing can be added.")
    return Shortfall(fraction, tuple(notes))


def _list_organ_points(logits: Volume) -> Array:
    step = max(round((logits.voxels.size / SAMPLE_COUNT) ** (1 / 3)), 1)
    return logits.grid.to_world(step * np.argwhere(logits.voxels[::step, ::step, ::step] > 0))
