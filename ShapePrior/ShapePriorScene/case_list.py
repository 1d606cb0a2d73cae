"""The panel's list of cases, with the status of each."""

from dataclasses import dataclass, field
from pathlib import Path

import slicer

from ShapePriorLib.cohort import Cohort
from ShapePriorLib.geometry.masks import format_size
from ShapePriorLib.io.cases.discovery import CaseSource, make_case_names
from ShapePriorLib.io.cases.mirroring import OTHER_SIDE_SUFFIX

from .cases import make_unique_name, remove_failures
from .i18n import _
from .settings import read_settings

type Source = Path | slicer.vtkMRMLNode


@dataclass(frozen=True)
class CaseRow:
    """One row of the case table. `quality` is the Dice of the matched surface with the mask."""

    name: str
    included: bool
    status: str
    size: str = ""
    quality: float | None = None


@dataclass
class CaseList:
    """The cases' sources and their cohort. It contains patient names and paths, so it is never stored in the scene.

    `cohort` may contain cases without a source, such as after opening a file, and may lack cases that have one.
    """

    scan_directory: str = ""
    landmarks: str = ""  # A directory of landmark files, or "auto".
    patient_table: str = ""
    cohort: Cohort | None = None
    _sources: dict[str, Source] = field(default_factory=dict)
    _excluded: set[str] = field(default_factory=set)
    _mirrored: set[str] = field(default_factory=set)

    def add_sources(self, sources: list[Source]) -> None:
        """Add `sources`, which are files or nodes, and give each case a unique name.

        Files from another directory lengthen the existing names, unless there is a cohort: it identifies cases by name.
        """
        previous_names = {source: name for name, source in self._get_existing_sources().items()}
        all_sources = list(dict.fromkeys([*previous_names, *sources]))
        paths = [source for source in all_sources if isinstance(source, Path)]
        titles = dict(zip(paths, make_case_names(paths), strict=True))
        used_names = {row.name for row in self.get_rows()} if self.cohort else set()
        self._sources, renamed = {}, {}
        for source in all_sources:
            name = make_unique_name(titles[source] if isinstance(source, Path) else source.GetName(), used_names)
            name = previous_names.get(source, name) if self.cohort else name
            self._sources[name], renamed[previous_names.get(source)] = source, name
            used_names.add(name)
        if not self.cohort:
            self._excluded, self._mirrored = (
                {new for old, new in renamed.items() if old in names} for names in (self._excluded, self._mirrored)
            )

    def set_cohort(self, cohort: Cohort | None) -> None:
        """List `cohort`. If it contains a case that is not listed, it replaces the whole list."""
        if cohort and not set(cohort.names) <= {row.name for row in self.get_rows()}:
            self._sources, self._excluded, self._mirrored = {}, set(), set()
        for case in cohort.cases if cohort else ():
            _set_membership(self._mirrored, case.name, case.mirrored)
        self.cohort = cohort

    def record_failures(self, training_cohort: Cohort) -> None:
        """Mark the included cases that screening removed from `training_cohort` as failed.

        Excluded cases keep their points, so that they can be included again.
        """
        reasons = {
            failure.name: failure.reason for failure in training_cohort.failures if failure.name not in self._excluded
        }
        self.cohort = self.cohort.without(reasons) if self.cohort else None

    def set_included(self, name: str, included: bool) -> None:
        """Include the case called `name` in builds and checks, or exclude it."""
        _set_membership(self._excluded, name, not included)

    def can_mirror(self, name: str) -> bool:
        """Return whether the case called `name` has a file or a node."""
        return name in self._get_existing_sources()

    def toggle_mirrored(self, name: str) -> None:
        """Toggle left-right mirroring of the case called `name`, and discard its matched points."""
        self._mirrored ^= {name}
        remaining = self.cohort and remove_failures(self.cohort.without({name: ""}), {name})
        self.cohort = remaining if remaining and remaining.cases else None

    def get_included_cases(self) -> list[CaseSource]:
        """Return the included cases that have a file or a node."""
        return [case for case in self._get_cases() if case.name not in self._excluded]

    def get_unmatched_cases(self) -> list[CaseSource]:
        """Return the included cases that are not in the cohort."""
        matched = set(self.cohort.names if self.cohort else ())
        return [case for case in self.get_included_cases() if case.name not in matched]

    def get_names_without_source(self) -> set[str]:
        """Return the names of included cases that exist only in the cohort, which a new build would lose."""
        return (
            set(self.cohort.names if self.cohort else ()) - self._excluded - {case.name for case in self._get_cases()}
        )

    def get_excluded_names(self) -> list[str]:
        """Return the names of the excluded cases, sorted."""
        return sorted(self._excluded)

    def get_rows(self) -> list[CaseRow]:
        """Return failed cases, then unread cases, then matched cases in ascending order of quality."""
        failed, matched, excluded = [], [], self._excluded
        if cohort := self.cohort:
            failed = [
                CaseRow(failure.name, failure.name not in excluded, failure.reason) for failure in cohort.failures
            ]
            for case in sorted(cohort.cases, key=lambda case: case.quality or 0):
                status = "; ".join(case.notes) or _("Good")
                size = format_size(case.size, cohort.cells.shape[1], case.nominal_pixel_width)
                matched.append(CaseRow(case.name, case.name not in excluded, status, size, case.quality))
        processed_names = {row.name for row in (*failed, *matched)}
        pending_statuses = (_("Not read yet"), _("To be mirrored"))
        pending = [
            CaseRow(
                case.name,
                case.name not in excluded,
                _("Left out") if case.name in excluded else pending_statuses[case.mirrored],
            )
            for case in self._get_cases()
            if case.name not in processed_names
        ]
        return [*failed, *pending, *matched]

    def _get_existing_sources(self) -> dict[str, Source]:
        return {name: source for name, source in self._sources.items() if isinstance(source, Path) or source.GetScene()}

    def _get_cases(self) -> list[CaseSource]:
        cases = [
            CaseSource(name, source, None, name in self._mirrored)
            for name, source in self._get_existing_sources().items()
        ]
        other_side = read_settings().other_side.strip()
        return cases + [
            CaseSource(case.name + OTHER_SIDE_SUFFIX, case.source, other_side, True) for case in cases if other_side
        ]


def _set_membership(names: set[str], name: str, is_member: bool) -> None:
    (names.add if is_member else names.discard)(name)
