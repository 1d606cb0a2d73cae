"""The controls shared by the panel and the effect: starting a fit, clicks, the correction table and Apply."""

from __future__ import annotations

import qt
from slicer.i18n import tr as _

from ShapePriorLib.errors import ShapePriorError
from ShapePriorScene.editing import Edit
from ShapePriorScene.model_storage import get_model
from ShapePriorScene.organs import find_segment_organ, list_organ_segments
from ShapePriorScene.segments import TargetSegment

from .bench import ModuleContext
from .click_controls import ClickControls
from .controls import Button, Form, MessageLabel, create_button_row
from .fit_options import FitOptions
from .fit_request import FitHost
from .job_status import show_progress
from .messages import format_correction_rows, format_model_note, format_proposal_summary
from .table import Table


class FitControls:
    def __init__(self, context: ModuleContext, host: FitHost, *extra_buttons: Button) -> None:
        self._context, self._host, self._session = context, host, context.session
        self.options = FitOptions(context, host)
        self.clicks = ClickControls(context, host)
        self._refine_button = Button(
            _("Refine"),
            _("Preview corrections for leaks, missing parts, islands and holes. Nothing changes until you apply."),
            lambda: self._session.start(host, "refine"),
        )
        self._complete_button = Button(
            _("Complete"),
            _("Preview the whole organ from the slices painted so far. The preview updates as you paint more."),
            lambda: self._session.start(host, "complete"),
        )
        self._segment_button = Button(
            _("Segment the scan"),
            _("Preview the organ as found in the scan, with no painting. Nothing changes until you apply."),
            lambda: self._session.start(host, "segment"),
        )
        self._organs_button = Button(
            _("Refine all organs"),
            _("Refine every liver, spleen and kidney segment, and find pieces that have another organ's label."),
            lambda: self._session.start(host, "refine organs"),
        )
        tooltip = _("Show the slice that would most reduce the uncertainty if painted.")
        self._next_slice_button = Button(_("Go to the best slice to paint next"), tooltip, self._jump_to_next_slice)
        self._likely_button = Button(
            _("Tick the likely corrections too"),
            _("Tick the corrections that rest on shape alone. Check that none is a tumour or a resection."),
            self._session.select_likely_corrections,
        )
        self._apply_button = Button(
            _("Apply"), _("Apply the ticked corrections, as one undo step."), self._session.apply_edit
        )
        self._cancel_button = Button(
            _("Cancel"), _("Discard the preview without changing the segment."), self._session.stop
        )
        self._table = Table(
            [_("Correction"), _("Location"), _("Confidence")],
            _("Click a correction to see it. Untick it to reject it."),
            stretch_column=1,
            on_clicked=self._jump_to_correction,
            on_toggled=lambda index, checked: self._session.select_corrections(self._table.get_checked_indices()),
        )
        self._progress_bar = qt.QProgressBar()
        self._summary = MessageLabel()
        self._message = MessageLabel()
        self._model_note = MessageLabel(italic=True)
        self._hint = MessageLabel(italic=True)

        form = Form()
        self.widget = form.widget
        form.add_rows(self._model_note.widget, self.options.parts, self.options.landmarks)
        form.add_rows(
            create_button_row(self._segment_button, self._refine_button, self._complete_button, self._organs_button)
        )
        form.add_rows(self.clicks.widget, self._progress_bar)
        form.add_rows(self._summary.widget, self._table.widget, self._likely_button.widget)
        form.add_rows(self._next_slice_button.widget, self._message.widget)
        form.add_rows(
            create_button_row(self._apply_button, self._cancel_button, *extra_buttons),
            self._hint.widget,
            self.options.advanced,
        )

    @property
    def offers_segmentation(self) -> bool:
        """Whether the selected segment is empty, and its model can segment a scan."""
        selection = self._host.get_segment()
        try:
            model = selection and get_model(find_segment_organ(*selection))
        except ShapePriorError:
            return False
        return bool(model and model.can_segment and selection and TargetSegment(*selection).is_empty)

    def refresh(self) -> None:
        session, owns_session, edit = self._session, self._session.host is self._host, self._edit
        self.options.refresh()
        self.clicks.refresh()
        selection, offers_segmentation = self._host.get_segment(), self.offers_segmentation
        no_segment_reason = _("Choose a segment first.") if not selection else ""
        try:
            self._model_note.set_text(format_model_note(*selection) if selection else "")
        except ShapePriorError as error:
            self._model_note.set_text("")
            no_segment_reason = str(error)
        for button in self._refine_button, self._complete_button:
            button.set_disabled_reason(_("The segment is empty.") if offers_segmentation else no_segment_reason)
        self._segment_button.widget.setVisible(offers_segmentation)
        self._segment_button.set_disabled_reason("" if self._host.get_scan() else _("Choose a scan first."))
        self._organs_button.widget.setVisible(bool(selection and len(list_organ_segments(selection[0])) > 1))
        apply_reason = (not edit and no_segment_reason) or self._get_apply_disabled_reason(offers_segmentation)
        self._apply_button.set_disabled_reason(apply_reason)
        self._cancel_button.set_disabled_reason(
            "" if owns_session and session.is_active else _("There is no preview to cancel.")
        )
        self._message.set_text(session.message if owns_session else "", failed=session.failed)
        applied_summary = session.get_applied_summary(*selection) if selection and not session.is_active else ""
        has_status = applied_summary or (owns_session and (session.is_active or session.message))
        self._hint.set_text("" if has_status else apply_reason)
        self._summary.set_text(format_proposal_summary(edit.proposal) if edit else applied_summary)
        self._table.set_rows(format_correction_rows(edit.proposal) if edit else [])
        corrections = edit.proposal.corrections if edit else ()
        self._likely_button.widget.setVisible(any(c.likely and not (c.applied or c.locked) for c in corrections))
        self._next_slice_button.widget.setVisible(bool(edit and edit.proposal.next_slice))
        self._progress_bar.setVisible(owns_session and session.task is not None)
        if owns_session and session.task:
            show_progress(self._progress_bar, session.task)

    def exit(self) -> None:
        """Discard the preview. That of a completion stays, because the user switches tools to paint."""
        self.clicks.exit()
        if self._session.host is self._host and self._session.mode != "complete":
            self._session.stop()

    def close(self) -> None:
        """Release the scene, and discard the preview if these controls started it."""
        self.options.close()
        if self._session.host is self._host:
            self._session.stop()
            self._session.host = None

    @property
    def _edit(self) -> Edit | None:
        return self._session.edit if self._session.host is self._host and not self._session.failed else None

    def _get_apply_disabled_reason(self, offers_segmentation: bool) -> str:
        if not self._edit and offers_segmentation:
            return _("Press Segment the scan for a preview, or paint a few slices and press Complete.")
        if not self._edit:
            return _("Press Refine or Complete for a preview.")
        if not self._session.is_up_to_date:
            return _("The preview is out of date.")
        return "" if self._edit.proposal.changed else _("No correction is ticked.")

    def _jump_to_correction(self, index: int) -> None:
        if (edit := self._edit) and index < len(edit.proposal.corrections):
            self._context.logic.jump_to(edit, edit.proposal.corrections[index].centre)

    def _jump_to_next_slice(self) -> None:
        if (edit := self._edit) and edit.proposal.next_slice:
            self._context.logic.jump_to(edit, edit.proposal.next_slice.centre)
