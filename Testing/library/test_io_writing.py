"""Edits change only the selected label, and outputs keep the input's geometry and are written atomically."""

import gzip
import signal
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from saving import (
    get_organ_points,
    make_asymmetric_mask,
    make_format_writers,
    make_image_like,
    make_segmentation,
    save_image,
    save_nifti,
    shear_image,
)

from ShapePriorLib.errors import ShapePriorError
from ShapePriorLib.geometry.grid import Region
from ShapePriorLib.io.atomic import write_atomically
from ShapePriorLib.io.cases.labels import read_segment
from ShapePriorLib.io.images.files import write_image
from ShapePriorLib.io.outputs import check_outputs

MASK = make_asymmetric_mask()
IS_ORGAN = sitk.GetArrayFromImage(MASK) != 0
X = np.indices(IS_ORGAN.shape)[2]
ADDED, REMOVED = Region.from_mask(X >= 17), Region.from_mask(X < 7)
EXPECTED = get_organ_points(read_segment(make_image_like(MASK, ((IS_ORGAN | (X >= 17)) & (X >= 7)).astype(np.uint8))))
WRITERS = make_format_writers(MASK)


@pytest.mark.parametrize("variant", WRITERS)
def test_an_edit_round_trips_in_the_input_format(variant, tmp_path):
    path, label = WRITERS[variant](tmp_path)
    segment, output = read_segment(path, label), tmp_path / "out" / path.name.replace(".hdr", ".nii")
    segment.save_image(segment.apply_edits([ADDED], [REMOVED]), output)
    reloaded = read_segment(output, label)
    np.testing.assert_allclose(get_organ_points(reloaded), EXPECTED, atol=1e-4)
    assert reloaded.layers.dtype == segment.layers.dtype or variant == "scaled by the header"
    assert reloaded.labels == segment.labels


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 999), st.sampled_from(["u1", "i2", "u2", "i4", "f4"]), st.permutations([1, 2, 3]))
def test_an_edit_changes_only_background_and_the_first_label(seed, dtype, labels):
    rng = np.random.default_rng(seed)
    before = rng.integers(0, 4, (5, 6, 7)).astype(dtype)
    added, removed = (rng.random(before.shape) < fraction for fraction in rng.random(2) ** 3)
    image = sitk.GetImageFromArray(before)
    edited = read_segment(image, labels[:2]).apply_edits([Region.from_mask(added)], [Region.from_mask(removed)])
    expected = np.where(added & (before == 0), labels[0], np.where(removed & (before == labels[0]), 0, before))
    np.testing.assert_array_equal(sitk.GetArrayFromImage(edited), expected)
    assert edited.GetPixelID() == image.GetPixelID()
    np.testing.assert_array_equal(sitk.GetArrayFromImage(image), before)


@pytest.mark.parametrize("axis", range(3))
def test_an_edited_single_slice_volume_keeps_its_shape(axis):
    image = sitk.GetImageFromArray(np.expand_dims(IS_ORGAN[9].astype(np.uint8), axis))
    edited = read_segment(image).apply_edits([Region.from_mask(X[9] >= 17)], [])
    np.testing.assert_array_equal(sitk.GetArrayFromImage(edited), np.expand_dims(IS_ORGAN[9] | (X[9] >= 17), axis))


def test_other_layers_and_segment_metadata_are_preserved(tmp_path):
    tumour, neighbour, trunk = IS_ORGAN & (X < 6), X > 23, X > 3
    segments = [("Tumör", 0, 1, tumour), ("Kidney", 0, 2, neighbour), ("Liver", 1, 5, IS_ORGAN), ("Trunk", 2, 1, trunk)]
    image = make_segmentation(MASK, segments)
    segment = read_segment(save_image(image, tmp_path / "a.seg.nrrd"), "liver,tumör")
    segment.save_image(segment.apply_edits([ADDED], [REMOVED]), tmp_path / "b.seg.nrrd")
    saved = sitk.ReadImage(tmp_path / "b.seg.nrrd")
    before, after = sitk.GetArrayFromImage(image), sitk.GetArrayFromImage(saved)
    np.testing.assert_array_equal(after[..., [0, 2]], before[..., [0, 2]])
    np.testing.assert_array_equal(after[..., 1], 5 * (((IS_ORGAN | (X >= 17)) & (X >= 7) & ~neighbour) | tumour))
    changed = {key for key in image.GetMetaDataKeys() if saved.GetMetaData(key) != image.GetMetaData(key)}
    assert changed == {"Segment2_Extent"}
    assert saved.GetMetaData("Segment2_Extent") == "0 25 0 21 0 17"


def test_the_input_image_and_the_segment_are_independent():
    image = make_segmentation(MASK, [("Liver", 0, 1, IS_ORGAN)])
    segment = read_segment(image, "liver")
    image[0, 0, 0] = 1
    edited = segment.apply_edits([], [])
    np.testing.assert_array_equal(sitk.GetArrayViewFromImage(edited), IS_ORGAN)
    assert image.GetMetaData("Segment0_Name") == edited.GetMetaData("Segment0_Name") == "Liver"


def test_a_sheared_nifti_is_written_with_the_input_header(tmp_path):
    path = save_nifti(shear_image(MASK, 0.003), tmp_path / "a.nii.gz", extension=b"<labels/>")
    segment = read_segment(path)
    segment.save_image(segment.apply_edits([ADDED], []), tmp_path / "b.nii.gz")
    assert gzip.decompress((tmp_path / "b.nii.gz").read_bytes())[:416] == gzip.decompress(path.read_bytes())[:416]


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.jpg", "a.stl"])
def test_a_format_that_would_lose_the_geometry_is_rejected(name, tmp_path):
    with pytest.raises(ShapePriorError, match=name):
        write_image(MASK, tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError(28, "No space left on device")])
def test_a_failed_write_leaves_the_old_output(failure, tmp_path):
    path = tmp_path / "a"
    path.write_text("old")
    with pytest.raises((KeyboardInterrupt, ShapePriorError)), write_atomically(path) as staged:
        staged.write_text("half")
        assert staged.parent.stat().st_mode & 0o077 == 0
        raise failure
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_killed_writer_leaves_the_old_output_and_its_staging_directory_is_removed_later(tmp_path):
    (tmp_path / "a").write_text("old")
    code = """if True:
        import os, sys
        from ShapePriorLib.io.atomic import write_atomically
        with write_atomically(sys.argv[1]) as staged:
            staged.write_text("half")
            os.kill(os.getpid(), 9)"""
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "a"]).returncode == -signal.SIGKILL
    with write_atomically(tmp_path / "b") as still_writing:
        check_outputs([tmp_path / "a"])
        still_writing.write_text("new")
    assert [file.read_text() for file in sorted(tmp_path.iterdir())] == ["old", "new"]


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.mha", "a.mhd"])
@pytest.mark.parametrize("from_nifti", [False, True])
def test_a_full_disk_leaves_the_old_output(name, from_nifti, tmp_path):
    resource = pytest.importorskip("resource")
    noise = make_image_like(MASK, np.random.default_rng(0).integers(0, 2, IS_ORGAN.shape, np.uint8))
    segment = read_segment(save_image(noise, tmp_path / "in.nii") if from_nifti else noise)
    (tmp_path / name).write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(ShapePriorError, match="cannot be written"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            segment.save_image(noise, tmp_path / name)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (tmp_path / name).read_text() == "old"
    assert {file.name for file in tmp_path.iterdir()} <= {name, "in.nii"}


def test_overwriting_preserves_permissions(tmp_path):
    (tmp_path / "a.nrrd").touch(0o600)
    write_image(MASK, tmp_path / "a.nrrd")
    assert (tmp_path / "a.nrrd").stat().st_mode & 0o777 == 0o600


def test_check_outputs_rejects_invalid_destinations_and_inputs(tmp_path):
    (tmp_path / "input").write_text("x")
    (tmp_path / "link").symlink_to(tmp_path / "input")
    for path, cause in ("input/a", "cannot be written"), ("", "is a directory"), ("link", "also an input"):
        with pytest.raises(ShapePriorError, match=cause):
            check_outputs([tmp_path / path], [tmp_path / "input"])
