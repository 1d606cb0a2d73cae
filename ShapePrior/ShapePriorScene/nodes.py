"""Helpers to find, create, remove and observe MRML nodes."""

from collections.abc import Callable, Iterable

import slicer
from vtkmodules.vtkCommonCore import vtkObject

from .hierarchy import create_hierarchy_item

_ROLE_ATTRIBUTE = "ShapePrior.Role"


def find_node(role: str, node_class: str = "vtkMRMLNode") -> slicer.vtkMRMLNode | None:
    """Return the node of `node_class` tagged with `role`, or None. The tag survives renaming and saving."""
    return next(
        (node for node in slicer.util.getNodesByClass(node_class) if node.GetAttribute(_ROLE_ATTRIBUTE) == role), None
    )


def get_or_create_node(role: str, node_class: str, name: str) -> slicer.vtkMRMLNode:
    """Return the node of `node_class` with `role`, creating it if necessary, and rename it to `name`."""
    node = find_node(role, node_class) or slicer.mrmlScene.AddNewNodeByClass(node_class)
    node.SetAttribute(_ROLE_ATTRIBUTE, role)
    node.SetName(name)
    if node.IsA("vtkMRMLDisplayableNode"):
        node.CreateDefaultDisplayNodes()
    return node


def remove_nodes_by_role(*roles: str) -> None:
    """Remove the node with each of `roles`, if it exists."""
    for role in roles:
        remove_node(find_node(role))


def create_temporary_node(node_class: str, name: str) -> slicer.vtkMRMLNode:
    """Add a node of `node_class` that is hidden from editors and not saved with the scene."""
    node = getattr(slicer, node_class)()
    node.SetName(name)
    node.SetHideFromEditors(True)
    node.SetSaveWithScene(False)
    slicer.mrmlScene.AddNode(node)
    if node.IsA("vtkMRMLSegmentationNode"):
        create_hierarchy_item(node)
    if node.IsA("vtkMRMLDisplayableNode"):
        node.CreateDefaultDisplayNodes()
        node.GetDisplayNode().SetSaveWithScene(False)
    return node


def remove_node(node: slicer.vtkMRMLNode | None) -> None:
    """Remove `node` and its display and storage nodes, which Slicer removes only if it has a main window."""
    if not node or not node.GetScene():
        return
    roles = "display", "storage"
    referenced_nodes = [
        node.GetNthNodeReference(role, n) for role in roles for n in range(node.GetNumberOfNodeReferences(role))
    ]
    slicer.mrmlScene.RemoveNode(node)
    for referenced_node in referenced_nodes:
        remove_node(referenced_node)


class ObserverGroup:
    """VTK observers that are removed together."""

    def __init__(self) -> None:
        self._tags: list[tuple[vtkObject, int]] = []

    def add(self, subject: vtkObject, events: Iterable[int], callback: Callable[[], None]) -> None:
        """Call `callback`, without arguments, whenever `subject` invokes one of `events`."""
        self._tags += [(subject, subject.AddObserver(event, lambda *_: callback())) for event in events]

    def clear(self) -> None:
        while self._tags:
            subject, tag = self._tags.pop()
            subject.RemoveObserver(tag)
