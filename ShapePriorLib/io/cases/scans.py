"""Assigning a scan to every case."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import SimpleITK as sitk

from ...errors import ShapePriorError
from ...geometry.grid import Grid, Volume
from ...parallel import map_cases, run_concurrently
from ...progress import Progress, ignore_progress
from ..atomic import FilePath
from ..images.dicom.objects import DicomSource
from ..images.dicom.seg_reading import align_to_grid, check_frame_of_reference
from ..images.dicom.series import find_series_files, is_series
from ..images.files import count_reader_threads, read_image
from ..images.formats import BITMAP_SUFFIXES, get_image_suffix
from ..images.scans import ScanSource, read_scan
from ..images.segment import Segment
from ..images.voxels import get_layers_and_grid
from .discovery import CaseSource
from .labels import read_segment
from .mirroring import OTHER_SIDE_SUFFIX
from .pairing import find_scans

type Scans = FilePath | Mapping[str, ScanSource] | Sequence[ScanSource]
"""A directory of scans named after the cases, a mapping from case name to scan, or one scan per case in order."""


def pair_scans(cases: Sequence[CaseSource], images: Scans) -> dict[str, ScanSource]:
    """Return a mapping from the name of each of the `cases` to its scan in `images`. Raise if a case has none."""
    matches = match_scans(cases, images)
    _raise_first_error(list(matches), list(matches.values()))
    return {name: scan for name, scan in matches.items() if not isinstance(scan, ShapePriorError)}


def match_scans(cases: Sequence[CaseSource], images: Scans) -> dict[str, ScanSource | ShapePriorError]:
    """Return a mapping from the name of each of the `cases` to its scan in `images`, or to why it has none."""
    # Both sides of one patient share a scan.
    patients = {case.name.removesuffix(OTHER_SIDE_SUFFIX): case for case in cases}
    matches: Sequence[ScanSource | ShapePriorError]
    if isinstance(images, Mapping):
        no_scan = ShapePriorError("no scan in images has this name as its key")
        matches = [images.get(name, images.get(name + OTHER_SIDE_SUFFIX, no_scan)) for name in patients]
    elif isinstance(images, str | os.PathLike) and not Path(images).is_file():
        matches = find_scans([case._replace(name=name) for name, case in patients.items()], images)
    else:
        matches = [images] if isinstance(images, sitk.Image | Volume | str | os.PathLike) else list(images)
        if len(matches) != len(patients):
            raise ShapePriorError(f"{len(patients)} cases need a scan each, in their order, not {len(matches)}")
    scans = dict(zip(patients, matches, strict=True))
    return {case.name: scans[case.name.removesuffix(OTHER_SIDE_SUFFIX)] for case in cases}


def check_scans(
    cases: Sequence[CaseSource], scans: Mapping[str, ScanSource], progress: Progress = ignore_progress
) -> None:
    """Read the entry in `scans` of each of the `cases`, and raise if one is not a scan of that case."""
    thread_count = count_reader_threads([*scans.values(), *(case.source for case in cases)])
    outcomes = map_cases(
        lambda case: _check_scan(case.source, scans[case.name]),
        cases,
        stage="Checking scans",
        max_thread_count=thread_count,
        progress=progress,
    )
    _raise_first_error([case.name for case in cases], outcomes)


def read_mask_and_scan(read_mask: Callable[[], Segment], source: ScanSource | None) -> tuple[Segment, Volume | None]:
    """Call `read_mask` while reading the optional scan `source`. Return the segment, attached to it, and the scan."""
    if source is None:
        return read_mask(), None
    segment, scan = run_concurrently(read_mask, lambda: read_scan(source))
    return segment if scan is source else attach_scan(segment, source, scan.grid), scan


def attach_scan(segment: Segment, source: ScanSource, grid: Grid) -> Segment:
    """Return `segment` with references to its scan `source` on `grid`, if that is a DICOM series.

    A DICOM SEG is extended to `grid` if their voxels coincide, which restores the omitted frames at its ends.
    """
    loaded, seg_file = segment.source, segment.source.dicom.seg_file
    if isinstance(source, str | os.PathLike) and (Path(source).is_dir() or is_series(source)):
        files = find_series_files(Path(source))
        if seg_file:
            check_frame_of_reference(seg_file, files[0])
        loaded = replace(loaded, dicom=DicomSource(files, seg_file))
    if not seg_file or (image := align_to_grid(loaded.image, grid)) is None:
        return replace(segment, source=loaded)
    aligned = read_segment(image, [label.value for label in segment.labels], name=segment.name)
    loaded = replace(loaded, image=aligned.source.image)
    return replace(aligned, source=loaded, has_fixed_grid=True, organ_name=segment.organ_name)


def _raise_first_error(names: Sequence[str], outcomes: Sequence[object]) -> None:
    errors = [f"{name}: {e}" for name, e in zip(names, outcomes, strict=True) if isinstance(e, ShapePriorError)]
    if errors:
        raise ShapePriorError(errors[0] + (f" ({len(errors) - 1:,} more cases fail too)" if errors[1:] else ""))


def _check_scan(mask: object, scan: ScanSource) -> None:
    scan_shape = read_scan(scan).grid.shape
    # A bitmap has no geometry, so only its size reveals a mask that was drawn on a resized image.
    if isinstance(mask, str | os.PathLike) and get_image_suffix(mask) in BITMAP_SUFFIXES:
        try:
            mask_shape = get_layers_and_grid(read_image(mask, "").image, "")[1].shape
        except ShapePriorError:
            return  # The case is reported later, with the other unreadable ones.
        if scan_shape != mask_shape:
            sizes = [" x ".join(map(str, size[::-1])) for size in (mask_shape, scan_shape)]
            raise ShapePriorError(f"{mask}: has {sizes[0]} pixels, and its scan {sizes[1]}; resize one to the other")
