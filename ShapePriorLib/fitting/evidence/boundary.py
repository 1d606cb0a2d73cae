"""A boundary as evidence: a mask's, in which any sample may be an outlier, or a correct part of the organ's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...arrays import Array
from ...geometry.point_cloud import Matches, OrientedPointCloud
from ..loop import Fit
from ..preprocessed_mask import PreprocessedMask
from .clicks import Clicks

INLIER, TOO_FAR_OUT, TOO_FAR_IN = range(3)
BOUND_WEIGHT = 0.3  # Of an outlier's one-sided constraint.
CLICK_EXTENT_RATIO, MAX_CLICK_EXTENT = 1.5, 0.25  # Beyond the nearest sample: in its distances, and in organ radii.
OUTLIER_ODDS_FACTOR = 8  # Multiplies each sample's outlier odds: false inliers bias the fit more than false outliers.


@dataclass(frozen=True, eq=False)
class BoundaryEvidence:
    """The samples of `mask`, with `class_probabilities` (S, 3) for `INLIER`, `TOO_FAR_OUT` and `TOO_FAR_IN`."""

    mask: PreprocessedMask
    class_probabilities: Array

    @classmethod
    def from_inliers(cls, mask: PreprocessedMask) -> Self:
        """Return evidence in which every sample of `mask` is an inlier."""
        return cls(mask, np.tile([1.0, 0.0, 0.0], (len(mask.samples.points), 1)))

    def reclassify_near_clicks(self, clicks: Clicks) -> Self:
        """Return a copy in which the samples around each of `clicks`, which contradict the mask, are outliers."""
        mask, probabilities = self.mask, self.class_probabilities.copy()
        for point, is_inside in zip(clicks.points, clicks.is_inside, strict=True):
            distances = np.linalg.norm(mask.samples.points - point, axis=1)
            extent = distances.min() + min(CLICK_EXTENT_RATIO * distances.min(), MAX_CLICK_EXTENT * mask.radius)
            probabilities[distances <= extent] = np.eye(3)[TOO_FAR_IN if is_inside else TOO_FAR_OUT]
        return replace(self, class_probabilities=probabilities)

    def __call__(self, fit: Fit, search_radius: float) -> Matches:
        """Match `fit` and the samples in both directions, down-weighting matches beyond `search_radius` mm."""
        surface, samples = fit.surface, self.mask.samples
        moving = OrientedPointCloud(surface.points, surface.normals, samples.normal_weight)
        nearest, subset = samples.find_nearest(moving), np.arange(0, len(samples.points), 2)
        is_visible = self.mask.is_in_field_of_view(surface.points)
        forward = samples.match_forward(moving, nearest).scale_weights(is_visible / len(nearest))
        backward = samples.select_points(subset).match_backward(moving).scale_weights(1 / len(subset))
        matches = Matches.concatenate(forward, backward)
        inlier, too_far_out, too_far_in = self.class_probabilities[np.r_[nearest, subset]].T
        # An outlier still bounds the organ: from outside at a leak, and from inside at a gap.
        bound = np.where(matches.offset < 0, too_far_out, too_far_in)
        weight = (inlier / (inlier + OUTLIER_ODDS_FACTOR * (1 - inlier))) ** 2 + BOUND_WEIGHT * bound
        squared_distance = 0.7 * matches.offset**2 + 0.3 * matches.distance**2
        return matches.scale_weights(0.5 * weight / (1 + squared_distance / search_radius**2) ** 2)


@dataclass(frozen=True, eq=False)
class PartialBoundaryEvidence:
    """Correct `samples` of a boundary that is known only at the points (S, d) for which `is_observed` holds.

    The matches from the samples to the fit have a total weight of `backward_weight`.
    """

    samples: OrientedPointCloud
    is_observed: Callable[[Array], Array]
    backward_weight: float = 0.5

    def __call__(self, fit: Fit, search_radius: float) -> Matches:
        """Match `fit` and the samples in both directions, down-weighting matches beyond `search_radius` mm."""
        samples, points = self.samples, fit.surface.points
        moving = OrientedPointCloud(points, fit.surface.normals, samples.normal_weight)
        forward = samples.match_forward(moving).scale_weights(0.5 * self.is_observed(points) / len(points))
        backward = samples.match_backward(moving).scale_weights(self.backward_weight / len(samples.points))
        matches = Matches.concatenate(forward, backward)
        return matches.scale_weights(1 / (1 + (matches.distance / search_radius) ** 2))
