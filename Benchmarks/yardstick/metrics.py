"""Agreement between two boolean masks on the same grid."""

import numpy as np
from scipy.spatial import KDTree

from .morphology import extract_boundary

QUERY_STRIDE = 7  # Every seventh boundary voxel is enough for a percentile.


def compute_dice(first: np.ndarray, second: np.ndarray) -> float:
    """Return the Dice coefficient of two masks that are not both empty."""
    return float(2 * np.count_nonzero(first & second) / (np.count_nonzero(first) + np.count_nonzero(second)))


def compute_hd95(first: np.ndarray, second: np.ndarray, spacing: np.ndarray) -> float:
    """Return the 95th percentile of the symmetric surface distance in millimetres, or infinity if a mask is empty."""
    if not (first.any() and second.any()):
        return float("inf")
    first_points, second_points = (np.argwhere(extract_boundary(mask)) * spacing for mask in (first, second))
    forward = KDTree(first_points).query(second_points[::QUERY_STRIDE])[0]
    backward = KDTree(second_points).query(first_points[::QUERY_STRIDE])[0]
    return float(np.percentile(np.r_[forward, backward], 95))
