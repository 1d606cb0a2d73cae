"""Painted slices as evidence: the organ's section in each slice is the painted contour and nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...arrays import Array
from ...geometry.components import find_cavities
from ...geometry.grid import Grid, Volume
from ...geometry.masks import blur_volume
from ...geometry.point_cloud import Matches, OrientedPointCloud, match_pairs
from ...geometry.polydata import extract_isosurface
from ...geometry.surface import dot, normalise_vectors
from ..loop import Fit
from ..paint.sections import Sections
from ..painted_planes import Plane

# In organ radii. One slice represents a band of the surface that is BAND_WIDTH wide.
SAMPLE_SPACING, BAND_WIDTH, NORMAL_WEIGHT = 0.04, 0.1, 0.2
SCRIBBLE_WEIGHT = 0.1  # The envelope of a scribble locates the edge far less precisely than a contour does.
MATCH_COUNT = 7  # Per point. With the nearest match alone, the fit is discontinuous in the paint.


@dataclass(frozen=True, eq=False)
class ContourEvidence:
    """Contour `samples` on `planes` of `grid`, with each sample's index into `planes` in `plane_indices` (S,).

    `radius` is the model's organ radius in millimetres, and nothing is observed outside `field_of_view`.
    `partial_planes` only constrain their paint to be inside. `scribbled_planes`, which are partial too, also attract
    the fit weakly.
    """

    grid: Grid
    planes: tuple[Plane, ...]
    samples: OrientedPointCloud
    plane_indices: Array
    radius: float
    field_of_view: Grid
    scribbled_planes: frozenset[Plane]
    partial_planes: frozenset[Plane]

    @classmethod
    def from_sections(cls, sections: Sections, radius: float) -> Self:
        """Sample the contours of `sections`, at a spacing relative to `radius` millimetres."""
        kept = _subsample_planes(sections.planes, sections.grid, BAND_WIDTH * radius)
        points, normals = zip(*(_sample_contour(sections, p, SAMPLE_SPACING * radius) for p in kept), strict=True)
        samples = OrientedPointCloud(np.concatenate(points), np.concatenate(normals), NORMAL_WEIGHT * radius)
        indices, scribbled = np.repeat(np.arange(len(kept)), [len(part) for part in points]), sections.scribbled
        return cls(sections.grid, kept, samples, indices, radius, sections.label_grid, scribbled, scribbled)

    @property
    def edge_samples(self) -> OrientedPointCloud:
        """The samples that are not on scribbled planes."""
        is_traced = np.array([plane not in self.scribbled_planes for plane in self.planes])
        return self.samples.select_points(is_traced[self.plane_indices])

    def select_samples(self, plane: Plane) -> OrientedPointCloud:
        """Return the samples on `plane`, which must be one of `planes`."""
        return self.samples.select_points(self.plane_indices == self.planes.index(plane))

    def __call__(self, fit: Fit, search_radius: float) -> Matches:
        """Match the sections of `fit` and the contours both ways, down-weighting matches beyond `search_radius` mm."""
        surface, samples, weight_per_length = fit.surface, self.samples, BAND_WIDTH / (12 * np.pi * self.radius)
        sections, edges, edge_weights, plane_indices = self._intersect_planes(fit)
        if not len(edges):
            vertices = OrientedPointCloud(surface.points, surface.normals, samples.normal_weight)
            return samples.match_backward(vertices).scale_weights(weight_per_length * SAMPLE_SPACING * self.radius)
        attraction = np.array(
            [(p not in self.partial_planes) + SCRIBBLE_WEIGHT * (p in self.scribbled_planes) for p in self.planes]
        )
        observed = self.field_of_view.contains_points(sections.points) * attraction[plane_indices]
        length = 0.5 * np.sqrt(surface.areas.mean()) * observed
        index, forward_index, weight = samples.find_k_nearest(sections, MATCH_COUNT)
        forward = match_pairs(sections, index, samples.select_points(forward_index))
        forward = forward.scale_weights(weight * length[index])
        backward_index, index, weight = sections.find_k_nearest(samples, MATCH_COUNT)
        backward = match_pairs(sections, index, samples.select_points(backward_index))
        weight *= np.maximum(attraction[self.plane_indices[backward_index]], backward.offset > 0)
        found = Matches.concatenate(forward, backward.scale_weights(weight * SAMPLE_SPACING * self.radius))
        # Matching is in-plane, but each constraint acts along the surface's 3D normal.
        normals = normalise_vectors(np.einsum("se,sed->sd", edge_weights, surface.normals[edges]))[found.index]
        in_plane = sections.normals[found.index]
        normals = normalise_vectors(normals + dot(normals, in_plane)[:, None] * (found.normal - in_plane))
        displacements = samples.points[np.r_[forward_index, backward_index]] - sections.points[found.index]
        found = replace(found, normal=normals, offset=dot(displacements, normals))
        found = found.scale_weights(weight_per_length / (1 + (found.distance / search_radius) ** 2))
        endpoints = zip(edges[found.index].T, edge_weights[found.index].T, strict=True)
        return Matches.concatenate(*(replace(found, index=index).scale_weights(weight) for index, weight in endpoints))

    def _intersect_planes(self, fit: Fit) -> tuple[OrientedPointCloud, Array, Array, Array]:
        """Return where mesh edges cross the planes, those edges (S, 2), their endpoint weights and plane indices."""
        surface, (axes, numbers) = fit.surface, np.array(self.planes).T
        heights = (self.grid.to_index(surface.points)[:, axes] - numbers).T
        above, (first, second) = heights > 0, fit.mean.edges.T
        plane_indices, edge_indices = np.nonzero(above[:, first] != above[:, second])
        edges = fit.mean.edges[edge_indices]
        distances = np.abs(heights[plane_indices[:, None], edges])
        weights = distances[:, ::-1] / distances.sum(axis=1, keepdims=True)
        points, normals = (np.einsum("se,sed->sd", weights, v[edges]) for v in (surface.points, surface.normals))
        plane_normals = normalise_vectors(np.linalg.inv(self.grid.steps).T)[axes[plane_indices]]
        in_plane = normalise_vectors(normals - dot(normals, plane_normals)[:, None] * plane_normals)
        return OrientedPointCloud(points, in_plane, self.samples.normal_weight), edges, weights, plane_indices


def _subsample_planes(planes: Sequence[Plane], grid: Grid, min_gap: float) -> tuple[Plane, ...]:
    """Return `planes` in LPS order, thinned inside painted blocks to a spacing of `min_gap` millimetres."""
    painted, lps_axes = set(planes), np.abs(grid.steps).argmax(axis=1)
    kept: list[Plane] = []
    signs = np.sign(grid.steps[np.arange(3), lps_axes])
    for plane in sorted(planes, key=lambda p: (lps_axes[p.axis], p.axis, signs[p.axis] * p.number)):
        is_interior = painted.issuperset(map(plane.offset_by, (-2, -1, 1, 2)))
        if not is_interior or abs(plane.number - kept[-1].number) * grid.spacing[plane.axis] >= min_gap:
            kept.append(plane)
    return tuple(kept)


def _sample_contour(sections: Sections, plane: Plane, spacing: float) -> tuple[Array, Array]:
    """Return contour points (S, 3) `spacing` mm apart and their in-plane normals, except on the image's border."""
    organ, grid, image_grid = sections.region, sections.grid, sections.label_grid
    painted = plane.extract_voxels(organ)
    filled = np.expand_dims(painted | find_cavities(painted), plane.axis)
    block = Volume(filled, grid.crop(plane.restrict_box(organ.box))).reorient_to_lps()
    axis = np.abs(block.grid.steps @ np.linalg.inv(grid.steps)[:, plane.axis]).argmax()
    steps = np.delete(block.grid.steps, axis, axis=0)
    first = normalise_vectors(steps[0])
    basis = np.array([first, normalise_vectors(steps[1] - (steps[1] @ first) * first)])
    flat_grid = Grid(tuple(np.delete(block.grid.shape, axis)), np.zeros(2), steps @ basis.T)
    flat = Volume(block.voxels.squeeze(axis), flat_grid).resample_to(flat_grid.make_isotropic(spacing / 2, 3 * spacing))
    contour = extract_isosurface(blur_volume(flat, 0.8))
    if not len(contour.points):
        return np.zeros((0, 3)), np.zeros((0, 3))
    samples = OrientedPointCloud.from_surface(contour, max(round(contour.areas.sum() / spacing), 4), 0)
    points = block.grid.origin + samples.points @ basis
    indices, image_axis = image_grid.to_index(points), sections.find_label_axis(plane)
    is_visible = np.delete((indices > 0) & (indices < np.array(image_grid.shape) - 1), image_axis, axis=1).all(axis=1)
    return points[is_visible], samples.normals[is_visible] @ basis
