"""Finding the face at which a solid fragment was cut from the rest of the organ."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...geometry.point_cloud import OrientedPointCloud
from ...geometry.surface import dot, fit_plane
from ..evidence.boundary import PartialBoundaryEvidence
from ..fitting_model import FittingModel
from ..loop import fit_prior, make_schedule
from ..painted_planes import Plane
from ..preprocessed_mask import PreprocessedMask
from .sections import Sections, make_rotated_grid

# In radii of the fragment: how far a rough face deviates from its plane, and the spacing of the sections.
ROUGHNESS, SECTION_SPACING = 0.07, 1 / 30
MIN_FACE_COSINE, MIN_FACE_FRACTION, MAX_FACE_COUNT = 0.7, 0.09, 3
# The face's sharpness times the fraction of the organ beyond it. The flat sides of whole livers stay below this.
MIN_CUT_SCORE = 0.01
SCHEDULE = make_schedule((0.6, 0.2), (1.5, 0.12), 8)
FRAGMENT = "The paint was read as a fragment, and the organ was continued beyond its flat face."


class Face(NamedTuple):
    """A roughly flat part of a boundary, `height` millimetres from the origin along its outward `normal` (3,).

    `sharpness` is its fraction of the boundary, less that of the shoulder by which a natural face is rounded off.
    """

    normal: Array
    height: float
    sharpness: float


def read_fragment(mask: PreprocessedMask, model: FittingModel) -> Sections | None:
    """Return the sections of `mask` parallel to its cut face and clear of it, or None if `model` implies no cut."""
    faces = list(_find_faces(mask.samples, ROUGHNESS * mask.radius))[:MAX_FACE_COUNT]
    scores = [face.sharpness * _measure_fraction_beyond(face, mask, model) for face in faces]
    if max(scores, default=0) < MIN_CUT_SCORE:
        return None
    normal, height, _ = faces[np.argmax(scores)]
    grid = make_rotated_grid(mask.grid, SECTION_SPACING * mask.radius, normal)
    region = mask.occupancy.find_region(grid, 0.5)
    stop = int(grid.to_index((height - 1.5 * ROUGHNESS * mask.radius) * normal)[0])
    planes = [Plane(0, number) for number in range(region.box[0].start, stop + 1)]
    return Sections(region, grid, planes, mask.grid, notes=(FRAGMENT,))


def _find_faces(samples: OrientedPointCloud, tolerance: float) -> Iterator[Face]:
    """Yield distinct faces within `tolerance` mm of a plane that has few `samples` beyond it, largest first."""
    points, seeds = samples.points, samples.subsample(300)
    centres, normals = seeds.points, seeds.normals
    for _ in range(3):
        heights, cosines = (
            (normals @ points.T - dot(centres, normals)[:, None]) / tolerance,
            normals @ samples.normals.T,
        )
        is_member = (np.abs(heights) < 1) & (cosines > MIN_FACE_COSINE)
        fractions = is_member.mean(axis=1) - 3 * np.mean(heights > 2, axis=1)
        shoulders = np.mean((heights > -4) & (heights < -1.5) & (cosines > 0.5), axis=1)
        best = [index for index in np.argsort(-fractions)[:60] if is_member[index].any()]
        centres, refitted = np.array([fit_plane(points[is_member[index]]) for index in best]).transpose(1, 0, 2)
        normals = refitted * np.sign(dot(refitted, normals[best]))[:, None]
    found: list[Array] = []
    for centre, normal, fraction, shoulder in zip(centres, normals, fractions[best], shoulders[best], strict=True):
        if fraction > MIN_FACE_FRACTION and all(normal @ other < 0.85 for other in found):
            found.append(normal)
            yield Face(normal, float(centre @ normal), float(fraction - shoulder))


def _measure_fraction_beyond(face: Face, mask: PreprocessedMask, model: FittingModel) -> float:
    """Fit `model` to the boundary of `mask` except `face`, and return the fraction of its volume beyond `face`."""
    limit = face.height - 1.7 * ROUGHNESS * mask.radius
    samples = mask.samples.select_points(mask.samples.points @ face.normal < limit).subsample(800)
    if not len(samples.points):
        return 0

    def is_observed(points: Array) -> Array:
        return (points @ face.normal < limit) & mask.is_in_field_of_view(points)

    evidence = PartialBoundaryEvidence(samples, is_observed, backward_weight=0.35)
    start = model.create_initial_fit(mask.samples.points.mean(axis=0) + 0.15 * mask.radius * face.normal)
    surface = fit_prior(model.blend, evidence, start, SCHEDULE).surface
    heights = np.maximum(surface.points @ face.normal - face.height, 0)
    return float(heights @ surface.point_vectors @ face.normal / surface.size)
