"""Finding the organ in a whole CT at low resolution, and choosing the window that the network then sees."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..fitting.fitting_model import FittingModel
from ..geometry.components import label_components
from ..geometry.grid import Grid, Volume, find_bounding_box
from ..parallel import run_concurrently
from .ct_detail import CtDetail
from .ct_input import LOCATOR_SPACING_MM, SPACING_MM, CtWindow, is_ct
from .ct_network import load_ct_network

MIN_ORGAN_FRACTION = 0.06  # Of the mean volume. A smaller detection is not believed.
MARGIN_MM, MAX_EXTENSION_MM = 14.0, 70.0  # Around the located organ, and beyond it toward the user's voxels.


@dataclass(frozen=True, eq=False)
class LocatedOrgan:
    """The `corners` (8, 3) of the organ's bounding box in a scan, and its `window` and `detail` around them.

    `logits` (Z, Y, X) are the network's, from that window alone. `key` identifies the network and the scan.
    """

    corners: Array
    window: CtWindow
    detail: CtDetail
    logits: Array
    key: tuple[object, ...]


def locate_organ(
    model: FittingModel, scan: Volume | None, marked: Array, previous: LocatedOrgan | None = None
) -> LocatedOrgan | None:
    """Return the organ of `model` in `scan`, or None if `model` has no network, or `scan` is no CT or lacks the organ.

    The window extends toward the user's `marked` LPS points (S, 3), which may include a tumour that the locator missed.
    The work of a `previous` call is reused if it was for the same scan.
    """
    if not model.network or scan is None or not is_ct(scan):
        return None
    key = model.network, scan.fingerprint
    previous = previous if previous and previous.key == key else None
    corners = previous.corners if previous else _find_corners(model, scan)
    if corners is None:
        return None
    indices, spacing = scan.grid.to_index(corners), scan.grid.spacing
    low, high, margin, reach = indices.min(axis=0), indices.max(axis=0), MARGIN_MM / spacing, MAX_EXTENSION_MM / spacing
    indices = np.r_[indices, scan.grid.to_index(marked).clip(low - reach, high + reach)]
    # Marks near the located box do not move the window, so that a preview can reuse it.
    low = np.where(indices.min(axis=0) < low - margin / 2, indices.min(axis=0), low) - margin
    high = np.where(indices.max(axis=0) > high + margin / 2, indices.max(axis=0), high) + margin
    bounds = scan.grid.to_world(np.array([low, high]))
    if previous and np.array_equal(previous.window.bounds, bounds):
        return previous
    window = CtWindow.from_scan(scan, bounds, SPACING_MM)
    logits, detail = run_concurrently(
        lambda: load_ct_network(model.network).compute_logits(window.build_channels()),
        lambda: CtDetail.from_scan(scan, window),
    )
    return LocatedOrgan(corners, window, detail, logits, key)


def _find_corners(model: FittingModel, scan: Volume) -> Array | None:
    # Skipping voxels that are far finer than the locator's saves most of the resampling.
    upright = scan.reorient_to_lps()
    strides = np.maximum(LOCATOR_SPACING_MM / 3 // upright.grid.spacing, 1).astype(int)
    voxels = upright.voxels[tuple(slice(None, None, stride) for stride in strides)]
    sparse = Volume(voxels, Grid(voxels.shape, upright.grid.origin, strides[:, None] * upright.grid.steps))
    window = CtWindow.from_scan(sparse, scan.grid.corners, LOCATOR_SPACING_MM)
    logits = load_ct_network(model.network).compute_logits(window.build_channels())
    found = (logits > 0) & window.in_view
    labels, counts = label_components(found)
    best = np.bincount(labels[found], logits[found], len(counts)).argmax()
    if counts[best] * window.grid.voxel_size < MIN_ORGAN_FRACTION * model.mean.size:
        return None
    return window.grid.crop(find_bounding_box(labels == best)).corners
