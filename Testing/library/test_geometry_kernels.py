"""The fast voxel routines, against the general ones of scipy and VTK."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersModeling import vtkSelectEnclosedPoints

from ShapePriorLib.geometry.components import find_cavities, label_components
from ShapePriorLib.geometry.grid import Grid, Volume
from ShapePriorLib.geometry.masks import blur_volume
from ShapePriorLib.geometry.polydata import extract_isosurface, to_polydata
from ShapePriorLib.geometry.rasterising import rasterise_surface
from ShapePriorLib.geometry.surface import Surface

deterministic = settings(max_examples=30, derandomize=True, deadline=None, database=None)
seeds, dimensions = st.integers(0, 2**16), st.sampled_from([2, 3])


def make_noise(seed, dimension, max_length=12):
    rng = np.random.default_rng(seed)
    voxels = rng.random(rng.integers(1, max_length, dimension), np.float32)
    return Volume(voxels, Grid(voxels.shape, np.zeros(dimension), np.eye(dimension)[::-1]))


@deterministic
@given(seeds, dimensions, st.sampled_from([0, 0.2, 0.5, 0.8, 1]), st.booleans())
def test_components_and_cavities_match_scipy(seed, dimension, density, fully_connected):
    mask = make_noise(seed, dimension).voxels < density
    expected, count = ndimage.label(mask, np.ones((3,) * dimension) if fully_connected else None)
    labels, counts = label_components(mask, fully_connected=fully_connected)
    assert np.array_equal(labels, expected)
    assert np.array_equal(counts, np.bincount(expected[mask], minlength=count + 1))
    assert np.array_equal(find_cavities(mask), ndimage.binary_fill_holes(mask) & ~mask)


@deterministic
@given(seeds, dimensions, st.floats(0.1, 5))
def test_blurring_matches_scipy(seed, dimension, sigma):
    volume = make_noise(seed, dimension, 70)
    expected = ndimage.gaussian_filter(volume.voxels, sigma, truncate=3)
    assert np.allclose(blur_volume(volume, sigma).voxels, expected, atol=1e-5)


@deterministic
@given(seeds, dimensions, st.floats(0.3, 4), st.sampled_from([None, 0, -1]))
def test_resampling_ignores_the_memory_layout_and_agrees_with_thresholding(seed, dimension, spacing, fill_value):
    volume = make_noise(seed, dimension, 25)
    grid = volume.grid.make_isotropic(spacing, 2)
    flipped = Volume(np.flip(np.asfortranarray(np.flip(volume.voxels))), volume.grid)
    expected = volume.resample_to(grid, fill_value).voxels
    assert np.allclose(flipped.resample_to(grid, fill_value).voxels, expected, atol=1e-5)
    is_clear = np.abs(expected - 0.4) > 1e-5
    assert np.array_equal(volume.threshold_on(grid, 0.4, fill_value)[is_clear], expected[is_clear] > 0.4)


@deterministic
@given(seeds, dimensions)
def test_rasterising_a_mesh_whose_vertices_lie_on_the_rows_of_voxels_restores_the_mask(seed, dimension):
    mask = np.pad(make_noise(seed, dimension).voxels > 0.5, 1)
    grid = Grid(mask.shape, np.zeros(dimension), np.eye(dimension)[::-1])
    surface, box = extract_isosurface(Volume(mask, grid)), (slice(2, 6),) * dimension
    assert np.array_equal(rasterise_surface(surface, grid), mask)
    assert np.array_equal(rasterise_surface(surface, grid.crop(box))[*map(slice, mask[box].shape)], mask[box])


def test_rasterising_on_an_oblique_grid_matches_vtk():
    rng = np.random.default_rng(0)
    field = np.pad(ndimage.gaussian_filter(rng.normal(size=(9, 9, 9)), 1), 1, constant_values=-1)
    surface = extract_isosurface(Volume(field, Grid(field.shape, np.zeros(3), np.eye(3)[::-1])), 0)
    grid = Grid((14, 15, 16), np.full(3, 0.3), 0.6 * np.eye(3) + rng.normal(0, 0.05, (3, 3)))
    selection = vtkSelectEnclosedPoints()
    selection.SetTolerance(1e-9)
    selection.SetSurfaceData(to_polydata(surface.points, surface.cells))
    selection.SetInputData(to_polydata(grid.compute_positions().reshape(-1, 3), np.zeros((0, 3))))
    selection.Update()
    expected = vtk_to_numpy(selection.GetOutput().GetPointData().GetArray("SelectedPoints")) > 0
    assert 0.1 < expected.mean() < 0.9
    assert np.array_equal(rasterise_surface(surface, grid).ravel(), expected)


def test_rasterising_ignores_a_wall_that_divides_the_interior():
    points = np.array([[0.5, 0.5], [3.5, 0.5], [6.5, 0.5], [6.5, 4.5], [3.5, 4.5], [0.5, 4.5]])
    cells = np.array([[0, 1], [1, 2], [2, 3], [3, 4], [4, 5], [5, 0], [1, 4]])
    actual = rasterise_surface(Surface(points, cells), Grid((6, 8), np.zeros(2), np.eye(2)[::-1]))
    assert np.array_equal(actual, np.pad(np.ones((4, 6), bool), 1))
