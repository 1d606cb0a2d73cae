"""Synthetic anatomy around a real organ's shape: vessels, fissures and neighbours, with a scan and a label.

No real scan is used in training. The phantoms vary much more than patients do, so that real scans lie within their
distribution. Lengths are in organ radii, and intensities in Hounsfield units.
"""

import numpy as np
from scipy import ndimage

from ShapePriorLib.arrays import Array
from ShapePriorLib.geometry.grid import Volume
from ShapePriorLib.geometry.surface import normalise_vectors

from ..faults import FaultGenerator

FAT, AIR = -100, -800


class Phantom:
    """`label` is the signed distance under a random labelling protocol, and `values` the noise-free intensities."""

    def __init__(self, organ: Volume, rng: np.random.Generator) -> None:
        self.generator, self.rng, self.grid = FaultGenerator(organ, rng), rng, organ.grid
        self.organ_intensity = rng.uniform(40, 140)
        self.blood_intensity = (
            self.organ_intensity + rng.choice([0, 1, 1, 1, 1.5, -0.4]) * rng.uniform(20, 90) + rng.normal(0, 8)
        )
        # The label deviates from the intensity edge by a constant bias plus noise.
        edge = (
            organ.voxels + rng.uniform(-0.022, 0.012) + rng.uniform(0.003, 0.014) * self.generator.generate_noise(0.14)
        )
        self.label, self.values = organ.voxels, self._draw_neighbours(edge)
        self._draw_tissue(edge, self.organ_intensity + rng.uniform(0, 7) * self.generator.generate_noise(0.6))
        for _ in range(rng.choice(5, p=[0.4, 0.25, 0.15, 0.1, 0.1])):
            self._draw_lesion(edge)
        excludes_vessels = rng.random() < 0.65
        for _ in range(rng.integers(4)):
            self._draw_fissure(is_excluded=rng.random() < (0.8 if excludes_vessels else 0.1))
        if rng.random() < 0.85:
            self._draw_great_vessel(is_excluded=rng.random() < (0.9 if excludes_vessels else 0.1))
        for _ in range(rng.integers(1, 4)):
            self._draw_vessel_tree(is_excluded=rng.random() < (0.6 if excludes_vessels else 0.05))

    def simulate_scan(self) -> Array:
        """Return a blurred, noisy image of the phantom on its grid. Some images have MR-like contrast."""
        rng, values = self.rng, self.values
        if rng.random() < 0.12:
            levels = np.array([AIR, FAT, 0, self.organ_intensity, self.organ_intensity + 60, 400])
            values = np.interp(values, levels, [0, *rng.uniform(20, 300, 5)]).astype(np.float32)
            values *= np.exp(0.15 * self.generator.generate_noise(1))
        values = ndimage.gaussian_filter(values, [rng.uniform(0.3, 1.1), *[rng.uniform(0.2, 0.7)] * 2])
        values += rng.uniform(3, 20) * rng.standard_normal(values.shape, np.float32)
        return values.clip(-125, 275) if rng.random() < 0.5 else values

    def _draw_neighbours(self, edge: Array) -> Array:
        """Return the intensities of other organs and the body wall, separated by fat of varying thickness."""
        rng, noise = self.rng, self.generator.generate_noise
        affinities = np.array([noise(rng.uniform(0.45, 0.9)) for _ in range(7)])
        tissue_index = affinities.argmax(axis=0)
        margin = np.diff(np.partition(affinities, -2, axis=0)[-2:], axis=0)[0]
        tissues = [
            self.organ_intensity + rng.normal(0, 12),
            rng.uniform(30, 70),
            self.organ_intensity + rng.uniform(20, 130),
        ]
        tissues += [
            rng.uniform(30, 70),
            float(rng.choice([10, 40, FAT, AIR])),
            rng.choice([FAT, AIR, self.blood_intensity]),
            FAT,
        ]
        texture = rng.choice([0, 5, 15, 50], 7).astype(np.float32)[tissue_index] * noise(0.1)
        self.values = FAT + 8 * noise(0.1)
        fat_thickness = rng.uniform(-0.03, 0.04) + rng.uniform(0.015, 0.06) * noise(0.35)
        thickness = rng.choice([0.07, 0.15, 0.3, 2, 2], 7).astype(np.float32)[tissue_index]
        inside = np.minimum(
            0.15 * margin - rng.uniform(-0.01, 0.04), np.minimum(-edge - fat_thickness, edge + thickness)
        )
        self._draw_tissue(inside, np.array(tissues, np.float32)[tissue_index] + texture)
        # Ribs, and the tissue or air beyond a thin body wall.
        self._draw_tissue(np.minimum(0.1 * (noise(0.2) - 1.3), -edge - 0.05), rng.uniform(100, 500))
        self._draw_tissue(np.minimum(0.1 * (noise(0.4) - 0.4), -edge - thickness - 0.03), float(rng.choice([50, AIR])))
        return self.values

    def _draw_lesion(self, edge: Array) -> None:
        point, normal = self.generator.sample_surface_point(prefer_concave=False)
        lesion = self.generator.generate_tube(
            point - self.rng.uniform(0, 0.5) * normal, normal, self.rng.uniform(0.05, 0.4), 0
        )
        self._draw_tissue(np.minimum(lesion, edge), self.organ_intensity - self.rng.uniform(10, 80))

    def _draw_fissure(self, is_excluded: bool) -> None:
        rng, (point, normal) = self.rng, self.generator.sample_surface_point(prefer_concave=self.rng.random() < 0.6)
        plane_normal = normalise_vectors(np.cross(normal, [0, 0, 1]) + rng.normal(0, 0.3, 3))
        indices = np.indices(self.grid.shape, np.float32, sparse=True)
        plane_distance = sum(
            index * float(step) for index, step in zip(indices, self.grid.steps @ plane_normal, strict=True)
        )
        plane_distance = (
            plane_distance
            + float((self.grid.origin - point) @ plane_normal)
            + 0.06 * self.generator.generate_noise(0.4)
        )
        extent = self.generator.generate_tube(point, np.array([0, 0, 1]), rng.uniform(0.15, 0.5), rng.uniform(0, 0.6))
        sheet = np.minimum(rng.uniform(0.05, 0.2) * extent, rng.uniform(0.01, 0.05)) - np.abs(plane_distance)
        self._draw_tissue(np.minimum(sheet, self.label + 0.03), rng.uniform(FAT, 0), is_excluded)

    def _draw_great_vessel(self, is_excluded: bool) -> None:
        """Draw a craniocaudal vessel that is partly embedded in the organ."""
        rng, (point, normal), width = (
            self.rng,
            self.generator.sample_surface_point(prefer_concave=True),
            self.rng.uniform(0.1, 0.19),
        )
        heights = np.linspace(-1.5, 1.5, 100)[:, None]
        path = point + rng.uniform(-0.8, 0.7) * width * normal + heights * (rng.normal(0, 0.12, 3) + np.eye(3)[2])
        vessel = self._compute_sphere_field(
            [(position, width) for position in path + heights**2 * rng.normal(0, 0.06, 3)]
        )
        self._draw_tissue(
            vessel + 0.012 * self.generator.generate_noise(0.2), self.blood_intensity + rng.normal(0, 12), is_excluded
        )

    def _draw_vessel_tree(self, is_excluded: bool) -> None:
        """Draw a branching vessel that enters at a concavity. If `is_excluded`, the label omits its trunk and fat."""
        rng, (point, normal) = self.rng, self.generator.sample_surface_point(prefer_concave=True)
        spheres, branches = [], [(point + 0.25 * normal, -normal, rng.uniform(0.06, 0.11))]
        while branches:
            position, direction, width = branches.pop()
            for _ in range(rng.integers(6, 16)):
                direction = normalise_vectors(direction + rng.normal(0, 0.12, 3))
                spheres.append((position := position + 0.03 * direction, width))
            if width > 0.03:
                branches += [
                    (position, direction + rng.normal(0, 0.7, 3), width * rng.uniform(0.55, 0.85)) for _ in range(2)
                ]
        min_radius = rng.uniform(0.6, 1) * spheres[0][1]
        cuff = self._compute_sphere_field([sphere for sphere in spheres if sphere[1] >= min_radius])
        if is_excluded:
            cuff += rng.uniform(0, 0.04) + 0.02 * self.generator.generate_noise(0.15)
            self._draw_tissue(np.minimum(cuff, self.label + 0.03), rng.uniform(FAT, 40), is_excluded)
        self._draw_tissue(self._compute_sphere_field(spheres), self.blood_intensity + rng.normal(0, 10))

    def _compute_sphere_field(self, spheres: list[tuple[Array, float]]) -> Array:
        """Return the signed distance of the union of `spheres`, each given by its centre and radius."""
        field = np.full(self.grid.shape, -1, np.float32)
        for centre, width in spheres:
            box = self.grid.find_enclosing_box(centre[None], width + 0.1)
            squared_distance = sum((i - c) ** 2 for i, c in zip(np.ogrid[box], self.grid.to_index(centre), strict=True))
            field[box] = np.maximum(field[box], width - self.grid.spacing[0] * np.sqrt(squared_distance))
        return field

    def _draw_tissue(self, field: Array, value: Array | float, is_excluded: bool = False) -> None:
        fraction = np.clip(0.5 + field / np.float32(self.grid.spacing[0]), 0, 1)
        self.values = (self.values + fraction * (np.float32(value) - self.values)).astype(np.float32)
        if is_excluded:
            self.label = np.minimum(self.label, -field)
