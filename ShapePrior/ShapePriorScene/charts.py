"""Table and plot nodes."""

from collections.abc import Mapping, Sequence
from typing import Any

import slicer
from vtkmodules.vtkCommonCore import vtkDoubleArray, vtkStringArray

from ShapePriorLib.arrays import Array
from ShapePriorLib.reporting.colours import SERIES_COLOURS, parse_colour

from .nodes import get_or_create_node, remove_node

type Column = Sequence[Any] | Array
type Curve = tuple[Column, Column]


def create_table(role: str, name: str, columns: Mapping[str, Column]) -> slicer.vtkMRMLTableNode:
    """Fill the table node with `role` from `columns`, which maps titles to values, and return it."""
    node = get_or_create_node(role, "vtkMRMLTableNode", name)
    with slicer.util.NodeModify(node):
        node.RemoveAllColumns()
        for title, values in columns.items():
            column = vtkStringArray() if any(isinstance(value, str) for value in values) else vtkDoubleArray()
            column.SetName(title)
            for value in values:
                column.InsertNextValue(value)
            node.GetTable().AddColumn(column)
        node.SetUseColumnTitleAsColumnHeader(True)
        node.Modified()
    return node


def show_chart(
    role: str, title: str, axes: tuple[str, str], curves: Mapping[str, Curve]
) -> slicer.vtkMRMLPlotChartNode:
    """Plot `curves`, which maps names to (x, y) values, in the chart with `role`. `axes` are the axis titles."""
    chart = get_or_create_node(role, "vtkMRMLPlotChartNode", title)
    previous_series = [chart.GetNthPlotSeriesNode(index) for index in range(chart.GetNumberOfPlotSeriesNodes())]
    chart.RemoveAllPlotSeriesNodeIDs()
    for series in filter(None, previous_series[len(curves) :]):
        remove_node(series.GetTableNode())
        remove_node(series)
    for index, (name, curve) in enumerate(curves.items()):
        table = create_table(f"{role} data {index}", f"{title}: {name}", dict(zip(axes, curve, strict=True)))
        series = get_or_create_node(f"{role} series {index}", "vtkMRMLPlotSeriesNode", name)
        series.SetAndObserveTableNodeID(table.GetID())
        series.SetPlotType(series.PlotTypeScatter)
        series.SetXColumnName(axes[0])
        series.SetYColumnName(axes[1])
        series.SetMarkerStyle(series.MarkerStyleCircle if len(curve[0]) < 20 else series.MarkerStyleNone)
        series.SetColor(parse_colour(SERIES_COLOURS[index % len(SERIES_COLOURS)]))
        chart.AddAndObservePlotSeriesNodeID(series.GetID())
    chart.SetTitle(title)
    chart.SetXAxisTitle(axes[0])
    chart.SetYAxisTitle(axes[1])
    slicer.modules.plots.logic().ShowChartInLayout(chart)
    return chart
