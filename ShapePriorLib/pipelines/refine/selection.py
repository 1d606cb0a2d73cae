"""Deciding which proposed edits are listed and which are applied. Every route ends here."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from ...errors import ShapePriorError
from ...geometry.grid import Region, merge_regions
from ...io.images.segment import Segment
from ...results.result import Correction
from .proposal import Edit, Proposal

type AcceptedKinds = Literal["safe", "likely"]
type AllowedKinds = Literal["both", "add", "remove"]

MIN_LISTED_CONFIDENCE = 0.05
MIN_OCCUPIED_FRACTION = 0.03  # Of the organ's volume. A smaller addition under other labels is within the fit's error.
SPECK_FRACTION = 0.001  # Of the organ's volume. Smaller edits are merged.


@dataclass(frozen=True)
class SelectionPolicy:
    """The options of `Model.refine` that decide which edits are applied."""

    accept: AcceptedKinds = "safe"
    allow: AllowedKinds = "both"
    sensitivity: float = 0.5

    def __post_init__(self) -> None:
        if not 0 <= self.sensitivity <= 1:
            raise ShapePriorError(f"the sensitivity must lie between 0 and 1, not {self.sensitivity}")
        if self.allow not in get_args(AllowedKinds.__value__):
            raise ShapePriorError(f"allow must be both, add or remove, not {self.allow!r}")
        if self.accept not in get_args(AcceptedKinds.__value__):
            raise ShapePriorError(f"accept must be safe or likely, not {self.accept!r}")

    @property
    def min_confidence(self) -> float:
        """The confidence below which an edit is not listed."""
        return min(MIN_LISTED_CONFIDENCE, 1 - self.sensitivity)

    def is_listed(self, edit: Edit) -> bool:
        return self.allow in ("both", edit.kind) and edit.confidence >= self.min_confidence

    def is_likely(self, edit: Edit) -> bool:
        """Return whether `accept="likely"` applies `edit`. It never applies an addition that the scan opposes."""
        return edit.confidence > 1 - self.sensitivity and not (edit.kind == "add" and edit.supported is False)

    def is_accepted(self, edit: Edit) -> bool:
        return self.accept == "likely" or bool(edit.artefact or edit.supported)


def select_corrections(
    segment: Segment, repairs: Sequence[Edit], proposal: Proposal, policy: SelectionPolicy
) -> tuple[Correction, ...]:
    """Return disjoint corrections of `segment`, largest first, from the artefact `repairs` and a route's `proposal`."""
    edits = [edit for edit in proposal.edits if policy.is_listed(edit)]
    likely = [edit for edit in edits if proposal.is_reliable and policy.is_likely(edit)]
    # A repair yields to a likely edit that reverses it: a hole in a leak is not filled.
    repairs = [
        replace(repair, region=repair.region.subtract_regions(e.region for e in likely if e.kind != repair.kind))
        for repair in filter(policy.is_listed, repairs)
    ]
    likely += filter(policy.is_likely, repairs)
    corrections = []
    for edit, region, is_locked in _restrict_regions([*repairs, *edits], segment):
        is_occupied = is_locked and edit.kind == "add"
        is_minor = is_occupied and region.voxel_count < MIN_OCCUPIED_FRACTION * segment.organ.voxel_count
        if is_minor or (is_locked and edit not in likely):
            continue
        correction = Correction.from_region(
            edit.kind, region, segment.grid, proposal.fit.surface, edit.confidence, edit.supported
        )
        if is_occupied:
            indices = np.argwhere(region.voxels) + [side.start for side in region.box]
            correction = replace(correction, occupant=segment.find_occupant(indices))
        is_likely = edit in likely and not is_locked
        is_applied = is_likely and policy.is_accepted(edit)
        corrections.append(
            replace(correction, applied=is_applied, likely=is_likely, artefact=edit.artefact, locked=is_locked)
        )
    return tuple(sorted(_merge_specks(corrections, segment), key=lambda correction: -correction.volume_ml))


def _restrict_regions(edits: Iterable[Edit], segment: Segment) -> Iterator[tuple[Edit, Region, bool]]:
    """Yield each edit with those of its voxels that are in no earlier edit, and whether they are locked in `segment`.

    A removal's voxels under the organ's other labels are locked, and so are an addition's under any other label.
    """
    regions: list[Region] = []
    for edit in edits:
        box, voxels = edit.region.box, edit.region.subtract_regions(regions).voxels
        in_organ = segment.organ.to_array(box)
        editable = segment.find_addable(box) & ~in_organ if edit.kind == "add" else segment.find_removable(box)
        locked = (in_organ == (edit.kind == "remove")) & ~editable
        for part, is_locked in (editable, False), (locked, True):
            if (region := Region.from_mask(voxels & part, box)).voxel_count:
                regions.append(region)
                yield edit, region, is_locked


def _merge_specks(corrections: Iterable[Correction], segment: Segment) -> Iterator[Correction]:
    """Yield `corrections`, with the specks of each kind and state merged into one, located at the largest."""
    groups: dict[object, list[Correction]] = defaultdict(list)
    for c in corrections:
        is_speck = c.region.voxel_count < SPECK_FRACTION * segment.organ.voxel_count
        groups[(c.kind, c.applied, c.likely, c.locked, c.artefact) if is_speck else c].append(c)
    for group in groups.values():
        volumes = [c.volume_ml for c in group]
        yield replace(
            group[np.argmax(volumes)],
            region=merge_regions([c.region for c in group]),
            volume_ml=sum(volumes),
            confidence=float(np.average([c.confidence for c in group], weights=volumes)),
        )
