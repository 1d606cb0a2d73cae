"""Telling the right from the left organ of a pair, and separating the two when they share a label."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from scipy import ndimage

from ..arrays import Array
from .components import label_components
from .grid import Grid, Region
from .reflection import reflect_points
from .surface import Surface

Side = Literal["right", "left"]

# Lengths are in organ widths, from right to left. A kidney is about 60 mm wide.
MIN_SEPARATION, MIN_COMPONENT_EXTENT, PROFILE_SMOOTHING, PROFILE_STEP = 1.15, 0.35, 0.15, 0.03
MAX_VALLEY_RATIO = 0.5  # Of the sagittal area between two organs to the peak area of the smaller.
POSITION_RANGE, POSITION_WEIGHT = (0.3, 0.7), 3.0  # Offsets from the image's centre that count nothing and in full.
MAX_SAMPLE_COUNT = 20_000


@dataclass(frozen=True, eq=False)
class SideClassifier:
    """The `covariance` (d, d), in mm², of the LPS positions inside a typical right organ."""

    covariance: Array

    @classmethod
    def from_surface(cls, surface: Surface, side: Side) -> Self:
        """Return the classifier for organs like `surface`, which is of `side` and in the patient's orientation."""
        points, d = surface.points if side == "right" else reflect_points(surface.points), surface.dimension
        return cls(np.cov(points.T, aweights=surface.areas) * d / (d + 2))  # From a shell to a solid.

    @classmethod
    def from_pair(cls, organ: Region, grid: Grid) -> Self | None:
        """Return the classifier for the smaller of two bodies that lie side by side in `organ`, or None if none do."""
        labels, counts = label_components(organ.voxels, fully_connected=True)
        if len(counts) < 3 or (sizes := np.sort(counts))[-2] < 0.05 * sizes[-1]:
            return None
        smaller, larger = (sample_points(Region(organ.box, labels == k), grid) for k in np.argsort(counts)[-2:])
        offset = larger.mean(axis=0) - smaller.mean(axis=0)
        classifier = cls(np.cov((smaller if offset[0] > 0 else reflect_points(smaller)).T))
        is_lateral = abs(offset[0]) > max(MIN_SEPARATION * classifier.width, float(np.linalg.norm(offset[1:])))
        return classifier if is_lateral else None

    @property
    def width(self) -> float:
        """The organ's extent from right to left in millimetres, if it were an ellipsoid."""
        return float(2 * np.sqrt((len(self.covariance) + 2) * self.covariance[0, 0]))

    def split_region(self, organ: Region, grid: Grid, field_of_view: Grid | None = None) -> dict[Side, Region]:
        """Return the part of `organ`, a region of `grid`, on each side that it has: the right first, then the left.

        The parts are disjoint and cover `organ`, which may be a whole mask or sparse paint. A connected component is
        cut only if it is the bulk of both sides, as in a horseshoe kidney. `field_of_view` is the scan's grid.
        """
        return self._separate_pair(organ, grid) or {self._classify_region(organ, grid, field_of_view or grid): organ}

    def _classify_region(self, organ: Region, grid: Grid, field_of_view: Grid) -> Side:
        """Return the side of a single `organ` from its position in the image, or in a tight crop from its tilt."""
        points = sample_points(organ, grid)
        tilt, expected = _measure_tilt(np.cov(points.T, bias=True)), _measure_tilt(self.covariance)
        offset = (field_of_view.corners[:, 0].mean() - points[:, 0].mean()) / self.width
        position = np.sign(offset) * np.interp(abs(offset), POSITION_RANGE, (0, POSITION_WEIGHT))
        return "right" if tilt @ expected + position * (expected @ expected) >= 0 else "left"

    def _separate_pair(self, organ: Region, grid: Grid) -> dict[Side, Region]:
        """Return both sides of `organ`, or nothing if it has only one."""
        box_grid = grid.crop(organ.box)
        if np.ptp(box_grid.corners[:, 0]) < (MIN_SEPARATION + MIN_COMPONENT_EXTENT) * self.width:
            return {}
        labels, counts = label_components(organ.voxels, fully_connected=True)
        indices = np.nonzero(organ.voxels)
        components, x = labels[indices], box_grid.to_world(np.transpose(indices))[:, 0]
        midline = self._find_midline(x[self._select_components(labels, organ, grid)[components]])
        if midline is None:
            return {}
        is_left = x > midline
        left_counts = np.bincount(components[is_left], minlength=len(counts))
        is_bridge = (2 * left_counts > is_left.sum()) & (2 * (counts - left_counts) > (~is_left).sum())
        left = np.zeros_like(organ.voxels)
        left[indices] = np.where(is_bridge[components], is_left, (2 * left_counts > counts)[components])
        parts: dict[Side, Array] = {"right": organ.voxels & ~left, "left": left}
        return {side: Region.from_mask(voxels, organ.box) for side, voxels in parts.items() if voxels.any()}

    def _select_components(self, labels: Array, organ: Region, grid: Grid) -> Array:
        """Return for each value of `labels`, in the box of `organ`, whether it could be an organ and not a speck."""
        bounds = np.array([[(side.start, side.stop) for side in box] for box in ndimage.find_objects(labels)])
        start, stop = np.moveaxis(bounds, -1, 0) + [side.start for side in organ.box]
        # The tip of an organ that leaves the scan can be of any size.
        is_at_face = ((start == 0) | (stop == grid.shape)).any(axis=1)
        return np.r_[
            False, is_at_face | (((stop - start) * grid.spacing).max(axis=1) > MIN_COMPONENT_EXTENT * self.width)
        ]

    def _find_midline(self, x: Array) -> float | None:
        """Return the coordinate of the valley between two peaks of the density of `x` (S,) in mm, or None."""
        if not len(x):
            return None
        step, bins = PROFILE_STEP * self.width, np.floor((x - x.min()) / (PROFILE_STEP * self.width)).astype(int)
        profile = ndimage.gaussian_filter1d(np.bincount(bins), PROFILE_SMOOTHING / PROFILE_STEP, output=float)
        first = int(profile.argmax())
        maxima = np.flatnonzero(profile == ndimage.maximum_filter1d(profile, 3))
        for second in sorted(maxima, key=lambda index: -profile[index]):
            start, stop = sorted((first, second))
            between = profile[start : stop + 1]
            if stop - start > MIN_SEPARATION / PROFILE_STEP and between.min() < MAX_VALLEY_RATIO * profile[second]:
                return float(x.min() + step * (start + 0.5 + np.median(np.flatnonzero(between == between.min()))))
        return None


def are_joined(right: Region, left: Region) -> bool:
    """Return whether the two sides touch, so that `split_region` has cut a component."""
    box = tuple(slice(side.start - 1, side.stop + 1) for side in right.box)
    nearby = left.to_array(box)
    return bool(nearby.any() and (ndimage.maximum_filter(nearby, 3) & right.to_array(box)).any())


def sample_points(organ: Region, grid: Grid) -> Array:
    """Return the LPS positions (S, d) of evenly spread voxels of `organ`."""
    indices = np.flatnonzero(organ.voxels)[:: organ.voxel_count // MAX_SAMPLE_COUNT + 1]
    return grid.crop(organ.box).to_world(np.transpose(np.unravel_index(indices, organ.voxels.shape)))


def _measure_tilt(covariance: Array) -> Array:
    """Return the correlations (d - 1,) of x with the other coordinates, which change sign under reflection."""
    std = np.sqrt(covariance.diagonal()) + 1e-3
    return covariance[0, 1:] / (std[0] * std[1:])
