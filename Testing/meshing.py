"""Writing test meshes with VTK's own writers."""

from vtkmodules.vtkIOGeometry import vtkOBJWriter, vtkSTLWriter
from vtkmodules.vtkIOLegacy import vtkPolyDataWriter
from vtkmodules.vtkIOPLY import vtkPLYWriter
from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

from ShapePriorLib.geometry.polydata import to_polydata

WRITERS = {"vtk": vtkPolyDataWriter, "vtp": vtkXMLPolyDataWriter, "stl": vtkSTLWriter}
WRITERS |= {"ply": vtkPLYWriter, "obj": vtkOBJWriter}


def save_mesh(surface, path, *settings):
    """Write `surface` to `path`, after calling the writer methods named in `settings`, and return `path`."""
    writer = WRITERS[path.suffix[1:]]()
    for setting in settings:
        getattr(writer, setting)()
    writer.SetInputData(to_polydata(surface.points, surface.cells))
    writer.SetFileName(str(path))
    writer.Write()
    return path
