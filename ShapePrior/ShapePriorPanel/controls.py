"""Basic widgets. Each control has a tooltip, and user-supplied text is never interpreted as HTML."""

from __future__ import annotations

import html
from collections.abc import Callable
from typing import Any

import ctk
import qt
import slicer


def format_tooltip(text: str) -> str:
    """Return `text` escaped and marked as rich text, because Qt wraps only rich-text tooltips."""
    return f"<p>{html.escape(text)}</p>" if text else ""


class Form:
    """A two-column layout, optionally inside `frame`. Unlike in `QFormLayout`, hidden rows take no space."""

    def __init__(self, frame: qt.QWidget | None = None) -> None:
        self.widget = qt.QWidget()
        self._grid = qt.QGridLayout(self.widget)
        self._grid.setColumnStretch(1, 1)
        self._grid.setContentsMargins(0, 0, 0, 0)
        if frame is not None:
            qt.QVBoxLayout(frame).addWidget(self.widget)
            self.widget = frame

    def add_rows(self, *widgets: qt.QWidget) -> None:
        """Add each of `widgets` as a full-width row."""
        for widget in widgets:
            self._grid.addWidget(widget, self._grid.rowCount(), 0, 1, 2)

    def add_field(self, label: str, widget: qt.QWidget) -> None:
        """Add a row with `label` to the left of `widget`."""
        row, caption = self._grid.rowCount(), qt.QLabel(label)
        caption.setBuddy(widget)
        self._grid.addWidget(caption, row, 0)
        self._grid.addWidget(widget, row, 1)


def create_collapsible_form(title: str, *, collapsed: bool = True) -> Form:
    """Return a form inside a collapsible section called `title`."""
    form = Form(ctk.ctkCollapsibleButton())
    form.widget.text, form.widget.collapsed = title, collapsed
    return form


def create_row(*widgets: qt.QWidget) -> qt.QWidget:
    """Return a widget that lays out `widgets` horizontally."""
    container = qt.QWidget()
    layout = qt.QHBoxLayout(container)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget)
    return container


class MessageLabel:
    """A word-wrapped plain-text label that is hidden while empty."""

    def __init__(self, *, italic: bool = False) -> None:
        self._style = "font-style: italic" if italic else ""
        self.widget = qt.QLabel()
        self.widget.setWordWrap(True)
        self.widget.setTextFormat(qt.Qt.PlainText)
        self.widget.setTextInteractionFlags(qt.Qt.TextSelectableByMouse)
        self.widget.minimumWidth = 1  # Otherwise a long path widens the panel.
        self.set_text("")

    def set_text(self, text: str, *, failed: bool = False) -> None:
        """Display `text`, styled as an error if `failed`."""
        style = "border-left: 4px solid #d9480f; padding-left: 4px" if failed else self._style
        if self.widget.styleSheet != style:
            self.widget.setStyleSheet(style)
        self.widget.setText(text)
        self.widget.setVisible(bool(text))


class Button:
    """A push button whose tooltip gives the reason while it is disabled."""

    def __init__(self, text: str, tooltip: str, on_clicked: Callable[[], object]) -> None:
        self._tooltip = tooltip
        self.widget = qt.QPushButton(text)
        self.widget.connect("clicked()", lambda: on_clicked())
        self.set_disabled_reason("")

    def set_disabled_reason(self, reason: str) -> str:
        """Disable the button, or enable it if `reason` is empty. Return `reason`, for display in a label."""
        self.widget.enabled = not reason
        self.widget.toolTip = format_tooltip(reason or self._tooltip)
        return reason


def create_button_row(*buttons: Button) -> qt.QWidget:
    """Return a widget that lays out `buttons` horizontally."""
    return create_row(*(button.widget for button in buttons))


class ComboBox:
    """A combo box of titled values. `on_selected` receives the value that the user selects."""

    def __init__(self, tooltip: str, on_selected: Callable[[str], object]) -> None:
        self._options: list[tuple[str, str]] = []
        self.widget = qt.QComboBox()
        self.widget.toolTip = format_tooltip(tooltip)
        self.widget.setSizeAdjustPolicy(qt.QComboBox.AdjustToMinimumContentsLengthWithIcon)
        self.widget.connect("activated(int)", lambda index: on_selected(self._options[index][0]))

    def set_options(self, options: dict[str, str], value: str) -> None:
        """List `options`, which maps values to titles, and select `value`. This does not call `on_selected`."""
        if list(options.items()) != self._options:
            self._options = list(options.items())
            self.widget.clear()
            self.widget.addItems(list(options.values()))
        self.widget.setCurrentIndex(list(options).index(value) if value in options else -1)


class NodeSelector:
    """A combo box of the scene's nodes of `node_classes`. `on_selected` receives the activated node."""

    def __init__(
        self, node_classes: list[str], tooltip: str, none_text: str, on_selected: Callable[[Any], object]
    ) -> None:
        self.widget = box = slicer.qMRMLNodeComboBox()
        box.toolTip, box.nodeTypes = format_tooltip(tooltip), node_classes
        box.showChildNodeTypes = box.addEnabled = box.removeEnabled = box.selectNodeUponCreation = False
        box.noneEnabled, box.noneDisplay = True, none_text
        box.setMRMLScene(slicer.mrmlScene)
        box.connect("nodeActivated(vtkMRMLNode*)", lambda node: on_selected(node))

    def set_node(self, node: slicer.vtkMRMLNode | None) -> None:
        """Select `node`, or the `none_text` entry if it is None. This does not call `on_selected`."""
        if self.widget.currentNode() is not node:
            was_blocked = self.widget.blockSignals(True)  # `setCurrentNode` emits `nodeActivated`.
            self.widget.setCurrentNode(node)
            self.widget.blockSignals(was_blocked)

    def close(self) -> None:
        self.widget.setMRMLScene(None)


def create_slider(
    tooltip: str, minimum: float, maximum: float, step: float, on_changed: Callable[[float], object]
) -> ctk.ctkSliderWidget:
    """Return a slider from `minimum` to `maximum` that passes each new value to `on_changed`."""
    widget = ctk.ctkSliderWidget()
    widget.toolTip = format_tooltip(tooltip)
    widget.decimals = 1 if step >= 0.1 else 2
    widget.minimum, widget.maximum, widget.singleStep = minimum, maximum, step
    widget.connect("valueChanged(double)", lambda value: on_changed(value))
    return widget


def set_without_signals(widget: qt.QWidget, name: str, value: object) -> None:
    """Set the property `name` of `widget` to `value`, with the widget's signals blocked."""
    if getattr(widget, name) != value:
        was_blocked = widget.blockSignals(True)
        setattr(widget, name, value)
        widget.blockSignals(was_blocked)


def create_single_shot_timer(on_timeout: Callable[[], object]) -> qt.QTimer:
    """Return a stopped timer that calls `on_timeout` once after each start."""
    timer = qt.QTimer()
    timer.setSingleShot(True)
    timer.connect("timeout()", on_timeout)
    return timer
