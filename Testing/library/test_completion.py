"""Completing synthetic livers from painted slices."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from saving import make_image_like
from scipy import ndimage
from shapes import make_organ

import ShapePriorLib as sp
from ShapePriorLib.fitting.painted_planes import Plane, find_painted_planes
from ShapePriorLib.geometry.grid import Region, Volume, compute_dice
from ShapePriorLib.networks.unet import convolve_3d
from ShapePriorLib.synthetic import add_gap, generate_scan, keep_slices

get_voxels = sitk.GetArrayFromImage
ORGAN = Volume.from_image(make_organ(spacing=1))


def keep_planes(mask, planes):
    kept = np.zeros_like(mask)
    for axis, number in planes:
        np.moveaxis(kept, axis, 0)[number] = np.moveaxis(mask, axis, 0)[number]
    return kept


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.sets(st.builds(Plane, st.integers(0, 2), st.sampled_from(range(35, 60, 6))), min_size=1, max_size=5))
def test_painted_slices_are_found_in_any_mix_of_directions(planes):
    assert find_painted_planes(Region.from_mask(keep_planes(ORGAN.voxels, planes)), ORGAN.grid) == sorted(planes)


def test_a_block_and_a_slice_across_it_are_found():
    top = Region.from_mask(ORGAN.voxels).box[0].stop
    planes = [*(Plane(0, number) for number in range(50, top)), Plane(2, 42)]
    assert find_painted_planes(Region.from_mask(keep_planes(ORGAN.voxels, planes)), ORGAN.grid) == planes


def test_the_organ_is_completed_and_the_painted_slices_are_kept(completion, painted, truth):
    numbers = np.flatnonzero(get_voxels(painted).any(axis=(1, 2)))
    assert [(s.axis, s.index, s.view) for s in completion.painted] == [(2, number, "axial") for number in numbers]
    assert np.array_equal(get_voxels(completion.mask)[numbers], get_voxels(painted)[numbers])
    assert compute_dice(get_voxels(completion.mask), get_voxels(truth)) > 0.93


def test_the_interval_contains_the_volume_and_narrows_with_the_suggested_slice(liver, completion, painted, truth):
    low, high = completion.interval_ml
    assert low < get_voxels(truth).sum() * 0.027 < high
    more = make_image_like(
        truth, get_voxels(painted) | keep_planes(get_voxels(truth), [(0, completion.next_slice.index)])
    )
    cold, warm = liver.complete(more), liver.complete(more, start=completion.start)
    assert np.ptp(cold.interval_ml) < high - low and len(cold.painted) == 5
    assert not np.allclose(warm.surface.points, cold.surface.points)
    assert compute_dice(get_voxels(warm.mask), get_voxels(cold.mask)) > 0.98


def test_uncertainty_is_lower_near_painted_slices(completion):
    heights = np.array([section.centre[2] for section in completion.painted])
    distance = np.abs(completion.surface.points[:, 2, None] - heights).min(axis=1)
    assert np.median(completion.uncertainty[distance < 3]) < 0.8 * np.median(completion.uncertainty[distance > 12])


def test_the_scan_reduces_the_error(any_liver, completion, painted, truth, scan):
    with_scan = any_liver.complete(painted, scan)
    error_with, error_without = (
        1 - compute_dice(get_voxels(each.mask), get_voxels(truth)) for each in (with_scan, completion)
    )
    assert error_with < 0.7 * error_without


def test_each_prior_gives_its_own_fit_and_completes_the_organ(liver, completion, painted, truth):
    results = [completion, *(liver.complete(painted, prior=prior) for prior in ("pca", "qexp", "rbm"))]
    assert all(compute_dice(get_voxels(each.mask), get_voxels(truth)) > 0.88 for each in results)
    assert all(np.abs(a.surface.points - b.surface.points).max() > 0.1 for a, b in combinations(results[1:], 2))


def test_a_warm_start_reuses_the_roi_only_for_the_same_scan(liver, painted, truth, scan):
    liver = replace(liver, network="")
    scan, other = map(Volume.from_image, (scan, generate_scan(truth, seed=1)))
    first = liver.complete(painted, scan)
    same, changed = (liver.complete(painted, image, start=first.start) for image in (scan, other))
    assert same.start.roi is first.start.roi and changed.start.roi.scan is other
    assert compute_dice(get_voxels(same.mask), get_voxels(first.mask)) > 0.99


def test_a_vessel_excluded_from_every_slice_is_excluded_between_them(liver, truth):
    _, y, x = np.indices(get_voxels(truth).shape)
    _, *centre = ndimage.center_of_mass(get_voxels(truth))
    vessel = (np.hypot(y - centre[0], x - centre[1]) < 4) & (get_voxels(truth) > 0)
    actual = get_voxels(liver.complete(keep_slices(make_image_like(truth, get_voxels(truth) * ~vessel), 8)).mask)
    assert actual[vessel].mean() < 0.5


@pytest.mark.parametrize("contrast", [50, 100])
def test_a_dark_tumour_between_the_slices_is_still_liver(any_liver, truth, scan, contrast):
    paint, depth = keep_slices(truth, 2), ndimage.distance_transform_edt(get_voxels(truth))
    depth = np.minimum(depth, ndimage.distance_transform_edt(1 - get_voxels(paint)))
    tumour = ndimage.distance_transform_edt(depth < depth.max()) < depth.max() - 2
    actual = any_liver.complete(paint, make_image_like(truth, get_voxels(scan) - contrast * tumour))
    assert get_voxels(actual.mask)[tumour].mean() > 0.99


def test_the_cavity_of_a_resection_is_not_filled(any_liver, truth):
    resected = add_gap(truth, direction=(-1, 0, 0), relative_radius=0.45)
    cavity = ndimage.binary_erosion(get_voxels(truth) > get_voxels(resected))
    assert get_voxels(any_liver.complete(keep_slices(resected, 2), generate_scan(resected)).mask)[cavity].mean() < 0.02


def test_the_networks_convolution_agrees_with_scipy():
    rng = np.random.default_rng(0)
    state, kernel = rng.normal(size=(4, 5, 6, 2)), rng.normal(size=(27 * 2 + 1, 2))
    for actual, weights in zip(np.moveaxis(convolve_3d(state, kernel), -1, 0), kernel.T, strict=True):
        expected = ndimage.correlate(state, weights[:-1].reshape(3, 3, 3, 2), mode="constant")[..., 1] + weights[-1]
        np.testing.assert_allclose(actual, expected)


def test_a_half_painted_slice_is_reported_and_completed(liver, completion, painted, truth):
    number, half = completion.painted[2].index, get_voxels(painted)
    half[number, int(ndimage.center_of_mass(half[number])[0]) :] = 0
    actual = liver.complete(make_image_like(truth, half))
    assert [section.index for section in actual.partial] == [number] and f"slice {number}" in actual.notes[0]
    # The painted half alone has a Dice of about 0.67.
    assert compute_dice(get_voxels(actual.mask)[number], get_voxels(truth)[number]) > 0.85


def test_a_complete_organ_is_unchanged(liver, truth):
    actual = liver.complete(truth)
    assert not actual.changed and actual.next_slice is None


def test_paint_that_cannot_be_the_organ_is_refused(liver):
    with pytest.raises(sp.ShapePriorError, match="this organ"):
        liver.complete(keep_slices(make_organ(), 5))
