"""The fitting loop: match the surface to the evidence, solve for the most probable pose and shape, and repeat."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ..arrays import Array
from ..geometry.alignment import Pose, compute_pose_modes, fit_pose
from ..geometry.point_cloud import Matches, Observations
from ..geometry.surface import Surface, dot, normalise_vectors, sum_by_index
from ..priors.hierarchical import HierarchicalPrior
from ..priors.linear import TOTAL_DATA_WEIGHT

MODES_AT_UNIT_NOISE, MIN_MODE_COUNT = 12, 20  # A schedule's mode count is inversely proportional to its noise.

type Evidence = Callable[[Fit, float], Matches]
"""Returns the matches of a fit's points within a search radius in millimetres. A whole surface has total weight 1."""


class Stage(NamedTuple):
    """The settings of one iteration. `search_radius` and `noise_std` are in organ radii.

    The prior is truncated to `mode_count` modes, which is faster, and sufficient while the noise is large.
    """

    search_radius: float
    noise_std: float
    mode_count: int


@dataclass(frozen=True, eq=False)
class Fit:
    """A `shape` (N, d) in the frame of the model's `mean`, and the `pose` that maps it to the patient's LPS space.

    `scores` (k,) are the weights of the prior's leading modes in `shape`, at which the next iteration is linearised.
    """

    mean: Surface
    shape: Array
    pose: Pose
    scores: Array = field(default_factory=lambda: np.zeros(0))

    @cached_property
    def surface(self) -> Surface:
        """The fitted surface in the patient's space."""
        return self.mean.with_points(self.pose(self.shape))

    @property
    def radius(self) -> float:
        """The organ radius at the pose's scale, in millimetres."""
        return self.pose.scale * self.mean.equivalent_radius


@dataclass(frozen=True, eq=False)
class PlaneConstraints:
    """One plane per point in the model's frame, through `points` (N, d), with `normals` (N, d) and `precision` (N,).

    These are `Observations` whose precision matrices have rank 1, so their normal equations need one row per point
    instead of d.
    """

    points: Array
    normals: Array
    precision: Array

    @classmethod
    def from_evidence(cls, evidence: Evidence, fit: Fit, stage: Stage) -> Self:
        """Match `fit` to `evidence` with the settings of `stage`, and average each point's matches into a plane."""
        matches = evidence(fit, stage.search_radius * fit.radius)
        count, weighted_normals = len(fit.shape), matches.weight[:, None] * matches.normal
        total_weight = np.bincount(matches.index, matches.weight, count)
        normals = normalise_vectors(sum_by_index(matches.index, weighted_normals, count))
        displacements = sum_by_index(matches.index, weighted_normals * matches.offset[:, None], count)
        offsets = dot(displacements, normals) / np.maximum(total_weight, 1e-30) / fit.pose.scale
        normals = normals @ fit.pose.rotation
        precision = TOTAL_DATA_WEIGHT * total_weight * (fit.pose.scale / (stage.noise_std * fit.radius)) ** 2
        return cls(fit.shape + offsets[:, None] * normals, normals, precision)

    def to_observations(self, pose: Pose) -> Observations:
        """Return the planes as observations in the frame of a model that has moved by `pose`."""
        normals = self.normals @ pose.rotation
        projections = normals[:, :, None] * normals[:, None, :]
        return Observations(pose.invert()(self.points), pose.scale**2 * self.precision[:, None, None] * projections)

    def build_normal_equations(self, base: Array, *mode_groups: Array) -> tuple[Array, Array]:
        """Return the information matrix (K, K) and vector (K,) of the weights of modes added to `base` (N, d).

        Each of `mode_groups` has shape (N, d, k), and K is the sum of k.
        """
        root = np.sqrt(self.precision)
        design = _project_on_normals(self.normals * root[:, None], *mode_groups).compress(root > 0, axis=0)
        target = (root * dot(self.points - base, self.normals))[root > 0].astype(np.float32)
        return (design.T @ design).astype(float), (target @ design).astype(float)


def make_schedule(search_radius: tuple[float, float], noise_std: tuple[float, float], count: int) -> list[Stage]:
    """Return `count` stages whose `search_radius` and `noise_std`, in organ radii, go geometrically first to last."""
    settings = zip(np.geomspace(*search_radius, count), np.geomspace(*noise_std, count), strict=True)
    return [Stage(radius, std, max(int(MODES_AT_UNIT_NOISE / std), MIN_MODE_COUNT)) for radius, std in settings]


def fit_prior(prior: HierarchicalPrior, evidence: Evidence, fit: Fit, schedule: Iterable[Stage]) -> Fit:
    """Fit the pose and the modes of `prior` to `evidence`, from `fit`, with one iteration per stage of `schedule`."""
    for stage in schedule:
        constraints = PlaneConstraints.from_evidence(evidence, fit, stage)
        # Solving for the modes and the pose jointly converges much faster than alternating.
        base, mode_count = (fit.shape, 0) if prior.shape_prior else (prior.basis.mean, stage.mode_count)
        solution, _, (pose_modes, _) = _solve_step(prior, constraints, fit, base, mode_count)
        pose_weights, scores = np.split(solution, [pose_modes.shape[2]])
        update = fit_pose(fit.shape, fit.shape + pose_modes @ pose_weights)
        if prior.shape_prior:
            shape = prior.shape_prior.most_plausible(constraints.to_observations(update), fit.shape)
        else:
            shape = prior.basis.shape(scores.astype(np.float32))
        fit = Fit(fit.mean, shape, fit.pose.compose_with(update), scores)
    return fit


def compute_posterior_factor(prior: HierarchicalPrior, evidence: Evidence, fit: Fit, stage: Stage) -> Array:
    """Return F (N, K) such that F @ F.T is the posterior covariance of `fit` along its normals, in mm².

    The posterior is that of the pose and the modes of `prior`, given `evidence` matched with the settings of `stage`.
    """
    constraints = PlaneConstraints.from_evidence(evidence, fit, stage)
    _, information, groups = _solve_step(prior, constraints, fit, prior.basis.mean, stage.mode_count)
    projected = _project_on_normals(fit.surface.normals @ fit.pose.rotation, *groups)
    return fit.pose.scale * projected @ np.linalg.inv(np.linalg.cholesky(information)).astype(np.float32).T


def _solve_step(
    prior: HierarchicalPrior, constraints: PlaneConstraints, fit: Fit, base: Array, mode_count: int
) -> tuple[Array, Array, tuple[Array, Array]]:
    """Return the posterior mean and information matrix of a pose update and the scores, and the modes of both."""
    groups = compute_pose_modes(fit.shape).transpose(1, 2, 0), prior.point_major_modes[..., :mode_count]
    matrix, vector = constraints.build_normal_equations(base, *groups)
    axes, scores = np.arange(fit.mean.dimension), np.zeros(groups[1].shape[2])
    matrix[axes, axes] += fit.mean.equivalent_radius**-2  # Damps the translation to about one organ radius a step.
    scores[: len(fit.scores)] = fit.scores[: len(scores)]
    return *prior.compute_posterior(matrix, vector, fit.pose, scores), groups


def _project_on_normals(normals: Array, *mode_groups: Array) -> Array:
    """Return the displacement (N, K) of each point along its normal under each mode of `mode_groups` (N, d, k)."""
    rows = normals.astype(np.float32)[:, None]
    return np.concatenate([(rows @ modes)[:, 0] for modes in mode_groups], axis=1, dtype=np.float32)
