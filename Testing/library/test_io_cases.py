"""Case discovery, case naming, and pairing of cases with scans."""

import json

import numpy as np
import pytest
import SimpleITK as sitk
from saving import make_asymmetric_mask, make_image_like, save_image
from shapes import make_organ

import ShapePriorLib as sp
from ShapePriorLib.cli.program import main
from ShapePriorLib.errors import ShapePriorError
from ShapePriorLib.io.cases import discovery
from ShapePriorLib.io.cases.directories import RESUME_DIRECTORY
from ShapePriorLib.io.cases.discovery import CaseSource, check_case_labels, find_cases
from ShapePriorLib.io.cases.pairing import find_scans
from ShapePriorLib.io.images.scans import read_scan

MASK = make_asymmetric_mask()
SCAN = make_image_like(MASK, np.random.default_rng(0).normal(40, 30, MASK.GetSize()[::-1]).astype(np.int16))


def write_images(directory, masks="", scans=""):
    for image, names in (MASK, masks), (SCAN, scans):
        for name in names.split():
            save_image(image, directory / name)
    return directory


def find_names(*arguments):
    return [case.name for case in find_cases(*arguments)]


def test_scans_hidden_files_and_detached_data_files_are_not_cases(tmp_path, caplog):
    write_images(tmp_path, "b.nii.gz a.mhd c.nhdr d.seg.nrrd e.nii .f.nii refined/b.nii.gz", "ct.nii.gz mr.nrrd")
    sitk.WriteImage(SCAN - 1000, tmp_path / "raw.nrrd")
    for name in "._b.nii.gz", ".DS_Store", "notes.txt":
        (tmp_path / name).write_text("not an image")
    assert find_names(tmp_path) == ["a", "b", "c", "d", "e"]
    for name in "ct.nii.gz", "mr.nrrd", "raw.nrrd", "notes.txt", "refined":
        assert str(tmp_path / name) in caplog.text
    assert "a.zraw" not in caplog.text and "a.raw" not in caplog.text and ".f.nii" not in caplog.text


@pytest.mark.parametrize("stray", ["overview.nii.gz", "liver.nii.gz"])
def test_a_stray_image_above_directories_of_cases_is_rejected_with_both_readings(stray, tmp_path):
    write_images(tmp_path, f"{stray} p1/liver.nii.gz p2/liver.nii.gz")
    with pytest.raises(ShapePriorError, match=f"may be {stray}, or the 2 files in p1/, p2/"):
        find_cases(tmp_path)


def test_earlier_results_below_the_cases_are_skipped(tmp_path):
    write_images(tmp_path, "a.nii first/a.nii second/a.nii")
    for directory in "first", "second":
        (tmp_path / directory / RESUME_DIRECTORY).mkdir()
    assert find_names(tmp_path) == ["a"]
    (tmp_path / "a.nii").rename(tmp_path / "stray.nii")
    with pytest.raises(ShapePriorError, match="2 files in first/, second/"):
        find_cases(tmp_path)


@pytest.mark.parametrize("label", [None, "liver"])
def test_a_mask_in_an_unread_format_is_a_case_that_fails(label, tmp_path):
    write_images(tmp_path, "p1/liver.nii.gz", "p1/ct.nii.gz p2/ct.nii.gz")
    for name in "p1/liver.npz", "p2/liver.mgz":
        (tmp_path / name).write_text("voxels")
    cases = find_cases(tmp_path, label)
    assert [case.name for case in cases] == ["p1/liver", "p2/liver"]
    with pytest.raises(ShapePriorError, match=r"liver\.mgz: is not an image of a known format"):
        cases[1].read_segment()


def test_an_unreadable_file_is_listed_as_a_case(tmp_path):
    (write_images(tmp_path, "a.nii.gz") / "b.nii.gz").write_text("x")
    assert find_names(tmp_path) == ["a", "b"]


def test_patient_directories_disambiguate_equal_file_names(tmp_path):
    write_images(tmp_path, "p1/liver.nii.gz p2/liver.nii.gz", "p1/ct.nii.gz p2/ct.nii.gz")
    (tmp_path / "loop").symlink_to(tmp_path)
    assert find_names(tmp_path) == find_names(sorted(tmp_path.glob("p*/liver.nii.gz"))) == ["p1/liver", "p2/liver"]


def test_label_selects_among_per_organ_files(tmp_path):
    write_images(
        tmp_path, "p1/s/liver.nii.gz p1/s/spleen.nii.gz p2/s/liver.nii.gz p2/s/spleen.nii.gz p3/s/spleen.nii.gz"
    )
    cases = find_cases(tmp_path, "Liver")
    assert [case.name for case in cases if case.source.name == "liver.nii.gz"] == ["p1/s/liver", "p2/s/liver"]
    assert cases[0].read_segment("Liver").organ.voxel_count == sitk.GetArrayFromImage(MASK).sum()
    with pytest.raises(ShapePriorError, match="no label 'Liver'"):
        cases[2].read_segment("Liver")
    with pytest.raises(ShapePriorError, match="--label liver"):
        find_cases(tmp_path)


def test_names_stay_unique_across_formats_and_images(tmp_path):
    sources = [tmp_path / "a.nii", MASK, str(tmp_path / "a.nrrd"), CaseSource("mine", MASK), tmp_path / "b.1.nii"]
    assert find_names(sources) == ["a.nii", "case 2", "a.nrrd", "mine", "b.1"]


def test_empty_duplicate_or_too_many_cases_are_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(discovery, "MAX_CASES", 3)
    for sources, cause in ([], "no label maps"), (tmp_path, "no label maps"), (["a.nii"] * 2, "given 2 times"):
        with pytest.raises(ShapePriorError, match=cause):
            find_cases(sources)
    with pytest.raises(ShapePriorError, match="4 cases are more than the limit"):
        find_cases([MASK] * 4)


@pytest.mark.parametrize(
    ("masks", "scans"),
    [
        ("labels/a1.nii labels/a10.nii", "images/a1.nrrd images/a10.nii"),
        ("labelsTr/x_0000.nii labelsTr/x_0001.nii", "imagesTr/x_0000_0000.nii imagesTr/x_0001_0000.nii"),
        ("labelsTr/abc.nii labelsTs/xyz.nii", "imagesTr/abc_0000.nii imagesTs/xyz_0000.nii"),
        ("segmentation-1.nii segmentation-2.nii", "volume_pt1/volume-1.nii volume_pt2/volume-2.nii"),
        ("a_seg.nii b_seg.nii", "a.nii b.nii"),
        ("p1/segmentations/liver.nii p2/segmentations/liver.nii", "p1/ct.nii p2/portal.nii"),
        ("p1/manual/liver.nii p2/liver.nii", "p1/ct.nii p2/nifti/portal.nii"),
        ("seg/s7/liver.nii seg/s8/liver.nii", "ct/s7.nii ct/s8.nii"),
        ("seg/s7/liver.nii", "ct/s7.nii"),
        ("p1/post/liver.nii p1/pre/liver.nii p2/pre/liver.nii", "p1/post/ct.nii p1/pre/ct.nii p2_pre.nii"),
    ],
)
def test_scans_are_paired_by_case_name(masks, scans, tmp_path):
    cases = find_cases(write_images(tmp_path, masks, scans))
    assert find_scans(cases, tmp_path) == [tmp_path / scan for scan in scans.split()]


@pytest.mark.parametrize(
    ("masks", "scans", "cause"),
    [
        ("labels/a1.nii", "images/a10.nii", "no scan"),
        ("manual/a.nii", "manual/b.nii", "no scan"),
        ("p1/post/liver.nii p2/liver.nii", "p1/pre/ct.nii", "no scan"),
        ("p1/post/liver.nii p2/liver.nii", "p1/pre.nii", "no scan"),
        ("p1/post/liver.nii", "p2/post/ct.nii", "no scan"),
        ("labels/post/p1.nii", "images/pre/p1.nii", "no scan"),
        ("p1/liver_2.nii p2/liver.nii", "p1/ct_1.nii", "no scan"),
        ("labels/a.nii", "early/a.nii late/a.nii", "may be any of .*early.*late"),
        ("p1/liver.nii p2/liver.nii", "p1/ct.nii p1/mr.nii", r"may be any of .*ct\.nii.*mr\.nii"),
        ("a_mask.nii a_seg.nii", "images/a.nii", "scan of any of a_mask, a_seg"),
    ],
)
def test_a_missing_contradictory_or_ambiguous_scan_is_not_paired(masks, scans, cause, tmp_path):
    cases = find_cases(write_images(tmp_path, masks, scans))
    with pytest.raises(ShapePriorError, match=cause):
        raise find_scans(cases, tmp_path)[0]


def test_another_mask_with_the_name_of_the_case_is_not_its_scan(tmp_path):
    write_images(tmp_path, "p1/liver.nii p1/liver_pred.nii", "p1/ct.nii")
    assert find_scans(find_cases(tmp_path / "p1/liver.nii"), tmp_path) == [tmp_path / "p1/ct.nii"]


@pytest.mark.parametrize("label_count", [0, 1, 100])
def test_a_label_map_is_rejected_as_a_scan(label_count):
    voxels = np.zeros((40, 40, 80), np.uint8)
    voxels[:, :, :20] = (np.arange(1600) % max(label_count, 1) + bool(label_count)).reshape(40, 40, 1)
    with pytest.raises(ShapePriorError, match="is a label map"):
        read_scan(sitk.GetImageFromArray(voxels))


def test_a_scan_that_is_mostly_zero_padding_is_accepted():
    assert read_scan(sitk.Mask(sitk.Abs(SCAN), MASK)).voxels.max() > 1


def test_build_rejects_label_maps_as_scans_before_correspondence(tmp_path):
    write_images(tmp_path, "labels/a.nii images/a.nii")
    with pytest.raises(ShapePriorError, match=r"images.a\.nii: is a label map"):
        sp.build(tmp_path / "labels", images=tmp_path / "images")


def test_a_label_that_no_case_has_is_rejected(tmp_path, caplog):
    both = sitk.Image(MASK)
    both[0, 0, 0] = 2
    check_case_labels(find_cases([MASK, both]), "1,2")
    assert not caplog.text
    check_case_labels(find_cases([MASK]), "1,2")
    assert "no case has the label 2" in caplog.text
    with pytest.raises(ShapePriorError, match=r"no case has the label 3; .* are 1, 2"):
        check_case_labels(find_cases([MASK, both]), "1,3")
    with pytest.raises(ShapePriorError, match="no case has the label 'tumor'"):
        sp.correspond(write_images(tmp_path, "p1/liver.nii p2/liver.nii"), "liver,tumor")


def test_check_and_refine_reject_a_label_that_no_case_has(model, tmp_path):
    directory = write_images(tmp_path / "in", "liver.nii")
    with pytest.raises(ShapePriorError, match="no case has the label 'tumor'"):
        sp.check(directory, model, "liver,tumor")
    with pytest.raises(ShapePriorError, match="no case has the label 'tumor'"):
        sp.refine_files(model, directory, tmp_path / "out", label="liver,tumor")


def test_one_result_logs_a_missing_label_and_lost_segment_names(model, tmp_path, caplog):
    image = make_organ(20, spacing=4)
    image.SetMetaData("Segment0_Name", "liver")
    result = model.refine(image, label="liver,tumor")
    result.save(tmp_path / "a.seg.nrrd")
    assert caplog.messages == ["the mask: has no label 'tumor', so only the others were selected"]
    result.save(tmp_path / "a.nii.gz")
    assert "drops the segment names" in caplog.text


def test_the_command_names_a_skipped_file_as_a_note(tmp_path, capsys):
    (tmp_path / "liver.xyz").write_text("voxels")
    assert main(["check", str(tmp_path), "--progress", "json"]) == 1
    note, error = map(json.loads, capsys.readouterr().err.splitlines())
    assert (note["event"], error["event"]) == ("note", "error") and note["message"].endswith("liver.xyz")


def test_the_label_of_a_case_overrides_the_default_label():
    assert CaseSource("a", MASK * 2, label=2).read_segment(1).labels[0].value == 2
