"""Checking, evaluating, comparing and exporting from the panel."""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk
import slicer
from scene_helpers import (
    get_patient,
    get_small_cohort,
    get_small_livers,
    load_volume,
    mirror_image,
    to_image,
    write_cases,
)
from vtkmodules.util.numpy_support import vtk_to_numpy

import ShapePriorLib as sp
from ShapePriorScene.nodes import find_node


def get_points_and_scalars(role):
    node = find_node(role)
    return slicer.util.arrayFromModelPoints(node), vtk_to_numpy(node.GetDisplayNode().GetActiveScalarArray())


def test_clicking_a_finding_opens_case_at_leak_and_keeps_edited_cases(panel, scene, tmp_path):
    case, view = get_patient(), scene.AddNewNodeByClass("vtkMRMLSliceNode")
    view.SetOrientationToAxial()
    directory = write_cases(
        tmp_path / "masks", [get_small_livers()[0], to_image(case.truth | case.leak), get_small_livers()[1]]
    )
    (directory / "=1+1.nii.gz").write_text("not an image")
    (directory / "notes.txt").write_text("not a case")
    (tmp_path / "scans").mkdir()
    sitk.WriteImage(case.scan, tmp_path / "scans/patient2_ct.nii.gz")
    panel.open_tab("Check a directory")
    panel.select_option("Masks:", "Choose a directory...", str(directory))
    panel.select_option("Scans:", "Choose a directory...", str(tmp_path / "scans"))
    panel.click_button("Check cases")
    assert "notes.txt" in panel.get_visible_text()
    rows = panel.get_table_rows("Case")
    assert rows[0][0] == "patient2" and rows[-1][::2] == ["=1+1", "-"]
    assert sum("checked by shape alone" in row[-1] for row in rows) == 2

    panel.click_row("Case", "patient2")
    points, deviation = get_points_and_scalars("surprise")
    leak = np.array(case.mask.TransformContinuousIndexToPhysicalPoint(np.argwhere(case.leak).mean(axis=0)[::-1]))
    assert np.linalg.norm(points[deviation.argmax()] * [-1, -1, 1] - leak) < 50
    assert abs(view.GetSliceOffset() - leak[2]) < 40 and slicer.util.getNode("patient2_ct*")

    slicer.util.getNode("patient2").GetSegmentation().AddEmptySegment()
    panel.click_row("Case", "patient1")
    assert "patient1 is shown without a scan: no scan in" in panel.get_visible_text()
    panel.click_row("Case", "patient3")
    assert [node.GetName() for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode")] == [
        "patient2",
        "patient3",
    ]
    panel.click_row("Case", "=1+1")
    assert "=1+1: " in panel.get_visible_text()
    panel.click_button("Save table...", str(tmp_path / "check.csv"))
    assert "'=1+1" in (tmp_path / "check.csv").read_text()


def test_extending_with_mirrored_file_keeps_existing_cases(panel, context, tmp_path):
    saved_cohort = get_small_cohort().without({"case 8": "kept for later"})
    saved_cohort.save(tmp_path / "seven.cohort")
    sitk.WriteImage(mirror_image(get_small_livers()[7]), tmp_path / "case 1.nrrd")  # A duplicate case name.
    panel.click_button("Open...", str(tmp_path / "seven.cohort"))
    panel.expand_sections("1. Cases", "2. Build", "Left and right organs")
    panel.click_button("Add files...", (str(tmp_path / "case 1.nrrd"),))
    assert not panel.find_button("Build model").enabled and not panel.find_button("Mirror the selected case").enabled
    panel.click_row("Case", "case 1 (2)")
    panel.click_button("Mirror the selected case")
    panel.click_button("Extend cohort")
    cohort = context.logic.cohort
    assert np.array_equal(cohort.points[:7], saved_cohort.points) and cohort.cases[7].mirrored
    assert not panel.find_button("Extend cohort").enabled
    panel.click_button("Learn again")
    assert "from 8 cases" in panel.get_visible_text()
    panel.click_button("Mirror the selected case")
    panel.click_button("Learn again")
    assert "from 7 cases" in panel.get_visible_text()  # Mirroring discards its matched points.


def test_the_other_side_of_every_node_is_a_second_mirrored_case(panel, context):
    for left, right in zip(get_small_livers()[:3], get_small_livers()[3:6], strict=True):
        sides = [sitk.GetArrayFromImage(side) for side in (left, mirror_image(right))]
        shape = np.max([side.shape for side in sides], axis=0)
        first, second = (np.pad(side, np.c_[[0] * 3, shape - side.shape]) for side in sides)
        both = sitk.GetImageFromArray(np.concatenate([first, 2 * second], axis=2))
        both.SetSpacing(left.GetSpacing())
        load_volume(both, "patient", labels=True)
    panel.expand_sections("1. Cases", "2. Build", "Left and right organs", "Advanced")
    panel.click_button("Add scene")
    for label, value in ("Organ:", 1), ("Other side:", 2), ("Points:", 100):
        panel.enter_value(label, value)
    panel.click_button("Build model")
    assert [case.mirrored for case in context.logic.cohort.cases] == [False] * 3 + [True] * 3
    assert len(panel.get_table_rows("Case")) == 6


def test_imported_particles_can_be_learned_from(panel, context, tmp_path):
    for name, points in zip(get_small_cohort().names, get_small_cohort().points, strict=True):
        np.savetxt(tmp_path / f"{name}.particles", points)
    panel.expand_sections("2. Build")
    panel.click_button("Import points...", str(tmp_path))
    panel.click_button("Learn again")
    assert "from 8 cases, 120 points" in panel.get_visible_text()


def test_evaluating_gives_a_table_and_a_plot_and_exports_are_written(panel, context, tmp_path):
    context.logic.cohort = get_small_cohort()
    context.schedule_refresh()
    panel.expand_sections("Evaluate, compare and export")
    panel.click_button("Evaluate")
    expected = find_node("evaluation")
    assert len(panel.get_table_rows("Prior")) == find_node("measure").GetNumberOfPlotSeriesNodes() > 1
    values = slicer.util.arrayFromTableColumn(expected, "value")
    assert panel.get_table_rows("Prior")[0][2].split()[0] in {f"{value:.2f}" for value in values}
    panel.click_button("Export maps...", str(tmp_path / "maps"))
    panel.click_button("Export cases...", str(tmp_path / "cases"))
    assert (tmp_path / "maps/points.vtp").is_file() and len(list((tmp_path / "cases").rglob("*.vtp"))) >= 8


def test_group_comparison_colours_only_the_displaced_region(panel, context, tmp_path):
    first = get_small_cohort().surface(0)
    distance = np.linalg.norm(first.points - first.points[40], axis=1)
    points = first.points + np.random.default_rng(0).normal(size=(20, *first.points.shape))
    points[10:] += 8 * (distance < 30)[:, None] * first.normals
    cases = tuple(sp.cohort.Case(f"p{number}", 1e6) for number in range(20))
    replace(get_small_cohort(), points=points, cases=cases).save(tmp_path / "two.cohort")
    rows = "".join(f"p{n},{'ab'[n // 10]},{40 + 7 * n % 20}\n" for n in range(20))
    (tmp_path / "groups.csv").write_text("case,group,age\n" + rows)
    panel.click_button("Open...", str(tmp_path / "two.cohort"))
    panel.expand_sections("Evaluate, compare and export")
    panel.click_button("Compare groups...", str(tmp_path / "groups.csv"))
    difference = get_points_and_scalars("surface")[1]
    assert difference[40] > 4 and np.mean(difference[distance > 80] == 0) > 0.9
    panel.click_button("Colour everywhere")
    assert get_points_and_scalars("surface")[1].all()
    panel.click_row("", "age", box=True)
    assert "adjusted for age" in panel.get_visible_text() and get_points_and_scalars("surface")[1][40] > 4
    panel.select_option("Test:", "age")
    assert "Change with age (20 patients)\n" in panel.get_visible_text()
