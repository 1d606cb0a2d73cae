"""Completing an organ by fitting the prior to its paint. It works for any model, with any scan or with none."""

from dataclasses import replace
from math import hypot

from ...fitting.evidence.clicks import Clicks, steer_fit
from ...fitting.evidence.contours import ContourEvidence
from ...fitting.evidence.intensity import ImageRoi
from ...fitting.fitting_model import FittingModel
from ...fitting.paint.reading import read_paint
from ...fitting.painted_planes import Plane
from ...geometry.grid import Volume
from ...io.images.segment import Segment
from ...parallel import run_concurrently
from ...results import notes
from ...results.input_cache import InputCache
from ...results.result import WarmStart
from ...validation.paint import check_contour_fit, check_contours, check_paint_extent
from ...validation.scans import check_overlap
from .filling import build_unet_input, exclude_finished_block, predict_organ_logits
from .partial_slices import PART_OF_ORGAN, detect_partial_planes, is_deliberate_part
from .prediction import OrganPrediction
from .scan_alignment import MISALIGNED, is_aligned
from .slice_fit import SliceFit, estimate_intensity_model, is_reusable, run_coarse_fit, run_fine_fit
from .uncertainty import Uncertainty


def predict_with_prior(
    model: FittingModel,
    segment: Segment,
    scan: Volume | None,
    clicks: Clicks,
    start: WarmStart | None,
    cache: InputCache,
) -> OrganPrediction:
    """Predict the organ that `segment` is part of, or raise `RefusalError`."""
    key = "slice fit", model, scan and scan.fingerprint
    fitted = cache.get_or_compute(key, lambda: fit_to_slices(model, segment, scan, start))
    evidence, fit = steer_fit(model.prior, fitted.evidence, fitted.fit, clicks)
    fitted = replace(fitted, evidence=evidence, fit=fit)
    grid, sections, intensity, finished = segment.grid, fitted.sections, fitted.intensity, fitted.finished_planes

    # 5. Label the unpainted voxels, and meanwhile 6. estimate the uncertainty.
    def predict_logits() -> Volume:
        logits = predict_organ_logits(build_unet_input(model, fitted), intensity)
        return exclude_finished_block(logits, sections, finished) if sections.is_rotated else logits

    def estimate_uncertainty() -> tuple[Uncertainty, Plane | None]:
        uncertainty = Uncertainty.from_fit(model.blend, fitted.evidence, fitted.fit)
        return uncertainty, uncertainty.select_next_slice(grid, sections.find_label_planes(finished or sections.planes))

    logits, estimates = run_concurrently(predict_logits, estimate_uncertainty)
    uncertainty, next_plane = estimates
    reliability = intensity.edge_reliability if intensity else 0
    added_fraction = max(1 - segment.organ.voxel_count * grid.voxel_size / fitted.fit.surface.size, 0)
    posterior_std = uncertainty.compute_log_volume_std(added_fraction, reliability)
    extrapolation_std = uncertainty.estimate_extrapolation_std(sections.grid, sections.planes, reliability)
    prediction = OrganPrediction(
        logits,
        WarmStart(fitted.fit, fitted.roi, cache=cache),
        finished_planes=[],
        partial_planes=[],
        normal_std=uncertainty.normal_std,
        log_volume_std=hypot(posterior_std, extrapolation_std, sections.log_volume_std),
        next_plane=next_plane,
        supported=True if reliability else None,
        notes=(*sections.notes, *fitted.notes, *notes.describe_fit_anomalies(fitted.fit, grid, intensity)),
    )
    if sections.is_rotated:
        return prediction
    partial = sorted(fitted.contours.partial_planes - sections.scribbled)
    return replace(prediction, finished_planes=finished, partial_planes=partial, outlined=sections.outlined)


def fit_to_slices(
    model: FittingModel, segment: Segment, scan: Volume | None, start: WarmStart | None = None
) -> SliceFit:
    """Fit `model` to the paint of `segment` and to the optional `scan`, or raise `RefusalError`.

    `start` is reused if it is of the same model and organ.
    """
    # 1. Read the paint as sections of the organ, and validate their contours.
    check_paint_extent(model, segment)
    sections = read_paint(model, segment.organ, segment.grid)
    contours = ContourEvidence.from_sections(sections, model.radius)
    check_contours(segment.name, contours)
    check_overlap(scan, contours.samples.points)

    # 2. Fit coarsely, and estimate the organ's intensities around that fit.
    previous = start.fit if start and is_reusable(start.fit, model, contours) else None
    fit = run_coarse_fit(model, contours, previous)
    check_contour_fit(segment.name, contours, fit)
    roi = ImageRoi.from_scan(scan, fit, contours.samples.points, start.roi if start else None) if scan else None
    intensity = estimate_intensity_model(contours, fit, roi) if roi else None

    # 3. Detect partly painted slices. The scan is set aside if it is misaligned, or would draw a part out to the whole.
    relaxed, refit = detect_partial_planes(model, contours, sections.planes, sections.region, fit, intensity)
    messages: tuple[str, ...] = ()
    if is_deliberate_part(relaxed, sections.region, refit, intensity):
        intensity, messages = None, (PART_OF_ORGAN,)
    elif intensity and not is_aligned(intensity, contours.edge_samples):
        intensity, messages = None, (MISALIGNED,)
        contours, fit = detect_partial_planes(model, contours, sections.planes, sections.region, fit, None)
    else:
        contours, fit = relaxed, refit

    # 4. Fit finely to all the evidence.
    evidence, fit = run_fine_fit(model, contours, intensity, fit, is_warm_start=previous is not None)
    return SliceFit(sections, contours, roi, intensity, evidence, fit, messages)
