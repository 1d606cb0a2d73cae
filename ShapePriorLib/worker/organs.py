"""Refining several segments at once, as one proposal."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from ..errors import ShapePriorError
from ..geometry.grid import Grid, Region, Volume
from ..geometry.surface import concatenate_surfaces
from ..multi_organ.organ_set import load_organs
from ..results.result import Correction, Result
from .proposal import Proposal, reword_notes


class OrganInput(NamedTuple):
    """The segment `name`, its bundled `model`, and its `labels`: its own, and then those of its parts."""

    name: str
    model: str
    labels: list[int]


@dataclass(frozen=True, eq=False, kw_only=True)
class Transfer(Correction):
    """A correction from the organ at index `source` to that at `target`. None is the background."""

    source: int | None
    target: int | None


@dataclass(frozen=True, eq=False, kw_only=True)
class MultiOrganProposal(Proposal):
    """Transfers between the organs called `names`. `surface` and the inherited volumes are those of all together."""

    corrections: tuple[Transfer, ...]
    names: tuple[str, ...]
    organ_volumes_ml: tuple[float, ...]

    def compute_volume_after_ml(self, index: int) -> float:
        """Return the volume of the organ `index` with the applied corrections."""
        changes = (c.volume_ml * ((c.target == index) - (c.source == index)) for c in self.corrections if c.applied)
        return self.organ_volumes_ml[index] + sum(changes)


def propose_organ_refinement(
    organs: list[OrganInput], regions: list[Region], grid: Grid, scan: Volume | None, **options: Any
) -> MultiOrganProposal:
    """Return the proposal of `OrganSet.refine` with `options`. `regions` on `grid` have the labels 1, 2 and so on."""
    labels = np.zeros(grid.shape, np.min_scalar_type(len(regions)))
    for value, region in enumerate(regions, 1):
        labels[region.box][region.voxels] = value
    organ_set = load_organs([(organ.model, organ.labels) for organ in organs])
    result = organ_set.refine(Volume(labels, grid).to_image(), scan, **options)
    indices = [outcome.set_index for outcome in result.organs]  # One segment may hold both kidneys.
    transfers = [_create_transfer(move, indices[move.source], indices[move.target]) for move in result.moves]
    notes, volumes_ml = [], [0.0] * len(organs)
    for index, outcome in zip(indices, result.organs, strict=True):
        ends = {"add": (None, index), "remove": (index, None)}
        transfers += [_create_transfer(correction, *ends[correction.kind]) for correction in outcome.corrections]
        reason = "the segment is empty" if outcome.status == "absent" else outcome.reason
        notes += [
            f"{organs[index].name}: {note}"
            for note in (reword_notes(outcome.result) if isinstance(outcome.result, Result) else [reason])
        ]
        volumes_ml[index] += outcome.volume_before_ml
    if not (surfaces := [outcome.result.surface for outcome in result.organs if outcome.result]):
        raise ShapePriorError("; ".join(notes))
    return MultiOrganProposal(
        surface=concatenate_surfaces(surfaces),
        corrections=tuple(sorted(transfers, key=lambda transfer: -transfer.volume_ml)),
        notes=tuple(notes),
        volume_before_ml=sum(volumes_ml),
        grid=grid,
        is_restricted=options.get("allow", "both") != "both",
        names=tuple(organ.name for organ in organs),
        organ_volumes_ml=tuple(volumes_ml),
    )


def _create_transfer(correction: Correction, source: int | None, target: int | None) -> Transfer:
    values = {field.name: getattr(correction, field.name) for field in fields(Correction)}
    return Transfer(**values, source=source, target=target)
