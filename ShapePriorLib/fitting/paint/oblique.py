"""Finding slices that were painted in a view that is rotated against the voxel grid."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...geometry.components import label_components
from ...geometry.grid import Grid, Region, Volume, merge_regions
from ...geometry.surface import dot, fit_plane, normalise_vectors
from ..painted_planes import Plane
from .sections import Sections, make_plane_region, make_rotated_grid

POINT_COUNT, HYPOTHESIS_COUNT, MAX_SHEET_COUNT, MIN_SHEET_POINTS = 6000, 100, 60, 12
# Relative to a voxel's extent along a sheet's normal, which is the thickest that a brush paints.
THICKNESS_MARGIN = 1.2
MAX_ADJACENT_RATIO = 0.5  # Of the paint just beside a sheet to that in it. More means that the paint is solid.
MIN_COVERAGE = 0.8  # Of the paint, by all sheets.
OBLIQUE = "The paint was read as {} oblique slices."
UNUSED = "{} more slices are neither parallel nor perpendicular to those. Their paint is kept, but was not fitted."


class Sheet(NamedTuple):
    """The painted voxel centres `points` (S, 3) that lie in one plane with the unit `normal` (3,)."""

    points: Array
    normal: Array


def read_oblique_slices(organ: Region, grid: Grid) -> Sections | None:
    """Return the sections of `organ` on a rotated grid, or None unless it consists of thin sheets oblique to `grid`."""
    paint = organ.to_volume(grid)
    sheets = sorted(_find_sheets(paint), key=lambda sheet: -len(sheet.points))
    is_covered = sum(len(sheet.points) for sheet in sheets) >= MIN_COVERAGE * min(organ.voxel_count, POINT_COUNT)
    if not is_covered or not any(_is_oblique(sheet, grid) for sheet in sheets[:3]):
        return None
    normal = sheets[0].normal
    crossing = (sheet.normal for sheet in sheets if abs(sheet.normal @ normal) < 0.05)
    rotated = make_rotated_grid(grid, float(np.median(grid.spacing)), normal, next(crossing, None))
    regions = {}
    for sheet in sheets:
        # A small sheet's own normal is imprecise, so test whether it is flat along each axis.
        indices = rotated.to_index(sheet.points)
        axis = int(indices.std(axis=0).argmin())
        thickness = float(_measure_thickness(rotated.steps[axis] / rotated.spacing[axis], grid))
        if indices[:, axis].std() * rotated.spacing[axis] < thickness / 2:
            plane = Plane(axis, round(indices[:, axis].mean()))
            regions[plane] = _project_sheet(paint, rotated, plane, thickness)
    unused_count = len(sheets) - len(regions)
    notes = OBLIQUE.format(len(regions)), *[UNUSED.format(unused_count)] * bool(unused_count)
    return Sections(merge_regions(regions.values()), rotated, sorted(regions), grid, notes=notes)


def _find_sheets(paint: Volume) -> Iterator[Sheet]:
    """Yield the thin planar parts of `paint`, by repeated RANSAC on a sample of its voxels."""
    rng, (labels, _) = np.random.default_rng(0), label_components(paint.voxels, fully_connected=True)
    voxels = np.flatnonzero(labels)
    voxels = rng.choice(voxels, min(len(voxels), POINT_COUNT), replace=False)
    voxels = voxels[np.argsort(labels.flat[voxels], kind="stable")]
    points, labels = paint.grid.to_world(np.transpose(np.unravel_index(voxels, labels.shape))), labels.flat[voxels]
    normal = np.array([0.0, 0.0, 1.0])
    for _ in range(MAX_SHEET_COUNT):
        if len(points) < MIN_SHEET_POINTS:
            return
        # Three points of one connected component are likely to be in one sheet, and sheets to be parallel.
        first = rng.integers(len(points), size=HYPOTHESIS_COUNT)
        start, stop = (np.searchsorted(labels, labels[first], side) for side in ("left", "right"))
        normals = np.cross(*(points[rng.integers(start, stop)] - points[first] for _ in range(2)))
        normals[::4] = normal
        normals = normalise_vectors(np.where(normals.any(axis=1, keepdims=True), normals, normal))
        heights = (points @ normals.T - dot(points[first], normals)) / _measure_thickness(normals, paint.grid)
        scores = np.sum(np.abs(heights) < 0.5, axis=0) - np.sum(np.abs(np.abs(heights) - 1) < 0.5, axis=0)
        distances = np.abs(heights[:, scores.argmax()])
        for tolerance in (1, 0.75, 0.5, 0.5):
            centre, normal = fit_plane(points[distances < tolerance])
            distances = np.abs((points - centre) @ normal) / _measure_thickness(normal, paint.grid)
        is_member = distances < 0.6
        if (
            is_member.sum() < MIN_SHEET_POINTS
            or np.sum(~is_member & (distances < 1.5)) > MAX_ADJACENT_RATIO * is_member.sum()
        ):
            return
        yield Sheet(points[is_member], normal)
        points, labels = points[~is_member], labels[~is_member]


def _measure_thickness(normals: Array, grid: Grid) -> Array:
    """Return the greatest thickness (...) in millimetres of a slice painted on `grid` with unit `normals` (..., 3)."""
    return THICKNESS_MARGIN * np.abs(normals @ grid.steps.T).sum(axis=-1)


def _is_oblique(sheet: Sheet, grid: Grid) -> bool:
    """Return whether the plane of `sheet` rises by most of a slice of `grid` within the sheet."""
    projected = sheet.points - np.outer((sheet.points - sheet.points.mean(axis=0)) @ sheet.normal, sheet.normal)
    return bool(np.ptp(grid.to_index(projected), axis=0).min() > 0.75)


def _project_sheet(paint: Volume, rotated: Grid, plane: Plane, thickness: float) -> Region:
    """Return the region of `plane` in `rotated` that has `paint` within a slab `thickness` millimetres thick."""
    box = rotated.find_enclosing_box(paint.grid.corners)
    points = rotated.crop(plane.restrict_box(box)).compute_positions().squeeze(plane.axis)
    # Sum along the voxel columns that cross the sheet most steeply, each of which holds at least one painted voxel.
    rises = np.abs(paint.grid.steps @ normalise_vectors(rotated.steps[plane.axis]))
    step, count = paint.grid.steps[rises.argmax()], round(thickness / 2 / rises.max())
    depth = np.sum([paint.interpolate_at(points + offset * step) for offset in range(-count, count + 1)], axis=0)
    section = make_plane_region(plane, depth > 0.5 * np.median(depth[depth > 0]), box)
    return Region.from_mask(section.voxels, section.box)
