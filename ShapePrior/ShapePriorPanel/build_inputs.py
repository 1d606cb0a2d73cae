"""The controls for what a build needs besides its cases: the scans, the patients and the landmarks."""

from functools import partial

from slicer.i18n import tr as _

from ShapePriorLib.correspondence.normalising import AUTOMATIC

from .bench import ModuleContext
from .controls import Form
from .dialogs import prompt_for_directory, prompt_for_table
from .path_selector import PathSelector, create_scan_selector


class BuildInputs:
    """Fields for the scans, the patient table and the landmarks, added to `form`. The case list keeps their paths."""

    def __init__(self, context: ModuleContext, form: Form) -> None:
        self._context = context
        scans = create_scan_selector(
            _("The cases' scans, named like their masks. A model built with scans can also segment."),
            partial(self._store_path, "scan_directory"),
        )
        patients = PathSelector(
            _("Repeat scans of a patient count once. A table has a column of cases and a column called patient."),
            {"": _("Detect repeat scans by shape")},
            _("From a table..."),
            partial(prompt_for_table, _("Choose the table of patients")),
            partial(self._store_path, "patient_table"),
        )
        landmarks = PathSelector(
            _("Normalise each body by landmarks, so that the model includes the organ's position and size in it."),
            {"": _("The organ alone"), AUTOMATIC: _("The label maps' other structures")},
            _("Landmark files..."),
            partial(prompt_for_directory, _("Choose the directory of landmark files")),
            partial(self._store_path, "landmarks"),
        )
        self._selectors = {"scan_directory": scans, "patient_table": patients, "landmarks": landmarks}
        form.add_field(_("Scans:"), scans.widget)
        form.add_field(_("Patients:"), patients.widget)
        form.add_field(_("Normalise by:"), landmarks.widget)

    def refresh(self) -> None:
        for field, selector in self._selectors.items():
            selector.set_value(getattr(self._context.case_list, field))

    def _store_path(self, field: str, value: str) -> None:
        setattr(self._context.case_list, field, value)
        self._context.schedule_refresh()
