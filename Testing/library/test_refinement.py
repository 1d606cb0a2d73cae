"""Refining synthetic livers with the bundled model."""

import pickle
from itertools import combinations

import numpy as np
import pytest
import SimpleITK as sitk
from saving import make_image_like
from scipy import ndimage
from shapes import make_organ

import ShapePriorLib as sp
from ShapePriorLib.fitting.refusal import RefusalError
from ShapePriorLib.geometry.grid import Volume, compute_dice
from ShapePriorLib.geometry.rasterising import rasterise_surface
from ShapePriorLib.results.summary import CORRECTION_FIELDS, ResultSummary
from ShapePriorLib.synthetic import add_gap, add_leak, generate_mask, generate_scan

get_voxels = sitk.GetArrayFromImage


def compute_dice_error(mask, truth):
    return 1 - compute_dice(get_voxels(mask), get_voxels(truth))


@pytest.fixture(scope="module")
def damaged(truth):
    return add_gap(add_leak(truth))


@pytest.fixture(scope="module")
def result(liver, damaged):
    return liver.refine(damaged, accept="likely")


def test_a_correct_segment_is_unchanged(any_liver, truth, scan):
    for image in (None, scan):
        unchanged = any_liver.refine(truth, image, accept="likely")
        assert not unchanged.changed and np.array_equal(get_voxels(unchanged.mask), get_voxels(truth))


def test_a_leak_and_a_gap_are_corrected_separately(result, damaged, truth):
    applied = {correction.kind: correction for correction in result.corrections if correction.applied}
    assert compute_dice_error(result.mask, truth) < 0.25 * compute_dice_error(damaged, truth)
    assert "right" in applied["add"].place and "right" not in applied["remove"].place
    centres = np.array([applied["remove"].centre, applied["add"].centre])
    assert Volume.from_image(damaged).interpolate_at(centres).round().tolist() == [1, 0]
    assert result.volume_after_ml == pytest.approx(get_voxels(result.mask).sum() * 27 / 1000)
    assert any("shape alone" in note for note in result.notes)


def test_nothing_changes_away_from_the_faults(result, damaged, truth):
    near = ndimage.binary_dilation(get_voxels(damaged) != get_voxels(truth), iterations=7)
    assert not np.any((get_voxels(result.mask) != get_voxels(damaged)) & ~near)


def test_any_subset_can_be_applied(result, damaged):
    removal = result.applying(c for c in result.corrections if c.kind == "remove")
    change = get_voxels(removal.mask).astype(int) - get_voxels(damaged)
    assert (change.min(), change.max()) == (-1, 0)
    assert removal.volume_after_ml == pytest.approx(result.volume_before_ml + change.sum() * 0.027)
    assert np.array_equal(get_voxels(result.applying([]).mask), get_voxels(damaged))


def test_sensitivity_and_allow_limit_what_is_applied(liver, damaged):
    assert not liver.refine(damaged, sensitivity=0, accept="likely").changed
    assert {correction.kind for correction in liver.refine(damaged, allow="add").corrections} == {"add"}


@pytest.mark.parametrize(("option", "value"), [("sensitivity", 1.5), ("allow", "neither"), ("accept", "all")])
def test_an_invalid_option_is_rejected(liver, damaged, option, value):
    with pytest.raises(sp.ShapePriorError, match=f"{option} must .*{value}"):
        liver.refine(damaged, **{option: value})


def test_each_prior_gives_its_own_fit_and_corrects_the_faults(liver, result, damaged, truth):
    results = [result, *(liver.refine(damaged, prior=prior, accept="likely") for prior in ("pca", "qexp", "rbm"))]
    assert all(compute_dice_error(each.mask, truth) < 0.5 * compute_dice_error(damaged, truth) for each in results)
    assert all(np.abs(a.surface.points - b.surface.points).max() > 0.1 for a, b in combinations(results[1:], 2))


def test_the_summary_has_the_results_values_and_the_documented_keys(result):
    summary = ResultSummary.from_result(result, "out.nrrd")
    row = summary.to_dict(CORRECTION_FIELDS)
    assert summary.changed and (row["output"], row["notes"], row["dimension"]) == ("out.nrrd", result.notes, 3)
    assert (row["volume_before_ml"], row["volume_after_ml"]) == (result.volume_before_ml, result.volume_after_ml)
    assert [c["volume_ml"] for c in row["corrections"]] == [c.volume_ml for c in result.corrections]
    assert "interval_ml" in row and "support" not in row


def test_an_isolated_voxel_is_removed_and_a_cavity_is_filled(liver, truth):
    corrupted = get_voxels(truth)
    depth = ndimage.distance_transform_edt(corrupted)
    cavities, _ = ndimage.label(depth > depth.max() - 4)
    corrupted[cavities == cavities.flat[depth.argmax()]], corrupted[5, 5, -5] = 0, 1
    assert np.array_equal(
        get_voxels(liver.refine(make_image_like(truth, corrupted), accept="likely").mask), get_voxels(truth)
    )


def test_the_scan_distinguishes_a_missing_part_from_a_resection(any_liver, truth, scan):
    with_gap = add_gap(truth)
    corrected, resected = (any_liver.refine(with_gap, image) for image in (scan, generate_scan(with_gap)))
    assert (
        compute_dice_error(corrected.mask, truth) < 0.2 * compute_dice_error(with_gap, truth)
        and corrected.corrections[0].supported
    )
    assert not resected.changed


def test_a_dark_tumour_at_the_surface_stays_in_the_liver(any_liver, truth, scan):
    tumour = get_voxels(truth) != get_voxels(add_gap(truth, relative_radius=0.45))
    assert not any_liver.refine(truth, make_image_like(truth, get_voxels(scan) - 60 * tumour)).changed


def test_a_tumour_in_its_own_segment_counts_as_liver_and_is_kept(liver, truth):
    labels = get_voxels(add_leak(truth))
    labels[get_voxels(truth) != get_voxels(add_gap(truth))] = 2
    result = liver.refine(make_image_like(truth, labels), label=[1, 2], accept="likely")
    assert [correction.kind for correction in result.corrections if correction.applied] == ["remove"]
    assert np.array_equal(get_voxels(result.mask) == 2, labels == 2)


def test_the_fit_to_a_truncated_liver_extends_beyond_the_image(liver, truth):
    middle = int(np.median(np.argwhere(get_voxels(truth))[:, 0]))
    result = liver.refine(truth[:, :, : middle + 5])
    assert not result.changed and any("edge" in note for note in result.notes)
    assert result.surface.size / 1000 > 1.1 * result.volume_before_ml


def test_a_pitted_segment_gets_its_outer_layer_and_one_with_inner_holes_does_not_swell(liver, truth):
    depth = ndimage.distance_transform_edt(get_voxels(truth))
    speckle = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal(depth.shape), 1)
    speckle /= speckle.std()
    thresholded = make_image_like(truth, ((depth > 1) & (speckle < np.minimum(0.4 * depth, 1.5))).astype(np.uint8))
    hollowed = make_image_like(truth, ((depth > 0) & ((speckle < 1.7) | (depth < 2))).astype(np.uint8))
    filled, unswollen = (liver.refine(mask, accept="likely").mask for mask in (thresholded, hollowed))
    assert compute_dice_error(filled, truth) < 0.4 * compute_dice_error(thresholded, truth)
    assert compute_dice_error(unswollen, truth) < 0.2 * compute_dice_error(hollowed, truth)


def test_a_refusal_has_a_kind_and_survives_pickling(liver, truth):
    z, y, x = np.indices(get_voxels(truth).shape) - 30
    kidney = make_image_like(truth, ((z / 18) ** 2 + (y / 8) ** 2 + (x / 9) ** 2 < 1).astype(np.uint8))
    mirrored, enlarged = make_image_like(truth, get_voxels(truth)[..., ::-1]), sitk.Image(truth)
    enlarged.SetSpacing((30, 30, 30))
    for mask, kind in (kidney, "another organ"), (mirrored, "mirrored"), (enlarged, "wrong spacing"):
        with pytest.raises(sp.ShapePriorError, match=kind.removeprefix("wrong ")) as raised:
            liver.refine(mask)
        refusal = pickle.loads(pickle.dumps(raised.value))
        assert isinstance(refusal, RefusalError) and refusal.kind == kind
        assert str(refusal) == str(raised.value) == f"{refusal.name}: {refusal.reason}"


def test_a_2d_mask_is_refined():
    model = sp.build([make_organ(seed, dimension=2, spacing=0.5) for seed in range(12)])
    truth = make_organ(30, dimension=2, spacing=0.5)
    leaky = add_leak(truth, direction=(-1, -1), relative_radius=0.5)
    assert compute_dice_error(model.refine(leaky, accept="likely").mask, truth) < 0.3 * compute_dice_error(leaky, truth)
    assert not model.refine(truth, accept="likely").changed


def test_the_bundled_liver_is_in_lps_orientation(liver):
    grid = Volume.from_image(generate_mask(liver, spacing=5)).grid
    inside = grid.to_world(np.argwhere(rasterise_surface(liver.surface, grid)))
    lowest, leftmost = inside[inside[:, 2].argmin()], inside[inside[:, 0].argmax()]
    assert lowest[0] < -30 and leftmost[0] > 90 and leftmost[1] < 0 < leftmost[2]


def test_an_unrelated_scan_and_a_wrong_spacing_get_notes(liver, truth):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 500, get_voxels(truth).shape), 3)
    assert any("this patient" in note for note in liver.refine(truth, make_image_like(truth, noise)).notes)
    shrunk = sitk.Image(truth)
    shrunk.SetSpacing((2, 2, 2))
    assert any("spacing" in note for note in liver.refine(shrunk).notes)


def test_by_default_a_shape_only_correction_is_listed_and_an_artefact_is_applied(liver, damaged, result):
    voxels = get_voxels(damaged)
    index = int(np.median(np.argwhere(voxels)[:, 0])) + 8
    voxels[index] = 0
    safe = liver.refine(make_image_like(damaged, voxels))
    assert [c.artefact for c in safe.corrections if c.applied] == ["empty slices"]
    assert np.flatnonzero((get_voxels(safe.mask) != voxels).any(axis=(1, 2))).tolist() == [index]
    assert any("real anatomy or surgery" in note for note in safe.notes)
    volumes = [correction.volume_ml for correction in safe.corrections]
    assert volumes == sorted(volumes, reverse=True)
    assert compute_dice_error(safe.applying(c for c in safe.corrections if c.likely).mask, result.mask) < 0.005


def test_the_scan_distinguishes_a_leak_from_a_bulging_tumour(any_liver, truth, scan):
    bulging = add_leak(truth)
    tumour = ndimage.binary_dilation(get_voxels(bulging) != get_voxels(truth), iterations=3) & (get_voxels(bulging) > 0)
    assert not any_liver.refine(
        bulging, make_image_like(truth, get_voxels(generate_scan(bulging)) - 60 * tumour)
    ).changed
    corrected = any_liver.refine(bulging, scan)
    assert compute_dice_error(corrected.mask, truth) < 0.25 * compute_dice_error(bulging, truth)


def test_a_cavity_of_fluid_is_not_filled(any_liver, truth, scan):
    remnant = add_gap(truth)
    cavity = get_voxels(truth) != get_voxels(remnant)
    assert not any_liver.refine(remnant, make_image_like(truth, get_voxels(scan) - 90 * cavity)).changed


def test_a_leak_under_another_label_is_listed_and_cannot_be_applied(liver, truth):
    labels = 2 * get_voxels(add_leak(truth)) - get_voxels(truth)
    result = liver.refine(make_image_like(truth, labels), label=[1, 2], accept="likely")
    leak = result.corrections[0]
    assert leak.locked and leak.volume_ml == pytest.approx(np.sum(labels == 2) * 0.027, rel=0.2)
    assert not result.applying([leak]).changed and any("other labels" in note for note in result.notes)
