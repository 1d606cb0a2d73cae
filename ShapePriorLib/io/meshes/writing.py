"""Writing surfaces as files that Slicer and ParaView open at the correct position."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import vtkStringArray
from vtkmodules.vtkCommonDataModel import vtkDataSetAttributes
from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

from ...arrays import Array
from ...errors import ShapePriorError
from ...geometry.polydata import to_polydata
from ..atomic import FilePath, write_atomically


def write_mesh(
    path: FilePath,
    points: Array,
    cells: Array,
    *,
    point_data: Mapping[str, Array] | None = None,
    cell_data: Mapping[str, Array] | None = None,
) -> None:
    """Write `points` (N, d), in LPS millimetres, and their triangles or lines `cells` (K, 3 or 2) to a `.vtp`.

    `point_data` and `cell_data` map names to arrays of length N and K. The first of each is the active scalar.
    """
    if Path(path).suffix.lower() != ".vtp":
        raise ShapePriorError(f"{path}: end the name in .vtp")
    mesh, space, writer = to_polydata(points, cells), vtkStringArray(), vtkXMLPolyDataWriter()
    _attach_arrays(mesh.GetPointData(), point_data or {})
    _attach_arrays(mesh.GetCellData(), cell_data or {})
    space.SetName("SPACE")  # Slicer's tag for the coordinate system
    space.InsertNextValue("LPS")
    mesh.GetFieldData().AddArray(space)
    writer.SetInputData(mesh)
    writer.SetDataModeToBinary()
    writer.WriteToOutputStringOn()  # VTK's own file output only logs a full disk.
    writer.Write()
    with write_atomically(path) as staged:
        staged.write_text(writer.GetOutputString(), encoding="utf-8")


def _attach_arrays(data: vtkDataSetAttributes, values: Mapping[str, Array]) -> None:
    for name, array in values.items():
        column = numpy_to_vtk(np.ascontiguousarray(array, np.float32), deep=True)
        column.SetName(name)
        data.AddArray(column)
    if values:
        data.SetActiveScalars(next(iter(values)))
