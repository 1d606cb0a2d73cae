"""Detecting slices that are only partly painted, so that they are not taken for small sections of the organ."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...arrays import Array
from ...fitting.evidence.contours import ContourEvidence
from ...fitting.evidence.intensity import IntensityEvidence
from ...fitting.fitting_model import FittingModel
from ...fitting.loop import Fit, Stage, fit_prior
from ...fitting.painted_planes import Plane
from ...geometry.grid import Region
from ...geometry.point_cloud import OrientedPointCloud
from ...geometry.rasterising import rasterise_surface

REFIT_SCHEDULE = [Stage(0.4, 0.1, 100)] * 3
MIN_MISSING_FRACTION, MAX_REFIT_COUNT = 0.08, 4
AREA_MINIMUM_RATIO = 0.7  # Relative to the smaller adjacent slice.
MIN_MISSING_AREA = 0.15  # Squared organ radii. The tip of an organ is too uncertain for less to count.
MIN_OPEN_FRACTION = 0.12  # Of a contour. Neighbours of the organ's intensity hide less of its edge.
MAX_AREA_RATIO = 1.3  # Of a whole section of a part to its largest cut section.
PART_OF_ORGAN = (
    "The slices agree in stopping short of the edge, so they were kept as drawn, and only that part was completed. "
    "For the whole organ, finish the largest."
)


def detect_partial_planes(
    model: FittingModel,
    contours: ContourEvidence,
    planes: Sequence[Plane],
    organ: Region,
    fit: Fit,
    scan: IntensityEvidence | None,
) -> tuple[ContourEvidence, Fit]:
    """Return `contours` with the partial ones among the painted `planes` of `organ` marked, and `fit` updated.

    Each suspect plane is tested by refitting `model` without its contour. It is partial if the fit then extends well
    beyond the paint, into voxels that `scan` does not rule out.
    """
    contours, painted = (
        replace(contours, partial_planes=contours.scribbled_planes.union(_find_area_minima(planes, organ))),
        set(planes),
    )
    exposed = [plane for plane in contours.planes if not {plane.offset_by(-1), plane.offset_by(1)} <= painted]
    exposed = [plane for plane in exposed if plane not in contours.scribbled_planes]
    missing = {plane: _find_unpainted_area(contours, fit, organ, plane) for plane in exposed}
    suspects = [p for p in exposed if missing[p][0] > MIN_MISSING_FRACTION or _has_straight_edge(contours, p)]
    # Largest first, since a half-painted slice distorts the fit at the other slices.
    for plane in sorted(suspects, key=lambda plane: -len(missing[plane][1]))[:MAX_REFIT_COUNT]:
        relaxed = replace(contours, partial_planes=contours.partial_planes | {plane})
        refit = fit_prior(model.blend, relaxed, fit, REFIT_SCHEDULE)
        if _is_partial(relaxed, organ, plane, fit, refit, scan):
            contours, fit = relaxed, refit
    return contours, fit


def is_deliberate_part(contours: ContourEvidence, organ: Region, fit: Fit, scan: IntensityEvidence | None) -> bool:
    """Return whether most `contours` of `organ` stop short of `fit`, and no other slice shows a much larger organ.

    Such slices outline a part of the organ, such as a future remnant.
    """
    planes = [plane for plane in contours.planes if plane not in contours.scribbled_planes]
    partial = [plane for plane in planes if plane in contours.partial_planes]
    if not partial:
        return False
    cut = [plane for plane in planes if plane in partial or _crosses_organ(contours.select_samples(plane), scan)]
    areas = {p: np.count_nonzero(p.extract_voxels(organ)) / contours.grid.spacing[p.axis] for p in planes}
    if len(cut) < max(len(planes) / 2, 2) or max(areas.values()) > MAX_AREA_RATIO * max(map(areas.__getitem__, cut)):
        return False
    # Two slices may be unfinished by chance, so they must also lack the same side.
    gaps = ((_find_unpainted_area(contours, fit, organ, p)[1], contours.select_samples(p).points) for p in partial)
    offsets = [missing.mean(axis=0) - edge.mean(axis=0) for missing, edge in gaps if len(missing) and len(edge)]
    return len(cut) > 2 or len(offsets) < 2 or bool(offsets[0] @ offsets[1] > 0)


def _crosses_organ(samples: OrientedPointCloud, scan: IntensityEvidence | None) -> bool:
    """Return whether `scan` shows no edge, and the organ's intensity beyond it, along much of the contour `samples`."""
    if scan is None or not len(samples.points):
        return False
    values, _ = scan.sample_profiles(samples.points, samples.normals, np.array([-2, -1, 1, 2, 3, 4]))
    inner, outer = values[:, :2], values[:, 2:]
    is_open = np.all(np.abs(outer) < 2.5, axis=1) & (np.abs(inner.mean(axis=1) - outer.mean(axis=1)) < 1)
    return bool(is_open.mean() > MIN_OPEN_FRACTION)


def _is_partial(
    contours: ContourEvidence, organ: Region, plane: Plane, fit: Fit, refit: Fit, scan: IntensityEvidence | None
) -> bool:
    """Decide from the unpainted fractions of the sections of `fit`, with the plane's contour, and `refit`, without."""
    (before, _), (after, points) = (_find_unpainted_area(contours, each, organ, plane) for each in (fit, refit))
    area = len(points) * contours.grid.voxel_size / contours.grid.spacing[plane.axis] / contours.radius**2
    if area < MIN_MISSING_AREA or (scan and scan.is_reliable and scan.measure_organ_fraction(points) < 0.5):
        return False
    if _has_straight_edge(contours, plane) and after > 0.2 and (area > 4 * MIN_MISSING_AREA or before > 0.2):
        return True
    score = after + min(before, 0.25)
    offsets = [other.number - plane.number for other in contours.planes if other.axis == plane.axis]
    if min(offsets) < 0 < max(offsets) or {-1, 1} & set(offsets):
        return score > 0.56
    # An outermost slice needs more evidence, and a very small one is more often the tip of an unusual organ.
    return score > 0.58 and after < 0.72 and before < 0.45 and (before > 0.25 or area > 12 * MIN_MISSING_AREA)


def _find_area_minima(planes: Sequence[Plane], organ: Region) -> Iterator[Plane]:
    """Yield the slices inside a painted block whose area is much smaller than that of both neighbours."""
    areas = {plane: np.count_nonzero(plane.extract_voxels(organ)) for plane in planes}
    for plane, area in areas.items():
        neighbour_area = min(areas.get(plane.offset_by(side), 0) for side in (-1, 1))
        if area < AREA_MINIMUM_RATIO * neighbour_area and neighbour_area > 0.1 * max(areas.values()):
            yield plane


def _find_unpainted_area(contours: ContourEvidence, fit: Fit, organ: Region, plane: Plane) -> tuple[float, Array]:
    """Return the unpainted fraction of the section of `fit` in `plane`, and its voxels as LPS points (S, 3)."""
    box = plane.restrict_box(contours.grid.find_enclosing_box(fit.surface.points))
    section = rasterise_surface(fit.surface, contours.grid.crop(box))
    points = contours.grid.crop(box).to_world(np.argwhere(section & ~organ.to_array(box)))
    return len(points) / max(int(np.count_nonzero(section)), 1), points


def _has_straight_edge(contours: ContourEvidence, plane: Plane) -> bool:
    """Return whether a fifth of the contour in `plane` is collinear, which no organ's contour is."""
    samples = contours.select_samples(plane)
    heights = samples.normals @ samples.points.T
    is_on_tangent = np.abs(heights - heights.diagonal()[:, None]) < 0.012 * contours.radius
    longest = np.sum(is_on_tangent & (samples.normals @ samples.normals.T > 0.97), axis=1).max(initial=0)
    return bool(longest > max(0.2 * len(samples.points), 15))
