"""Parsing of CSV text into rows and numbers, with detection of the delimiter and the decimal mark."""

import csv
import io
import math
import re
from collections.abc import Iterable

from ...errors import ShapePriorError
from ..text import normalise_name

_DELIMITERS = "\t;,|"
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_THOUSANDS_OR_DECIMAL = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?P<mark>[ ',.])\d{3}((?P=mark)\d{3})*((?!(?P=mark))[.,]\d+)?")

type Row = tuple[int, list[str]]
"""A line number and the cells of that line."""


def split_rows(text: str) -> tuple[list[Row], str]:
    """Return the rows of `text`, without comments, empty rows and trailing empty cells, and the delimiter.

    The delimiter is the one that splits the most rows. A decimal comma does not split the header, so it ranks lower.
    """
    candidates = ((_parse_csv(text, delimiter), delimiter) for delimiter in _DELIMITERS if delimiter in text)
    return max(candidates, key=lambda candidate: sum(len(cells) > 1 for _, cells in candidate[0]), default=([], ","))


def find_decimal_marks(cells: Iterable[str]) -> set[str]:
    """Return the marks that `cells` unambiguously use as decimal marks. "1,5" is unambiguous, and "1,500" is not."""
    unambiguous = (cell for cell in cells if _NUMBER.fullmatch(cell) and not _THOUSANDS_OR_DECIMAL.fullmatch(cell))
    return {mark for cell in unambiguous for mark in ".," if mark in cell}


def is_number(cell: str) -> bool:
    """Return whether `cell` is written as a number, with any decimal mark and thousands separator."""
    text = _normalise_number(cell)
    return bool(_NUMBER.fullmatch(text) or _GROUPED.fullmatch(text))


def parse_number(cell: str, marks: set[str], location: str) -> float:
    """Return the finite number in `cell`. Messages start with `location`.

    "1,500" and "1.500" are rejected unless their mark is the only one in the known decimal `marks`.
    """
    text = _normalise_number(cell)
    if (grouped := _GROUPED.fullmatch(text)) and not _THOUSANDS_OR_DECIMAL.fullmatch(text):
        text = text.replace(grouped["mark"], "")
    if not _NUMBER.fullmatch(text) or not math.isfinite(value := float(text.replace(",", "."))):
        raise ShapePriorError(f"{location}: {cell[:40]!r} is not a plain number, such as 1234.5")
    if _THOUSANDS_OR_DECIMAL.fullmatch(text) and marks != {text[-4]}:
        raise ShapePriorError(
            f"{location}: {cell!r} may be {value:g} or {value * 1000:.0f}; "
            "write numbers without a thousands separator, and decimals with a fourth digit"
        )
    return value


def _normalise_number(cell: str) -> str:
    return normalise_name(cell).replace("\N{MINUS SIGN}", "-")


def _parse_csv(text: str, delimiter: str) -> list[Row]:
    # Fixed-width exports pad text with NUL characters.
    reader = csv.reader(io.StringIO(text.replace("\0", "")), delimiter=delimiter, skipinitialspace=True)
    rows: list[Row] = []
    try:
        for raw in reader:
            cells = [re.sub(r"^'(?=[-+=@])", "", cell.strip()) for cell in raw]  # Undo `write_table`'s escaping.
            while cells and not cells[-1]:
                cells.pop()
            if cells and not cells[0].startswith("# "):
                rows.append((reader.line_num, cells))
    except csv.Error:
        return []
    return rows
