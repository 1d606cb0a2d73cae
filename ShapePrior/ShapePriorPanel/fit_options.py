"""Controls for the options of a fit."""

from __future__ import annotations

from slicer.i18n import tr as _

from ShapePriorScene.organs import get_parts, set_parts
from ShapePriorScene.segments import get_segment_names
from ShapePriorScene.settings import LANDMARKS_ROLE, get_selected_node, select_node

from .bench import ModuleContext
from .controls import Form, NodeSelector, create_collapsible_form
from .fit_request import FitHost
from .messages import get_prior_titles
from .setting_controls import SettingControls
from .table import Table, TableRow


class FitOptions:
    """Three widgets: `parts` and `landmarks` are visible only when applicable, and `advanced` is collapsible."""

    def __init__(self, context: ModuleContext, host: FitHost) -> None:
        self._context, self._host, self._other_segment_ids = context, host, list[str]()
        self._settings = controls = SettingControls()
        tooltip = _("Tick tumours or vessels that lie in the organ. They count toward its shape, and never change.")
        self._table = Table([""], tooltip, max_visible_rows=4, on_toggled=lambda index, checked: self._store_parts())
        form = Form()
        self.parts = form.widget
        form.add_field(_("Also part of\nthe organ:"), self._table.widget)

        tooltip = _("This model was normalised by landmarks. Choose a point list with the same landmark names.")
        node_classes = ["vtkMRMLMarkupsFiducialNode"]
        self._landmark_selector = NodeSelector(
            node_classes, tooltip, _("Choose one"), lambda node: select_node(LANDMARKS_ROLE, node)
        )
        form = Form()
        self.landmarks = form.widget
        form.add_field(_("Landmarks:"), self._landmark_selector.widget)

        form = create_collapsible_form(_("Advanced"))
        self.advanced = form.widget
        tooltip = _("The statistical shape model to fit. Automatic combines the priors, and is the most accurate.")
        form.add_field(
            _("Prior:"), controls.create_combo_box("prior", tooltip, lambda: get_prior_titles(context.model))
        )
        accepted = {"safe": _("Safe corrections"), "likely": _("All likely corrections")}
        tooltip = _("Safe ones are artefacts and what the scan supports. Others could be real anatomy. Refine only.")
        form.add_field(_("Accept:"), controls.create_combo_box("accept", tooltip, lambda: accepted))
        tooltip = _("Higher values tick less certain corrections too. Refine only.")
        form.add_field(_("Sensitivity:"), controls.create_fraction_slider("sensitivity", tooltip))
        allowed = {"both": _("Additions and removals"), "remove": _("Removals only"), "add": _("Additions only")}
        tooltip = _("After a resection, allow removals only: by shape alone it looks like a missing part. Refine only.")
        form.add_field(_("Allow:"), controls.create_combo_box("allow", tooltip, lambda: allowed))
        tooltip = _("Let additions take voxels from neighbouring segments. Otherwise additions stop at them.")
        form.add_rows(controls.create_check_box("overwrite", _("Additions may overwrite other segments"), tooltip))

    def refresh(self) -> None:
        self._settings.refresh()
        selection = self._host.get_segment()
        names = (
            {
                segment_id: name
                for segment_id, name in get_segment_names(selection[0]).items()
                if segment_id != selection[1]
            }
            if selection
            else {}
        )
        parts = get_parts(*selection) if selection else ()
        self._other_segment_ids = list(names)
        self._table.set_rows([TableRow((name,), segment_id in parts) for segment_id, name in names.items()])
        self.parts.setVisible(bool(names))
        self._landmark_selector.set_node(get_selected_node(LANDMARKS_ROLE))
        self.landmarks.setVisible(bool(self._context.model and self._context.model.frame))

    def close(self) -> None:
        self._landmark_selector.close()

    def _store_parts(self) -> None:
        if selection := self._host.get_segment():
            set_parts(*selection, [self._other_segment_ids[index] for index in self._table.get_checked_indices()])
        self._context.schedule_refresh()
