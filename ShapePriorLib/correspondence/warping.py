"""A smooth spatial transform that maps one set of landmarks onto another."""

from __future__ import annotations

__lazy_modules__ = ["scipy.interpolate"]

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import RBFInterpolator

from ..arrays import Array
from ..errors import ShapePriorError
from ..geometry.alignment import Pose, compute_rms_radius, fit_pose

STRETCH_PENALTY = 0.02  # Regularises the stretch normal to nearly coplanar landmarks.
MIN_JACOBIAN_DETERMINANT = 0.02  # A local volume ratio below this counts as a fold.
FOLDED_WARP_ERROR = "its landmarks would fold the organ over; check that no two of their names are swapped"


@dataclass(frozen=True, eq=False)
class Warp:
    """A similarity `pose`, then a linear `stretch` about `centre`, then a `spline` that interpolates the residuals."""

    pose: Pose
    centre: Array
    stretch: Array
    spline: Callable[[Array], Array]
    radius: float

    @classmethod
    def from_point_pairs(cls, moving: Array, fixed: Array) -> Warp:
        """Return the warp that maps each of the points `moving` (L, d) exactly to its counterpart in `fixed` (L, d)."""
        pose, centre, radius = fit_pose(moving, fixed), fixed.mean(axis=0), compute_rms_radius(fixed)
        posed = pose(moving)
        centred, residuals = posed - centre, fixed - posed
        ridge = STRETCH_PENALTY * len(fixed) * radius**2 * np.eye(len(centre))
        stretch = np.linalg.solve(centred.T @ centred + ridge, centred.T @ residuals)
        # The linear kernel is the 3D thin-plate spline. The smoothing only guards against coincident landmarks.
        spline = RBFInterpolator(posed, residuals - centred @ stretch, kernel="linear", smoothing=1e-6 * radius)
        return cls(pose, centre, stretch, spline, radius)

    def __call__(self, points: Array) -> Array:
        return self.deform_points(self.pose(points))

    def deform_points(self, posed: Array) -> Array:
        """Apply the stretch and the spline to the points `posed` (N, d), to which `pose` has already been applied."""
        return posed + (posed - self.centre) @ self.stretch + self.spline(posed)

    def compute_jacobians(self, posed: Array) -> Array:
        """Return the Jacobians (N, d, d) of `deform_points` at `posed` (N, d). Raise `ShapePriorError` at a fold."""
        step = 0.02 * self.radius
        offsets = step * np.eye(posed.shape[1])
        differences = [self.deform_points(posed + offset) - self.deform_points(posed - offset) for offset in offsets]
        jacobians = np.stack(differences, axis=-1) / (2 * step)
        if np.linalg.det(jacobians).min() < MIN_JACOBIAN_DETERMINANT:
            raise ShapePriorError(FOLDED_WARP_ERROR)
        return jacobians

    def invert_deformation(self, points: Array) -> Array:
        """Return the points (N, d) that `deform_points` maps to `points`, by damped fixed-point iteration."""
        posed = points
        for _ in range(200):
            error = points - self.deform_points(posed)
            if np.abs(error).max() < 1e-4 * self.radius:
                return posed
            posed = posed + error / 2
        raise ShapePriorError(FOLDED_WARP_ERROR)
