"""Array type aliases, and validation of array arguments. Docstrings give the shapes."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .errors import ShapePriorError

Array = NDArray[Any]  # Not a `type` statement: the archive compares stored fields' hints with it at run time.
Box = tuple[slice, ...]
"""A block of voxels: one slice per array axis, each with an explicit start and stop."""


def to_numeric_array(values: ArrayLike, name: str) -> Array:
    """Return `values` as an integer or floating-point array, or raise a `ShapePriorError` that cites `name`."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ShapePriorError(f"{name} must be a rectangular array; got rows of different lengths") from error
    if array.dtype.kind not in "fiu":
        raise ShapePriorError(f"{name} must be an array of numbers; got {type(values).__name__} of dtype {array.dtype}")
    return array
