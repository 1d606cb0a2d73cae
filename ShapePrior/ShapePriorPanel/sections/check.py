"""The tab that checks many masks, and lists their volumes with the most suspect first."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from slicer.i18n import tr as _

import ShapePriorLib as sp
from ShapePriorLib.io.cases.discovery import CaseSource
from ShapePriorLib.worker.calls import Job
from ShapePriorLib.worker.tasks import MAX_INSPECTED_FILES
from ShapePriorScene.cases import Case, assign_case_names, find_case_nodes, is_node
from ShapePriorScene.model_storage import get_bundled_name
from ShapePriorScene.organs import get_bundled_organ
from ShapePriorScene.preview import CORRECTION_COLOURS
from ShapePriorScene.settings import read_settings

from ..bench import ModuleContext
from ..controls import Button, Form, MessageLabel, create_button_row
from ..dialogs import prompt_for_directory, prompt_for_output_path
from ..job_status import JobStatus
from ..label_chooser import LabelChooser
from ..messages import format_saved_message
from ..path_selector import PathSelector, create_scan_selector
from ..setting_controls import SettingControls
from ..table import Table, TableRow

_SCENE, _CASE_LIST = "<scene>", "<case list>"


class CheckSection:
    """`show_fix_tab` switches the panel to the tab that edits the opened case."""

    def __init__(self, context: ModuleContext, show_fix_tab: Callable[[], None]) -> None:
        self._context, self._settings, self._summary = context, SettingControls(), MessageLabel()
        self._findings: list[sp.Finding] = []
        self._checked_scans, self._is_case_open = "", False
        self._masks = PathSelector(
            _("A directory with a mask for each case, or masks that are in Slicer already."),
            {"": _("None chosen"), _SCENE: _("The scene's masks"), _CASE_LIST: _("The cases listed for building")},
            _("Choose a directory..."),
            partial(prompt_for_directory, _("Choose the directory of masks")),
            lambda value: self._label_chooser.clear(),
        )
        tooltip = _("The cases' scans, named like their masks. With them, the check tells a resection from an error.")
        self._scans = create_scan_selector(tooltip, lambda value: None)
        tooltip = _(
            "Leave this empty if the segments have names, or each mask has one label. Otherwise give the organ's "
            "labels, as in 1, 2, or the label of each organ, as in liver=6, spleen=1."
        )
        organs = self._settings.create_editable_combo_box("organs", tooltip, _("by name, or as in liver=6, spleen=1"))
        tooltip = _("Measure every organ, and rank the masks by how likely each is wrong. No file is changed.")
        self._check_button = Button(_("Check cases"), tooltip, self._start_check)
        self._save_button = Button(_("Save table..."), _("Save the table of volumes as a CSV file."), self._save_table)
        self._fix_button = Button(_("Fix this case"), _("Refine the opened case in the first tab."), show_fix_tab)
        self._table = Table(
            [_("Case"), _("Organ"), _("Volume"), _("Finding")],
            _("The most suspect masks come first, and those that need review are marked. Click a row to open it."),
            stretch_column=3,
            max_visible_rows=10,
            on_clicked=self._show_finding,
        )
        form = Form()
        self.widget = form.widget
        form.add_field(_("Masks:"), self._masks.widget)
        form.add_field(_("Scans:"), self._scans.widget)
        form.add_field(_("Organs:"), organs)
        form.add_rows(
            create_button_row(self._check_button, self._save_button), self._summary.widget, self._table.widget
        )
        self._status = JobStatus(form, context.builder, context.schedule_refresh)
        self._label_chooser = LabelChooser(context, form, "organs")
        form.add_rows(self._fix_button.widget)

    def refresh(self) -> None:
        self._settings.refresh()
        self._status.refresh()
        self._label_chooser.refresh()
        no_masks_reason = (
            "" if self._masks.value else _("Choose the masks to find the faulty ones, and measure them all.")
        )
        self._check_button.set_disabled_reason(self._status.busy_reason or no_masks_reason)
        self._save_button.set_disabled_reason("" if self._findings else _("Check some cases first."))
        self._summary.set_text(_format_summary(self._findings) if self._findings else no_masks_reason)
        self._fix_button.widget.setVisible(self._is_case_open)

    def _start_check(self) -> None:
        self._set_findings([], self._scans.value)
        self._status.start_job(self._check_cases(self._masks.value, self._scans.value), lambda notes: notes)

    def _check_cases(self, masks: str, scans: str) -> Job[str]:
        """Check `masks` unless their labels must be chosen first, and return notes on skipped files."""
        logic, text, notes = self._context.logic, read_settings().organs.strip(), ""
        organs = text if "=" in text or sum(bool(get_bundled_organ(part)) for part in text.split(",")) > 1 else None
        label = None if organs else text or None
        cases: Sequence[Case]
        if masks in (_SCENE, _CASE_LIST):
            scene_cases = list(filter(is_node, assign_case_names(find_case_nodes())))
            cases = first_cases = scene_cases if masks == _SCENE else self._context.case_list.get_included_cases()
            if not cases:
                raise sp.ShapePriorError(_("There are no masks to check there."))
        else:
            files, names = yield from logic.find_cases.job([masks], label)
            cases, notes = [Path(masks)], "\n".join(logic.discovery_notes)
            first_cases = [CaseSource("", file) for file in files]
            if not text and get_bundled_name() and any(map(get_bundled_organ, names)):
                organs = "auto"
        # Reading every case twice would slow the check, which lists a later ambiguous case as failed.
        if organs or not (yield from self._label_chooser.offer_labels(first_cases[:MAX_INSPECTED_FILES])):
            self._set_findings((yield from logic.check.job(cases, label, scans or None, organs=organs)), scans)
        return notes

    def _set_findings(self, findings: list[sp.Finding], scans: str) -> None:
        self._findings, self._checked_scans, self._is_case_open = findings, scans, False
        self._table.set_rows([_format_row(finding) for finding in findings])
        self._label_chooser.clear()

    def _show_finding(self, index: int) -> None:
        finding, self._is_case_open = self._findings[index], False
        job = self._context.logic.show_finding.job(finding, self._checked_scans)
        self._status.start_job(job, lambda _result: self._on_case_opened(finding))

    def _on_case_opened(self, finding: sp.Finding) -> str:
        self._is_case_open = True
        return _format_details(finding)

    def _save_table(self) -> None:
        if path := prompt_for_output_path(_("Save the table of volumes"), "volumes.csv"):
            rows = [finding.volumes for finding in self._findings if finding.volumes]
            self._status.run_action(lambda: sp.write_volumes(rows, path), format_saved_message(path))


def _format_summary(findings: list[sp.Finding]) -> str:
    summary = _("{flagged} of {all} need review. Click a row to open its case.")
    return summary.format(flagged=sum(finding.flagged for finding in findings), all=len(findings))


def _format_row(finding: sp.Finding) -> TableRow:
    _score, volume, _dice = finding.format_measurements()
    colour = CORRECTION_COLOURS["remove"] if finding.flagged else None
    return TableRow(
        (finding.name, finding.volumes.organ if finding.volumes else "", volume, finding.reason),
        None,
        _format_details(finding),
        colour,
    )


def _format_details(finding: sp.Finding) -> str:
    """Return the whole reason of `finding`, and the measurements for which the table has no room."""
    row = finding.volumes
    sentences = [f"{finding.title}: {finding.reason}."]
    if row and row.volume_after_ml is not None and row.volume_after_ml != row.volume_before_ml:
        sentences.append(_("Refined, it would be {size}.").format(size=row.format_volume(row.volume_after_ml)))
    if row and row.tumour_ml:
        sentences.append(_("It includes {size} of tumour.").format(size=row.format_volume(row.tumour_ml)))
    if finding.estimated_dice is not None:
        sentences.append(_("Its estimated Dice is {dice:.2f}.").format(dice=finding.estimated_dice))
    return " ".join(sentences)
