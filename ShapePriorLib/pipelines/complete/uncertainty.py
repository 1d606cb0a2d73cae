"""The posterior uncertainty of a fit: of each point, of the volume, and the slice that would reduce it most."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from ...arrays import Array
from ...fitting.loop import Evidence, Fit, Stage, compute_posterior_factor
from ...fitting.painted_planes import Plane
from ...geometry.grid import Grid
from ...geometry.point_cloud import sample_by_area
from ...geometry.surface import Surface
from ...priors.hierarchical import HierarchicalPrior

POSTERIOR_STAGE = Stage(0.1, 0.06, 200)
STD_INFLATION = 1.25  # Calibrated on held-out livers. The posterior ignores the uncertainty of the matches.
RATER_STD = (0.028, 0.016)  # Inter-rater variation of the added volume, at edge reliability 0 and 1.
EXTRAPOLATION_STD = (0.25, 0.05)  # Of the volume beyond the outermost slices, at edge reliability 0 and 1.
CANDIDATE_COUNT, SAMPLE_COUNT = 24, 800  # The slices tried along each painted axis, and the points that score them.


def compute_volume_interval(volume: float, log_volume_std: float) -> tuple[float, float]:
    """Return the 90% interval of a log-normal `volume`, in its unit."""
    ratio = float(np.exp(ndtri(0.95) * log_volume_std))
    return volume / ratio, volume * ratio


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """`factor` (N, K) times its transpose is the covariance of the points of `surface` along their normals, in mm²."""

    surface: Surface
    factor: Array

    @classmethod
    def from_fit(cls, prior: HierarchicalPrior, evidence: Evidence, fit: Fit) -> Self:
        """Return the posterior of `prior` given `evidence`, linearised at `fit`."""
        return cls(fit.surface, compute_posterior_factor(prior, evidence, fit, POSTERIOR_STAGE))

    @property
    def normal_std(self) -> Array:
        """The standard deviation (N,) of each point along its normal, in millimetres."""
        return np.linalg.norm(self.factor, axis=1)

    def compute_log_volume_std(self, added_fraction: float, edge_reliability: float) -> float:
        """Return the std of the log volume, given the unpainted fraction of the organ and the scan's reliability."""
        gradient = np.linalg.norm(self.surface.point_vectors, axis=1)
        model_std = np.linalg.norm(gradient @ self.factor) / self.surface.size
        rater_std = np.interp(edge_reliability, (0, 1), RATER_STD) * added_fraction
        return float(np.hypot(STD_INFLATION * model_std, rater_std))

    def estimate_extrapolation_std(self, grid: Grid, planes: Sequence[Plane], edge_reliability: float) -> float:
        """Return the further std of the log volume for the part of the organ beyond parallel `planes` of `grid`.

        The posterior is too narrow there, since one side of an organ says less about the other than the prior implies.
        """
        if len({plane.axis for plane in planes}) > 1:
            return 0
        axis, numbers = planes[0].axis, [plane.number for plane in planes]
        heights = grid.to_index(self.surface.points)[:, axis]
        areas = self.surface.point_vectors @ grid.steps[axis]
        beyond = (heights - np.clip(heights, min(numbers), max(numbers))) @ areas  # By the divergence theorem.
        return float(np.interp(edge_reliability, (0, 1), EXTRAPOLATION_STD) * beyond / self.surface.size)

    def select_next_slice(self, grid: Grid, painted: Sequence[Plane]) -> Plane | None:
        """Return the new slice of `grid`, parallel to one of `painted`, that minimises the summed posterior std."""
        indices = sample_by_area(self.surface, SAMPLE_COUNT)
        factor, heights = self.factor[indices].astype(np.float32), grid.to_index(self.surface.points[indices])
        covariance, spacing = factor @ factor.T, np.sqrt(self.surface.areas.sum() / len(indices))

        def compute_remaining_std(plane: Plane) -> float:
            distance = np.abs(heights[:, plane.axis] - plane.number) * grid.spacing[plane.axis] / spacing
            observed = np.flatnonzero(distance < 1)
            noise = np.diag((0.3 * spacing) ** 2 / (1.001 - distance[observed]))
            root = np.linalg.cholesky(covariance[np.ix_(observed, observed)] + noise)
            explained = np.linalg.inv(root).astype(np.float32) @ covariance[observed]
            variance = covariance.diagonal() - np.square(explained).sum(axis=0)
            return float(np.sqrt(np.maximum(variance, 0)).sum())

        candidates = set()
        for axis in {plane.axis for plane in painted}:
            low, high = np.percentile(heights[:, axis], [1, 99])
            numbers = np.linspace(low, high, CANDIDATE_COUNT).round()
            candidates |= {Plane(axis, int(number)) for number in numbers if 0 <= number < grid.shape[axis]}
        return min(sorted(candidates - set(painted)), key=compute_remaining_std, default=None)
