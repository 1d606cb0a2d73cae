"""Points that the user marks as inside or outside the organ, to steer a fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer

from ShapePriorLib.errors import ShapePriorError
from ShapePriorLib.fitting.evidence.clicks import Clicks
from ShapePriorLib.geometry.grid import Grid

from .coordinates import NodeSpace, swap_lps_ras, transform_point
from .i18n import _
from .markups import read_control_points
from .nodes import create_temporary_node, remove_node

type Position = tuple[float, ...]
type Points = slicer.vtkMRMLMarkupsNode | Sequence[Sequence[float]]

GLYPH_SCALE = 2.0  # Percent of the view's size.
INSIDE_COLOUR, OUTSIDE_COLOUR = (1.0, 1.0, 0.0), (1.0, 0.2, 1.0)  # Both contrast with the preview's colours.


def read_clicks(inside: Points, outside: Points, space: NodeSpace, grid: Grid) -> Clicks:
    """Return two point lists, each a markups node or world RAS positions (N, 3), in the LPS of `space`.

    Raise `ShapePriorError` if a position is malformed, or is outside `grid`.
    """
    world = Clicks.from_points(_get_world_positions(inside), _get_world_positions(outside), 3)
    lps_points = np.reshape([space.from_world(position) for position in world.points], (-1, 3))
    if not (is_in_image := grid.contains_points(lps_points)).all():
        message = _("The point at RAS ({0:.0f}, {1:.0f}, {2:.0f}) is not in the image.")
        raise ShapePriorError(message.format(*world.points[is_in_image.argmin()]))
    return Clicks(lps_points[world.is_inside], lps_points[~world.is_inside])


class ClickList:
    """The clicks on `segmentation` in the order of entry, shown as points. They move with its parent transform."""

    def __init__(self, segmentation: slicer.vtkMRMLSegmentationNode | None = None) -> None:
        self._segmentation = segmentation
        self._clicks: list[tuple[Position, bool]] = []  # Local RAS, and whether the click is inside.
        self.node: slicer.vtkMRMLMarkupsFiducialNode | None = None

    def __len__(self) -> int:
        return len(self._clicks)

    def append_click(self, position: Sequence[float], *, is_inside: bool) -> None:
        """Add a click at `position`, in world RAS millimetres."""
        self._clicks.append((transform_point(position, None, self._parent), is_inside))
        self.update_display()

    def truncate_to(self, count: int) -> None:
        """Keep only the first `count` clicks."""
        del self._clicks[count:]
        self.update_display()

    def get_options(self) -> dict[str, tuple[Position, ...]]:
        """Return the `inside` and `outside` options of a fit, in world RAS millimetres."""
        clicks = [(transform_point(position, self._parent, None), is_inside) for position, is_inside in self._clicks]
        return {
            "inside": tuple(position for position, is_inside in clicks if is_inside),
            "outside": tuple(position for position, is_inside in clicks if not is_inside),
        }

    def update_display(self) -> None:
        """Show the clicks in the temporary `node`, under the segmentation's current parent, or remove it if none."""
        if not self._clicks:
            remove_node(self.node)
            self.node = None
            return
        node = self.node = self.node or _create_point_list()
        node.SetAndObserveTransformNodeID(self._parent.GetID() if self._parent else None)
        node.RemoveAllControlPoints()
        for position, is_inside in self._clicks:
            index = node.AddControlPoint(position, _("in") if is_inside else _("out"))
            node.SetNthControlPointSelected(index, is_inside)  # This chooses the colour.

    @property
    def _parent(self) -> slicer.vtkMRMLTransformNode | None:
        return self._segmentation.GetParentTransformNode() if self._segmentation else None


def _get_world_positions(points: Any) -> Any:
    if not isinstance(points, slicer.vtkMRMLMarkupsNode):
        return points
    return swap_lps_ras(read_control_points(points, NodeSpace.from_node(None)).points)


def _create_point_list() -> slicer.vtkMRMLMarkupsFiducialNode:
    markups = slicer.modules.markups.logic()
    active_list = slicer.mrmlScene.GetNodeByID(markups.GetActiveListID())
    node = create_temporary_node("vtkMRMLMarkupsFiducialNode", _("Shape prior clicks"))
    markups.SetActiveList(active_list)  # Slicer activates every new point list.
    node.SetLocked(True)
    display = node.GetDisplayNode()
    display.SetGlyphScale(GLYPH_SCALE)
    display.SetSelectedColor(INSIDE_COLOUR)
    display.SetColor(OUTSIDE_COLOUR)
    return node
