"""Reading CSV tables as spreadsheets export them, and writing tables that are safe to open in a spreadsheet."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from statistics import multimode
from typing import Self

import numpy as np

from ...arrays import Array
from ...errors import ShapePriorError
from ..atomic import FilePath, write_atomically
from ..images.formats import IMAGE_IO
from ..meshes.files import MESH_SUFFIXES
from ..text import is_same_name, normalise_name, read_text
from .rows import find_decimal_marks, is_number, parse_number, split_rows

_CASE_SUFFIXES = (*IMAGE_IO, *MESH_SUFFIXES, ".particles", ".mrk.json")
_CASE_HEADING = re.compile(r"(case|file)(id|name|no|nr|number)?")
_INDEX_HEADING = re.compile(r"(unnamed0|x)?")  # As R and pandas write, or read back, the heading of row names.
_MISSING_VALUES = {"", "-", ".", "?", "na", "n/a", "#n/a", "nan", "null"}
_FORMULA_ERROR = re.compile(r"#[A-Z/0]+[!?]")  # Such as #REF!, which must not become a category.
_ROUNDED_IDENTIFIER = re.compile(r"\d([.,]\d+)?E\+[1-9]\d")  # As a spreadsheet saves a long identifier.
_ZERO_DECIMALS = re.compile(r"(?<=\d)[.,]00?$")  # As pandas writes the integers of a column with a missing value.
_UNIT = re.compile(r"(?<=\d) ?([^\W\d]|[%°/])+$")  # As in "71 kg", or DICOM's age "045Y".


@dataclass(frozen=True)
class Table:
    """The text `rows` of the file `name`, under the headings `columns`, with each row's line number for messages."""

    name: str
    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    line_numbers: tuple[int, ...]
    delimiter: str = ","

    def has_column(self, column: str) -> bool:
        """Return whether the table has the heading `column`, in any letter case."""
        return normalise_name(column) in map(normalise_name, self.columns)

    def find_columns(self, pattern: re.Pattern[str]) -> list[str]:
        """Return the headings that match `pattern` in full, ignoring all but their lower-case letters and digits."""
        return [name for name in self.columns if pattern.fullmatch(re.sub(r"[\W_]", "", normalise_name(name)))]

    def get_column(self, column: str) -> list[str]:
        """Return the cells under the heading `column`, which matches in any letter case."""
        indices = [index for index, heading in enumerate(self.columns) if is_same_name(heading, column)]
        if len(indices) != 1:
            problem = "several columns" if indices else "no column"
            raise ShapePriorError(f"{self.name}: has {problem} {column!r}; its columns are {list(self.columns)}")
        return [row[indices[0]] for row in self.rows]

    def parse_categories(self, column: str) -> list[str | None]:
        """Return `column` as case-insensitive categories, each in its first spelling. Missing values are None."""
        spellings: dict[str, str] = {}
        categories = []
        for cell, line in zip(self.get_column(column), self.line_numbers, strict=True):
            if _FORMULA_ERROR.fullmatch(cell):
                raise ShapePriorError(f"{self.name}, line {line}, {column}: {cell!r} is a spreadsheet's error")
            if _ROUNDED_IDENTIFIER.fullmatch(cell):
                raise ShapePriorError(
                    f"{self.name}, line {line}, {column}: a spreadsheet has rounded {cell!r}; format the column as text"
                )
            text = _ZERO_DECIMALS.sub("", cell) if is_number(cell) else cell
            key = normalise_name(text)
            categories.append(None if key in _MISSING_VALUES else spellings.setdefault(key.rstrip("."), text))
        return categories

    def parse_numbers(self, column: str) -> Array:
        """Return `column` as floats (R,), accepting decimal points or decimal commas. Missing values are NaN."""
        cells, default_marks = self.get_column(column), set() if self.delimiter == ";" else {"."}
        marks = find_decimal_marks(cells) or find_decimal_marks(chain(*self.rows)) or default_marks
        numbers = np.full(len(cells), np.nan)
        for row, (cell, line) in enumerate(zip(cells, self.line_numbers, strict=True)):
            if normalise_name(cell) not in _MISSING_VALUES:
                numbers[row] = parse_number(cell, marks, f"{self.name}, line {line}, {column}")
        return numbers

    def parse_values(self, column: str) -> list[float] | list[str | None]:
        """Return `column` as numbers if most of its values are, else as categories. A mistyped number is an error.

        A unit that follows every value is ignored.
        """
        cells = [cell for cell in self.get_column(column) if normalise_name(cell) not in _MISSING_VALUES]
        units = {(match := _UNIT.search(cell)) and normalise_name(match[0]) for cell in cells}
        unit = _UNIT if len(units) == 1 else re.compile("")
        if 2 * sum(is_number(unit.sub("", cell)) for cell in cells) <= len(cells):
            return self.parse_categories(column)
        rows = tuple(tuple(unit.sub("", cell) for cell in row) for row in self.rows)
        return replace(self, rows=rows).parse_numbers(column).tolist()

    def select_cases(self, names: Sequence[str]) -> Self:
        """Return a table with one row for each case in `names`, in that order.

        A cell may contain the case's name or its file's, in any letter case.
        """
        matches = self._match_case_column([_split_case_name(name) for name in names])
        for name, rows in zip(names, matches, strict=True):
            if len({self.rows[row] for row in rows}) != 1:
                lines = f"differing rows (lines {', '.join(str(self.line_numbers[row]) for row in rows)})"
                raise ShapePriorError(f"{self.name}: has {lines if rows else 'no row'} for the case {name!r}")
        order = [rows[0] for rows in matches]
        if len(set(order)) < len(order):
            line = self.line_numbers[Counter(order).most_common(1)[0][0]]
            raise ShapePriorError(f"{self.name}, line {line}: matches several cases; give each case's name in full")
        line_numbers = tuple(self.line_numbers[row] for row in order)
        return replace(self, rows=tuple(self.rows[row] for row in order), line_numbers=line_numbers)

    def _match_case_column(self, cases: list[tuple[str, ...]]) -> list[list[int]]:
        """Return each case's rows in the column headed "case" or "file", or else in the one that names the cases."""
        index_headings = self.find_columns(_INDEX_HEADING)
        columns = [
            (heading, _match_rows(cases, cells))
            for heading, cells in zip(self.columns, zip(*self.rows, strict=True), strict=True)
            if not (heading in index_headings and _are_row_numbers(cells))
        ]
        columns = [(heading, matches) for heading, matches in columns if any(matches)]
        columns = [column for column in columns if column[0] in self.find_columns(_CASE_HEADING)] or columns
        columns.sort(key=lambda column: -sum(len(rows) == 1 for rows in column[1]))
        heading, matches = columns[0] if columns else ("", [[] for _ in cases])
        for other_heading, other_matches in columns[1:]:
            pairs = [(rows, other) for rows, other in zip(matches, other_matches, strict=True) if len(other) == 1]
            if 2 * len(pairs) > len(cases) and any(rows and other[0] not in rows for rows, other in pairs):
                raise ShapePriorError(
                    f"{self.name}: the cases may be in the column {heading!r} or {other_heading!r}; "
                    "give only the right one the heading 'case'"
                )
        return matches


def read_table(path: FilePath) -> Table:
    """Read the table at `path`, delimited by commas, semicolons or tabs.

    Titles, comments, empty rows and repeated headers are skipped.
    """
    name, (rows, delimiter) = str(path), split_rows(read_text(path))
    # A title has fewer non-empty cells than the header below it.
    widths = [sum(map(bool, cells)) for _, cells in rows]
    modal_width = max(multimode(width for width in widths if width > 1), default=2)
    start = next((index for index, width in enumerate(widths) if width >= modal_width), len(rows))
    if start and _has_index_heading(rows[start - 1][1], modal_width):
        start -= 1
    if len(rows) - start < 2:
        raise ShapePriorError(f"{name}: is not a table of two or more columns with headings and rows")
    (_, columns), *body = rows[start:]
    for line, cells in body:
        if len(cells) > len(columns):
            raise ShapePriorError(f"{name}, line {line}: has {len(cells)} cells under {len(columns)} headings")
    body = [(line, cells) for line, cells in body if cells != columns]
    if not body:
        raise ShapePriorError(f"{name}: has no rows under its headings")
    padded = tuple((*cells, *[""] * (len(columns) - len(cells))) for _, cells in body)
    return Table(name, tuple(columns), padded, tuple(line for line, _ in body), delimiter)


def write_table(path: FilePath, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write `rows` under the headings `columns` to `path` atomically, as CSV.

    Text that a spreadsheet would evaluate as a formula gets a leading apostrophe.
    """
    with (
        write_atomically(path) as staged,
        staged.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream,
    ):
        csv.writer(stream).writerows([_escape_formula(cell) for cell in row] for row in (columns, *rows))


def write_columns(path: FilePath, columns: Mapping[str, Array], decimals: int = 4) -> None:
    """Write `columns`, which maps headings to numeric arrays (R,), to `path`. Floats are rounded to `decimals`."""
    rounded = [array.astype(float).round(decimals) if array.dtype.kind == "f" else array for array in columns.values()]
    write_table(path, list(columns), zip(*(array.tolist() for array in rounded), strict=True))


def _escape_formula(cell: object) -> object:
    text = str(cell) if isinstance(cell, Path) else cell
    return f"'{text}" if isinstance(text, str) and re.match(r"[\t\r]|\s*[-+=@]", text) else text


def _has_index_heading(cells: list[str], width: int) -> bool:
    """Return whether `cells` is a header whose first cell is blank, as R and pandas write above row names."""
    return len(cells) == width and not cells[0] and all(cells[1:])


def _are_row_numbers(cells: Sequence[str]) -> bool:
    return any(list(cells) == [str(start + row) for row in range(len(cells))] for start in (0, 1))


def _split_case_name(name: str) -> tuple[str, ...]:
    suffix = next((suffix for suffix in _CASE_SUFFIXES if name.lower().endswith(suffix)), "")
    parts = re.split(r"[/\\]", normalise_name(name[: len(name) - len(suffix)]))
    # Spreadsheets drop leading zeros, as in 007.
    return tuple(part.lstrip("0") or "0" if part.isdecimal() else part for part in parts)


def _match_rows(cases: list[tuple[str, ...]], cells: Iterable[str]) -> list[list[int]]:
    """For each case, return the rows whose cell ends in its name or, failing that, in its patient's directory."""
    index: dict[tuple[str, ...], list[int]] = {}
    lengths = {length for case in cases for length in (len(case), len(case) - 1) if length}
    for row, cell in enumerate(cells):
        parts = _split_case_name(cell)
        for tail in {parts[-length:] for length in lengths}:
            index.setdefault(tail, []).append(row)
    return [index.get(case) or index.get(case[:-1]) or index.get(case[:1], []) for case in cases]
