"""Control of the slice and 3D views through their nodes, which also works without a main window."""

from collections.abc import Iterator

import numpy as np
import slicer

from ShapePriorLib.arrays import Array
from ShapePriorLib.geometry.surface import normalise_vectors

from .coordinates import matrix_to_array
from .reference_geometry import ReferenceGeometry

# A view is parallel to a grid's slices if the cosine between their normals exceeds this.
MIN_PARALLEL_COSINE = 0.99
CAMERA_MARGIN = 1.3  # Leaves room for the legend below the shape.


def jump_slices_to(position: Array, *, centred: bool = False) -> None:
    """Move every slice view to `position` (3,) in world RAS mm, and centre it there if `centred`."""
    slicer.modules.markups.logic().JumpSlicesToLocation(*position, centred)


def fit_cameras_to(points: Array, *, is_planar: bool = False, facing: Array | None = None) -> None:
    """Fit the 3D cameras to RAS `points` (N, 3).

    The view is axial if `is_planar`, else toward the RAS point `facing` if given, else anterior.
    """
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    radius = np.linalg.norm(points - centre, axis=1).max()
    direction, up = ([0, 0, -1], [0, 1, 0]) if is_planar else ([0, 1, 0], [0, 0, 1])
    if facing is not None and not is_planar:
        # Blend in the anterior direction, so that the view is never parallel to the up vector.
        direction = normalise_vectors(normalise_vectors(facing - centre) + 0.2 * np.array(direction)).tolist()
    for node in slicer.util.getNodesByClass("vtkMRMLCameraNode"):
        with slicer.util.NodeModify(node):
            node.SetFocalPoint(centre)
            node.SetPosition(
                centre + CAMERA_MARGIN * radius / np.tan(np.radians(node.GetViewAngle() / 2)) * np.array(direction)
            )
            node.SetViewUp(up)
            node.SetParallelScale(CAMERA_MARGIN * radius)
        node.ResetClippingRange()


def show_scan(node: slicer.vtkMRMLVolumeNode | None) -> None:
    """Make `node` the background of every slice view, or clear the background if it is None."""
    for view in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
        view.SetBackgroundVolumeID(node.GetID() if node else None)
    slicer.modules.volumes.logic().GetApplicationLogic().FitSliceToAll()


def find_visible_slices(geometry: ReferenceGeometry) -> Iterator[tuple[int, int]]:
    """Yield the array axis and index of each slice of `geometry` that a slice view shows."""
    grid = geometry.grid
    for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        right, up, _normal, centre = matrix_to_array(view.GetSliceToRAS())[:3].T
        origin, *neighbours = (grid.to_index(geometry.space.from_world(centre + step)) for step in (0, right, up))
        normal = np.abs(np.cross(*(neighbours - origin)))
        axis = int(normal.argmax())
        if normal[axis] > MIN_PARALLEL_COSINE * np.linalg.norm(normal) and 0 <= round(origin[axis]) < grid.shape[axis]:
            yield axis, round(origin[axis])
