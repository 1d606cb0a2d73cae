"""Combining a refinement's corrections and the diagnosis into one score and one reason for the whole mask."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..geometry.grid import Grid
from ..geometry.masks import find_truncating_faces, format_size
from ..geometry.rasterising import rasterise_surface
from ..geometry.surface import Surface
from ..results.location import describe_location
from ..results.multi_organ import Move, OrganResult
from ..results.notes import TRUNCATED
from ..results.result import Completion, Correction, Result
from ..results.segmentation import Segmentation
from .findings import FLAG_THRESHOLD

FAULT_FRACTION_SCALE, TRUNCATION_FRACTION_SCALE = 0.01, 0.03  # The fractions of the organ that have severity 0.5.
ADDED_ARTEFACT_SEVERITY = 0.9  # An empty slice or a porous interior, however small, shows that the method failed.
MIN_REPORTED_PROBABILITY, MAX_REPORTED_COUNT = 0.2, 3


@dataclass(frozen=True, eq=False)
class SuspectedDefect:
    """A possible defect, with its `probability`, its LPS `centre` if it is local, and its `DefectKind`, if any.

    `place` describes the centre, if its position within the whole mask would mislead, as in a pair of organs.
    """

    probability: float
    description: str
    centre: Array | None = None
    kind: str = ""
    place: str = ""


def estimate_dice(organ: OrganResult) -> float:
    """Return the input's Dice with the true organ, if each correction and move is right with its confidence."""
    added, removed = (sum(c.confidence * c.volume_ml for c in organ.list_changes(kind)) for kind in ("add", "remove"))
    overlap = organ.volume_before_ml - removed
    return 2 * overlap / (2 * overlap + added + removed)


def list_suspected_defects(organ: OrganResult) -> list[SuspectedDefect]:
    """Return the suspected defects of a refined organ's input, or of a completed or segmented organ itself."""
    segment, result = organ.segment, organ.result
    if isinstance(result, Segmentation):
        return [SuspectedDefect(1, TRUNCATED, kind="cut off")] * (TRUNCATED in result.notes)
    if isinstance(result, Completion):
        return list(_find_truncation(result.surface, result.segment.grid))
    is_truncated = bool(segment and segment.organ.voxel_count and find_truncating_faces(segment.organ, segment.grid))
    if not (segment and isinstance(result, Result)):
        if is_truncated and not organ.defect_kind and organ.status == "refused":
            return [SuspectedDefect(1, f"cut off by the scan, and {organ.reason}", kind="cut off")]
        return [SuspectedDefect(1, organ.reason, kind=organ.defect_kind)]
    defects = [*_describe_changes("add", organ.list_changes("add"), result)]
    defects += _describe_changes("remove", organ.list_changes("remove"), result)
    if is_truncated:
        defects += _find_truncation(result.surface, result.field_of_view or segment.grid)
    if defect := result.suspected_defect:
        probability = 0.6 if defect.kind in ("another organ", "") else 0.99
        defects.append(SuspectedDefect(1 if defect.is_certain else probability, defect.reason, kind=defect.kind))
    return defects


def aggregate_defects(
    defects: list[SuspectedDefect], surface: Surface | None
) -> tuple[float, str, SuspectedDefect | None]:
    """Return the probability that any of `defects` is real, a reason, and the first defect that the reason names.

    The reason locates local defects on the mask's `surface`.
    """
    score = 1 - float(np.prod([1 - defect.probability for defect in defects]))
    ranked = sorted(defects, key=lambda d: (not (d.kind and d.probability > FLAG_THRESHOLD), -d.probability))
    reported = [d for d in ranked if d.probability > MIN_REPORTED_PROBABILITY] or ranked[: int(score > FLAG_THRESHOLD)]
    if not reported:
        return score, "nothing stands out", None
    # Local differences are meaningless if the whole mask has a defect.
    phrases = [
        d.description
        + ("" if d.centre is None or not surface else f", {d.place or describe_location(d.centre, surface.points)}")
        for d in reported[: 1 if reported[0].centre is None else MAX_REPORTED_COUNT]
    ]
    return score, "perhaps " * (score <= FLAG_THRESHOLD) + "; ".join(phrases), reported[0]


def _describe_changes(kind: str, corrections: Iterable[Correction], result: Result) -> Iterator[SuspectedDefect]:
    fitted, organ_size = result.surface, abs(result.surface.size) / (2 if result.is_paired else 1)
    pixel_width = result.segment.grid.nominal_pixel_width
    for correction in corrections:
        size, excess = 1000 * correction.volume_ml, "little" if kind == "add" else "much"
        severity = _compute_severity(size / organ_size / FAULT_FRACTION_SCALE)
        description = f"{_format_rounded_size(size, fitted.dimension, pixel_width)} too {excess}"
        if isinstance(correction, Move):
            other = f"labelled as {correction.source_title}" if kind == "add" else f"part of {correction.target_title}"
            description += f", {other}"
        elif correction.occupant is not None:
            description += f" (under label {correction.occupant})"
        elif correction.artefact:
            description += f" ({correction.artefact})"
            severity = max(severity, ADDED_ARTEFACT_SEVERITY * (kind == "add"))
        place = correction.place if result.is_paired else ""
        yield SuspectedDefect(correction.confidence * severity, description, correction.centre, place=place)


def _find_truncation(fitted: Surface, image_grid: Grid) -> Iterator[SuspectedDefect]:
    grid = Grid.from_bounds(fitted.points, fitted.equivalent_radius / 20)
    points = grid.to_world(np.argwhere(rasterise_surface(fitted, grid)))
    outside = points[~image_grid.contains_points(points)]
    if len(outside):
        # The centre is moved onto the image's face, since no slice shows the missing part.
        median = outside[np.linalg.norm(outside - np.median(outside, axis=0), axis=1).argmin()]
        centre = image_grid.to_world(np.clip(image_grid.to_index(median), 0, np.array(image_grid.shape) - 1))
        size = _format_rounded_size(len(outside) * grid.voxel_size, grid.dimension, image_grid.nominal_pixel_width)
        severity = _compute_severity(len(outside) / len(points) / TRUNCATION_FRACTION_SCALE)
        yield SuspectedDefect(severity, f"cut off by the scan: {size} is beyond its edge", centre, "cut off")


def _compute_severity(ratio: float) -> float:
    """Map `ratio` to [0, 1), with 0.5 at 1. The map is strictly increasing, so larger faults always rank higher."""
    return ratio**2 / (1 + ratio**2)


def _format_rounded_size(size: float, dimension: int, nominal_pixel_width: float | None) -> str:
    unit_size = (nominal_pixel_width or 1) ** 2
    return f"about {format_size(float(f'{size / unit_size:.2g}') * unit_size, dimension, nominal_pixel_width)}"
