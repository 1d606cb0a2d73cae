"""A combo box of fixed choices and a path."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from slicer.i18n import tr as _

from .controls import ComboBox
from .dialogs import prompt_for_directory

_BROWSE = "<browse>"


class PathSelector:
    """Lists `options`, which maps values to titles, and an entry `browse_title` that calls `prompt` for a path.

    `on_selected` receives the chosen value or path.
    """

    def __init__(
        self,
        tooltip: str,
        options: dict[str, str],
        browse_title: str,
        prompt: Callable[[], str],
        on_selected: Callable[[str], object],
    ) -> None:
        self._options, self._browse_title, self._prompt, self._on_selected = options, browse_title, prompt, on_selected
        self._box, self.value = ComboBox(tooltip, self._select_value), ""
        self.widget = self._box.widget
        self.set_value("")

    def set_value(self, value: str) -> None:
        """Select `value`, which is one of the options or a path. This does not call `on_selected`."""
        self.value = value
        title = self._options.get(value, Path(value).name or value)
        self._box.set_options(self._options | {value: title, _BROWSE: self._browse_title}, value)

    def _select_value(self, value: str) -> None:
        self.set_value((self._prompt() or self.value) if value == _BROWSE else value)
        self._on_selected(self.value)


def create_scan_selector(tooltip: str, on_selected: Callable[[str], object]) -> PathSelector:
    """Return a selector of an optional directory of scans."""
    prompt = partial(prompt_for_directory, _("Choose the directory of scans"))
    return PathSelector(tooltip, {"": _("None (shape alone)")}, _("Choose a directory..."), prompt, on_selected)
