"""Fitting the model to a whole mask: coarsely to all of its boundary, then finely to the inliers and the scan."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import softmax

from ...fitting.evidence.boundary import INLIER, TOO_FAR_IN, TOO_FAR_OUT, BoundaryEvidence
from ...fitting.evidence.clicks import NO_CLICKS, Clicks, steer_fit
from ...fitting.evidence.intensity import ImageRoi, IntensityEvidence
from ...fitting.fitting_model import FittingModel
from ...fitting.free_form import fit_free_form
from ...fitting.loop import Evidence, Fit, fit_prior, make_schedule
from ...fitting.preprocessed_mask import PreprocessedMask
from ...geometry.grid import Volume
from ...geometry.masks import compute_weighted_centroid
from ...geometry.point_cloud import Matches
from ...geometry.surface import Surface
from ...networks.boundary_classifier import build_pooling_matrices

STIFF_SCHEDULE = make_schedule((0.5, 0.2), (2, 0.6), 7)
FLEXIBLE_SCHEDULE = make_schedule((0.2, 0.1), (0.4, 0.15), 5)
SHAPE_SCHEDULE = make_schedule((0.3, 0.07), (0.2, 0.04), 9)
PRE_SCAN_SCHEDULE = SHAPE_SCHEDULE[:4]
SCAN_SCHEDULE = make_schedule((0.2, 0.05), (0.15, 0.035), 9)
INTENSITY_DEPTHS = (0.08, 0.14, 0.2, 0.3)  # Organ radii below the boundary, at which the organ's intensity is sampled.
SAMPLE_INTENSITY_LOGIT = 4.0  # The most that the scan adds to a boundary sample's class logit.
RAGGED_BOUNDARY_WEIGHT = 0.15  # A threshold's boundary adds little information to the scan itself.
RAGGED_EDGE_OFFSET = -0.25  # Working voxels. Raters draw slightly outside an edge.


@dataclass(frozen=True, eq=False)
class MaskFit:
    """The `fit` of `model` to the `boundary` and `intensity` evidence, and the detailed `surface` derived from it.

    `support` is the weight of the boundary that agrees with the fit, which is about 0.7 for a correct mask.
    """

    model: FittingModel
    fit: Fit
    boundary: BoundaryEvidence
    intensity: IntensityEvidence | None
    surface: Surface
    support: float


def run_coarse_fits(model: FittingModel, mask: PreprocessedMask) -> tuple[Fit, Fit]:
    """Return a stiff fit of `model` to all of `mask`, which exposes faults, and a flexible one, for unusual organs."""
    scale, boundary = np.sqrt(mask.radius / model.radius), BoundaryEvidence.from_inliers(mask)
    translation = compute_weighted_centroid(mask.signed_distance) - scale * model.weighted_centroid
    stiff = fit_prior(model.blend, boundary, model.create_initial_fit(translation, scale), STIFF_SCHEDULE)
    return stiff, fit_prior(model.blend, boundary, stiff, FLEXIBLE_SCHEDULE)


def fit_to_mask(
    model: FittingModel, boundary: BoundaryEvidence, fit: Fit, scan: Volume | None, clicks: Clicks = NO_CLICKS
) -> MaskFit:
    """Continue from the coarse `fit` with `model`'s prior, to `boundary`, a reliable `scan` and `clicks`."""
    boundary, intensity, schedule = boundary.reclassify_near_clicks(clicks), None, SHAPE_SCHEDULE
    evidence: Evidence = boundary
    if scan is not None:
        closer_fit = fit_prior(model.prior, boundary, fit, PRE_SCAN_SCHEDULE)
        intensity = _estimate_intensity_model(boundary, closer_fit, scan)
        if intensity.is_reliable:
            fit, boundary = closer_fit, _update_class_probabilities(boundary, intensity)
            evidence, schedule = partial(_match_jointly, boundary, intensity), SCAN_SCHEDULE
    evidence, fit = steer_fit(model.prior, evidence, fit_prior(model.prior, evidence, fit, schedule), clicks)
    surface = fit_free_form(model.prior.residual, evidence, fit, schedule[-1].search_radius)
    return MaskFit(model, fit, boundary, intensity, surface, _compute_support(boundary, fit))


def _estimate_intensity_model(boundary: BoundaryEvidence, fit: Fit, scan: Volume) -> IntensityEvidence:
    """Sample the organ's intensity below the more probable half of the boundary, which excludes leaks."""
    mask, inlier = boundary.mask, boundary.class_probabilities[:, INLIER]
    samples = mask.samples.select_points(inlier >= np.median(inlier))
    points = samples.offset_inward(mask.radius * np.array(INTENSITY_DEPTHS))
    roi = ImageRoi.from_scan(scan, fit, mask.samples.points)
    intensity = IntensityEvidence.from_roi(fit, roi, points[mask.filled_occupancy.interpolate_at(points) > 0.9])
    calibrated = intensity.calibrate_edges(samples)
    # The more ragged a boundary, the less it can calibrate the scan, and the more the scan's contrast must decide.
    from_boundary = calibrated.edge_offset, calibrated.edge_reliability
    from_contrast = RAGGED_EDGE_OFFSET * intensity.spacing, np.interp(abs(intensity.background_level), (4, 9), (0, 1))
    offset, reliability = np.average([from_boundary, from_contrast], 0, (1 - mask.raggedness, mask.raggedness)).tolist()
    return replace(intensity, edge_offset=offset, edge_reliability=reliability)


def _update_class_probabilities(boundary: BoundaryEvidence, intensity: IntensityEvidence) -> BoundaryEvidence:
    """Return `boundary` with its class probabilities updated by the intensities on both sides of each sample."""
    mask, samples = boundary.mask, boundary.mask.samples
    values, log_ratio = intensity.sample_profiles(samples.points, samples.normals, np.array([-4, -3, -2, -1, 1, 2, 3]))
    inner, outer = np.mean(log_ratio[:, :3] > 0, axis=1), np.mean(log_ratio[:, 4:] > 0, axis=1)
    logits = np.zeros_like(boundary.class_probabilities)
    logits[:, TOO_FAR_IN] = inner * outer * np.exp(-0.5 * ((values[:, 3] - values[:, 4]) / 1.5) ** 2)
    logits[:, TOO_FAR_OUT] = (1 - mask.raggedness) * (0.7 - inner)
    logits *= SAMPLE_INTENSITY_LOGIT * intensity.field_of_view.contains_points(samples.points)[:, None]
    gather, scatter = build_pooling_matrices(samples, mask.radius)[0]
    logits = np.log(boundary.class_probabilities + 1e-9) + scatter @ (gather @ logits)
    return BoundaryEvidence(mask, softmax(logits, axis=1))


def _match_jointly(boundary: BoundaryEvidence, intensity: IntensityEvidence, fit: Fit, search_radius: float) -> Matches:
    weight = 1 + boundary.mask.raggedness * (RAGGED_BOUNDARY_WEIGHT - 1)
    return Matches.concatenate(boundary(fit, 1.3 * search_radius).scale_weights(weight), intensity(fit, search_radius))


def _compute_support(boundary: BoundaryEvidence, fit: Fit) -> float:
    mask, points = boundary.mask, fit.surface.points
    visible = mask.is_in_field_of_view(points).mean()
    # Normalise by the visible fraction, but discount a small visible part, which could belong to any organ.
    support = boundary(fit, 0.1 * fit.radius).weight.sum() / (0.5 + 0.5 * visible) * min(visible / 0.4, 1)
    # For ragged masks, subtract the fraction of points deep inside: leaks attach by narrow bridges only.
    deep_fraction = np.mean(mask.signed_distance.interpolate_at(points) > 0.12 * fit.radius)
    return float(support - mask.raggedness * deep_fraction)
