"""A segment that is being edited, in a form that is cheap to pass between processes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from ..arrays import Array, Box
from ..geometry.grid import EMPTY_REGION, Grid, Region, Volume, find_bounding_box
from ..io.cases.labels import read_segment
from ..io.images.segment import Segment

_EDITABLE_LABEL, _FIXED_LABEL, _LOCKED_LABEL = 1, 2, 3
SLAB_VOXEL_COUNT = 2**22


@dataclass(frozen=True, eq=False)
class LabelBlock:
    """The label values `voxels`, indexed [z, y, x], inside one `box` of a grid."""

    box: Box
    voxels: Array

    def split_into_slabs(self, box: Box | None = None) -> Iterator[LabelBlock]:
        """Yield views of about `SLAB_VOXEL_COUNT` voxels that cover the block, or its part in `box` of the grid."""
        sides = [
            slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(self.box, box or self.box, strict=True)
        ]
        depth, height, width = (side.stop - side.start for side in sides)
        if min(depth, height, width) > 0:
            thickness = max(SLAB_VOXEL_COUNT // (height * width), 1)
            for start in range(sides[0].start, sides[0].stop, thickness):
                yield self.crop((slice(start, min(start + thickness, sides[0].stop)), *sides[1:]))

    def crop(self, box: Box) -> LabelBlock:
        """Return a view of `box` of the grid, which must lie inside the block."""
        local = (slice(a.start - b.start, a.stop - b.start) for a, b in zip(box, self.box, strict=True))
        return LabelBlock(box, self.voxels[tuple(local)])

    def extract_region(self, values: list[int]) -> Region:
        """Return the region of the grid whose label is one of `values`."""
        occupied_box = find_bounding_box(self.voxels)
        block, sorted_values = self.voxels[occupied_box], np.unique(values)
        selected = np.zeros(block.shape, bool)
        # One comparison for each run of consecutive values is much faster than `np.isin`.
        for run in np.split(sorted_values, np.flatnonzero(np.diff(sorted_values) > 1) + 1):
            low, high = int(run[0]), int(run[-1])
            selected |= block == low if low == high else (block >= low) & (block <= high)
        grid_box = (slice(a.start + b.start, a.stop + b.start) for a, b in zip(occupied_box, self.box, strict=True))
        return Region.from_mask(selected, tuple(grid_box))

    def count_values_in(self, region: Region) -> dict[int, int]:
        """Return the number of the block's voxels inside `region`, by label value."""
        values, counts = np.unique(self.voxels[region.to_array(self.box)], return_counts=True)
        return dict(zip(values.tolist(), counts.tolist(), strict=True))


@dataclass(frozen=True, eq=False)
class SegmentSnapshot:
    """The state of the segment `name` on `grid`, which is always 3D: a 2D image is a grid of one slice.

    `editable_region` is the segment itself. `fixed_region` counts as part of the organ but is never changed. No voxel
    may be added in `locked_region`.
    """

    name: str
    grid: Grid
    editable_region: Region
    fixed_region: Region = EMPTY_REGION
    locked_region: Region = EMPTY_REGION

    def to_segment(self) -> Segment:
        """Return a `Segment` whose organ is the editable and fixed regions. Locked voxels get another label."""
        return self._segment

    @cached_property
    def _segment(self) -> Segment:
        labels = np.zeros(self.grid.shape, np.uint8)
        regions = self.locked_region, self.editable_region, self.fixed_region
        for region, value in zip(regions, (_LOCKED_LABEL, _EDITABLE_LABEL, _FIXED_LABEL), strict=True):
            labels[region.box][region.voxels] = value
        segment = read_segment(Volume(labels, self.grid).to_image(), (_EDITABLE_LABEL, _FIXED_LABEL), name=self.name)
        return replace(segment, has_fixed_grid=True)  # The Segment Editor crops every edit to its own grid.

    def crop_to_segment(self) -> SegmentSnapshot:
        """Return the editable region alone, cropped with a margin of half its extent that is clipped to the grid."""
        low, high = np.array([(side.start, side.stop) for side in self.editable_region.box]).T
        margin = (high - low) // 2 + 2
        box = tuple(
            map(slice, np.maximum(low - margin, 0).tolist(), np.minimum(high + margin, self.grid.shape).tolist())
        )
        return SegmentSnapshot(self.name, self.grid.crop(box), Region.from_mask(self.editable_region.to_array(box)))

    def get_slice_box(self, axis: int, index: int) -> Box:
        """Return the box of the slice `index` along the array `axis`."""
        return tuple(slice(index, index + 1) if a == axis else slice(0, n) for a, n in enumerate(self.grid.shape))

    def has_slice_changed(self, earlier: SegmentSnapshot, axis: int, index: int) -> bool:
        """Return whether the slice `index` along the array `axis` was painted since the snapshot `earlier`.

        Changes one voxel wide are ignored, because they come from painting an orthogonal slice.
        """
        box = self.get_slice_box(axis, index)
        changed = (self.editable_region.to_array(box) ^ earlier.editable_region.to_array(box)).squeeze(axis)
        return bool(ndimage.binary_erosion(changed, np.ones((2, 2))).any())
