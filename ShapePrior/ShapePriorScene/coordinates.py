"""Conversion between Slicer's RAS, including parent transforms, and the library's LPS. Units are millimetres."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import slicer
from vtkmodules.vtkCommonMath import vtkMatrix4x4
from vtkmodules.vtkCommonTransforms import vtkGeneralTransform, vtkTransform

from ShapePriorLib.arrays import Array
from ShapePriorLib.geometry.grid import Grid

_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])


def swap_lps_ras(points: Array) -> Array:
    """Convert `points` (..., d) from LPS to RAS or back, as (..., 3). 2D points go in the axial plane at z = 0."""
    points = np.asarray(points, float)
    return points @ _RAS_TO_LPS[: points.shape[-1], :3]


def matrix_to_array(matrix: vtkMatrix4x4) -> Array:
    return slicer.util.arrayFromVTKMatrix(matrix)


def get_matrix_between(source: slicer.vtkMRMLTransformNode, target: slicer.vtkMRMLTransformNode) -> Array | None:
    """Return the (4, 4) matrix of `get_transform_between(source, target)`, or None if it is non-linear."""
    linear = vtkTransform()
    is_linear = slicer.vtkMRMLTransformNode.IsGeneralTransformLinear(get_transform_between(source, target), linear)
    return matrix_to_array(linear.GetMatrix()) if is_linear else None


def get_transform_between(
    source: slicer.vtkMRMLTransformNode, target: slicer.vtkMRMLTransformNode
) -> vtkGeneralTransform:
    """Return the transform from the local coordinates of `source` to those of `target`. None is the world."""
    transform = vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(source, target, transform)
    return transform


def transform_point(
    point: Sequence[float], source: slicer.vtkMRMLTransformNode, target: slicer.vtkMRMLTransformNode
) -> tuple[float, ...]:
    """Return the RAS `point` (3,) mapped by `get_transform_between(source, target)`."""
    return get_transform_between(source, target).TransformPoint(point)


@dataclass(frozen=True, eq=False)
class NodeSpace:
    """The library's coordinates for nodes under `parent`: `matrix` (4, 4) maps their local RAS to LPS.

    A linear parent is applied, because it may correct the patient's orientation. A non-linear one would deform the
    voxel grid, so the library then works in untransformed coordinates, as the Segment Editor does.
    """

    parent: slicer.vtkMRMLTransformNode | None
    matrix: Array

    @classmethod
    def from_node(cls, node: slicer.vtkMRMLTransformableNode | None) -> NodeSpace:
        """Return the space of `node`, or the world space if `node` is None."""
        parent = node.GetParentTransformNode() if node else None
        to_world = get_matrix_between(parent, None)
        return cls(parent, _RAS_TO_LPS if to_world is None else _RAS_TO_LPS @ to_world)

    def create_grid(self, ijk_to_ras: Array, extent: tuple[int, ...]) -> Grid:
        """Return the LPS grid of a VTK `extent`, given its (4, 4) local `ijk_to_ras` matrix."""
        ijk_to_lps = self.matrix @ ijk_to_ras
        low, high = np.array(extent[::2]), np.array(extent[1::2])
        return Grid(
            tuple((high - low + 1)[::-1].tolist()), (ijk_to_lps @ [*low, 1])[:3], ijk_to_lps[:3, :3].T[::-1].copy()
        )

    def to_local(self, points: Array) -> Array:
        """Convert LPS `points` (..., d) to the local RAS (..., 3) of a node under `parent`."""
        lps_to_local = np.linalg.inv(self.matrix)
        return points @ lps_to_local[:3, : points.shape[-1]].T + lps_to_local[:3, 3]

    def to_world(self, point: Array) -> Array:
        """Convert an LPS `point` (d,) to world RAS (3,)."""
        return np.array(transform_point(self.to_local(point).tolist(), self.parent, None))

    def from_world(self, point: Array) -> Array:
        """Convert a world RAS `point` (3,) to LPS (3,)."""
        return (self.matrix @ np.append(transform_point(point.tolist(), None, self.parent), 1))[:3]
