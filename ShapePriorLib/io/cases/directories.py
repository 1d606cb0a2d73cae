"""Selecting the label maps or scans of a directory. Every other visible entry is logged with the reason."""

import logging
import os
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from ...errors import ShapePriorError, format_list
from ...parallel import map_cases
from ..images.content import has_scan_intensities
from ..images.dicom.objects import DicomKind, get_dicom_kind
from ..images.dicom.series import find_series_directories, is_series
from ..images.files import compute_voxels_per_byte, count_reader_threads, read_image
from ..images.formats import get_image_suffix, get_stem
from ..images.integrity import find_data_files
from ..images.voxels import get_layers_and_grid
from ..meshes.files import is_mesh
from ..ownership import read_record
from ..text import normalise_name

type SkipReasons = dict[Path, str]

RESUME_DIRECTORY = ".shapeprior-resume"  # A batch keeps its cache here, inside its output directory.
# Formats of label maps that have no reader. Such a file is a case that fails, so that its patient is not lost.
_UNREADABLE_SUFFIXES = (".mgz", ".mgh", ".nii.bz2", ".nii.zst", ".npy", ".npz", ".h5", ".mat", ".vti", ".am")
_MAX_LISTED_PATHS = 10
_logger = logging.getLogger(__name__)


def find_label_maps(directory: Path, organs: Collection[str]) -> list[Path]:
    """Return the label maps of `directory`, or of its subdirectories if it has none, in order of path.

    Where a file is named after one of the `organs`, it is the only label map of its directory.
    """
    skipped: SkipReasons = {}
    files = _search_directory(directory, set(map(normalise_name, organs)), skipped, set())
    log_skipped(skipped)
    if not files:
        raise ShapePriorError(f"{directory}: holds no label maps (.nii.gz, .nrrd, .mha, .png and the like)")
    repeated = [name for name, count in Counter(map(get_stem, files)).items() if count > 1]
    if len(repeated) > 1 and len({file.parent for file in files}) > 1:
        raise ShapePriorError(
            f"{directory}: its subdirectories repeat the same files ({format_list(repeated)}); "
            f"choose one organ's file, as with --label {repeated[0]}, or name one directory"
        )
    return files


def list_scans(directory: Path) -> list[Path]:
    """Return the scans directly in `directory`, and the directories of the DICOM series in or below it, sorted."""
    entries, series = list_directory(directory), find_series_directories(directory)
    if series == [directory]:
        return [Path(os.path.abspath(directory))] if directory.name in ("", "..") else series  # noqa: PTH100
    scans = sorted([*_select_scans(_select_images(entries)), *series])
    others = set(entries) - _include_data_files(scans) - {parent for path in series for parent in path.parents}
    log_skipped({path: "a subdirectory" if path.is_dir() else "not a readable scan" for path in others})
    return scans


def list_directory(directory: Path) -> list[Path]:
    """Return the entries of `directory`, sorted by name, without hidden files."""
    try:
        return sorted(entry for entry in directory.iterdir() if not entry.name.startswith((".", "__MACOSX")))
    except OSError as error:
        raise ShapePriorError(f"{directory}: cannot be read: {error.strerror}") from error


def is_scan(path: Path) -> bool:
    """Return whether the image at `path` is a scan. An unreadable file is not, so that it is reported as a case."""
    if path.is_dir() or get_dicom_kind(path):
        return is_series(path)
    with suppress(ShapePriorError):
        # Compressed label maps usually exceed this ratio and scans never do, which avoids reading them twice.
        if compute_voxels_per_byte(path) < 20:
            return has_scan_intensities(get_layers_and_grid(read_image(path, "").image, "")[0])
    return False


def skip_subdirectories(files: list[Path], nested_files: dict[Path, list[Path]]) -> SkipReasons:
    """Return the reason to skip each subdirectory in `nested_files`, in favour of the case `files` beside them.

    Raise if the subdirectories contain more cases than that, because `files` may then be stray files.
    """
    nested_files = {directory: cases for directory, cases in nested_files.items() if cases}
    stems = set(map(get_stem, files))
    rivals = [directory for directory, cases in nested_files.items() if not _holds_outputs(directory, cases, stems)]
    if (count := sum(len(nested_files[directory]) for directory in rivals)) > len(files):
        raise ShapePriorError(
            f"{files[0].parent}: the cases may be {format_list([file.name for file in files], 3)}, or the {count:,} "
            f"files in {format_list([f'{directory.name}/' for directory in rivals])}; give those files or directories"
        )
    return dict.fromkeys(nested_files, "a subdirectory of a directory that has its own cases")


def _holds_outputs(directory: Path, cases: list[Path], stems: set[str]) -> bool:
    """Return whether the `cases` in `directory` are a command's earlier outputs for inputs with the `stems`."""
    is_output = (directory / RESUME_DIRECTORY).exists() or all(map(read_record, cases))
    # The output of liver.stl is liver.stl.nrrd.
    return is_output and any(stems & {get_stem(case), get_stem(get_stem(case))} for case in cases)


def log_skipped(reasons: SkipReasons) -> None:
    """Log the paths in `reasons`, in one line for each reason and suffix, so that a rare format is always shown."""
    groups: dict[tuple[str, str], list[Path]] = {}
    for path, reason in sorted(reasons.items()):
        groups.setdefault((reason, path.suffix if path.suffix[1:2].isalpha() else ""), []).append(path)
    for (reason, _), paths in groups.items():
        _logger.warning("Skipped as %s: %s", reason, format_list(paths, _MAX_LISTED_PATHS))


def _search_directory(directory: Path, organs: set[str], skipped: SkipReasons, visited: set[Path]) -> list[Path]:
    if directory.resolve() in visited:  # Symbolic links can form a cycle.
        return []
    visited.add(directory.resolve())
    entries = list_directory(directory)
    files = _select_label_maps([entry for entry in entries if not entry.is_dir()], organs, skipped)
    nested_skipped = {} if files else skipped
    nested_files = {path: _search_directory(path, organs, nested_skipped, visited) for path in entries if path.is_dir()}
    if not files:
        return [file for children in nested_files.values() for file in children]
    skipped |= skip_subdirectories(files, nested_files)
    return files


def _select_label_maps(files: list[Path], organs: set[str], skipped: SkipReasons) -> list[Path]:
    """Return the cases among the `files` of one directory, and add the others to `skipped`."""
    kinds = {file: get_dicom_kind(file) for file in files}
    if slices := [file for file in files if kinds[file] is DicomKind.SLICE]:
        skipped[slices[0].parent] = "a DICOM series, not a label map"
        files = [file for file in files if kinds[file] is not DicomKind.SLICE]
    images, meshes = _select_images(files), list(filter(is_mesh, files))
    stems = {get_stem(file) for file in (*images, *meshes)}
    images += [file for file in files if _has_unreadable_format(file, stems)]
    skipped |= dict.fromkeys(set(files) - _include_data_files(images), "not in a format of label maps that is read")
    skipped |= dict.fromkeys(meshes, "a mesh beside label maps")
    if cases := _select_organ_files(images, organs) or _select_organ_files(meshes, organs):
        skipped |= dict.fromkeys([*images, *meshes], "not the file that is named after the label")
    else:
        scans = dict.fromkeys(_select_scans(images), "a scan, not a label map")
        skipped |= scans
        cases = sorted(image for image in images if image not in scans) or meshes
    for case in cases:
        skipped.pop(case, None)
    return cases


def _has_unreadable_format(file: Path, readable_stems: set[str]) -> bool:
    """Return False for a companion of a readable file, such as the probabilities that nnU-Net saves as `.npz`."""
    suffix = next((suffix for suffix in _UNREADABLE_SUFFIXES if file.name.lower().endswith(suffix)), "")
    return bool(suffix) and file.name[: -len(suffix)] not in readable_stems


def _select_organ_files(files: list[Path], organs: set[str]) -> list[Path]:
    """Return the files named after one of the `organs`, or none if a segmentation file names its own segments."""
    if any(get_image_suffix(file).startswith(".seg") for file in files):
        return []
    organ_files = [file for file in files if normalise_name(get_stem(file)) in organs]
    if len({normalise_name(get_stem(file)) for file in organ_files}) > 1:
        raise ShapePriorError(
            f"{files[0].parent}: the chosen labels are in separate files; choose one, or merge them first"
        )
    return organ_files


def _select_images(paths: list[Path]) -> list[Path]:
    return [path for path in paths if not path.is_dir() and _is_image(path)]


def _is_image(file: Path) -> bool:
    """Of DICOM files, only segmentations count, under any name. An unsupported one is a case that fails."""
    if kind := get_dicom_kind(file):
        return kind in (DicomKind.SEG, DicomKind.SURFACE, DicomKind.STRUCTURE_SET)
    return bool(get_image_suffix(file)) and not is_mesh(file)


def _select_scans(images: list[Path]) -> list[Path]:
    results = map_cases(is_scan, images, stage="Looking for scans", max_thread_count=count_reader_threads(images))
    return [image for image, result in zip(images, results, strict=True) if result is True]


def _include_data_files(images: Iterable[Path]) -> set[Path]:
    """Return `images`, and the data files of those that are detached headers."""
    paths = set(images)
    for image in list(paths):
        with suppress(OSError):  # Reading the case reports the error.
            paths.update(find_data_files(image))
    return paths
