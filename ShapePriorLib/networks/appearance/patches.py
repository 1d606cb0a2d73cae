"""Intensity patches around the points of a surface, sampled in each point's local frame."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np

from ...arrays import Array
from ...geometry.grid import Volume
from ...geometry.masks import blur_volume, compute_equivalent_radius
from ...geometry.surface import Surface, normalise_vectors

CONTEXT_SCALE = 3  # The coarse patch's sample spacing, as a multiple of the fine patch's.
# Sample positions of the fine and the coarse patch, in units of their spacing: (normal, tangent).
_SAMPLE_OFFSETS = {
    2: ((range(-7, 8), (-5, -3, -1.5, 0, 1.5, 3, 5)), (range(-4, 5), (-4, -2.5, -1, 0, 1, 2.5, 4))),
    3: ((range(-5, 6), (-2, 0, 2)), ((-3, -1.5, 0, 1.5, 3), (-3, -1, 1, 3))),
}
_PATTERNS = {
    d: [np.array(list(product(along, *[across] * (d - 1))), float) for along, across in offsets]
    for d, offsets in _SAMPLE_OFFSETS.items()
}


def compute_surface_radius(surface: Surface) -> float:
    """Return the radius in mm of the ball, or disc, with the same size as `surface`."""
    return compute_equivalent_radius(abs(surface.size), surface.dimension)


@dataclass(frozen=True, eq=False)
class PatchSampler:
    """A `fine` and a `coarse` smoothed copy of a scan, for patches with a sample `spacing` in organ radii."""

    fine: Volume
    coarse: Volume
    spacing: float

    @classmethod
    def from_scan(cls, surface: Surface, scan: Volume, spacing: float) -> PatchSampler:
        """Crop `scan` around `surface`, and smooth it for a sample `spacing` in organ radii."""
        step = spacing * compute_surface_radius(surface)
        margin = 8 * CONTEXT_SCALE * step + scan.grid.spacing.max()
        block = scan.crop(scan.grid.find_enclosing_box(surface.points, margin))
        oversampling = 2 if surface.dimension == 2 else 1  # Oversampling is too slow in 3D.
        fine, coarse = (
            blur_volume(block.resample_to(block.grid.make_isotropic(width / oversampling), None), 0.4 * oversampling)
            for width in (step, CONTEXT_SCALE * step)
        )
        return cls(fine, coarse, spacing)

    def sample_patches(self, points: Array, normals: Array, radius: Array | float) -> Array:
        """Return intensities (S, F) around `points` (S, d) with `normals` (S, d), for an organ `radius` in mm."""
        frames = _compute_local_frames(normals) * np.reshape(self.spacing * radius, (-1, 1, 1))
        fine, coarse = _PATTERNS[points.shape[1]]
        parts = (self.fine, fine), (self.coarse, CONTEXT_SCALE * coarse)
        return np.hstack([volume.interpolate_at(points[:, None] + pattern @ frames, None) for volume, pattern in parts])


def compute_patch_features(patches: Array, dimension: int) -> Array:
    """Standardise the `patches` (S, F) of one surface of this `dimension`, and return features (S, F + 4).

    Each fine and coarse patch is followed by its mean and its log contrast, relative to those of all the patches.
    """
    mean, std = patches.mean(), patches.std() + np.float32(1e-20)
    parts = []
    for patch in np.split((patches - mean) / std, [len(_PATTERNS[dimension][0])], axis=1):
        brightness, contrast = patch.mean(axis=1, keepdims=True), patch.std(axis=1, keepdims=True) + 0.03
        parts += [(patch - brightness) / contrast, brightness, np.log(contrast) + 1]
    return np.hstack(parts)


def count_patch_features(dimension: int) -> int:
    """Return the number of columns that `compute_patch_features` returns in this `dimension`."""
    return sum(len(pattern) + 2 for pattern in _PATTERNS[dimension])


def _compute_local_frames(normals: Array) -> Array:
    """Return each normal and its tangents (S, d, d). In 3D the first tangent lies in the axial plane."""
    if normals.shape[1] == 2:
        return np.stack([normals, normals[:, ::-1] * [-1, 1]], axis=1)
    tangent = normalise_vectors(np.cross(normals, [0, 0, 1]))
    return np.stack([normals, tangent, np.cross(normals, tangent)], axis=1)
