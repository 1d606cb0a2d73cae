"""Segmenting, refining and completing synthetic CTs with the bundled liver's network."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from saving import make_image_like
from scipy import ndimage

import ShapePriorLib as sp
from ShapePriorLib.geometry.grid import Grid, Volume, compute_dice
from ShapePriorLib.geometry.morphology import dilate_voxels
from ShapePriorLib.networks.ct_detail import CtDetail
from ShapePriorLib.networks.ct_input import CtWindow
from ShapePriorLib.synthetic import add_gap, generate_scan, keep_slices

get_voxels = sitk.GetArrayFromImage


def compute_image_dice(first, second):
    return compute_dice(get_voxels(first), get_voxels(second))


@pytest.fixture(scope="module")
def found(liver, scan):
    return liver.segment(scan)


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(st.tuples(*[st.integers(1, 6)] * 3), st.integers(0, 99), st.integers(1, 2))
def test_dilation_equals_the_maximum_filter(shape, seed, radius):
    values = np.random.default_rng(seed).normal(size=shape)
    assert np.array_equal(dilate_voxels(values, radius), ndimage.maximum_filter(values, 2 * radius + 1, mode="nearest"))


def test_sharpening_restores_a_fissure_that_is_narrower_than_the_networks_voxels():
    grid = Grid((48, 48, 48), np.zeros(3), np.eye(3)[::-1])
    organ = np.ones(grid.shape, bool)
    organ[..., 22:25] = False
    scan = Volume(np.where(organ, 100.0, -100.0), grid)
    window = CtWindow.from_scan(scan, grid.corners, 3)
    blurred = Volume(organ, grid).resample_to(window.grid, None)
    sharpened = CtDetail.from_scan(scan, window).sharpen_field(blurred.voxels, (slice(0, 16),) * 3)
    assert blurred.threshold_on(grid, 0.5, None)[~organ].mean() > 0.3
    assert np.array_equal(sharpened.threshold_on(grid, 0.5, None), organ)


def test_the_liver_is_found_with_an_interval_that_holds_its_volume(found, truth):
    assert compute_image_dice(found.mask, truth) > 0.96
    assert found.interval_ml[0] < get_voxels(truth).sum() * 0.027 < found.interval_ml[1] < 1.25 * found.interval_ml[0]


def test_the_axis_order_of_the_file_does_not_change_the_result(liver, scan, found):
    actual = liver.segment(sitk.DICOMOrient(scan, "ASR")).mask
    assert compute_image_dice(sitk.DICOMOrient(actual, "LPS"), found.mask) > 0.9995


def test_the_liver_is_found_in_a_long_scan(liver, scan, truth):
    long_scan, long_truth = (sitk.ZeroFluxNeumannPad(image, [0, 0, 200], [0, 0, 100]) for image in (scan, truth))
    assert compute_image_dice(liver.segment(long_scan).mask, long_truth) > 0.96


def test_a_scan_without_a_liver_is_refused(liver, scan):
    with pytest.raises(sp.ShapePriorError, match="was not found"):
        liver.segment(sitk.ZeroFluxNeumannPad(scan[:, :, :8], [0, 0, 60], [0, 0, 0]))


def test_a_mirrored_scan_is_refused(liver, scan):
    with pytest.raises(sp.ShapePriorError, match="orientation"):
        liver.segment(make_image_like(scan, get_voxels(scan)[:, :, ::-1]))


def test_a_scan_that_is_not_in_hounsfield_units_is_refused(liver, scan):
    with pytest.raises(sp.ShapePriorError, match="not a CT in Hounsfield units"):
        liver.segment(scan + 1100)


def test_clicks_change_the_segmentation_only_near_them(liver, scan, found):
    organ, grid = get_voxels(found.mask) > 0, Grid.from_image(scan)
    inside, outside = (np.argwhere(ndimage.distance_transform_edt(side) == 2)[900] for side in (~organ, organ))
    clicked = liver.segment(scan, inside=[grid.to_world(inside)], outside=[grid.to_world(outside)], start=found.start)
    actual = get_voxels(clicked.mask) > 0
    assert actual[*inside] and not actual[*outside] and compute_dice(actual, organ) > 0.98


def test_a_warm_start_is_reused_only_for_the_same_scan(liver, scan, truth, found):
    assert liver.segment(sitk.Image(scan), start=found.start).start.located is found.start.located
    assert liver.segment(generate_scan(truth, seed=1), start=found.start).start.located is not found.start.located


def test_a_warm_start_is_reused_only_for_the_same_paint(liver, scan, truth, found):
    first = liver.complete(keep_slices(truth, 3), scan, start=found.start)
    same, changed = (liver.complete(keep_slices(truth, count), scan, start=first.start) for count in (3, 4))
    assert same.start.cache is first.start.cache and np.array_equal(get_voxels(same.mask), get_voxels(first.mask))
    assert len(changed.painted) == 4


def test_an_error_over_the_whole_surface_is_one_correction_of_each_kind(liver, scan, truth, found):
    depth = ndimage.distance_transform_edt(get_voxels(truth)) - ndimage.distance_transform_edt(1 - get_voxels(truth))
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=depth.shape), (0, 4, 4))
    jagged = make_image_like(truth, (depth > 1.3 * noise / noise.std()).astype(np.uint8))
    result = liver.refine(jagged, scan, start=found.start)
    assert 1 - compute_image_dice(result.mask, truth) < 0.5 * (1 - compute_image_dice(jagged, truth))
    largest = result.corrections[:2]
    assert {c.kind for c in largest} == {"add", "remove"}
    assert sum(c.volume_ml for c in largest) > 0.9 * sum(c.volume_ml for c in result.corrections)


def test_correcting_a_gap_changes_no_voxel_far_from_it(liver, scan, truth, found):
    damaged = get_voxels(add_gap(truth))
    changed = get_voxels(liver.refine(make_image_like(truth, damaged), scan, start=found.start).mask) != damaged
    assert changed.any() and ndimage.distance_transform_edt(damaged == get_voxels(truth))[changed].max() < 7


def test_a_correct_mask_is_not_moved_to_a_shifted_scan(liver, scan, truth):
    volume = Volume.from_image(scan)
    result = liver.refine(truth, replace(volume, grid=replace(volume.grid, origin=volume.grid.origin + np.r_[8, 0, 5])))
    assert not result.changed and "was not used" in result.notes[-1]


def test_a_planned_remnant_is_not_grown_into_the_whole_liver(liver, scan, truth, found):
    remnant = get_voxels(truth)
    remnant[..., : round(ndimage.center_of_mass(remnant)[2])] = 0
    result = liver.refine(make_image_like(truth, remnant), scan, start=found.start)
    assert not result.changed and result.corrections[0].likely


def test_slices_of_the_spleen_are_refused(liver, scan, truth):
    values = ndimage.median_filter(get_voxels(scan), 3)
    labels, _ = ndimage.label(ndimage.binary_opening((abs(values - 125) < 12) & (get_voxels(truth) == 0), iterations=2))
    spleen = make_image_like(truth, (labels == 1 + np.bincount(labels.ravel())[1:].argmax()).astype(np.uint8))
    with pytest.raises(sp.ShapePriorError, match="lies in the organ that the scan shows"):
        liver.complete(keep_slices(spleen, 4), scan)


def test_an_enclosed_lesion_as_dark_as_fat_is_part_of_the_liver(liver, scan, truth):
    depth = ndimage.distance_transform_edt(get_voxels(truth))
    lesion = ndimage.distance_transform_edt(depth < depth.max()) < depth.max() - 5
    scan = make_image_like(scan, get_voxels(scan) - 200 * lesion)
    found = liver.segment(scan)
    assert get_voxels(found.mask)[lesion].all()
    for voxels in get_voxels(truth), get_voxels(truth) * ~lesion:  # Either could be what a rater meant.
        assert not liver.refine(make_image_like(truth, voxels), scan, start=found.start).changed


def test_a_raters_habit_continues_beside_a_painted_slice(liver, scan, truth, found):
    paint = get_voxels(keep_slices(truth, 3))
    narrow = ndimage.binary_erosion(paint, np.ones((1, 3, 3))).astype(np.uint8)
    beside = np.flatnonzero(paint.any(axis=(1, 2))) + 1
    exact, actual = (
        get_voxels(liver.complete(make_image_like(truth, voxels), scan, start=found.start).mask)[beside].sum()
        for voxels in (paint, narrow)
    )
    assert exact - actual > 0.6 * (paint.sum() - narrow.sum())


def test_completion_does_not_enter_a_cavity_of_fluid(liver, scan, truth):
    resected = add_gap(truth, direction=(-1, 0, 0), relative_radius=0.4)
    cavity = get_voxels(truth) > get_voxels(resected)
    result = liver.complete(keep_slices(resected, 2), make_image_like(scan, get_voxels(scan) - 100 * cavity))
    assert get_voxels(result.mask)[ndimage.binary_erosion(cavity)].mean() < 0.05


@pytest.mark.parametrize("has_cavity", [False, True])
def test_the_scan_decides_whether_one_ring_among_filled_slices_is_an_outline(liver, scan, truth, has_cavity):
    organ = get_voxels(truth) > 0
    *filled, ring = np.quantile(np.flatnonzero(organ.any(axis=(1, 2))), [0.2, 0.45, 0.85]).astype(int)
    interior = organ & ndimage.binary_erosion(organ[ring], iterations=2)
    interior[: ring - 4] = False
    paint = np.zeros(organ.shape, np.uint8)
    paint[[*filled, ring]] = (organ & ~interior)[[*filled, ring]]
    scan = make_image_like(scan, get_voxels(scan) - 100 * has_cavity * interior)
    actual = get_voxels(liver.complete(make_image_like(truth, paint), scan).mask)
    assert actual[ndimage.binary_erosion(interior)].mean() == pytest.approx(0 if has_cavity else 1, abs=0.25)


@pytest.mark.parametrize("extent", [(1, 1, 1), (1, 1, 12), (6, 6, 6)])
def test_a_dab_of_paint_gives_the_whole_liver(liver, scan, truth, found, extent):
    paint, corner = np.zeros_like(get_voxels(truth)), np.round(ndimage.center_of_mass(get_voxels(truth))).astype(int)
    paint[tuple(map(slice, corner, corner + extent))] = 1
    result = liver.complete(make_image_like(truth, paint), scan, start=found.start)
    assert compute_image_dice(result.mask, truth) > 0.96


def test_completion_continues_beyond_a_scan_that_is_shorter_than_the_label_map(liver, scan, truth):
    occupied = np.flatnonzero(get_voxels(truth).any(axis=(1, 2)))
    result = liver.complete(keep_slices(truth, 5), scan[:, :, : int(np.quantile(occupied, 0.75))])
    assert compute_image_dice(result.mask, truth) > 0.93
