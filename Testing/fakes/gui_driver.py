"""A driver for the real widgets. It finds each control by its visible text, and operates only enabled controls."""

import time
from contextlib import contextmanager
from types import SimpleNamespace

import ctk
import qt
import slicer
from PySide6.QtTest import QTest

import ShapePrior
from ShapePriorPanel.bench import shared_bench

from .editor import SegmentEditor

PANEL_WIDTH = 430
TIMEOUT_SECONDS = 120


class GuiDriver:
    def __init__(self, window):
        self.window = window
        window.setFixedWidth(PANEL_WIDTH)
        window.show()
        self.wait_until()

    def wait_until(self, until=lambda: not shared_bench().is_busy):
        """Run the event loop until `until()` is true; by default, until all work has finished and is displayed."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        QTest.qWait(1)
        while not until():
            assert time.monotonic() < deadline, (
                f"timed out after {TIMEOUT_SECONDS} s; visible text: {self.get_visible_text()}"
            )
            QTest.qWait(10)
        for _ in range(3):  # Each level of nested layouts needs one iteration of the event loop.
            QTest.qWait(1)
            layout = self.window.layout()
            height = max(layout.totalHeightForWidth(PANEL_WIDTH), layout.totalMinimumSize().height())
            self.window.resize(PANEL_WIDTH, height)

    def find_visible_widgets(self, widget_class):
        """Return the visible widgets of `widget_class`, from top to bottom."""
        widgets = [widget for widget in self.window.findChildren(widget_class) if not widget.visibleRegion().isEmpty()]
        return sorted(widgets, key=lambda widget: widget.mapTo(self.window, qt.QPoint()).y())

    def get_visible_text(self):
        return "\n".join(label.text for label in self.find_visible_widgets(qt.QLabel))

    def find_button(self, text):
        return next(button for button in self.find_visible_widgets(qt.QAbstractButton) if button.text == text)

    def click_button(self, text, answer=None, *, wait=True):
        """Click the button or check box labelled `text`. `answer` is the result of the file dialog that it opens."""
        button = self.find_button(text)
        assert button.enabled, button.toolTip
        if answer is not None:
            qt.QFileDialog.answers.append(answer)
        QTest.mouseClick(button, qt.Qt.LeftButton, pos=qt.QPoint(8, 10))
        assert not qt.QFileDialog.answers
        self.wait_until() if wait else self.wait_until(lambda: True)

    def open_tab(self, title):
        bar = self.window.findChild(qt.QTabBar)
        index = [bar.tabText(n) for n in range(bar.count)].index(title)
        QTest.mouseClick(bar, qt.Qt.LeftButton, pos=bar.tabRect(index).center())
        self.wait_until()

    def expand_sections(self, *titles, tab="Build and explore"):
        """Open `tab`, expand the sections with these `titles`, and collapse the others."""
        self.open_tab(tab)
        for section in self.window.findChildren(ctk.ctkCollapsibleButton):
            section.collapsed = section.text not in titles
        self.wait_until()

    def find_field(self, label, widget_class):
        """Return the control of `widget_class` that belongs to the caption `label`."""
        (caption,) = (widget for widget in self.find_visible_widgets(qt.QLabel) if widget.text == label)
        buddy = caption.buddy()
        return buddy if isinstance(buddy, widget_class) else buddy.findChild(widget_class)

    def select_option(self, label, option, answer=None):
        """Select `option` in the field captioned `label`. `answer` is the result of the file dialog that it opens."""
        if answer is not None:
            qt.QFileDialog.answers.append(answer)
        box = self.find_field(label, qt.QComboBox)
        assert box.enabled and box.findText(option) >= 0, [box.itemText(n) for n in range(box.count)]
        box.setCurrentIndex(box.findText(option))
        box.activated.emit(box.currentIndex)
        self.wait_until()

    def enter_value(self, label, value):
        """Type `value` into the field captioned `label`, and press Return."""
        edit = self.find_field(label, qt.QLineEdit)
        edit.selectAll()
        QTest.keyClicks(edit, str(value))
        QTest.keyClick(edit, qt.Qt.Key_Return)
        self.wait_until()

    def find_table(self, heading):
        return next(
            table
            for table in self.find_visible_widgets(qt.QTableWidget)
            if table.horizontalHeaderItem(0).text() == heading
        )

    def get_table_rows(self, heading):
        table = self.find_table(heading)
        return [[table.item(r, c).text() for c in range(table.columnCount)] for r in range(table.rowCount)]

    def click_row(self, heading, prefix, *, box=False):
        """Click the first row under `heading` whose cells, joined by " | ", start with `prefix`, or its check `box`."""
        table, texts = self.find_table(heading), map(" | ".join, self.get_table_rows(heading))
        item = table.item(next(n for n, text in enumerate(texts) if text.startswith(prefix)), 0)
        table.scrollToItem(item)
        cell = table.visualItemRect(item)
        QTest.mouseClick(table.viewport(), qt.Qt.LeftButton, pos=qt.QPoint(10 if box else 60, cell.center().y()))
        self.wait_until()


@contextmanager
def open_panel():
    window = qt.QWidget()
    qt.QVBoxLayout(window)
    module = ShapePrior.ShapePriorWidget(window)
    module.setup()
    module.enter()
    driver = GuiDriver(window)
    driver.module = module
    try:
        yield driver
    finally:
        module.exit()
        module.cleanup()
        window.close()


@contextmanager
def open_effect(segmentation, segment_id, scan):
    ShapePrior.ShapePrior(SimpleNamespace())
    slicer.app.startupCompleted.emit()
    editor = SegmentEditor(segmentation, segment_id, scan)
    editor.host.activate()
    driver = GuiDriver(editor.host.optionsFrame())
    driver.editor = editor
    try:
        yield driver
    finally:
        editor.host.deactivate()
        editor.close()
        driver.window.close()
