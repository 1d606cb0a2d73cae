"""The prior on an organ's orientation and size in the patient, conditional on its shape."""

from dataclasses import dataclass, replace
from itertools import combinations
from math import comb
from typing import Self

import numpy as np

from ..arrays import Array
from ..geometry.alignment import Pose, fit_pose

DEFAULT_ROTATION_STD, DEFAULT_LOG_SCALE_STD = 0.13, 0.07  # Rotation is in radians.
DEFAULT_CASE_COUNT = 10  # The weight of the default prior against the cohort, in cases.
# Chosen on held-out livers: the factors on the cohort's covariance of pose and scores, and on its std of pose.
COUPLING_FACTOR, STD_FACTOR = 0.6, 0.6
MAX_ROTATION_STD = 0.4  # A cohort that varies more is not in patient coordinates.
DEGREES_OF_FREEDOM = 3  # Heavy tails, so that a tilted patient or a child is not biased toward the average pose.


@dataclass(frozen=True, eq=False)
class PosePrior:
    """Student's t distributions of the P rotation angles and log scale, given the scores (K,) of a shape.

    Their location is `mean` (P,) plus `coupling` (P, K) times the scores, and their scale is `std` (P,).
    """

    mean: Array
    std: Array
    coupling: Array

    @classmethod
    def create_default(cls, dimension: int) -> Self:
        """Return the prior for a roughly upright organ of roughly the mean's size, independent of its shape."""
        std = np.r_[np.full(comb(dimension, 2), DEFAULT_ROTATION_STD), DEFAULT_LOG_SCALE_STD]
        return cls(np.zeros_like(std), std, np.zeros((len(std), 0)))

    def reflect_rotations(self, dimension: int) -> Self:
        """Return the prior for the organ reflected in x, which negates each rotation in a plane that contains x."""
        signs = np.where(np.arange(len(self.mean)) < dimension - 1, -1, 1)
        return replace(self, mean=signs * self.mean, coupling=signs[:, None] * self.coupling)

    def build_normal_equations(self, pose: Pose, scores: Array) -> tuple[Array, Array]:
        """Return the information matrix (P + k, P + k) and vector of an update to `pose`, followed by k new scores.

        The t distributions are reweighted at `pose` and the current `scores` (k,).
        """
        coupling = self.coupling[:, : len(scores)]
        coupling = np.pad(coupling, ((0, 0), (0, len(scores) - coupling.shape[1])))
        offset, nu = compute_pose_parameters(pose) - self.mean, DEGREES_OF_FREEDOM
        precision = (nu + 1) / (nu * self.std**2 + (offset - coupling @ scores) ** 2)
        design = np.c_[np.eye(len(offset)), -coupling]
        return (design.T * precision) @ design, -(precision * offset) @ design


def compute_pose_parameters(pose: Pose) -> Array:
    """Return the rotation angles in radians and the log scale (P,) of `pose`, in the order of `compute_pose_modes`."""
    matrix, pairs = pose.rotation, combinations(range(len(pose.rotation)), 2)
    angles = [np.arctan2(matrix[b, a] - matrix[a, b], matrix[a, a] + matrix[b, b]) for a, b in pairs]
    return np.r_[angles, np.log(pose.scale)]


def learn_pose_prior(shapes: Array, points: Array, scores: Array) -> PosePrior:
    """Return the prior of poses that map aligned `shapes` (M, N, d), with `scores` (M, K), to `points` (M, N, d)."""
    default = PosePrior.create_default(shapes.shape[2])
    parameters = np.array([compute_pose_parameters(fit_pose(*pair)) for pair in zip(shapes, points, strict=True)])
    mean, std = parameters.mean(axis=0), parameters.std(axis=0)
    if std[:-1].max() > MAX_ROTATION_STD:
        return default
    weight = len(shapes) / (len(shapes) + DEFAULT_CASE_COUNT)
    # The floor is for a cohort that was registered beforehand, as later inputs may not be.
    learned_std = np.maximum(STD_FACTOR * std, default.std / 2)
    coupling = weight * COUPLING_FACTOR * (parameters - mean).T @ scores / len(shapes)
    return PosePrior(mean, np.sqrt(weight * learned_std**2 + (1 - weight) * default.std**2), coupling)
