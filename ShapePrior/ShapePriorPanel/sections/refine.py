"""The tab that refines or completes a segment."""

from collections.abc import Hashable

import slicer
from slicer.i18n import tr as _

from ShapePriorLib.worker.calls import Job
from ShapePriorScene.editing import Edit
from ShapePriorScene.organs import list_organ_segments
from ShapePriorScene.scans import SCAN_NODE_CLASSES
from ShapePriorScene.segments import get_segment_names
from ShapePriorScene.settings import (
    SCAN_ROLE,
    SEGMENTATION_ROLE,
    get_selected_node,
    read_settings,
    select_node,
    select_segmentation,
    write_setting,
)

from ..bench import ModuleContext
from ..controls import Button, ComboBox, Form, NodeSelector, create_row
from ..fit_controls import FitControls
from ..job_status import JobStatus
from ..messages import get_scan_tooltip


class RefineSection:
    """The `FitHost` for the panel. It has no masking, and uses the module's own undo history."""

    receives_clicks = False

    def __init__(self, context: ModuleContext) -> None:
        self._context = context
        tooltip = _("The segmentation that holds the organ.")
        self._segmentation_selector = NodeSelector(
            ["vtkMRMLSegmentationNode"], tooltip, _("Choose one"), select_segmentation
        )
        self._segment_selector = ComboBox(
            _("The organ's segment."), lambda segment_id: write_setting("segment_id", segment_id)
        )
        node_classes, none_text = list(SCAN_NODE_CLASSES), _("None (shape alone)")
        self._scan_selector = NodeSelector(
            node_classes, get_scan_tooltip(), none_text, lambda node: select_node(SCAN_ROLE, node)
        )
        self._segment_button = Button(
            _("Segment the scan"), _("Find the organ in the scan, as a new segmentation."), self._start_segmentation
        )
        tooltip = _("Load a synthetic CT with a faulty liver segment.")
        self._sample_button = Button(_("Try a sample"), tooltip, self._load_sample)
        self._undo_button = Button(_("Undo"), _("Undo the last Apply."), self._undo_edit)
        self._controls = FitControls(context, self, self._undo_button)
        form = Form()
        self.widget = form.widget
        row = create_row(self._segmentation_selector.widget, self._sample_button.widget)
        row.layout().setStretch(0, 1)
        form.add_field(_("Segmentation:"), row)
        form.add_field(_("Segment:"), self._segment_selector.widget)
        form.add_field(_("Scan:"), self._scan_selector.widget)
        form.add_rows(self._segment_button.widget)
        self._status = JobStatus(form, context.fitter, context.schedule_refresh)
        form.add_rows(self._controls.widget)

    def refresh(self) -> None:
        self._segmentation_selector.set_node(get_selected_node(SEGMENTATION_ROLE))
        self._scan_selector.set_node(self.get_scan())
        node, segment_id = self.get_segment() or (get_selected_node(SEGMENTATION_ROLE), "")
        self._segment_selector.set_options(get_segment_names(node), segment_id)
        self._undo_button.set_disabled_reason(
            "" if self._context.logic.can_undo else _("Nothing was applied, or it was edited since.")
        )
        can_segment = bool(self._context.model and self._context.model.can_segment)
        self._segment_button.widget.setVisible(can_segment and not self._controls.offers_segmentation)
        self._segment_button.set_disabled_reason(
            self._status.busy_reason or ("" if self.get_scan() else _("Choose a scan first."))
        )
        self._sample_button.set_disabled_reason(self._status.busy_reason)
        self._status.refresh()
        self._controls.refresh()

    def exit(self) -> None:
        self._controls.exit()

    def close(self) -> None:
        self._controls.close()
        self._segmentation_selector.close()
        self._scan_selector.close()

    def get_segment(self) -> tuple[slicer.vtkMRMLSegmentationNode, str] | None:
        """Return the selected node and segment ID, or None. The default is the first organ, or the only segment."""
        node = get_selected_node(SEGMENTATION_ROLE)
        segment_ids = list(get_segment_names(node))
        if (segment_id := read_settings().segment_id) in segment_ids:
            return node, segment_id
        default_ids = segment_ids if len(segment_ids) == 1 else list(list_organ_segments(node))
        return (node, default_ids[0]) if default_ids else None

    def get_scan(self) -> slicer.vtkMRMLVolumeNode | None:
        return get_selected_node(SCAN_ROLE)

    def get_masking_state(self) -> Hashable:
        return None

    def restrict_edit(self, edit: Edit) -> Edit:
        return edit

    def create_apply_job(self, edit: Edit) -> Job[Edit]:
        return self._context.logic.apply.job(edit)

    def _load_sample(self) -> None:
        self._status.start_job(self._context.logic.load_sample_patient.job())

    def _start_segmentation(self) -> None:
        self._status.start_job(
            self._context.logic.segment.job(self.get_scan(), read_settings().prior), self._on_segmentation_done
        )

    def _on_segmentation_done(self, node: slicer.vtkMRMLSegmentationNode) -> str:
        select_segmentation(node)
        return str(node.GetDescription())

    def _undo_edit(self) -> None:
        if self._context.logic.can_undo:
            self._context.session.stop(_("Undone.") if self._context.session.host is self else "")
            self._context.logic.undo()
