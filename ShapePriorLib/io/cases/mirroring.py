"""Left-right mirroring of selected cases, so that paired organs can share one model."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from ...errors import ShapePriorError
from ...geometry.reflection import reflect_grid
from ..images.segment import Segment
from ..text import normalise_name
from .discovery import CaseSource, Sources, find_cases
from .labels import Labels

OTHER_SIDE_SUFFIX = " (other side)"
"""The suffix of the case name of a patient's second, mirrored organ."""


def mirror(
    masks: Sources, label: Labels | None = None, *, names: Sequence[str] | str = (), other_side: Labels | None = None
) -> list[CaseSource]:
    """Return the cases of `masks` and `label` with some mirrored, for `correspond`, `extend`, `build` or `check`.

    `names` selects cases by name, file or a glob pattern such as `*left*`. `other_side` is the label of the
    contralateral organ, which adds a second, mirrored case for every patient.
    """
    cases = [case._replace(label=label) for case in find_cases(masks, label)]
    for pattern in [names] if isinstance(names, str) else names:
        if not any(_matches_pattern(case, pattern) for case in cases):
            raise ShapePriorError(f"no case is called {pattern!r}, so it cannot be mirrored")
        cases = [case._replace(mirrored=True) if _matches_pattern(case, pattern) else case for case in cases]
    for case in [] if other_side is None else find_cases(masks, other_side):
        cases.append(CaseSource(case.name + OTHER_SIDE_SUFFIX, case.source, other_side, mirrored=True))
    return cases


def read_mirrored_segment(case: CaseSource, label: Labels | None) -> Segment:
    """Read the segment of `case` with the default `label`, on a reflected grid if the case is mirrored."""
    segment = case.read_segment(label)
    return replace(segment, grid=reflect_grid(segment.grid)) if case.mirrored else segment


def _matches_pattern(case: CaseSource, pattern: str) -> bool:
    file = Path(case.source) if isinstance(case.source, str | Path) else None
    spellings = [case.name, *([file.name, str(file)] if file else [])]
    if file and file.absolute() == Path(pattern).absolute():
        return True
    return any(text == pattern or fnmatchcase(normalise_name(text), normalise_name(pattern)) for text in spellings)
