"""The coarse and the fine fit to painted contours and to the scan."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...fitting.evidence.contours import ContourEvidence
from ...fitting.evidence.intensity import ImageRoi, IntensityEvidence
from ...fitting.fitting_model import FittingModel
from ...fitting.loop import Evidence, Fit, Stage, fit_prior, make_schedule
from ...fitting.paint.sections import Sections
from ...fitting.painted_planes import Plane
from ...geometry.point_cloud import Matches

COARSE_SCHEDULE = make_schedule((1, 0.5), (0.4, 0.1), 8)
FINE_SCHEDULE = make_schedule((0.4, 0.25), (0.09, 0.04), 6)
SCAN_SCHEDULE = make_schedule((0.25, 0.05), (0.2, 0.03), 12)
# In organ radii. Intensities are sampled well below the contours, which may be slightly misplaced.
INTENSITY_DEPTHS, CONTOUR_SEARCH_RADIUS, MAX_WARM_START_RESIDUAL = (0.05, 0.1, 0.17, 0.25), 0.2, 0.1
CONTRAST_RANGE = (2, 6)  # The background levels at which uncalibrated edges have reliability 0 and 1.


@dataclass(frozen=True, eq=False)
class SliceFit:
    """The `fit` to `evidence`, which combines the `contours` of the painted `sections` and the `intensity` in `roi`."""

    sections: Sections
    contours: ContourEvidence
    roi: ImageRoi | None
    intensity: IntensityEvidence | None
    evidence: Evidence
    fit: Fit
    notes: tuple[str, ...]

    @property
    def finished_planes(self) -> list[Plane]:
        """The painted planes that are not partial."""
        return [plane for plane in self.sections.planes if plane not in self.contours.partial_planes]


def is_reusable(fit: Fit, model: FittingModel, contours: ContourEvidence) -> bool:
    """Return whether the earlier `fit` is of `model` and lies close to `contours`."""
    if fit.mean.points.shape != model.mean.points.shape or not np.allclose(fit.mean.points, model.mean.points):
        return False
    return bool(np.median(contours(fit, fit.radius).distance) < MAX_WARM_START_RESIDUAL * fit.radius)


def run_coarse_fit(model: FittingModel, contours: ContourEvidence, previous: Fit | None) -> Fit:
    """Fit `model` to `contours` from the mean shape, or take a single step from the `previous` fit."""
    fit = previous or model.create_initial_fit(contours.samples.points.mean(axis=0))
    return fit_prior(model.prior, contours, fit, COARSE_SCHEDULE[-1:] if previous else COARSE_SCHEDULE)


def estimate_intensity_model(contours: ContourEvidence, fit: Fit, roi: ImageRoi) -> IntensityEvidence:
    """Estimate the intensities in `roi` inside `contours` and around `fit`, and calibrate the edges on `contours`."""
    points = contours.samples.offset_inward(contours.radius * np.array(INTENSITY_DEPTHS))
    intensity = IntensityEvidence.from_roi(fit, roi, points)
    if len(contours.edge_samples.points):
        return intensity.calibrate_edges(contours.edge_samples)
    # Scribbles show no edge to calibrate on, so rely on the contrast.
    return replace(
        intensity, edge_reliability=float(np.interp(abs(intensity.background_level), CONTRAST_RANGE, (0, 1)))
    )


def run_fine_fit(
    model: FittingModel, contours: ContourEvidence, scan: IntensityEvidence | None, coarse: Fit, is_warm_start: bool
) -> tuple[Evidence, Fit]:
    """Return the joint evidence of `contours` and `scan`, and the fit of `model` to it, starting from `coarse`.

    `is_warm_start` skips the first half of the schedule.
    """

    def run_schedule(evidence: Evidence, stages: list[Stage]) -> Fit:
        return fit_prior(model.prior, evidence, coarse, stages[-len(stages) // 2 :] if is_warm_start else stages)

    if scan is None:
        return contours, run_schedule(contours, FINE_SCHEDULE)

    match_jointly = partial(_match_jointly, contours, scan)
    fit = run_schedule(match_jointly, SCAN_SCHEDULE)
    if scan.edge_reliability < 1:
        # Even weakly weighted edges make the fit drift, so interpolate toward the fit without the scan.
        shape_only = fit.pose.invert()(run_schedule(contours, FINE_SCHEDULE).surface.points)
        fit = replace(fit, shape=shape_only + scan.edge_reliability * (fit.shape - shape_only))
    return match_jointly, fit


def _match_jointly(contours: ContourEvidence, scan: IntensityEvidence, fit: Fit, search_radius: float) -> Matches:
    return Matches.concatenate(contours(fit, CONTOUR_SEARCH_RADIUS * fit.radius), scan(fit, search_radius))
