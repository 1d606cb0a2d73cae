"""Conversion between surfaces and VTK poly data, and from volumes to surfaces."""

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkImageData, vtkPolyData
from vtkmodules.vtkFiltersCore import vtkFlyingEdges2D, vtkFlyingEdges3D

from ..arrays import Array
from .grid import Volume
from .surface import Surface


def to_polydata(points: Array, cells: Array) -> vtkPolyData:
    """Convert `points` (N, d) and `cells` (K, 2 or 3) to lines or triangles. Points in 2D get z = 0."""
    vertices, connectivity, data = vtkPoints(), vtkCellArray(), vtkPolyData()
    vertices.SetData(numpy_to_vtk(np.pad(points.astype(float), ((0, 0), (0, 3 - points.shape[1]))), deep=True))
    connectivity.SetData(cells.shape[1], numpy_to_vtk(cells.astype(np.int64).ravel(), deep=True))
    data.SetPoints(vertices)
    (data.SetLines if cells.shape[1] == 2 else data.SetPolys)(connectivity)
    return data


def from_polydata(data: vtkPolyData, dimension: int = 3) -> Surface:
    """Return the triangles of `data` as a surface, or its line segments if `dimension` is 2."""
    if not data.GetNumberOfCells():
        return Surface(np.zeros((0, dimension)), np.zeros((0, dimension), int))
    cells = (data.GetLines() if dimension == 2 else data.GetPolys()).GetConnectivityArray()
    points = vtk_to_numpy(data.GetPoints().GetData())[:, :dimension]
    return Surface(points.astype(float), vtk_to_numpy(cells).astype(int).reshape(-1, dimension))


def extract_isosurface(volume: Volume, level: float = 0.5) -> Surface:
    """Return the outward-facing boundary of the values of `volume` above `level`. It is open at grid faces."""
    d, image = volume.grid.dimension, vtkImageData()
    image.SetDimensions(*volume.grid.shape[::-1], *[1] * (3 - d))
    image.GetPointData().SetScalars(numpy_to_vtk(np.ascontiguousarray(volume.voxels, np.float32).ravel(), deep=True))
    contour = vtkFlyingEdges2D() if d == 2 else vtkFlyingEdges3D()
    if isinstance(contour, vtkFlyingEdges3D):
        contour.ComputeNormalsOff()
    contour.SetInputData(image)
    contour.SetValue(0, level)
    contour.Update()
    mesh = from_polydata(contour.GetOutput(), d)
    is_mirrored = np.linalg.det(volume.grid.steps[::-1]) < 0
    return Surface(volume.grid.to_world(mesh.points[:, ::-1]), mesh.cells[:, ::-1] if is_mirrored else mesh.cells)
