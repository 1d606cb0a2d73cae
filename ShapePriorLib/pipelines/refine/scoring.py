"""The probability that each candidate is a fault, from its shape and from the scan's intensities."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.special import expit

from ...arrays import Array
from ...fitting.evidence.boundary import TOO_FAR_IN, TOO_FAR_OUT, BoundaryEvidence
from ...fitting.evidence.intensity import IntensityEvidence
from ...fitting.preprocessed_mask import PreprocessedMask
from ...networks.boundary_classifier import load_boundary_classifier
from .candidates import Candidate
from .mask_fit import MaskFit
from .scan_support import ScanSupport

# Fractions of the mask's volume. Correct labels have small cavities and grooves for vessels, and differ between raters.
CAVITY_FRACTION, VESSEL_FRACTION, LARGE_FRACTION = 0.0015, 0.015, 0.04
MINOR_FRACTION = {"add": 0.021, "remove": 0.012}
ISLAND_DISTANCE = 0.2  # Organ radii from the fit. Correct labels have closer islands where a thin lobe breaks up.
CONFIDENT_LOGIT, COOCCURRENCE_LOGIT, REGION_INTENSITY_LOGIT = 1.0, 1.4, 7.0
MAX_LESION_CONTRAST = 0.42  # As a fraction of the background level. Fluid has more contrast.
MIN_ENCLOSED_FRACTION = 0.7  # Of a lesion's surface, adjacent to the mask.
MAX_UNSUPPORTED_CONFIDENCE = 0.3  # Of a candidate that the scan opposes.
LAYER_THICKNESS = 0.02  # Organ radii. A layer of this mean thickness is as likely a fault as the fit's error.
LAYER_SLOPE, LAYER_LOGIT = 6.0, 3.0  # Per log thickness; and what a certain layer adds to deep candidates of its kind.
# The discount rises over a range of the residual's std, relative to its median, and fades over a range of sizes.
HILUM_LOGIT, HILUM_STD_RATIOS, HILUM_FRACTIONS = 5.0, (2.1, 2.7), (0.12, 0.2)


class ScoredCandidate(NamedTuple):
    """A `candidate`, its `confidence` from 0 to 1, and whether it is `supported` by the scan, or None if unknown."""

    candidate: Candidate
    confidence: float
    supported: bool | None


def score_candidates(candidates: Sequence[Candidate], fitted: MaskFit) -> list[ScoredCandidate]:
    """Return `candidates` scored by the boundary and intensity evidence of `fitted`, in descending order of confidence.

    Faults tend to occur together. If another boundary candidate has a logit above `CONFIDENT_LOGIT`, up to
    `COOCCURRENCE_LOGIT` is added to each candidate larger than `LARGE_FRACTION` of the mask. A method that errs one way
    over the whole surface does so in depth too, so the layer adds up to `LAYER_LOGIT` to the others of its kind.
    """
    mask, scored = fitted.boundary.mask, []
    # The usual paired organ is the kidney, whose cysts and tumours bulge and enhance less than its parenchyma.
    scan, has_bulging_lesions = fitted.intensity, fitted.model.is_paired
    support = ScanSupport(scan, mask, fitted.surface, has_bulging_lesions) if scan else None
    logits = {c: _compute_shape_logit(c, fitted.boundary) - _compute_hilum_discount(c, fitted) for c in candidates}
    layer_confidences = {c.kind: expit(logit) for c, logit in logits.items() if c.is_layer}
    for candidate, logit in logits.items():
        if not candidate.is_layer:
            others = (value for other, value in logits.items() if other is not candidate and not other.is_isolated)
            size_factor = np.clip(np.log(candidate.size / (LARGE_FRACTION * mask.size)), 0, 1)
            logit += (max(others, default=0) > CONFIDENT_LOGIT) * COOCCURRENCE_LOGIT * size_factor
            logit += LAYER_LOGIT * layer_confidences.get(candidate.kind, 0)
        scored.append(ScoredCandidate(candidate, *_apply_intensity_evidence(logit, candidate, support)))
    # A large addition that the scan opposes may be a resection, and the whole organ's fit then misplaces vessels too.
    opposed = (entry.candidate for entry in scored if entry.supported is False)
    if any(c.kind == "add" and not c.is_isolated and c.size > VESSEL_FRACTION * mask.size for c in opposed):
        scored = [e._replace(supported=None) if e.supported and e.candidate.kind == "add" else e for e in scored]
    return sorted(scored, key=lambda entry: -entry.confidence)


def compute_region_features(candidate: Candidate, boundary: BoundaryEvidence) -> Array:
    """Return the calibration's inputs (3,): the outlier logit of `boundary` at `candidate`, its log size, and 1."""
    mask, samples, is_addition = boundary.mask, boundary.mask.samples, candidate.kind == "add"
    offsets = candidate.core.grid.spacing[0] * np.array([1, 1 + 3 * mask.raggedness])[:, None, None]
    probes = samples.points + (offsets if is_addition else -offsets) * samples.normals
    is_adjacent = candidate.core.interpolate_at(probes).max(axis=0) > 0.3
    depths = np.maximum(candidate.surface_distance.interpolate_at(samples.points[is_adjacent]), 0)
    outlier = boundary.class_probabilities[is_adjacent, TOO_FAR_IN if is_addition else TOO_FAR_OUT]
    probability = (outlier @ depths + 1e-9) / (depths.sum() + 1e-6)
    return np.array([np.log((probability + 0.003) / (1.003 - probability)), np.log(candidate.size / mask.size), 1])


def _compute_shape_logit(candidate: Candidate, boundary: BoundaryEvidence) -> float:
    mask, is_addition, fraction = boundary.mask, candidate.kind == "add", candidate.size / boundary.mask.size
    if candidate.is_layer:
        return LAYER_SLOPE * np.log(candidate.layer_thickness / (LAYER_THICKNESS * mask.radius))
    if candidate.is_isolated and is_addition:
        return 2 * np.log(fraction / CAVITY_FRACTION)
    if candidate.is_isolated:
        return min(3 * np.log(candidate.max_depth / (ISLAND_DISTANCE * mask.radius)), 4)
    # Small differences are discounted as inter-rater variation, which does not explain a ragged mask.
    discount = (1 - mask.raggedness) * 1.5 * min(np.log(fraction / MINOR_FRACTION[candidate.kind]), 0)
    return compute_region_features(candidate, boundary) @ load_boundary_classifier().calibration + discount


def _compute_hilum_discount(candidate: Candidate, fitted: MaskFit) -> float:
    """Return the logit to subtract if `candidate` lies where correct labels depart most from the model's fits.

    That is a hilum such as the renal sinus, which one rater fills and another hollows out.
    """
    if candidate.is_isolated and candidate.kind == "remove":
        return 0.0
    std = np.sqrt(fitted.model.prior.residual.point_terms.scale[:, 0, 0])
    nearest = KDTree(fitted.fit.surface.points).query(candidate.sample_points)[1]
    variability = np.interp(np.percentile(std[nearest], 80) / np.median(std), HILUM_STD_RATIOS, (0, 1))
    return float(variability * np.interp(candidate.size / fitted.boundary.mask.size, HILUM_FRACTIONS, (HILUM_LOGIT, 0)))


def _apply_intensity_evidence(
    logit: float, candidate: Candidate, support: ScanSupport | None
) -> tuple[float, bool | None]:
    """Return the confidence in `candidate` given its shape `logit` and the scan, and whether the scan supports it."""
    if support is None:
        return float(expit(logit)), None
    scan, mask = support.scan, support.mask
    points = candidate.sample_points[scan.field_of_view.contains_points(candidate.sample_points)]
    if not len(points):
        return float(expit(logit)), None
    organ_fraction, reliability = scan.measure_organ_fraction(points), scan.edge_reliability
    supported = support.assess_candidate(candidate, organ_fraction)
    # A ragged mask was derived from the intensities, so they are no independent evidence.
    weight = 0 if candidate.is_isolated else reliability**2 * (1 - mask.raggedness)
    if candidate.is_layer:
        pass  # Its voxels straddle the boundary, so their intensities are neither the organ's nor another tissue's.
    elif candidate.kind == "remove":
        logit += weight * REGION_INTENSITY_LOGIT * (min(1 - organ_fraction, 0.6) - 0.45)
    elif organ_fraction > 0.3 + 0.25 * reliability or _is_lesion(candidate, mask, scan, points):
        # Only a reliable scan extends the fit over vessels, so only then is a small size penalised.
        logit += weight * 2 * np.clip(np.log(candidate.size / (VESSEL_FRACTION * mask.size)), -int(scan.is_reliable), 1)
    else:
        supported = False
    return float(min(expit(logit), MAX_UNSUPPORTED_CONFIDENCE if supported is False else 1)), supported


def _is_lesion(candidate: Candidate, mask: PreprocessedMask, scan: IntensityEvidence, points: Array) -> bool:
    """Return whether `candidate` is soft tissue that `mask` nearly encloses, as a tumour is and a resection is not."""
    contrast, core = abs(np.median(scan.values.interpolate_at(points, None))), candidate.core
    is_soft_tissue = contrast < MAX_LESION_CONTRAST * abs(scan.background_level)
    if not is_soft_tissue or candidate.is_isolated:
        return bool(is_soft_tissue)
    shell = core.grid.to_world(np.argwhere(ndimage.binary_dilation(core.voxels, iterations=3) & ~core.voxels))
    return bool(np.mean(mask.occupancy.interpolate_at(shell) > 0.5) > MIN_ENCLOSED_FRACTION)
