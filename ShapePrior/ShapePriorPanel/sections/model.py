"""The row above every tab: choosing, opening and saving the model."""

from slicer.i18n import tr as _

import ShapePriorLib as sp
from ShapePriorScene.model_storage import get_bundled_name

from ..bench import ModuleContext
from ..controls import Button, Form, MessageLabel, create_row
from ..dialogs import prompt_for_file, prompt_for_output_path
from ..job_status import JobStatus
from ..messages import format_saved_message
from ..model_selector import ModelSelector


class ModelSection:
    def __init__(self, context: ModuleContext) -> None:
        self._logic, self._selector, self._description = (
            context.logic,
            ModelSelector(context),
            MessageLabel(italic=True),
        )
        tooltip = _("Open a model or a cohort. You can also drop its file on Slicer.")
        open_button = Button(_("Open..."), tooltip, self._open_file)
        tooltip = _("Save the model. It contains no case names, so it can be shared.")
        self._save_button = Button(_("Save..."), tooltip, self._save_model)
        row = create_row(self._selector.widget, open_button.widget, self._save_button.widget)
        row.layout().setStretch(0, 1)
        form = Form()
        self.widget = form.widget
        form.add_field(_("Model:"), row)
        form.add_rows(self._description.widget)
        self._status = JobStatus(form, context.fitter, context.schedule_refresh)

    def refresh(self) -> None:
        self._status.refresh()
        self._selector.refresh()
        try:
            model = self._logic.model
        except sp.ShapePriorError as error:
            self._description.set_text(self._save_button.set_disabled_reason(str(error)), failed=True)
            return
        text = _("Learned from {cases:,} cases, {points:,} points.").format(cases=model.cases, points=len(model.mean))
        self._description.set_text("" if get_bundled_name() else text)
        self._save_button.set_disabled_reason("")

    def _open_file(self) -> None:
        name_filter = _("Models and cohorts (*.shapeprior *.cohort);;All (*)")
        if path := prompt_for_file(_("Open a model or a cohort"), name_filter):
            self._status.run_action(lambda: self._logic.open(path))

    def _save_model(self) -> None:
        if path := prompt_for_output_path(_("Save the model"), "model.shapeprior"):
            self._status.run_action(lambda: self._logic.save_model(path), format_saved_message(path))
