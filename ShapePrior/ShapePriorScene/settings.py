"""The settings of the panel and the effect, stored in a singleton node and saved with the scene."""

import json
from dataclasses import dataclass, fields
from typing import Any

import slicer

from .scans import get_valid_scan

SEGMENTATION_ROLE, SCAN_ROLE, LANDMARKS_ROLE = "Segmentation", "Scan", "Landmarks"
_NODE_CLASS, _SINGLETON_TAG = "vtkMRMLScriptedModuleNode", "ShapePrior"


@dataclass(frozen=True)
class Settings:
    """The settings and their defaults.

    `bundled_model` is empty for the model stored in the scene, and `points` is 0 for the library's default. The field
    names are parameter keys in saved scenes, so they must not change.
    """

    bundled_model: str = ""
    organs: str = ""
    label: str = ""
    other_side: str = ""
    points: int = 0
    correspondence: str = "template"
    scale: bool = True
    criterion: str = "loo"
    ssc: bool = False
    colouring: str = "point_q"
    significant_only: bool = True
    arrows: bool = False
    segment_id: str = ""
    use_scan: bool = True
    prior: str = "auto"
    accept: str = "safe"
    sensitivity: float = 0.5
    allow: str = "both"
    overwrite: bool = False


def get_settings_node() -> slicer.vtkMRMLScriptedModuleNode:
    """Return the singleton parameter node, creating it if necessary."""
    node = slicer.mrmlScene.GetSingletonNode(_SINGLETON_TAG, _NODE_CLASS)
    if not node:
        node = slicer.vtkMRMLScriptedModuleNode()
        node.SetSingletonTag(_SINGLETON_TAG)
        node.SetName(_SINGLETON_TAG)
        slicer.mrmlScene.AddNode(node)
    return node


def read_settings() -> Settings:
    """Return the scene's settings, with defaults for those that were never written."""
    node = get_settings_node()
    stored = {field.name: node.GetParameter(field.name) for field in fields(Settings)}
    return Settings(**{name: json.loads(text) for name, text in stored.items() if text})


def write_setting(name: str, value: Any) -> None:
    """Store `value`, as JSON, for the `Settings` field called `name`."""
    get_settings_node().SetParameter(name, json.dumps(value))


def get_selected_node(role: str) -> slicer.vtkMRMLNode | None:
    """Return the node that the settings reference under `role`, or None."""
    return get_settings_node().GetNodeReference(role)


def select_node(role: str, node: slicer.vtkMRMLNode | None) -> None:
    """Reference `node` under `role`, or clear the reference if `node` is None."""
    get_settings_node().SetNodeReferenceID(role, node.GetID() if node else None)


def select_segmentation(node: slicer.vtkMRMLSegmentationNode | None) -> None:
    """Select `node` and its source volume, and clear the landmarks, so that none of another patient's remain."""
    select_node(SEGMENTATION_ROLE, node)
    select_node(LANDMARKS_ROLE, None)
    select_node(
        SCAN_ROLE,
        get_valid_scan(node.GetNodeReference(node.GetReferenceImageGeometryReferenceRole())) if node else None,
    )
