"""Recognising organs, refining several at once, and checking a directory of them."""

import csv
from functools import cache
from types import SimpleNamespace

import numpy as np
import qt
import SimpleITK as sitk
import slicer
from fakes.gui_driver import open_effect
from scene_helpers import compute_overlap_fraction, get_patient, load_segmentation, read_voxels, to_image, write_cases

import ShapePriorLib as sp
from ShapePriorLib import synthetic
from ShapePriorLib.geometry.grid import compute_dice
from ShapePriorScene.organs import get_parts

SPLEEN_TERMINOLOGY = "Context~SCT^123037004^Anatomical Structure~SCT^78961009^Spleen~^^~Regions~^^~^^"


@cache
def get_abdomen():
    """Return the masks of a liver, its left `lobe` and a spleen to the left of it, on the grid of the image `like`."""
    spleen = sitk.GetArrayFromImage(synthetic.generate_mask(sp.load("spleen"), 1, spacing=4)) > 0
    liver = np.pad(get_patient().truth, [(0, 0), (0, 0), (0, spleen.shape[2])])
    spleen = np.pad(spleen, [(total - size, 0) for total, size in zip(liver.shape, spleen.shape, strict=True)])
    like = sitk.GetImageFromArray(liver.astype(np.uint8))
    like.SetSpacing([4] * 3)
    lobe = liver & (np.arange(liver.shape[2]) > np.percentile(np.nonzero(liver)[2], 88))
    return SimpleNamespace(like=like, liver=liver, spleen=spleen, lobe=lobe)


def test_a_segment_gets_the_model_that_its_terminology_or_the_user_states(panel, context):
    case = get_abdomen()
    node = load_segmentation({"Segment_1": case.spleen}, case.like)
    segment = node.GetSegmentation().GetSegment("Segment_1")
    panel.select_option("Segmentation:", "patient")
    assert "taken for a liver" in panel.get_visible_text()
    panel.select_option("Model:", "Spleen")
    assert "taken for a spleen" in panel.get_visible_text() and context.logic.model.organ_name == "spleen"
    panel.select_option("Model:", "Liver")
    segment.SetTerminology(SPLEEN_TERMINOLOGY)
    panel.click_button("Refine")
    assert "Recognised as the spleen" in panel.get_visible_text() and "looks right" in panel.get_visible_text()
    assert len(context.session.edit.proposal.surface.points) == len(sp.load("spleen").mean)
    panel.click_button("Cancel")
    for name, reason in ("pancreas", "no bundled model of the pancreas"), ("liver tumour", "is a lesion"):
        segment.SetName(name)
        panel.wait_until()
        assert reason in panel.get_visible_text() and not panel.find_button("Complete").enabled


def test_a_lesion_is_a_part_of_the_only_organ_that_its_name_fits():
    names = "liver", "kidney_left", "kidney_right", "liver tumor", "kidney_cyst_left", "renal mass", "tumour"
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    for name in names:
        node.GetSegmentation().AddEmptySegment(name, name)
    assert [get_parts(node, name) for name in names[:3]] == [("liver tumor",), ("kidney_cyst_left",), ()]


def test_a_lobe_under_the_spleens_label_is_moved_in_one_undo_step():
    case, empty = get_abdomen(), np.zeros_like(get_abdomen().liver)
    masks = {"spleen": case.spleen | case.lobe, "liver": case.liver & ~case.lobe, "kidney_left": empty}
    node = load_segmentation(masks, case.like)
    with open_effect(node, "liver", None) as driver:
        driver.click_button("Refine all organs")
        ((change, location, _confidence), *_) = driver.get_table_rows("Correction")
        assert change.startswith("Move") and location.startswith("spleen to liver")
        assert "Kidney_left: the segment is empty" in driver.get_visible_text()
        driver.click_button("Apply")
        liver, spleen = (read_voxels(node, name, empty.shape) for name in ("liver", "spleen"))
        assert compute_overlap_fraction(liver, of=case.lobe) > 0.95 and compute_dice(spleen, case.spleen) > 0.98
        assert not (liver & spleen).any() and f"became {liver.sum() * 0.064:,.0f} mL" in driver.get_visible_text()
        driver.editor.logic.Undo()
        assert all(np.array_equal(read_voxels(node, name, empty.shape), mask) for name, mask in masks.items())


def test_a_directory_of_numbered_labels_gives_volumes_and_opens_with_named_organs(panel, tmp_path):
    case = get_abdomen()
    label_maps = [6 * case.liver + case.spleen, 6 * case.liver]
    directory = write_cases(tmp_path / "masks", [to_image(labels, case.like) for labels in label_maps])
    panel.open_tab("Check a directory")
    panel.select_option("Masks:", "Choose a directory...", str(directory))
    panel.click_button("Check cases")
    assert panel.get_table_rows("Label") == [["1"], ["6"]]
    panel.enter_value("Organs:", "liver=6, spleen=1")
    panel.click_button("Check cases")
    panel.click_button("Save table...", str(tmp_path / "volumes.csv"))
    saved = {
        (row["case"], row["organ"]): row
        for row in csv.DictReader((tmp_path / "volumes.csv").read_text("utf-8-sig").splitlines())
    }
    assert saved["patient2", "spleen"]["status"] == "absent" and len(saved) == 4
    assert float(saved["patient1", "spleen"]["volume_before_ml"]) == round(case.spleen.sum() * 0.064, 3)

    panel.click_row("Case", f"patient1 | spleen | {case.spleen.sum() * 0.064:,.0f} mL")
    panel.click_button("Fix this case")
    assert panel.find_field("Segment:", qt.QComboBox).currentText == "spleen"
    assert panel.find_button("Refine all organs").enabled
