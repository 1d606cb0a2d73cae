"""Refining by the prior: fit it to the reliable part of a mask, and propose edits where the two differ."""

from collections.abc import Iterable, Iterator

from ...fitting.evidence.boundary import BoundaryEvidence
from ...fitting.evidence.clicks import Clicks
from ...fitting.fitting_model import FittingModel
from ...fitting.loop import Fit
from ...fitting.preprocessed_mask import PreprocessedMask
from ...geometry.grid import Volume
from ...networks.boundary_classifier import load_boundary_classifier
from ...networks.boundary_features import compute_boundary_features
from ...progress import Progress
from ...results import notes
from ...results.input_cache import InputCache
from ...validation.masks import MaskValidator
from .candidates import find_candidates
from .mask_fit import MaskFit, fit_to_mask, run_coarse_fits
from .proposal import Edit, Proposal
from .scoring import ScoredCandidate, score_candidates

# The support below which nothing is applied. A ragged boundary has less support even where it is correct.
RELIABLE_SUPPORT, RELIABLE_RAGGED_SUPPORT = 0.26, 0.06


def propose_by_prior(
    validator: MaskValidator,
    scan: Volume | None,
    clicks: Clicks,
    min_confidence: float,
    cache: InputCache,
    progress: Progress,
) -> Proposal:
    """Return the edits of at least `min_confidence` that the validator's model, `scan` and `clicks` suggest."""
    model, mask = validator.model, validator.mask

    # 1. Classify each boundary sample as correct, too far out or too far in.
    boundary, coarse_fit = cache.get_or_compute(("boundary", model), lambda: _classify_boundary(model, mask))

    # 2. Fit the prior to the correct samples and to the scan.
    progress("Refining", 1, 3)
    # A click that confirms the mask does not steer, so that the edit which it vetoes is withheld in one piece.
    clicks = clicks.select_contradicting(mask.organ, mask.grid)
    fitted = fit_to_mask(model, boundary, coarse_fit, scan, clicks)
    validator.check_support(fitted.support)

    # 3. Find the regions where the mask and the fit differ, and score them.
    progress("Refining", 2, 3)
    scored = score_candidates(list(find_candidates(mask, fitted.surface)), fitted)
    edits = _make_edits(fitted, (entry for entry in scored if entry.confidence >= min_confidence))
    is_reliable = fitted.support > RELIABLE_SUPPORT + mask.raggedness * (RELIABLE_RAGGED_SUPPORT - RELIABLE_SUPPORT)
    messages = notes.describe_fit_anomalies(fitted.fit, mask.grid, fitted.intensity)
    return Proposal(fitted.fit, tuple(edits), tuple(messages), is_reliable)


def _classify_boundary(model: FittingModel, mask: PreprocessedMask) -> tuple[BoundaryEvidence, Fit]:
    """Return the classified boundary of `mask`, and the more flexible of the coarse fits that it was judged by."""
    fits = run_coarse_fits(model, mask)
    features = compute_boundary_features(model, mask, fits)
    probabilities = load_boundary_classifier().predict_probabilities(features, mask.samples, mask.radius)
    return BoundaryEvidence(mask, probabilities), fits[-1]


def _make_edits(fitted: MaskFit, scored: Iterable[ScoredCandidate]) -> Iterator[Edit]:
    scan = fitted.intensity
    # A probable deep edit comes before the layer, which would otherwise take the voxels that join it to the organ.
    for candidate, confidence, supported in sorted(scored, key=lambda e: (e.confidence < 0.5, e.candidate.is_layer)):
        if (
            scan
            and scan.is_reliable
            and candidate.kind == "add"
            and supported is not False
            and not candidate.is_isolated
        ):
            candidate = candidate.restrict_to(scan.soft_tissue_distance)
        yield Edit(candidate.kind, candidate.compute_region(fitted.boundary.mask), confidence, supported)
