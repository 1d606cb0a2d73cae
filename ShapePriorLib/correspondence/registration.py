"""Non-rigid registration of the template to one case.

Matches constrain points mainly along the normals, so their tangential positions follow from the smoothest deformation
that explains the shape. This is what makes the points correspond.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..geometry.kernels import compute_kernel_modes, compute_principal_modes
from ..geometry.masks import compute_equivalent_radius
from ..geometry.point_cloud import Matches, OrientedPointCloud
from ..geometry.surface import Surface, build_averaging_matrix, normalise_vectors
from .grooming import GroomedMask

# Kernel widths and standard deviations, in organ radii. Larger deviations fit more closely, but let points slide
# tangentially, which the model would learn as shape variation.
KERNEL_SCALES = ((1.0, 0.3), (0.4, 0.1), (0.16, 0.03))
AFFINE_STD = 0.2
MODE_COUNT = 300
MODE_BLOCK_SIZE = 25  # BLAS multiplies small blocks without copying them, which takes a third less time.
FIT_NOISE_SCHEDULE = np.geomspace(6, 0.5, 11)
REFIT_NOISE_SCHEDULE = np.geomspace(0.7, 0.4, 5)
FIT_MATCH_COUNT, REFIT_MATCH_COUNT = 400, 600  # The minimum number of matches in each direction and iteration.
CONJUGATE_GRADIENT_STEPS = 5
TOTAL_DATA_WEIGHT = 1300  # The total weight of the matches in each direction, independent of the point count.


@dataclass(frozen=True, eq=False)
class Template:
    """The surface whose points and cells all cases share."""

    surface: Surface

    def __post_init__(self) -> None:
        _ = self.modes  # Otherwise every worker would compute them at once, each with 30 kB per point of temporaries.

    @property
    def radius(self) -> float:
        return compute_equivalent_radius(self.surface.size, self.surface.dimension)

    @cached_property
    def modes(self) -> Array:
        """Scalar affine and Gaussian kernel modes (K, N), which deform each coordinate independently."""
        points = self.surface.points
        kernel_modes = compute_kernel_modes(self.surface, self.radius * np.array(KERNEL_SCALES), MODE_COUNT)
        affine = np.c_[AFFINE_STD * (points - points.mean(axis=0)), np.full(len(points), self.radius)].T
        return compute_principal_modes(np.r_[affine, kernel_modes], MODE_COUNT)

    @cached_property
    def _mode_blocks(self) -> Array:
        """The modes as (B, `MODE_BLOCK_SIZE`, N), padded with zeros."""
        padded = np.pad(self.modes, ((0, -len(self.modes) % MODE_BLOCK_SIZE), (0, 0)))
        return padded.reshape(-1, MODE_BLOCK_SIZE, padded.shape[1])

    @cached_property
    def smoothing_matrix(self) -> sparse.csr_array:
        return build_averaging_matrix(self.surface.cells, len(self.surface.points))

    def fit_to_mask(self, mask: GroomedMask) -> Surface:
        """Return the template registered to `mask`, initialised from the mask's centroid and radius alone."""
        surface = self.surface
        centred = surface.points - np.average(surface.points, axis=0, weights=surface.areas)
        start = mask.radius / self.radius * centred + mask.boundary.points.mean(axis=0)
        fitted = self._fit_modes(start, mask, FIT_NOISE_SCHEDULE, FIT_MATCH_COUNT)
        return self.project_to_boundary(fitted, mask, iterations=2)

    def refit_to_mask(self, mask: GroomedMask, initial: Array) -> Surface:
        """Return the template registered to `mask`, initialised from the nearby points `initial` (N, d) in mm."""
        fitted = self._fit_modes(initial, mask, REFIT_NOISE_SCHEDULE, REFIT_MATCH_COUNT)
        return self.project_to_boundary(fitted, mask, iterations=4)

    def _fit_modes(self, start: Array, mask: GroomedMask, noise_schedule: Array, match_count: int) -> Surface:
        modes = self._mode_blocks * np.float32(mask.radius / self.radius)
        weights = np.zeros((len(modes), start.shape[1], MODE_BLOCK_SIZE), np.float32)
        surface, target, coarse = self.surface.with_points(start), mask.boundary, mask.boundary.subsample(1500)
        variances = np.vecdot(modes, modes)[:, None]
        for step, noise in enumerate(mask.radius * noise_schedule):
            moving = OrientedPointCloud(surface.points, surface.normals, target.normal_weight)
            forward, backward = (_select_subset(len(cloud.points), match_count, step) for cloud in (moving, target))
            parts = (
                replace(coarse.match_forward(moving.select_points(forward)), index=forward),
                target.select_points(backward).match_backward(moving),
            )
            weighted = (part.scale_weights(TOTAL_DATA_WEIGHT / len(part.index) / noise**2) for part in parts)
            equations = Matches.concatenate(*weighted).to_normal_equations(len(start), tangential_weight=0.05)
            # Low-variance modes have a negligible effect while the noise is large.
            active = slice(round(MODE_COUNT / MODE_BLOCK_SIZE * mask.radius / noise))
            weights[active] += _solve_weight_update(modes[active], variances[active], weights[active], *equations)
            surface = surface.with_points(start + (weights[active] @ modes[active]).sum(axis=0).T)
        return surface

    def project_to_boundary(self, surface: Surface, mask: GroomedMask, iterations: int) -> Surface:
        """Move the points of `surface` along their normals, in `iterations` steps, onto the boundary of `mask`.

        Cell centroids are matched as well as vertices, so that the cells do not cut inside a convex boundary.
        """
        target = replace(mask.boundary, normal_weight=mask.boundary.normal_weight / 3)
        corners, smooth = surface.cells.T, surface.points
        for step, remaining in enumerate(reversed(range(iterations))):
            points = surface.points
            moving = OrientedPointCloud(points, surface.normals, target.normal_weight)
            centroids, normals = points.take(corners, axis=0).mean(axis=0), normalise_vectors(surface.cell_vectors)
            cells = OrientedPointCloud(centroids, normals, target.normal_weight)
            if step % 2 == 0:  # One step along the normals barely changes the nearest neighbours.
                point_neighbours, cell_neighbours = target.find_nearest(moving), target.find_nearest(cells)
            cell_matches = target.match_forward(cells, cell_neighbours)
            matches = Matches.concatenate(
                target.match_forward(moving, point_neighbours).scale_weights(0.6),
                target.select_points(slice(remaining, None, 4)).match_backward(moving).scale_weights(0.4),
                *(replace(cell_matches, index=corner).scale_weights(1 / surface.dimension) for corner in corners),
            )
            offsets = matches.to_observations(points, tangential_weight=0.22).points - smooth
            offsets += (0.3 if remaining > 1 else 0) * (self.smoothing_matrix @ offsets - offsets)
            surface = self._remove_folds(surface.with_points(smooth + offsets))
        return surface.with_points(surface.points)  # Drop the cached normals, since a cohort keeps every case's fit.

    def _remove_folds(self, surface: Surface) -> Surface:
        for _ in range(5):
            folded = np.unique(surface.cells[surface.inverted_cells])
            if not len(folded):
                break
            points = surface.points.copy()
            points[folded] = (points[folded] + (self.smoothing_matrix @ points)[folded]) / 2
            surface = surface.with_points(points)
        return surface


def _select_subset(point_count: int, min_count: int, step: int) -> Array:
    """Return at least `min_count` evenly strided indices, or all `point_count`. Each `step` selects other ones."""
    stride = max(point_count // min_count, 1)
    return np.arange(step % stride, point_count, stride)


def _solve_weight_update(modes: Array, variances: Array, weights: Array, precision: Array, information: Array) -> Array:
    """Return the approximate step from the `weights` (B, d, K) of blocks of `modes` (B, K, N) to their MAP estimate.

    `variances` (B, 1, K) are the modes' squared norms. `precision` (N, d, d) and `information` (N, d) are the normal
    equations of the displacement. A few conjugate-gradient steps suffice, because the matches then change.
    """
    precision = np.ascontiguousarray(precision.transpose(1, 2, 0), np.float32)
    diagonal = 1 + variances * np.mean(np.trace(precision)) / len(precision)
    residual = np.ascontiguousarray(information.T, np.float32) @ modes.mT - weights
    update, direction = np.zeros_like(weights), residual / diagonal
    for _ in range(CONJUGATE_GRADIENT_STEPS):
        if not (norm := np.vdot(residual, residual / diagonal)):
            break
        product = direction + np.sum(precision * (direction @ modes).sum(axis=0), axis=1) @ modes.mT
        step = norm / np.vdot(direction, product)
        update, residual = update + step * direction, residual - step * product
        direction = residual / diagonal + np.vdot(residual, residual / diagonal) / norm * direction
    return update
