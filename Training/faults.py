"""Random segmentation faults, for an organ of any shape.

A field is a signed distance that is positive inside the organ, on a grid with a margin around it. Lengths are in organ
radii unless a name says otherwise.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import ndimage

from ShapePriorLib.arrays import Array
from ShapePriorLib.geometry.grid import Grid, Region, Volume
from ShapePriorLib.geometry.masks import blur_volume, compute_subvoxel_distance
from ShapePriorLib.geometry.point_cloud import OrientedPointCloud
from ShapePriorLib.geometry.polydata import extract_isosurface
from ShapePriorLib.geometry.surface import normalise_vectors


@dataclass
class FaultGenerator:
    """Adds faults to fields on the grid of `organ`, which is the signed distance of the correct organ."""

    organ: Volume
    rng: np.random.Generator

    def add_leak(self, field: Array) -> Array:
        """Return `field` joined to a synthetic adjacent organ: a solid body, a tube or a sheet."""
        rng = self.rng
        point, normal = self.sample_surface_point(prefer_concave=rng.random() < 0.7)
        variant = rng.choice(["body", "tube", "sheet"], p=[0.62, 0.28, 0.1])
        if variant == "tube":
            width = rng.uniform(0.08, 0.25)
            direction = self._sample_tangent(normal) + rng.choice([0, 0, 1]) * normal
            neighbour = self.generate_tube(
                point + rng.uniform(-0.5, 1) * width * normal, direction, width, rng.uniform(1, 3)
            )
        else:
            width = rng.uniform(0.2, 0.7)
            centre = point + rng.uniform(0, 0.9) * width * normal
            neighbour = self.generate_tube(
                centre, self._sample_tangent(normal) + 0.4 * normal, width, rng.uniform(0, 1.6)
            )
        outside = -self.organ.voxels
        neighbour = np.minimum(neighbour, outside - rng.uniform(-0.03, 0.06))
        if variant == "sheet" or rng.random() < 0.5:
            neighbour = np.minimum(neighbour, rng.uniform(*((0.1, 0.25) if variant == "sheet" else (0.3, 1))) - outside)
        bridge = rng.uniform(0.02, 0.16) - np.maximum(outside, 0) - np.maximum(-neighbour, 0)
        return np.maximum(field, np.maximum(neighbour, bridge / 2))

    def add_gap(self, field: Array) -> Array:
        """Return `field` with a part removed: a lesion, an eraser stroke, or everything beyond a plane."""
        rng = self.rng
        point, normal = self.sample_surface_point(prefer_concave=False)
        variant = rng.choice(["lesion", "stroke", "plane"], p=[0.72, 0.16, 0.12])
        if variant == "plane":
            plane_normal = (
                normalise_vectors(normal + rng.normal(0, 0.3, 3))
                if rng.random() < 0.5
                else rng.choice(np.r_[np.eye(3), -np.eye(3)])
            )
            level = np.quantile(self._surface_samples.points @ plane_normal, rng.uniform(0.78, 0.94))
            return np.minimum(field, self._upsample_field(level - self._coarse_points @ plane_normal))
        width = rng.uniform(0.25, 0.75) if variant == "lesion" else rng.uniform(0.12, 0.35)
        length = rng.uniform(0, 0.4) if variant == "lesion" else rng.uniform(0.5, 1.5)
        centre = point + rng.uniform(-0.7, 0.3) * width * normal
        return np.minimum(field, -self.generate_tube(centre, rng.normal(size=3), width, length))

    def simulate_thresholding(self, field: Array) -> Array:
        """Return `field` as after region growing: eroded, porous, and irregular where the intensity drifts."""
        rng = self.rng
        drift = self.generate_noise(0.35) * rng.uniform(0.2, 0.7) + 1.2 * (self.organ.voxels < 0) * rng.uniform(0.2, 1)
        speckle = ndimage.gaussian_filter(rng.standard_normal(field.shape, np.float32), 1.3)
        pores = 0.04 * (rng.uniform(1.3, 2) - drift - speckle / speckle.std())
        return np.minimum(field - rng.uniform(0.01, 0.05) - 0.015 * self.generate_noise(0.15), pores)

    def add_groove(self, field: Array) -> Array:
        """Return `field` with a vessel's groove or tunnel. Some protocols exclude vessels, so this is not a fault."""
        point, normal = self.sample_surface_point(prefer_concave=True)
        width, is_tunnel = self.rng.uniform(0.05, 0.16), self.rng.random() < 0.5
        direction = self._sample_tangent(normal) - is_tunnel * normal
        return np.minimum(
            field, -self.generate_tube(point - 0.4 * width * normal, direction, width * (0.6 if is_tunnel else 1), 1)
        )

    def deform_organ(self) -> Volume:
        """Return the organ after a smooth deformation that extends or retracts one extremity. This is not a fault."""
        rng, points = self.rng, self._surface_samples.points
        outward = points - points.mean(axis=0)
        weights = np.linalg.norm(outward, axis=1).astype(float) ** 6
        tip = rng.choice(len(points), p=weights / weights.sum())
        displacement = rng.uniform(-0.2, 0.6) * normalise_vectors(
            normalise_vectors(outward[tip]) + rng.normal(0, 0.4, 3)
        )
        falloff = np.exp(
            -np.sum((self._coarse_points - points[tip] - displacement) ** 2, axis=-1) / rng.uniform(0.5, 1.2)
        )
        displacements = [
            self._upsample_field(falloff * component) + rng.uniform(0, 0.1) * self.generate_noise(0.7)
            for component in displacement
        ]
        grid = self.organ.grid
        grid_points = grid.compute_positions(np.float32)
        return Volume(self.organ.interpolate_at(grid_points - np.stack(displacements, axis=-1), None), grid)

    def sample_surface_point(self, prefer_concave: bool) -> tuple[Array, Array]:
        """Return a random surface point (3,) and its normal. `prefer_concave` favours concavities, as neighbours do."""
        weights = self._concavity if prefer_concave else np.ones(len(self._concavity))
        index = self.rng.choice(len(weights), p=weights / weights.sum())
        return self._surface_samples.points[index], self._surface_samples.normals[index]

    def _sample_tangent(self, normal: Array) -> Array:
        return normalise_vectors(np.cross(normal, self.rng.normal(size=3)))

    def generate_tube(self, centre: Array, direction: Array, width: float, length: float) -> Array:
        """Return the field of an irregular curved tube of radius `width` along `direction`; an ellipsoid if short."""
        rng = self.rng
        rotation, scales = np.linalg.qr(rng.normal(size=(3, 3)))[0], rng.uniform(0.75, 1.3, 3)
        frame, curvature = (rotation * scales).astype(np.float32), rng.normal(0, 0.3, 3)
        arc_length = np.linspace(-length / 2, length / 2, min(int(2 * length / width) + 1, 16))[:, None]
        path = ((centre + arc_length * normalise_vectors(direction) + arc_length**2 * curvature) @ frame).astype(
            np.float32
        )
        widths = width * (1 + 0.2 * np.sin(rng.uniform(2, 6) * arc_length[:, 0] + rng.uniform(0, 6)))
        grid_points = self._coarse_points.reshape(-1, 3) @ frame
        squared_distance = np.sum(grid_points**2, axis=1) - 2 * path @ grid_points.T + np.sum(path**2, axis=1)[:, None]
        inside = np.max(widths[:, None] - np.sqrt(np.maximum(squared_distance, 0)), axis=0).reshape(
            self._coarse_grid.shape
        )
        return self._upsample_field(inside) + rng.uniform(0, 0.14) * width * self.generate_noise(rng.uniform(0.15, 0.4))

    def generate_noise(self, length: float) -> Array:
        """Return smooth noise on the organ's grid, with about unit variance and a correlation length of `length`."""
        grid = self.organ.grid.make_isotropic(length / 1.5, length)
        field = ndimage.gaussian_filter(self.rng.standard_normal(grid.shape, np.float32), 1)
        return Volume(field / field.std(), grid).resample_to(self.organ.grid, None).voxels

    def _upsample_field(self, coarse: Array) -> Array:
        return Volume(coarse, self._coarse_grid).resample_to(self.organ.grid, None).voxels

    @cached_property
    def _coarse_grid(self) -> Grid:
        return self.organ.grid.make_isotropic(2 * self.organ.grid.spacing[0])

    @cached_property
    def _coarse_points(self) -> Array:
        return self._coarse_grid.compute_positions().astype(np.float32)

    @cached_property
    def _surface_samples(self) -> OrientedPointCloud:
        return OrientedPointCloud.from_surface(
            extract_isosurface(self.organ.resample_to(self._coarse_grid, None), 0), 1000, 0
        )

    @cached_property
    def _concavity(self) -> Array:
        grid = self.organ.grid.make_isotropic(0.2)
        occupancy = blur_volume(Volume(self.organ.voxels > 0, self.organ.grid).resample_to(grid), 2.5)
        return (
            occupancy.interpolate_at(self._surface_samples.points + 0.4 * self._surface_samples.normals).astype(float)
            ** 2
            + 1e-6
        )


def scale_grid(grid: Grid, factor: float) -> Grid:
    """Return `grid` with its coordinates multiplied by `factor`, as from organ radii to millimetres."""
    return Grid(grid.shape, factor * grid.origin, factor * grid.steps)


def compute_distance_field(mask: Volume, radius: float, voxels_per_radius: int = 27) -> Volume:
    """Return the field of `mask`, whose organ radius is `radius` millimetres, at `voxels_per_radius`."""
    grid = mask.grid.make_isotropic(radius / voxels_per_radius, 0.65 * radius)
    distance = compute_subvoxel_distance(mask.resample_to(grid)).voxels
    return Volume((distance / radius).astype(np.float32), Grid(grid.shape, grid.origin / radius, grid.steps / radius))


def apply_random_faults(organ: Volume, rng: np.random.Generator, faults: str | None = None) -> tuple[Volume, Volume]:
    """Return the fields of the true organ and of a faulty mask of it.

    `faults` is "none", "leak", "gap", "both" or "threshold", and is chosen at random by default.
    """
    generator = FaultGenerator(organ, rng)
    faults = faults or rng.choice(["none", "leak", "gap", "both", "threshold"], p=[0.12, 0.35, 0.3, 0.12, 0.11])
    truth = organ.voxels
    for _ in range(rng.choice(3)):
        truth = generator.add_groove(truth)
    field = truth
    leak_counts: dict[str, Any] = {"leak": rng.integers(1, 4), "both": rng.integers(1, 3), "threshold": rng.choice(4)}
    for _ in range(leak_counts.get(faults, 0)):
        field = generator.add_leak(field)
    gap_counts: dict[str, Any] = {"gap": rng.integers(1, 4), "both": 1, "threshold": rng.choice(2)}
    for _ in range(gap_counts.get(faults, 0)):
        field = generator.add_gap(field)
    if faults == "threshold":
        field = generator.simulate_thresholding(field)
    return Volume(truth, organ.grid), Volume(field, organ.grid)


def simulate_labelling(field: Volume, radius: float, rng: np.random.Generator) -> Volume:
    """Return `field` as a mask with a random slice thickness and a random boundary offset in each slice.

    The mask's grid is in millimetres, for an organ radius of `radius` millimetres.
    """
    spacing = np.array([rng.choice([0.03, 0.04, 0.07, 0.1], p=[0.3, 0.3, 0.3, 0.1]), 0.025, 0.025])
    source_grid = field.grid
    counts = (source_grid.spacing * source_grid.shape / spacing).astype(int)
    grid = Grid(
        tuple(counts.tolist()), source_grid.origin, source_grid.steps * (spacing / source_grid.spacing)[:, None]
    )
    noise = rng.normal(0, rng.uniform(0, 0.012), (counts[0], 1, 1))
    return Volume(field.resample_to(grid, None).voxels > noise, scale_grid(grid, radius))


def truncate_field_of_view(mask: Volume, rng: np.random.Generator) -> Volume:
    """Return `mask` cropped in z, so that 8% to 35% of the organ's extent is missing at one end."""
    side = Region.from_mask(mask.voxels).box[0]
    removed_count = int(rng.uniform(0.08, 0.35) * (side.stop - side.start))
    kept_slices = (
        slice(side.start + removed_count, len(mask.voxels))
        if rng.random() < 0.5
        else slice(0, side.stop - removed_count)
    )
    return mask.crop((kept_slices, *(slice(0, n) for n in mask.grid.shape[1:])))


def jitter_contours(mask: Array, std_voxels: float, rng: np.random.Generator) -> Array:
    """Return the boolean `mask` (Z, Y, X) with smooth in-plane displacements of standard deviation `std_voxels`."""
    noise = [ndimage.gaussian_filter(rng.normal(size=mask.shape), (0, 6, 6)) for _ in range(2)]
    z, *in_plane = np.indices(mask.shape)
    moved = (index + std_voxels * offset / offset.std() for index, offset in zip(in_plane, noise, strict=True))
    return ndimage.map_coordinates(mask, [z, *moved], order=0)
