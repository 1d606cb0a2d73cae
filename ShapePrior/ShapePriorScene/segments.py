"""Reading segments from a segmentation node, and detecting changes to it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import slicer

from ShapePriorLib.arrays import Box
from ShapePriorLib.errors import ShapePriorError
from ShapePriorLib.geometry.grid import EMPTY_REGION, Region, merge_regions
from ShapePriorLib.io.text import normalise_name
from ShapePriorLib.worker.calls import Steps
from ShapePriorLib.worker.snapshot import LabelBlock, SegmentSnapshot

from .coordinates import NodeSpace
from .i18n import _
from .reference_geometry import LABELMAP, REFERENCE_GEOMETRY_PARAMETER, ReferenceGeometry, get_voxels, has_voxels


def get_segment_names(node: slicer.vtkMRMLSegmentationNode | None) -> dict[str, str]:
    """Return the segment names of `node` by segment ID. The result is empty if `node` is None."""
    segmentation = node.GetSegmentation() if node else None
    return (
        {segment_id: segmentation.GetSegment(segment_id).GetName() for segment_id in segmentation.GetSegmentIDs()}
        if segmentation
        else {}
    )


def find_segment_id(node: slicer.vtkMRMLSegmentationNode, segment: str) -> str:
    """Return the ID of `segment`, which is an ID or a name. Raise `ShapePriorError` unless exactly one matches."""
    names = get_segment_names(node)
    matching_ids = (
        [segment]
        if segment in names
        else [segment_id for segment_id, name in names.items() if normalise_name(name) == normalise_name(segment)]
    )
    if len(matching_ids) != 1:
        message = _("{node} has {count} segments called {segment}. Its segments are: {names}.")
        name_list = ", ".join(names.values())
        raise ShapePriorError(
            message.format(node=node.GetName(), count=len(matching_ids), segment=segment, names=name_list)
        )
    return matching_ids[0]


class SegmentLayers:
    """Views of the label maps of `node` on `geometry`, for all its segments or only for `segment_ids`.

    The methods work in short steps. They do not use the node, so it may change or be removed between steps.
    """

    def __init__(
        self,
        node: slicer.vtkMRMLSegmentationNode,
        geometry: ReferenceGeometry,
        segment_ids: Iterable[str] | None = None,
    ) -> None:
        segmentation = node.GetSegmentation()
        self.segment_ids = list(get_segment_names(node) if segment_ids is None else segment_ids)
        self._values: dict[int, dict[str, int]] = defaultdict(dict)
        for segment_id in self.segment_ids:
            value = segmentation.GetSegment(segment_id).GetLabelValue()
            self._values[segmentation.GetLayerIndex(segment_id, LABELMAP)][segment_id] = value
        self._blocks = {
            layer: geometry.read_labels(segmentation.GetLayerDataObject(layer, LABELMAP)) for layer in self._values
        }

    def read_region(self, segment_ids: Collection[str], box: Box | None = None) -> Steps[Region]:
        """Return the union of the segments `segment_ids`, or only its part in `box`."""
        pieces = []
        for slab, values in self._iterate_slabs(segment_ids, box):
            pieces.append(slab.extract_region(list(values.values())))
            yield None
        region = merge_regions(pieces)
        yield None
        return region

    def find_overlapping(self, segment_ids: Collection[str], region: Region, fraction: float = 0) -> Steps[list[str]]:
        """Return those of `segment_ids` that cover more than `fraction` of `region`."""
        counts = Counter[str]()
        for slab, values in self._iterate_slabs(segment_ids, region.box):
            value_counts = slab.count_values_in(region)
            counts.update({segment_id: value_counts.get(value, 0) for segment_id, value in values.items()})
            yield None
        return [segment_id for segment_id in segment_ids if counts[segment_id] > fraction * region.voxel_count]

    def _iterate_slabs(
        self, segment_ids: Collection[str], box: Box | None
    ) -> Iterator[tuple[LabelBlock, dict[str, int]]]:
        """Yield the slabs of each label map that contains any of `segment_ids`, with their label values by ID."""
        for layer, all_values in self._values.items():
            if values := {segment_id: value for segment_id, value in all_values.items() if segment_id in segment_ids}:
                yield from ((slab, values) for slab in self._blocks[layer].split_into_slabs(box))


def get_segmentation_version(node: slicer.vtkMRMLSegmentationNode) -> Hashable:
    """Return a value that changes whenever the segments, voxels or position of `node` change."""
    segmentation, names = node.GetSegmentation(), get_segment_names(node)
    labelmaps = (segmentation.GetSegment(segment_id).GetRepresentation(LABELMAP) for segment_id in names)
    modified_times = tuple(labelmap.GetMTime() if labelmap else 0 for labelmap in labelmaps)
    return (
        tuple(names.items()),
        modified_times,
        segmentation.GetConversionParameter(REFERENCE_GEOMETRY_PARAMETER),
        NodeSpace.from_node(node).matrix.tobytes(),
    )


@dataclass(frozen=True)
class TargetSegment:
    """The segment to edit, and the IDs of other segments that count as `parts` of the same organ."""

    node: slicer.vtkMRMLSegmentationNode
    segment_id: str
    parts: tuple[str, ...] = ()

    @classmethod
    def from_names(cls, node: slicer.vtkMRMLSegmentationNode, segment: str, parts: Iterable[str]) -> Self:
        """Return the target for `segment` of `node` and its `parts`, each given by name or by ID."""
        segment_id = find_segment_id(node, segment)
        part_ids = (find_segment_id(node, part) for part in ([parts] if isinstance(parts, str) else parts))
        return cls(node, segment_id, tuple(part_id for part_id in part_ids if part_id != segment_id))

    @property
    def exists(self) -> bool:
        return bool(self.node.GetScene()) and {self.segment_id, *self.parts} <= get_segment_names(self.node).keys()

    @property
    def name(self) -> str:
        return get_segment_names(self.node)[self.segment_id]

    @property
    def is_empty(self) -> bool:
        """Whether the segment is stored as a label map, and has no voxel."""
        segmentation = self.node.GetSegmentation()
        if segmentation.GetSourceRepresentationName() != LABELMAP:
            return False
        segment = segmentation.GetSegment(self.segment_id)
        labelmap = segment.GetRepresentation(LABELMAP)
        planes = get_voxels(labelmap) if has_voxels(labelmap) else ()
        return not any(segment.GetLabelValue() in plane for plane in planes)

    def find_neighbours(
        self, layers: SegmentLayers, editable_region: Region, proposed_region: Region = EMPTY_REGION
    ) -> Steps[list[str]]:
        """Return the IDs of the segments in `layers` that block additions.

        These are all except the target, its parts and segments that overlap `editable_region`, such as a body outline.
        If `editable_region` is empty, the last are those that cover most of `proposed_region`.
        """
        organ, fraction = (editable_region, 0) if editable_region.voxels.size else (proposed_region, 0.5)
        other_ids = [other for other in layers.segment_ids if other not in (self.segment_id, *self.parts)]
        overlapping = yield from layers.find_overlapping(other_ids, organ, fraction)
        return [segment_id for segment_id in other_ids if segment_id not in overlapping]

    def read_snapshot(self, geometry: ReferenceGeometry, *, lock_neighbours: bool = True) -> Steps[SegmentSnapshot]:
        """Read the segment and its parts on `geometry`, and the neighbouring segments if `lock_neighbours`."""
        name, layers = self.name, SegmentLayers(self.node, geometry)
        editable_region = yield from layers.read_region([self.segment_id])
        neighbours = (yield from self.find_neighbours(layers, editable_region)) if lock_neighbours else []
        fixed_region = yield from layers.read_region(self.parts)
        locked_region = yield from layers.read_region(neighbours)
        return SegmentSnapshot(name, geometry.grid, editable_region, fixed_region, locked_region)
