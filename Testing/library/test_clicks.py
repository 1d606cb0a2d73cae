"""Clicks inside and outside the organ, in Python and in the command."""

from functools import partial

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

import ShapePriorLib as sp
from ShapePriorLib.cli import main
from ShapePriorLib.geometry.grid import Grid, Volume
from ShapePriorLib.synthetic import add_leak, generate_mask, keep_slices

get_voxels = sitk.GetArrayFromImage


def find_deepest_point(voxels, image):
    """Return the LPS point of `image` that is deepest inside the boolean `voxels`."""
    depth = ndimage.distance_transform_edt(voxels)
    return Grid.from_image(image).to_world(np.array(np.unravel_index(depth.argmax(), depth.shape)))


def read_points(image, points):
    return Volume.from_image(image).interpolate_at(np.array(points)).round().tolist()


@pytest.fixture(scope="module")
def truth(liver):
    return generate_mask(liver, seed=3, spacing=4)


@pytest.fixture(scope="module")
def leaking(truth):
    return add_leak(truth)


@pytest.mark.parametrize("method", ["refine", "complete"])
def test_arbitrary_clicks_are_obeyed(liver, truth, method):
    mask, rng = keep_slices(truth, 4) if method == "complete" else truth, np.random.default_rng(0)
    near = np.argwhere(ndimage.binary_dilation(get_voxels(truth), iterations=4))
    points = Grid.from_image(truth).to_world(rng.choice(near, 12, replace=False))
    result = getattr(liver, method)(mask, inside=points[:6], outside=points[6:])
    assert read_points(result.mask, points) == [1] * 6 + [0] * 6
    assert result.volume_after_ml == pytest.approx(get_voxels(result.mask).sum() * 0.064)


def test_a_click_applies_or_withholds_a_whole_correction(liver, truth, leaking):
    leak = get_voxels(leaking) > get_voxels(truth)
    points = [find_deepest_point(leak, truth)]
    removed = liver.refine(leaking, sensitivity=0, outside=points)
    kept = liver.refine(leaking, accept="likely", sensitivity=0.9, inside=points)
    assert get_voxels(removed.mask)[leak].mean() < 0.2 and get_voxels(kept.mask)[leak].mean() > 0.99


def test_a_click_mends_the_error_around_it(liver, truth):
    painted, organ = keep_slices(truth, 1), get_voxels(truth) > 0
    before = liver.complete(painted)
    missing = organ & (get_voxels(before.mask) == 0)
    after = liver.complete(painted, inside=[find_deepest_point(missing, truth)])
    depth = ndimage.distance_transform_edt(missing)
    labels, _ = ndimage.label(depth >= depth.max() / 2)
    assert get_voxels(after.mask)[labels == labels.flat[depth.argmax()]].mean() > 0.7
    assert np.abs(after.surface.points - before.surface.points).max() > 5


@pytest.mark.parametrize(
    ("clicks", "message"),
    [
        ({"inside": [0, 0, 0]}, "list of points of 3 coordinates"),
        ({"outside": [(0, np.nan, 0)]}, "finite"),
        ({"inside": [(0, 0, 9000)]}, r"inside point \(0, 0, 9000\) is not in the image"),
        ({"inside": [(1, 1, 1)], "outside": [(1, 1, 1.01)]}, "same voxel"),
    ],
)
def test_invalid_clicks_are_rejected(liver, truth, clicks, message):
    with pytest.raises(sp.ShapePriorError, match=message):
        liver.refine(truth, **clicks)


def test_a_click_in_another_label_is_rejected(liver, truth, leaking):
    point = find_deepest_point(get_voxels(leaking) > get_voxels(truth), truth)
    with pytest.raises(sp.ShapePriorError, match="is in another label"):
        liver.refine(2 * leaking - truth, label=1, inside=[point])


def test_the_command_takes_clicks_for_one_case_only(truth, tmp_path, capsys):
    for name in "ab":
        sitk.WriteImage(truth, tmp_path / f"{name}.nrrd")
    point = Grid.from_image(truth).to_world(np.array([2, 2, 2]))
    options = ["--inside", ",".join(map(str, point)), "-o"]
    assert point[0] < 0
    assert main(["refine", str(tmp_path), *options, str(tmp_path / "refined")]) == 1
    assert "there are 2 cases" in capsys.readouterr().err
    assert main(["refine", str(tmp_path / "a.nrrd"), *options, str(tmp_path / "out.nrrd")]) == 0
    assert read_points(sitk.ReadImage(tmp_path / "out.nrrd"), [point]) == [1]


@pytest.mark.parametrize("method", ["refine", "complete"])
def test_a_warm_start_gives_the_same_result_and_forgets_an_undone_click(liver, truth, leaking, method):
    call = partial(getattr(liver, method), leaking if method == "refine" else keep_slices(truth, 3))
    first = call()
    click = [first.surface.points[100] + 8 * first.surface.normals[100]]
    cold, warm = call(inside=click), call(inside=click, start=first.start)
    undone = call(start=warm.start)
    first, cold, warm, undone = (sitk.GetArrayFromImage(result.mask) for result in (first, cold, warm, undone))
    assert np.array_equal(warm, cold) and np.array_equal(undone, first) and not np.array_equal(warm, first)
