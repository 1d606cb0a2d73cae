"""Header fields that SimpleITK ignores or misreads: units, segment names, data file references and DICOM classes."""

import json
import struct

import numpy as np
import pytest
import SimpleITK as sitk
from saving import get_organ_points, make_asymmetric_mask, make_image_like, make_segmentation, save_image

from ShapePriorLib.errors import ShapePriorError
from ShapePriorLib.geometry.grid import Region
from ShapePriorLib.io.cases.labels import list_labels, read_segment
from ShapePriorLib.io.images.scans import read_scan
from ShapePriorLib.io.images.segment_metadata import describe_metadata_loss

MASK = make_asymmetric_mask()
IS_ORGAN = sitk.GetArrayFromImage(MASK) != 0
IS_BORDER = np.indices(IS_ORGAN.shape)[2] == 0
EXPECTED = get_organ_points(read_segment(MASK))
MITK_GROUPS_KEY = "org.mitk.multilabel.segmentation.labelgroups"


def resave_segment(source, path, label=None):
    segment = read_segment(source, label)
    segment.save_image(segment.apply_edits([], []), path)
    return path


def save_nrrd_with_units(path, units, mm_per_unit=1):
    image = sitk.Image(MASK)
    image.SetSpacing(np.divide(MASK.GetSpacing(), mm_per_unit).tolist())
    image.SetOrigin(np.divide(MASK.GetOrigin(), mm_per_unit).tolist())
    content = save_image(image, path).read_bytes()
    path.write_bytes(content.replace(b"kinds:", f"space units: {units}\nkinds:".encode(), 1))
    return path


def make_mitk_image(layers, fields):
    image = make_image_like(MASK, np.stack(layers, -1).astype(np.uint16))
    for key, text in fields.items():
        image.SetMetaData(key, text)
    return image


@pytest.mark.parametrize(("unit", "mm_per_unit"), [("mm", 1), ("cm", 10), ("m", 1e3), ("µm", 1e-3), ("microns", 1e-3)])
@pytest.mark.parametrize("suffix", [".nrrd", ".nhdr"])
def test_nrrd_space_units_are_converted_on_reading_and_restored_on_writing(unit, mm_per_unit, suffix, tmp_path):
    units = " ".join([f'"{unit}"'] * 3)
    source = save_nrrd_with_units(tmp_path / f"a{suffix}", units, mm_per_unit)
    nrrd, nifti = resave_segment(source, tmp_path / f"b{suffix}"), resave_segment(source, tmp_path / "c.nii")
    for path in source, nrrd, nifti:
        np.testing.assert_allclose(get_organ_points(read_segment(path)), EXPECTED, atol=1e-4)
    np.testing.assert_allclose(read_segment(source).grid.spacing, MASK.GetSpacing()[::-1])
    assert f"space units: {units}\n".encode() in nrrd.read_bytes()
    # A program that ignores the unit must still overlay the output on the input.
    np.testing.assert_allclose(sitk.ReadImage(nrrd).GetOrigin(), sitk.ReadImage(source).GetOrigin())


def test_nrrd_axis_units_apply_to_spacings(tmp_path):
    header = 'NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2 2 2\nspacings: 1 2 3\nunits: "cm" "cm" "cm"\nencoding: raw'
    (tmp_path / "a.nrrd").write_bytes(f"{header}\n\n".encode() + bytes(range(1, 9)))
    np.testing.assert_allclose(read_scan(tmp_path / "a.nrrd").grid.spacing, [30, 20, 10])


@pytest.mark.parametrize("units", ['"mm" "mm" "cm"', '"furlong" "furlong" "furlong"'])
def test_mixed_or_unknown_nrrd_space_units_are_rejected(units, tmp_path):
    with pytest.raises(ShapePriorError, match=r"space units ('mm', 'cm'|'furlong')"):
        read_segment(save_nrrd_with_units(tmp_path / "a.nrrd", units))


@pytest.mark.parametrize("separator", ["=", "  =  ", "\t=\t", " : "])
@pytest.mark.parametrize("name", ["b.mhd", "b.mha"])
def test_meta_image_fields_may_have_any_whitespace(separator, name, tmp_path):
    header = save_image(MASK, tmp_path / "a.mhd").read_text()
    (tmp_path / name).write_text(header.replace(" = ", separator))
    np.testing.assert_allclose(get_organ_points(read_segment(tmp_path / name)), EXPECTED, atol=1e-4)
    (tmp_path / "a.zraw").write_bytes((tmp_path / "a.zraw").read_bytes()[:-20] + bytes(20))
    with pytest.raises(ShapePriorError, match="damaged"):
        read_segment(tmp_path / name)


@pytest.mark.parametrize("name", ["肝臓", "Left Печень", "Foie opéré"])
@pytest.mark.parametrize("suffix", [".mha", ".mhd"])
def test_a_non_ascii_segment_name_survives_meta_image(name, suffix, tmp_path):
    image = make_segmentation(MASK, [(name, 0, 1, IS_ORGAN)])
    image.SetMetaData("Comment", "two\nlines")
    assert [label.name for label in list_labels(resave_segment(image, tmp_path / f"a{suffix}"))] == [name]


@pytest.mark.parametrize("suffix", [".seg.nrrd", ".mha"])
def test_a_latin_1_segment_name_is_selectable_and_preserved(suffix, tmp_path):
    source = save_image(make_segmentation(MASK, [("Lasion", 0, 1, IS_ORGAN)]), tmp_path / f"old{suffix}")
    source.write_bytes(source.read_bytes().replace(b"Lasion", "Läsion".encode("latin-1")))
    output = resave_segment(source, tmp_path / "new.seg.nrrd", label="läsion")
    assert sitk.ReadImage(output).GetMetaData("Segment0_Name") == "Läsion"


@pytest.mark.parametrize(
    ("name", "output", "expected"),
    [
        ("Liver", "a.nii.gz", "drops the segment names"),
        ("Liver", "a.png", "drops the segment names"),
        ("肝臓", "a.mha", "truncate non-ASCII"),
        ("Liver", "a.mha", None),
        ("肝臓", "a.seg.nrrd", None),
    ],
)
def test_metadata_loss_is_described_only_for_lossy_formats(name, output, expected):
    note = describe_metadata_loss(make_segmentation(MASK, [(name, 0, 1, IS_ORGAN)]), output)
    assert expected in note if expected else note is None
    assert describe_metadata_loss(MASK, output) is None


def test_mitk_groups_are_layers_with_named_labels(tmp_path):
    groups = [{"labels": [{"name": "Skin", "value": 1}]}, {"labels": None}, {"labels": [{"name": "Liver", "value": 6}]}]
    fields = {MITK_GROUPS_KEY: json.dumps(groups), "modality": "org.mitk.multilabel.segmentation"}
    source = save_image(make_mitk_image([IS_BORDER, 0 * IS_ORGAN, 6 * IS_ORGAN], fields), tmp_path / "a.nrrd")
    for label in "liver", 6:
        np.testing.assert_allclose(get_organ_points(read_segment(source, label)), EXPECTED, atol=1e-4)
    segment = read_segment(source, "Skin")
    segment.save_image(segment.apply_edits([], [Region.from_mask(IS_BORDER)]), tmp_path / "b.nrrd")
    assert [label.name for label in list_labels(tmp_path / "b.nrrd")] == ["Liver"]
    assert {key: sitk.ReadImage(tmp_path / "b.nrrd").GetMetaData(key) for key in fields} == fields


def test_legacy_mitk_labels_are_read_from_xml(tmp_path):
    template = (
        '<?xml version="1.0" encoding="" ?>\n<Label>\n<property key="name"><string value="{}"/></property>\n'
        '<property key="value"><unsigned value="{}"/></property>\n</Label>\n'
    )
    labels = {"000_00000": ("Exterior", 0), "000_00001": ("Skin", 1), "001_00001": ("Liver", 1)}
    fields = {f"org.mitk.label_{key}": template.format(*label) for key, label in labels.items()}
    source = save_image(make_mitk_image([IS_BORDER, IS_ORGAN], fields), tmp_path / "a.nrrd")
    assert [label.name for label in list_labels(source)] == ["Skin", "Liver"]
    np.testing.assert_allclose(get_organ_points(read_segment(source, "Liver")), EXPECTED, atol=1e-4)


@pytest.mark.parametrize("groups", ["[{", "[1]", '[{"labels": [{}]}]', '[{}, {}, {"labels": [{"value": 1}]}]'])
def test_an_invalid_mitk_label_list_is_rejected(groups):
    with pytest.raises(ShapePriorError, match="MITK label"):
        read_segment(make_mitk_image([IS_ORGAN, IS_BORDER], {MITK_GROUPS_KEY: groups}), 1)


@pytest.mark.parametrize("name", ["a.dcm", "1.2.3", "a.nii.gz", "a.seg.nrrd"])
@pytest.mark.parametrize(("uid", "expected"), [(b"66.5", "surface segmentation"), (b"481.3\0", "RT structure set")])
def test_an_unsupported_dicom_object_is_rejected_under_any_name(name, uid, expected, tmp_path):
    uid = b"1.2.840.10008.5.1.4.1.1." + uid
    with_preamble = bytes(128) + b"DICM" + struct.pack("<HH2sH", 2, 2, b"UI", len(uid)) + uid
    implicit_vr = struct.pack("<HHI", 8, 0x16, len(uid)) + uid
    for content in with_preamble, implicit_vr:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(ShapePriorError, match=f"is a DICOM {expected}, which is not supported"):
            read_segment(tmp_path / name)


def test_a_dicom_image_and_a_converted_segmentation_are_accepted(tmp_path):
    assert read_scan(save_image(MASK[:, :, 9] + 1, tmp_path / "a.dcm")).voxels.any()
    converted = sitk.Image(MASK)
    converted.SetMetaData("0008|0016", "1.2.840.10008.5.1.4.1.1.66.4")
    assert read_segment(save_image(converted, tmp_path / "a.nrrd")).organ.voxel_count == IS_ORGAN.sum()
