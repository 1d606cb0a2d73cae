"""Writing a proposal into a segmentation as one undo step."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from itertools import product

import slicer

from ShapePriorLib.arrays import Array, Box
from ShapePriorLib.errors import ShapePriorError
from ShapePriorLib.geometry.grid import merge_regions
from ShapePriorLib.worker.calls import Call, Job, Steps
from ShapePriorLib.worker.organs import MultiOrganProposal
from ShapePriorLib.worker.proposal import Proposal
from ShapePriorLib.worker.segmenting import exclude_neighbours
from ShapePriorLib.worker.snapshot import SegmentSnapshot

from .i18n import _
from .reference_geometry import ReferenceGeometry, get_voxels
from .segment_writing import SegmentChange, prepare_change
from .segments import SegmentLayers, TargetSegment, get_segmentation_version


@dataclass(frozen=True, eq=False)
class Edit:
    """A `proposal` for `target`. It is valid only while the segmentation is still at `version`."""

    target: TargetSegment
    geometry: ReferenceGeometry
    snapshot: SegmentSnapshot
    version: Hashable
    overwrite: bool
    proposal: Proposal

    @property
    def is_stale(self) -> bool:
        return not self.target.exists or get_segmentation_version(self.target.node) != self.version

    @property
    def segment_ids(self) -> tuple[str, ...]:
        """The IDs of the segments that were fitted."""
        return (self.target.segment_id,)

    def choosing(self, indices: list[int]) -> "Edit":
        """Return a copy in which only the corrections at `indices` of `proposal.corrections` are selected."""
        return replace(self, proposal=self.proposal.applying(self.proposal.corrections[index] for index in indices))

    def exclude_neighbours(self) -> Job["Edit"]:
        """Return a copy that adds no voxel of a neighbouring segment. A fit of paint does so by itself."""
        layers, added = SegmentLayers(self.target.node, self.geometry), self.proposal.merge_regions("add")
        neighbour_ids = yield from self.target.find_neighbours(layers, self.snapshot.editable_region, added)
        if not (overlapping_ids := (yield from layers.find_overlapping(neighbour_ids, added))):
            return self
        neighbours = yield from layers.read_region(overlapping_ids, added.box)
        return replace(self, proposal=(yield Call(exclude_neighbours, self.proposal, neighbours)))

    def restrict_to_editable_area(
        self, editor_node: slicer.vtkMRMLSegmentEditorNode, source: slicer.vtkOrientedImageData | None
    ) -> "Edit":
        """Return a copy restricted to the editable area of `editor_node`.

        `source` is the editor's aligned source volume if intensity masking is on, and otherwise None.
        """

        intensity_mask = (
            (self.geometry.resample_image(source), list(editor_node.GetSourceVolumeIntensityMaskRange()))
            if source
            else ()
        )

        def compute_locked_mask(box: Box) -> Array:
            mask, mask_segment_id = slicer.vtkOrientedImageData(), editor_node.GetMaskSegmentID() or ""
            self.target.node.GenerateEditMask(
                mask,
                editor_node.GetMaskMode(),
                self.geometry.create_empty_image(box),
                self.target.segment_id,
                mask_segment_id,
                *intensity_mask,
            )
            return get_voxels(mask) > 0

        is_unrestricted = editor_node.GetMaskMode() == self.target.node.EditAllowedEverywhere and not source
        return self if is_unrestricted else replace(self, proposal=self.proposal.exclude_locked(compute_locked_mask))

    def write_segments(self, save_state: Callable[[], None]) -> Steps[None]:
        """Write the selected corrections, after calling `save_state` to begin an undo step.

        Raise `ShapePriorError` if the edit is stale, or if the segmentation changes between two steps.
        """
        self._check_version(version := self.version)
        if not self.proposal.changed:
            return
        changes = yield from self._list_changes()
        self._check_version(version)
        save_state()
        self.geometry.extend_stored_geometry(self.target.node, [c.region for c in changes if c.kind == "add"])
        version = get_segmentation_version(self.target.node)
        for change in changes:
            if change.region.voxels.size:
                yield None
                self._check_version(version)
                make_change = yield from prepare_change(self.target.node, self.geometry, change)
                self._check_version(version)
                make_change()
                version = get_segmentation_version(self.target.node)

    def _list_changes(self) -> Steps[list[SegmentChange]]:
        target, added, overwritten_ids = self.target, self.proposal.merge_regions("add"), []
        if self.overwrite:
            layers = SegmentLayers(target.node, self.geometry)
            neighbour_ids = yield from target.find_neighbours(layers, self.snapshot.editable_region, added)
            overwritten_ids = yield from layers.find_overlapping(neighbour_ids, added)
        return [
            *(SegmentChange(segment_id, "remove", added) for segment_id in overwritten_ids),
            SegmentChange(target.segment_id, "add", added),
            SegmentChange(target.segment_id, "remove", self.proposal.merge_regions("remove")),
        ]

    def _check_version(self, version: Hashable) -> None:
        if not self.target.exists or get_segmentation_version(self.target.node) != version:
            raise ShapePriorError(_("The segmentation has changed since this preview. Preview it again."))


@dataclass(frozen=True, eq=False)
class MultiOrganEdit(Edit):
    """An edit of the segments `organ_ids`, which are in the order of the proposal's organs. `target` is the first."""

    proposal: MultiOrganProposal
    organ_ids: tuple[str, ...]

    @property
    def segment_ids(self) -> tuple[str, ...]:
        return self.organ_ids

    def _list_changes(self) -> Steps[list[SegmentChange]]:
        changes, applied = [], [transfer for transfer in self.proposal.corrections if transfer.applied]
        for kind, (index, segment_id) in product(("remove", "add"), enumerate(self.organ_ids)):
            regions = (t.region for t in applied if (t.target if kind == "add" else t.source) == index)
            changes.append(SegmentChange(segment_id, kind, merge_regions(regions)))
            yield None
        return changes


def format_volume_after(proposal: Proposal) -> str:
    """Return the organ's volume after `proposal`, and its interval if there is one."""
    volume = proposal.describe_volume(proposal.volume_after_ml)
    if not proposal.interval_ml:
        return volume
    low, high = map(proposal.describe_volume, proposal.interval_ml)
    return _("{volume} (90% interval: {low} to {high})").format(volume=volume, low=low, high=high)


class UndoHistory:
    """The undo history of the panel and scripts. Slicer keeps a history for each editor, not for the scene."""

    def __init__(self) -> None:
        self._history = slicer.vtkSegmentationHistory()
        self._node: slicer.vtkMRMLSegmentationNode | None = None
        self._version: Hashable = None

    @property
    def can_undo(self) -> bool:
        """Whether `undo` is possible. It is not after any other change to the segmentation, which would be lost."""
        node = self._node
        return bool(node and node.GetScene() and get_segmentation_version(node) == self._version) and bool(
            self._history.IsRestorePreviousStateAvailable()
        )

    def apply_edit(self, edit: Edit) -> Steps[None]:
        """Write `edit` as one undo step."""
        yield from edit.write_segments(lambda: self._save_state(edit.target.node))
        if edit.proposal.changed:
            self._version = get_segmentation_version(edit.target.node)

    def undo(self) -> None:
        """Revert the last edit. Raise `ShapePriorError` unless `can_undo`."""
        if not self._node or not self.can_undo:
            raise ShapePriorError(_("There is nothing to undo, or the segmentation has been edited since."))
        with slicer.util.NodeModify(self._node):
            self._history.RestorePreviousState()
            self._version = get_segmentation_version(self._node)

    def _save_state(self, node: slicer.vtkMRMLSegmentationNode) -> None:
        if node is not self._node or not self.can_undo:
            self._history.RemoveAllStates()
        self._node = node
        self._history.SetSegmentation(node.GetSegmentation())
        self._history.SaveState()
