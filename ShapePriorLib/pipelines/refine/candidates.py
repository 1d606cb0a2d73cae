"""Candidate corrections: the connected regions in which a mask and its fitted surface differ."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import ndimage

from ...arrays import Array
from ...fitting.preprocessed_mask import PreprocessedMask
from ...geometry.components import label_components
from ...geometry.grid import Region, Volume, find_bounding_box, pad_box
from ...geometry.masks import blur_volume, compute_signed_distance
from ...geometry.rasterising import rasterise_surface
from ...geometry.surface import Surface
from ...results.result import CorrectionKind

MIN_DEPTH = 0.04  # Organ radii. A shallower difference is within the fit's error.
MIN_VOLUME_FRACTION = 3e-4
MAX_PADDING = 50  # Working voxels around the mask. Any part of the fit beyond them is ignored.
TAPER_SLOPE, TAPER_WIDTH = 0.3, 8  # A correction tapers to nothing within this many working voxels of its core.
LAYER_WIDTH = 3  # Working voxels outside the filled mask.
SAMPLE_COUNT = 2000


@dataclass(frozen=True, eq=False)
class Candidate:
    """One connected difference, or the outer layer, on the working grid.

    `core` marks its voxels deeper than `MIN_DEPTH`. `surface_distance` is the distance into it from the fitted surface,
    in millimetres. `is_isolated` marks an island or a cavity, which needs no taper. The layer is the
    shallow difference over the whole surface. All of it is `core`, and its net `layer_thickness` is in millimetres.
    """

    kind: CorrectionKind
    core: Volume
    surface_distance: Volume
    is_isolated: bool = False
    layer_thickness: float = 0.0

    @property
    def is_layer(self) -> bool:
        return self.layer_thickness > 0

    @cached_property
    def size(self) -> float:
        """The core's volume in mm³, or its area in mm²."""
        return int(np.count_nonzero(self.core.voxels)) * self.core.grid.voxel_size

    @property
    def max_depth(self) -> float:
        """The core's greatest distance from the fitted surface, in millimetres."""
        return float(self.surface_distance.voxels[self.core.voxels].max())

    @cached_property
    def sample_points(self) -> Array:
        """At most `SAMPLE_COUNT` of the core's voxels, as LPS points (S, d)."""
        indices = np.argwhere(self.core.voxels)
        return self.core.grid.to_world(indices[:: len(indices) // SAMPLE_COUNT + 1])

    def restrict_to(self, allowed: Volume) -> Self:
        """Return the part in which `allowed`, a signed distance in millimetres, is positive."""
        distance = np.minimum(self.surface_distance.voxels, allowed.resample_to(self.core.grid, None).voxels)
        return replace(self, surface_distance=Volume(distance, self.core.grid))

    def compute_region(self, mask: PreprocessedMask) -> Region:
        """Return the voxels of `mask` that change. They taper away from the core, which avoids a step."""
        grid, spacing = self.core.grid, float(self.core.grid.spacing[0])
        if self.is_isolated:
            field = np.where(ndimage.binary_dilation(self.core.voxels), 0.9, -0.1)
        elif self.is_layer:
            field = self.surface_distance.voxels
        else:
            core_distance = np.maximum(-compute_signed_distance(self.core).voxels - 1.5 * spacing, 0)
            field = np.minimum(self.surface_distance.voxels, 1.5 * spacing) - TAPER_SLOPE * core_distance
        change = Volume(field, grid).crop(pad_box(find_bounding_box(field > 0), 1, grid.shape))
        box = mask.grid.find_enclosing_box(change.grid.corners)
        allowed = mask.organ.to_array(box) == (self.kind == "remove")
        return Region.from_mask(allowed & change.threshold_on(mask.grid.crop(box), 0, -spacing), box)


def find_candidates(mask: PreprocessedMask, surface: Surface) -> Iterator[Candidate]:
    """Yield the islands, leaks, cavities, gaps and outer layer of `mask` relative to the fitted `surface`."""
    working = mask.occupancy.grid
    indices = np.clip(working.to_index(surface.points), -MAX_PADDING, np.array(working.shape) + MAX_PADDING)
    low = np.minimum(np.floor(indices.min(axis=0)).astype(int) - 2, 0)
    high = np.maximum(np.ceil(indices.max(axis=0)).astype(int) + 3, working.shape)
    grid, padding = working.crop(tuple(map(slice, low.tolist(), high.tolist()))), np.c_[-low, high - working.shape]
    occupancy, cavities = np.pad(mask.occupancy.voxels, padding), np.pad(mask.cavities, padding)
    inside, nonzero, min_depth = occupancy > 0.5, occupancy > 0, MIN_DEPTH * mask.radius
    depth = blur_volume(compute_signed_distance(Volume(rasterise_surface(surface, grid), grid)), 0.6).voxels

    def split_voxels(kind: CorrectionKind, voxels: Array, min_fraction: float, isolated: bool) -> Iterator[Candidate]:
        labels, counts = label_components(voxels)
        for label, box in enumerate(ndimage.find_objects(labels), 1):
            if counts[label] * grid.voxel_size >= min_fraction * surface.size:
                box = pad_box(box, 2 if isolated else TAPER_WIDTH, grid.shape)
                distance = Volume(depth[box] if kind == "add" else -depth[box], grid.crop(box))
                yield Candidate(kind, Volume(labels[box] == label, distance.grid), distance, isolated)

    labels, counts = label_components(nonzero)
    islands = nonzero & (np.bincount(labels[depth > -min_depth], minlength=len(counts)) == 0)[labels]
    yield from split_voxels("remove", islands, 0, isolated=True)
    yield from split_voxels("remove", inside & ~islands & (depth < -min_depth), MIN_VOLUME_FRACTION, isolated=False)
    yield from split_voxels("add", cavities, MIN_VOLUME_FRACTION / 10, isolated=True)
    filled = np.pad(mask.filled_occupancy.voxels, padding) > 0.5
    yield from split_voxels("add", ~filled & (depth > min_depth), MIN_VOLUME_FRACTION, isolated=False)

    # Where the mask is right, shallow differences of the two kinds cancel. The kind that prevails is one candidate.
    is_near = np.where(inside, depth > -min_depth, ndimage.binary_dilation(filled, iterations=LAYER_WIDTH)) & ~cavities
    missing, excess = is_near & ~inside & (depth > 0), is_near & inside & (depth <= 0)
    thickness = (np.count_nonzero(missing) - np.count_nonzero(excess)) * grid.voxel_size / surface.areas.sum()
    core, distance = (missing, depth) if thickness > 0 else (excess, -depth)
    distance = Volume(np.where(is_near, distance, np.minimum(distance, 0)), grid)
    if thickness:
        yield Candidate("add" if thickness > 0 else "remove", Volume(core, grid), distance, False, abs(thickness))
