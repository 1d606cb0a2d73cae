"""The notes that a result gives the user besides its corrections."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..fitting.evidence.intensity import IntensityEvidence
from ..fitting.loop import Fit
from ..geometry.grid import Grid
from ..geometry.masks import format_size
from .result import Correction

TYPICAL_VOLUME_RATIOS = (0.4, 2.5)  # Relative to the mean.
OVERHANG_TOLERANCE, MAX_OVERHANG_FRACTION = 0.06, 0.005  # Organ radii outside the image, and the fraction of points.
SHAPE_ONLY = "The additions are based on shape alone. Give the scan to tell a missing part from a resection."
WITHHELD = "Some likely corrections could be real anatomy or surgery. Review them, or accept the likely ones too."
LOCKED = "A removal lies under the organ's other labels, which never change. To apply it, give that label first."
LOW_SUPPORT = "Too little of this segment looks like the organ to be sure of any correction, so none was applied."
TRUNCATED = "The organ reaches beyond the image, so the volume is that of the part inside."
SCAN_IGNORED = "The segment does not line up with the organ in the scan, so the scan was not used. Check the pair."
PARTIAL_SLICE = "The {} looks only partly painted. Its paint is kept, and added to."


def describe_corrections(corrections: Sequence[Correction], grid: Grid, *, has_scan: bool) -> Iterator[str]:
    """Yield a note if some `corrections` are likely but unapplied, are locked, or add to the organ by shape alone."""
    if any(c.likely and not c.applied for c in corrections):
        yield WITHHELD
    if any(c.locked and c.kind == "remove" for c in corrections):
        yield LOCKED
    for correction in corrections:
        if correction.occupant is not None:
            size = format_size(1000 * correction.volume_ml, grid.dimension, grid.nominal_pixel_width)
            yield f"About {size} of the organ seems to lie under label {correction.occupant}, where nothing is added."
    if not has_scan and any(c.kind == "add" and c.likely and not c.artefact for c in corrections):
        yield SHAPE_ONLY


def describe_fit_anomalies(fit: Fit, grid: Grid, intensity: IntensityEvidence | None) -> Iterator[str]:
    """Yield a note if `fit` has an unusual size, if `intensity` has no usable edges, and if `fit` leaves `grid`."""
    if not TYPICAL_VOLUME_RATIOS[0] < fit.surface.size / fit.mean.size < TYPICAL_VOLUME_RATIOS[1]:
        size, mean_size = (
            format_size(surface.size, grid.dimension, grid.nominal_pixel_width) for surface in (fit.surface, fit.mean)
        )
        yield f"The organ measures {size}, and the model's {mean_size}. If unexpected, check the image's spacing."
    if intensity and not intensity.edge_reliability:
        yield "The scan's edges do not follow the segment, so it was hardly used. Check that it is this patient's."
    if np.mean(~grid.contains_points(fit.surface.points, -OVERHANG_TOLERANCE * fit.radius)) > MAX_OVERHANG_FRACTION:
        yield "The organ seems to extend beyond the edge of the image, where nothing can be added."
