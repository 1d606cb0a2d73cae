"""The inputs of a previewed fit, and the host that provides them."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import slicer

from ShapePriorLib.worker.calls import Job
from ShapePriorScene.clicks import ClickList
from ShapePriorScene.editing import Edit
from ShapePriorScene.logic import ShapePriorLogic
from ShapePriorScene.markups import get_points_version
from ShapePriorScene.model_storage import get_model_version
from ShapePriorScene.organs import get_parts, identify_segment, list_organ_segments
from ShapePriorScene.scans import get_scan_version
from ShapePriorScene.segments import TargetSegment
from ShapePriorScene.settings import LANDMARKS_ROLE, get_selected_node, read_settings

type FitMode = Literal["refine", "complete", "segment", "refine organs"]


class FitHost(Protocol):
    """The container of the fit controls: the panel or the Segment Editor."""

    receives_clicks: bool  # Whether Slicer sends it the mouse events of the views.

    def get_segment(self) -> tuple[slicer.vtkMRMLSegmentationNode, str] | None:
        """Return the selected segmentation node and segment ID, or None."""

    def get_scan(self) -> slicer.vtkMRMLVolumeNode | None:
        """Return the volume node to use as the scan, or None."""

    def get_masking_state(self) -> Hashable:
        """Return a value that changes whenever the result of `restrict_edit` would."""

    def restrict_edit(self, edit: Edit) -> Edit:
        """Return `edit` restricted to the editable area."""

    def create_apply_job(self, edit: Edit) -> Job[Any] | None:
        """Return the job that applies `edit` as one undo step, or None if the user cancelled."""


@dataclass(frozen=True)
class FitRequest:
    """All inputs of a fit except the segment's voxels."""

    mode: FitMode
    target: TargetSegment
    scan: slicer.vtkMRMLVolumeNode | None
    options: dict[str, Any]
    input_state: Hashable

    @classmethod
    def from_host(cls, host: FitHost, mode: FitMode, clicks: ClickList) -> FitRequest | None:
        """Read the current inputs for `mode` from `host`, `clicks` and the settings, or None without a segment."""
        if not (selection := host.get_segment()):
            return None
        (node, segment_id), settings, is_multi_organ = selection, read_settings(), mode == "refine organs"
        segment_ids = list(list_organ_segments(node)) if is_multi_organ else [segment_id]
        if not segment_ids:
            return None
        parts = tuple(get_parts(node, key) for key in segment_ids)
        target, scan = TargetSegment(node, segment_ids[0], parts[0]), host.get_scan()
        landmarks = get_selected_node(LANDMARKS_ROLE)
        options: dict[str, Any] = {"prior": settings.prior}
        if mode in ("refine", "refine organs"):
            options |= {"accept": settings.accept, "sensitivity": settings.sensitivity, "allow": settings.allow}
        if mode in ("refine", "complete"):
            options["landmarks"] = landmarks
        if not is_multi_organ:
            options |= {"overwrite": settings.overwrite, "parts": target.parts} | clicks.get_options()
        input_state = (
            get_model_version(),
            tuple(identify_segment(node, key) for key in segment_ids),
            parts,
            host.get_masking_state(),
            scan and get_scan_version(scan),
            landmarks and get_points_version(landmarks),
        )
        return cls(mode, target, scan, options, input_state)

    def create_job(self, logic: ShapePriorLogic, previous: Edit | None) -> Job[Edit]:
        """Return the job that proposes the edit. It reuses what it can of the `previous` edit."""
        if self.mode == "refine organs":
            return logic.propose_organ_refinement.job(self.target.node, self.scan, **self.options)
        actions = {
            "refine": logic.propose_refinement,
            "complete": logic.propose_completion,
            "segment": logic.propose_segmentation,
        }
        return actions[self.mode].job(*self.selection, self.scan, previous=previous, **self.options)

    @property
    def selection(self) -> tuple[slicer.vtkMRMLSegmentationNode, str]:
        """The segmentation node and the segment ID, as `FitHost.get_segment` returns them."""
        return self.target.node, self.target.segment_id

    @property
    def click_count(self) -> int:
        return sum(len(self.options.get(side, ())) for side in ("inside", "outside"))
