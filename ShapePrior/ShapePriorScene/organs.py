"""Which organ a segment is, by its name or terminology, and which other segments are parts of it."""

import json

import slicer

from ShapePriorLib.errors import ShapePriorError
from ShapePriorLib.io.images.anatomy import Anatomy, identify_anatomy
from ShapePriorLib.model.loading import list_bundled_models

from .i18n import _
from .model_storage import get_bundled_name
from .segments import get_segment_names

_PARTS_ATTRIBUTE = "ShapePrior.Parts"


def identify_segment(node: slicer.vtkMRMLSegmentationNode, segment_id: str) -> Anatomy:
    """Return what the name or the terminology of the segment `segment_id` of `node` states."""
    segment = node.GetSegmentation().GetSegment(segment_id)
    return identify_anatomy(segment.GetName(), segment.GetTerminology())


def get_bundled_organ(anatomy: Anatomy | str) -> str:
    """Return the name of the bundled model for `anatomy`, which may be a segment's name, or an empty string."""
    organ, _side, lesion = identify_anatomy(anatomy) if isinstance(anatomy, str) else anatomy
    return organ if not lesion and organ in list_bundled_models() else ""


def find_segment_organ(node: slicer.vtkMRMLSegmentationNode, segment_id: str) -> str:
    """Return the name of the bundled model for a segment, or an empty string if it is not recognised.

    Raise `ShapePriorError` if it is something else, unless the stored model is in use, whose organ is unknown.
    """
    anatomy = identify_segment(node, segment_id)
    name, organ = get_segment_names(node)[segment_id], get_bundled_organ(anatomy)
    if get_bundled_name() and anatomy.lesion:
        raise ShapePriorError(_("{name} is a lesion. Choose the segment of its organ.").format(name=name))
    if get_bundled_name() and anatomy.organ and not organ:
        raise ShapePriorError(
            _("There is no bundled model of the {organ}. Open or build one.").format(organ=anatomy.organ)
        )
    return organ


def list_organ_segments(node: slicer.vtkMRMLSegmentationNode | None) -> dict[str, str]:
    """Return the name of the bundled model for each segment of `node` that has one, by segment ID."""
    organs = {
        segment_id: get_bundled_organ(identify_segment(node, segment_id)) for segment_id in get_segment_names(node)
    }
    return {segment_id: organ for segment_id, organ in organs.items() if organ}


def get_parts(node: slicer.vtkMRMLSegmentationNode, segment_id: str) -> tuple[str, ...]:
    """Return the IDs of the segments of `node` that count as part of `segment_id`.

    Until `set_parts` is called, these are the lesions whose names or terminology fit no other organ segment.
    """
    part_ids = json.loads(node.GetAttribute(_PARTS_ATTRIBUTE) or "{}").get(segment_id)
    if part_ids is not None:
        return tuple(part_id for part_id in part_ids if node.GetSegmentation().GetSegment(part_id))
    anatomies = {other_id: identify_segment(node, other_id) for other_id in get_segment_names(node)}
    return tuple(
        lesion_id
        for lesion_id, lesion in anatomies.items()
        if lesion.lesion and [key for key, organ in anatomies.items() if _is_lesion_of(lesion, organ)] == [segment_id]
    )


def set_parts(node: slicer.vtkMRMLSegmentationNode, segment_id: str, parts: list[str]) -> None:
    """Store the segment IDs `parts` as the parts of `segment_id`, in an attribute of `node`."""
    node.SetAttribute(
        _PARTS_ATTRIBUTE, json.dumps(json.loads(node.GetAttribute(_PARTS_ATTRIBUTE) or "{}") | {segment_id: parts})
    )


def _is_lesion_of(lesion: Anatomy, organ: Anatomy) -> bool:
    is_same_side = len({lesion.side, organ.side} - {""}) < 2
    return bool(organ.organ) and not organ.lesion and lesion.organ == organ.organ and is_same_side
