"""Grids, surfaces and alignment, against exactly known values."""

import numpy as np
import pytest
import SimpleITK as sitk
from blobs import make_sphere
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from shapes import make_organ

from ShapePriorLib.geometry.alignment import Pose, align_shapes, fit_pose
from ShapePriorLib.geometry.components import find_cavities, label_components
from ShapePriorLib.geometry.grid import Grid, Region, Volume, compute_dice, find_bounding_box
from ShapePriorLib.geometry.masks import blur_volume, compute_signed_distance, find_truncating_faces
from ShapePriorLib.geometry.point_cloud import OrientedPointCloud
from ShapePriorLib.geometry.polydata import extract_isosurface
from ShapePriorLib.geometry.rasterising import rasterise_surface
from ShapePriorLib.geometry.reflection import reflect_grid, reflect_surface
from ShapePriorLib.geometry.remeshing import is_sphere, remesh_surface
from ShapePriorLib.geometry.surface import Surface, build_incidence_matrix, diffuse_values

deterministic = settings(max_examples=15, derandomize=True, deadline=None, database=None)
seeds = st.integers(0, 2**16)


def make_random_grid(rng, shape=(7, 8, 9), rotated=True):
    axes = Rotation.random(random_state=rng).as_matrix() if rotated else np.eye(3)[rng.permutation(3)]
    return Grid(shape, rng.normal(0, 2, 3), axes * rng.uniform(0.5, 2, (3, 1)) * rng.choice([-1, 1], (3, 1)))


def make_ball(grid, radius):
    points = grid.compute_positions()
    return Volume(radius - np.linalg.norm(points - grid.corners.mean(axis=0), axis=-1), grid)


@deterministic
@given(seeds)
def test_grid_positions_match_itk(seed):
    grid = make_random_grid(np.random.default_rng(seed))
    image = Volume(np.zeros(grid.shape, np.uint8), grid).to_image()
    np.testing.assert_allclose(grid.to_world(np.array([1, 2, 3])), image.TransformIndexToPhysicalPoint((3, 2, 1)))
    np.testing.assert_allclose(Grid.from_image(image).steps, grid.steps, atol=1e-12)


@deterministic
@given(seeds, st.booleans())
def test_resampling_to_a_finer_grid_is_linear_interpolation(seed, rotated):
    rng = np.random.default_rng(seed)
    volume = Volume(rng.random((7, 8, 9)), make_random_grid(rng, rotated=rotated))
    finer = Grid.from_bounds(volume.grid.corners, 0.45, margin=1)
    expected = volume.interpolate_at(finer.compute_positions(), fill_value=2)
    np.testing.assert_allclose(volume.resample_to(finer, fill_value=2).voxels, expected, atol=1e-4)


@deterministic
@given(seeds)
def test_reorienting_to_lps_preserves_voxel_positions(seed):
    rng = np.random.default_rng(seed)
    volume = Volume(rng.random((7, 8, 9)), make_random_grid(rng))
    reoriented, points = volume.reorient_to_lps(), volume.grid.to_world(rng.uniform(0, 6, (20, 3)))
    np.testing.assert_allclose(reoriented.interpolate_at(points), volume.interpolate_at(points), atol=1e-5)
    assert np.all(np.diagonal(reoriented.grid.steps[:, ::-1]) > 0)


@deterministic
@given(seeds)
def test_isosurface_faces_outward_for_either_handedness_and_rasterises_back(seed):
    field = make_ball(make_random_grid(np.random.default_rng(seed), (30, 30, 30)), 6.5)
    surface = extract_isosurface(field, 0)
    assert surface.size == pytest.approx(4 / 3 * np.pi * 6.5**3, rel=0.06)
    assert compute_dice(rasterise_surface(surface, field.grid), field.voxels > 0) > 0.99


def test_disc_has_the_expected_area_and_signed_distance():
    field = make_ball(Grid.from_bounds(np.array([[0.0, 0], [40, 40]]), 0.5), 12)
    assert extract_isosurface(field, 0).size == pytest.approx(np.pi * 144, rel=0.005)
    np.testing.assert_allclose(
        compute_signed_distance(Volume(field.voxels > 0, field.grid)).voxels, field.voxels, atol=0.5
    )


@pytest.mark.parametrize("count", [40, 300, 2000])
def test_remeshing_gives_a_uniform_closed_surface_of_the_same_volume(count):
    fine = extract_isosurface(blur_volume(Volume.from_image(make_organ()), 1))
    mesh = remesh_surface(fine, count)
    lengths = np.linalg.norm(np.subtract(*mesh.points[mesh.edges.T]), axis=1)
    assert len(mesh.points) == count and is_sphere(mesh)
    assert lengths.std() < 0.3 * lengths.mean()
    assert mesh.size == pytest.approx(fine.size, rel=10 / count)


def test_torus_is_not_remeshed_as_a_sphere():
    z, y, x = np.indices((20, 50, 50)) - np.array([10, 25, 25])[:, None, None, None]
    torus = Volume(5.3 - np.hypot(np.hypot(x, y) - 15, z), Grid((20, 50, 50), np.zeros(3), np.eye(3)[::-1]))
    assert remesh_surface(extract_isosurface(torus, 0), 200) is None


@deterministic
@given(seeds)
def test_fit_pose_recovers_a_similarity_and_never_reflects(seed):
    rng = np.random.default_rng(seed)
    points, pose = (
        rng.normal(size=(20, 3)),
        Pose(Rotation.random(random_state=rng).as_matrix(), 1.7, rng.normal(size=3)),
    )
    np.testing.assert_allclose(fit_pose(points, pose(points))(points), pose(points), atol=1e-9)
    np.testing.assert_allclose(pose.invert().compose_with(pose)(points), points, atol=1e-9)
    assert np.linalg.det(fit_pose(points, -points).rotation) == pytest.approx(1)


def test_alignment_removes_size_only_with_scale():
    shape = np.random.default_rng(0).normal(size=(30, 3))
    shapes = np.array([0.5 * shape + 4, shape, 2 * shape - 9])
    np.testing.assert_allclose(align_shapes(shapes), [shape - shape.mean(axis=0)] * 3, atol=1e-9)
    np.testing.assert_allclose(
        align_shapes(shapes, scale=False), shapes - shapes.mean(axis=1, keepdims=True), atol=1e-9
    )


def test_only_enclosed_background_is_a_cavity():
    mask = np.ones((5, 5), bool)
    mask[2, 2] = mask[0, 1] = False
    assert np.argwhere(find_cavities(mask)).tolist() == [[2, 2]]


def test_truncation_is_distinguished_from_a_tight_crop():
    image = make_organ()
    box = Region.from_mask(sitk.GetArrayFromImage(image)).box

    def find_faces(part):
        return find_truncating_faces(Region.from_mask(sitk.GetArrayFromImage(part)), Grid.from_image(part))

    assert find_faces(image[box[::-1]]) == []
    assert find_faces(image[:, :, :36]) == [(0, -1)]


def test_median_index_of_a_hollow_region_is_inside_it():
    region = Region.from_mask(np.abs(make_ball(Grid.from_bounds(np.array([[0.0] * 3, [20] * 3]), 1), 7).voxels) < 1)
    assert region.voxels[tuple(region.median_index)]


@pytest.mark.parametrize("dtype", [bool, np.int8, ">i2", np.float32])
def test_bounding_box_is_tight_for_any_dtype_and_strides(dtype):
    mask = np.zeros((6, 7, 8), dtype)
    assert mask[find_bounding_box(mask)].shape == mask[:0][find_bounding_box(mask[:0])].shape == (0, 0, 0)
    mask[1, 5, 2], mask[3, 2, 6] = 1, -1
    assert find_bounding_box(mask) == np.s_[1:4, 2:6, 2:7]
    assert find_bounding_box(mask.T[::-1]) == np.s_[1:6, 2:6, 1:4]


def test_region_operations_match_dense_arrays():
    first, second = np.zeros((2, 9, 9), bool)
    first[2:6, 3:8], second[4:8, 1:5] = True, True
    region, full_box = Region.from_mask(first[1:8, 2:9], np.s_[1:8, 2:9]), np.s_[0:9, 0:9]
    for box in full_box, np.s_[4:9, 0:5], np.s_[7:9, 0:2]:
        np.testing.assert_array_equal(region.to_array(box), first[box])
    difference = region.subtract_regions([Region.from_mask(second)])
    np.testing.assert_array_equal(difference.to_array(full_box), first & ~second)


def test_margins_are_in_millimetres():
    grid = Grid((11, 11), np.zeros(2), 2 * np.eye(2)[::-1])
    points = np.array([[-1.5, 10], [-0.5, 10], [2.5, 10]])
    assert grid.contains_points(points).tolist() == [False, True, True]
    assert grid.contains_points(points, 3).tolist() == [False, False, True]
    assert grid.find_enclosing_box(np.array([[2.0, 10]]), 4) == np.s_[3:8, 0:4]


def test_diagonal_neighbours_are_connected_only_if_fully_connected():
    mask = np.eye(3, dtype=bool)
    assert label_components(mask)[1].tolist() == [0, 1, 1, 1]
    assert label_components(mask, fully_connected=True)[1].tolist() == [0, 3]


def test_fit_pose_ignores_points_with_zero_weight():
    moving = np.random.default_rng(0).normal(size=(10, 3))
    fixed = np.r_[moving[:8] + 5, moving[8:] - 100]
    np.testing.assert_allclose(fit_pose(moving, fixed, np.r_[np.ones(8), 0, 0])(moving), moving + 5)


@pytest.mark.parametrize("d", [2, 3])
def test_reflection_negates_x_and_preserves_orientation_and_radius(d):
    points, cells = make_sphere(500, d)
    reflected, signs = reflect_surface(Surface(7 * points + 3, cells)), np.array([-1, 1, 1][:d])
    np.testing.assert_allclose(reflected.points, (7 * points + 3) * signs)
    assert reflected.size > 0 and reflected.equivalent_radius == pytest.approx(7, rel=0.01)
    grid = Grid.from_bounds(reflected.points, 5)
    np.testing.assert_allclose(reflect_grid(grid).compute_positions(), grid.compute_positions() * signs)


def test_diffusion_attenuates_a_fourier_mode_by_two_implicit_steps():
    points, cells = make_sphere(12, 2)
    incidence, eigenvalue = build_incidence_matrix(cells, 12), 2 - 2 * np.cos(2 * np.pi / 12)
    actual = diffuse_values(incidence.T @ incidence, 3, points)
    np.testing.assert_allclose(actual, points / (1 + 3 * eigenvalue) ** 2, atol=1e-12)


def test_matching_prefers_the_side_of_a_thin_part_with_the_same_normal():
    fixed = OrientedPointCloud(np.array([[0.0, 0], [0, 1]]), np.array([[0.0, -1], [0, 1]]), normal_weight=2)
    moving = OrientedPointCloud(np.array([[0.0, -0.5]]), np.array([[0.0, 1]]), normal_weight=2)
    observed = fixed.match_forward(moving).to_observations(moving.points, tangential_weight=0.25)
    np.testing.assert_allclose(observed.points, [[0, -0.5 + 1.5 / 1.25]])
    np.testing.assert_allclose(observed.precision, [np.diag([0.25, 1.25])])


@pytest.mark.parametrize("point_count", [1, 700, 4000])
def test_nearest_neighbours_are_found_far_from_the_origin(point_count):
    rng = np.random.default_rng(0)
    points, normals = 5000 + 100 * rng.random((point_count, 3)), rng.normal(size=(point_count, 3))
    expected = rng.integers(point_count, size=500)
    query = OrientedPointCloud(points[expected] + 0.05, normals[expected], 1)
    assert np.array_equal(OrientedPointCloud(points, normals, 1).find_nearest(query), expected)
