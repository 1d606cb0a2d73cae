"""Colour scales on model nodes, and their legends."""

import slicer

from ShapePriorLib.reporting.colours import COLOUR_TABLE_SIZE, ColourScale, count_decimals

from .nodes import get_or_create_node, remove_node


def apply_colour_scale(node: slicer.vtkMRMLModelNode, scale: ColourScale, association: int) -> None:
    """Colour `node` by its array called `scale.title`. `association` is VTK's point or cell data constant."""
    display = node.GetDisplayNode()
    display.SetActiveScalar(scale.title, association)
    display.SetAndObserveColorNodeID(_get_colour_node(scale).GetID())
    display.SetScalarRangeFlag(slicer.vtkMRMLDisplayNode.UseManualScalarRange)
    display.SetScalarRange(scale.low, scale.high)
    display.SetScalarVisibility(True)
    _add_legend(node, scale)


def remove_legend(node: slicer.vtkMRMLModelNode) -> None:
    """Remove the colour legend of `node`, if it has one."""
    remove_node(slicer.vtkSlicerColorLogic.GetColorLegendDisplayNode(node))


def _add_legend(node: slicer.vtkMRMLModelNode, scale: ColourScale) -> None:
    legend = slicer.vtkSlicerColorLogic.AddDefaultColorLegendDisplayNode(node)
    with slicer.util.NodeModify(legend):
        legend.SetTitleText(scale.title)
        legend.SetLabelFormat(f"%.{count_decimals(scale.ticks)}f")
        legend.SetNumberOfLabels(len(scale.ticks))
        # The camera is fitted to the view's height, so the bottom is clear of the shape at any aspect ratio.
        legend.SetOrientation(legend.Horizontal)
        legend.SetPosition(0.5, 0.01)
        legend.SetSize(0.09, 0.6)  # The font size follows the thickness.
        for text in legend.GetTitleTextProperty(), legend.GetLabelTextProperty():
            text.SetFontFamilyToArial()
            text.SetBold(True)
        legend.SetViewNodeIDs([view.GetID() for view in slicer.util.getNodesByClass("vtkMRMLViewNode")])
        legend.SetVisibility(True)


def _get_colour_node(scale: ColourScale) -> slicer.vtkMRMLColorTableNode:
    node = get_or_create_node(f"colours {scale.stops[-1]}", "vtkMRMLColorTableNode", "ShapePrior colours")
    if node.GetNumberOfColors() != COLOUR_TABLE_SIZE:
        with slicer.util.NodeModify(node):
            node.SetTypeToUser()
            node.SetNumberOfColors(COLOUR_TABLE_SIZE)
            for index, colour in enumerate(scale.table):
                node.SetColor(index, str(index), *colour, 1.0)
    return node
