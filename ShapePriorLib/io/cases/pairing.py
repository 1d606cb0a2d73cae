"""Pairing each case with a file, such as its scan or its landmarks, by path and never by list order."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, takewhile
from pathlib import Path

from ...errors import ShapePriorError, format_list
from ..atomic import FilePath
from ..images.dicom.objects import get_dicom_kind
from ..images.dicom.series import find_series_directories, is_series
from ..images.formats import IMAGE_IO, get_stem
from ..tables.landmarks import LANDMARK_SUFFIXES
from ..text import normalise_name
from .directories import is_scan, list_directory
from .discovery import CaseSource

# Words that state a file's role and not its case. Tr and Ts are nnU-Net's training and test sets.
_ROLE_WORD = re.compile(
    r"(seg(mentation)?|label|mask|gt|pred(iction)?|im(age|aging|g)|vol(ume)?|scan|ct|landmark)s?(tr|ts)?"
)
_FIRST_CHANNEL_SUFFIX = "_0000"  # nnU-Net appends this to a scan's name.
_MAX_DEPTH = 4

type Pairing = Path | ShapePriorError
"""A case's file, or the error that explains why it has none."""
type _Key = tuple[tuple[str, ...], ...]
"""The words and numbers of each component of a path, without role words and without components that are left empty."""


def find_scans(cases: Sequence[CaseSource], directory: FilePath) -> list[Pairing]:
    """Return the scan of each of the `cases` in or below `directory`, by the rules of `_FileIndex.find_matches`.

    The directory of a DICOM series counts as a file. A single case's scan may be `directory` itself.
    """
    if len(cases) == 1 and (is_series(directory) or Path(directory, "DICOMDIR").is_file()):
        return [Path(directory)]
    return _pair_files(cases, Path(directory), "scan", IMAGE_IO, is_scan, find_series_directories(Path(directory)))


def find_landmark_files(cases: Sequence[CaseSource], directory: FilePath) -> list[Pairing]:
    """Return the landmark file of each of the `cases` in or below `directory`, by the same rules as `find_scans`."""
    return _pair_files(cases, Path(directory), "landmark file", LANDMARK_SUFFIXES, lambda _: True)


def match_inputs(
    cases: Sequence[CaseSource],
    location: FilePath | None,
    find_files: Callable[[Sequence[CaseSource], FilePath], list[Pairing]],
) -> tuple[list[Path | None], list[str]]:
    """Return each case's file in `location` or None, and each case's pairing error or an empty string.

    `location` is a directory for `find_files` to search, or the file of a single case.
    """
    if not location:
        return [None] * len(cases), [""] * len(cases)
    if Path(location).is_dir():
        pairings = find_files(cases, location)
        files = [pairing if isinstance(pairing, Path) else None for pairing in pairings]
        return files, ["" if isinstance(pairing, Path) else str(pairing) for pairing in pairings]
    if len(cases) > 1:
        raise ShapePriorError(f"{location}: is not a directory, but {len(cases)} cases need a file each")
    return [Path(location)], [""]


def _pair_files(
    cases: Sequence[CaseSource],
    directory: Path,
    kind: str,
    suffixes: Iterable[str],
    is_kind: Callable[[Path], bool],
    series: Iterable[Path] = (),
) -> list[Pairing]:
    if not directory.is_dir():
        raise ShapePriorError(f"{directory}: is not a directory")
    case_files = {file.resolve() for file in map(_get_case_file, cases) if file}
    files = [file for file in _list_files(directory) if file.resolve() not in case_files and not get_dicom_kind(file)]
    index = _FileIndex(directory, files, suffixes, [path for path in series if path != directory])

    def pair_case(case: CaseSource) -> Pairing:
        match index.find_matches(case, is_kind):
            case [file]:
                return file
            case []:
                return ShapePriorError(f"no {kind} in {directory} has the case's name and subdirectories")
            case files:
                return ShapePriorError(f"its {kind} may be any of {format_list(files)}; keep one in {directory}")

    pairings, names_by_file = list(map(pair_case, cases)), defaultdict(list)
    for case, pairing in zip(cases, pairings, strict=True):
        names_by_file[pairing].append(case.name)
    return [
        ShapePriorError(f"{pairing} may be the {kind} of any of {format_list(names)}; name it after one")
        if len(names := names_by_file[pairing]) > 1
        else pairing
        for pairing in pairings
    ]


class _SuffixIndex:
    """Files by key. Two keys match if one is a suffix of the other, so that no directory contradicts the other's."""

    def __init__(self) -> None:
        self._by_key: dict[tuple[str, ...], set[Path]] = defaultdict(set)
        self._by_suffix: dict[tuple[str, ...], set[Path]] = defaultdict(set)

    def add_file(self, key: _Key, file: Path) -> None:
        suffixes = _list_key_suffixes(key)
        self._by_key[suffixes[0]].add(file)
        for suffix in suffixes:
            self._by_suffix[suffix].add(file)

    def find_files(self, key: _Key) -> set[Path]:
        suffixes = _list_key_suffixes(key)
        return self._by_suffix[suffixes[0]].union(*(self._by_key[suffix] for suffix in suffixes))


class _FileIndex:
    """The `files` below `directory` that have one of the `suffixes`, and the directories of DICOM `series`."""

    def __init__(self, directory: Path, files: list[Path], suffixes: Iterable[str], series: list[Path]) -> None:
        self._directory, self._by_name, self._by_directory = directory, _SuffixIndex(), _SuffixIndex()
        self._stems, self._series_by_ancestor = {path: path.name for path in series}, _SuffixIndex()
        suffixes = sorted(suffixes, key=len, reverse=True)
        for file in files:
            if suffix := next((suffix for suffix in suffixes if file.name.lower().endswith(suffix)), None):
                self._stems[file] = file.name[: -len(suffix)]
        for file, name in self._stems.items():
            parents = _make_key(file.parent.relative_to(directory).parts)
            for stem in _list_stem_keys(name):
                self._by_name.add_file(parents + stem, file)
            for depth in range(min(len(parents), 1), len(parents) + 1):
                self._by_directory.add_file(parents[:depth], file)
                if depth and file.is_dir():  # An export nests each series in its patient's and study's directories.
                    self._series_by_ancestor.add_file(parents[:depth], file)

    def find_matches(self, case: CaseSource, is_kind: Callable[[Path], bool]) -> list[Path]:
        """Return the files that pass `is_kind` and match `case`, by the first of these rules that any file meets.

        1. The file has the case's name: `liver_07` matches `liver_07_0000`, and `segmentation-7` matches `volume-7`.
        2. It is named after the case's directory, or lies in one of that name: `s7/liver` matches `s7` and `s7/portal`.
        3. It is named after a directory further up: `p1/manual/liver` matches `p1/ct`, but not `p1/pre` or `p1/pre/ct`.
        """
        file, (*directories, stem) = _get_case_file(case), case.name.split("/")
        if file:
            directories, stem = _list_distinct_directories(file, self._directory), get_stem(file)
        parents, has_own_directory = _make_key(directories), "/" in case.name
        by_name = {match for key in _list_stem_keys(stem) for match in self._by_name.find_files(parents + key)}
        if not by_name and _make_key([stem]):
            by_name = self._series_by_ancestor.find_files(parents + _make_key([stem]))
        by_directory = self._by_name.find_files(parents)
        if by_directory or has_own_directory:  # Otherwise the directory contains a cohort, not a patient.
            by_directory |= self._by_directory.find_files(parents)
        own_depths = range(1, len(parents))[-case.name.count("/") :] if has_own_directory else ()
        by_ancestor = [self._by_name.find_files(parents[:depth]) for depth in reversed(own_depths)]
        is_sole = len(by_name.union(by_directory, *by_ancestor)) == 1  # Then reading it validates it.
        compatible = (match for match in by_directory if not _have_conflicting_numbers(stem, self._stems[match]))
        tiers = (sorted(tier if is_sole else filter(is_kind, tier)) for tier in (by_name, compatible, *by_ancestor))
        return next(filter(None, tiers), [])


def _get_case_file(case: CaseSource) -> Path | None:
    return Path(case.source) if case.source and isinstance(case.source, str | os.PathLike) else None


def _list_distinct_directories(file: Path, other: Path) -> list[str]:
    """Return the directories of `file` below its common ancestor with the directory `other`."""
    parts, other_parts = (Path(os.path.abspath(path)).parts for path in (file.parent, other))  # noqa: PTH100
    shared = takewhile(lambda pair: pair[0] == pair[1], zip(parts, other_parts, strict=False))
    return list(parts[len(list(shared)) :])


def _list_files(directory: Path, depth: int = _MAX_DEPTH) -> Iterator[Path]:
    for entry in list_directory(directory):
        if not entry.is_dir():
            yield entry
        elif depth and not directory.resolve().is_relative_to(entry.resolve()):  # Symbolic links can form a cycle.
            yield from _list_files(entry, depth - 1)


def _make_key(components: Iterable[str]) -> _Key:
    tokens = (re.findall(r"\d+|[^\W\d_]+", normalise_name(component)) for component in components)
    return tuple(filter(None, (tuple(word for word in words if not _ROLE_WORD.fullmatch(word)) for words in tokens)))


def _list_stem_keys(stem: str) -> set[_Key]:
    return {_make_key([stem]), _make_key([stem.removesuffix(_FIRST_CHANNEL_SUFFIX)])}


def _list_key_suffixes(key: _Key) -> list[tuple[str, ...]]:
    """Return the suffixes of `key`, longest first. They are flattened, so that `p1/post` equals `p1_post`."""
    return [tuple(chain(*key[start:])) for start in range(len(key))] or [()]


def _have_conflicting_numbers(first: str, second: str) -> bool:
    """Return whether each of two names has a number that the other lacks, as `liver_2` and `ct_1` do."""
    numbers, other_numbers = (set(map(int, re.findall(r"\d+", name))) - {0} for name in (first, second))
    return bool(numbers - other_numbers and other_numbers - numbers)
