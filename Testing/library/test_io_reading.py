"""Every valid label map file gives the same organ, and every invalid one gives a one-line error with the cause."""

import gc
import gzip
import os
import pickle

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from saving import (
    ORIENTATIONS,
    encode_nifti,
    get_organ_points,
    make_asymmetric_mask,
    make_format_writers,
    make_image_like,
    make_segmentation,
    reorient_image,
    save_image,
    save_nifti,
    shear_image,
)
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ShapePriorLib.errors import ShapePriorError
from ShapePriorLib.io.cases.labels import list_labels, read_segment
from ShapePriorLib.io.images.scans import read_scan

MASK = make_asymmetric_mask()
IS_ORGAN = sitk.GetArrayFromImage(MASK) != 0
EXPECTED = get_organ_points(read_segment(MASK))
WRITERS = make_format_writers(MASK)
NOISE = np.random.default_rng(0).normal(0, 20, IS_ORGAN.shape)


def assert_rejected(source, cause, label=None, read=read_segment):
    with pytest.raises(ShapePriorError, match=cause) as caught:
        read(source, label) if label is not None else read(source)
    assert "\n" not in str(caught.value)
    assert isinstance(source, sitk.Image) or str(caught.value).startswith(str(source))


def test_voxel_positions_match_simpleitk():
    points = [MASK.TransformIndexToPhysicalPoint(index[::-1].tolist()) for index in np.argwhere(IS_ORGAN)]
    assert sorted(points) == sorted(map(tuple, EXPECTED.tolist()))


@pytest.mark.parametrize("variant", WRITERS)
def test_every_file_variant_gives_the_same_organ(variant, tmp_path):
    np.testing.assert_allclose(get_organ_points(read_segment(*WRITERS[variant](tmp_path))), EXPECTED, atol=1e-4)


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd"])
def test_all_48_orientations_give_the_same_organ(suffix, tmp_path):
    for order, flips in ORIENTATIONS:
        path = save_image(reorient_image(MASK, order, flips), tmp_path / f"a{suffix}")
        np.testing.assert_allclose(get_organ_points(read_segment(path)), EXPECTED, atol=1e-4)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize("shear", [0, 0.003, 0.3])
def test_oblique_and_sheared_nifti_geometry_comes_from_the_sform(name, shear, tmp_path):
    rotated = sitk.Image(MASK)
    rotated.SetDirection((Rotation.from_rotvec([0.2, -0.1, 0.3]).as_matrix() * [1, -1, 1]).ravel().tolist())
    image = shear_image(rotated, shear)
    segment = read_segment(save_nifti(image, tmp_path / name))
    np.testing.assert_allclose(segment.grid.corners, read_segment(image).grid.corners, atol=1e-3)
    assert "ITK_NIFTI_SFORM_PERMISSIVE" not in os.environ


@pytest.mark.parametrize("name", ["b.nii", "b.nii.gz"])
def test_the_qform_is_preferred_to_a_sheared_sform_as_in_slicer(name, tmp_path):
    image = shear_image(MASK, 0.3)
    orthogonal = sitk.Image(image)
    orthogonal.SetDirection(MASK.GetDirection())
    both = bytearray(save_image(orthogonal, tmp_path / "a.nii").read_bytes())
    both[280:328] = encode_nifti(image)[280:328]
    (tmp_path / name).write_bytes(gzip.compress(both) if name.endswith(".gz") else both)
    actual = get_organ_points(read_segment(tmp_path / name))
    np.testing.assert_allclose(actual, get_organ_points(read_segment(orthogonal)), atol=1e-3)
    np.testing.assert_allclose(actual, get_organ_points(read_segment(sitk.ReadImage(tmp_path / name))), atol=1e-3)


@pytest.mark.parametrize(
    "suffix", [".nii", ".nii.gz", ".nrrd", ".mha", ".vtk", ".gipl", ".gipl.gz", ".mrc", ".tif", ".mnc"]
)
@pytest.mark.parametrize("fraction", [0.05, 0.67, 0.97])
@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
def test_a_truncated_file_is_rejected(suffix, fraction, tmp_path):
    path = save_image(MASK, tmp_path / f"a{suffix}")
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    assert_rejected(path, "truncated|cannot be read|damaged")


@pytest.mark.parametrize("suffix", [".mhd", ".nhdr", ".hdr"])
@pytest.mark.parametrize("compressed", [False, True])
def test_a_detached_header_with_short_or_missing_voxels_is_rejected(suffix, compressed, tmp_path):
    path = tmp_path / f"a{suffix}"
    sitk.WriteImage(sitk.Cast(MASK, sitk.sitkInt16), str(path), compressed)
    (voxels,) = (file for file in tmp_path.iterdir() if file != path)
    voxels.write_bytes(voxels.read_bytes()[: voxels.stat().st_size * 2 // 3])
    assert_rejected(path, "truncated")
    voxels.unlink()
    assert_rejected(path, f"cannot be read: .*{voxels.name}")


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_a_bit_flip_in_compressed_voxels_never_changes_the_organ_silently(suffix, tmp_path):
    path = save_image(MASK, tmp_path / f"a{suffix}")
    original, errors = path.read_bytes(), 0
    for offset in range(1, 150, 3):
        damaged = bytearray(original)
        damaged[-offset] ^= 1 << offset % 8
        path.write_bytes(damaged)
        try:
            np.testing.assert_allclose(get_organ_points(read_segment(path, 1)), EXPECTED, atol=1e-4)
        except ShapePriorError:
            errors += 1
    assert errors > 40


@pytest.mark.parametrize(
    ("name", "good", "bad"), [("a.mha", b"NDims = 3", b"NDims = -1"), ("a.nrrd", b"kinds: ", b"kinds: " * 2000)]
)
def test_a_header_that_would_crash_itk_is_rejected(name, good, bad, tmp_path):
    path = save_image(MASK, tmp_path / name)
    path.write_bytes(path.read_bytes().replace(good, bad))
    assert_rejected(path, "header is damaged")


def test_a_file_truncated_before_compression_is_rejected(tmp_path):
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(encode_nifti(MASK)[:-1]))
    assert_rejected(tmp_path / "a.nii.gz", "truncated")


def test_missing_empty_and_non_image_files_are_rejected(tmp_path):
    assert_rejected(tmp_path / "a.nii.gz", "no such file")
    (tmp_path / "a.nii.gz").touch()
    assert_rejected(tmp_path / "a.nii.gz", "empty")
    for name, cause in {"a.nii.gz": "not a NIfTI", "a.nrrd": "cannot be read", "a.txt": "not an image"}.items():
        (tmp_path / name).write_text("<html>Please sign in</html>")
        assert_rejected(tmp_path / name, cause)


@pytest.mark.parametrize("label", [None, 1])
@pytest.mark.parametrize(
    ("voxels", "cause"),
    [
        ((100 * IS_ORGAN - 80 + NOISE).astype(np.int16), "is a scan"),
        (np.clip(120 * IS_ORGAN + NOISE - 30, 0, 255).astype(np.uint8), "is a scan"),
        (ndimage.gaussian_filter(IS_ORGAN.astype(np.float32), 1), "probability"),
        (ndimage.gaussian_filter(IS_ORGAN.astype(np.float32), 4) - np.float32(1e-4), "probability"),
        (np.rint(255 * ndimage.gaussian_filter(IS_ORGAN.astype(float), 1)).astype(np.uint8), "probability|scan"),
        (np.where(NOISE > 60, np.nan, IS_ORGAN).astype(np.float32), "NaN"),
        (np.zeros(IS_ORGAN.shape, np.uint8), "is empty"),
    ],
)
def test_non_label_voxels_are_rejected(voxels, cause, label, tmp_path):
    for name in "a.nii", "b.nii.gz":
        assert_rejected(save_nifti(make_image_like(MASK, voxels), tmp_path / name), cause, label)


def test_many_labels_are_not_classified_as_a_scan():
    blocks = np.kron(np.arange(1, 126).reshape(5, 5, 5), np.ones((4, 4, 4))).astype(np.uint8)
    assert read_segment(sitk.GetImageFromArray(blocks), 77).organ.voxel_count == 64


def test_several_volumes_in_a_file_are_rejected(tmp_path):
    for name in "a.nii.gz", "a.nrrd":
        assert_rejected(save_image(sitk.JoinSeries([MASK, MASK]), tmp_path / name), "classes or time points")


def test_too_many_voxels_are_rejected_from_the_header(tmp_path):
    assert_rejected(save_nifti(MASK, tmp_path / "a.nii.gz", size=(30000, 30000, 30000)), "more than the limit")
    (tmp_path / "a.nrrd").write_text("NRRD0004\ntype: uchar\ndimension: 3\nsizes: 5000 5000 5000\nencoding: raw\n\nab")
    assert_rejected(tmp_path / "a.nrrd", "more than the limit")


def test_labels_are_selected_by_value():
    image = make_image_like(MASK, (IS_ORGAN * np.where(NOISE > 20, 2, 1)).astype(np.uint8))
    for label in "1,2", " 2 , 1", [1, 2], np.array([1, 2]), (1, "2", 7, 999):
        assert read_segment(image, label).organ.voxel_count == IS_ORGAN.sum()
    assert read_segment(image, np.int64(2)).organ.voxel_count == np.sum(IS_ORGAN & (NOISE > 20))
    assert_rejected(image, r"several labels \(1, 2\)")
    assert_rejected(image, "no label 5 or 'spleen'; it holds 1, 2", "5,spleen")
    assert_rejected(image, "background", 0)
    assert_rejected(sitk.Cast(image, sitk.sitkFloat32), "has no label", 10**400)


def test_segments_are_selected_by_name():
    left = IS_ORGAN & (np.indices(IS_ORGAN.shape)[2] < 10)
    image = make_segmentation(
        MASK, [("Lobe, left", 0, 1, left), ("Fígado", 0, 2, IS_ORGAN & ~left), ("All", 1, 1, IS_ORGAN)]
    )
    assert [label.name for label in list_labels(image)] == ["Lobe, left", "Fígado", "All"]
    assert read_segment(image, "lobe, LEFT").organ.voxel_count == left.sum()
    assert read_segment(image, ["lobe, left", "FI\u0301GADO"]).organ.voxel_count == IS_ORGAN.sum()
    assert read_segment(image, 2).organ.voxel_count == np.sum(IS_ORGAN & ~left)
    assert_rejected(image, "could mean 'Lobe, left', 'All'", 1)
    assert_rejected(image, "several labels .'Lobe, left', 'Fígado', 'All'")


@pytest.mark.parametrize("axis", range(3))
def test_a_single_slice_volume_is_2d_in_radiological_orientation(axis):
    index = [slice(None)] * 3
    index[axis] = slice(10, 11)
    flat = MASK[tuple(index)]
    expected = np.delete(get_organ_points(read_segment(MASK)), axis, 1)[
        np.isclose(EXPECTED[:, axis], flat.GetOrigin()[axis])
    ]
    expected *= [1, 1 if axis == 2 else -1]
    for order, flips in ORIENTATIONS[::5]:
        actual = get_organ_points(read_segment(reorient_image(flat, order, flips)))
        assert sorted(actual.round(6).tolist()) == sorted(expected.tolist())


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA"])
def test_a_png_in_any_colour_mode_is_a_2d_mask(mode, tmp_path):
    Image.fromarray(255 * IS_ORGAN[9].astype(np.uint8)).convert(mode).save(tmp_path / "a.png")
    segment = read_segment(tmp_path / "a.png")
    np.testing.assert_array_equal(segment.organ.to_array((slice(0, 22), slice(0, 26))), IS_ORGAN[9])


def test_palette_png_labels_are_palette_indices(tmp_path):
    bitmap = Image.fromarray((IS_ORGAN[9] * np.where(NOISE[9] > 0, 2, 1)).astype(np.uint8))
    bitmap.putpalette([0, 0, 0, 255, 0, 0, 0, 255, 0])
    bitmap.save(tmp_path / "a.png")
    assert read_segment(tmp_path / "a.png", 2).organ.voxel_count == np.sum(IS_ORGAN[9] & (NOISE[9] > 0))


def test_a_scan_keeps_its_values_after_its_image_is_changed_or_freed():
    image = make_image_like(MASK, NOISE.astype(np.float32))
    scan = read_scan(image)
    assert not scan.voxels.flags.owndata and not scan.voxels.flags.writeable
    image[0, 0, 0] = 999
    del image
    gc.collect()
    np.testing.assert_array_equal(scan.voxels, NOISE.astype(np.float32))
    assert read_scan(scan) is scan


def test_a_scaled_scan_reads_as_simpleitk_reads_it(tmp_path):
    path = save_nifti(
        make_image_like(MASK, (NOISE + 1000).astype(np.uint16)), tmp_path / "a.nii.gz", slope=2, intercept=-1024
    )
    np.testing.assert_array_equal(read_scan(path).voxels, sitk.GetArrayFromImage(sitk.ReadImage(path)))


def test_a_scan_with_nan_is_rejected(tmp_path):
    image = make_image_like(MASK, np.where(NOISE > 60, np.nan, NOISE).astype(np.float32))
    assert_rejected(save_nifti(image, tmp_path / "a.nii.gz"), "NaN", read=read_scan)


def test_a_segment_can_be_pickled():
    np.testing.assert_array_equal(get_organ_points(pickle.loads(pickle.dumps(read_segment(MASK)))), EXPECTED)
