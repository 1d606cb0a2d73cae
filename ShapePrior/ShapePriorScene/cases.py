"""Conversion of label volumes and segmentation nodes to the library's cases."""

from collections.abc import Container, Iterable
from dataclasses import replace
from itertools import count
from os import PathLike
from typing import NamedTuple, TypeGuard

import numpy as np
import slicer

from ShapePriorLib.cohort import Cohort, Failure
from ShapePriorLib.errors import ShapePriorError
from ShapePriorLib.geometry.grid import Region, find_bounding_box
from ShapePriorLib.io.cases.discovery import CaseSource
from ShapePriorLib.io.cases.labels import Labels, check_labels, split_labels
from ShapePriorLib.io.images.segment_metadata import Label
from ShapePriorLib.io.text import normalise_name
from ShapePriorLib.worker.calls import Steps
from ShapePriorLib.worker.snapshot import SegmentSnapshot

from .i18n import _
from .reference_geometry import ReferenceGeometry
from .scans import read_volume
from .segments import SegmentLayers, get_segment_names

type Case = str | PathLike[str] | slicer.vtkMRMLNode | CaseSource


class NodeLabel(NamedTuple):
    """`key` is a segment's ID, or a label volume's value."""

    key: str | int
    value: int
    name: str


def find_case_nodes() -> list[slicer.vtkMRMLNode]:
    """Return the scene's segmentations and label volumes, except those hidden from editors."""
    node_classes = "vtkMRMLSegmentationNode", "vtkMRMLLabelMapVolumeNode"
    return [
        node
        for node_class in node_classes
        for node in slicer.util.getNodesByClass(node_class)
        if not node.GetHideFromEditors()
    ]


def get_node_labels(node: slicer.vtkMRMLNode) -> list[NodeLabel]:
    """Return the segments of a segmentation `node`, or the non-zero labels of a label volume."""
    if node.IsA("vtkMRMLSegmentationNode"):
        get_segment = node.GetSegmentation().GetSegment
        return [NodeLabel(key, get_segment(key).GetLabelValue(), name) for key, name in get_segment_names(node).items()]
    voxels = read_volume(node).voxels
    values = [int(value) for value in np.unique(voxels[find_bounding_box(voxels)]) if value]
    colours = node.GetDisplayNode().GetColorNode() if node.GetDisplayNode() else None
    # Slicer assigns a generic colour table, with unrelated names, to a label volume that has none.
    get_name = colours.GetColorName if colours and not colours.GetName().startswith("Generic") else str
    return [NodeLabel(value, value, get_name(value)) for value in values]


def read_node(node: slicer.vtkMRMLNode, label: Labels | None) -> Steps[SegmentSnapshot]:
    """Return the cropped union of the labels of `node` that `label` selects. None selects its only label."""
    keys = _select_label_keys(node, label)
    if node.IsA("vtkMRMLSegmentationNode"):
        geometry = ReferenceGeometry.from_segmentation(node)
        layers = SegmentLayers(node, geometry, map(str, keys))
        grid, organ = geometry.grid, (yield from layers.read_region(layers.segment_ids))
    else:
        volume = read_volume(node)
        box = find_bounding_box(volume.voxels)
        grid, organ = volume.grid, Region.from_mask(np.isin(volume.voxels[box], keys), box)
    if not organ.voxels.size:
        raise ShapePriorError(_("{name}: the selected segments are empty").format(name=node.GetName()))
    return SegmentSnapshot(node.GetName(), grid, organ).crop_to_segment()


def assign_case_names(cases: Case | Iterable[Case]) -> list[Case]:
    """Return `cases` as a list in which each node is wrapped in a uniquely named `CaseSource`."""
    named_cases: list[Case] = []
    for case in [cases] if isinstance(cases, str | PathLike | slicer.vtkMRMLNode | CaseSource) else cases:
        if isinstance(case, slicer.vtkMRMLNode):
            used_names = {earlier.name for earlier in named_cases if isinstance(earlier, CaseSource)}
            case = CaseSource(make_unique_name(case.GetName(), used_names), case)
        named_cases.append(case)
    return named_cases


def is_node(case: Case) -> TypeGuard[CaseSource]:
    """Return whether `case` is a `CaseSource` whose source is a node."""
    return isinstance(case, CaseSource) and isinstance(case.source, slicer.vtkMRMLNode)


def to_library_cases(
    cases: Case | Iterable[Case], label: Labels | None
) -> Steps[tuple[list[Case], tuple[Failure, ...]]]:
    """Return `cases` with each node replaced by its `label` segment, and a failure for each unreadable node.

    Raise `ShapePriorError` if there are failures and no other case.
    """
    sources: list[Case] = []
    failures = []
    cases = assign_case_names(cases)
    if label is not None and all(map(is_node, cases)):
        node_labels = (get_node_labels(case.source) for case in cases if is_node(case))
        check_labels(label, ([Label(value, name=name) for _key, value, name in labels] for labels in node_labels))
    for case in cases:
        if not is_node(case):
            sources.append(case)
            continue
        try:
            snapshot = yield from read_node(case.source, case.label or label)
            sources.append(case._replace(source=snapshot.to_segment()))
        except ShapePriorError as error:
            failures.append(Failure(case.name, str(error)))
        yield None
    if failures and not sources:
        raise ShapePriorError(failures[0].reason)
    return sources, tuple(failures)


def remove_failures(cohort: Cohort, names: Container[str]) -> Cohort:
    """Return `cohort` without the failure records of `names`, so that those cases can be retried."""
    return replace(cohort, failures=tuple(failure for failure in cohort.failures if failure.name not in names))


def make_unique_name(name: str, used_names: Container[str]) -> str:
    """Return `name`, with a suffix such as " (2)" if it is in `used_names`."""
    return next(candidate for n in count(1) if (candidate := name if n == 1 else f"{name} ({n})") not in used_names)


def _select_label_keys(node: slicer.vtkMRMLNode, label: Labels | None) -> list[str | int]:
    labels = get_node_labels(node)
    if label is None:
        keys = [labels[0].key] if len(labels) == 1 else []
    else:
        requested_labels = {normalise_name(str(item)) for item in (label, *split_labels(label))}
        keys = [key for key, value, name in labels if requested_labels & {str(value), normalise_name(name)}]
    if not keys:
        label_names = ", ".join(node_label.name for node_label in labels) or _("nothing")
        raise ShapePriorError(
            _("{name}: contains {labels}; select one of these labels").format(name=node.GetName(), labels=label_names)
        )
    return keys
