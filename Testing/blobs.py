"""Synthetic shapes in point correspondence, for any number of cases and vertices."""

import numpy as np
from scipy.spatial import ConvexHull

from ShapePriorLib.geometry.alignment import align_shapes

WAVE_COUNT = 150


def make_blobs(case_count, point_count, d=3, *, seed=0):
    """Return aligned shapes (M, N, d) and cells: an ellipsoid plus sinusoids with heavy-tailed amplitudes."""
    rng, (directions, cells) = np.random.default_rng(seed), make_sphere(point_count, d)
    frequencies = np.linspace(1, 8, WAVE_COUNT)
    waves = np.cos(directions @ (rng.standard_normal((d, WAVE_COUNT)) * frequencies) + rng.uniform(0, 7, WAVE_COUNT))
    return align_shapes(
        directions * [100, 70, 50][:d] + 3 * waves / frequencies**3 @ rng.standard_t(4, (case_count, WAVE_COUNT, d))
    ), cells


def make_sphere(point_count, d):
    """Return N uniformly distributed unit vectors (N, d) and their outward-facing cells."""
    index = np.arange(point_count)
    if d == 2:
        angles = 2 * np.pi * index / point_count
        return np.c_[np.cos(angles), np.sin(angles)], np.c_[index, np.roll(index, -1)]
    height, angles = 1 - (2 * index + 1) / point_count, index * np.pi * (3 - np.sqrt(5))
    directions = np.c_[np.sqrt(1 - height**2)[:, None] * np.c_[np.cos(angles), np.sin(angles)], height]
    cells = ConvexHull(directions).simplices
    return directions, np.where((np.linalg.det(directions[cells]) < 0)[:, None], cells[:, ::-1], cells)
