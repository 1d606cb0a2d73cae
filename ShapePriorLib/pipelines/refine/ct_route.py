"""Proposing edits to a mask with the model's CT network."""

from ...fitting.evidence.clicks import Clicks
from ...fitting.fitting_model import FittingModel
from ...geometry.grid import Grid, Region, merge_regions
from ...parallel import run_concurrently
from ...results import notes
from ...results.input_cache import InputCache
from ...results.result import WarmStart
from ..ct_pairing import CtPairing
from ..ct_prediction import fit_to_prediction, predict_organ
from .ct_candidates import CtCandidate, Zone, find_ct_candidates
from .ct_confidence import compute_confidences
from .proposal import Edit, Proposal

MIN_COVERED_FRACTION = 0.15  # Of the organ in the scan. A mask that covers less is paint.
MIN_SUPPORTED = 0.2  # The confidence below which the scan is inconclusive.
MAX_MERGED_SIZE = 0.015  # Of the organ. In an inexact mask, smaller faults are part of the surface's correction.
MAX_SAFE_ADDITION = 0.3  # Of the organ. Without so large a part, the mask may be a planned remnant.
# To cut a part from an otherwise exact mask: the logit from the scan alone, and the hypodense fraction of a tumour.
MIN_REMOVAL_MARGIN, MIN_TUMOUR_FRACTION = 3.5, 0.9


def is_mask_of_scanned_organ(pairing: CtPairing) -> bool:
    """Return whether the mask of `pairing` is an attempt at the organ, where the scan shows it."""
    return pairing.covered_fraction > MIN_COVERED_FRACTION and not pairing.is_shifted


def propose_by_network(
    model: FittingModel,
    organ: Region,
    grid: Grid,
    pairing: CtPairing,
    clicks: Clicks,
    start: WarmStart | None,
    cache: InputCache,
) -> Proposal:
    """Return an edit for each part of the difference between the mask `organ` on `grid` and the network's output."""
    located = pairing.unguided.located
    occupancy = cache.get_or_compute(("mask", located), lambda: pairing.resample_region(organ, grid))
    prediction = predict_organ(model, located, clicks, mask=occupancy)
    candidates, fit = run_concurrently(
        lambda: find_ct_candidates(organ, grid, prediction, clicks.points),
        lambda: fit_to_prediction(model, prediction, start),
    )
    inexact, confidences = compute_confidences(candidates, prediction)
    is_remnant = any(c.kind == "add" and c.size > MAX_SAFE_ADDITION for c in candidates)
    edits, layers = [], {c.kind: [c.region] for c in candidates if c.zone == Zone.SURFACE}
    for c, confidence in sorted(zip(candidates, confidences, strict=True), key=lambda pair: -pair[0].zone):
        is_supported = confidence > MIN_SUPPORTED and not _may_be_real(c, inexact, is_remnant)
        if c.zone == Zone.SURFACE:
            edits.append(Edit(c.kind, merge_regions(layers[c.kind]), confidence, is_supported or None))
        elif is_supported and min(inexact, confidence) > 0.5 and c.size < MAX_MERGED_SIZE and c.kind in layers:
            layers[c.kind].append(c.region)
        else:
            edits.append(Edit(c.kind, c.region, confidence, is_supported or None))
    return Proposal(fit, tuple(edits), tuple(notes.describe_fit_anomalies(fit, grid, None)))


def _may_be_real(candidate: CtCandidate, inexact: float, is_remnant: bool) -> bool:
    """Return whether the scan cannot tell `candidate` from surgery, or from a tumour that a rater included."""
    if candidate.zone == Zone.SURFACE:
        return is_remnant  # So large a cut makes an exact surface seem inexact.
    if candidate.kind == "add":
        return is_remnant or candidate.zone == Zone.FLUID
    may_be_tumour = candidate.unguided_margin < MIN_REMOVAL_MARGIN or candidate.hypodense_fraction > MIN_TUMOUR_FRACTION
    return may_be_tumour and (is_remnant or inexact < 0.5)
