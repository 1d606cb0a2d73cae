"""Finding which slices of a partly painted mask have been painted."""

from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage

from ..arrays import Array, Box
from ..geometry.grid import Grid, Region

MIN_FACE_FRACTION = 0.004  # Of the largest exposed face. A smaller one is a stray brush stroke.
FLAT_FACE_FRACTION = 0.45  # Of the largest section. The steps between thick slices are smaller.


class Plane(NamedTuple):
    """Slice `number` along array `axis` of a label map."""

    axis: int
    number: int

    def offset_by(self, steps: int) -> Self:
        """Return the parallel plane `steps` slices further along the axis."""
        return self._replace(number=self.number + steps)

    def restrict_box(self, box: Box) -> Box:
        """Return `box` with its extent along the axis replaced by this slice."""
        return (*box[: self.axis], slice(self.number, self.number + 1), *box[self.axis + 1 :])

    def extract_voxels(self, region: Region) -> Array:
        """Return the 2D boolean array of `region` in this slice, cropped to the region's box."""
        return region.to_array(self.restrict_box(region.box)).squeeze(self.axis)


def find_painted_planes(organ: Region, grid: Grid) -> list[Plane]:
    """Return the sorted painted slices of the `organ` region of `grid`, along any mix of axes.

    Painting leaves flat exposed faces. They are visited in descending order of area, and the block behind each is
    removed slice by slice, so that the lines where two painted slices intersect are not mistaken for slices.
    """
    remaining, remaining_count = organ.voxels.copy(), organ.voxel_count
    faces = _measure_exposed_faces(organ.voxels, grid)
    min_area = MIN_FACE_FRACTION * faces[0][0]
    planes: list[Plane] = []
    for area, axis, index, inward in faces:
        if area < min_area or not remaining_count:
            break
        block, start = np.moveaxis(remaining, axis, 0), organ.box[axis].start
        patch = block[index] & ~Plane(axis, start + index - inward).extract_voxels(organ)
        if np.count_nonzero(patch) * grid.voxel_size / grid.spacing[axis] < max(0.3 * area, min_area):
            continue
        while 0 <= index < len(block) and _continues_block(patch, block[index]):
            patch, block[index] = block[index].copy(), False
            planes.append(Plane(axis, start + index))
            remaining_count -= int(np.count_nonzero(patch))
            index += inward
    return sorted(planes)


def has_flat_face(organ: Region, grid: Grid) -> bool:
    """Return whether `organ` ends abruptly at a slice inside `grid`, as paint does that was applied slice by slice."""
    for area, axis, index, inward in _measure_exposed_faces(organ.voxels, grid):
        if 0 <= organ.box[axis].start + index - inward < grid.shape[axis]:
            largest_count = np.count_nonzero(np.moveaxis(organ.voxels, axis, 0), axis=(1, 2)).max()
            return bool(area > FLAT_FACE_FRACTION * largest_count * grid.voxel_size / grid.spacing[axis])
    return True


def _continues_block(patch: Array, next_slice: Array) -> bool:
    """Return whether `next_slice` overlaps much of `patch`, or overlaps it in more than a thin line."""
    overlap = patch & next_slice
    if np.count_nonzero(overlap) > 0.3 * np.count_nonzero(patch):
        return True
    # The line left by an intersecting slice does not survive erosion.
    shifted = (np.roll(overlap, shift, axis) for axis in range(overlap.ndim) for shift in (-2, 2))
    return bool(np.count_nonzero(np.logical_and.reduce([overlap, *shifted])) > 0.25 * np.count_nonzero(overlap))


def _count_solid_pixels(pixels: Array) -> int:
    """Return the number of true `pixels` that are in a true square of two by two."""
    return int(np.count_nonzero(ndimage.binary_opening(pixels, np.ones((2,) * pixels.ndim))))


def _measure_exposed_faces(voxels: Array, grid: Grid) -> list[tuple[float, int, int, int]]:
    """Return (exposed area in mm², axis, index, inward direction) for each side of each slice, largest first."""
    faces = []
    for axis in range(voxels.ndim):
        block, others = np.moveaxis(voxels, axis, 0), tuple(range(1, voxels.ndim))
        total, shared = (b.view(np.uint8).sum(axis=others, dtype=np.int32) for b in (block, block[1:] & block[:-1]))
        # Where the image cuts through painted slices, their edges form lines on the end slice, which are not a face.
        first, last = (total[end] - max(_count_solid_pixels(block[end]), 1) for end in (0, -1))
        for inward, covered in ((1, np.r_[first, shared]), (-1, np.r_[shared, last])):
            areas = (total - covered) * grid.voxel_size / grid.spacing[axis]
            faces += [(float(areas[index]), axis, int(index), inward) for index in np.flatnonzero(areas)]
    return sorted(faces, reverse=True)
