"""End to end: results do not depend on how a mask was stored, and an unusable mask is rejected with the cause."""

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from saving import ORIENTATIONS, make_image_like, reorient_image, save_nifti, shear_image
from scipy import ndimage
from scipy.spatial.transform import Rotation
from shapes import make_organ

import ShapePriorLib as sp
from ShapePriorLib.geometry.grid import Grid, Volume, compute_dice, find_bounding_box
from ShapePriorLib.io.cases.labels import read_segment
from ShapePriorLib.synthetic import add_gap, add_leak, keep_slices

TRUTH = make_organ(40, spacing=2)
DAMAGED = add_gap(add_leak(TRUTH, relative_radius=0.6))
FOREGROUND = sitk.GetArrayFromImage(TRUTH) != 0
few_examples = settings(max_examples=3, derandomize=True, deadline=None, database=None)


@pytest.fixture(scope="module")
def refined(model):
    result = model.refine(DAMAGED, accept="likely")
    assert result.changed
    return result.mask


@pytest.fixture(scope="module")
def completed(model):
    return model.complete(keep_slices(TRUTH)).mask


def compute_image_dice(a, b):
    return compute_dice(sitk.GetArrayFromImage(a), sitk.GetArrayFromImage(b))


def compute_resampled_dice(image, reference):
    return compute_image_dice(sitk.Resample(image, reference, interpolator=sitk.sitkNearestNeighbor), reference)


def transform_image(image, scale=1.0, translation=0.0, rotation=(0, 0, 0)):
    volume, matrix = Volume.from_image(image), scale * Rotation.from_rotvec(rotation).as_matrix()
    grid = Grid(volume.grid.shape, volume.grid.origin @ matrix + translation, volume.grid.steps @ matrix)
    return Volume(volume.voxels, grid).to_image()


def make_mask(voxels):
    return make_image_like(TRUTH, voxels.astype(np.uint8))


@few_examples
@given(st.sampled_from(ORIENTATIONS[1:]))
def test_refinement_is_invariant_to_axis_order(model, refined, orientation):
    assert (
        compute_resampled_dice(model.refine(reorient_image(DAMAGED, *orientation), accept="likely").mask, refined)
        >= 0.998
    )


@few_examples
@given(st.floats(0.8, 1.25), st.tuples(*[st.floats(-900, 900)] * 3))
def test_refinement_is_equivariant_to_translation_and_scale(model, refined, scale, translation):
    assert (
        compute_image_dice(
            model.refine(transform_image(DAMAGED, scale, np.array(translation)), accept="likely").mask, refined
        )
        >= 0.998
    )


def test_an_oblique_grid_gives_the_same_corrections(model, refined):
    assert (
        compute_image_dice(
            model.refine(transform_image(DAMAGED, rotation=(0.1, -0.15, 0.1)), accept="likely").mask, refined
        )
        >= 0.995
    )


def test_a_slightly_sheared_file_gives_the_same_result_on_its_own_grid(model, refined, tmp_path):
    path = save_nifti(shear_image(DAMAGED, 0.003), tmp_path / "a.nii.gz")
    model.refine(path, accept="likely").save(tmp_path / "b.nii.gz")
    before, after = read_segment(path), read_segment(tmp_path / "b.nii.gz")
    np.testing.assert_array_equal(after.grid.corners, before.grid.corners)
    assert compute_image_dice(after.source.image, refined) >= 0.998


@few_examples
@given(st.sampled_from(ORIENTATIONS[1:]))
def test_completing_does_not_depend_on_the_axes_order(model, completed, orientation):
    flipped = reorient_image(keep_slices(TRUTH), *orientation)
    assert compute_resampled_dice(model.complete(flipped).mask, completed) >= 0.998


def test_a_cohort_does_not_depend_on_the_axes_order():
    masks = [make_organ(seed, spacing=2.5) for seed in range(3)]
    mixed = [reorient_image(image, *ORIENTATIONS[index]) for image, index in zip(masks, (1, 14, 31), strict=True)]
    expected_cohort, actual = (sp.correspond(images, points=100) for images in (masks, mixed))
    assert all(actual.surface(index).size > 0 for index in range(3))
    np.testing.assert_allclose(actual.points, expected_cohort.points, atol=0.1)


def test_a_second_refinement_changes_almost_nothing(model, refined):
    assert compute_image_dice(model.refine(refined, accept="likely").mask, refined) >= 0.998


def test_a_tight_crop_gives_the_same_result_inside_it(model, refined):
    box = find_bounding_box(sitk.GetArrayFromImage(DAMAGED))[::-1]
    assert compute_image_dice(model.refine(DAMAGED[box], accept="likely").mask, refined[box]) >= 0.998


def test_a_correction_clipped_by_one_face_of_the_image_gets_a_note(model):
    with_gap = add_gap(TRUTH, direction=(-1, 0, 0), relative_radius=0.9)
    result = model.refine(with_gap[find_bounding_box(sitk.GetArrayFromImage(with_gap))[2], :, :], accept="likely")
    assert any("edge" in note for note in result.notes)


NOISE = sitk.AdditiveGaussianNoise(sitk.Cast(TRUTH, sitk.sitkFloat32), 0.2, seed=1)


@pytest.mark.parametrize(
    ("mask", "scan", "cause"),
    [
        (transform_image(TRUTH, scale=0.001), None, "spacing"),
        (transform_image(TRUTH, scale=10), None, "spacing"),
        (TRUTH[:, :, 22], None, "2D"),
        (TRUTH, transform_image(NOISE, translation=500.0), "overlap"),
        (TRUTH, NOISE[:, :, 22], "2D"),
        (sitk.Tile([TRUTH, TRUTH], (2, 1, 1)), None, "bodies"),
    ],
    ids=["metres", "ten times", "a 2D mask", "a scan elsewhere", "a 2D scan", "two organs"],
)
def test_unusable_input_is_rejected_with_the_cause(mask, scan, cause, model):
    with pytest.raises(sp.ShapePriorError, match=cause):
        model.refine(mask, scan)


Z, Y, X = np.indices(FOREGROUND.shape) - 25
DEGENERATE_SHAPES = {
    "one voxel": (X == 0) & (Y == 0) & (Z == 0),
    "a line": (X == 0) & (Y == 0) & (abs(Z) < 20),
    "a thin sheet": (X + Z == 0) & (abs(Y) < 20) & (abs(Z) < 20),
    "a ring": np.hypot(np.hypot(X, Y) - 14, Z) < 5,
    "a shell": FOREGROUND & ~ndimage.binary_erosion(FOREGROUND, iterations=2),
    "noise": np.random.default_rng(0).random(FOREGROUND.shape) < 0.1,
    "everything": np.ones(FOREGROUND.shape, bool),
}


@pytest.mark.parametrize("method", ["refine", "complete"])
@pytest.mark.parametrize("shape", DEGENERATE_SHAPES)
def test_a_degenerate_shape_gives_a_finite_result_or_a_one_line_error(shape, method, model):
    try:
        result = getattr(model, method)(make_mask(DEGENERATE_SHAPES[shape]))
    except sp.ShapePriorError as error:
        assert len(str(error).split()) > 3 and "\n" not in str(error)
    else:
        assert np.isfinite(result.surface.points).all() and np.isfinite(result.volume_after_ml)


@pytest.mark.usefixtures("short_rbm_training")
def test_each_invalid_case_is_reported_and_the_smallest_cohort_still_builds():
    valid = [make_organ(seed, spacing=2.5) for seed in range(5)]
    invalid = [
        reorient_image(valid[0], *ORIENTATIONS[9]),
        TRUTH[:, :, 22:],
        transform_image(TRUTH, scale=0.001),
        TRUTH[:, :, 22],
    ]
    invalid += [
        make_mask(DEGENERATE_SHAPES[shape]) for shape in ("one voxel", "a thin sheet", "a ring", "noise", "everything")
    ]
    cohort = sp.screen(sp.correspond([*valid, *invalid], points=100))
    assert cohort.names == [f"case {number}" for number in range(1, 6)]
    reasons = {failure.name: failure.reason for failure in cohort.failures}
    patterns = ["duplicate", "cut", "spacing", "2D", "1 voxel", "template", "another organ", "cut", "cut"]
    expected = {f"case {number}": pattern for number, pattern in enumerate(patterns, 6)}
    assert reasons.keys() == expected.keys()
    assert not {name: reason for name, reason in reasons.items() if expected[name] not in reason}
    assert np.isfinite(sp.learn(cohort).refine_points(cohort.points[0])).all()
