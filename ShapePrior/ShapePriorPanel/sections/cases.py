"""Step 1 of the panel: selecting the cases."""

from pathlib import Path

from slicer.i18n import tr as _

from ShapePriorLib.io.atomic import FilePath
from ShapePriorLib.io.images.formats import IMAGE_IO
from ShapePriorLib.io.meshes.files import MESH_SUFFIXES
from ShapePriorScene.case_list import CaseList
from ShapePriorScene.cases import find_case_nodes, get_node_labels
from ShapePriorScene.settings import read_settings

from ..bench import ModuleContext
from ..controls import Button, MessageLabel, create_button_row, create_collapsible_form
from ..dialogs import prompt_for_directory, prompt_for_files
from ..job_status import JobStatus
from ..setting_controls import SettingControls
from ..table import Table, TableRow


class CasesSection:
    def __init__(self, context: ModuleContext) -> None:
        self._context, self._settings, self._count_label = context, SettingControls(), MessageLabel(italic=True)
        self._selected_name = ""
        self._label_suggestions: list[str] = []
        files_button = Button(
            _("Add files..."), _("Add label maps, .seg.nrrd files or surface meshes."), self._add_files
        )
        directory_button = Button(
            _("Add directory..."), _("Add a directory's label maps. Scans in it are skipped."), self._add_directory
        )
        self._scene_button = Button(
            _("Add scene"), _("Add the scene's label volumes and segmentations."), self._add_scene
        )
        self._clear_button = Button(_("Clear"), _("Empty the list. No file is deleted."), self._clear_cases)
        tooltip = _("The organ's segment name or label number. Join several with commas, as in: liver, tumour")
        self._label = self._settings.create_editable_combo_box("label", tooltip, _("the only label in each case"))
        headers = [_("Case"), _("Size"), _("Fit"), _("Status")]
        tooltip = _("Worst first. Fit is the Dice of the matched surface with the mask. Untick a case to leave it out.")
        self._table = Table(
            headers,
            tooltip,
            stretch_column=3,
            max_visible_rows=8,
            on_clicked=self._show_case_status,
            on_toggled=self._set_case_included,
        )

        form = create_collapsible_form(_("1. Cases"), collapsed=False)
        self.widget = form.widget
        form.add_rows(create_button_row(files_button, directory_button, self._scene_button, self._clear_button))
        form.add_field(_("Organ:"), self._label)
        form.add_rows(self._table.widget, self._count_label.widget)
        self._status = JobStatus(form, context.builder, context.schedule_refresh)

        mirror_form = create_collapsible_form(_("Left and right organs"))
        tooltip = _("Exchange left and right in the selected case, or change them back. Its file is not changed.")
        self._mirror_button = Button(_("Mirror the selected case"), tooltip, self._mirror_selected)
        mirror_form.add_rows(self._mirror_button.widget)
        tooltip = _("The opposite organ's name or number. Every patient then gives a second, mirrored case.")
        self._other_side = self._settings.create_editable_combo_box("other_side", tooltip, _("none"))
        mirror_form.add_field(_("Other side:"), self._other_side)
        form.add_rows(mirror_form.widget)

    def refresh(self) -> None:
        self._settings.refresh()
        self._status.refresh()
        rows = self._context.case_list.get_rows()
        busy_reason = _("Wait for the work in progress.") if self._context.builder.is_busy else ""
        no_source_reason = _("Click a case in the list that has a file or a node.")
        self._mirror_button.set_disabled_reason(
            busy_reason or ("" if self._context.case_list.can_mirror(self._selected_name) else no_source_reason)
        )
        cells = [(row.name, row.size, f"{row.quality:.3f}" if row.quality else "", row.status) for row in rows]
        self._table.set_rows([TableRow(texts, row.included) for texts, row in zip(cells, rows, strict=True)])
        self._scene_button.set_disabled_reason(
            "" if find_case_nodes() else _("The scene has no label volume or segmentation.")
        )
        self._clear_button.set_disabled_reason("" if rows else _("The list is empty."))
        count_text = _("{ticked} of {all} cases ticked.").format(
            ticked=sum(row.included for row in rows), all=len(rows)
        )
        self._count_label.set_text(
            count_text if rows else _("Add cases to build a model of your own, or explore the one in use under step 3.")
        )

    def _add_files(self) -> None:
        patterns = " ".join(f"*{suffix}" for suffix in dict.fromkeys([*IMAGE_IO, *MESH_SUFFIXES]))
        self._find_cases(
            list(prompt_for_files(_("Add cases"), _("Masks and meshes ({patterns})").format(patterns=patterns)))
        )

    def _add_directory(self) -> None:
        if path := prompt_for_directory(_("Add a directory of label maps")):
            self._find_cases([path])

    def _find_cases(self, paths: list[FilePath]) -> None:
        if paths:
            self._status.start_job(
                self._context.logic.find_cases.job(paths, read_settings().label or None), self._on_cases_found
            )

    def _on_cases_found(self, paths_and_labels: tuple[list[Path], list[str]]) -> str:
        self._context.case_list.add_sources(paths_and_labels[0])
        self._add_label_suggestions(paths_and_labels[1])
        return "\n".join(self._context.logic.discovery_notes)

    def _add_scene(self) -> None:
        nodes = find_case_nodes()
        self._context.case_list.add_sources(nodes)
        self._status.run_action(
            lambda: self._add_label_suggestions([label.name for node in nodes[:3] for label in get_node_labels(node)])
        )

    def _clear_cases(self) -> None:
        self._context.case_list = CaseList()
        self._label_suggestions = []
        self._add_label_suggestions([])

    def _add_label_suggestions(self, labels: list[str]) -> None:
        self._label_suggestions = list(dict.fromkeys([*self._label_suggestions, *labels]))
        for box in self._label, self._other_side:
            was_blocked = box.blockSignals(True)  # Otherwise the first item becomes the setting.
            box.clear()
            box.addItems(self._label_suggestions)
            box.blockSignals(was_blocked)
        self._context.schedule_refresh()

    def _show_case_status(self, index: int) -> None:
        self._selected_name, *_figures, status = self._table.rows[index].cells
        self._status.run_action(lambda: f"{self._selected_name}: {status}")

    def _mirror_selected(self) -> None:
        self._status.run_action(lambda: self._context.case_list.toggle_mirrored(self._selected_name))

    def _set_case_included(self, index: int, checked: bool) -> None:
        self._context.case_list.set_included(self._table.rows[index].cells[0], checked)
        self._context.schedule_refresh()
