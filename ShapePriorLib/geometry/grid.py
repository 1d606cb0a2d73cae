"""Voxel grids, volumes and regions. Indices are in array order, `[z, y, x]`; positions are LPS millimetres."""

from __future__ import annotations

__lazy_modules__ = ["scipy"]

import zlib
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations, product

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from ..arrays import Array, Box
from .resampling import get_border_options, resample_voxels

MM_PER_INCH = 25.4
# The pixel widths of an image without a spacing: the default, and the print resolutions that JPEG and TIFF files carry.
_NOMINAL_PIXEL_WIDTHS = (1.0, *(MM_PER_INCH / dpi for dpi in (72, 96, 150, 300, 600)))


@dataclass(frozen=True, eq=False)
class Grid:
    """A voxel lattice in 2D or 3D. The voxel at `index` is centred at `origin + index @ steps`."""

    shape: tuple[int, ...]
    origin: Array
    steps: Array

    @classmethod
    def from_image(cls, image: sitk.Image | sitk.ImageFileReader) -> Grid:
        """Return the grid of `image`, or of a reader that has read its header."""
        columns = np.reshape(image.GetDirection(), (image.GetDimension(), -1)) * image.GetSpacing()
        return cls(tuple(image.GetSize()[::-1]), np.array(image.GetOrigin()), columns.T[::-1].copy())

    @classmethod
    def from_bounds(cls, points: Array, spacing: float, margin: float = 0.0) -> Grid:
        """Return an isotropic LPS-aligned grid that covers `points` (N, d) plus `margin`. All are in millimetres."""
        low, high = points.min(axis=0), points.max(axis=0)
        counts = np.ceil((high - low + 2 * margin) / spacing - 1e-3).astype(int) + 1
        origin = (low + high - (counts - 1) * spacing) / 2
        return cls(tuple(counts[::-1].tolist()), origin, spacing * np.eye(len(low))[::-1])

    @property
    def dimension(self) -> int:
        return len(self.shape)

    @property
    def spacing(self) -> Array:
        """The distance in millimetres between voxel centres along each array axis (d,)."""
        return np.linalg.norm(self.steps, axis=1)

    @property
    def voxel_size(self) -> float:
        """The volume of a voxel in cubic millimetres, or the area of a pixel in square millimetres."""
        return abs(float(np.linalg.det(self.steps)))

    @property
    def nominal_pixel_width(self) -> float | None:
        """The millimetres that a pixel counts as if this 2D image has no real spacing, and otherwise None.

        It is recognised by its value, which is all that Slicer and SimpleITK keep. Sizes are then reported in pixels.
        """
        widths = _NOMINAL_PIXEL_WIDTHS if self.dimension == 2 else ()
        return next((width for width in widths if np.allclose(self.spacing, width)), None)

    @property
    def corners(self) -> Array:
        """The positions (2**d, d) of the outer corners of the outermost voxels."""
        return self.to_world(np.array(list(product(*((-0.5, n - 0.5) for n in self.shape)))))

    def to_world(self, indices: Array) -> Array:
        """Return the positions (..., d) of continuous `indices` (..., d)."""
        return self.origin + indices @ self.steps

    def to_index(self, points: Array) -> Array:
        """Return the continuous indices (..., d) of `points` (..., d)."""
        return (points - self.origin) @ np.linalg.inv(self.steps)

    def compute_index_map(self, other: Grid) -> tuple[Array, Array]:
        """Return the matrix and offset such that `index` of this grid lies at `matrix @ index + offset` of `other`."""
        return (self.steps @ np.linalg.inv(other.steps)).T, other.to_index(self.origin)

    def compute_positions(self, dtype: type = int) -> Array:
        """Return the position of every voxel (*shape, d). `dtype` is that of the intermediate index array."""
        return self.to_world(np.moveaxis(np.indices(self.shape, dtype), 0, -1))

    def contains_points(self, points: Array, margin: float = 0.0) -> Array:
        """Return which of `points` (..., d) are inside the grid and at least `margin` millimetres from its faces."""
        indices, min_index = self.to_index(points), margin / self.spacing - 0.5
        return np.all((indices >= min_index) & (indices <= np.array(self.shape) - 1 - min_index), axis=-1)

    def find_enclosing_box(self, points: Array, margin: float = 0.0) -> Box:
        """Return the box of voxels within the bounds of `points` (N, d) plus `margin` mm, clipped to the grid."""
        indices = self.to_index(points)
        low = np.clip(np.ceil(indices.min(axis=0) - margin / self.spacing), 0, self.shape)
        high = np.clip(np.floor(indices.max(axis=0) + margin / self.spacing) + 1, low, self.shape)
        return tuple(slice(int(start), int(stop)) for start, stop in zip(low, high, strict=True))

    def make_isotropic(self, spacing: float, margin: float = 0.0) -> Grid:
        """Return a grid with the same axes and centre, with `spacing`, extended by `margin`. Both are millimetres."""
        counts = np.ceil((self.spacing * self.shape + 2 * margin) / spacing - 1e-3).astype(int)
        steps = spacing * self.steps / self.spacing[:, None]
        return Grid(tuple(counts.tolist()), self.corners.mean(axis=0) - (counts - 1) / 2 @ steps, steps)

    def crop(self, box: Box) -> Grid:
        """Return the grid of the voxels in `box`."""
        start = np.array([side.start for side in box])
        return Grid(tuple(side.stop - side.start for side in box), self.to_world(start), self.steps)


@dataclass(frozen=True, eq=False)
class Volume:
    """An array of `voxels` on a `grid`: a scan, a mask or a distance map."""

    voxels: Array
    grid: Grid

    @classmethod
    def from_image(cls, image: sitk.Image) -> Volume:
        """Return a copy of the voxels of `image`, with its grid."""
        return cls(sitk.GetArrayFromImage(image), Grid.from_image(image))

    @cached_property
    def fingerprint(self) -> Hashable:
        """Identifies a scan by its grid and by about a hundredth of its voxels, which is fast enough for each click."""
        sample = self.voxels[tuple(slice(None, None, step) for step in (3, 5, 7)[: self.grid.dimension])]
        return self.grid.shape, self.grid.corners.tobytes(), zlib.crc32(sample.tobytes())

    def to_image(self) -> sitk.Image:
        """Return the volume as a SimpleITK image. Boolean voxels become uint8."""
        image, spacing = sitk.GetImageFromArray(self._numeric_voxels, isVector=False), self.grid.spacing[::-1]
        image.SetOrigin(self.grid.origin.tolist())
        image.SetSpacing(spacing.tolist())
        image.SetDirection((self.grid.steps[::-1].T / spacing).ravel().tolist())
        return image

    def crop(self, box: Box) -> Volume:
        """Return a view of the voxels in `box`, at their original positions."""
        return Volume(self.voxels[box], self.grid.crop(box))

    def reorient_to_lps(self) -> Volume:
        """Return a view with the axes permuted and flipped to be closest to LPS. No voxel changes position."""
        grid = self.grid
        cosines = np.abs(grid.steps / grid.spacing[:, None]).T[::-1]
        order = max(permutations(range(grid.dimension)), key=lambda axes: np.trace(cosines[:, axes]))
        steps, shape = grid.steps[list(order)], np.array(grid.shape)[list(order)]
        flipped = np.diagonal(steps[:, ::-1]) < 0
        origin = grid.origin + (flipped * (shape - 1)) @ steps
        voxels = np.flip(self.voxels.transpose(order), tuple(np.flatnonzero(flipped)))
        return Volume(voxels, Grid(voxels.shape, origin, np.where(flipped[:, None], -steps, steps)))

    def interpolate_at(self, points: Array, fill_value: float | None = 0.0) -> Array:
        """Return the linearly interpolated float32 values (...) at `points` (..., d).

        Voxels outside the grid have `fill_value`, or the nearest border value if it is None.
        """
        indices = np.moveaxis(self.grid.to_index(points), -1, 0)
        options = get_border_options(fill_value)
        return ndimage.map_coordinates(self._numeric_voxels, indices, np.float32, order=1, **options)

    def resample_to(self, grid: Grid, fill_value: float | None = 0.0) -> Volume:
        """Return the volume linearly interpolated on `grid`, in float32. `fill_value` is as in `interpolate_at`."""
        return Volume(self._resample_voxels(grid, fill_value), grid)

    def threshold_on(self, grid: Grid, level: float, fill_value: float | None = 0.0) -> Array:
        """Return which voxels of `resample_to(grid, fill_value)` exceed `level`, without storing their values."""
        return self._resample_voxels(grid, fill_value, level)

    def find_region(self, grid: Grid, level: float) -> Region:
        """Return the voxels of `grid` at which the volume exceeds the positive `level`."""
        occupied = self.grid.crop(find_bounding_box(self.voxels > level))
        box = grid.find_enclosing_box(occupied.corners, float(self.grid.spacing.max()))
        return Region.from_mask(self.threshold_on(grid.crop(box), level), box)

    def _resample_voxels(self, grid: Grid, fill_value: float | None, level: float | None = None) -> Array:
        return resample_voxels(self._numeric_voxels, *grid.compute_index_map(self.grid), grid.shape, fill_value, level)

    @property
    def _numeric_voxels(self) -> Array:
        return self.voxels.view(np.uint8) if self.voxels.dtype == bool else self.voxels


@dataclass(frozen=True, eq=False)
class Region:
    """A set of voxels, stored as the boolean array `voxels` that fills `box`, so that its size is not the grid's."""

    box: Box
    voxels: Array

    @classmethod
    def from_mask(cls, mask: Array, parent_box: Box | None = None) -> Region:
        """Return the non-zero voxels of `mask`, which covers `parent_box`, or the whole grid by default."""
        box = find_bounding_box(mask)
        return cls(_translate_box(box, parent_box, 1) if parent_box else box, mask[box].astype(bool))

    @cached_property
    def voxel_count(self) -> int:
        return int(np.count_nonzero(self.voxels))

    @property
    def median_index(self) -> Array:
        """The index (d,) in `voxels` of a central voxel that belongs to the region: the median of each axis in turn."""
        voxels, index = self.voxels, []
        while voxels.ndim:
            counts = np.cumsum([np.count_nonzero(part) for part in voxels])  # Much faster than along an axis.
            index.append(np.searchsorted(counts, counts[-1] / 2))
            voxels = voxels[index[-1]]
        return np.array(index)

    def contains_voxels(self, indices: Array) -> Array:
        """Return which of the grid's integer `indices` (S, d) belong to the region."""
        local = indices - [side.start for side in self.box]
        is_inside = np.all((local >= 0) & (local < self.voxels.shape), axis=1)
        is_inside[is_inside] = self.voxels[tuple(local[is_inside].T)]
        return is_inside

    def translate(self, offset: Array) -> Region:
        """Return the region with the integer `offset` (d,) added to its indices."""
        sides = zip(self.box, offset.tolist(), strict=True)
        return Region(tuple(slice(side.start + shift, side.stop + shift) for side, shift in sides), self.voxels)

    def to_volume(self, grid: Grid) -> Volume:
        """Return `voxels` as a volume, given the `grid` that `box` indexes."""
        return Volume(self.voxels, grid.crop(self.box))

    def subtract_regions(self, others: Iterable[Region]) -> Region:
        """Return the region without the voxels of `others`, in the same box."""
        voxels = self.voxels
        for other in others:
            if (overlap := _intersect_boxes(self.box, other.box)) is not None:
                voxels = voxels.copy() if voxels is self.voxels else voxels
                voxels[_translate_box(overlap, self.box, -1)] &= ~other.voxels[_translate_box(overlap, other.box, -1)]
        return Region(self.box, voxels)

    def to_array(self, box: Box) -> Array:
        """Return the region as a boolean array that fills `box`."""
        array = np.zeros([side.stop - side.start for side in box], bool)
        if (overlap := _intersect_boxes(box, self.box)) is not None:
            array[_translate_box(overlap, box, -1)] = self.voxels[_translate_box(overlap, self.box, -1)]
        return array


EMPTY_REGION = Region((slice(0, 0),) * 3, np.zeros((0, 0, 0), bool))


def merge_regions(regions: Iterable[Region]) -> Region:
    """Return the union of `regions`, which must be on the same grid. Without any, it is an empty 3D region."""
    regions = list(regions)
    nonempty = [region for region in regions if region.voxels.size]
    if len(nonempty) < 2:
        return (*nonempty, *regions, EMPTY_REGION)[0]
    sides = zip(*(region.box for region in nonempty), strict=True)
    box = tuple(slice(min(side.start for side in axis), max(side.stop for side in axis)) for axis in sides)
    voxels = np.zeros([side.stop - side.start for side in box], bool)
    for region in nonempty:
        voxels[_translate_box(region.box, box, -1)] |= region.voxels
    return Region(box, voxels)


def find_bounding_box(mask: Array) -> Box:
    """Return the smallest box that contains every non-zero element of `mask`, or an empty box if there is none.

    For speed the elements are compared as unsigned integers, so a floating-point -0.0 counts as non-zero.
    """
    bits = mask.view(f"u{mask.itemsize}")
    occupied = np.flatnonzero(bits.max(axis=tuple(range(1, mask.ndim)), initial=0))
    side = slice(int(occupied[0]), int(occupied[-1]) + 1) if len(occupied) else slice(0, 0)
    return (side, *find_bounding_box(bits[side].max(axis=0, initial=0))) if mask.ndim > 1 else (side,)


def pad_box(box: Box, width: int, shape: tuple[int, ...]) -> Box:
    """Return `box` extended by `width` voxels on every side, within a grid of `shape`."""
    return tuple(slice(max(s.start - width, 0), min(s.stop + width, n)) for s, n in zip(box, shape, strict=True))


def compute_dice(a: Array, b: Array) -> float:
    """Return the Dice coefficient of the masks `a` and `b` on one grid, or 0 if both are empty."""
    intersection, total = np.count_nonzero(np.logical_and(a, b)), np.count_nonzero(a) + np.count_nonzero(b)
    return float(2 * intersection / total) if total else 0.0


def _intersect_boxes(first: Box, second: Box) -> Box | None:
    overlap = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(first, second, strict=True))
    return overlap if all(side.start < side.stop for side in overlap) else None


def _translate_box(box: Box, frame: Box, sign: int) -> Box:
    """Return `box` translated by `sign` times the start of `frame`."""
    return tuple(slice(a.start + sign * b.start, a.stop + sign * b.start) for a, b in zip(box, frame, strict=True))
