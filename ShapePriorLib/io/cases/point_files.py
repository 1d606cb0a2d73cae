"""Finding the files of corresponding points: one for each case."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path

from ...errors import ShapePriorError, format_list
from ..atomic import FilePath
from ..limits import MAX_CASES, check_limit
from ..meshes.files import MESH_SUFFIXES
from ..text import read_text
from .directories import SkipReasons, list_directory, log_skipped, skip_subdirectories

_POINT_SUFFIXES = (".particles", ".mrk.json", ".fcsv", "_local.vtk", "_world.vtk")
# ShapeWorks writes each case both in its own space (local) and aligned (world).
_SPACE_SUFFIX = re.compile(r"(?<=.)_(local|world)$")
_PROJECT_KEY_PREFIX = "local_particles"


def find_point_files(sources: FilePath | Iterable[FilePath], mesh: FilePath | None = None) -> list[Path]:
    """Return the case files in `sources`, which are files, directories or ShapeWorks projects, except `mesh`."""
    files = []
    for path in map(Path, [sources] if isinstance(sources, str | os.PathLike) else sources):
        if path.is_dir():
            files += _search_directory(path, Path(mesh).resolve() if mesh else None)
        else:
            files += _read_project(path) if path.suffix.lower() == ".swproj" else [path]
    check_limit(len(files), MAX_CASES, "cases", "the input")
    if not files:
        raise ShapePriorError("files is empty; give one file of points for each case")
    files_by_case: dict[Path, Path] = {}
    for file in files:
        if (other := files_by_case.setdefault(file.with_name(get_point_file_stem(file)), file)) != file:
            raise ShapePriorError(f"{other} and {file} are the same case; give the files of one kind")
    return files


def get_point_file_stem(path: Path) -> str:
    """Return the case's name in the file name of `path`: "s1" for "s1_local.particles" or "s1.mrk.json"."""
    return _SPACE_SUFFIX.sub("", re.sub(r"(?i)\.mrk$", "", path.stem)) or path.stem


def _search_directory(directory: Path, mesh: Path | None) -> list[Path]:
    entries = [entry for entry in list_directory(directory) if entry.resolve() != mesh]
    points, meshes = _split_point_files(entries)
    nested_files = {
        entry: max(_split_point_files(list_directory(entry)), key=len) for entry in entries if entry.is_dir()
    }
    if not points and not meshes:
        names = [f"{entry.name}/" for entry, files in nested_files.items() if files]
        advice = f"; give the subdirectory that does: {format_list(names)}" if names else ""
        raise ShapePriorError(f"{directory}: holds no .particles, .mrk.json, .fcsv or mesh files{advice}")
    stems = set(map(get_point_file_stem, points))
    if points and (others := [file.name for file in meshes if get_point_file_stem(file) not in stems]):
        raise ShapePriorError(
            f"{directory}: the cases may be the points ({format_list([file.name for file in points], 2)}), "
            f"or also the meshes ({format_list(others, 2)}); give the files themselves"
        )
    local_stems = {get_point_file_stem(file) for file in points if file.stem.endswith("_local")}
    aligned = {file for file in points if file.stem.endswith("_world") and get_point_file_stem(file) in local_stems}
    cases = [file for file in points if file not in aligned] or meshes
    _check_single_domain([file for file in cases if _SPACE_SUFFIX.search(file.stem)])
    skipped: SkipReasons = dict.fromkeys(set(entries) - {*cases, *nested_files}, "not a file of points")
    skipped |= dict.fromkeys(meshes if points else (), "the mesh of a case that has a file of points")
    skipped |= dict.fromkeys(aligned, "the aligned copy of a _local file")
    log_skipped(skipped | skip_subdirectories(cases, nested_files))
    return cases


def _split_point_files(entries: list[Path]) -> tuple[list[Path], list[Path]]:
    """Return the files of bare points, and the meshes, among `entries`."""
    files = [entry for entry in entries if entry.name.lower().endswith((*_POINT_SUFFIXES, *MESH_SUFFIXES))]
    points = [file for file in files if file.name.lower().endswith(_POINT_SUFFIXES)]
    return points, sorted(set(files) - set(points))


def _check_single_domain(files: list[Path]) -> None:
    """Raise if the names of ShapeWorks' `files` are every combination of several subjects and several domains."""
    names = [re.split(r"[-_. ]", get_point_file_stem(file)) for file in files]
    readings = []
    for position in range(1, min(map(len, names), default=0) + 1):
        for indices in [len(name) - position for name in names], [position - 1] * len(names):
            domains = {name[index] for name, index in zip(names, indices, strict=True)}
            subjects = {(*name[:index], *name[index + 1 :]) for name, index in zip(names, indices, strict=True)}
            if min(len(domains), len(subjects)) > 1 and len(domains) * len(subjects) == len(names):
                readings.append(sorted(domains))
    if readings:
        # A subject's name usually has a digit.
        domains_list = min(readings, key=lambda words: (any(map(str.isdecimal, "".join(words))), len(words)))
        raise ShapePriorError(
            f"{files[0].parent}: may be {len(files)} cases, or {len(files) // len(domains_list)} subjects with the "
            f"domains {format_list(domains_list)}; give the files themselves, such as *{domains_list[0]}*_local*"
        )


def _read_project(path: Path) -> list[Path]:
    """Return the local particle files that the ShapeWorks project `path` lists."""
    try:
        rows = json.loads(read_text(path))["data"]
        keys = sorted({key for row in rows for key in row if key.startswith(_PROJECT_KEY_PREFIX)})
        if len(keys) == 1:
            return [path.parent / row[keys[0]].replace("\\", "/") for row in rows]
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise ShapePriorError(f"{path}: is not a ShapeWorks project with particles for every subject") from error
    if keys:
        raise ShapePriorError(f"{path}: has several domains ({format_list(keys)}); give the particle files of one")
    raise ShapePriorError(f"{path}: lists no {_PROJECT_KEY_PREFIX}; run Optimize in ShapeWorks and save the project")
