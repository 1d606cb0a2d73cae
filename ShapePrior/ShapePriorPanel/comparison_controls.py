"""The controls that compare two groups of a cohort, or test a continuous variable."""

import qt
from slicer.i18n import tr as _

import ShapePriorLib as sp
from ShapePriorLib.io.tables.files import read_table
from ShapePriorLib.io.text import is_same_name
from ShapePriorScene.settings import read_settings

from .bench import ModuleContext
from .controls import Button, ComboBox, Form, MessageLabel, format_tooltip, set_without_signals
from .dialogs import prompt_for_table
from .job_status import JobStatus
from .table import Table, TableRow


class ComparisonControls:
    """Adds `button` and the options of the chosen table to `form`. Jobs run in `status`, and set `comparison`."""

    def __init__(self, context: ModuleContext, form: Form, status: JobStatus) -> None:
        self._context, self._status, self._summary = context, status, MessageLabel()
        tooltip = _("Choose a table with a row for each case, and columns such as group, age and patient.")
        self.button = Button(_("Compare groups..."), tooltip, self._prompt_for_table)
        self._column_selector = ComboBox(_("The column of two groups, or of numbers, to test."), self._select_column)
        tooltip = _("Tick the columns whose effect on shape is to be removed first, such as age and sex.")
        self._covariate_table = Table([""], tooltip, max_visible_rows=4, on_toggled=self._toggle_covariate)
        self._everywhere_check_box = qt.QCheckBox(_("Colour everywhere"))
        self._everywhere_check_box.toolTip = format_tooltip(_("Also colour the differences that are not significant."))
        self._everywhere_check_box.connect("toggled(bool)", self._show_comparison)
        self._options = Form()
        self._options.add_field(_("Test:"), self._column_selector.widget)
        self._options.add_field(_("Adjust for:"), self._covariate_table.widget)
        form.add_rows(self.button.widget, self._options.widget, self._summary.widget, self._everywhere_check_box)
        self.clear()

    def clear(self) -> None:
        """Forget the table and the comparison."""
        self.comparison: sp.Comparison | None = None
        self._path = self._column = ""
        self._value_counts: dict[str, int] = {}  # The number of distinct values in each column.
        self._covariates: set[str] = set()

    def refresh(self) -> None:
        self._options.widget.setVisible(len(self._value_counts) > 2)
        self._column_selector.set_options({column: column for column in self._value_counts}, self._column)
        others = (column for column in self._value_counts if column != self._column)
        self._covariate_table.set_rows([TableRow((column,), column in self._covariates) for column in others])
        self._everywhere_check_box.setVisible(self.comparison is not None)
        self._summary.set_text(self.comparison.summary if self.comparison else "")

    def _prompt_for_table(self) -> None:
        if path := prompt_for_table(_("Choose the table of groups")):
            self._status.run_action(lambda: self._open_table(path))

    def _open_table(self, path: str) -> str:
        self.clear()
        table = read_table(path)
        self._path = path
        self._value_counts = {name: len(set(table.parse_categories(name)) - {None}) for name in table.columns if name}
        group_columns = [name for name in table.columns if is_same_name(name, "group")] or table.columns[1:]
        if len(group_columns) != 1:
            return _("Choose the column to test.")
        self._select_column(group_columns[0])
        return ""

    def _toggle_covariate(self, index: int, checked: bool) -> None:
        self._covariates ^= {self._covariate_table.rows[index].cells[0]}
        if self._column:
            self._select_column(self._column)

    def _select_column(self, column: str) -> None:
        self._column, self.comparison = column, None
        is_continuous = self._value_counts.get(column, 0) > 2 and not is_same_name(column, "group")
        job = self._context.logic.compare.job(
            self._path,
            **{"variable" if is_continuous else "column": column},
            covariates=[name for name in self._value_counts if name in self._covariates - {column}],
            scale=read_settings().scale,
        )
        self._status.start_job(job, self._on_comparison_done)

    def _on_comparison_done(self, comparison: sp.Comparison) -> None:
        self.comparison = comparison
        set_without_signals(self._everywhere_check_box, "checked", False)

    def _show_comparison(self, everywhere: bool) -> None:
        if self.comparison:
            self._context.logic.show_comparison(self.comparison, everywhere=everywhere)
