"""Linear algebra for shapes that are linear combinations of modes."""

import numpy as np

from ..arrays import Array
from ..geometry.point_cloud import Observations

TOTAL_DATA_WEIGHT = 1300  # Independent observations in a fully observed surface, whatever its point count.


def build_normal_equations(modes: Array, offset: Array | float, observed: Observations) -> tuple[Array, Array]:
    """Return the information matrix (K, K) and vector (K,) that `observed` gives on the coefficients of `modes`.

    The shape is `offset`, a scalar or (N, d), plus a linear combination of `modes` (K, N, d).
    """
    index = np.flatnonzero(observed.precision.any(axis=(1, 2)))
    design = modes.transpose(1, 2, 0)[index]
    matrix_shape = (design.shape[0] * design.shape[1], len(modes))
    weighted = (observed.precision[index].astype(modes.dtype) @ design).reshape(matrix_shape)
    residual = (observed.points - offset)[index].astype(modes.dtype).ravel()
    return (weighted.T @ design.reshape(matrix_shape)).astype(float), (residual @ weighted).astype(float)


def apply_matrices(matrices: Array, vectors: Array) -> Array:
    """Return the products (..., m) of `matrices` (..., m, n) and `vectors` (..., n)."""
    return np.einsum("...ij,...j->...i", matrices, vectors)


def to_point_major(modes: Array) -> Array:
    """Return `modes` (K, N, d) with the memory order (N, d, K), which `build_normal_equations` reads fastest."""
    return np.ascontiguousarray(modes.transpose(1, 2, 0)).transpose(2, 0, 1)
