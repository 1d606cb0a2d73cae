"""Keeping the work that depends on a mask but not on clicks, so that the next preview repeats only the rest."""

import zlib
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from ..geometry.grid import Grid, Region


@dataclass(frozen=True, eq=False)
class InputCache:
    """The `values` computed for the one mask that `key` identifies."""

    key: tuple[object, ...] = ()
    values: dict[Hashable, Any] = field(default_factory=dict)

    def select_mask(self, organ: Region, grid: Grid) -> Self:
        """Return this cache if it is of `organ` on `grid`, and otherwise an empty one that is."""
        key = grid.shape, grid.corners.tobytes(), organ.box, zlib.crc32(np.packbits(organ.voxels))
        return self if key == self.key else type(self)(key)

    def get_or_compute[Value](self, name: Hashable, compute: Callable[[], Value]) -> Value:
        """Return the value called `name`, which must include whatever else `compute` depends on."""
        if name not in self.values:
            self.values[name] = compute()
        value: Value = self.values[name]
        return value
