"""Export of each case of a cohort, for other tools and for spreadsheets."""

import re
from contextlib import suppress
from itertools import product
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..cohort import Cohort
from ..correspondence.particles import write_markups, write_particles
from ..errors import ShapePriorError
from ..geometry.alignment import Pose, align_shapes, fit_pose
from ..geometry.reflection import reflect_points
from ..geometry.surface import Surface, dot
from ..io.atomic import FilePath
from ..io.meshes.writing import write_mesh
from ..io.outputs import find_stale_outputs, guard_outputs, remove_outputs
from ..io.tables.files import read_table, write_table
from ..priors.gaussian import learn_pca
from ..progress import Progress, ignore_progress

_WRITER = "export-cases"
_ALIGNMENT_COLUMNS = ["case", "file", "mirrored"]


def export_cases(
    cohort: Cohort,
    folder: FilePath,
    *,
    scale: bool = True,
    overwrite: bool = False,
    progress: Progress = ignore_progress,
) -> list[Path]:
    """Write each case of `cohort` to the directory `folder`, and return the paths written.

    `surfaces` are in each patient's space. `particles` and `markups` are the cohort's points, in which a mirrored case
    stays mirrored. The tables hold alignment matrices, mode scores in standard deviations, and signed distances from
    the mean in mm. `scale=False` aligns without scaling.

    An earlier export is replaced, and its other cases are removed. Any other file is replaced, and a changed one is
    replaced or removed, only if `overwrite` is true.
    """
    stems = make_file_stems(cohort.names)
    summary_files = [Path(folder, name) for name in ("mean.vtp", "alignment.csv", "scores.csv", "distances.csv")]
    case_files = [file for stem in stems for file in _list_case_files(folder, stem)]
    stale_files = {*find_stale_outputs(_WRITER, case_files), *_read_earlier_case_files(folder)} - set(case_files)
    with guard_outputs(_WRITER, [*summary_files, *case_files, *sorted(stale_files)], overwrite=overwrite):
        remove_outputs(stale_files)
        distances = _write_summaries(cohort, stems, summary_files, scale)
        for index, stem in enumerate(stems):
            progress("Writing", index, len(stems))
            surface, (mesh, particles, markups) = cohort.surface(index), _list_case_files(folder, stem)
            write_mesh(mesh, surface.points, surface.cells, point_data={"distance": distances[index]})
            write_particles(particles, cohort.points[index])
            write_markups(markups, cohort.points[index])
    return summary_files + case_files


def _list_case_files(directory: FilePath, stem: str) -> list[Path]:
    names = f"surfaces/{stem}.vtp", f"particles/{stem}.particles", f"markups/{stem}.mrk.json"
    return [Path(directory, name) for name in names]


def _read_earlier_case_files(directory: FilePath) -> list[Path]:
    """Return the existing files of the cases in `alignment.csv`. A copied export, or one of 0.1.0, has no records."""
    with suppress(ShapePriorError):
        table = read_table(Path(directory, "alignment.csv"))
        if list(table.columns[:3]) == _ALIGNMENT_COLUMNS:
            stems = [stem for stem in table.get_column("file") if Path(stem).name == stem]
            return [file for stem in stems for file in _list_case_files(directory, stem) if file.is_file()]
    return []


def _write_summaries(cohort: Cohort, stems: list[str], paths: list[Path], scale: bool) -> Array:
    """Write the mean and the three tables to `paths`, and return the signed distances (M, N) from the mean in mm."""
    shapes, names = align_shapes(cohort.points, scale=scale), cohort.names
    pca = learn_pca(shapes)
    mean = Surface(pca.mean, cohort.cells)
    distances = dot(shapes - mean.points, mean.normals)
    write_mesh(paths[0], mean.points, mean.cells)
    entries = [f"m{row}{column}" for row, column in product(range(1, mean.dimension + 2), repeat=2)]
    alignments = []
    for case, stem, points, shape in zip(cohort.cases, stems, cohort.points, shapes, strict=True):
        matrix = _make_alignment_matrix(fit_pose(points, shape, scale=scale), case.mirrored)
        alignments.append([case.name, stem, case.mirrored, *matrix.ravel().tolist()])
    write_table(paths[1], [*_ALIGNMENT_COLUMNS, *entries], alignments)
    _write_rows(paths[2], names, pca.compute_scores(shapes), "mode", 1)
    _write_rows(paths[3], names, distances, "point", 0)
    return distances


def make_file_stems(names: list[str]) -> list[str]:
    """Return portable file stems for `names`, with no path separators, that are unique regardless of letter case."""
    stems = [re.sub(r'[\x00-\x1f<>:"/\\|?*]|^\.', "_", name)[:60] or "_" for name in names]
    if len(set(map(str.casefold, stems))) < len(stems):
        return [f"{number}_{stem}" for number, stem in enumerate(stems, 1)]
    return stems


def _make_alignment_matrix(pose: Pose, mirrored: bool) -> Array:
    """Return the homogeneous matrix from the patient's space to the mean's."""
    linear, d = pose.scale * pose.rotation, len(pose.translation)
    return np.r_[np.c_[reflect_points(linear) if mirrored else linear, pose.translation], np.eye(d + 1)[-1:]].round(8)


def _write_rows(path: Path, names: list[str], values: Array, prefix: str, first_index: int) -> None:
    columns = ["case", *(f"{prefix}_{first_index + number}" for number in range(values.shape[1]))]
    rows = ([name, *row.astype(float).round(4).tolist()] for name, row in zip(names, values, strict=True))
    write_table(path, columns, rows)
