"""Reading surface meshes. As in Slicer, a mesh is in LPS unless its file is tagged `SPACE=RAS`."""

__lazy_modules__ = [
    "vtkmodules.vtkFiltersGeometry",
    "vtkmodules.vtkFiltersModeling",
    "vtkmodules.vtkIOGeometry",
    "vtkmodules.vtkIOLegacy",
    "vtkmodules.vtkIOXML",
]

import os
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkPolyData
from vtkmodules.vtkCommonExecutionModel import vtkPolyDataAlgorithm
from vtkmodules.vtkFiltersCore import vtkCleanPolyData, vtkTriangleFilter
from vtkmodules.vtkFiltersGeometry import vtkGeometryFilter
from vtkmodules.vtkFiltersModeling import vtkFillHolesFilter
from vtkmodules.vtkIOGeometry import vtkOBJReader, vtkSTLReader
from vtkmodules.vtkIOLegacy import vtkDataSetReader
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

from ...arrays import Array
from ...errors import ShapePriorError
from ...geometry.grid import Grid, Volume
from ...geometry.polydata import from_polydata, to_polydata
from ...geometry.rasterising import rasterise_surface
from ...geometry.surface import Surface
from ..atomic import FilePath
from ..limits import MAX_MESH_BYTES, check_limit
from ..reading import translate_read_errors
from .ply import parse_ply
from .vtk_integrity import has_valid_blocks, has_valid_counts

_VALIDATORS = {".vtk": has_valid_counts, ".vtp": has_valid_blocks}
MESH_SUFFIXES = (".vtk", ".vtp", ".stl", ".obj", ".ply")
_RASTER_VOXEL_COUNT = 8_000_000  # About 200 per axis, which is finer than any working grid.
_MAX_HOLE_FRACTION = 0.08  # Relative to the mesh's largest extent.
_HEADER_BYTES = 1024


def is_mesh(source: object) -> bool:
    """Return whether `source` is the path of a mesh file. A `.vtk` file may contain an image instead."""
    if not isinstance(source, str | os.PathLike) or Path(source).suffix.lower() not in MESH_SUFFIXES:
        return False
    try:
        return Path(source).suffix.lower() != ".vtk" or b"STRUCTURED_POINTS" not in _read_header(Path(source)).upper()
    except OSError:
        return False


def read_mesh(path: FilePath) -> Surface:
    """Return the triangles in `path`, or the line segments of a 2D contour, in LPS mm and in the file's point order."""
    data, signs = _read_polydata_and_signs(Path(path))
    surface = from_polydata(data, 3 if data.GetNumberOfPolys() or not data.GetNumberOfLines() else 2)
    if not len(surface.cells) or not np.isfinite(surface.points).all():
        raise ShapePriorError(f"{path}: holds no surface, or is damaged")
    return surface.with_points(surface.points * signs[: surface.dimension])


def read_mesh_points(path: FilePath) -> tuple[Array, bool]:
    """Return the LPS points (N, 3) in the mesh file `path`, and whether it also has triangles or line segments."""
    data, signs = _read_polydata_and_signs(Path(path))
    points = vtk_to_numpy(data.GetPoints().GetData()).astype(float) * signs
    return points, bool(data.GetNumberOfPolys() or data.GetNumberOfLines())


def read_mesh_as_labels(path: FilePath) -> sitk.Image:
    """Return the interior of the closed mesh at `path` as a label map in the same space. Small holes are filled."""
    surface = read_mesh(path)
    extent = np.ptp(surface.points, axis=0)
    if surface.dimension == 2 or extent.min() <= 1e-3 * extent.max():
        raise ShapePriorError(f"{path}: is flat, so it encloses no organ")
    surface = _close_holes(surface, _MAX_HOLE_FRACTION * extent.max())
    if _count_boundary_edges(surface):
        raise ShapePriorError(f"{path}: the surface is open or cut short, so it encloses no organ")
    spacing = float(np.cbrt(extent.prod() / _RASTER_VOXEL_COUNT))
    grid = Grid.from_bounds(surface.points, spacing, 3 * spacing)
    return Volume(rasterise_surface(surface, grid), grid).to_image()


def _read_polydata_and_signs(path: Path) -> tuple[vtkPolyData, list[int]]:
    """Return the content of `path`, and the sign of each axis that converts its points to LPS."""
    if path.suffix.lower() not in MESH_SUFFIXES:
        raise ShapePriorError(f"{path}: is not a mesh ({', '.join(MESH_SUFFIXES)})")
    with translate_read_errors(path):
        check_limit(path.stat().st_size, MAX_MESH_BYTES, "bytes", path)
        data, header = _read_polydata(path), _read_header(path)
    space = data.GetFieldData().GetAbstractArray("SPACE")
    is_ras = b"SPACE=RAS" in header or (space and space.GetVariantValue(0).ToString() == "RAS")
    return data, [-1, -1, 1] if is_ras else [1, 1, 1]


def _read_header(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(_HEADER_BYTES)


def _read_polydata(path: Path) -> vtkPolyData:
    damaged_error, suffix = ShapePriorError(f"{path}: holds no surface, or is damaged"), path.suffix.lower()
    if suffix == ".ply":
        try:
            surface = parse_ply(path.read_bytes())
        except (LookupError, OverflowError, TypeError, ValueError) as error:
            raise damaged_error from error
        return to_polydata(surface.points, surface.cells)
    if suffix in _VALIDATORS and not _VALIDATORS[suffix](path.read_bytes()):
        raise damaged_error
    reader_types: dict[str, Any] = {
        ".vtk": vtkDataSetReader,
        ".vtp": vtkXMLPolyDataReader,
        ".stl": vtkSTLReader,
        ".obj": vtkOBJReader,
    }
    reader, errors = reader_types[suffix](), []
    for source in (reader, reader.GetExecutive()):
        source.AddObserver("ErrorEvent", lambda *_: errors.append(True))  # VTK prints errors instead of raising.
    reader.SetFileName(str(path))
    reader.Update()
    data = reader.GetOutputDataObject(0)
    if errors or data is None or not data.GetNumberOfPoints() or not _has_valid_indices(data):
        raise damaged_error
    if not isinstance(data, vtkPolyData):
        data = _apply_filter(vtkGeometryFilter(), data)
    if data.GetNumberOfCells() == data.GetNumberOfVerts():  # A point cloud, which the filter would empty.
        return data
    triangles = vtkTriangleFilter()
    triangles.PassVertsOff()
    return _apply_filter(triangles, data)


def _apply_filter(algorithm: vtkPolyDataAlgorithm, data: vtkPolyData) -> vtkPolyData:
    algorithm.SetInputData(data)
    algorithm.Update()
    return algorithm.GetOutput()


def _has_valid_indices(data: vtkPolyData) -> bool:
    """Return whether all point indices are in range. VTK's filters crash if they are not."""
    cell_arrays = (data.GetPolys(), data.GetStrips(), data.GetLines()) if isinstance(data, vtkPolyData) else ()
    ranges = [cells.GetConnectivityArray().GetRange() for cells in cell_arrays if cells.GetNumberOfCells()]
    in_range = all(low >= 0 and high < data.GetNumberOfPoints() for low, high in ranges)
    return in_range and all(cells.IsValid() for cells in cell_arrays)


def _close_holes(surface: Surface, max_hole_mm: float) -> Surface:
    """Merge coincident points, which files duplicate where a normal or colour changes, and fill small holes."""
    merger, filler = vtkCleanPolyData(), vtkFillHolesFilter()
    merger.ConvertPolysToLinesOff()
    filler.SetHoleSize(max_hole_mm)
    merged = _apply_filter(merger, to_polydata(surface.points, surface.cells))
    return from_polydata(_apply_filter(filler, merged) if _count_boundary_edges(from_polydata(merged)) else merged)


def _count_boundary_edges(surface: Surface) -> int:
    edges = np.sort(np.c_[surface.cells.ravel(), np.roll(surface.cells, 1, axis=1).ravel()], axis=1)
    return int(np.count_nonzero(np.unique(edges @ [len(surface.points), 1], return_counts=True)[1] == 1))
