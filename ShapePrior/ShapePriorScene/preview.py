"""The preview of an edit in the slice views and in 3D."""

from collections.abc import Iterator
from itertools import product

import slicer

from ShapePriorLib.geometry.surface import Surface

from .editing import Edit
from .i18n import _
from .meshes import DEFAULT_COLOUR, Colour, create_polydata
from .model_display import DEVIATION_ROLE
from .nodes import create_temporary_node, remove_node, remove_nodes_by_role
from .reference_geometry import LABELMAP

# These are distinguishable with all common colour vision deficiencies.
CORRECTION_COLOURS = {"add": (0.1, 0.6, 1.0), "remove": (1.0, 0.45, 0.0), "move": (0.95, 0.9, 0.25)}
TRANSLUCENT_OPACITY = 0.25


class Preview:
    """Displays selected corrections as solid, and the others as outlined or translucent.

    It uses only temporary nodes, so a scene saved during a preview contains none of it.
    """

    def __init__(self) -> None:
        self.node: slicer.vtkMRMLSegmentationNode | None = None
        self._models: list[slicer.vtkMRMLModelNode] = []

    def show(self, edit: Edit) -> None:
        """Replace the preview with the corrections of `edit`."""
        self.hide()
        if not edit.proposal.corrections:
            return
        remove_nodes_by_role(DEVIATION_ROLE)  # The deviation surface would occlude the corrections.
        self.node, self._models = _create_segmentation(edit), list(_create_models(edit))
        for node in self.node, *self._models:
            node.SetAndObserveTransformNodeID(edit.target.node.GetTransformNodeID())

    def hide(self) -> None:
        """Remove the preview's nodes from the scene."""
        for node in self.node, *self._models:
            remove_node(node)
        self.node, self._models = None, []


def _create_segmentation(edit: Edit) -> slicer.vtkMRMLSegmentationNode:
    node = create_temporary_node("vtkMRMLSegmentationNode", _("Shape prior preview"))
    display = node.GetDisplayNode()
    display.SetOpacity2DFill(0.6)
    display.SetSliceIntersectionThickness(2)
    for kind, applied in product(CORRECTION_COLOURS, (True, False)):
        region = edit.proposal.merge_regions(kind, applied=applied)
        if region.voxels.size:
            segment_id, segment = kind if applied else f"unticked {kind}", slicer.vtkSegment()
            segment.SetName(segment_id)
            segment.SetColor(CORRECTION_COLOURS[kind])
            segment.AddRepresentation(LABELMAP, edit.geometry.create_labelmap(region))
            node.GetSegmentation().AddSegment(segment, segment_id)
            display.SetSegmentVisibility2DFill(segment_id, applied)
    return node


def _create_models(edit: Edit) -> Iterator[slicer.vtkMRMLModelNode]:
    """Yield the corrections' surfaces, and the fitted organ unless the segmentation has a closed surface."""
    proposal = edit.proposal
    if not edit.target.node.GetSegmentation().ContainsRepresentation("Closed surface"):
        yield _create_model(edit, proposal.surface, DEFAULT_COLOUR, TRANSLUCENT_OPACITY)
    for kind, applied in product(CORRECTION_COLOURS, (True, False)):
        if envelope := proposal.build_envelope(kind, applied=applied):
            yield _create_model(edit, envelope, CORRECTION_COLOURS[kind], 1 if applied else TRANSLUCENT_OPACITY)


def _create_model(edit: Edit, surface: Surface, colour: Colour, opacity: float) -> slicer.vtkMRMLModelNode:
    node = create_temporary_node("vtkMRMLModelNode", _("Shape prior preview"))
    node.SetAndObservePolyData(create_polydata(edit.geometry.space.to_local(surface.points), surface.cells))
    node.SetSelectable(False)
    node.GetDisplayNode().SetColor(colour)
    node.GetDisplayNode().SetOpacity(opacity)
    return node
