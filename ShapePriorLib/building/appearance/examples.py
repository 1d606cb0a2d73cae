"""Training examples for the appearance model: randomly displaced surfaces, with their offsets to the true boundary."""

__lazy_modules__ = ["scipy.stats"]

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.stats import special_ortho_group

from ...arrays import Array
from ...geometry.alignment import compute_pose_modes
from ...geometry.grid import Volume
from ...geometry.point_cloud import OrientedPointCloud
from ...geometry.surface import Surface, dot, normalise_vectors
from ...networks.appearance.patches import PatchSampler, compute_patch_features, compute_surface_radius

POINTS_PER_DISPLACEMENT = 150  # Further points of one displaced surface would be redundant.
NEGATIVE_FRACTION = 0.15  # The fraction of surfaces that are displaced off the organ.


class Examples(NamedTuple):
    """The `features` (S, F), model `point_index` (S,) and boundary `offset` (S,) of training examples.

    Offsets are in sample spacings, and are NaN for negative examples.
    """

    features: Array
    point_index: Array
    offset: Array


@dataclass(frozen=True, eq=False)
class ExampleSampler:
    """Displaces surfaces by a model's `mean` (N, d) and `modes` (K, N, d), in organ radii, and by `smooth_fields`.

    `smooth_fields` (B, N) is a basis of scalar fields on the surface.
    """

    mean: Array
    modes: Array
    smooth_fields: Array

    def sample_examples(
        self, truth: Surface, scan: Volume, spacing: float, coarsest: bool, count: int, rng: np.random.Generator
    ) -> Examples:
        """Return at least `count` examples, drawn by `rng`, around the surface `truth` in `scan`.

        `spacing` is the level's sample spacing in organ radii. For the `coarsest` level, surfaces are displaced toward
        the mean shape and in pose.
        """
        sampler, radius = PatchSampler.from_scan(truth, scan, spacing), compute_surface_radius(truth)
        boundary = OrientedPointCloud(truth.points, truth.normals, 2 * spacing * radius)
        centre, point_count = truth.points.mean(axis=0), min(len(truth.points), POINTS_PER_DISPLACEMENT)
        shape, rows = (truth.points - centre) / radius, []
        displace_positive = self._displace_from_mean if coarsest else self._displace_locally
        for _ in range(-(-count // point_count)):
            is_negative = rng.random() < NEGATIVE_FRACTION
            displace = _displace_off_organ if is_negative else displace_positive
            displaced = truth.with_points(centre + radius * displace(shape, spacing, rng))
            index = rng.permutation(len(shape))[:point_count]
            points, scale = displaced.points[index], compute_surface_radius(displaced) * rng.lognormal(0, 0.1)
            normals = normalise_vectors(displaced.normals[index] + rng.normal(0, 0.08, points.shape))
            if is_negative:
                offset = np.full(point_count, np.nan)
            elif coarsest:  # At large displacements the nearest boundary point is often on the wrong side.
                offset = dot(truth.points[index] - points, normals)
            else:
                offset = boundary.match_forward(OrientedPointCloud(points, normals, boundary.normal_weight)).offset
            patches = _apply_random_gamma(sampler.sample_patches(points, normals, scale), rng)
            features = compute_patch_features(patches, truth.dimension)
            rows.append((features.astype(np.float16), index, (offset / (spacing * scale)).astype(np.float32)))
        return Examples(*map(np.concatenate, zip(*rows, strict=True)))

    def _displace_from_mean(self, shape: Array, spacing: float, rng: np.random.Generator) -> Array:
        start = shape + rng.uniform(0.3, 1) * (self.mean + 0.3 * self._sample_variation(rng) - shape)
        pose_modes, d = compute_pose_modes(start), shape.shape[1]
        stds = np.r_[np.full(d, 2 * spacing), np.full(len(pose_modes) - d - 1, 0.1), 0.17]
        return start + np.tensordot(rng.normal(0, stds * rng.uniform(0.2, 1.2)), pose_modes, 1)

    def _displace_locally(self, shape: Array, spacing: float, rng: np.random.Generator) -> Array:
        variation, d = self._sample_variation(rng), shape.shape[1]
        displacements = rng.normal() * variation / (np.sqrt(np.mean(variation**2)) + 1e-20)
        displacements += self.smooth_fields.T @ rng.standard_normal((len(self.smooth_fields), d)) + rng.standard_normal(
            d
        )
        return shape + spacing * rng.uniform(0.2, 1.3) * displacements

    def _sample_variation(self, rng: np.random.Generator) -> Array:
        return np.tensordot(rng.standard_normal(len(self.modes), np.float32), self.modes, 1)


def _displace_off_organ(shape: Array, spacing: float, rng: np.random.Generator) -> Array:
    d = shape.shape[1]
    rotation = special_ortho_group.rvs(d, random_state=rng) if rng.random() < 0.7 else np.eye(d)
    direction: Array = rng.standard_normal((d,))
    return np.dot(shape, rotation) + rng.uniform(8, 14) * spacing * normalise_vectors(direction)


def _apply_random_gamma(patches: Array, rng: np.random.Generator) -> Array:
    """Rescale `patches` to [0, 1] and apply a random gamma, to simulate another scanner."""
    normalised = (patches - patches.min()) / (np.ptp(patches) + np.float32(1e-20))
    return (normalised + 0.05) ** np.float32(rng.lognormal(0, 0.4))
