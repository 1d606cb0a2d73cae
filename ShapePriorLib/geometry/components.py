"""Connected components of masks.

They are found among runs of voxels. An organ has few runs, so this is several times faster than `ndimage.label`.
"""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..arrays import Array
from .runs import expand_ranges, paint_runs


@dataclass(frozen=True, eq=False)
class Components:
    """The runs of a mask of `shape`, with their `bounds` as in `paint_runs`, and the component `labels` (R,) from 1.

    `counts` has the number of voxels with each label, and 0 for the background's label 0.
    """

    shape: tuple[int, ...]
    bounds: Array
    labels: Array
    counts: Array

    @classmethod
    def from_mask(cls, mask: Array, *, fully_connected: bool = False) -> Self:
        """Return the components of the boolean `mask`. With `fully_connected`, diagonal neighbours are connected."""
        padded = np.zeros(np.add(mask.shape, 1), bool)  # Separates each row, and each slice, from the next.
        padded[(slice(-1),) * mask.ndim] = mask
        bounds = np.flatnonzero(np.diff(padded.ravel(), prepend=False))
        starts, stops = bounds.reshape(-1, 2).T.copy()
        pairs = [np.zeros((2, 0), int)]
        for step in product((-1, 0, 1), repeat=mask.ndim - 1):
            offset = np.dot(step, padded.strides[:-1])
            if offset > 0 and (fully_connected or np.count_nonzero(step) == 1):
                first = np.searchsorted(stops, starts + offset - fully_connected, "right")
                pairs.append(np.array(expand_ranges(first, np.searchsorted(starts, stops + offset + fully_connected))))
        edges = np.hstack(pairs)
        graph = sparse.coo_array((np.ones(edges.shape[1]), tuple(edges)), shape=(len(starts),) * 2)
        labels = connected_components(graph, directed=False)[1] + 1
        strides = np.cumprod((1, *mask.shape[:0:-1]))[::-1]
        bounds = strides @ np.unravel_index(bounds, padded.shape)
        return cls(mask.shape, bounds, labels, np.bincount(labels, stops - starts, 1).astype(int))

    def paint_values(self, values: Array) -> Array:
        """Return an array that has `values[label]` in each component, and zero in the background."""
        return paint_runs(self.bounds, values[self.labels], self.shape)


def label_components(mask: Array, *, fully_connected: bool = False) -> tuple[Array, Array]:
    """Return the component label of each voxel of the boolean `mask`, and the `counts`, as in `Components`."""
    components = Components.from_mask(mask, fully_connected=fully_connected)
    return components.paint_values(np.arange(len(components.counts), dtype=np.int32)), components.counts


def find_cavities(mask: Array) -> Array:
    """Return the background voxels that the boolean `mask` encloses."""
    background = Components.from_mask(np.pad(~mask, 1, constant_values=True))
    return background.paint_values(np.arange(len(background.counts)) > 1)[(slice(1, -1),) * mask.ndim]
