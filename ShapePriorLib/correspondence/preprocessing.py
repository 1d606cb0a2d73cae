"""Reading and grooming the cases of a cohort, and rejecting those that are inconsistent with the others."""

import re
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from os import PathLike
from statistics import median_low, mode

from ..cohort import MIRRORED_NOTE, Cohort, Failure
from ..errors import ShapePriorError, format_list
from ..geometry.masks import compute_equivalent_radius, format_size
from ..geometry.sides import Side
from ..io.archive.resume import create_cache_directory, load_or_compute
from ..io.atomic import FilePath
from ..io.cases.discovery import CaseSource, Sources, find_cases
from ..io.cases.labels import Labels
from ..io.cases.mirroring import read_mirrored_segment
from ..io.images.files import count_reader_threads
from ..parallel import map_cases
from ..progress import Progress, ignore_progress
from .grooming import GroomedMask, groom_mask
from .sides import ABSENT_SIDE_ERROR, Pairing, detect_pairing, find_own_side, list_both_sides

MAX_RADIUS_RATIO = 2.5  # Of a case's radius to the median. Accepts a newborn's liver, and rejects wrong units.
RADIUS_RANGE_MM = (0.2, 1000)  # The plausible range of an organ's equivalent radius.
_CASE_NUMBER = re.compile(r"(?<=^case )\d+")


def read_groomed_masks(
    masks: Sources,
    label: Labels | None,
    point_count: int,
    *,
    existing: Cohort | None = None,
    executor: Executor | None = None,
    resume: FilePath | None = None,
    progress: Progress = ignore_progress,
) -> tuple[dict[str, GroomedMask], list[Failure], Side | None]:
    """Read and groom `label` in each of `masks`, for a template of `point_count` points.

    Return the accepted masks by case name, the failures, and for a paired organ the side of the unmirrored cases.
    Duplicates, dimension and size are checked against the `existing` cohort if there is one, and otherwise among the
    new cases. The other arguments are as for `correspond`.
    """
    sources = find_cases(masks, label)
    if existing:
        offset = _find_last_case_number(existing)
        sources = [_offset_case_number(source, offset) for source in sources]
    create_cache_directory(resume)
    thread_count = count_reader_threads(case.source for case in sources)

    def groom_cases(pairing: Pairing | None) -> list[tuple[CaseSource, GroomedMask | ShapePriorError]]:
        cases = list_both_sides(sources) if pairing else sources
        read_case = partial(_read_and_groom, label, point_count, resume, pairing)
        masks = map_cases(
            read_case, cases, stage="Reading", executor=executor, max_thread_count=thread_count, progress=progress
        )
        return list(zip(cases, masks, strict=True))

    can_split = not any(case.mirrored for case in sources)  # Otherwise the caller has said which side each case is.
    outcomes = groom_cases(pairing := Pairing.from_cohort(existing) if existing and can_split else None)
    if can_split and not existing:
        failed = [case for case, mask in outcomes if isinstance(mask, ShapePriorError)]
        if pairing := detect_pairing(failed, len(sources), label, executor):
            outcomes = groom_cases(pairing)
    valid = [mask for _, mask in outcomes if isinstance(mask, GroomedMask)]
    known = existing.cases if existing else ()
    dimension = existing.points.shape[2] if existing else mode([mask.grid.dimension for mask in valid] or [3])
    sizes = [case.size for case in known] or [mask.size for mask in valid if mask.grid.dimension == dimension]
    names, name_by_digest = {case.name for case in known}, {case.digest: case.name for case in known}
    median_size = median_low(sizes or [0])
    accepted: dict[str, GroomedMask] = {}
    failures = []
    for (name, *_), mask in outcomes:
        if isinstance(mask, ShapePriorError):
            if str(mask) != ABSENT_SIDE_ERROR:
                failures.append(Failure(name, str(mask)))
        elif mask.digest in name_by_digest:
            failures.append(Failure(name, f"it is a duplicate of {name_by_digest[mask.digest]}"))
        elif name in names:
            failures.append(Failure(name, "the cohort has a case of that name"))
        elif reason := _find_rejection_reason(mask, dimension, median_size):
            failures.append(Failure(name, reason))
        else:
            accepted[name], name_by_digest[mask.digest] = mask, name
    return accepted, failures, pairing.side if pairing else find_own_side(accepted)


def require_cases(count: int, min_count: int, failures: Sequence[Failure] = ()) -> None:
    """Raise `ShapePriorError` if `count` is below `min_count`, and name the first of `failures` as the likely cause."""
    if count >= min_count:
        return
    first_failure = format_list([f"{failure.name} ({failure.reason})" for failure in failures], 1)
    message = f"too few cases: {count} can be used, and at least {min_count} are needed"
    if not failures:
        raise ShapePriorError(message)
    raise ShapePriorError(f"{message if count else 'no case can be used'}; left out {first_failure}")


def _find_last_case_number(cohort: Cohort) -> int:
    """Return the highest number in use, which exceeds the case count if cases were removed from `cohort`."""
    names = [*cohort.names, *(failure.name for failure in cohort.failures)]
    return max([len(names), *(int(match[0]) for match in map(_CASE_NUMBER.search, names) if match)])


def _offset_case_number(case: CaseSource, offset: int) -> CaseSource:
    """Add `offset` to the default name of an in-memory image, so that it cannot collide with an existing case."""
    if isinstance(case.source, str | PathLike):
        return case
    return case._replace(name=_CASE_NUMBER.sub(lambda match: str(offset + int(match[0])), case.name))


def _read_and_groom(
    label: Labels | None, point_count: int, resume: FilePath | None, pairing: Pairing | None, case: CaseSource
) -> GroomedMask:
    def groom_case() -> GroomedMask:
        segment = read_mirrored_segment(case, label) if pairing is None else pairing.read_side(case, label)
        mask = groom_mask(segment.organ, segment.grid, point_count)
        return replace(mask, notes=(MIRRORED_NOTE, *mask.notes)) if case.mirrored else mask

    settings = label, case.label, case.mirrored, point_count, pairing
    return load_or_compute(resume, GroomedMask, groom_case, inputs=[case.source], settings=settings)


def _find_rejection_reason(mask: GroomedMask, dimension: int, median_size: float) -> str | None:
    if mask.grid.dimension != dimension:
        return f"it is {mask.grid.dimension}D, and the other cases are {dimension}D"
    size = format_size(mask.size, dimension, mask.nominal_pixel_width)
    if not RADIUS_RANGE_MM[0] < mask.radius < RADIUS_RANGE_MM[1]:
        return f"no organ measures {size}; check that its spacing is in millimetres"
    ratio = mask.radius / compute_equivalent_radius(median_size, dimension)
    if not 1 / MAX_RADIUS_RATIO < ratio < MAX_RADIUS_RATIO:
        typical_size = format_size(median_size, dimension, mask.nominal_pixel_width)
        return f"it measures {size}, and a typical case {typical_size}; check its spacing"
    return None
