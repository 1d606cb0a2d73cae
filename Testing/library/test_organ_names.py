"""A bundled model refuses a segment that is named after another organ."""

import pytest
import SimpleITK as sitk
from saving import make_asymmetric_mask, make_segmentation, save_image

import ShapePriorLib as sp
from ShapePriorLib.cli import main
from ShapePriorLib.io.cases.labels import read_segment
from ShapePriorLib.synthetic import generate_mask, keep_slices
from ShapePriorLib.validation.names import check_organ_name

MASK = make_asymmetric_mask()


def test_a_slice_of_a_spleen_is_not_completed_as_a_liver(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    paint = keep_slices(generate_mask(sp.load("spleen"), seed=1, spacing=4), 1)
    save_image(make_segmentation(paint, [("Spleen", 0, 1, sitk.GetArrayFromImage(paint) > 0)]), tmp_path / "a.seg.nrrd")
    assert main(["complete", "a.seg.nrrd", "--label", "spleen", "-o", "b.seg.nrrd"]) == 1
    assert "named after the spleen, but the model is of the liver" in capsys.readouterr().err
    assert main(["complete", "a.seg.nrrd", "--model", "spleen", "-o", "b.seg.nrrd"]) == 0


def test_check_flags_a_file_that_is_named_after_another_organ(liver, tmp_path):
    (finding,) = sp.check(save_image(MASK, tmp_path / "kidney_left.nii.gz"), liver)
    assert finding.accident == "another organ" and "named after the kidney" in finding.reason


@pytest.mark.parametrize(
    ("file_name", "other_value", "organ_name"),
    [("spleen_12.nii", 0, "liver"), ("spleen.nii", 2, "liver"), ("spleen.nii", 0, "spleen"), ("spleen.nii", 0, "")],
)
def test_a_file_name_is_refused_only_if_it_states_the_organ_of_its_label(file_name, other_value, organ_name, tmp_path):
    image = sitk.Image(MASK)
    image[0, 0, 0] = other_value
    check_organ_name(read_segment(save_image(image, tmp_path / file_name), 1), organ_name)
