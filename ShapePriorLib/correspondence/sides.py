"""Cohorts of a paired organ whose label maps hold both sides under one label."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from ..cohort import Cohort
from ..errors import ShapePriorError
from ..geometry.alignment import align_shapes
from ..geometry.reflection import reflect_grid
from ..geometry.sides import Side, SideClassifier, are_joined
from ..geometry.surface import Surface
from ..io.cases.discovery import CaseSource
from ..io.cases.labels import Labels
from ..io.cases.mirroring import OTHER_SIDE_SUFFIX
from ..io.images.segment import Segment
from ..parallel import map_cases
from .grooming import GroomedMask

MIN_FAILED_FRACTION, PROBE_COUNT = 1 / 3, 7  # With fewer failures, the labels with two bodies are mistakes.
ABSENT_SIDE_ERROR = "the patient has no organ on this side"


@dataclass(frozen=True, eq=False)
class Pairing:
    """How to split each label map into the case of the cohort's own `side`, and a mirrored case of the other."""

    classifier: SideClassifier
    side: Side

    @classmethod
    def from_cohort(cls, cohort: Cohort) -> Self | None:
        """Return the pairing for new cases of `cohort`, or None if its organ is not paired."""
        if cohort.side is None:
            return None
        mean = Surface(align_shapes(cohort.points).mean(axis=0), cohort.cells)
        return cls(SideClassifier.from_surface(mean, cohort.side), cohort.side)

    def read_side(self, case: CaseSource, label: Labels | None) -> Segment:
        """Read the organ `label` of `case` on the own side, or on the other, reflected, if the case is mirrored."""
        segment = case.read_segment(label)
        parts = self.classifier.split_region(segment.organ, segment.grid)
        if len(parts) == 2 and are_joined(*parts.values()):
            raise ShapePriorError("its two sides are joined, as in a horseshoe kidney")
        for side, organ in parts.items():
            if (side != self.side) == case.mirrored:
                return replace(segment, organ=organ, grid=reflect_grid(segment.grid) if case.mirrored else segment.grid)
        raise ShapePriorError(ABSENT_SIDE_ERROR)


def list_both_sides(cases: Sequence[CaseSource]) -> list[CaseSource]:
    """Return each of `cases`, followed by the mirrored case of its other side."""
    return [side for case in cases for side in (case, case._replace(name=case.name + OTHER_SIDE_SUFFIX, mirrored=True))]


def detect_pairing(
    failed: Sequence[CaseSource], case_count: int, label: Labels | None, executor: Executor | None
) -> Pairing | None:
    """Return a pairing if many of `case_count` cases `failed`, mostly because `label` holds two bodies side by side."""
    if len(failed) <= MIN_FAILED_FRACTION * case_count:
        return None
    probes = failed[:: -(-len(failed) // PROBE_COUNT)]
    outcomes = map_cases(partial(_probe_case, label), probes, stage="Reading", executor=executor, max_thread_count=1)
    covariances = [outcome.covariance for outcome in outcomes if isinstance(outcome, SideClassifier)]
    if 2 * len(covariances) <= len(probes) or len({len(covariance) for covariance in covariances}) > 1:
        return None
    return Pairing(SideClassifier(np.median(covariances, axis=0)), "right")


def find_own_side(groomed: Mapping[str, GroomedMask]) -> Side | None:
    """Return the side of the unmirrored cases, or None unless most patients with both sides lie on it."""
    pairs = [(mask, groomed[key]) for name, mask in groomed.items() if (key := name + OTHER_SIDE_SUFFIX) in groomed]
    # The other side's x is negated, so the sum is the offset between the two.
    offsets = [sum(mask.boundary.points[:, 0].mean() for mask in pair) / pair[0].radius for pair in pairs]
    if not offsets or abs(offset := np.median(offsets)) < 1:
        return None
    return "right" if offset < 0 else "left"


def _probe_case(label: Labels | None, case: CaseSource) -> SideClassifier | None:
    segment = case.read_segment(label)
    return SideClassifier.from_pair(segment.organ, segment.grid)
