"""The Segment Editor effect, on a real scene and with the real worker process."""

import os
import signal

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from fakes.gui_driver import open_effect
from scene_helpers import (
    add_linear_transform,
    compute_overlap_fraction,
    find_voxel,
    get_patient,
    load_segmentation,
    load_volume,
    read_voxels,
    to_image,
    to_world_ras,
)

from ShapePriorLib.geometry.grid import compute_dice
from ShapePriorLib.worker.mailbox import Mailbox

FAT_HU = -100


@pytest.fixture
def effect():
    case = get_patient()
    with open_effect(load_segmentation({"liver": case.damaged}), "liver", load_volume(case.scan)) as driver:
        yield driver


@pytest.fixture
def axial_view(scene):
    view = scene.AddNewNodeByClass("vtkMRMLSliceNode")
    view.SetOrientationToAxial()
    return view


def read_liver(driver):
    return read_voxels(driver.editor.node.GetSegmentationNode(), "liver")


def get_visible_slice_index(view):
    r, a, s = (view.GetSliceToRAS().GetElement(row, 3) for row in range(3))
    return get_patient().mask.TransformPhysicalPointToIndex((-r, -a, s))[2]


def extract_true_slice(index):
    return get_patient().truth & (np.arange(len(get_patient().truth)) == index)[:, None, None]


def test_refine_previews_then_applies_as_one_step_of_the_editors_undo(effect, context, axial_view):
    case = get_patient()
    assert not effect.find_button("Apply").enabled
    effect.click_button("Refine")
    assert np.array_equal(read_liver(effect), case.damaged)
    assert compute_overlap_fraction(read_voxels(context.logic.preview.node, "add"), of=case.gap) > 0.6
    effect.click_row("Correction", "Remove")
    assert case.leak[get_visible_slice_index(axial_view)].any()

    effect.click_button("Apply")
    assert compute_overlap_fraction(read_liver(effect), of=case.leak) < 0.4
    assert compute_overlap_fraction(read_liver(effect), of=case.gap) > 0.6
    assert "Applied" in effect.get_visible_text() and context.logic.preview.node is None
    effect.editor.logic.Undo()
    assert np.array_equal(read_liver(effect), case.damaged) and not effect.editor.logic.CanUndo()


def test_a_rejected_correction_is_not_applied(effect):
    effect.click_button("Refine")
    effect.click_row("Correction", "Remove", box=True)
    effect.click_button("Apply")
    assert compute_overlap_fraction(read_liver(effect), of=get_patient().leak) > 0.9
    assert compute_overlap_fraction(read_liver(effect), of=get_patient().gap) > 0.6


def test_correct_segment_is_unchanged():
    case = get_patient()
    with open_effect(load_segmentation({"liver": case.truth}), "liver", load_volume(case.scan)) as driver:
        driver.click_button("Refine")
        assert "looks right" in driver.get_visible_text()
        assert not driver.find_button("Apply").enabled
        driver.click_button("Complete")
        assert "nothing to add" in driver.get_visible_text() and "looks right" not in driver.get_visible_text()


@pytest.mark.parametrize("masking", ["segment", "intensity"])
def test_the_editable_area_and_other_segments_are_respected_under_a_parent_transform(masking):
    case = get_patient()
    upper = np.zeros_like(case.truth)
    middle = int(np.argwhere(case.gap)[:, 0].mean())
    upper[middle:] = True
    node, scan = load_segmentation({"liver": case.damaged, "upper": upper}), load_volume(case.scan)
    parent = add_linear_transform(5, (15, 0, 0))
    for child in node, scan:
        child.SetAndObserveTransformNodeID(parent.GetID())
    with open_effect(node, "liver", scan) as driver:
        if masking == "segment":
            driver.editor.node.SetMaskSegmentID("upper")
            driver.editor.node.SetMaskMode(node.EditAllowedInsideSingleSegment)
            editable = upper
        else:
            driver.editor.node.SetSourceVolumeIntensityMaskRange(110, 1000)
            driver.editor.node.SetSourceVolumeIntensityMask(True)
            editable = slicer.util.arrayFromVolume(scan) >= 110
        driver.click_button("Refine")
        assert "limited by the editable area" in driver.get_visible_text()
        driver.click_button("Apply")
        assert np.array_equal(read_liver(driver)[~editable], case.damaged[~editable])
        assert compute_overlap_fraction(read_liver(driver), of=case.gap & editable) > 0.6
        assert np.array_equal(read_voxels(node, "upper"), upper)


def test_resection_is_filled_only_without_scan_and_on_request():
    case = get_patient()
    resected_scan = sitk.Mask(case.scan, to_image(~case.gap), FAT_HU)
    with open_effect(
        load_segmentation({"liver": case.truth & ~case.gap}), "liver", load_volume(resected_scan)
    ) as driver:
        driver.click_button("Refine")
        assert not driver.find_button("Apply").enabled
        driver.click_button("Use the source volume as the scan")
        driver.wait_until(lambda: "shape alone" in driver.get_visible_text())
        assert not driver.find_button("Apply").enabled
        driver.click_button("Tick the likely corrections too")
        assert driver.find_button("Apply").enabled


def test_a_segment_ticked_as_part_of_the_organ_is_not_a_missing_part():
    case = get_patient()
    node = load_segmentation({"liver": case.truth & ~case.gap, "tumour": case.gap})
    with open_effect(node, "liver", load_volume(case.scan)) as driver:
        driver.click_row("", "tumour", box=True)
        driver.click_button("Refine")
        assert not driver.find_button("Apply").enabled
        assert f"{case.truth.sum() * 0.064:,.0f} mL" in driver.get_visible_text()


def test_a_preview_made_stale_by_painting_is_never_applied(effect):
    effect.click_button("Refine")
    stroke = np.zeros_like(get_patient().truth)
    stroke[2, 2:5, 2:5] = True
    effect.editor.paint_voxels(stroke)
    effect.find_button("Apply").click()  # Before the next poll of the scene.
    effect.wait_until()
    assert np.array_equal(read_liver(effect), get_patient().damaged | stroke)
    assert "preview was discarded" in effect.get_visible_text()


def test_later_previews_send_neither_the_scan_nor_the_unchanged_segment(effect, context, axial_view, monkeypatch):
    effect.click_button("Refine")
    sent_names, write_message = [], Mailbox.write_message
    monkeypatch.setattr(
        Mailbox, "write_message", lambda box, value: sent_names.append([*value[1]]) or write_message(box, value)
    )
    effect.editor.click_in_view(axial_view, to_world_ras(find_voxel(get_patient().leak)))
    effect.wait_until()
    assert sent_names == [[]] and len(context.session.edit.proposal.clicks.inside) == 1


def test_a_preview_of_a_scan_that_has_since_moved_is_never_applied(effect):
    effect.click_button("Refine")
    effect.editor.node.GetSourceVolumeNode().SetAndObserveTransformNodeID(add_linear_transform(0, (900, 0, 0)).GetID())
    effect.find_button("Apply").click()
    effect.wait_until()
    assert np.array_equal(read_liver(effect), get_patient().damaged) and "does not overlap" in effect.get_visible_text()


def test_completion_updates_after_leaving_the_painted_slice(context, axial_view):
    case = get_patient()
    with open_effect(load_segmentation({"liver": case.slices}), "liver", load_volume(case.scan)) as driver:
        driver.click_button("Complete")
        assert "90% interval" in driver.get_visible_text()
        first_edit, suggested = context.session.edit, context.session.edit.proposal.next_slice
        driver.click_button("Go to the best slice to paint next")
        assert suggested.axis != 2 or get_visible_slice_index(axial_view) == suggested.index

        index = int(np.flatnonzero(case.slices.any(axis=(1, 2)))[1]) + 3
        axial_view.SetSliceOffset(case.mask.TransformIndexToPhysicalPoint((0, 0, index))[2])
        driver.editor.host.deactivate()  # As selecting the Paint effect does.
        driver.editor.paint_voxels(extract_true_slice(index))
        driver.wait_until(lambda: "leave this slice" in context.session.message)
        assert context.session.edit is first_edit and context.logic.preview.node

        axial_view.SetSliceOffset(axial_view.GetSliceOffset() + 12)
        driver.wait_until(lambda: context.session.edit is not first_edit)
        driver.editor.host.activate()
        driver.wait_until()
        driver.click_button("Apply")
        assert "Applied" in driver.get_visible_text() and "90% interval" in driver.get_visible_text()
        assert np.array_equal(read_liver(driver)[index], case.truth[index])
        assert compute_dice(read_liver(driver), case.truth) > 0.88
        driver.editor.logic.Undo()
        driver.wait_until()
        assert "90% interval" not in driver.get_visible_text()


def test_worker_process_is_reused_and_restarted_after_crash(effect, context):
    effect.click_button("Refine")
    pid = context.fitter.process.processId()
    effect.click_button("Refine")
    assert context.fitter.process.processId() == pid
    effect.find_button("Refine").click()
    os.kill(pid, signal.SIGKILL)
    effect.wait_until()
    assert "worker process stopped" in effect.get_visible_text()
    assert np.array_equal(read_liver(effect), get_patient().damaged)
    effect.click_button("Refine")
    assert effect.find_button("Apply").enabled


@pytest.mark.parametrize("during_fit", [False, True])
@pytest.mark.parametrize("removed_item", ["segment", "node", "scene"])
def test_removing_the_segment_ends_the_preview(effect, context, scene, removed_item, during_fit):
    node = effect.editor.node.GetSegmentationNode()
    effect.find_button("Refine").click()
    if not during_fit:
        effect.wait_until()
    remove = {
        "segment": lambda: node.RemoveSegment("liver"),
        "node": lambda: scene.RemoveNode(node),
        "scene": scene.Clear,
    }
    remove[removed_item]()
    effect.wait_until(lambda: not context.session.is_active and not context.is_busy)
    assert not effect.find_button("Apply").enabled
    assert not any(
        segmentation.GetHideFromEditors() for segmentation in slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    )
