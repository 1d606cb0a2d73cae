"""Planning a batch: the input files and the output path of each case, checked before any work starts."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import ShapePriorError
from ..io.atomic import FilePath
from ..io.cases.directories import RESUME_DIRECTORY, list_scans
from ..io.cases.discovery import CaseSource, make_case_names
from ..io.cases.labels import Labels
from ..io.cases.pairing import find_landmark_files, find_scans, match_inputs
from ..io.guard import Guard, get_guard
from ..io.images.dicom.objects import DicomKind, get_dicom_kind
from ..io.images.dicom.seg_writing import check_seg_output
from ..io.images.dicom.series import get_series_key
from ..io.images.files import check_image_output
from ..io.images.formats import DICOM_SUFFIXES, WRITABLE_SUFFIXES, get_image_suffix
from ..io.outputs import check_distinct, check_outputs, list_input_files


@dataclass(frozen=True)
class Job:
    """The case `name` of a batch, read from `source` and written to `output`.

    `missing_input` is why a requested file was not paired, or is empty. The finished job is recorded in
    `cache_directory`, unless that is None. The job must save its output with `guard` active.
    """

    name: str
    source: Path
    label: Labels | None
    scan: Path | None
    landmarks: Path | None
    missing_input: str
    output: Path
    cache_directory: Path | None
    guard: Guard


def plan_jobs(
    cases: Sequence[CaseSource],
    output: FilePath | None,
    images: FilePath | None = None,
    in_place: bool = False,
    landmarks: FilePath | None = None,
) -> list[Job]:
    """Return a job for each of `cases`.

    The other arguments are those of `refine_files`. Raise `ShapePriorError` if an output cannot be written, would
    replace an input without `in_place`, or is refused by the active guard.
    """
    sources = [Path(case.source) for case in cases if isinstance(case.source, str | Path)]
    if len(sources) < len(cases):
        raise ShapePriorError("masks must be files; for an image in memory, call Model.refine or Model.complete")
    if any(case.mirrored for case in cases):
        raise ShapePriorError("mirrored cases can be learned from and checked, but not refined or completed")
    if in_place == (output is not None):
        raise ShapePriorError("give exactly one of output and in_place=True")
    scans, scan_errors = match_inputs(cases, images, find_scans)
    landmark_files, landmark_errors = match_inputs(cases, landmarks, find_landmark_files)
    cache_directory = None
    if output is None:
        outputs = sources
    elif _is_output_directory(Path(output), len(sources)):
        outputs = [Path(output, _get_output_path(case.name, file)) for case, file in zip(cases, sources, strict=True)]
        cache_directory = Path(output, RESUME_DIRECTORY)
    elif len(sources) == 1:
        outputs = [Path(output)]
    else:
        raise ShapePriorError(f"{output}: names a file, but {len(sources)} cases need a directory")
    guards = [get_guard().allow_in_place(list_input_files([source] if in_place else [])) for source in sources]
    in_place_files = [file for guard in guards for file in guard.in_place]  # Two headers may share a data file.
    path, count = Counter(in_place_files or outputs).most_common(1)[0]
    if count > 1:
        raise ShapePriorError(f"{path}: would be the output of {count} cases; rename the inputs")
    check_distinct(outputs, [*filter(None, scans), *([] if in_place else sources)])
    for path, source, scan, error in zip(outputs, sources, scans, scan_errors, strict=True):
        if get_image_suffix(path) not in DICOM_SUFFIXES:
            check_image_output(path)
        elif not error:
            check_seg_output(path, any(file and (file.is_dir() or get_dicom_kind(file)) for file in (source, scan)))
    with get_guard().allow_in_place(in_place_files).activate():
        check_outputs(outputs)
    jobs = []
    for i, case in enumerate(cases):
        error = scan_errors[i] or landmark_errors[i]
        jobs.append(
            Job(
                case.name,
                sources[i],
                case.label,
                scans[i],
                landmark_files[i],
                error,
                outputs[i],
                cache_directory,
                guards[i],
            )
        )
    return jobs


def find_image_cases(images: FilePath | Iterable[FilePath]) -> list[CaseSource]:
    """Return a case for each file in `images`, and for each scan in the directories in `images`."""
    files = []
    for path in map(Path, [images] if isinstance(images, str | os.PathLike) else images):
        scans = list_scans(path) if path.is_dir() else [path]
        if not scans:
            raise ShapePriorError(f"{path}: contains no scans")
        files += scans
    if not files:
        raise ShapePriorError("images is empty; give at least one file or directory")
    if any(map(get_dicom_kind, files)):  # A shell pattern lists every slice of a series.
        files = list({get_series_key(file): file for file in files}.values())
    return list(map(CaseSource, make_case_names(files), files))


def _is_output_directory(output: Path, case_count: int) -> bool:
    """For a single case, any name with a suffix counts as a file, so that an unknown format is rejected."""
    return output.is_dir() or not (get_image_suffix(output) or (case_count == 1 and output.suffix[1:].isalpha()))


def _get_output_path(case_name: str, source: Path) -> Path:
    """Return the output's path relative to the output directory. Formats that cannot be written become NRRD."""
    suffixes, default = (
        (DICOM_SUFFIXES, ".dcm") if get_dicom_kind(source) is DicomKind.SEG else (WRITABLE_SUFFIXES, ".nrrd")
    )
    name = source.name if get_image_suffix(source) in suffixes else source.name + default
    return Path(case_name).parent / name
