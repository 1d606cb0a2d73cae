"""Radiographs, which Slicer loads as volumes of one slice."""

from functools import cache

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from fakes.gui_driver import open_effect
from scene_helpers import compute_overlap_fraction, load_segmentation, load_volume, read_voxels, write_cases
from shapes import make_organ

import ShapePriorLib as sp
from ShapePriorLib import synthetic
from ShapePriorLib.geometry.grid import compute_dice
from ShapePriorScene.nodes import find_node

AXIAL, CORONAL = (1, 0, 0, 0, 1, 0, 0, 0, 1), (1, 0, 0, 0, 0, 1, 0, -1, 0)


@cache
def get_masks():
    return [make_organ(seed, dimension=2, spacing=0.8) for seed in range(8)]


@cache
def get_model():
    return sp.build(get_masks()[1:])


def generate_radiograph(mask):
    image = sitk.SmoothingRecursiveGaussian(100 * sitk.Cast(mask, sitk.sitkFloat32), 1)
    return sitk.AdditiveGaussianNoise(image, 5, 20, 1)


def to_single_slice_volume(image, direction=AXIAL):
    volume = sitk.JoinSeries([image], 30.0)
    volume.SetDirection(direction)
    return volume


def test_effect_gives_areas_in_pixels_without_a_spacing(context):
    context.logic.use_model(get_model())
    organ = make_organ(0, dimension=2, spacing=1)
    mask, radiograph = map(to_single_slice_volume, (organ, generate_radiograph(organ)))
    inside = sitk.GetArrayFromImage(mask) > 0
    with open_effect(load_segmentation({"lung": inside}, mask), "lung", load_volume(radiograph)) as driver:
        driver.click_button("Refine")
        assert f"{inside.sum():,} pixels" in driver.get_visible_text()


@pytest.mark.parametrize("direction", [AXIAL, CORONAL])
def test_effect_refines_2d_image_in_any_plane(context, direction):
    context.logic.use_model(get_model())
    truth, with_leak = (
        to_single_slice_volume(mask, direction)
        for mask in (get_masks()[0], synthetic.add_leak(get_masks()[0], (-1, -1)))
    )
    inside, damaged = (sitk.GetArrayFromImage(image) > 0 for image in (truth, with_leak))
    node = load_segmentation({"lung": damaged}, truth)
    with open_effect(
        node, "lung", load_volume(to_single_slice_volume(generate_radiograph(get_masks()[0]), direction))
    ) as driver:
        driver.click_button("Refine")
        assert "cm²" in driver.get_visible_text()
        centre = context.session.edit.proposal.corrections[0].centre
        assert (damaged & ~inside)[truth.TransformPhysicalPointToIndex(centre)[::-1]]
        driver.click_button("Apply")
    assert compute_overlap_fraction(read_voxels(node, "lung", inside.shape), of=damaged & ~inside) < 0.4


def test_panel_builds_with_scans_and_segments_2d_image(panel, tmp_path):
    panel.expand_sections("1. Cases", "2. Build")
    panel.click_button("Add directory...", str(write_cases(tmp_path / "masks", get_masks()[1:])))
    scans = write_cases(tmp_path / "scans", map(generate_radiograph, get_masks()[1:]))
    panel.select_option("Scans:", "Choose a directory...", str(scans))
    panel.click_button("Build model")
    assert "7 cases, 106 points" in panel.get_visible_text()
    assert find_node("surface").GetPolyData().GetNumberOfLines() == 106

    load_volume(to_single_slice_volume(generate_radiograph(get_masks()[0])), "chest")
    panel.open_tab("Fix or finish")
    assert not panel.find_button("Segment the scan").enabled
    panel.select_option("Scan:", "chest")
    panel.click_button("Segment the scan")
    node, truth = slicer.util.getNode("chest segmented"), sitk.GetArrayFromImage(get_masks()[0])[np.newaxis]
    assert compute_dice(read_voxels(node, node.GetSegmentation().GetNthSegmentID(0), truth.shape), truth) > 0.9
    assert panel.find_button("Refine").enabled


@pytest.mark.parametrize("channel_count", [1, 3])
def test_checked_png_opens_as_single_slice_with_aligned_contour(context, tmp_path, channel_count):
    context.logic.use_model(get_model())
    for number, mask in enumerate(get_masks()[:3]):
        image = 255 * mask
        sitk.WriteImage(sitk.Compose([image] * 3) if channel_count == 3 else image, tmp_path / f"{number}.png")
    (finding,) = context.logic.check(tmp_path / "1.png")
    context.logic.show_finding(finding)
    node, contour_bounds, segment_bounds = slicer.util.getNode("1"), [0.0] * 6, [0.0] * 6
    expected = sitk.GetArrayFromImage(get_masks()[1])[np.newaxis] > 0
    assert np.array_equal(read_voxels(node, node.GetSegmentation().GetNthSegmentID(0), expected.shape), expected)
    find_node("surprise").GetRASBounds(contour_bounds)
    node.GetRASBounds(segment_bounds)
    np.testing.assert_allclose(contour_bounds, segment_bounds, atol=2)
