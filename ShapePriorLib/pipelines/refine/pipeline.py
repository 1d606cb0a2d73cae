"""`Model.refine`: repair a mask's artefacts, propose edits to the rest, and select those to apply."""

from dataclasses import replace

from ...blas import limit_blas_threads
from ...fitting.evidence.clicks import NO_CLICKS, Clicks
from ...fitting.fitting_model import FittingModel
from ...geometry.grid import Volume
from ...io.images.segment import Segment
from ...parallel import run_concurrently
from ...progress import Progress, ignore_progress
from ...results import notes
from ...results.result import Result, WarmStart, compute_volume_ml, select_cache
from ...validation.masks import MaskValidator
from ...validation.scans import check_overlap
from ..clicks import obey_clicks
from ..ct_pairing import pair_with_scan
from .artefacts import repair_artefacts
from .ct_route import is_mask_of_scanned_organ, propose_by_network
from .prior_route import propose_by_prior
from .selection import AcceptedKinds, AllowedKinds, SelectionPolicy, select_corrections


@limit_blas_threads()
def refine_segment(
    model: FittingModel,
    segment: Segment,
    scan: Volume | None = None,
    *,
    clicks: Clicks = NO_CLICKS,
    accept: AcceptedKinds = "safe",
    sensitivity: float = 0.5,
    allow: AllowedKinds = "both",
    start: WarmStart | None = None,
    progress: Progress = ignore_progress,
) -> Result:
    """Return the corrections that `model` and the optional `scan` suggest for `segment`, or raise `RefusalError`.

    The options are those of `Model.refine`.
    """
    policy = SelectionPolicy(accept, allow, sensitivity)

    # 1. Repair the artefacts, so that no later stage sees them. Meanwhile 2. find the organ in a CT, by the network.
    progress("Refining", 0, 3)
    cache = select_cache(start, segment)
    repaired, pairing = run_concurrently(
        lambda: cache.get_or_compute("repairs", lambda: repair_artefacts(segment.organ, segment.grid)),
        lambda: pair_with_scan(model, segment, scan, start, cache),
    )
    mask, repairs = repaired

    # 3. Propose edits to the repaired mask: by the network, or else by the prior.
    if pairing and is_mask_of_scanned_organ(pairing):
        proposal = propose_by_network(model, mask.organ, mask.grid, pairing, clicks, start, cache)
    else:
        validator = cache.get_or_compute((model, segment.name), lambda: MaskValidator(model, mask, segment.name))
        validator.check_mask()  # Refuses another organ, and a wrong orientation or spacing.
        check_overlap(scan, mask.samples.points)
        scan = None if pairing else scan  # It shows the organ elsewhere, so it would mislead.
        proposal = propose_by_prior(validator, scan, clicks, policy.min_confidence, cache, progress)
        proposal = replace(proposal, suspected_defect=validator.defect)

    # 4. Select the corrections to list and to apply.
    corrections = select_corrections(segment, repairs, proposal, policy)
    progress("Refining", 3, 3)

    messages = [] if proposal.is_reliable else [notes.LOW_SUPPORT]
    messages += [*notes.describe_corrections(corrections, segment.grid, has_scan=scan is not None), *proposal.notes]
    messages += [notes.SCAN_IGNORED] if pairing and scan is None else []
    start = WarmStart(proposal.fit, located=pairing.unguided.located if pairing else None, cache=cache)
    volume_ml = compute_volume_ml(segment.organ, segment.grid)
    result = Result(
        proposal.fit.surface,
        corrections,
        tuple(messages),
        volume_ml,
        segment,
        start,
        suspected_defect=proposal.suspected_defect,
    )
    return obey_clicks(result, clicks)
