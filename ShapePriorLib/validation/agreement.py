"""The fraction of a boundary that a fast, stiff fit explains. Local damage lowers it only by the damaged area."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..fitting.fitting_model import FittingModel
from ..fitting.loop import Fit, Stage, fit_prior
from ..geometry.point_cloud import Matches, OrientedPointCloud, sample_by_area
from ..geometry.surface import dot, normalise_vectors

type FieldOfViewPredicate = Callable[[Array], Array]
"""Returns whether each LPS point (S, d) lies inside the image."""

SAMPLE_COUNT = 250
MODE_COUNTS = (4, 6, 10, 15, 20, 30, 30, 30)  # A more flexible fit would match any organ.
SCHEDULE = list(map(Stage, np.geomspace(0.45, 0.06, 8), np.geomspace(1.4, 0.15, 8), MODE_COUNTS))
DISTANCE_TOLERANCE, ANGLE_TOLERANCE = 0.06, 0.13  # Organ radii and radians.
REFERENCE_NORMAL_STD = 0.09  # Organ radii. The tolerances scale with the model's variability relative to this.


class SurfaceAgreement(NamedTuple):
    """`agreement` is the fraction of both boundaries that coincide; `visible_fraction` that of the fit in the image."""

    agreement: float
    visible_fraction: float


@dataclass(frozen=True, eq=False)
class TransformHypothesis:
    """The hypothesis that boundary `samples` match `model` after the linear `transform` (d, d) about their centre.

    `radius` is the mask's, in millimetres. `is_visible` is None if the image truncates nothing.
    """

    model: FittingModel
    samples: OrientedPointCloud
    radius: float
    is_visible: FieldOfViewPredicate | None
    transform: Array

    def fit_whole_organ(self) -> SurfaceAgreement:
        """Return the agreement if the mask is the whole organ."""
        factor = abs(np.linalg.det(self.transform)) ** (1 / len(self.transform))
        return self._measure_agreement(factor * self.radius / self.model.radius, 0)

    def fit_organ_part(self, offset: float, scale: float = 1) -> SurfaceAgreement:
        """Return the agreement if the mask lies `offset` standard deviations along an organ of relative `scale`."""
        variances, axes = np.linalg.eigh(np.cov((self.model.mean.points - self.model.mean.points.mean(axis=0)).T))
        return self._measure_agreement(scale, offset * np.sqrt(variances[-1]) * axes[:, -1])

    def __call__(self, fit: Fit, search_radius: float) -> Matches:
        """Match `fit` to the transformed samples, down-weighting matches beyond `search_radius` mm."""
        matches = self._match_samples(fit)
        return matches.scale_weights(1 / (1 + (matches.offset**2 + 0.2 * matches.distance**2) / search_radius**2) ** 2)

    def _measure_agreement(self, scale: float, offset: Array | float) -> SurfaceAgreement:
        model = self.model
        centre = np.average(model.mean.points, axis=0, weights=model.mean.areas) + offset
        fit = fit_prior(model.blend, self, model.create_initial_fit(-scale * centre, scale), SCHEDULE)
        matches = self._match_samples(fit, weight_by_normals=False)
        tolerance = np.clip(np.median(model.normal_std) / model.radius / REFERENCE_NORMAL_STD, 0.6, 1.3)
        distance_error = (matches.offset**2 + 0.05 * matches.distance**2) / (DISTANCE_TOLERANCE * fit.radius) ** 2
        angle_error = 2 * (1 - dot(matches.normal, fit.surface.normals[matches.index])) / ANGLE_TOLERANCE**2
        agreement = matches.weight @ np.exp(-(distance_error + angle_error) / (2 * tolerance**2))
        return SurfaceAgreement(float(agreement), len(self._select_visible_probes(fit)) / len(self._probes))

    def _match_samples(self, fit: Fit, weight_by_normals: bool = True) -> Matches:
        """Return matches in both directions, each direction with a total weight of at most one half."""
        probes, target = self._select_visible_probes(fit), self._target
        moving = OrientedPointCloud(fit.surface.points[probes], fit.surface.normals[probes], target.normal_weight)
        parts = (
            replace(m, index=probes[m.index], weight=np.where(weight_by_normals, m.weight, 1) / (2 * len(m.index)))
            for m in (target.match_forward(moving), target.match_backward(moving))
        )
        return Matches.concatenate(*parts)

    def _select_visible_probes(self, fit: Fit) -> Array:
        if self.is_visible is None:
            return self._probes
        visible = self.is_visible(fit.surface.points[self._probes] @ np.linalg.inv(self.transform) + self._centre)
        return self._probes[visible] if visible.any() else self._probes[:1]

    @cached_property
    def _probes(self) -> Array:
        return sample_by_area(self.model.mean, SAMPLE_COUNT)

    @cached_property
    def _centre(self) -> Array:
        return self.samples.points.mean(axis=0)

    @cached_property
    def _target(self) -> OrientedPointCloud:
        subset = self.samples.subsample(SAMPLE_COUNT)
        normals = normalise_vectors(subset.normals @ np.linalg.inv(self.transform).T)
        return OrientedPointCloud((subset.points - self._centre) @ self.transform, normals, subset.normal_weight)
