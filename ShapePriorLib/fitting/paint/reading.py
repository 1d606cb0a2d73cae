"""Deciding how a mask was painted. Paint always means inside, but only some of its edge is the organ's edge."""

from itertools import pairwise

import numpy as np

from ...geometry.grid import Grid, Region
from ..fitting_model import FittingModel
from ..painted_planes import find_painted_planes, has_flat_face
from ..preprocessed_mask import PreprocessedMask
from .cut_face import read_fragment
from .oblique import read_oblique_slices
from .sections import Sections, make_rotated_grid
from .sphere_brush import MAX_BRUSH_RADIUS, read_sphere_strokes
from .strokes import interpret_strokes


def read_paint(model: FittingModel, organ: Region, grid: Grid) -> Sections:
    """Return the sections of the organ of `model` that the painted region `organ` of the 3D `grid` shows."""
    thickness = float(3 * model.mean.size / model.mean.areas.sum())  # The radius, if the organ were a ball.
    planes = find_painted_planes(organ, grid)
    sections = None
    if any(first.offset_by(1) == second for first, second in pairwise(planes)):
        sections = read_oblique_slices(organ, grid) or read_sphere_strokes(organ, grid, grid, thickness)
        if not sections and not has_flat_face(organ, grid):
            sections = _read_freehand_paint(model, PreprocessedMask(organ, grid), thickness)
    return interpret_strokes(sections or Sections(organ, grid, planes, grid), thickness)


def _read_freehand_paint(model: FittingModel, mask: PreprocessedMask, thickness: float) -> Sections | None:
    """Read thick paint as a fragment, and thin paint as the strokes of a sphere brush in an oblique view."""
    if not len(normals := mask.samples.normals):
        return None
    if mask.signed_distance.voxels.max() > MAX_BRUSH_RADIUS * thickness:
        return read_fragment(mask, model)
    grid = make_rotated_grid(mask.grid, thickness / 30, np.linalg.eigh(normals.T @ normals)[1][:, -1])
    return read_sphere_strokes(mask.occupancy.find_region(grid, 0.5), grid, mask.grid, thickness)
