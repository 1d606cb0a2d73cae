"""Dividing the difference between a mask and the CT network's prediction into candidate corrections."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy.special import logit

from ...arrays import Array, Box
from ...geometry.components import Components
from ...geometry.grid import Grid, Region
from ...geometry.morphology import dilate_voxels
from ...geometry.separable import convolve_separably
from ...parallel import run_concurrently
from ...results.result import CorrectionKind
from ..ct_prediction import MAX_LOGIT, CtPrediction

MIN_CORE_FRACTION, MIN_CORE_COUNT = 0.6, 8  # Of a voxel's neighbours that differ too, and of such voxels in a core.
RIM_STEPS = 3  # Window voxels, over which a local correction follows the difference beyond its core.
CLICK_RADIUS_MM = 16
MAX_CORE_COUNT = 30
DISTANT_FEATURES = np.array([MAX_LOGIT, MAX_LOGIT, 1, 0])  # Of a voxel beyond the window, in the order of the fields.


class Zone(IntEnum):
    """Shallow errors all over the surface, mask beyond the window, missing fluid, and any other deep region."""

    SURFACE = 0
    DISTANT = 1
    FLUID = 2
    LOCAL = 3


@dataclass(frozen=True, eq=False)
class CtCandidate:
    """A `region` of the input's grid to add or remove, from one `zone`. Its `size` is a fraction of the organ's.

    `margin` is the network's mean logit in favour of the change, and `unguided_margin` the same from the scan alone.
    `thickness` is the mean fraction of a voxel's neighbours that differ too. `hypodense_fraction` is the fraction
    of the region that is soft tissue no brighter than the organ, as most tumours are.
    """

    kind: CorrectionKind
    zone: Zone
    region: Region
    size: float
    margin: float
    unguided_margin: float
    thickness: float
    hypodense_fraction: float


def find_ct_candidates(given: Region, grid: Grid, prediction: CtPrediction, clicks: Array) -> list[CtCandidate]:
    """Return the disjoint candidates that turn the `given` organ on `grid` into that of `prediction`.

    The difference around each of the LPS `clicks` (C, 3) is a candidate of its own, however shallow it is.
    """
    predicted, clicked = prediction.rasterise_organ(grid), np.zeros(prediction.organ.shape, bool)
    for point in clicks:
        box, distance = prediction.window.measure_distance(point, CLICK_RADIUS_MM)
        clicked[box] |= distance < CLICK_RADIUS_MM
    additions, removals = run_concurrently(
        lambda: list(_split_difference("add", predicted.subtract_regions([given]), grid, prediction, clicked)),
        lambda: list(_split_difference("remove", given.subtract_regions([predicted]), grid, prediction, clicked)),
    )
    return additions + removals


def _split_difference(
    kind: CorrectionKind, difference: Region, grid: Grid, prediction: CtPrediction, clicked: Array
) -> Iterator[CtCandidate]:
    """Yield the parts of `difference` on `grid`."""
    window, sign = prediction.window, 1 if kind == "add" else -1
    excess = sign * (prediction.probability - prediction.marked)
    thickness = convolve_separably(excess.clip(0), np.ones(3))
    cores = (thickness > MIN_CORE_FRACTION) | (clicked & (excess > 0.3))
    zones = _label_zones(excess > 0.15, cores, cores & (kind == "add") & dilate_voxels(prediction.fluid))

    # Each differing voxel of the input takes the zone and the features of the nearest window voxel.
    indices = np.array(np.unravel_index(np.flatnonzero(difference.voxels), difference.voxels.shape), np.int32)
    source = grid.crop(difference.box)
    is_visible = ~_find_nearest_voxels(indices, source, window.scan_grid)[1]  # Nothing can be said beyond the scan.
    indices = indices.compress(is_visible, axis=1)
    nearest, is_distant = _find_nearest_voxels(indices, source, window.grid)
    voxel_zones = zones.take(nearest)
    voxel_zones[is_distant & (voxel_zones == Zone.SURFACE)] = Zone.DISTANT
    for number in np.flatnonzero(np.bincount(voxel_zones)).tolist():
        selected = voxel_zones == number
        region = _make_region(indices.compress(selected, axis=1), difference.box)
        counts = np.bincount(nearest[selected & ~is_distant])
        voxels = np.flatnonzero(counts > 0)
        logits = np.array([logit(prediction.probability.take(voxels)), prediction.located.logits.take(voxels)])
        hounsfield = window.hounsfield.take(voxels)
        # At the mask's own edge, a tumour mixes with the fat around it.
        is_hypodense = ((hounsfield > 0) | (excess.take(voxels) < 0.85)) & (hounsfield < prediction.organ_hu + 15)
        features = np.array([*(sign * logits.clip(-MAX_LOGIT, MAX_LOGIT)), thickness.take(voxels), is_hypodense])
        sums = features @ counts[voxels] + (region.voxel_count - counts.sum()) * DISTANT_FEATURES
        size = region.voxel_count * grid.voxel_size / prediction.size
        yield CtCandidate(kind, Zone(min(number, Zone.LOCAL)), region, size, *(sums / region.voxel_count).tolist())


def _find_nearest_voxels(indices: Array, source: Grid, target: Grid) -> tuple[Array, Array]:
    """Return the flat index (S,) in `target` nearest to `indices` (3, S) of `source`, and which lie outside it."""
    matrix, offset = (array.astype(np.float32) for array in source.compute_index_map(target))
    nearest = np.rint(matrix @ indices.astype(np.float32) + offset[:, None]).astype(np.int32)
    is_outside = ((nearest < 0) | (nearest >= np.array(target.shape, np.int32)[:, None])).any(axis=0)
    return np.ravel_multi_index(tuple(nearest), target.shape, "clip"), is_outside


def _label_zones(differs: Array, cores: Array, fluid: Array) -> Array:
    """Return a number for each voxel: one for each of the largest `cores`, spread through the voxels that differ."""
    components = Components.from_mask(cores & ~fluid)
    counts = components.counts
    largest = np.argsort(-counts)[: min(np.count_nonzero(counts >= MIN_CORE_COUNT), MAX_CORE_COUNT)]
    numbers = np.zeros(len(counts), np.uint8)
    numbers[largest] = Zone.LOCAL + np.arange(len(largest))
    zones = components.paint_values(numbers)
    zones[fluid] = Zone.FLUID
    for step in range(RIM_STEPS + 1 if zones.any() else 0):
        # The last step is unrestricted, to reach the input's voxels that lie between the window's.
        zones = np.where((zones == 0) & (differs | (step == RIM_STEPS)), dilate_voxels(zones), zones)
    return zones


def _make_region(indices: Array, box: Box) -> Region:
    """Return the region of the `indices` (3, S) within `box`."""
    low, high, start = indices.min(axis=1), indices.max(axis=1) + 1, [side.start for side in box]
    voxels = np.zeros(high - low, bool)
    voxels[*(indices - low[:, None])] = True
    return Region(tuple(map(slice, (start + low).tolist(), (start + high).tolist())), voxels)
