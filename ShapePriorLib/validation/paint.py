"""Refusing painted slices that cannot be sections of the model's organ. Each check raises `RefusalError`."""

import numpy as np

from ..fitting.evidence.contours import ContourEvidence
from ..fitting.fitting_model import FittingModel
from ..fitting.loop import Fit
from ..fitting.refusal import RefusalError
from ..geometry.masks import format_size
from ..io.images.segment import Segment
from .diagnosis import MAX_ENLARGED_RADIUS_RATIO, MAX_ENLARGED_SIZE

EXTENT_RANGE, MAX_RESIDUAL = (0.3, 8), 0.2  # Organ radii.
MIN_SAMPLE_COUNT, MAX_SAMPLES_PER_PLANE = 20, 1500
# Relative to the mean. Outside it, slices more likely show another organ, unless a small organ is enlarged by disease.
VOLUME_RATIO_RANGE = (0.28, 4)


def check_paint_extent(model: FittingModel, segment: Segment) -> None:
    """Check that `segment` is 3D, like `model`, and that its bounding box has a plausible size."""
    model.check_dimension(segment.name, segment.grid)
    if segment.grid.dimension == 2:
        raise RefusalError(segment.name, "is 2D, so it has no slices to complete; refine it instead")
    box = segment.grid.crop(segment.organ.box)
    extent = np.max(box.spacing * box.shape)
    if not EXTENT_RANGE[0] < extent / model.radius < EXTENT_RANGE[1]:
        advice = "paint whole outlines, and check its spacing"
        raise RefusalError(segment.name, f"the paint is {extent:.3g} mm across; {advice}")


def check_contours(name: str, contours: ContourEvidence) -> None:
    """Check that the `contours` of the segment called `name` are neither too short nor too long."""
    if len(contours.samples.points) < MIN_SAMPLE_COUNT:
        raise RefusalError(name, "too little is painted; paint the organ's whole outline on a slice")
    if np.bincount(contours.plane_indices).max() > MAX_SAMPLES_PER_PLANE:
        raise RefusalError(name, "the paint is too scattered to be the outline of an organ")


def check_contour_fit(name: str, contours: ContourEvidence, fit: Fit) -> None:
    """Check that `fit` has a plausible volume and lies close to the `contours` of the segment called `name`."""
    matches, ratio = contours(fit, fit.radius), fit.surface.size / fit.mean.size
    is_visible = matches.weight > 0  # The image may cut an organ off, but not most of its painted sections.
    residual = np.median(matches.distance[is_visible]) / fit.radius if is_visible.mean() > 0.5 else np.inf
    is_enlarged = 1 < ratio < MAX_ENLARGED_RADIUS_RATIO**3 and fit.surface.size < MAX_ENLARGED_SIZE
    if not (VOLUME_RATIO_RANGE[0] < ratio < VOLUME_RATIO_RANGE[1] or is_enlarged) or residual > MAX_RESIDUAL:
        size = f"the nearest organ would measure {format_size(fit.surface.size, 3)}"
        advice = "is it this organ? Paint whole sections of it, or use Fill between slices for a small part"
        raise RefusalError(name, f"the paint does not fit the model ({size}); {advice}")
