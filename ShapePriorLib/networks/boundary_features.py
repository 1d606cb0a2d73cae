"""The boundary classifier's input: features of each boundary sample that are invariant to scale and pose."""

from collections.abc import Iterable, Iterator

import numpy as np

from ..arrays import Array
from ..fitting.fitting_model import FittingModel
from ..fitting.loop import Fit
from ..fitting.preprocessed_mask import PreprocessedMask
from ..geometry.masks import blur_volume, compute_weighted_centroid
from ..geometry.point_cloud import OrientedPointCloud
from ..geometry.surface import build_averaging_matrix, dot

BLUR_WIDTHS, PROBE_OFFSETS = (0.05, 0.1, 0.2, 0.4), (-0.6, -0.3, -0.15, 0.15, 0.3)  # Organ radii.
DIFFUSION_TIMES = (0.01, 0.08)  # Squared organ radii.


def compute_boundary_features(model: FittingModel, mask: PreprocessedMask, fits: Iterable[Fit]) -> Array:
    """Return float32 features (S, F) of the samples of `mask`: its own, then those for each of `model`'s `fits`."""
    residuals = (feature for fit in fits for feature in _generate_residual_features(model, mask, fit))
    return np.column_stack([*_generate_mask_features(mask), *residuals]).astype(np.float32)


def _generate_mask_features(mask: PreprocessedMask) -> Iterator[Array]:
    """Yield features (S,) of the mask's curvature, thickness and clearance at several scales."""
    points, normals, radius = mask.samples.points, mask.samples.normals, mask.radius
    blurred, previous = mask.filled_occupancy, 0.0
    for width in radius * np.array(BLUR_WIDTHS):
        blurred = blurred.resample_to(blurred.grid.make_isotropic(max(0.8 * width, blurred.grid.spacing[0]), width))
        blurred, previous = blur_volume(blurred, np.sqrt(width**2 - previous**2) / blurred.grid.spacing[0]), width
        inner, centre, outer = blurred.interpolate_at(points + width * np.array([-1, 0, 1])[:, None, None] * normals)
        yield from (8 * (centre - 0.5), 4 * (inner - outer - 0.5))
    for offset in radius * np.array(PROBE_OFFSETS):
        yield mask.signed_distance.interpolate_at(points + offset * normals, -abs(offset)) / -offset
    yield 4 * (mask.occupancy.interpolate_at(points - 0.03 * radius * normals) - 0.9)
    yield np.full(len(points), mask.raggedness)
    yield np.exp(-mask.compute_truncation_distance(points) / (0.2 * radius))
    yield np.linalg.norm(points - compute_weighted_centroid(mask.signed_distance), axis=1) / radius - 1


def _generate_residual_features(model: FittingModel, mask: PreprocessedMask, fit: Fit) -> Iterator[Array]:
    """Yield features (S,) of each sample's residual from `fit`, and of the model at the nearest point."""
    surface, mean, samples = fit.surface, model.mean, mask.samples
    match = samples.match_backward(OrientedPointCloud(surface.points, surface.normals, samples.normal_weight / 2))
    index, offset, std = match.index, match.offset / fit.radius, (model.normal_std / model.radius)[match.index]
    z_scores = dot(fit.shape - mean.points, mean.normals) / model.normal_std
    yield from (np.arcsinh(20 * offset), np.arcsinh(5 * offset / std), np.log1p(20 * match.distance / fit.radius))
    yield from (dot(samples.normals, surface.normals[index]), z_scores[index], np.log(10 * std))
    # The mean curvature of the fit and of the mean, from each point's displacement under Laplacian smoothing.
    averaging = build_averaging_matrix(mean.cells, len(mean.points))
    time_step = np.mean((mean.points[mean.cells[:, 0]] - mean.points[mean.cells[:, 1]]) ** 2) / model.radius**2
    for shape in (surface.with_points(fit.shape), mean):
        smoothed, steps = shape.points, 0
        for time in DIFFUSION_TIMES:
            for _ in range(steps, steps := max(round(time / time_step), steps + 1)):
                smoothed = averaging @ smoothed
            yield np.arcsinh(dot(shape.points - smoothed, shape.normals) / (steps * time_step * model.radius))[index]
