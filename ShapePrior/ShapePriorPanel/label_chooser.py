"""Offering the cases' labels when an action needs an organ and none is chosen."""

from slicer.i18n import tr as _

from ShapePriorLib.io.cases.discovery import CaseSource
from ShapePriorLib.worker.calls import Job
from ShapePriorScene.settings import read_settings, write_setting

from .bench import ModuleContext
from .controls import Form, MessageLabel
from .table import Table, TableRow


class LabelChooser:
    """A checkable list of labels, added to `form`, which edits the text setting called `setting`."""

    def __init__(self, context: ModuleContext, form: Form, setting: str) -> None:
        self._context, self._setting, self._message = context, setting, MessageLabel()
        self._labels: list[str] = []
        tooltip = _("The ticked labels are joined into one organ.")
        self._table = Table([_("Label")], tooltip, on_toggled=self._write_checked_labels)
        form.add_rows(self._message.widget, self._table.widget)

    @property
    def is_visible(self) -> bool:
        return bool(self._labels)

    def offer_labels(self, cases: list[CaseSource]) -> Job[bool]:
        """If no organ is chosen and one of `cases` has several labels, list those. Return whether any are listed."""
        is_chosen = getattr(read_settings(), self._setting)
        self._labels = [] if is_chosen else (yield from self._context.logic.list_label_choices.job(cases))
        return self.is_visible

    def clear(self) -> None:
        """Hide the list."""
        self._labels = []
        self._context.schedule_refresh()

    def refresh(self) -> None:
        selected = [part.strip() for part in getattr(read_settings(), self._setting).split(",")]
        self._table.set_rows([TableRow((label,), label in selected) for label in self._labels])
        text = _("The cases hold several labels. Tick all that belong to the organ, tumours included, and start again.")
        self._message.set_text(text if self._labels else "")

    def _write_checked_labels(self, index: int, checked: bool) -> None:
        write_setting(self._setting, ", ".join(self._labels[row] for row in self._table.get_checked_indices()))
