"""Scenes saved by earlier releases open with the model and every setting.

`data/version-1.mrb` was saved by commit 9ecd3ca from synthetic data. Never regenerate it with later code.
"""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import slicer
from scene_helpers import read_voxels

from ShapePriorScene.model_storage import get_model_name
from ShapePriorScene.nodes import find_node
from ShapePriorScene.organs import get_parts
from ShapePriorScene.settings import (
    LANDMARKS_ROLE,
    SCAN_ROLE,
    SEGMENTATION_ROLE,
    get_selected_node,
    read_settings,
)

# Each value differs from its default, so that a lost setting is detected.
EXPECTED_SETTINGS = {
    "label": 'Leber; "links" <ä>',
    "other_side": "2",
    "points": 100,
    "correspondence": "gmds",
    "scale": False,
    "criterion": "aic",
    "ssc": True,
    "colouring": "edge_q",
    "arrows": True,
    "segment_id": "liver",
    "use_scan": False,
    "prior": "pca",
    "sensitivity": 0.75,
    "allow": "remove",
    "overwrite": True,
}
# The first point of each prior's sample for seed 0, as computed by the release that saved the scene.
EXPECTED_SAMPLE_POINTS = {
    "auto": (-47.8360, -44.4914, -48.8311),
    "qexp": (-45.7974, -44.7397, -57.5856),
    "rbm": (-70.1679, -37.1841, -33.2866),
    "pca": (-44.2399, -48.4248, -53.8954),
    "ssc": (-48.1876, -43.1012, -50.3560),
}


@pytest.fixture(autouse=True)
def saved_scene(scene):
    assert scene.ReadFromMRB(str(Path(__file__).with_name("data") / "version-1.mrb"), True)


def test_version_1_scene_restores_model_with_every_prior(logic):
    model = logic.model
    assert (get_model_name(), model.cases, model.mean.shape) == ("Small liver", 8, (32, 3))
    assert (model.point_q.sum(), model.edge_q.sum()) == pytest.approx((40.801, 115.28))
    assert list(model.prior_names) == list(EXPECTED_SAMPLE_POINTS)
    for prior, expected in EXPECTED_SAMPLE_POINTS.items():
        np.testing.assert_allclose(model.sample(prior, 0).points[0], expected, atol=1e-3, err_msg=prior)


def test_version_1_scene_restores_settings_selection_and_parts():
    settings = asdict(read_settings())
    assert {name: settings[name] for name in EXPECTED_SETTINGS} == EXPECTED_SETTINGS
    nodes = [get_selected_node(role) for role in (SEGMENTATION_ROLE, SCAN_ROLE, LANDMARKS_ROLE)]
    assert [node.GetName() for node in nodes] == ["patient", "CT", "landmarks"]
    assert get_parts(nodes[0], "liver") == ("tumour",)
    assert [read_voxels(nodes[0], name, (18, 20, 24)).sum() for name in ("liver", "tumour")] == [371, 8]


def test_version_1_scene_restores_display_nodes_with_their_roles(logic):
    assert find_node("edges").GetPolyData().GetNumberOfLines() == 90
    logic.hide_model()
    assert not slicer.util.getNodesByClass("vtkMRMLModelNode")
