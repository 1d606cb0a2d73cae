"""Reading landmarks in Slicer's formats: `.mrk.json`, `.fcsv`, or a table of control points."""

import json
import re
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import Array
from ...errors import ShapePriorError
from ..atomic import FilePath
from ..text import normalise_name, read_text
from .files import read_table
from .rows import find_decimal_marks, parse_number, split_rows

LANDMARK_SUFFIXES = (".mrk.json", ".json", ".fcsv", ".csv", ".tsv")

_LPS_SIGNS = {"LPS": (1, 1, 1), "RAS": (-1, -1, 1), "1": (1, 1, 1), "0": (-1, -1, 1)}
_MM_PER_UNIT = {"mm": 1.0, "um": 0.001}
_UNDEFINED_POINT = [np.nan] * 3
_LABEL_COLUMN, _STATUS_COLUMN, _DEFINED_STATUS = 11, 14, "2"  # The layout of a .fcsv row.
_SLICER_3_WIDTH = 6
_VERSION_LINE = re.compile(r"# *Markups fiducial file version", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Landmarks:
    """The `labels` and `points` (L, 3), in LPS millimetres, of the file `name`. An undefined point is NaN."""

    name: str
    labels: tuple[str, ...]
    points: Array

    @property
    def is_defined(self) -> Array:
        """A boolean array (L,), true for each landmark that has a position."""
        return ~np.isnan(self.points[:, 0])


def read_landmarks(path: FilePath) -> Landmarks:
    """Read the landmarks at `path`, in the file's order. At least one must have a position."""
    reader = {".json": _read_json, ".fcsv": _read_fcsv}.get(Path(path).suffix.lower(), _read_control_points)
    labels, points = reader(path)
    landmarks = Landmarks(str(path), tuple(labels), points)
    if not landmarks.is_defined.any():
        raise ShapePriorError(f"{path}: holds no landmark that has been placed")
    return landmarks


def _read_json(path: FilePath) -> tuple[list[str], Array]:
    labels, points = [], []
    try:
        for markup in json.loads(read_text(path))["markups"]:
            factors = _get_lps_signs(markup.get("coordinateSystem") or "LPS", path) * _get_mm_per_unit(markup, path)
            for point in markup.get("controlPoints", []):
                labels.append(str(point.get("label") or "").strip())
                points.append(factors * _parse_position(point, path))
    except json.JSONDecodeError as error:
        raise ShapePriorError(f"{path}, line {error.lineno}: is not valid JSON: {error.msg}") from error
    except (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError) as error:
        raise ShapePriorError(f"{path}: is not a Slicer markups file with three numbers for each point") from error
    return labels, np.reshape(points, (-1, 3))


def _parse_position(point: dict[str, Any], path: FilePath) -> Array:
    status = normalise_name(point.get("positionStatus", "defined"))
    if status not in ("defined", "preview", "missing", "undefined"):
        raise ShapePriorError(f"{path}: a point's positionStatus is {status[:20]!r}, which Slicer never writes")
    if status != "defined" or not point.get("position"):
        return np.array(_UNDEFINED_POINT)
    position = np.array(point["position"], float)
    if position.shape != (3,) or not np.isfinite(position).all():
        raise ValueError
    return position


def _get_mm_per_unit(markup: dict[str, Any], path: FilePath) -> float:
    unit = markup.get("coordinateUnits") or "mm"
    code = (unit[0] if isinstance(unit, list) else unit).lower()  # A list is a coded entry, with the code first.
    if code not in _MM_PER_UNIT:
        raise ShapePriorError(f"{path}: its unit is {code!r}, not mm or um")
    return _MM_PER_UNIT[code]


def _read_fcsv(path: FilePath) -> tuple[list[str], Array]:
    text = read_text(path)
    system = re.search(r'^[" \t]*# *CoordinateSystem *= *(\w+)', text, re.IGNORECASE | re.MULTILINE)
    # Skip titles, and a header row that has lost its "#".
    rows = [(line, cells) for line, cells in split_rows(text)[0] if len(cells) > 1 and not cells[0].startswith("#")]
    rows = [(line, cells) for line, cells in rows if cells[1].lower() != "x"]
    # As in Slicer, a file without a version line is from Slicer 3: label,x,y,z,sel,vis in RAS.
    is_slicer_3 = not _VERSION_LINE.search(text) and all(len(cells) <= _SLICER_3_WIDTH for _, cells in rows)
    if not system and not is_slicer_3:
        raise ShapePriorError(
            f"{path}: does not say whether it is RAS or LPS; add a line '# CoordinateSystem = RAS' if it is from "
            "Slicer 4.10 or earlier, or else the system of the program that wrote it"
        )
    labels, points = [], []
    for line, cells in rows:
        row = cells + [""] * _STATUS_COLUMN
        *flags, status = (cell.removesuffix(".0") for cell in (*row[8:_LABEL_COLUMN], row[_STATUS_COLUMN]))
        if len(cells) > _STATUS_COLUMN + 2 or not {*flags} <= {"", "0", "1"} or status not in ("", "0", "1", "2", "3"):
            raise ShapePriorError(f"{path}, line {line}: its cells are not in the columns of a .fcsv")
        labels.append(row[0 if is_slicer_3 else _LABEL_COLUMN])
        is_defined = status in ("", _DEFINED_STATUS) and any(row[1:4])
        # Coordinates have no thousands separator, so either mark is decimal.
        numbers = (parse_number(cell, {"," if "," in cell else "."}, f"{path}, line {line}") for cell in row[1:4])
        points.append(list(numbers) if is_defined else _UNDEFINED_POINT)
    if len(find_decimal_marks(chain(*(cells[1:4] for _, cells in rows)))) > 1:
        raise ShapePriorError(f"{path}: mixes decimal points and decimal commas")
    return labels, np.reshape(points, (-1, 3)) * _get_lps_signs(system[1] if system else "RAS", path)


def _read_control_points(path: FilePath) -> tuple[list[str], Array]:
    table = read_table(path)
    systems = [system for system in ("LPS", "RAS") if all(map(table.has_column, system))]
    if len(systems) != 1:
        raise ShapePriorError(f"{path}: name the coordinate columns l, p, s or r, a, s, to specify their system")
    points = np.stack([table.parse_numbers(axis) for axis in systems[0]], axis=1) * _get_lps_signs(systems[0], path)
    missing_counts = np.isnan(points).sum(axis=1)
    if np.any(missing_counts % 3):
        line = table.line_numbers[np.argmax(missing_counts % 3 > 0)]
        raise ShapePriorError(f"{path}, line {line}: lacks one of its coordinates")
    if table.has_column("defined"):
        points[[cell.lower() in ("0", "0.0", "false", "no") for cell in table.get_column("defined")]] = np.nan
    labels = table.get_column("label") if table.has_column("label") else [""] * len(points)
    # Skip rows with neither a label nor a position, such as a row of units.
    rows = [row for row, label in enumerate(labels) if not missing_counts[row] or any(map(str.isalnum, label))]
    # A spreadsheet's row of totals is distinguished from a landmark of that name by its values.
    is_total = len(rows) > 2 and normalise_name(labels[rows[-1]]) in ("total", "sum")
    if is_total and np.allclose(points[rows[-1]], np.nansum(points[rows[:-1]], axis=0), atol=0.01):
        rows.pop()
    return [labels[row] for row in rows], points[rows]


def _get_lps_signs(system: object, path: FilePath) -> Array:
    if (key := str(system).strip().upper()) not in _LPS_SIGNS:
        raise ShapePriorError(f"{path}: its coordinate system is {str(system)[:20]!r}, not LPS or RAS")
    return np.array(_LPS_SIGNS[key], float)
