"""Slices that hold thin brush strokes instead of a filled section: traced outlines and scribbles."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ...arrays import Array
from ...geometry.components import find_cavities
from ...geometry.grid import merge_regions
from .sections import Sections, make_plane_region

# In units of the organ's thickness. An outline may have gaps, and scribbles are taken to stop short of the edge.
MAX_STROKE_WIDTH, MAX_GAP_RADIUS, ENVELOPE_RADIUS, ENVELOPE_MARGIN = 0.4, 0.15, 0.5, 0.12
MIN_SCRIBBLE_ELONGATION = 30  # Length over width. The thin sections of an organ stay below it.
MIN_OUTLINE_WIDTH_RATIO, MIN_TRACED_FRACTION = 2.5, 0.85
SCRIBBLE_LOG_VOLUME_STD = 0.12  # A user stops short of the edge by an unknown margin, alike on every slice.
OUTLINES = "The traced outlines on {} slices were filled."
SCRIBBLES = "The scribbles on {} slices only mark the inside. Paint up to the organ's edge for a closer result."


def interpret_strokes(sections: Sections, thickness: float) -> Sections:
    """Return `sections` with outlines filled, and scribbles replaced by their envelopes.

    `thickness` is that of the model's organ, in millimetres.
    """
    grid, planes = sections.grid, sections.planes
    box = grid.find_enclosing_box(grid.crop(sections.region.box).corners, 1.1 * ENVELOPE_RADIUS * thickness)
    spacings = {plane: np.delete(grid.spacing, plane.axis) / thickness for plane in planes}
    thin = [p for p in planes if _measure_width(p.extract_voxels(sections.region), spacings[p]) < MAX_STROKE_WIDTH]
    is_all_thin = len(thin) == len(planes)
    # Among filled slices, a thin one at the end of a block is the organ's tip.
    candidates = [p for p in thin if is_all_thin or not {p.offset_by(-1), p.offset_by(1)} & set(planes)]
    strokes = {p: sections.region.to_array(p.restrict_box(box)).squeeze(p.axis) for p in candidates}
    filled = {p: _fill_outline(strokes[p], spacings[p]) for p in candidates}
    outlined = [p for p in candidates if _is_outline(strokes[p], filled[p], spacings[p])]
    if is_all_thin and 2 * len(outlined) < len(planes):  # A scribble can close a loop by chance.
        outlined = []

    envelopes, interiors = {}, []
    for plane, voxels in strokes.items():
        spacing = spacings[plane]
        elongation = voxels.sum() * spacing.prod() / _measure_width(voxels, spacing) ** 2
        if plane not in outlined and (elongation > MIN_SCRIBBLE_ELONGATION or (is_all_thin and not outlined)):
            envelopes[plane] = make_plane_region(plane, _compute_envelope(voxels, spacing), box)
        elif outlined:
            interiors.append(make_plane_region(plane, filled[plane], box))
    notes = (note.format(len(group)) for note, group in ((OUTLINES, outlined), (SCRIBBLES, envelopes)) if group)
    return replace(
        sections,
        region=merge_regions([sections.region, *interiors, *envelopes.values()]),
        scribbled=frozenset(envelopes),
        outlined=merge_regions(interiors),
        log_volume_std=sections.log_volume_std + SCRIBBLE_LOG_VOLUME_STD * len(envelopes) / len(planes),
        notes=(*sections.notes, *notes),
    )


def _measure_width(section: Array, spacing: Array) -> float:
    """Return twice the area of `section` over its perimeter: the width of a stroke, or the radius of a disc."""
    padded = np.pad(section, 1)
    steps = sum(np.count_nonzero(np.diff(padded, axis=axis)) * spacing[1 - axis] for axis in range(2))
    return float(2 * np.count_nonzero(section) * spacing.prod() / (np.pi / 4 * steps))


def _dilate(section: Array, radius: float, spacing: Array) -> Array:
    return ndimage.distance_transform_edt(~section, spacing) <= radius if section.any() else section


def _fill_outline(strokes: Array, spacing: Array) -> Array:
    """Return `strokes` with all that they enclose. Gaps are bridged only if that encloses much more."""
    filled = strokes | find_cavities(strokes)
    enclosed = _dilate(find_cavities(_dilate(strokes, MAX_GAP_RADIUS, spacing)), 1.3 * MAX_GAP_RADIUS, spacing)
    bridged = filled | enclosed
    return bridged | find_cavities(bridged) if bridged.sum() > 1.3 * filled.sum() else filled


def _is_outline(strokes: Array, filled: Array, spacing: Array) -> bool:
    """Return whether `filled` is much wider than `strokes`, which run along nearly all of its edge."""
    is_wide = _measure_width(filled, spacing) > MIN_OUTLINE_WIDTH_RATIO * _measure_width(strokes, spacing)
    return bool(is_wide and strokes[filled & ~ndimage.binary_erosion(filled)].mean() > MIN_TRACED_FRACTION)


def _compute_envelope(strokes: Array, spacing: Array) -> Array:
    dilated = _dilate(strokes, ENVELOPE_RADIUS, spacing)
    return ~_dilate(~(dilated | find_cavities(dilated)), ENVELOPE_RADIUS - ENVELOPE_MARGIN, spacing)
