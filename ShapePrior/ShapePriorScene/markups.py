"""Markups that the user places: a patient's landmarks, the point picked on the model, and clicks."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np
import slicer
from vtkmodules.vtkCommonCore import vtkCommand

from ShapePriorLib.io.tables.landmarks import Landmarks

from .coordinates import NodeSpace
from .i18n import _
from .model_display import PICKER_ROLE
from .nodes import ObserverGroup, find_node, get_or_create_node, remove_nodes_by_role

PICKED_POINT_COLOUR = 0.1, 0.6, 1.0  # Slicer's default red would look like an outlier.
_LISTENER_ROLE = "click listener"


def read_control_points(node: slicer.vtkMRMLMarkupsNode, space: NodeSpace) -> Landmarks:
    """Return the defined control points of `node` as landmarks (N, 3), in the LPS millimetres of `space`."""
    indices = range(node.GetNumberOfControlPoints())
    defined_indices = [n for n in indices if node.GetNthControlPointPositionStatus(n) == node.PositionDefined]
    points = [space.from_world(np.array(node.GetNthControlPointPositionWorld(n))) for n in defined_indices]
    return Landmarks(
        node.GetName(), tuple(map(node.GetNthControlPointLabel, defined_indices)), np.reshape(points, (-1, 3))
    )


def get_points_version(node: slicer.vtkMRMLMarkupsNode) -> Hashable:
    """Return a value that changes whenever a control point of `node` is placed, moved or renamed."""
    landmarks = read_control_points(node, NodeSpace.from_node(None))
    return landmarks.labels, landmarks.points.tobytes()


class PointPicker:
    """A point that the user places and drags. `on_placed` receives its position in world RAS millimetres."""

    def __init__(self, on_placed: Callable[[Sequence[float]], None]) -> None:
        self._on_placed = on_placed
        self._observers = ObserverGroup()

    def start(self) -> None:
        """Enter place mode, so that the next click in a view places the point."""
        self._observers.clear()
        node = get_or_create_node(PICKER_ROLE, "vtkMRMLMarkupsFiducialNode", _("Shape model pick"))
        node.RemoveAllControlPoints()
        node.SetMaximumNumberOfControlPoints(1)
        node.GetDisplayNode().SetPointLabelsVisibility(False)
        node.GetDisplayNode().SetSelectedColor(PICKED_POINT_COLOUR)
        events = node.PointPositionDefinedEvent, node.PointEndInteractionEvent
        self._observers.add(node, events, lambda: self._on_placed(node.GetNthControlPointPositionWorld(0)))
        _start_placing(node, is_persistent=False)

    def stop(self) -> None:
        """Leave place mode and remove the point."""
        self._observers.clear()
        _stop_placing(PICKER_ROLE)


class ClickListener:
    """Reports clicks in the views through place mode, for use outside the Segment Editor.

    `on_clicked` receives each position in world RAS millimetres. `on_changed` is called when `is_listening` may change.
    """

    def __init__(self, on_clicked: Callable[[Sequence[float]], object], on_changed: Callable[[], None]) -> None:
        self._on_clicked, self._on_changed = on_clicked, on_changed
        self._observers = ObserverGroup()

    @property
    def is_listening(self) -> bool:
        """False after `stop`, and after the user has left place mode or chosen another point list."""
        return _is_placing(_LISTENER_ROLE)

    def start(self) -> None:
        """Enter persistent place mode."""
        self._observers.clear()
        node = get_or_create_node(_LISTENER_ROLE, "vtkMRMLMarkupsFiducialNode", _("Shape prior cursor"))
        node.GetDisplayNode().SetPointLabelsVisibility(False)
        _start_placing(node, is_persistent=True)
        self._observers.add(node, [node.PointPositionDefinedEvent], lambda: self._report_last_point(node))
        for subject in _get_interaction_nodes():
            self._observers.add(subject, [vtkCommand.ModifiedEvent], self._on_changed)

    def stop(self) -> None:
        """Leave place mode and remove the point list."""
        self._observers.clear()
        _stop_placing(_LISTENER_ROLE)

    def _report_last_point(self, node: slicer.vtkMRMLMarkupsFiducialNode) -> None:
        index = node.GetNumberOfControlPoints() - 1
        node.SetNthControlPointVisibility(index, False)  # Its widget still refers to the point, so it is not removed.
        self._on_clicked(node.GetNthControlPointPositionWorld(index))
        _start_placing(node, is_persistent=True)  # Slicer may leave place mode if the callback adds a point list.


def _get_interaction_nodes() -> tuple[slicer.vtkMRMLInteractionNode, slicer.vtkMRMLSelectionNode]:
    application = slicer.modules.markups.logic().GetApplicationLogic()
    return application.GetInteractionNode(), application.GetSelectionNode()


def _is_placing(role: str) -> bool:
    node, (interaction, selection) = find_node(role), _get_interaction_nodes()
    is_active = node and selection.GetActivePlaceNodeID() == node.GetID()
    return bool(is_active and interaction.GetCurrentInteractionMode() == interaction.Place)


def _start_placing(node: slicer.vtkMRMLMarkupsFiducialNode, *, is_persistent: bool) -> None:
    markups = slicer.modules.markups.logic()
    markups.SetActiveList(node)
    markups.StartPlaceMode(is_persistent)


def _stop_placing(role: str) -> None:
    if _is_placing(role):  # Otherwise the next click would create a point list.
        _get_interaction_nodes()[0].SwitchToViewTransformMode()
    remove_nodes_by_role(role)
