"""Paint in the form that fitting needs: sections of the organ on the slices of some grid."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array, Box
from ...geometry.grid import EMPTY_REGION, Grid, Region
from ...geometry.surface import normalise_vectors
from ..painted_planes import Plane


@dataclass(frozen=True, eq=False)
class Sections:
    """The organ's `region` on the `planes` of `grid`, which is either the `label_grid` or rotated against it.

    On `scribbled` planes the region is only an envelope of strokes, so its edge is not the organ's. `outlined` is
    the part of it that traced outlines enclose. `log_volume_std` is the error that inexact contours add to the
    logarithm of the volume. `notes` tell the user how the paint was interpreted.
    """

    region: Region
    grid: Grid
    planes: list[Plane]
    label_grid: Grid
    scribbled: frozenset[Plane] = frozenset()
    outlined: Region = EMPTY_REGION
    log_volume_std: float = 0.0
    notes: tuple[str, ...] = ()

    @property
    def is_rotated(self) -> bool:
        """Whether `planes` are not slices of the label map."""
        return self.grid is not self.label_grid

    def find_label_axis(self, plane: Plane) -> int:
        """Return the array axis of the label map whose slices are most nearly parallel to `plane`."""
        if not self.is_rotated:
            return plane.axis
        return int(np.abs(normalise_vectors(self.label_grid.steps) @ self.grid.steps[plane.axis]).argmax())

    def find_label_planes(self, planes: list[Plane]) -> list[Plane]:
        """Return the slice of the label map that is nearest to each of `planes` in the middle of the paint."""
        centre = np.array([(side.start + side.stop) // 2 for side in self.region.box])
        axes = [self.find_label_axis(plane) for plane in planes]
        points = (self.grid.to_world(np.where(np.arange(3) == p.axis, p.number, centre)) for p in planes)
        return [Plane(a, round(self.label_grid.to_index(point)[a])) for a, point in zip(axes, points, strict=True)]


def make_rotated_grid(grid: Grid, spacing: float, normal: Array, second_normal: Array | None = None) -> Grid:
    """Return an isotropic grid that covers `grid`, with axis 0 along `normal` (3,) and axis 1 near `second_normal`."""
    if second_normal is None:
        second_normal = np.eye(3)[np.abs(normal).argmin()]
    second = normalise_vectors(second_normal - (second_normal @ normal) * normal)
    axes = np.array([normal, second, np.cross(second, normal)])
    upright = Grid.from_bounds(grid.corners @ axes[::-1].T, spacing)
    return Grid(upright.shape, upright.origin @ axes[::-1], spacing * axes)


def make_section_grid(grid: Grid, axis: int, height: float, thickness: float) -> Grid:
    """Return one slice of `grid`, thinner than `thickness` mm, so that resampling does not mix in adjacent slices."""
    is_axis = np.arange(3) == axis
    steps = grid.steps * np.where(is_axis, 0.5 * thickness / grid.spacing, 1)[:, None]
    return Grid(tuple(np.where(is_axis, 1, grid.shape).tolist()), grid.to_world(height * is_axis), steps)


def make_plane_region(plane: Plane, section: Array, box: Box) -> Region:
    """Return the 2D boolean `section`, which fills `box` on `plane`, as a 3D region."""
    return Region(plane.restrict_box(box), np.expand_dims(section, plane.axis))
