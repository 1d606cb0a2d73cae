"""DICOM series and SEG, in and out: geometry, references, codes, pairing and patient identifiers."""

import re
import shutil
from base64 import b64decode
from dataclasses import replace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from organ_pairs import GRID, make_pair, mislabel_lobe
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid
from shapes import make_organ

import ShapePriorLib as sp
from ShapePriorLib.batch import refine_files
from ShapePriorLib.batch.jobs import find_image_cases, plan_jobs
from ShapePriorLib.cli import main
from ShapePriorLib.errors import ShapePriorError
from ShapePriorLib.geometry.grid import Grid, Volume
from ShapePriorLib.io.archive.resume import hash_files
from ShapePriorLib.io.cases.discovery import find_cases
from ShapePriorLib.io.cases.labels import list_labels, read_segment
from ShapePriorLib.io.cases.pairing import find_scans
from ShapePriorLib.io.cases.scans import attach_scan
from ShapePriorLib.io.images.files import read_image
from ShapePriorLib.io.images.scans import read_scan
from ShapePriorLib.results.segmentation import Segmentation

hd = pytest.importorskip("highdicom")

PATIENT_NAME = "Müller^Confidential"
STEPS = np.array([[0, 0, 2.5], [-0.48, 0.64, 0], [0.56, 0.42, 0]])
SCAN = Volume(
    np.random.default_rng(0).integers(-900, 900, (8, 9, 11)), Grid((8, 9, 11), np.array([5, -7, 30.0]), STEPS)
)
MASKS = np.zeros((8, 9, 11, 2), bool)
MASKS[[2, 3, 5], 1:6, 2:9, 0] = MASKS[3, 4:8, 3:5, 1] = True


def save_series(directory, scan=SCAN, **fields):
    """Write `scan` with file names and instance numbers in descending order, and return the headers in slice order."""
    directory.mkdir(parents=True, exist_ok=True)
    grid, headers = scan.grid, []
    axes = grid.steps / grid.spacing[:, None]
    shared = {key: generate_uid() for key in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")}
    for index, plane in enumerate(scan.voxels):
        header = pydicom.Dataset()
        header.update(shared | {"SOPClassUID": CTImageStorage, "SOPInstanceUID": generate_uid(), "Modality": "CT"})
        header.update(dict.fromkeys(["PatientBirthDate", "PatientSex", "StudyID", "StudyDate", "StudyTime"]))
        header.SpecificCharacterSet, header.PatientName, header.PatientID = "ISO_IR 100", PATIENT_NAME, "Confidential"
        header.AccessionNumber, header.SeriesNumber, header.InstanceNumber = "", 2, 99 - index
        header.ImagePositionPatient = (grid.origin + index * grid.steps[0]).round(5).tolist()
        header.ImageOrientationPatient = np.r_[axes[2], axes[1]].round(8).tolist()
        header.PixelSpacing, header.SliceThickness = grid.spacing[1:].round(8).tolist(), 4
        header.RescaleSlope, header.RescaleIntercept = 1, -1024
        header.set_pixel_data((plane + 1024).astype(np.uint16), "MONOCHROME2", 16)
        header.update(fields)
        header.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        header.save_as(directory / f"IM{header.SeriesNumber}{header.InstanceNumber}", enforce_file_format=True)
        headers.append(header)
    return headers


def save_seg(path, headers, masks=MASKS, kind="BINARY"):
    """Write `masks` (Z, Y, X, S) with highdicom, which omits the empty frames."""
    category = hd.sr.CodedConcept("123037004", "SCT", "Anatomical Structure")
    types = [hd.sr.CodedConcept("10200004", "SCT", "Liver"), hd.sr.CodedConcept("108369006", "SCT", "Neoplasm")]
    descriptions = [
        hd.seg.SegmentDescription(index + 1, code.meaning, category, code, "MANUAL")
        for index, code in enumerate(types[: masks.shape[-1]])
    ]
    hd.seg.Segmentation(headers, masks, kind, descriptions, hd.UID(), 1, hd.UID(), 1, *"abcd").save_as(path)
    return path


def read_masks(path, headers):
    uids = [header.SOPInstanceUID for header in headers]
    return hd.seg.segread(path).get_pixels_by_source_instance(uids, assert_missing_frames_are_empty=True)


def assert_same_volume(actual, expected):
    np.testing.assert_array_equal(actual.voxels, expected.voxels)
    np.testing.assert_allclose(actual.grid.corners, expected.grid.corners, atol=1e-4)


@pytest.mark.parametrize("source", ["", "study/ct", "study/ct/IM295"])
@pytest.mark.parametrize("tilt", [0, 0.7])
def test_a_series_has_exact_voxels_and_geometry(source, tilt, tmp_path):
    expected = replace(SCAN, grid=replace(SCAN.grid, steps=STEPS + np.outer([tilt, 0, 0], STEPS[1])))
    save_series(tmp_path / "study/ct", expected)
    save_series(tmp_path / "study/ct", SeriesNumber=1, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    assert_same_volume(read_scan(tmp_path / source), expected)
    assert not read_image(tmp_path / source, "").image.GetMetaDataKeys()


def test_several_series_need_one_file(tmp_path):
    save_series(tmp_path)
    save_series(tmp_path, other := replace(SCAN, voxels=-SCAN.voxels), SeriesNumber=3)
    with pytest.raises(ShapePriorError, match=r"2 DICOM series .*CT number 3 with 8 slices"):
        read_scan(tmp_path)
    assert_same_volume(read_scan(tmp_path / "IM399"), other)
    assert len(find_image_cases(sorted(tmp_path.iterdir()))) == 2


def test_an_incomplete_or_repeated_series_is_rejected(tmp_path):
    headers = save_series(tmp_path)
    digest = hash_files([tmp_path / "IM299"])
    (tmp_path / "IM295").write_bytes((tmp_path / "IM295").read_bytes()[:-20])
    assert hash_files([tmp_path / "IM299"]) != digest
    with pytest.raises(ShapePriorError, match="IM295: is a truncated"):
        read_scan(tmp_path)
    (tmp_path / "IM295").unlink()
    with pytest.raises(ShapePriorError, match=r"missing slice.* 5 mm after slice 4"):
        read_scan(tmp_path)
    save_series(tmp_path, SeriesNumber=3, SeriesInstanceUID=headers[0].SeriesInstanceUID)
    with pytest.raises(ShapePriorError, match="several slices at one position"):
        read_scan(tmp_path)


@pytest.mark.parametrize(
    ("mask", "series"),
    [
        ("masks/{}.dcm", "ct/{}"),
        ("masks/{}.seg.dcm", "ct/{}/1.2.3/4.5"),
        ("ct/{}/SEG", "ct/{}/portal"),
        ("ct/{}/a.dcm", "ct/{}"),
    ],
)
def test_series_are_paired_by_path(mask, series, tmp_path):
    for patient in "p1", "p2":
        (path := tmp_path / mask.format(patient)).parent.mkdir(parents=True, exist_ok=True)
        save_seg(path, save_series(tmp_path / series.format(patient)))
    expected = [tmp_path / series.format(patient) for patient in ("p1", "p2")]
    assert find_scans(find_cases(tmp_path / mask.split("/")[0]), tmp_path / "ct") == expected
    assert [case.source for case in find_image_cases(tmp_path / "ct")] == expected


@pytest.mark.parametrize("with_series", [False, True])
def test_a_seg_round_trip_keeps_overlaps_codes_and_references(with_series, tmp_path):
    headers = save_series(tmp_path / "ct")
    segment = read_segment(save_seg(tmp_path / "in.dcm", headers), "liver")
    assert [label.name for label in list_labels(tmp_path / "in.dcm")] == ["Liver", "Neoplasm"]
    if with_series:
        segment = attach_scan(segment, tmp_path / "ct", SCAN.grid)
    box = np.s_[0:8, 0:9, 0:11] if with_series else np.s_[2:6, 0:9, 0:11]
    assert_same_volume(Volume(segment.layers, segment.grid), Volume(MASKS[box] * [1, 2], SCAN.grid.crop(box)))
    segment.save_image(segment.source.image, tmp_path / "out.dcm")
    seg = hd.seg.segread(tmp_path / "out.dcm")
    assert_same_volume(
        Volume((again := read_segment(tmp_path / "out.dcm", 1)).layers, again.grid),
        Volume(segment.layers, segment.grid),
    )
    assert [item.SegmentAlgorithmType for item in seg.SegmentSequence] == ["SEMIAUTOMATIC", "MANUAL"]
    assert [item.segmented_property_type.value for item in seg.SegmentSequence] == ["10200004", "108369006"]
    assert (seg.PatientName, seg.ReferencedSeriesSequence[0].SeriesInstanceUID) == (
        PATIENT_NAME,
        headers[0].SeriesInstanceUID,
    )
    np.testing.assert_array_equal(read_masks(tmp_path / "out.dcm", headers), MASKS)


def test_codes_survive_an_nrrd_which_has_no_identifier(tmp_path):
    headers = save_series(tmp_path / "ct")
    segment = read_segment(save_seg(tmp_path / "in.dcm", headers), 1)
    segment.save_image(segment.source.image, tmp_path / "a.seg.nrrd")
    assert b"Confidential" not in (tmp_path / "a.seg.nrrd").read_bytes()
    segment = attach_scan(read_segment(tmp_path / "a.seg.nrrd", 1), tmp_path / "ct", SCAN.grid)
    segment.save_image(segment.source.image, tmp_path / "out.dcm")
    np.testing.assert_array_equal(read_masks(tmp_path / "out.dcm", headers), MASKS)
    assert hd.seg.segread(tmp_path / "out.dcm").SegmentSequence[1].segmented_property_type.value == "108369006"


def test_a_segmentation_is_automatic_and_never_replaces_a_slice(liver, tmp_path):
    headers = save_series(tmp_path / "ct")
    organ = read_segment(Volume(MASKS[..., 0].astype(np.uint8), SCAN.grid).to_image()).organ
    source = read_image(tmp_path / "ct", "")
    result = Segmentation(
        source, SCAN.grid, organ, liver.surface, np.ones(1), (), None, None, organ_name=liver.organ_name
    )
    result.save(tmp_path / "out.dcm")
    np.testing.assert_array_equal(read_masks(tmp_path / "out.dcm", headers), MASKS[..., :1])
    seg = hd.seg.segread(tmp_path / "out.dcm")
    assert seg.get_volume_geometry().geometry_equal(hd.get_volume_from_series(headers))
    (description,) = seg.SegmentSequence
    assert (description.SegmentAlgorithmType, description.segmented_property_type.value) == ("AUTOMATIC", "10200004")
    with pytest.raises(ShapePriorError, match="another kind"):
        result.save(shutil.copy(tmp_path / "ct/IM299", tmp_path / "slice.dcm"))


def test_unusable_seg_inputs_and_outputs_are_rejected(tmp_path):
    headers = save_series(tmp_path / "ct")
    save_series(tmp_path / "other")
    with pytest.raises(ShapePriorError, match="another series"):
        attach_scan(read_segment(save_seg(tmp_path / "a.dcm", headers), 1), tmp_path / "other", SCAN.grid)
    probabilities = MASKS * np.linspace(0, 1, 11)[:, None]
    with pytest.raises(ShapePriorError, match="holds fractions"):
        read_segment(save_seg(tmp_path / "b.dcm", headers, probabilities, "FRACTIONAL"), 1)
    with pytest.raises(ShapePriorError, match="must refer to a series"):
        plan_jobs(find_cases(tmp_path / "mask.nii.gz"), tmp_path / "out.dcm")


def test_a_batch_refines_a_seg_as_its_nifti_twin(model, tmp_path):
    mask = Volume.from_image(make_organ(20)).reorient_to_lps()
    noise = np.random.default_rng(0).integers(-20, 20, mask.grid.shape)
    scan = replace(mask, voxels=100 * (mask.voxels != 0) + noise)
    headers = save_series(tmp_path / "ct/p1", scan)
    voxels = mask.voxels != 0
    voxels[len(voxels) // 2] = False
    save_seg(tmp_path / "p1.dcm", headers, voxels[..., None])
    (summary,) = refine_files(model, tmp_path / "p1.dcm", tmp_path / "out", images=tmp_path / "ct")
    assert summary.changed, summary.error
    assert "Confidential" not in repr(summary)
    twin = sitk.DICOMOrient(Volume(voxels.astype(np.uint8), mask.grid).to_image(), "RAS")
    model.refine(twin, tmp_path / "ct/p1").save(tmp_path / "twin.dcm")
    np.testing.assert_array_equal(
        read_masks(tmp_path / "out/p1.dcm", headers), read_masks(tmp_path / "twin.dcm", headers)
    )


def test_a_report_shows_the_scan_without_any_identifier(model, tmp_path):
    mask = Volume.from_image(make_organ(20, spacing=2)).reorient_to_lps()
    voxels, noise = mask.voxels != 0, np.random.default_rng(0).integers(-20, 20, mask.grid.shape)
    headers = save_series(
        tmp_path / "ct/p1", replace(mask, voxels=100 * voxels + noise), InstitutionName="Confidential"
    )
    voxels[len(voxels) // 2] = False
    findings = sp.check(save_seg(tmp_path / "p1.dcm", headers, voxels[..., None]), model, images=tmp_path / "ct")
    sp.report(tmp_path / "report.html", findings=findings)
    page = (tmp_path / "report.html").read_bytes()
    content = page + b"".join(map(b64decode, re.findall(rb'base64,([^"]+)', page)))
    assert (
        b"image/jpeg" in page and b"Confidential" not in content and headers[0].StudyInstanceUID.encode() not in content
    )


def test_a_lobe_is_moved_between_the_segments_of_a_seg(model, tmp_path):
    labels = make_pair()
    noise = np.random.default_rng(0).integers(-20, 20, GRID.shape)
    headers = save_series(tmp_path / "ct", Volume(100 * (labels != 0) + noise, GRID))
    save_seg(tmp_path / "in.dcm", headers, mislabel_lobe(labels)[..., None] == [1, 2])
    organs = sp.load_organs([(replace(model, organ_name="liver"), None), (model, 2)])
    with pytest.raises(ShapePriorError, match="given to another organ too"):  # Segment 2 is coded as a neoplasm.
        organs.refine(tmp_path / "in.dcm")
    organs = sp.load_organs([(model, "liver"), (model, 2)])
    summaries = refine_files(organs, tmp_path / "in.dcm", tmp_path / "out.dcm", images=tmp_path / "ct")
    np.testing.assert_array_equal(read_masks(tmp_path / "out.dcm", headers), labels[..., None] == [1, 2])
    segments = pydicom.dcmread(tmp_path / "out.dcm").SegmentSequence
    assert [segment.SegmentAlgorithmType for segment in segments] == ["SEMIAUTOMATIC"] * 2
    sp.write_volumes([summary.volumes for summary in summaries], tmp_path / "volumes.csv")
    assert "Confidential" not in (tmp_path / "volumes.csv").read_text(encoding="utf-8")


def test_a_series_is_segmented_as_its_nifti_twin(scan, tmp_path, monkeypatch):
    scan = Volume.from_image(scan)
    scan = replace(scan, voxels=scan.voxels.clip(-1024))
    headers = save_series(tmp_path / "ct", scan)
    sitk.WriteImage(sitk.DICOMOrient(scan.to_image(), "RAS"), tmp_path / "twin.nii.gz")
    monkeypatch.chdir(tmp_path)
    assert main(["segment", "twin.nii.gz", "-o", "liver.nii.gz"]) == 0
    assert main(["segment", "ct", "--organs", "liver=6", "--table", "volumes.csv", "-o", "liver.dcm"]) == 0
    expected = Volume.from_image(sitk.ReadImage("liver.nii.gz")).reorient_to_lps().voxels
    assert expected.any()
    np.testing.assert_array_equal(read_masks(tmp_path / "liver.dcm", headers)[..., 0], expected)
    (segment,) = pydicom.dcmread("liver.dcm").SegmentSequence
    assert (segment.SegmentLabel, segment.SegmentAlgorithmType) == ("liver", "AUTOMATIC")
    table = (tmp_path / "volumes.csv").read_text(encoding="utf-8")
    assert table.splitlines()[1].startswith("ct,liver,6,ok,,") and "Confidential" not in table
