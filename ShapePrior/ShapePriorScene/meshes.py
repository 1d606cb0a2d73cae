"""Display of surfaces, edges and points as model nodes. Positions are RAS millimetres."""

import numpy as np
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import vtkDataArray
from vtkmodules.vtkCommonDataModel import vtkPolyData
from vtkmodules.vtkCommonExecutionModel import vtkPolyDataAlgorithm
from vtkmodules.vtkFiltersCore import vtkAssignAttribute, vtkContourFilter, vtkGlyph3D
from vtkmodules.vtkFiltersSources import vtkConeSource, vtkSphereSource

from ShapePriorLib.arrays import Array
from ShapePriorLib.geometry.polydata import to_polydata
from ShapePriorLib.geometry.surface import Surface
from ShapePriorLib.reporting.colours import NEUTRAL_COLOUR, ColourScale, parse_colour
from ShapePriorLib.reporting.drawing import AMBIENT_LIGHT

from .colours import apply_colour_scale, remove_legend
from .nodes import get_or_create_node

type Colour = tuple[float, float, float]
DEFAULT_COLOUR: Colour = tuple(parse_colour(NEUTRAL_COLOUR))


def create_polydata(points: Array, cells: Array) -> vtkPolyData:
    """Return polydata for `points` (N, 3) and `cells`: triangles (K, 3) with point normals, or lines (K, 2)."""
    data = to_polydata(points, cells)
    if cells.shape[1] == 3:
        data.GetPointData().SetNormals(_create_vtk_array("Normals", Surface(points, cells).normals))
    return data


def create_ribbons(corners: Array, normals: Array) -> vtkPolyData:
    """Return polydata for the quadrilaterals `corners` (E, 4, 3), which are lit as if they had `normals` (E, 4, 3)."""
    data = to_polydata(corners.reshape(-1, 3), np.arange(4 * len(corners)).reshape(-1, 4))
    data.GetPointData().SetNormals(_create_vtk_array("Normals", normals.reshape(-1, 3)))
    return data


def create_outline(points: Array, cells: Array, is_inside: Array) -> vtkPolyData:
    """Return the boundary of the region `is_inside` (N,) on the mesh of `points` (N, 3) and `cells` (K, 3)."""
    data, contour = to_polydata(points, cells), vtkContourFilter()
    data.GetPointData().SetScalars(_create_vtk_array("Inside", is_inside.astype(float)))
    contour.SetInputData(data)
    contour.SetValue(0, 0.5)
    contour.Update()
    return contour.GetOutput()


def create_sphere_glyphs(points: Array, radius: float) -> vtkPolyData:
    """Return a sphere of `radius` mm at each of `points` (N, 3)."""
    sphere = vtkSphereSource()
    sphere.SetRadius(radius)
    return _create_glyphs(to_polydata(points, np.zeros((0, 2))), sphere)


def create_arrow_glyphs(points: Array, edges: Array, title: str, values: Array) -> vtkPolyData:
    """Return a cone on each of `edges` (E, 2), directed at its second end.

    `edges` indexes `points` (N, 3). The cones carry `values` (E,) in an array called `title`.
    """
    vectors = points[edges[:, 1]] - points[edges[:, 0]]
    data, cone = to_polydata(points[edges[:, 0]] + 0.6 * vectors, np.zeros((0, 2))), vtkConeSource()
    data.GetPointData().SetVectors(_create_vtk_array("Direction", vectors))
    data.GetPointData().AddArray(_create_vtk_array(title, values))
    cone.SetHeight(0.55 * np.median(np.linalg.norm(vectors, axis=1)))
    cone.SetRadius(cone.GetHeight() / 2.3)
    return _create_glyphs(data, cone)


def show_solid_mesh(
    role: str, name: str, data: vtkPolyData, colour: Colour = DEFAULT_COLOUR
) -> slicer.vtkMRMLModelNode:
    """Display `data` in one RGB `colour`, in the model node with `role`, and return that node."""
    node = _show_mesh(role, name, data, colour)
    remove_legend(node)
    return node


def show_scalar_mesh(
    role: str, name: str, data: vtkPolyData, values: Array | None, scale: ColourScale, *, per_cell: bool = False
) -> slicer.vtkMRMLModelNode:
    """Display `data` coloured by `values`, in the model node with `role`, and return that node.

    `values` is (N,), or (K,) if `per_cell`, and NaN is shown as `scale.low`. If it is None, `data` must contain an
    array called `scale.title`.
    """
    if values is not None:
        array = _create_vtk_array(scale.title, np.nan_to_num(values, nan=scale.low))
        (data.GetCellData() if per_cell else data.GetPointData()).AddArray(array)
    node = _show_mesh(role, name, data)
    apply_colour_scale(node, scale, vtkAssignAttribute.CELL_DATA if per_cell else vtkAssignAttribute.POINT_DATA)
    return node


def show_rgb_mesh(role: str, name: str, data: vtkPolyData, colours: Array) -> slicer.vtkMRMLModelNode:
    """Display `data` with RGB `colours` (N, 3) in [0, 1], in the model node with `role`, and return that node."""
    data.GetPointData().AddArray(_create_vtk_array("Colour", (255 * colours).astype(np.uint8)))
    node = show_solid_mesh(role, name, data)
    node.GetDisplayNode().SetActiveScalar("Colour", vtkAssignAttribute.POINT_DATA)
    node.GetDisplayNode().SetScalarRangeFlag(slicer.vtkMRMLDisplayNode.UseDirectMapping)
    node.GetDisplayNode().SetScalarVisibility(True)
    return node


def _show_mesh(role: str, name: str, data: vtkPolyData, colour: Colour = DEFAULT_COLOUR) -> slicer.vtkMRMLModelNode:
    node = get_or_create_node(role, "vtkMRMLModelNode", name)
    display = node.GetDisplayNode()
    display.SetScalarVisibility(False)
    node.SetAndObservePolyData(data)
    with slicer.util.NodeModify(display):
        display.SetColor(colour)
        display.SetOpacity(1)
        display.SetAmbient(AMBIENT_LIGHT)
        display.SetDiffuse(1 - AMBIENT_LIGHT)
        display.SetLineWidth(3)
        display.SetLighting(data.GetNumberOfLines() == 0)
        display.SetVisibility(True)
    return node


def _create_vtk_array(name: str, values: Array) -> vtkDataArray:
    array = numpy_to_vtk(np.ascontiguousarray(values), deep=True)
    array.SetName(name)
    return array


def _create_glyphs(positions: vtkPolyData, source: vtkPolyDataAlgorithm) -> vtkPolyData:
    glyphs = vtkGlyph3D()
    glyphs.SetInputData(positions)
    glyphs.SetSourceConnection(source.GetOutputPort())
    glyphs.ScalingOff()
    glyphs.Update()
    return glyphs.GetOutput()
