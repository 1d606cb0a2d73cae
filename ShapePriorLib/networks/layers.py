"""The layer that every network is built from."""

from typing import Any


def apply_affine(values: Any, weights: Any) -> Any:
    """Map `values` (..., F) to (..., C) by `weights` (F + 1, C), whose last row is the bias. Tensors work too."""
    return values @ weights[:-1] + weights[-1]
