"""Finding and naming the cases in paths, directories and in-memory images."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import SimpleITK as sitk

from ...errors import ShapePriorError
from ..images.formats import get_stem
from ..images.segment import Segment
from ..limits import MAX_CASES, check_limit
from .directories import find_label_maps
from .labels import Labels, Source, check_labels, list_label_keys, read_segment, split_labels


class CaseSource(NamedTuple):
    """One input case. `name` is unique in its cohort; see `make_case_names`.

    `label`, if set, overrides the cohort's label. A `mirrored` case is reflected from left to right.
    """

    name: str
    source: Source
    label: Labels | None = None
    mirrored: bool = False

    def read_segment(self, label: Labels | None = None) -> Segment:
        """Read the case's organ, unmirrored, using `label` unless the case has its own."""
        return read_segment(self.source, label if self.label is None else self.label, name=self.name)


type Sources = Source | CaseSource | Iterable[Source | CaseSource]


def find_cases(sources: Sources, label: Labels | None = None) -> list[CaseSource]:
    """Return the cases in `sources` in the given order, expanding each directory in order of file name.

    If each patient's directory has one file per organ, `label` selects the file. Skipped files are logged as warnings.
    """
    single_types = (str, sitk.Image, CaseSource)
    inputs = list(sources) if isinstance(sources, Iterable) and not isinstance(sources, single_types) else [sources]
    check_limit(len(inputs), MAX_CASES, "cases", "the input")
    organs = [name for name in split_labels([] if label is None else label) if isinstance(name, str)]
    expanded: list[Any] = []
    for source in inputs:
        if isinstance(source, str | os.PathLike):
            expanded += find_label_maps(Path(source), organs) if Path(source).is_dir() else [Path(source)]
        else:
            expanded.append(source)
    check_limit(len(expanded), MAX_CASES, "cases", "the input")
    if not expanded:
        raise ShapePriorError("no label maps were given")
    names = iter(make_case_names([source for source in expanded if isinstance(source, Path)]))
    for index, source in enumerate(expanded):
        if not isinstance(source, CaseSource):
            expanded[index] = CaseSource(next(names) if isinstance(source, Path) else f"case {index + 1}", source)
    return expanded


def check_case_labels(cases: Sequence[CaseSource], label: Labels | None) -> None:
    """Apply `check_labels` to each selection among `cases`, whose default is `label`.

    Files are read only until every label has been found. An unreadable case is left to fail by itself.
    """
    sources_by_selection: dict[tuple[int | str, ...], list[Source]] = {}
    for case in cases:
        if (selection := label if case.label is None else case.label) is not None:
            sources_by_selection.setdefault(tuple(split_labels(selection)), []).append(case.source)
    for keys, sources in sources_by_selection.items():
        label_maps = [source for source in sources if not isinstance(source, Segment)]
        if len(label_maps) == len(sources):  # The other labels of a Segment from the scene are unknown.
            check_labels(keys, map(list_label_keys, label_maps))


def make_case_names(paths: list[Path]) -> list[str]:
    """Return a unique name for each of the `paths`: its stem, after the directories that are not common to all."""
    absolute = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100 (resolving links would rename cases)
    for path, count in Counter(absolute).items():
        if count > 1:
            raise ShapePriorError(f"{path}: is given {count} times; each case counts once")
    levels = zip(*(path.parent.parts for path in absolute), strict=False)
    shared_depth = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    stems = ["/".join([*path.parent.parts[shared_depth:], get_stem(path)]) for path in absolute]
    counts = Counter(stems)
    return [name if counts[name] == 1 else "/".join(absolute[i].parts[shared_depth:]) for i, name in enumerate(stems)]
