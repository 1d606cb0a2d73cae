"""Step 2 of the panel: building a model."""

from collections.abc import Callable
from typing import Any

from slicer.i18n import tr as _

import ShapePriorLib as sp
from ShapePriorLib.correspondence.normalising import AUTOMATIC
from ShapePriorLib.io.cases.discovery import CaseSource
from ShapePriorLib.io.limits import MAX_POINTS
from ShapePriorLib.worker.calls import Job
from ShapePriorScene.scalar_maps import get_selected_map_name
from ShapePriorScene.settings import read_settings

from ..bench import ModuleContext
from ..build_inputs import BuildInputs
from ..controls import Button, MessageLabel, create_button_row, create_collapsible_form
from ..dialogs import prompt_for_directory, prompt_for_output_path
from ..job_status import JobStatus
from ..label_chooser import LabelChooser
from ..messages import format_saved_message, get_no_cases_reason, get_no_cohort_reason
from ..setting_controls import SettingControls


class BuildSection:
    def __init__(self, context: ModuleContext) -> None:
        self._context, self._logic, self._hint = context, context.logic, MessageLabel(italic=True)
        self._listed_cohort: sp.Cohort | None = None
        self._settings = controls = SettingControls()
        self._build_button = Button(
            _("Build model"), _("Match points across the ticked cases, then learn."), self._start_build
        )
        self._learn_button = Button(
            _("Learn again"), _("Learn from the ticked cases' matched points. Quicker."), self._start_learning
        )
        tooltip = _("Match the newly listed cases too. Cases already in the cohort keep their points.")
        self._extend_button = Button(_("Extend cohort"), tooltip, self._start_extension)
        tooltip = _(
            "Open a directory of points that another tool has matched, such as .particles files, as the cohort."
        )
        self._import_button = Button(_("Import points..."), tooltip, self._start_import)
        self._save_button = Button(
            _("Save cohort..."), _("Save the matched points. This file names its cases."), self._save_cohort
        )
        form = create_collapsible_form(_("2. Build"), collapsed=False)
        self.widget = form.widget
        self._inputs = BuildInputs(context, form)
        form.add_rows(
            create_button_row(self._build_button, self._learn_button),
            create_button_row(self._extend_button, self._import_button, self._save_button),
            self._hint.widget,
        )
        self._status = JobStatus(form, context.builder, context.schedule_refresh)
        self._label_chooser = LabelChooser(context, form, "label")

        options = create_collapsible_form(_("Advanced"))
        tooltip = _("How many corresponding points. The default is 1,300, or 106 in 2D.")
        options.add_field(_("Points:"), controls.create_spin_box("points", tooltip, MAX_POINTS, _("Default")))
        methods = {"template": _("Learned template"), "gmds": _("Geodesic distances (GMDS)")}
        tooltip = _("How corresponding points are found. GMDS is the method of the q-exponential paper, and slower.")
        options.add_field(_("Match by:"), controls.create_combo_box("correspondence", tooltip, lambda: methods))
        criteria = {"loo": _("Leave-one-out"), "aic": _("Akaike's criterion")}
        options.add_field(
            _("Choose q by:"), controls.create_combo_box("criterion", _("How each q* is scored."), lambda: criteria)
        )
        options.add_rows(
            controls.create_check_box(
                "scale", _("Ignore size"), _("Scale all cases to the same size, so that only shape is modelled.")
            )
        )
        tooltip = _("Add the sparse composition prior. The model file then holds every case's shape.")
        options.add_rows(controls.create_check_box("ssc", _("Keep the training shapes in the model"), tooltip))
        form.add_rows(options.widget)

    def refresh(self) -> None:
        self._settings.refresh()
        self._inputs.refresh()
        self._label_chooser.refresh()
        self._status.refresh()
        case_list, busy_reason = self._context.case_list, self._status.busy_reason
        if self._label_chooser.is_visible and not case_list.get_rows():
            self._label_chooser.clear()
        if self._logic.cohort is not self._listed_cohort:  # The cohort was built, opened or set from the console.
            self._listed_cohort = self._logic.cohort
            case_list.set_cohort(self._listed_cohort)
            self._context.schedule_refresh()
        missing_sources = _("Some ticked cases are in the cohort alone, with no file. Extend it, or clear the list.")
        reason = self._build_button.set_disabled_reason(
            busy_reason
            or get_no_cases_reason(case_list)
            or (missing_sources if case_list.get_names_without_source() else "")
        )
        no_new_cases = "" if case_list.get_unmatched_cases() else _("Add more cases in step 1 first.")
        self._extend_button.set_disabled_reason(busy_reason or get_no_cohort_reason(case_list.cohort) or no_new_cases)
        self._import_button.set_disabled_reason(busy_reason)
        self._hint.set_text("" if busy_reason or case_list.cohort else reason)
        needs_masks = _("Landmarks from other labels need the label maps. Press Build model.")
        self._learn_button.set_disabled_reason(
            busy_reason
            or get_no_cohort_reason(case_list.cohort)
            or (needs_masks if case_list.landmarks == AUTOMATIC else "")
        )
        self._save_button.set_disabled_reason(get_no_cohort_reason(self._logic.cohort))

    def _start_job[Value](self, cases: list[CaseSource], job: Job[Value], on_done: Callable[[Value], str]) -> None:
        """Run `job` and then `on_done`, unless the organ's labels in `cases` must be chosen first."""

        def run_job() -> Job[str]:
            return "" if (yield from self._label_chooser.offer_labels(cases)) else on_done((yield from job))

        self._status.start_job(run_job(), lambda message: message)

    def _start_build(self) -> None:
        settings, cases = read_settings(), self._context.case_list.get_included_cases()
        options = self._read_learning_options() | {"correspondence": settings.correspondence}
        job = self._logic.build.job(cases, settings.label or None, settings.points or None, **options)
        self._start_job(cases, job, self._on_build_done)

    def _start_extension(self) -> None:
        case_list = self._context.case_list
        cases = case_list.get_unmatched_cases()
        job = self._logic.extend.job(cases, read_settings().label or None, case_list.cohort)
        self._start_job(cases, job, _format_cohort_message)

    def _start_import(self) -> None:
        if directory := prompt_for_directory(_("Choose a directory with one file of points for each case")):
            self._status.start_job(self._logic.import_points.job(directory), _format_cohort_message)

    def _start_learning(self) -> None:
        case_list = self._context.case_list
        self._status.start_job(
            self._logic.learn.job(case_list.cohort, case_list.get_excluded_names(), **self._read_learning_options()),
            self._on_learning_done,
        )

    def _on_learning_done(self, model: sp.Model) -> str:
        self._listed_cohort = self._logic.cohort
        if self._listed_cohort:
            self._context.case_list.record_failures(self._listed_cohort)
        return self._on_build_done(model)

    def _on_build_done(self, model: sp.Model) -> str:
        self._logic.show_model(get_selected_map_name(read_settings()))
        failure_count = len(self._logic.cohort.failures) if self._logic.cohort else 0
        message = _("Built from {count} cases, and now in use.").format(count=model.cases)
        if model.patients not in (None, model.cases):
            message += " " + _("They are of {count} patients, and each counts once.").format(count=model.patients)
        if failure_count:
            message += " " + _("{count} left out: see step 1.").format(count=failure_count)
        return message

    def _save_cohort(self) -> None:
        if path := prompt_for_output_path(_("Save the cohort"), "cases.cohort"):
            self._status.run_action(lambda: self._logic.save_cohort(path), format_saved_message(path))

    def _read_learning_options(self) -> dict[str, Any]:
        settings, case_list = read_settings(), self._context.case_list
        return {
            "scale": settings.scale,
            "criterion": settings.criterion,
            "ssc": settings.ssc,
            "images": case_list.scan_directory or None,
            "landmarks": case_list.landmarks or None,
            "patients": case_list.patient_table or None,
        }


def _format_cohort_message(cohort: sp.Cohort) -> str:
    return _("The cohort has {count} cases. Press Learn again for their model.").format(count=len(cohort.cases))
