"""Refining and checking a mask that is cropped tightly to its voxels."""

import numpy as np
import pytest
import SimpleITK as sitk

import ShapePriorLib as sp
from ShapePriorLib.geometry.grid import Grid, compute_dice, find_bounding_box
from ShapePriorLib.pipelines.extension import EXTENDED

get_voxels = sitk.GetArrayFromImage


def crop_tightly(mask):
    return mask[find_bounding_box(get_voxels(mask))[::-1]]


def resample_like(mask, reference):
    return get_voxels(sitk.Resample(mask, reference, interpolator=sitk.sitkNearestNeighbor))


def assert_identical(actual, expected):
    np.testing.assert_array_equal(Grid.from_image(actual).corners, Grid.from_image(expected).corners)
    np.testing.assert_array_equal(get_voxels(actual), get_voxels(expected), strict=True)


@pytest.fixture(scope="module")
def uncropped(truth):
    """`truth` without its top 24 mm."""
    mask, top = sitk.Image(truth), find_bounding_box(get_voxels(truth))[0].stop
    mask[:, :, top - 8 :] = 0
    return mask


@pytest.fixture(scope="module")
def cropped(uncropped):
    return crop_tightly(uncropped)


def test_a_correct_cropped_mask_is_unchanged(any_liver, truth, scan):
    mask = crop_tightly(truth)
    for image in (None, scan):
        result = any_liver.refine(mask, image)
        assert_identical(result.mask, mask)
        assert not result.notes


def test_a_part_beyond_the_grid_is_filled_as_in_an_uncropped_mask(any_liver, truth, uncropped, cropped, scan):
    result, expected = any_liver.refine(cropped, scan), any_liver.refine(uncropped, scan)
    filled = resample_like(result.mask, truth)
    assert EXTENDED in result.notes and result.mask.GetDepth() > cropped.GetDepth() + 4
    assert compute_dice(filled > get_voxels(uncropped), get_voxels(expected.mask - uncropped) == 1) > 0.95
    assert result.volume_after_ml == pytest.approx(filled.sum() * 0.027)
    assert_identical(result.applying([]).mask, cropped)


def test_without_the_scan_the_part_is_listed_and_the_grid_grows_only_if_it_is_applied(liver, cropped):
    result = liver.refine(cropped)
    assert_identical(result.mask, cropped)
    assert result.corrections[0].kind == "add" and "superior" in result.corrections[0].place
    assert result.applying(result.corrections[:1]).mask.GetDepth() > cropped.GetDepth() + 2


def test_the_grid_grows_no_further_than_the_scan(liver, cropped, uncropped, scan):
    short_scan = scan[:, :, : find_bounding_box(get_voxels(uncropped))[0].stop]
    assert_identical(liver.refine(cropped, short_scan).mask, cropped)
    assert sp.check([cropped], liver, images=[short_scan])[0].accident == "cut off"


def test_without_the_scan_a_cropped_slab_is_cut_off(liver, cropped):
    slab = crop_tightly(cropped[:, :, cropped.GetDepth() // 2 :])
    assert sp.check([slab], liver)[0].accident == "cut off"


def test_check_reports_a_missing_part_and_not_a_short_scan(liver, cropped, scan):
    (finding,) = sp.check([cropped], liver, images=[scan])
    assert finding.flagged and "too little" in finding.reason and finding.volumes.status == "ok"


@pytest.mark.parametrize("organs", [False, True])
def test_a_batch_writes_the_larger_grid_at_the_right_position(liver, truth, cropped, scan, tmp_path, organs):
    for name, image in ("mask", cropped), ("ct", scan):
        sitk.WriteImage(image, tmp_path / f"{name}.nii")
    model = sp.load_organs("liver=1") if organs else liver
    sp.refine_files(model, tmp_path / "mask.nii", tmp_path / "out.nii", images=tmp_path / "ct.nii")
    assert compute_dice(resample_like(sitk.ReadImage(tmp_path / "out.nii"), truth), get_voxels(truth)) > 0.99
