"""A compact table with clickable, optionally checkable rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import qt

from .controls import format_tooltip


@dataclass(frozen=True)
class TableRow:
    """A row's text. `checked` is None for no check box, and `colour` is the RGB of a swatch in the first cell."""

    cells: tuple[str, ...]
    checked: bool | None = None
    tooltip: str = ""
    colour: tuple[float, float, float] | None = None


class Table:
    """A table sized to its rows, up to `max_visible_rows`, and hidden when empty.

    `on_clicked` receives the row index, and `on_toggled` the row index and the new check state.
    """

    def __init__(
        self,
        headers: list[str],
        tooltip: str,
        *,
        stretch_column: int = 0,
        max_visible_rows: int = 6,
        on_clicked: Callable[[int], object] = lambda row: None,
        on_toggled: Callable[[int, bool], object] = lambda row, checked: None,
    ) -> None:
        self.rows: list[TableRow] = []
        self._max_visible_rows, self._on_toggled = max_visible_rows, on_toggled
        self.widget = view = qt.QTableWidget(0, len(headers))
        view.toolTip = format_tooltip(tooltip)
        view.showGrid = view.wordWrap = False
        view.setHorizontalHeaderLabels(headers)
        view.setEditTriggers(qt.QAbstractItemView.NoEditTriggers)
        view.setSelectionBehavior(qt.QAbstractItemView.SelectRows)
        view.setSelectionMode(qt.QAbstractItemView.SingleSelection)
        view.setHorizontalScrollBarPolicy(qt.Qt.ScrollBarAlwaysOff)
        view.verticalHeader().hide()
        view.verticalHeader().defaultSectionSize = view.fontMetrics().height() + 8
        header = view.horizontalHeader()
        header.setVisible(any(headers))
        header.setDefaultAlignment(qt.Qt.AlignLeft)
        header.maximumSectionSize = view.fontMetrics().height() * 11
        header.highlightSections = False
        header.setSectionResizeMode(qt.QHeaderView.ResizeToContents)
        header.setSectionResizeMode(stretch_column, qt.QHeaderView.Stretch)
        view.connect("cellClicked(int,int)", lambda row: on_clicked(row))
        view.connect("cellChanged(int,int)", self._on_cell_changed)
        view.hide()

    def get_checked_indices(self) -> list[int]:
        """Return the indices of the checked rows."""
        return [index for index, row in enumerate(self.rows) if row.checked]

    def set_rows(self, rows: list[TableRow]) -> None:
        """Display `rows` without emitting signals. Only rows that differ are rebuilt."""
        if rows == self.rows:
            return
        previous_rows, self.rows, view = self.rows, rows, self.widget
        was_blocked = view.blockSignals(True)
        view.rowCount = len(rows)
        for index, row in enumerate(rows):
            if previous_rows[index : index + 1] != [row]:
                for column in range(len(row.cells)):
                    view.setItem(index, column, _create_item(row, column))
        view.blockSignals(was_blocked)
        header_height = 0 if view.horizontalHeader().isHidden() else view.fontMetrics().height() + 10
        view.horizontalHeader().setFixedHeight(header_height)
        view.setFixedHeight(
            header_height + min(len(rows), self._max_visible_rows) * view.rowHeight(0) + 2 * view.frameWidth
        )
        view.setVisible(bool(rows))

    def _on_cell_changed(self, index: int) -> None:
        checked = bool(self.widget.item(index, 0).checkState() == qt.Qt.Checked)
        self.rows[index] = replace(self.rows[index], checked=checked)
        self._on_toggled(index, checked)


def _create_item(row: TableRow, column: int) -> qt.QTableWidgetItem:
    item = qt.QTableWidgetItem(row.cells[column])
    item.setToolTip(format_tooltip(row.tooltip or row.cells[column]))
    if column == 0 and row.checked is not None:
        item.setCheckState(qt.Qt.Checked if row.checked else qt.Qt.Unchecked)
    if column == 0 and row.colour:
        swatch = qt.QPixmap(10, 10)
        swatch.fill(qt.QColor.fromRgbF(*row.colour))
        item.setIcon(qt.QIcon(swatch))
    return item
