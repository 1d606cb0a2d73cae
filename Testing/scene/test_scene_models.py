"""Building, displaying and storing models."""

import zipfile

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from scene_helpers import (
    add_linear_transform,
    get_small_cohort,
    get_small_livers,
    load_segmentation,
    load_volume,
    mirror_image,
    save_and_reopen,
)
from vtkmodules.util.numpy_support import vtk_to_numpy

import ShapePriorLib as sp
from ShapePriorScene.case_list import CaseList
from ShapePriorScene.logic import ShapePriorLogic
from ShapePriorScene.model_storage import _decode_model
from ShapePriorScene.nodes import find_node
from ShapePriorScene.organs import get_parts, set_parts
from ShapePriorScene.scalar_maps import get_scalar_maps
from ShapePriorScene.settings import (
    LANDMARKS_ROLE,
    get_selected_node,
    read_settings,
    select_node,
    select_segmentation,
    write_setting,
)


def get_displayed_scalars(node):
    return vtk_to_numpy(node.GetDisplayNode().GetActiveScalarArray())


def get_legend_titles():
    legends_in_scene = slicer.util.getNodesByClass("vtkMRMLColorLegendDisplayNode")
    return [legend.GetTitleText() for legend in legends_in_scene if legend.GetVisibility()]


def test_build_from_nodes_applies_parent_transforms(logic):
    livers = get_small_livers()
    nodes = [load_volume(liver, f"volume {n}", labels=True) for n, liver in enumerate(livers[:4])]
    nodes += [load_segmentation({"1": sitk.GetArrayFromImage(liver)}, liver, "same name") for liver in livers[4:]]
    nodes[0].SetAndObserveTransformNodeID(add_linear_transform(shift=(50, 0, 0)).GetID())
    empty = load_segmentation({"liver": np.zeros(livers[0].GetSize()[::-1])}, livers[0], "unpainted")
    model = logic.build([*nodes, empty], points=120)
    assert model.cases == 8 and np.array_equal(ShapePriorLogic().model.mean, model.mean)
    assert [failure.name for failure in logic.cohort.failures] == ["unpainted"]
    translations = logic.cohort.points.mean(axis=1) - get_small_cohort().points.mean(axis=1)
    np.testing.assert_allclose(translations, [[-50, 0, 0]] + [[0, 0, 0]] * 7, atol=5)


def test_each_map_is_shown_in_ras_with_one_legend_and_an_unclipped_range(logic, scene):
    model = logic.model
    for name, expected in get_scalar_maps(model).items():
        node = logic.show_model(name, arrows=True)
        np.testing.assert_allclose(get_displayed_scalars(node), np.nan_to_num(expected.values, nan=1))
        assert node.GetPolyData().GetNumberOfCells() == len(model.edges if expected.per_edge else model.cells)
        assert get_displayed_scalars(node).max() <= expected.scale.high
        assert node.GetDisplayNode().GetScalarRange() == (expected.scale.low, expected.scale.high)
        assert get_legend_titles() == [expected.scale.title]
    np.testing.assert_allclose(slicer.util.arrayFromModelPoints(node), model.mean * [-1, -1, 1])
    logic.hide_model()
    assert not slicer.util.getNodesByClass("vtkMRMLModelNode") and not get_legend_titles()


def test_picked_point_reports_its_outlier(logic):
    cohort = get_small_cohort()
    rng = np.random.default_rng(0)
    points = cohort.points[0] + rng.normal(size=(20, *cohort.points[0].shape))
    points[7, 30] += 25
    logic.learn(sp.Cohort(points, cohort.cells, tuple(sp.cohort.Case(f"case {n}", 1.0) for n in range(20))))
    logic.show_model()
    term = logic.inspect(logic.model.mean[30] * [-1, -1, 1])
    assert term.point_indices == (30,) and term.q > 1.2 and term.outlier_names[0] == "case 7"
    assert term.q_values[term.scores.argmax()] == pytest.approx(term.q, abs=0.03)
    chart = find_node("term")
    np.testing.assert_allclose(
        slicer.util.arrayFromTableColumn(chart.GetNthPlotSeriesNode(0).GetTableNode(), "q"), term.q_values
    )
    assert 30 in logic.inspect(logic.model.mean[30] * [-1, -1, 1], edge=True).point_indices


def test_cases_are_shown_only_with_their_own_model(logic):
    logic.learn(get_small_cohort())
    first, second = (get_displayed_scalars(logic.show_case(name)).copy() for name in logic.cohort.names[:2])
    assert np.array_equal(first, second) and first.shape == (120, 3)
    logic.open("liver")
    with pytest.raises(sp.ShapePriorError, match="cohort that the model was learned from"):
        logic.show_case(logic.cohort.names[0])


def test_a_saved_scene_keeps_the_model_its_map_and_the_settings_but_no_case(logic, tmp_path):
    model = logic.learn(get_small_cohort())
    logic.show_model("edge_q")
    write_setting("label", 'Leber; "links" <ä>')
    liver = get_small_livers()[0]
    mask = sitk.GetArrayFromImage(liver)
    set_parts(load_segmentation({"liver": mask, "tumour": mask}, liver), "liver", ["tumour"])
    bundle_path = save_and_reopen(tmp_path)
    _decode_model.cache_clear()

    assert np.array_equal(ShapePriorLogic().model.point_q, model.point_q)
    assert read_settings().label == 'Leber; "links" <ä>'
    assert get_parts(slicer.util.getNode("patient"), "liver") == ("tumour",)
    edges = find_node("edges")
    np.testing.assert_allclose(get_displayed_scalars(edges), model.edge_q)
    assert edges.GetDisplayNode().GetColorNode().GetNumberOfColors() == 256 and get_legend_titles() == ["Raw q*"]
    with zipfile.ZipFile(bundle_path) as archive:
        assert not any(b"case 1" in archive.read(name) for name in archive.namelist())


def test_corrupt_stored_model_raises_instead_of_falling_back(logic):
    logic.learn(get_small_cohort())
    get_selected_node("Model").SetText(get_selected_node("Model").GetText()[:1001])
    _decode_model.cache_clear()
    with pytest.raises(sp.ShapePriorError, match="saved in this scene cannot be read"):
        logic.show_model()


def test_invalid_file_keeps_active_model(logic, tmp_path):
    logic.learn(get_small_cohort())
    (tmp_path / "bad.shapeprior").write_text("no model")
    with pytest.raises(sp.ShapePriorError, match=r"bad\.shapeprior"):
        logic.open(tmp_path / "bad.shapeprior")
    assert logic.model.cases == 8


def test_relearning_excludes_and_reports_mirrored_case(logic):
    cohort = sp.correspond([*get_small_livers()[:7], mirror_image(get_small_livers()[7])], points=120)
    case_list = CaseList(cohort=cohort)
    case_list.set_included("case 1", False)
    assert logic.learn(cohort, case_list.get_excluded_names()).cases == 6
    case_list.record_failures(logic.cohort)
    assert case_list.get_rows()[0].name == "case 8" and "mirror" in case_list.get_rows()[0].status
    assert "case 1" in case_list.cohort.names


def test_selecting_a_segmentation_clears_the_previous_landmarks(scene):
    select_node(LANDMARKS_ROLE, scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode"))
    select_segmentation(scene.AddNewNodeByClass("vtkMRMLSegmentationNode"))
    assert get_selected_node(LANDMARKS_ROLE) is None


def test_case_flags_survive_renaming_when_another_directory_is_added(tmp_path):
    case_list = CaseList()
    case_list.add_sources([tmp_path / "a/1.nrrd", tmp_path / "a/2.nrrd"])
    case_list.set_included("1", False)
    case_list.toggle_mirrored("2")
    case_list.add_sources([tmp_path / "b/1.nrrd"])
    assert [(case.name, case.mirrored) for case in case_list.get_included_cases()] == [("a/2", True), ("b/1", False)]
