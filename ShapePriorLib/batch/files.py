"""Running a batch. Each job reads and writes its own files, so workers exchange only paths and summaries."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from ..analysis.volumetry import measure_organ
from ..errors import ShapePriorError
from ..io.archive.resume import create_cache_directory, hash_files, hash_value, load_or_compute
from ..io.archive.storage import load_archive
from ..io.atomic import FilePath
from ..io.cases.discovery import Sources, check_case_labels, find_cases
from ..io.cases.labels import Labels, read_segment
from ..io.cases.scans import read_mask_and_scan
from ..io.directories import create_staging_directory
from ..io.guard import get_guard
from ..io.images.files import count_reader_threads
from ..model.loading import load_model
from ..model.model import Model
from ..multi_organ.organ_set import OrganSet, check_no_single_organ_options, list_failures
from ..parallel import map_cases
from ..progress import Progress, ignore_progress
from ..results.multi_organ import MultiOrganResult, OrganResult
from ..results.result import Result
from ..results.segmentation import Segmentation
from ..results.summary import ResultSummary
from .jobs import Job, find_image_cases, plan_jobs

_CLICK_OPTIONS = ("inside", "outside")


def refine_files(
    model: Model | OrganSet | FilePath, masks: Sources, output: FilePath | None = None, **options: Any
) -> list[ResultSummary]:
    """Refine each of `masks` with `model`, write it to `output`, and return a summary for each case.

    `output` is a directory, or a file for a single case; with `in_place=True` instead, the inputs are overwritten.
    Only the unchanged outputs of an earlier call are replaced, unless `overwrite` is true, and an input never is.
    `images` is a directory of scans named after the cases, or a single case's scan, and `landmarks` is likewise.
    `label` selects the organ, and `progress` is the progress callback. The workers of an `executor` must have access
    to the same paths. Other `options` are passed to `Model.refine`. With an `OrganSet` as `model`, there
    is a summary for each case and organ.

    A case that fails has an `error` in its summary, and does not affect the others. A case that an earlier call wrote
    to the same directory is skipped, unless its files, the model or the options have changed.
    """
    return _correct_files("refine", "Refining", model, masks, output, **options)


def complete_files(
    model: Model | OrganSet | FilePath, masks: Sources, output: FilePath | None = None, **options: Any
) -> list[ResultSummary]:
    """Complete each of `masks` with `model`, write it to `output`, and return a summary for each case.

    The arguments are those of `refine_files`. Other `options` are passed to `Model.complete`.
    """
    return _correct_files("complete", "Completing", model, masks, output, **options)


def segment_files(
    model: Model | OrganSet,
    images: FilePath | Iterable[FilePath],
    output: FilePath,
    *,
    prior: str = "auto",
    overwrite: bool = False,
    executor: Executor | None = None,
    progress: Progress = ignore_progress,
    **options: Any,
) -> list[ResultSummary]:
    """Segment each of `images` with the `prior` of `model`, write the mask, and return a summary for each image.

    `images` are files, or directories of scans. `output` is a directory, or a file for a single image. An image that
    fails has an `error` in its summary, and does not affect the others. Resuming, `overwrite`, `executor` and
    `progress` are as for `refine_files`. Other `options` are passed to `Model.segment`.
    """
    _check_options(model, prior, inside=options.get("inside"), outside=options.get("outside"))
    model.check_can_segment()
    with get_guard("segment", overwrite).activate():
        jobs = plan_jobs(find_image_cases(images), output)
    return _run_jobs("segment", "Segmenting", model, jobs, options | {"prior": prior}, executor, progress)


def _correct_files(
    method: str,
    stage: str,
    model: Model | OrganSet | FilePath,
    masks: Sources,
    output: FilePath | None,
    *,
    images: FilePath | None = None,
    landmarks: FilePath | None = None,
    label: Labels | None = None,
    in_place: bool = False,
    overwrite: bool = False,
    executor: Executor | None = None,
    progress: Progress = ignore_progress,
    **options: Any,
) -> list[ResultSummary]:
    model = model if isinstance(model, Model | OrganSet) else load_model(model)
    clicks = {side: options.get(side) for side in _CLICK_OPTIONS}
    _check_options(model, options.get("prior", "auto"), label=label, landmarks=landmarks, **clicks)
    cases = [case._replace(label=label) if case.label is None else case for case in find_cases(masks, label)]
    with get_guard(method, overwrite).activate():
        jobs = plan_jobs(cases, output, images, in_place, landmarks)
    check_case_labels(cases, label)
    return _run_jobs(method, stage, model, jobs, options, executor, progress)


def _run_jobs(
    method: str,
    stage: str,
    model: Model | OrganSet,
    jobs: list[Job],
    options: dict[str, Any],
    executor: Executor | None,
    progress: Progress,
) -> list[ResultSummary]:
    """Call the `method` of `model` with `options` for each of `jobs`, on `executor` or else on threads."""
    options = {name: value for name, value in options.items() if name not in _CLICK_OPTIONS or value is not None}
    if len(jobs) > 1 and any(len(options.get(side, ())) for side in _CLICK_OPTIONS):
        raise ShapePriorError(f"inside and outside are points in one image, but there are {len(jobs)} cases")
    run_job = partial(_run_job, method, options, hash_value((method, model, sorted(options.items()))))
    create_cache_directory(jobs[0].cache_directory)
    outcomes: list[Sequence[ResultSummary] | ShapePriorError]
    if executor is not None:
        # Each worker loads the model once from a file, which keeps it out of every job's message.
        with create_staging_directory(jobs[0].output.parent, shared=True) as directory:
            path = Path(directory, "model").absolute()
            model.save(path)
            load = partial(_load_shared_model, isinstance(model, OrganSet), path)
            outcomes = map_cases(partial(run_job, load), jobs, stage=stage, executor=executor, progress=progress)
    elif len(jobs) > 1:
        outcomes = map_cases(
            partial(run_job, lambda: model), jobs, stage=stage, max_thread_count=_count_threads(jobs), progress=progress
        )
    else:
        try:
            outcomes = [run_job(lambda: model, jobs[0], progress)]  # A single case reports the stages of its own fit.
        except ShapePriorError as error:
            outcomes = [error]
    return _collect_summaries(model, jobs, outcomes)


def _check_options(model: Model | OrganSet, prior: str, **single_organ_options: object) -> None:
    """Raise once for errors that would affect every case."""
    if isinstance(model, OrganSet):
        check_no_single_organ_options(**single_organ_options)
        model.check_prior(prior)
    else:
        model.get_fitting_model(prior)


@dataclass(frozen=True)
class _CacheEntry:
    """A finished case's `summaries`, and the digest of the output file that they describe."""

    summaries: tuple[ResultSummary, ...]
    output_digest: str


@lru_cache(maxsize=1)  # Never stale, because each batch uses a new path.
def _load_shared_model(is_organ_set: bool, path: Path) -> Model | OrganSet:
    return load_archive(OrganSet, path) if is_organ_set else load_model(path)


def _run_job(
    method: str,
    options: dict[str, Any],
    settings_digest: str,
    get_model: Callable[[], Model | OrganSet],
    job: Job,
    progress: Progress = ignore_progress,
) -> Sequence[ResultSummary]:
    """Call the `method` of the model on one case and write the result, unless a valid cache entry exists."""
    if job.missing_input:
        raise ShapePriorError(job.missing_input)

    def compute_entry() -> _CacheEntry:
        run_method = partial(getattr(model := get_model(), method), **options, progress=progress)
        if method == "segment":
            result = run_method(job.source)
        elif isinstance(model, OrganSet):
            result = run_method(job.source, job.scan)
        else:  # The batch has checked its labels as a whole.
            segment, scan = read_mask_and_scan(partial(read_segment, job.source, job.label), job.scan)
            result = run_method(segment, scan, landmarks=job.landmarks)
        return _CacheEntry(_write_result(result, job), hash_files([job.output]))

    inputs, settings = [job.source, job.scan, job.landmarks], (settings_digest, job.label)
    try:
        return load_or_compute(
            job.cache_directory,
            _CacheEntry,
            compute_entry,
            inputs=inputs,
            settings=settings,
            is_valid=lambda entry: entry.output_digest == hash_files([job.output]),
        ).summaries
    except ShapePriorError as error:  # Its class, which gives the status, would be lost on the way from a worker.
        return _summarise_error(get_model(), job, error)


def _write_result(result: Result | Segmentation | MultiOrganResult, job: Job) -> tuple[ResultSummary, ...]:
    """Write the mask of `result`, unless no organ has a result, and return a summary for each organ."""
    output = str(job.output)
    with job.guard.activate():
        if not isinstance(result, MultiOrganResult):
            if isinstance(result, Segmentation):
                result.save(output)
            else:  # `Result.save` would log lost metadata, which the summary reports.
                result.segment.save_image(result.mask, output)
            row = measure_organ(OrganResult.from_result(result))
            return (replace(ResultSummary.from_result(result, output), volumes=row),)
        if not any(organ.result for organ in result.organs):
            error = "; ".join(f"{organ.title}: {organ.reason}" for organ in result.organs)
            return tuple(ResultSummary("", error=error, organ=o.title, volumes=measure_organ(o)) for o in result.organs)
        result.write_mask(output)
    return tuple(replace(ResultSummary.from_organ(o, output), volumes=measure_organ(o)) for o in result.organs)


def _summarise_error(model: Model | OrganSet, job: Job, error: ShapePriorError) -> list[ResultSummary]:
    return [
        ResultSummary("", error=str(error), organ=o.title * isinstance(model, OrganSet), volumes=measure_organ(o))
        for o in list_failures(model, job.label, error, str(job.source))
    ]


def _count_threads(jobs: list[Job]) -> int:
    return count_reader_threads(file for job in jobs for file in (job.source, job.scan))


def _collect_summaries(
    model: Model | OrganSet, jobs: list[Job], outcomes: list[Sequence[ResultSummary] | ShapePriorError]
) -> list[ResultSummary]:
    """Return the summaries of all `jobs`, with this run's paths. Each error message starts with its case's file."""
    summaries = []
    for job, outcome in zip(jobs, outcomes, strict=True):
        file = str(job.source)
        for summary in _summarise_error(model, job, outcome) if isinstance(outcome, ShapePriorError) else outcome:
            summary = replace(summary, file=file, volumes=summary.volumes and replace(summary.volumes, case=job.name))
            if error := summary.error:
                summaries.append(replace(summary, error=error if error.startswith(file) else f"{file}: {error}"))
            else:
                summaries.append(replace(summary, output=str(job.output)))
    return summaries
