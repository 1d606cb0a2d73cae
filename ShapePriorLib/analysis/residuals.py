"""A mask's surface, and its deviation from the fitted organ at each point."""

import numpy as np
from scipy.spatial import KDTree

from ..arrays import Array
from ..fitting.fitting_model import FittingModel
from ..fitting.preprocessed_mask import PreprocessedMask
from ..geometry.polydata import extract_isosurface
from ..geometry.surface import Surface, dot

SPACING_FACTOR = 2.5  # Times the working spacing. It gives a few thousand points, so many findings fit in memory.


def extract_mask_surface(mask: PreprocessedMask) -> Surface | None:
    """Return a coarse boundary surface of `mask`, or None if the mask is too thin to have one."""
    spacing = SPACING_FACTOR * mask.occupancy.grid.spacing[0]
    surface = extract_isosurface(mask.occupancy.resample_to(mask.occupancy.grid.make_isotropic(spacing, spacing)))
    return Surface(surface.points.astype(np.float32), surface.cells.astype(np.int32)) if len(surface.cells) else None


def compute_standardised_residuals(
    surface: Surface, fitted: Surface | None, model: FittingModel, radius: float
) -> Array:
    """Return the distance (N,) of each point of `surface` from `fitted`, in `model`'s local standard deviations.

    `fitted` may hold both organs of a pair. If it is None, the mean shape is used, centred on `surface` and
    scaled to `radius` millimetres.
    """
    if surface.dimension != model.mean.dimension:
        return np.zeros(len(surface.points), np.float32)
    fitted = fitted or model.mean.with_points(radius / model.radius * model.mean.points + surface.points.mean(axis=0))
    distance, nearest = KDTree(fitted.points).query(surface.points)
    # The nearest vertex may be offset tangentially by up to the mesh spacing, which is not a residual.
    spacing = fitted.areas.mean() ** (1 / (surface.dimension - 1))
    normal_distance = np.abs(dot(surface.points - fitted.points[nearest], fitted.normals[nearest]))
    side_count = len(fitted.points) // len(model.mean.points)
    scale = fitted.equivalent_radius / side_count ** (1 / surface.dimension) / model.radius
    std = np.tile(model.normal_std, side_count)[nearest] * scale
    return (np.maximum(normal_distance, distance - spacing) / std).astype(np.float32)
