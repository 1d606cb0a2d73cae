"""Step 3 of the panel: exploring the model."""

from itertools import count

import qt
from slicer.i18n import tr as _

from ShapePriorLib.analysis.measures import compute_mode_fractions
from ShapePriorLib.arrays import Array
from ShapePriorScene.model_display import DISPLAY_ROLES
from ShapePriorScene.model_storage import get_model_version
from ShapePriorScene.nodes import find_node
from ShapePriorScene.scalar_maps import (
    ScalarMap,
    get_map_titles,
    get_scalar_maps,
    get_selected_map_name,
    has_significance_test,
)
from ShapePriorScene.settings import read_settings

from ..bench import ModuleContext
from ..controls import (
    Button,
    ComboBox,
    MessageLabel,
    create_button_row,
    create_collapsible_form,
    create_row,
    create_slider,
    set_without_signals,
)
from ..dialogs import prompt_for_output_path
from ..job_status import JobStatus
from ..messages import format_saved_message, get_prior_titles
from ..pick_controls import PickControls
from ..setting_controls import SettingControls

MODE_SLIDER_COUNT = 3


class ExploreSection:
    def __init__(self, context: ModuleContext) -> None:
        self._context, self._logic, self._settings = context, context.logic, SettingControls(self._show_shape)
        self._shape: Array | None = None
        self._model_version, self._case_name, self._prior, self._seeds = "", "", "auto", count()
        self._description = MessageLabel(italic=True)
        self._hint = MessageLabel(italic=True)
        form = create_collapsible_form(_("3. Explore"))
        self.widget = form.widget

        self._show_button = Button(_("Show mean"), _("Show the mean shape in the 3D view."), self._show_mean)
        self._hide_button = Button(_("Hide"), _("Remove the shape from the 3D view."), self._hide_shape)
        colouring = self._settings.create_combo_box("colouring", _("The quantity shown in colour."), get_map_titles)
        tooltip = _("Save the point and edge maps in anterior, posterior, superior and inferior views, for print.")
        figure_button = Button(_("Save figure..."), tooltip, self._save_figure)
        self._significant_only = self._settings.create_check_box(
            "significant_only", _("Only where significant"), _("Untick to see the raw q* everywhere.")
        )
        self._arrows = self._settings.create_check_box(
            "arrows", _("Arrows"), _("Point each edge from lower q* to higher.")
        )
        form.add_rows(create_button_row(self._show_button, self._hide_button, figure_button))
        form.add_field(_("Colour by:"), colouring)
        form.add_rows(create_row(self._significant_only, self._arrows), self._description.widget)

        tooltip = _("Move along one of the main ways in which the organ varies, in standard deviations.")
        self._mode_sliders = [
            create_slider(tooltip, -3, 3, 0.1, lambda score: self._show_mode_shape())
            for _mode in range(MODE_SLIDER_COUNT)
        ]
        self._variance_labels = [qt.QLabel() for _mode in range(MODE_SLIDER_COUNT)]
        for number, (slider, label) in enumerate(zip(self._mode_sliders, self._variance_labels, strict=True), 1):
            label.setFixedWidth(label.fontMetrics().horizontalAdvance(_format_variance(1)))
            form.add_field(_("Mode {number}:").format(number=number), create_row(slider, label))
        tooltip = _("Plot the percentage of the variance in every mode.")
        self._variance_button = Button(_("Plot the variance of all modes"), tooltip, self._logic.plot_variance)
        form.add_rows(self._variance_button.widget)
        self._prior_selector = ComboBox(_("The prior to sample from."), self._select_prior)
        self._sample_button = Button(_("Sample"), _("Show a random shape from this prior."), self._start_sampling)
        form.add_field(_("Random:"), create_row(self._prior_selector.widget, self._sample_button.widget))

        self._case_selector = ComboBox(
            _("Show a training case. The same colour marks the same anatomical location in each."), self._show_case
        )
        tooltip = _("Click the shape to list the cases that drive q* there, and to see one over the mean.")
        self._pick_button = Button(_("Pick a point"), tooltip, self._start_picking)
        form.add_field(_("Case:"), create_row(self._case_selector.widget, self._pick_button.widget))
        form.add_rows(self._hint.widget)
        self._status = JobStatus(form, context.fitter, context.schedule_refresh)
        self._picking = PickControls(
            context, form, self._status, lambda: bool(self._scalar_map and self._scalar_map.per_edge)
        )

    def refresh(self) -> None:
        model, scalar_map, cohort = self._context.model, self._scalar_map, self._logic.cohort
        self.widget.enabled = model is not None
        if not model or not scalar_map:
            return
        if self._model_version != get_model_version():
            self._model_version, self._prior = get_model_version(), "auto"
            self._reset_shape()
        self._settings.refresh()
        self._status.refresh()
        self._picking.refresh()
        self._significant_only.setVisible(bool(model.significance) and has_significance_test(read_settings().colouring))
        fractions = compute_mode_fractions(model.pca)
        for index, label in enumerate(self._variance_labels):
            label.text = _format_variance(fractions[index] if index < len(fractions) else 0)
        self._arrows.setVisible(scalar_map.per_edge)
        self._description.set_text(scalar_map.description)
        self._hide_button.set_disabled_reason("" if any(map(find_node, DISPLAY_ROLES)) else _("No shape is shown."))
        self._prior_selector.set_options(get_prior_titles(model), self._prior)
        names = cohort.names if cohort and self._logic.has_own_cohort else []
        self._case_selector.set_options({"": _("None")} | {name: name for name in names}, self._case_name)
        self._case_selector.widget.enabled = bool(names)
        self._hint.set_text(self._pick_button.set_disabled_reason(self._logic.get_no_training_cohort_reason()))

    def exit(self) -> None:
        self._picking.stop()

    @property
    def _scalar_map(self) -> ScalarMap | None:
        model = self._context.model
        return get_scalar_maps(model).get(get_selected_map_name(read_settings())) if model else None

    def _show_shape(self) -> None:
        settings, self._case_name = read_settings(), ""
        self._picking.stop()
        name = get_selected_map_name(settings)
        self._status.run_action(lambda: self._logic.show_model(name, self._shape, arrows=settings.arrows))

    def _hide_shape(self) -> None:
        self._picking.stop()
        self._logic.hide_model()

    def _save_figure(self) -> None:
        if self._scalar_map and (path := prompt_for_output_path(_("Save the figure"), "q.png")):
            job = self._logic.save_figure.job(path, self._scalar_map.kind)
            self._status.start_job(job, lambda _result: format_saved_message(path))

    def _reset_shape(self) -> None:
        self._shape, self._case_name = None, ""
        self._picking.stop()
        self._status.message.set_text("")
        for slider in self._mode_sliders:
            set_without_signals(slider, "value", 0)

    def _show_mean(self) -> None:
        self._reset_shape()
        self._show_shape()

    def _show_mode_shape(self) -> None:
        self._shape = self._logic.mode_shape([slider.value for slider in self._mode_sliders])
        self._show_shape()

    def _select_prior(self, prior: str) -> None:
        self._prior = prior

    def _start_sampling(self) -> None:
        self._status.start_job(self._logic.sample_shape.job(self._prior, next(self._seeds)), self._show_sample)

    def _show_sample(self, shape: Array) -> None:
        if self._context.model and shape.shape == self._context.model.mean.shape:
            self._reset_shape()
            self._shape = shape
            self._show_shape()

    def _show_case(self, name: str) -> None:
        self._reset_shape()
        self._case_name = name
        self._status.run_action(lambda: self._logic.show_case(name) if name else self._show_shape())

    def _start_picking(self) -> None:
        self._show_mean()
        self._picking.start()


def _format_variance(fraction: float) -> str:
    return _("{percent} of variance").format(percent=f"{fraction:.0%}")
