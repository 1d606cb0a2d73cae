"""Points that the user has marked as inside or outside the organ, and those points as evidence."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from ...arrays import Array, to_numeric_array
from ...errors import ShapePriorError
from ...geometry.grid import Grid, Region
from ...geometry.point_cloud import Matches
from ...geometry.surface import dot
from ...priors.hierarchical import HierarchicalPrior
from ..loop import Evidence, Fit, Stage, fit_prior, make_schedule

# Users click in the middle of an error, so the boundary belongs beyond a click by about as much as it fell short.
MARGIN_RATIO, MARGIN_RANGE = 0.9, (0.03, 0.2)  # The range is in organ radii.
MATCH_COUNT, CLICK_WEIGHT = 6, 0.03  # A click weighs about as much as a painted slice.
CLICK_SCHEDULE = make_schedule((0.15, 0.07), (0.08, 0.04), 4)


@dataclass(frozen=True, eq=False)
class Clicks:
    """LPS points in millimetres that lie `inside` (A, d) and `outside` (B, d) the organ. False if there are none."""

    inside: Array
    outside: Array

    @classmethod
    def from_points(cls, inside: ArrayLike, outside: ArrayLike, dimension: int) -> Self:
        """Return the clicks for two lists of points, or raise `ShapePriorError` if they do not have `dimension`."""
        return cls(_to_points(inside, "inside", dimension), _to_points(outside, "outside", dimension))

    def __len__(self) -> int:
        return len(self.inside) + len(self.outside)

    @property
    def points(self) -> Array:
        """All clicks (A + B, d), those inside first."""
        return np.concatenate([self.inside, self.outside])

    @property
    def is_inside(self) -> Array:
        """For each of `points` (A + B,), whether it is inside the organ."""
        return np.arange(len(self)) < len(self.inside)

    def describe_click(self, index: int) -> str:
        """Name the click at `index` of `points`, for a message."""
        coordinates = ", ".join(f"{value:g}" for value in self.points[index])
        return f"the {'inside' if self.is_inside[index] else 'outside'} point ({coordinates})"

    def find_voxels(self, grid: Grid) -> Array:
        """Return the index (A + B, d) of each click's voxel in `grid`.

        Raise `ShapePriorError` if a click is outside `grid`, or if opposite clicks share a voxel.
        """
        points = self.points.reshape(-1, grid.dimension)
        if not (is_visible := grid.contains_points(points)).all():
            ranges = zip("LPS", grid.corners.min(axis=0), grid.corners.max(axis=0), strict=False)
            extent = ", ".join(f"{axis} {low:.0f} to {high:.0f}" for axis, low, high in ranges)
            advice = "points are LPS millimetres, not RAS or voxel indices"
            raise ShapePriorError(
                f"{self.describe_click(is_visible.argmin())} is not in the image ({extent}); {advice}"
            )
        voxels = np.clip(np.floor(grid.to_index(points) + 0.5).astype(int), 0, np.array(grid.shape) - 1)
        count = len(self.inside)
        if len(conflicts := np.argwhere((voxels[:count, None] == voxels[count:]).all(axis=2))):
            first, second = map(self.describe_click, conflicts[0] + (0, count))
            raise ShapePriorError(f"{first} and {second} are in the same voxel; delete one of them")
        return voxels

    def select_contradicting(self, organ: Region, grid: Grid) -> Self:
        """Return the clicks that lie on the wrong side of the boundary of the region `organ` of `grid`."""
        is_wrong = organ.contains_voxels(self.find_voxels(grid)) != self.is_inside
        return type(self)(self.points[is_wrong & self.is_inside], self.points[is_wrong & ~self.is_inside])


NO_CLICKS = Clicks(np.zeros((0, 3)), np.zeros((0, 3)))


def steer_fit(
    prior: HierarchicalPrior, evidence: Evidence, fit: Fit, clicks: Clicks, schedule: Iterable[Stage] = CLICK_SCHEDULE
) -> tuple[Evidence, Fit]:
    """Return `evidence` joined with `clicks`, and the `fit` to `evidence` alone, continued with both by `schedule`."""
    if not clicks:
        return evidence, fit
    signs = np.where(clicks.is_inside, 1, -1)[:, None]

    def measure_violations(fit: Fit) -> tuple[Array, Array]:
        """Return the points nearest to each click (C, K), and how far each has the click on its wrong side, in mm."""
        indices = KDTree(fit.surface.points).query(clicks.points, MATCH_COUNT)[1]
        return indices, signs * dot(clicks.points[:, None] - fit.surface.points[indices], fit.surface.normals[indices])

    margins = compute_click_margin(measure_violations(fit)[1].mean(axis=1, keepdims=True), fit.radius)
    # Each iteration solves afresh, so a click that was released once satisfied would let the fit spring back.
    is_active = np.zeros_like(signs, bool)

    def match_jointly(fit: Fit, search_radius: float) -> Matches:
        indices, violations = measure_violations(fit)
        is_active[np.mean(violations + margins, axis=1) > 0] = True
        offsets = (signs * (violations + margins)).ravel()
        weights = CLICK_WEIGHT / MATCH_COUNT * is_active.repeat(MATCH_COUNT)
        matches = Matches(indices.ravel(), fit.surface.normals[indices.ravel()], offsets, weights, np.abs(offsets))
        return Matches.concatenate(evidence(fit, search_radius), matches)

    return match_jointly, fit_prior(prior, match_jointly, fit, schedule)


def compute_click_margin(distance: Array, radius: float) -> Array:
    """Return how far a boundary should pass a click that is `distance` beyond it, for an organ of `radius`, in mm."""
    return np.clip(MARGIN_RATIO * distance, MARGIN_RANGE[0] * radius, MARGIN_RANGE[1] * radius)


def _to_points(values: ArrayLike, name: str, dimension: int) -> Array:
    points = to_numeric_array(values, name).astype(float)
    if points.size and points.shape[1:] != (dimension,):
        raise ShapePriorError(f"{name} must be a list of points of {dimension} coordinates; got shape {points.shape}")
    if not np.isfinite(points).all():
        raise ShapePriorError(f"{name} must have finite coordinates; got {points[~np.isfinite(points)][0]}")
    return points.reshape(-1, dimension)
