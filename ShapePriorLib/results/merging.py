"""Merging the results for the right and the left organ of one label into a single result."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..geometry.sides import Side, are_joined
from ..geometry.surface import concatenate_surfaces
from ..io.images.segment import Segment
from .location import describe_location
from .result import Completion, Correction, Result, WarmStart

JOINED = "The two sides are joined, as in a horseshoe kidney. Each was fitted separately; review the part between them."


@dataclass(frozen=True, eq=False, kw_only=True)
class PairedStart(WarmStart):
    """The warm start of the right organ, with that of the `left` one."""

    left: WarmStart


def name_side(segment: Segment, side: Side) -> str:
    """Return a name such as "left kidney" for this `side` of `segment`."""
    return f"{side} {segment.organ_name or 'organ'}"


def merge_results[R: Result](segment: Segment, results: Mapping[Side, R]) -> R:
    """Return the result for the whole of `segment`, from the `results` for its right and its left side."""
    defects = [
        replace(defect, reason=f"{name_side(segment, side)}: {defect.reason}")
        for side, result in results.items()
        if (defect := result.suspected_defect)
    ]
    return replace(
        results["right"],
        surface=concatenate_surfaces([result.surface for result in results.values()]),
        corrections=tuple(sorted(_list_corrections(segment, results), key=lambda correction: -correction.volume_ml)),
        notes=tuple(dict.fromkeys(_list_notes(segment, results))),
        volume_before_ml=sum(result.volume_before_ml for result in results.values()),
        segment=segment,
        suspected_defect=max(defects, key=lambda defect: (defect.is_certain, bool(defect.kind)), default=None),
        is_paired=True,
    )


def merge_completions(segment: Segment, completions: Mapping[Side, Completion]) -> Completion:
    """Return the completion of the whole of `segment`, from the `completions` of its right and its left side."""
    right, left = completions["right"], completions["left"]
    unfinished = [completion for completion in (right, left) if completion.next_slice]
    partial = {(s.axis, s.index): s for s in (*right.partial, *left.partial)}
    painted = {(s.axis, s.index): s for s in (*right.painted, *left.painted)}
    return replace(
        merge_results(segment, completions),
        # The bounds add, since one rater and one scan make the two errors correlated.
        interval_ml=tuple(np.add(right.interval_ml, left.interval_ml).tolist()),
        uncertainty=np.r_[right.uncertainty, left.uncertainty],
        painted=tuple(painted[key] for key in sorted(painted.keys() - partial.keys())),
        partial=tuple(partial[key] for key in sorted(partial)),
        next_slice=max(unfinished, key=lambda c: np.ptp(c.interval_ml), default=right).next_slice,
        start=PairedStart(right.start.fit, right.start.roi, cache=right.start.cache, left=left.start),
    )


def _list_corrections(segment: Segment, results: Mapping[Side, Result]) -> Iterator[Correction]:
    """Yield each correction with its side in its `place`, and without the voxels of the right side's corrections."""
    for side, result in results.items():
        taken = [correction.region for correction in results["right"].corrections] if side == "left" else []
        for correction in result.corrections:
            if (region := correction.region.subtract_regions(taken)).voxel_count:
                place = (
                    f"{name_side(segment, side)}, {describe_location(correction.centre, result.surface.points, side)}"
                )
                volume_ml = correction.volume_ml * region.voxel_count / correction.region.voxel_count
                yield replace(correction, region=region, volume_ml=volume_ml, place=place)


def _list_notes(segment: Segment, results: Mapping[Side, Result]) -> Iterator[str]:
    """Yield the notes of both sides. One that only one side has starts with that side's name."""
    if are_joined(*(result.segment.organ for result in results.values())):
        yield JOINED
    for side, result in results.items():
        for note in result.notes:
            is_shared = all(note in other.notes for other in results.values())
            yield note if is_shared else f"{name_side(segment, side).capitalize()}: {note}"
