"""Band-pass filtering of values on a surface.

Most variation between patients is of low spatial frequency, and would mask a small local difference.
"""

import numpy as np
from scipy.spatial import KDTree

from ..arrays import Array
from ..geometry.surface import Surface, build_incidence_matrix, diffuse_values, extract_edges

SMOOTHING_WIDTHS = (0.04, 0.12, 0.36)  # In organ radii.
MAIN_LOBE_FRACTION = 0.6  # Of the largest absolute statistic.


def compute_local_contrasts(surface: Surface, values: Array) -> list[Array]:
    """Return the differences (M, N) between `values` (M, N) smoothed on `surface` at consecutive `SMOOTHING_WIDTHS`."""
    incidence = build_incidence_matrix(extract_edges(surface.cells), len(surface.points))
    laplacian = incidence.T @ incidence
    edge_length = np.linalg.norm(incidence @ surface.points, axis=1).mean()
    # Diffusion follows the surface, whereas a spatial kernel would mix the two sides of a thin lobe.
    divisor = 4 if surface.dimension == 2 else 6
    times = [(width * surface.equivalent_radius / edge_length) ** 2 / divisor for width in SMOOTHING_WIDTHS]
    smoothed = [diffuse_values(laplacian, time, values.T).T for time in times]
    return list(-np.diff(smoothed, axis=0))


def find_side_lobes(surface: Surface, statistics: Array) -> Array:
    """Return a boolean mask (N,) of the points of `surface` that are side lobes of the signed `statistics` (N,).

    These are weaker values of opposite sign near the largest statistic, which band-pass filtering causes.
    """
    relative = statistics / (statistics[np.abs(statistics).argmax()] or 1)
    max_distance = 3 * SMOOTHING_WIDTHS[-1] * surface.equivalent_radius
    distance = KDTree(surface.points[relative > MAIN_LOBE_FRACTION]).query(surface.points)[0]
    return (distance < max_distance) & (relative < 0) & (relative > -MAIN_LOBE_FRACTION)
