"""Slicer's readers and writers agree with the library's on surface coordinates."""

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from saving import save_image
from scene_helpers import load_volume
from shapes import make_organ
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonMath import vtkMatrix4x4

import ShapePriorLib as sp
from ShapePriorLib.geometry.grid import Grid, compute_dice
from ShapePriorLib.geometry.polydata import from_polydata, to_polydata
from ShapePriorLib.geometry.rasterising import rasterise_surface
from ShapePriorLib.io.meshes.files import read_mesh


def load_node(node_class, storage, path):
    node, reader = (slicer.mrmlScene.AddNewNodeByClass(name) for name in (node_class, storage))
    reader.SetFileName(str(path))
    assert reader.ReadData(node)
    return node


def test_exported_surface_overlaps_its_mask(tmp_path):
    for seed in range(3):
        mask = make_organ(seed, spacing=2.5)
        mask.SetOrigin((30, -80 * seed, 200))
        mask.SetDirection((-1 if seed == 2 else 1, 0, 0, 0, 1, 0, 0, 0, 1))
        save_image(mask, tmp_path / f"in/{seed}.nii.gz")
    sp.export_cases(sp.correspond(sp.mirror(tmp_path / "in", names="2"), points=200), tmp_path)
    for seed in range(3):
        volume, matrix = load_volume(sitk.ReadImage(tmp_path / f"in/{seed}.nii.gz")), vtkMatrix4x4()
        volume.GetIJKToRASMatrix(matrix)
        to_ras, data = np.reshape(matrix.GetData(), (4, 4)), volume.GetImageData()
        grid = Grid(data.GetDimensions()[::-1], to_ras[:3, 3], to_ras[:3, :3].T[::-1])
        node = load_node("vtkMRMLModelNode", "vtkMRMLModelStorageNode", tmp_path / f"surfaces/{seed}.vtp")
        inside = rasterise_surface(from_polydata(node.GetPolyData()), grid)
        assert compute_dice(inside.ravel(), vtk_to_numpy(data.GetPointData().GetScalars())) > 0.95


def test_slicer_reads_exported_markups(cohort, tmp_path):
    sp.export_cases(cohort, tmp_path)
    node = load_node(
        "vtkMRMLMarkupsFiducialNode", "vtkMRMLMarkupsJsonStorageNode", tmp_path / "markups/case 1.mrk.json"
    )
    points = [node.GetNthControlPointPosition(n) for n in range(node.GetNumberOfControlPoints())]
    assert np.allclose(np.array(points) * [-1, -1, 1], cohort.points[0], atol=1e-5)


@pytest.mark.parametrize("system", ["LPS", "RAS"])
@pytest.mark.parametrize("suffix", ["vtk", "vtp", "stl", "ply", "obj"])
def test_mesh_saved_by_slicer_keeps_its_position(cohort, tmp_path, suffix, system):
    surface, path = cohort.surface(0), tmp_path / f"case.{suffix}"
    node, writer = (
        slicer.mrmlScene.AddNewNodeByClass(f"vtkMRMLModel{node_class}Node") for node_class in ("", "Storage")
    )
    node.SetAndObservePolyData(to_polydata(surface.points * [-1, -1, 1], surface.cells))
    writer.SetCoordinateSystem(writer.GetCoordinateSystemFromString(system))
    writer.SetFileName(str(path))
    assert writer.WriteData(node)
    read = read_mesh(path).points
    assert np.allclose(
        [read.min(axis=0), read.max(axis=0)], [surface.points.min(axis=0), surface.points.max(axis=0)], atol=0.01
    )
