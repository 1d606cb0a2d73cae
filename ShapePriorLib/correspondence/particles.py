"""Import and export of corresponding points: ShapeWorks `.particles`, Slicer `.mrk.json`, and meshes."""

import json
import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..cohort import Case, Cohort
from ..errors import ShapePriorError
from ..geometry.alignment import align_shapes
from ..geometry.surface import Surface
from ..io.atomic import FilePath, write_atomically
from ..io.cases.discovery import make_case_names
from ..io.cases.point_files import find_point_files, get_point_file_stem
from ..io.limits import MAX_POINTS, check_cohort_size, check_limit
from ..io.meshes import files as meshes
from ..io.meshes.triangulation import triangulate_points
from ..io.tables.landmarks import Landmarks, read_landmarks
from ..io.text import normalise_name, read_text
from ..progress import Progress, ignore_progress

_MARKUPS_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)
_MIN_DISTINCT_POINTS = 4
_DEFAULT_LABEL = re.compile(r".+-\d+")  # Slicer numbers the points of the list "F" as F-1, F-2 and so on.


def import_points(
    files: FilePath | Iterable[FilePath], mesh: FilePath | None = None, *, progress: Progress = ignore_progress
) -> Cohort:
    """Return a cohort from `files`, one per case, a directory of them or a ShapeWorks project.

    Points correspond by index, or by label if the files have the same labels in different orders.
    The cells are read from `mesh`, or from the files if they are meshes, or else triangulated from the mean shape.
    """
    paths = find_point_files(files, mesh)
    point_sets: list[Landmarks] = []
    for index, path in enumerate(paths):
        progress("Reading", index, len(paths))
        point_sets.append(read_points(path))
        check_cohort_size(len(paths), len(point_sets[0].points))
        if (count := len(point_sets[-1].points)) != len(point_sets[0].points):
            raise ShapePriorError(f"{path}: has {count} points, and {paths[0]} has {len(point_sets[0].points)}")
    reference = next((entry for entry in point_sets if any(entry.labels)), point_sets[0])
    points = np.array([_order_by_labels(entry, reference) for entry in point_sets])
    points = points if np.ptp(points[..., 2], axis=1).any() else points[..., :2]
    cells = _find_cells(points, paths, mesh)
    signed_sizes = np.array([Surface(shape, cells).size for shape in points])
    if np.median(signed_sizes) < 0:  # A single case may have a mirrored point order.
        cells = cells[:, ::-1].copy()
    names = make_case_names([path.with_name(get_point_file_stem(path) + path.suffix) for path in paths])
    return Cohort(points, cells, tuple(map(Case, names, np.abs(signed_sizes).tolist())))


def read_points(path: FilePath) -> Landmarks:
    """Return the points in the file `path`, with labels only if it is markups. A `.particles` file is taken as LPS."""
    labels: tuple[str, ...] = ()
    if meshes.is_mesh(path):
        points = meshes.read_mesh_points(path)[0]
    elif Path(path).suffix.lower() in (".json", ".fcsv"):
        landmarks = read_landmarks(path)
        labels, points = landmarks.labels, landmarks.points
    else:
        points = _read_particles(path)
    check_limit(len(points), MAX_POINTS, "points", path)
    if not np.isfinite(points).all():
        raise ShapePriorError(f"{path}: point {np.isfinite(points).all(axis=1).argmin() + 1} has no position")
    if len(np.unique(points, axis=0)) < _MIN_DISTINCT_POINTS:
        raise ShapePriorError(f"{path}: has too few distinct points; the minimum is {_MIN_DISTINCT_POINTS}")
    return Landmarks(str(path), labels, points)


def write_particles(path: FilePath, points: Array) -> None:
    """Write `points` (N, d) to `path` as `x y z` lines. ShapeWorks requires the final newline."""
    with write_atomically(path) as temporary_path, temporary_path.open("w", newline="\n") as stream:
        np.savetxt(stream, _pad_to_3d(points), "%.6f")


def write_markups(path: FilePath, points: Array) -> None:
    """Write the LPS `points` (N, d) to `path` as a locked Slicer point list."""
    entries = [{"label": str(n), "position": xyz} for n, xyz in enumerate(_pad_to_3d(points).round(6).tolist())]
    markup = {"type": "Fiducial", "coordinateSystem": "LPS", "locked": True, "controlPoints": entries}
    markup["display"] = {"pointLabelsVisibility": False, "glyphScale": 1.0}
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps({"@schema": _MARKUPS_SCHEMA, "markups": [markup]}) + "\n")


def _read_particles(path: FilePath) -> Array:
    rows = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        try:
            if line.strip():
                x, y, z = map(float, line.split())
                rows.append((x, y, z))
        except ValueError as error:
            raise ShapePriorError(f"{path}, line {number}: expected three numbers, x y z") from error
    return np.reshape(rows, (-1, 3))


def _order_by_labels(point_set: Landmarks, reference: Landmarks) -> Array:
    """Return the points (N, 3) of `point_set` in the order of `reference`. Raise if the labels leave that in doubt."""
    label_lists = [list(map(normalise_name, entry.labels)) for entry in (point_set, reference)]
    has_default_labels = all(map(_DEFAULT_LABEL.fullmatch, chain(*label_lists)))
    if has_default_labels:
        label_lists = [[label.rpartition("-")[2] for label in labels] for labels in label_lists]
    indices, expected = ({label: index for index, label in enumerate(labels) if label} for labels in label_lists)
    moved = [label for label, index in expected.items() if indices.get(label, index) != index]
    is_permutation = indices.keys() == expected.keys() and len(indices) == len(point_set.points)
    # Default numbers shift whenever a point is deleted and placed again, so they need not agree.
    if not moved or (has_default_labels and not is_permutation):
        return point_set.points
    if is_permutation and not has_default_labels:
        return point_set.points[[indices[label] for label in expected]]
    index = indices[moved[0]]
    raise ShapePriorError(
        f"{point_set.name}: {point_set.labels[index]!r} is point {index + 1}, but point {expected[moved[0]] + 1} in "
        f"{reference.name}, so points may correspond by order or by label; give every file the same order"
    )


def _find_cells(points: Array, paths: list[Path], mesh: FilePath | None) -> Array:
    surface_paths = [path for path in paths if meshes.is_mesh(path) and meshes.read_mesh_points(path)[1]]
    if mesh is None and not surface_paths:
        if (cells := triangulate_points(align_shapes(points).mean(axis=0))) is None:
            raise ShapePriorError("the points do not close into one surface; give a mesh of them, with --mesh")
        return cells
    source = mesh or surface_paths[0]
    cells = meshes.read_mesh(source).cells
    if cells.shape[1] != points.shape[2] or not np.array_equal(np.unique(cells), range(points.shape[1])):
        raise ShapePriorError(f"{source}: its cells do not join the {points.shape[1]} points of a case")
    for path in surface_paths:
        # STL files do not preserve point indices, so equal point counts do not imply correspondence.
        if not np.array_equal(np.sort(meshes.read_mesh(path).cells), np.sort(cells)):
            raise ShapePriorError(f"{path}: its cells are not those of {source}, so its points do not correspond")
    return cells


def _pad_to_3d(points: Array) -> Array:
    return np.pad(points, ((0, 0), (0, 3 - points.shape[1])))
