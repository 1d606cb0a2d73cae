"""Noticing a scan that is shifted against the paint, or is another patient's."""

from itertools import product

import numpy as np

from ...fitting.evidence.intensity import MIN_CONTRAST, IntensityEvidence
from ...geometry.point_cloud import OrientedPointCloud

SHIFTS = 1.5 * np.array(list(product(range(-3, 4), repeat=3)))  # Working voxels.
SAMPLE_COUNT = 250
# The alignment below which a scan is set aside, at edge reliability 0 and 1.
MIN_ALIGNMENT = (0.94, 0.8)
MISALIGNED = (
    "The scan's edges do not follow the paint, so it was not used. Check that it is this patient's, and aligned."
)


def is_aligned(intensity: IntensityEvidence, contours: OrientedPointCloud) -> bool:
    """Return whether the scan's edges follow `contours` about as well as they follow any shifted copy of them."""
    min_alignment = float(np.interp(intensity.edge_reliability, (0, 1), MIN_ALIGNMENT))
    return not len(contours.points) or _measure_alignment(intensity, contours) > min_alignment


def _measure_alignment(intensity: IntensityEvidence, contours: OrientedPointCloud) -> float:
    """Return the scan's contrast across `contours`, relative to the greatest across any nearby shifted copy of them."""
    samples, limit = contours.subsample(SAMPLE_COUNT), max(abs(intensity.background_level), MIN_CONTRAST)
    points, step = samples.points + intensity.spacing * SHIFTS[:, None], intensity.spacing * samples.normals
    inner, outer = (
        np.clip(intensity.values.interpolate_at(points + side * step, None), -limit, limit) for side in (-1, 1)
    )
    contrasts = np.maximum(np.abs(outer) - np.abs(inner), 0).mean(axis=1)
    return float(contrasts[len(SHIFTS) // 2] / max(contrasts.max(), 1e-6))
