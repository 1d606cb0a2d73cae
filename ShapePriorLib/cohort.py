"""A cohort: the corresponding points of every case. It contains case names, so it is as private as the label maps."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from .arrays import Array
from .geometry.reflection import reflect_surface
from .geometry.sides import Side
from .geometry.surface import Surface
from .io.archive.consistency import check_surface
from .io.archive.storage import load_archive, save_archive
from .io.atomic import FilePath
from .io.limits import MAX_CASES

MIRRORED_NOTE = "mirrored from left to right"
"""The note that marks a case as deliberately mirrored."""


@dataclass(frozen=True)
class Case:
    """An accepted input. `size` is its volume in mm³ (area in mm² in 2D), and `quality` is its surface's Dice.

    `notes` describe what grooming and screening found, and `digest` identifies the same mask under another name.
    `patient` is the identifier that the user gave for its patient, if any. `nominal_pixel_width` is its `Grid`'s.
    """

    name: str
    size: float
    quality: float | None = None
    notes: tuple[str, ...] = ()
    digest: str = ""
    patient: str = ""
    nominal_pixel_width: float | None = None

    @property
    def mirrored(self) -> bool:
        return MIRRORED_NOTE in self.notes


@dataclass(frozen=True)
class Failure:
    """The `name` of an input that was excluded, and the `reason`."""

    name: str
    reason: str


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """The LPS `points` (M, N, d) in mm, each case in its patient's space, and the `cells` (K, d) shared by all cases.

    The points of a deliberately mirrored case are stored mirrored. `surface` returns them unmirrored. `labels`
    are the values or names that selected the organ, if any did. In a cohort of a paired organ, `side` is that of
    the unmirrored cases.
    """

    ARCHIVE_KIND = "cohort"

    points: Array
    cells: Array
    cases: tuple[Case, ...]
    failures: tuple[Failure, ...] = ()
    correspondence: Literal["template", "gmds"] = "template"
    labels: tuple[str, ...] = ()
    side: Side | None = None

    def __repr__(self) -> str:
        case_count, point_count, dimension = self.points.shape
        return f"<Cohort of {case_count} cases, {point_count} points in {dimension}D; {len(self.failures)} left out>"

    @property
    def names(self) -> list[str]:
        return [case.name for case in self.cases]

    @property
    def nominal_pixel_width(self) -> float | None:
        """The millimetres that a pixel counts as, if no case has a real spacing and all agree, and otherwise None."""
        widths = {case.nominal_pixel_width for case in self.cases}
        return widths.pop() if len(widths) == 1 else None

    def surface(self, index: int) -> Surface:
        """Return the surface of the case at `index`, in its patient's space."""
        surface = Surface(self.points[index], self.cells)
        return reflect_surface(surface) if self.cases[index].mirrored else surface

    def without(self, reasons: Mapping[str, str]) -> Cohort:
        """Return the cohort with the cases in `reasons`, a mapping from case name to reason, moved to its failures."""
        kept = [index for index, name in enumerate(self.names) if name not in reasons]
        failures = (*self.failures, *(Failure(name, reasons[name]) for name in self.names if name in reasons))
        return replace(self, points=self.points[kept], cases=tuple(self.cases[i] for i in kept), failures=failures)

    def save(self, path: FilePath) -> None:
        """Write the cohort to the file `path`, atomically."""
        save_archive(self, path)


def check_cohort(cohort: Cohort) -> None:
    """Raise ValueError if the arrays of `cohort` are inconsistent. An index out of range would crash VTK."""
    case_count, shape = len(cohort.cases), cohort.points.shape
    if not 0 < case_count <= MAX_CASES:
        raise ValueError(f"the case count must be from 1 to {MAX_CASES}; got {case_count}")
    if len(shape) != 3 or shape[0] != case_count:
        raise ValueError(f"points must have shape ({case_count}, N, d); got {shape}")
    check_surface(cohort.points[0], cohort.cells)


def load_cohort(path: FilePath) -> Cohort:
    """Return the cohort in the file `path`."""
    return load_archive(Cohort, path, check_cohort)
