"""Adding a region to a segment, or removing one from it, in short steps."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import slicer

from ShapePriorLib.geometry.grid import Region
from ShapePriorLib.worker.calls import Steps

from .nodes import create_temporary_node, remove_node
from .reference_geometry import LABELMAP, ReferenceGeometry, Resample, has_voxels


class SegmentChange(NamedTuple):
    """A `region` to add to a segment or to remove from it, as `kind` says."""

    segment_id: str
    kind: str
    region: Region


def prepare_change(
    node: slicer.vtkMRMLSegmentationNode, geometry: ReferenceGeometry, change: SegmentChange
) -> Steps[Callable[[], None]]:
    """Return a function that makes `change` to `node`. It is valid until the segmentation changes.

    Slicer's editor passes over a whole label map several times in one call, which blocks the window if the map is
    large. A copy is edited here instead, unless Slicer has to resample, move the segment to another layer, or update
    another representation.
    """
    segment = node.GetSegmentation().GetSegment(change.segment_id)
    labelmap, value = segment.GetRepresentation(LABELMAP), segment.GetLabelValue()
    representation_names: list[str] = []
    segment.GetContainedRepresentationNames(representation_names)
    if (
        len(representation_names) == 1
        and has_voxels(labelmap)
        and Resample.DoGeometriesMatch(labelmap, geometry.image)
        and value <= labelmap.GetScalarTypeMax()
    ):
        edited = yield from _edit_copy(labelmap, geometry, change, value)
        if edited:
            return partial(_replace_labelmap, node, segment, edited)
    return partial(_modify_with_editor, node, geometry, change)


def _edit_copy(
    labelmap: slicer.vtkOrientedImageData, geometry: ReferenceGeometry, change: SegmentChange, value: int
) -> Steps[slicer.vtkOrientedImageData | None]:
    """Return `labelmap` with `change` made to the label `value`, or None if an addition overlaps another label."""
    source, region = geometry.read_labels(labelmap), change.region
    box = tuple(slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in zip(source.box, region.box, strict=True))
    edited = geometry.create_empty_image(box)
    edited.AllocateScalars(labelmap.GetScalarType(), 1)
    target = geometry.read_labels(edited)
    for slab in target.split_into_slabs():
        slab.voxels[...] = 0
        for piece in source.split_into_slabs(slab.box):
            slab.crop(piece.box).voxels[...] = piece.voxels
        yield None
    for slab in target.split_into_slabs(region.box):
        is_selected, is_own = region.to_array(slab.box), slab.voxels == value
        if change.kind == "remove":
            slab.voxels[is_selected & is_own] = 0
        elif slab.voxels[is_selected & ~is_own].any():
            return None
        else:
            slab.voxels[is_selected] = value
        yield None
    return edited


def _replace_labelmap(
    node: slicer.vtkMRMLSegmentationNode, segment: slicer.vtkSegment, edited: slicer.vtkOrientedImageData
) -> None:
    logic, labelmap = slicer.vtkSlicerSegmentationsModuleLogic, segment.GetRepresentation(LABELMAP)
    with slicer.util.NodeModify(node):
        labelmap.ShallowCopy(edited)
        labelmap.Modified()
        if logic.GetSegmentStatus(segment) == logic.NotStarted:
            logic.SetSegmentStatus(segment, logic.InProgress)


def _modify_with_editor(
    node: slicer.vtkMRMLSegmentationNode, geometry: ReferenceGeometry, change: SegmentChange
) -> None:
    # Use default settings: the user's could let an addition erase other segments, or a removal add to one.
    logic = slicer.vtkSlicerSegmentEditorLogic()
    editor_node = create_temporary_node("vtkMRMLSegmentEditorNode", "ShapePrior")
    logic.SetSegmentEditorNode(editor_node)
    mode = logic.ModificationModeAdd if change.kind == "add" else logic.ModificationModeRemove
    with slicer.util.NodeModify(node):
        logic.ModifySegmentByLabelmap(
            node, change.segment_id, geometry.create_labelmap(change.region), mode, True, True
        )
    logic.SetSegmentEditorNode(None)
    remove_node(editor_node)
