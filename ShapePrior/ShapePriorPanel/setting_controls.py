"""Controls bound to the settings stored in the scene."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import qt

from ShapePriorScene.settings import read_settings, write_setting

from .controls import ComboBox, create_slider, format_tooltip, set_without_signals


class SettingControls:
    """A factory of controls that each write the `Settings` field called `name`, then call `on_changed`."""

    def __init__(self, on_changed: Callable[[], object] = lambda: None) -> None:
        self._on_changed = on_changed
        self._setters: dict[str, Callable[[Any], None]] = {}

    def refresh(self) -> None:
        """Update every control from the scene, without emitting signals."""
        settings = read_settings()
        for name, set_value in self._setters.items():
            set_value(getattr(settings, name))

    def create_combo_box(self, name: str, tooltip: str, get_options: Callable[[], dict[str, str]]) -> qt.QComboBox:
        """Return a combo box for the setting `name`. `get_options` returns the title of each value."""
        combo_box = ComboBox(tooltip, lambda value: self._write_setting(name, value))
        self._setters[name] = lambda value: combo_box.set_options(get_options(), value)
        return combo_box.widget

    def create_check_box(self, name: str, text: str, tooltip: str) -> qt.QCheckBox:
        """Return a check box labelled `text` for the boolean setting `name`."""
        widget = qt.QCheckBox(text)
        widget.toolTip = format_tooltip(tooltip)
        widget.connect("toggled(bool)", lambda checked: self._write_setting(name, checked))
        self._setters[name] = partial(set_without_signals, widget, "checked")
        return widget

    def create_spin_box(self, name: str, tooltip: str, maximum: int, zero_text: str) -> qt.QSpinBox:
        """Return a spin box from 0 to `maximum` for the setting `name`. It displays 0 as `zero_text`."""
        widget = qt.QSpinBox()
        widget.toolTip = format_tooltip(tooltip)
        widget.maximum = maximum
        widget.singleStep = 100
        widget.specialValueText = zero_text
        widget.keyboardTracking = False
        widget.connect("valueChanged(int)", lambda value: self._write_setting(name, value))
        self._setters[name] = partial(set_without_signals, widget, "value")
        return widget

    def create_fraction_slider(self, name: str, tooltip: str) -> qt.QWidget:
        """Return a slider from 0 to 1 for the setting `name`."""
        widget = create_slider(tooltip, 0, 1, 0.05, lambda value: self._write_setting(name, value))
        self._setters[name] = partial(set_without_signals, widget, "value")
        return widget

    def create_editable_combo_box(self, name: str, tooltip: str, placeholder: str) -> qt.QComboBox:
        """Return a text field for the setting `name`. The caller adds suggestions as items."""
        widget = qt.QComboBox()
        widget.toolTip = format_tooltip(tooltip)
        widget.editable = True
        widget.setInsertPolicy(qt.QComboBox.NoInsert)
        widget.setSizeAdjustPolicy(qt.QComboBox.AdjustToMinimumContentsLengthWithIcon)
        widget.lineEdit().placeholderText = placeholder
        widget.connect("editTextChanged(QString)", lambda text: self._write_setting(name, text))
        self._setters[name] = partial(set_without_signals, widget, "currentText")
        return widget

    def _write_setting(self, name: str, value: object) -> None:
        write_setting(name, value)
        self._on_changed()
