"""How regions of one grid are connected, and where they touch."""

import numpy as np
from scipy import ndimage

from .components import label_components
from .grid import Grid, Region


def measure_contact(first: Region, second: Region, grid: Grid) -> float:
    """Return the area in mm², or in 2D the length in mm, of the voxel faces between `first` and `second` on `grid`."""
    if not (first.voxel_count and second.voxel_count):
        return 0.0
    sides = zip(first.box, second.box, strict=True)
    box = tuple(slice(max(a.start, b.start) - 1, min(a.stop, b.stop) + 1) for a, b in sides)
    if any(side.start >= side.stop for side in box):
        return 0.0
    arrays, area = (first.to_array(box), second.to_array(box)), 0.0
    for axis, spacing in enumerate(grid.spacing):
        a, b = (np.moveaxis(array, axis, 0) for array in arrays)
        area += np.count_nonzero((a[:-1] & b[1:]) | (a[1:] & b[:-1])) * grid.voxel_size / spacing
    return float(area)


def split_components(region: Region) -> list[Region]:
    """Return the face-connected components of `region`, largest first."""
    if not region.voxel_count:
        return []
    labels, _ = label_components(region.voxels)
    components = []
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        shifted = (slice(a.start + b.start, a.stop + b.start) for a, b in zip(box, region.box, strict=True))
        components.append(Region(tuple(shifted), labels[box] == label))
    return sorted(components, key=lambda component: -component.voxel_count)


def intersect_regions(first: Region, second: Region) -> Region:
    """Return the voxels that are in both `first` and `second`."""
    return Region.from_mask(first.voxels & second.to_array(first.box), first.box)
