"""Per-case metadata: each case's group, covariates and patient."""

import logging
import re
from collections.abc import Sequence
from typing import Any

from ..cohort import Cohort
from ..errors import ShapePriorError, format_list
from ..io.atomic import FilePath
from ..io.cases.mirroring import OTHER_SIDE_SUFFIX
from ..io.tables.files import Table, read_table
from ..io.text import is_same_name

_PATIENT_HEADING = re.compile(r"(patient|subject|participant|pat)(id|name|no|nr|number|code)?|pid")
_logger = logging.getLogger(__name__)


def read_groups(path: FilePath, cohort: Cohort, column: str = "group") -> list[str | None]:
    """Return the entry of each case of `cohort` in `column` of the CSV file `path`, or None where it is blank.

    In a table of two columns, the second is the default regardless of its heading. A patient's other side uses the
    patient's row, unless the table has rows for other sides.
    """
    return _read_entries(path, cohort.names, column)


def read_columns(path: FilePath, cohort: Cohort, columns: Sequence[str]) -> dict[str, list[Any]]:
    """Return the value of each case of `cohort` in each of `columns` of the CSV file `path`, by column.

    A column that is mostly numbers gives floats, with NaN where one is missing. Any other gives text, or None.
    """
    table, rows = _select_case_rows(read_table(path), cohort.names)
    values = {column: table.parse_values(column) for column in ([columns] if isinstance(columns, str) else columns)}
    return {column: [entries[row] for row in rows] for column, entries in values.items()}


def read_comparison_inputs(
    path: FilePath, cohort: Cohort, column: str = "group", variable: str | None = None, covariates: Sequence[str] = ()
) -> dict[str, Any]:
    """Return the keyword arguments for `compare` on `cohort` that the CSV file `path` holds.

    `column` is the heading of the groups, unless `variable` names a numeric column to test instead. `covariates` are
    the headings to adjust for.
    """
    inputs: dict[str, Any] = (
        {"variable": read_columns(path, cohort, [variable])}
        if variable
        else {"groups": read_groups(path, cohort, column)}
    )
    patients = read_patients(path, cohort, variable or column)
    return inputs | {"covariates": read_columns(path, cohort, covariates), "patients": patients}


def _read_entries(path: FilePath, names: Sequence[str], column: str) -> list[str | None]:
    table, rows = _select_case_rows(read_table(path), names)
    if column == "group" and not table.has_column(column) and len(table.columns) == 2:
        column = table.columns[1]
    categories = table.parse_categories(column)
    return [categories[row] for row in rows]


def _select_case_rows(table: Table, names: Sequence[str]) -> tuple[Table, list[int]]:
    """Return the rows of `table` for the case `names`, and each case's index in them. Two sides may share a row."""
    has_side_rows = any(cell.endswith(OTHER_SIDE_SUFFIX) for row in table.rows for cell in row)
    keys = [name if has_side_rows else name.removesuffix(OTHER_SIDE_SUFFIX) for name in names]
    indices = {key: index for index, key in enumerate(dict.fromkeys(keys))}
    return table.select_cases(list(indices)), [indices[key] for key in keys]


def read_patients(path: FilePath, cohort: Cohort, group_column: str | None = None) -> list[str | None] | None:
    """Return the patient of each case of `cohort` in the CSV file `path`, from a column such as `patient_id`.

    In a table of groups, whose `group_column` is given, the patients are optional: without them the result is None.
    """
    return read_named_patients(path, cohort.names, group_column)


def read_named_patients(
    path: FilePath, names: Sequence[str], group_column: str | None = None
) -> list[str | None] | None:
    """Return the patient of each of the case `names`, as `read_patients` does for a cohort."""
    table = read_table(path)
    columns = [name for name in table.find_columns(_PATIENT_HEADING) if not is_same_name(name, group_column or "")]
    columns = [name for name in columns if is_same_name(name, "patient")] or columns
    if len(columns) > 1:
        raise ShapePriorError(
            f"{path}: the patients may be in the column {' or '.join(map(repr, columns))}; "
            "give the right one the heading 'patient'"
        )
    if columns or group_column is None:
        patients = _read_entries(path, names, columns[0] if columns else "patient")
        if blank := [name for name, patient in zip(names, patients, strict=True) if patient is None]:
            _logger.warning("%s: has no patient for %s", path, format_list(blank))
        return patients
    if len(table.columns) > 2:
        _logger.warning("%s: has no column 'patient', so repeat scans are detected by shape", path)
    return None
