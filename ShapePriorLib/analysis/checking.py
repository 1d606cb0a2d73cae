"""Ranking masks by the probability that each is wrong."""

import os
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..errors import ShapePriorError
from ..fitting.preprocessed_mask import PreprocessedMask
from ..geometry.grid import Volume
from ..geometry.reflection import reflect_grid, reflect_points, reflect_surface
from ..io.archive.resume import create_cache_directory, hash_value, load_or_compute
from ..io.atomic import FilePath
from ..io.cases.discovery import CaseSource, Sources, check_case_labels, find_cases
from ..io.cases.labels import Labels, read_label_map
from ..io.cases.mirroring import read_mirrored_segment
from ..io.cases.pairing import find_landmark_files, match_inputs
from ..io.cases.scans import Scans, attach_scan, match_scans
from ..io.images.files import count_reader_threads, read_image
from ..io.images.scans import ScanSource, read_scan
from ..io.images.segment import Segment
from ..io.images.voxels import get_array_view
from ..io.meshes.files import is_mesh, read_mesh
from ..model.loading import load_model
from ..model.model import Model
from ..multi_organ.organ_set import OrganSet, check_no_single_organ_options, list_failures
from ..parallel import map_cases
from ..progress import Progress, ignore_progress
from ..results.multi_organ import OrganResult
from .defects import aggregate_defects, estimate_dice, list_suspected_defects
from .findings import Finding, sort_findings
from .overlay import sample_overlay
from .residuals import compute_standardised_residuals, extract_mask_surface
from .volumetry import measure_organ


def check(
    masks: Sources,
    model: Model | OrganSet | FilePath = "liver",
    label: Labels | None = None,
    *,
    images: Scans | None = None,
    landmarks: FilePath | None = None,
    executor: Executor | None = None,
    resume: FilePath | None = None,
    progress: Progress = ignore_progress,
) -> list[Finding]:
    """Return a finding for the `label` of each of `masks` under `model`, in descending order of score.

    With an `OrganSet` as `model`, there is a finding for each case and organ.
    `images` are the cases' scans: a directory of files named after the cases, a mapping, or one scan for each case.
    A case that cannot be read, or whose check raises an error, has no score and comes last; it stops no other case.
    A case that has no scan in `images` is checked by shape alone, says so in its reason, and counts as `failed`.
    `landmarks` is a directory of files named after the cases, or a single case's file, for a model that needs them.
    Cases run on `executor`, or on threads. Finished cases are cached in the directory `resume`, and reused from it.
    """
    model, cases = model if isinstance(model, Model | OrganSet) else load_model(model), find_cases(masks, label)
    is_mirrored = any(case.mirrored for case in cases)
    if isinstance(model, OrganSet):
        check_no_single_organ_options(label=label, landmarks=landmarks, mirroring=is_mirrored or None)
    if landmarks and is_mirrored:
        raise ShapePriorError("landmarks cannot be combined with mirrored cases")
    check_case_labels(cases, label)
    matches = {} if images is None else match_scans(cases, images)
    scans = {name: scan for name, scan in matches.items() if not isinstance(scan, ShapePriorError)}
    create_cache_directory(resume)
    check_case = partial(_load_or_check, model, label, resume, hash_value(model) if resume else "")
    landmark_files, landmark_errors = match_inputs(cases, landmarks, find_landmark_files)
    inputs = list(map(_CaseInputs, cases, (scans.get(case.name) for case in cases), landmark_files, landmark_errors))
    thread_count = count_reader_threads(case.source for case in cases)
    outcomes = map_cases(
        check_case, inputs, stage="Checking", executor=executor, max_thread_count=thread_count, progress=progress
    )
    findings = []
    for case, outcome in zip(cases, outcomes, strict=True):
        if isinstance(outcome, ShapePriorError):
            outcome = _make_failed_findings(model, label, case, None, outcome)
        for finding in outcome:
            if isinstance(error := matches.get(case.name), ShapePriorError) and not finding.failed:
                finding = replace(finding, reason=f"{finding.reason}; checked by shape alone: {error}", failed=True)
            row = finding.volumes and replace(finding.volumes, case=case.name, reason=finding.reason)
            findings.append(replace(finding, name=case.name, file=_get_file_name(case), volumes=row))
    return sort_findings(findings)


@dataclass(frozen=True)
class _CacheEntry:
    findings: tuple[Finding, ...]


class _CaseInputs(NamedTuple):
    """A `case` and its other files. `landmark_error` is why its landmark file was not paired, or is empty."""

    case: CaseSource
    scan: ScanSource | None
    landmarks: Path | None
    landmark_error: str


def _load_or_check(
    model: Model | OrganSet, label: Labels | None, cache: FilePath | None, digest: str, inputs: _CaseInputs
) -> Sequence[Finding]:
    case, scan, landmarks, landmark_error = inputs
    if landmark_error:
        raise ShapePriorError(landmark_error)

    def compute_entry() -> _CacheEntry:
        return _CacheEntry(tuple(_check_case(model, label, case, scan, landmarks)))

    files, settings = [case.source, scan, landmarks], (label, case.label, case.mirrored, digest)
    return load_or_compute(cache, _CacheEntry, compute_entry, inputs=files, settings=settings).findings


def _check_case(
    model: Model | OrganSet, label: Labels | None, case: CaseSource, image: ScanSource | None, landmarks: Path | None
) -> list[Finding]:
    try:
        segment = read_label_map(case.source) if isinstance(model, OrganSet) else read_mirrored_segment(case, label)
    except ShapePriorError as error:
        return _classify_read_error(model, label, case, error)
    scan = None if image is None else read_scan(image)
    if scan and case.mirrored:
        scan = replace(scan, grid=reflect_grid(scan.grid))
    elif scan and image is not None:
        segment = attach_scan(segment, image, scan.grid)
    if isinstance(model, OrganSet):
        organs = model.refine(segment, scan).organs
        return [replace(_make_finding(o, model.get_model(o), scan, mirrored=False), organ=o.title) for o in organs]
    refine = partial(model.refine, image=scan, landmarks=landmarks)
    organ = OrganResult(model.organ_name, segment.label_text).with_result(segment, refine)
    return [_make_finding(organ, model, scan, mirrored=case.mirrored)]


def _make_finding(organ: OrganResult, model: Model, scan: Volume | None, *, mirrored: bool) -> Finding:
    """Return the finding for the refined `organ`. If `mirrored`, its grid and that of `scan` are reflected."""
    segment, row = organ.segment, measure_organ(organ)
    if organ.status == "failed":
        return Finding(None, organ.reason, failed=True, volumes=row)
    if not segment:
        return Finding(1.0, f"it is absent: {organ.reason}", volume_ml=0.0, volumes=row)
    mask, defects = PreprocessedMask(segment.organ, segment.grid), list_suspected_defects(organ)
    fitted, dice = (organ.result.surface, estimate_dice(organ)) if organ.result else (None, None)
    surface, fitting_model = extract_mask_surface(mask), model.get_fitting_model()
    residuals = compute_standardised_residuals(surface, fitted, fitting_model, mask.radius) if surface else None
    if mirrored and surface:
        surface = reflect_surface(surface)
        defects = [d if d.centre is None else replace(d, centre=reflect_points(d.centre)) for d in defects]
    score, reason, worst = aggregate_defects(defects, surface)
    centroid = surface.points.mean(axis=0, dtype=float) if surface else None
    centre = centroid if worst is None or worst.centre is None else worst.centre
    finding = Finding(score, reason, worst.kind if worst else "", centre, surface, residuals, volumes=row)
    if finding.flagged:
        changes = [replace(change, kind=kind) for kind in ("add", "remove") for change in organ.list_changes(kind)]
        finding = replace(finding, overlay=sample_overlay(segment, changes, scan, centre, mirrored=mirrored))
    return replace(finding, volume_ml=organ.volume_before_ml, estimated_dice=dice)


def _classify_read_error(
    model: Model | OrganSet, label: Labels | None, case: CaseSource, error: ShapePriorError
) -> list[Finding]:
    """Return a score of 1 for a readable file without the organ's label. An unreadable file raises instead."""
    findings = _make_failed_findings(model, label, case, 1.0, error)
    if is_mesh(case.source):
        read_mesh(_get_file_name(case))
    elif not isinstance(case.source, Segment) and not get_array_view(read_image(case.source, case.name).image).any():
        return [replace(finding, reason="it is empty", failed=False, volume_ml=0.0) for finding in findings]
    return findings


def _make_failed_findings(
    model: Model | OrganSet, label: Labels | None, case: CaseSource, score: float | None, error: ShapePriorError
) -> list[Finding]:
    organs = list_failures(model, label if case.label is None else case.label, error, _get_file_name(case) or case.name)
    findings = (Finding(score, organ.reason, failed=True, volumes=measure_organ(organ)) for organ in organs)
    return [
        replace(f, organ=o.title if isinstance(model, OrganSet) else "") for f, o in zip(findings, organs, strict=True)
    ]


def _get_file_name(case: CaseSource) -> str:
    return str(case.source) if isinstance(case.source, str | os.PathLike) else ""
