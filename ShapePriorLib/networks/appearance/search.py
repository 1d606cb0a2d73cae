"""The learned appearance model, and the evidence that it gives to the fitting loop."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from ...fitting.loop import Fit
from ...geometry.grid import Grid, Volume
from ...geometry.masks import compute_equivalent_radius
from ...geometry.point_cloud import Matches
from ...geometry.surface import Surface
from .patches import PatchSampler, compute_patch_features, compute_surface_radius, count_patch_features
from .perceptron import Perceptron

# The network's classes: the boundary's outward offset, in sample spacings. An extra last class means no boundary.
OFFSETS = np.linspace(-6, 6, 25, dtype=np.float32)
HALF_WEIGHT_VARIANCE = 0.5  # The offset variance, in squared sample spacings, that halves a match's weight.


@dataclass(frozen=True, eq=False)
class Level:
    """A `network` that predicts the boundary's offset from patches with a sample `spacing` in organ radii."""

    spacing: float
    network: Perceptron

    def __post_init__(self) -> None:
        if not 0.01 <= self.spacing <= 1:
            raise ValueError(f"an appearance level's spacing must be in [0.01, 1]; got {self.spacing}")
        if (class_count := self.network.layers[-1].shape[1]) != len(OFFSETS) + 1:
            raise ValueError(f"an appearance network must have {len(OFFSETS) + 1} outputs; got {class_count}")


@dataclass(frozen=True, eq=False)
class Appearance:
    """The `levels` of the search, from coarse to fine, and the position `codes` (N, P) of the model's points.

    `centre` (d,) is the organ's median position as a fraction of the image's extent, and `share` is its median radius
    as a fraction of the image's.
    """

    levels: tuple[Level, ...]
    codes: Array
    centre: Array
    share: float

    def __post_init__(self) -> None:
        if self.codes.ndim != 2 or self.centre.shape not in ((2,), (3,)) or not self.share > 0:
            actual = self.codes.shape, self.centre.shape, self.share
            raise ValueError(f"appearance needs codes (N, P), centre (d,) and share > 0; got {actual}")
        expected = count_patch_features(len(self.centre)) + self.codes.shape[1]
        if (counts := {len(level.network.layers[0]) - 1 for level in self.levels}) != {expected}:
            raise ValueError(f"appearance networks must have {expected} inputs; got {sorted(counts)}")


@dataclass(frozen=True, eq=False)
class AppearanceEvidence:
    """The boundary predictions of one level on one image. `image_grid` is the uncropped image's grid."""

    network: Perceptron
    codes: Array
    sampler: PatchSampler
    image_grid: Grid

    @classmethod
    def from_level(cls, surface: Surface, scan: Volume, level: Level, codes: Array) -> AppearanceEvidence:
        """Prepare `level`, with the position `codes` (N, P), to search `scan` near `surface`."""
        return cls(level.network, codes, PatchSampler.from_scan(surface, scan, level.spacing), scan.grid)

    def __call__(self, fit: Fit, search_radius: float) -> Matches:
        """Match each point of `fit` to its expected boundary offset, with a weight that falls with the variance.

        `search_radius` is unused, because the level's spacing sets the range.
        """
        surface = fit.surface
        probabilities = self._predict_offsets(surface)
        presence = probabilities.sum(axis=1)
        probabilities /= presence[:, None] + 1e-20
        offset = probabilities @ OFFSETS
        denominator = HALF_WEIGHT_VARIANCE + probabilities @ OFFSETS**2 - offset**2
        weight = presence * HALF_WEIGHT_VARIANCE / denominator / len(offset)
        offset = offset * self.sampler.spacing * compute_surface_radius(surface)
        return Matches(np.arange(len(offset)), surface.normals, offset, weight, np.abs(offset))

    def compute_support(self, surface: Surface) -> Array:
        """Return the probability (N,) that the boundary is within two sample spacings of each point of `surface`."""
        return self._predict_offsets(surface) @ (np.abs(OFFSETS) <= 2)

    def _predict_offsets(self, surface: Surface) -> Array:
        """Return the probability (N, C) of each of `OFFSETS` at each point, or zeros outside the image."""
        patches = self.sampler.sample_patches(surface.points, surface.normals, compute_surface_radius(surface))
        probabilities = self.network(np.hstack([compute_patch_features(patches, surface.dimension), self.codes]))
        return probabilities[:, :-1] * self.image_grid.contains_points(surface.points)[:, None]


def measure_field_of_view(grid: Grid) -> tuple[Array, Array, float]:
    """Return the lowest corner (d,), the extent (d,) and the equivalent radius of `grid`, in LPS millimetres."""
    radius = compute_equivalent_radius(grid.voxel_size * float(np.prod(grid.shape)), grid.dimension)
    return grid.corners.min(axis=0), np.ptp(grid.corners, axis=0), radius
