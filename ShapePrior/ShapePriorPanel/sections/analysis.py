"""The section for model evaluation, group comparison and export."""

from __future__ import annotations

from pathlib import Path

from slicer.i18n import tr as _

import ShapePriorLib as sp
from ShapePriorScene.settings import read_settings

from ..bench import ModuleContext
from ..comparison_controls import ComparisonControls
from ..controls import Button, ComboBox, Form, MessageLabel, create_button_row, create_collapsible_form, create_row
from ..dialogs import prompt_for_directory, prompt_for_output_path
from ..job_status import JobStatus
from ..messages import format_saved_message, get_no_cohort_reason, get_prior_titles
from ..table import Table, TableRow


class AnalysisSection:
    def __init__(self, context: ModuleContext) -> None:
        self._context = context
        self._logic = context.logic
        self._hint = MessageLabel(italic=True)
        self._cohort: sp.Cohort | None = None
        self._evaluation: sp.Evaluation | None = None
        self._measure, self._unit_label = "", MessageLabel(italic=True)
        self._evaluate_button = Button(
            _("Evaluate"), _("Score each prior on cases left out of training."), self._start_evaluation
        )
        self._measure_selector = ComboBox(_("What to plot against the number of training cases."), self._plot_measure)
        self._score_table = Table(
            [_("Prior"), _("Cases"), _("Score")], _("The score with the most training cases, and its standard error.")
        )
        maps_button = Button(
            _("Export maps..."), _("Write the mean and its q* maps as meshes and tables."), self._export_maps
        )
        tooltip = _("Write each case's surface in its patient's space, with its alignment and mode scores.")
        self._export_cases_button = Button(_("Export cases..."), tooltip, self._export_cases)
        tooltip = _("Write one HTML page with the model's q* maps and modes, and its evaluation and comparison if any.")
        self._report_button = Button(_("Save report..."), tooltip, self._save_report)

        form = create_collapsible_form(_("Evaluate, compare and export"))
        self.widget = form.widget
        form.add_rows(
            create_row(self._evaluate_button.widget, self._measure_selector.widget),
            self._score_table.widget,
            self._unit_label.widget,
        )
        comparison_form = Form()
        form.add_rows(comparison_form.widget)
        form.add_rows(create_button_row(self._report_button, maps_button, self._export_cases_button), self._hint.widget)
        self._status = JobStatus(form, context.builder, context.schedule_refresh)
        self._comparing = ComparisonControls(context, comparison_form, self._status)

    def refresh(self) -> None:
        if self._cohort is not self._logic.cohort:
            self._status.cancel_job()
            self._cohort, self._evaluation = self._logic.cohort, None
            self._comparing.clear()
        self._status.refresh()
        no_cohort = get_no_cohort_reason(self._cohort)
        self._hint.set_text(no_cohort)
        for button in self._evaluate_button, self._comparing.button, self._export_cases_button:
            button.set_disabled_reason(self._status.busy_reason or no_cohort)
        self._report_button.set_disabled_reason(self._status.busy_reason)
        measures = self._evaluation.measures if self._evaluation else {}
        self._measure_selector.set_options({measure: measure.capitalize() for measure in measures}, self._measure)
        self._measure_selector.widget.setVisible(bool(measures))
        self._score_table.set_rows(self._format_score_rows())
        self._unit_label.set_text(measures.get(self._measure, ""))
        self._comparing.refresh()

    def _start_evaluation(self) -> None:
        self._status.start_job(self._logic.evaluate.job(scale=read_settings().scale), self._on_evaluation_done)

    def _on_evaluation_done(self, evaluation: sp.Evaluation) -> None:
        self._evaluation = evaluation
        self._plot_measure("generalisation")

    def _plot_measure(self, measure: str) -> None:
        if self._evaluation:
            self._measure = measure
            self._logic.plot_evaluation(self._evaluation, measure)
        self._context.schedule_refresh()

    def _format_score_rows(self) -> list[TableRow]:
        if not self._evaluation:
            return []
        titles = get_prior_titles(self._context.model)
        return [
            TableRow((titles.get(prior, prior), str(sizes[-1]), f"{values[-1]:.2f} ± {errors[-1]:.2f}"))
            for prior, (sizes, values, errors) in self._evaluation.curves(self._measure).items()
        ]

    def _save_report(self) -> None:
        if path := prompt_for_output_path(_("Save the report"), "report.html"):
            results = {"evaluation": self._evaluation, "comparison": self._comparing.comparison}
            is_same_cohort = self._context.model is not None and self._logic.has_own_cohort
            job = self._logic.save_report.job(path, **results if is_same_cohort else {})
            self._status.start_job(job, lambda _result: format_saved_message(path))

    def _export_maps(self) -> None:
        if directory := prompt_for_directory(_("Choose a directory for the maps")):
            self._status.run_action(lambda: _format_export_message(self._logic.export_maps(directory)))

    def _export_cases(self) -> None:
        if directory := prompt_for_directory(_("Choose a directory for the cases")):
            self._status.start_job(self._logic.export_cases.job(directory), _format_export_message)


def _format_export_message(paths: list[Path]) -> str:
    return _("Wrote {count} files.").format(count=len(paths))
