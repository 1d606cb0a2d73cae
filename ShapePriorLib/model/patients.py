"""Grouping a cohort's cases by patient, so that repeat scans do not count as independent evidence."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..arrays import Array
from ..cohort import Cohort
from ..errors import ShapePriorError, format_list
from ..io.cases.mirroring import OTHER_SIDE_SUFFIX
from .repeats import find_repeat_pairs

REPEAT_NOTE_PREFIX = "probably a repeat scan of "
MIN_ORGAN_COUNT = 3  # With one held out, two must remain to give a mode.
_logger = logging.getLogger(__name__)

type Patients = Sequence[object] | Array | Mapping[str, object]
"""An identifier of each case's patient, in the cases' order or by case name. None means unknown."""


@dataclass(frozen=True, eq=False)
class PatientGroups:
    """For each case (M,), an index from 0 of its patient, and of its organ, since a patient may have two sides.

    In a cohort of one or two organs, each case counts as an organ: what varies there is the scan, as over a breath.
    `repeats` maps the name of each case that was grouped by shape alone to the name of its patient's first case.
    """

    patient_ids: Array
    organ_ids: Array
    repeats: dict[str, str]

    @property
    def weights(self) -> Array:
        """The weight (M,) of each case. The scans of one organ sum to 1."""
        return 1 / np.bincount(self.organ_ids)[self.organ_ids]

    @property
    def first_of_patients(self) -> Array:
        """The ascending indices of each patient's first case."""
        return np.sort(np.unique(self.patient_ids, return_index=True)[1])

    @property
    def first_of_organs(self) -> Array:
        """The ascending indices of each organ's first case."""
        return np.sort(np.unique(self.organ_ids, return_index=True)[1])

    def log_repeats(self) -> None:
        """Log a warning for each of `repeats`."""
        for name, first_name in self.repeats.items():
            _logger.warning("%s: %s", name, describe_repeat(first_name))


def group_by_patient(cohort: Cohort, patients: Patients | None = None) -> PatientGroups:
    """Group the cases of `cohort` by `patients`, else by the patients that it stores, else by the similarity of shapes.

    Two cases whose patients are both known are never grouped by shape.
    """
    cohort = assign_patients(cohort, patients)
    stated_ids, is_known = index_stated_patients(cohort), np.array([bool(case.patient) for case in cohort.cases])
    pairs = np.zeros((0, 2), int) if is_known.all() else find_repeat_pairs(cohort.points, cohort.cells)
    rows, columns = stated_ids[pairs[~is_known[pairs].all(axis=1)]].T
    links = sparse.coo_array((np.ones(len(rows)), (rows, columns)), shape=(len(stated_ids),) * 2)
    components = connected_components(links.tocsr(), directed=False)[1][stated_ids]
    _, first_cases, patient_ids = np.unique(components, return_index=True, return_inverse=True)
    organ_ids = np.unique(2 * patient_ids + [case.mirrored for case in cohort.cases], return_inverse=True)[1]
    if organ_ids.max() + 1 < MIN_ORGAN_COUNT:
        organ_ids = np.arange(len(organ_ids))
    names, firsts = cohort.names, first_cases[patient_ids]
    repeats = {names[index]: names[firsts[index]] for index in np.flatnonzero(stated_ids != stated_ids[firsts])}
    return PatientGroups(patient_ids, organ_ids, repeats)


def assign_patients(cohort: Cohort, patients: Patients | None) -> Cohort:
    """Return `cohort` with `patients` stored in its cases. A case whose entry is unknown keeps what it stores."""
    entries = zip(cohort.cases, list_patients(cohort.names, patients), strict=True)
    return replace(cohort, cases=tuple(replace(case, patient=entry or case.patient) for case, entry in entries))


def index_stated_patients(cohort: Cohort) -> Array:
    """Return a patient index (M,) from 0 for each case of `cohort`, by its stored patient, or else by its name."""
    keys = [
        f"patient {case.patient}" if case.patient else f"case {case.name.removesuffix(OTHER_SIDE_SUFFIX)}"
        for case in cohort.cases
    ]
    return np.unique(keys, return_inverse=True)[1]


def list_patients(names: Sequence[str], patients: Patients | None) -> list[str]:
    """Return the identifier in `patients` for each of the case `names`, or "" where it is missing, None or NaN."""
    entries: Any = [None] * len(names) if patients is None else patients
    if isinstance(patients, Mapping):
        entries = [patients.get(name, patients.get(name.removesuffix(OTHER_SIDE_SUFFIX))) for name in names]
        if patients and not any(name in patients for name in names):
            raise ShapePriorError(f"no key of patients is a case's name; the cases are {format_list(names, 3)}")
    if np.ndim(entries) != 1 or len(entries) != len(names):
        raise ShapePriorError(f"patients must be a list with one entry for each of the {len(names)} cases")
    return ["" if entry is None or entry != entry else str(entry) for entry in entries]


def annotate_repeats(cohort: Cohort, groups: PatientGroups) -> Cohort:
    """Return `cohort` with a note on each probable repeat in `groups`, and without the notes of an earlier grouping."""
    cases = []
    for case in cohort.cases:
        notes = [note for note in case.notes if not note.startswith(REPEAT_NOTE_PREFIX)]
        if case.name in groups.repeats:
            notes.append(describe_repeat(groups.repeats[case.name]))
        cases.append(replace(case, notes=tuple(notes)))
    return replace(cohort, cases=tuple(cases))


def describe_repeat(first_name: str) -> str:
    """Return the note for a case whose shape matches the case `first_name`."""
    return f"{REPEAT_NOTE_PREFIX}{first_name}, so they count as one patient"
