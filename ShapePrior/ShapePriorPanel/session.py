"""The live preview: fits a segment, keeps the fit synchronised with the scene, and applies it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import qt
import slicer
from slicer.i18n import tr as _

from ShapePriorLib.results.result import Correction
from ShapePriorScene.clicks import ClickList
from ShapePriorScene.editing import Edit
from ShapePriorScene.logic import ShapePriorLogic
from ShapePriorScene.paint_tracker import PaintTracker
from ShapePriorScene.segments import get_segmentation_version

from .fit_request import FitHost, FitMode, FitRequest
from .messages import format_applied_summary
from .worker import Task, Worker

POLL_INTERVAL_MS = 100
CACHED_PREVIEW_COUNT = 4  # Undoing a click restores its predecessor's preview. Each can take 100 MB.


class FitSession:
    """Manages the single preview. It polls the scene, which detects every kind of change without observers."""

    def __init__(self, logic: ShapePriorLogic, worker: Worker, on_changed: Callable[[], None]) -> None:
        self._logic, self._worker, self._on_changed = logic, worker, on_changed
        self.host: FitHost | None = None
        self.mode: FitMode = "refine"
        self.edit: Edit | None = None
        self.task: Task | None = None
        self.message, self.failed = "", False
        self.clicks = ClickList()
        self._request: FitRequest | None = None
        self._previews: deque[tuple[FitRequest, Edit]] = deque(maxlen=CACHED_PREVIEW_COUNT)
        self._toggled_corrections: list[Correction] = []
        self._fitted_version: Hashable = None
        self._applied_summaries: dict[Hashable, str] = {}
        self._paint_tracker = PaintTracker()
        self._poll_timer = qt.QTimer()
        self._poll_timer.connect("timeout()", self._poll_scene)

    @property
    def is_active(self) -> bool:
        return self._request is not None

    @property
    def is_up_to_date(self) -> bool:
        """Whether the preview matches the current segmentation and settings."""
        if not self.edit or self.task or self.failed:
            return False
        return not self.edit.is_stale and self._read_request() == self._request

    def start(self, host: FitHost, mode: FitMode) -> None:
        """Replace the preview with a new fit, in `mode`, of the segment selected in `host`. Its clicks are kept."""
        selection = host.get_segment()
        if not self._request or self._request.selection != selection or mode == "refine organs":
            self.stop()
            self.clicks = ClickList(selection[0] if selection else None)
        self._discard_preview()
        self.host, self.mode = host, mode
        if request := self._read_request():
            self._poll_timer.start(POLL_INTERVAL_MS)
            self._start_fit(request)

    def stop(self, message: str = "", *, failed: bool = False) -> None:
        """Discard the preview and the clicks, and display `message`, styled as an error if `failed`."""
        self._discard_preview()
        self.clicks.truncate_to(0)
        self.clicks = ClickList()
        self._set_message(message, failed)

    def add_click(self, position: Sequence[float], *, is_inside: bool) -> None:
        """Fit again with a click at `position`, in world RAS millimetres."""
        self.clicks.append_click(position, is_inside=is_inside)
        self._poll_scene()

    def undo_click(self) -> None:
        """Remove the last click, and update the preview."""
        self.clicks.truncate_to(len(self.clicks) - 1)
        self._poll_scene()

    def select_corrections(self, indices: list[int]) -> None:
        """Select only the corrections at `indices` for application. Later fits keep the choice."""
        if self.edit:
            edit = self.edit.choosing(indices)
            pairs = zip(self.edit.proposal.corrections, edit.proposal.corrections, strict=True)
            self._toggled_corrections += [after for before, after in pairs if before.applied != after.applied]
            self._show_edit(edit)

    def select_likely_corrections(self) -> None:
        """Select the likely corrections, as well as those that are selected already."""
        if self.edit:
            corrections = self.edit.proposal.corrections
            self.select_corrections([index for index, c in enumerate(corrections) if c.applied or c.likely])

    def apply_edit(self) -> None:
        """Apply the previewed edit through the host, unless it is out of date."""
        if not (self.is_up_to_date and self.edit and self.host):
            self._poll_scene()
        elif job := self.host.create_apply_job(edit := self.edit):
            self.stop()
            self._worker.start(
                Task(job, lambda _result: self._on_edit_applied(edit), lambda reason: self._set_message(reason, True))
            )

    def get_applied_summary(self, node: slicer.vtkMRMLSegmentationNode, segment_id: str) -> str:
        """Return the outcome of the last Apply to this segment, or an empty string if `node` has changed since."""
        return self._applied_summaries.get((segment_id, get_segmentation_version(node)), "")

    def _on_edit_applied(self, edit: Edit) -> None:
        version = get_segmentation_version(edit.target.node)
        for segment_id in edit.segment_ids:
            self._applied_summaries[segment_id, version] = format_applied_summary(edit.proposal)

    def _read_request(self) -> FitRequest | None:
        return FitRequest.from_host(self.host, self.mode, self.clicks) if self.host else None

    def _discard_preview(self) -> None:
        if self.task:
            self._worker.cancel(self.task)
        if self.is_active:
            self._logic.preview.hide()
        self._poll_timer.stop()
        self.edit = self.task = self._request = None
        self._previews.clear()
        self._toggled_corrections.clear()

    def _update_preview(self, request: FitRequest) -> None:
        """Show the cached preview of `request` if it is still valid, and otherwise fit again."""
        for cached_request, edit in self._previews:
            if cached_request == request and not edit.is_stale:
                self._previews.remove((cached_request, edit))
                self._set_message("")
                return self._show_fit(request, edit)
        return self._start_fit(request)

    def _start_fit(self, request: FitRequest) -> None:
        self._request, self._fitted_version = request, get_segmentation_version(request.target.node)
        self.task = Task(request.create_job(self._logic, self.edit), self._on_fit_done, self._on_fit_failed)
        self._set_message("")
        self._worker.start(self.task)

    def _on_fit_done(self, edit: Edit) -> None:
        self.task = None
        if self.host and self._request and self._read_request() == self._request:
            self._show_fit(self._request, self.host.restrict_edit(edit))
        self._poll_scene()

    def _on_fit_failed(self, reason: str) -> None:
        self.task = None
        shown_request = self._previews[-1][0] if self._previews else None
        if shown_request and self._request and self._request.click_count > shown_request.click_count:
            self.clicks.truncate_to(shown_request.click_count)
            self._poll_scene()
            self._set_message(_("The click was ignored. {reason}").format(reason=reason))
        elif self.mode == "complete" and self.edit:  # Keep polling: more painting or an undo may fix the input.
            self._logic.preview.hide()
            self._set_message(reason, True)
        else:
            self.stop(reason, failed=True)

    def _poll_scene(self) -> None:
        if not self._request or slicer.mrmlScene.IsBatchProcessing():
            return
        request = self._read_request()
        if not request or request.selection != self._request.selection:
            self.stop()
        elif self.task:
            return
        elif request != self._request:
            self._update_preview(request)
        elif get_segmentation_version(request.target.node) == self._fitted_version:
            return
        elif self.mode != "complete":
            self.stop(_("The segmentation changed, so the preview was discarded."))
        elif self.edit and self._paint_tracker.is_edited_slice_visible(self.edit):
            self._set_message(_("The preview will update when you leave this slice. Press Complete to use it now."))
        else:
            self._start_fit(request)

    def _show_fit(self, request: FitRequest, edit: Edit) -> None:
        self._request, self._fitted_version = request, edit.version
        self._previews.append((request, edit))
        self.clicks.update_display()
        self._show_edit(replace(edit, proposal=edit.proposal.restore_choices(self._toggled_corrections)))

    def _show_edit(self, edit: Edit) -> None:
        self.edit = edit
        self._logic.preview.show(edit)
        self._on_changed()

    def _set_message(self, message: str, failed: bool = False) -> None:
        self.message, self.failed = message, failed
        self._on_changed()
