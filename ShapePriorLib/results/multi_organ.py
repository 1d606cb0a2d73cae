"""The result of refining, completing or segmenting several organs of one label map."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import SimpleITK as sitk

from ..errors import MissingLabelError, ShapePriorError
from ..fitting.refusal import RefusalError
from ..io.atomic import FilePath
from ..io.images.segment import Segment
from ..io.images.segment_metadata import describe_metadata_loss
from ..io.images.voxels import copy_image
from ..io.outputs import check_distinct
from .result import Correction, Result, compute_volume_ml
from .segmentation import Segmentation


@dataclass(frozen=True, eq=False, kw_only=True)
class Move(Correction):
    """A correction of the kind "move": its `region` has the label of the organ `source`, but is part of `target`.

    Both are indices into `MultiOrganResult.organs`, and have titles for messages.
    """

    source: int
    target: int
    source_title: str
    target_title: str


@dataclass(frozen=True, eq=False)
class OrganResult:
    """The outcome for the organ `name`, whose label values are `label`, such as "1+2".

    `segment` is the organ in the input, or None if it is absent. `result` is what its model returned for it alone, or
    None unless `status` is "ok", in which case there is no `reason`. `corrections` are the result's, less the voxels
    that went to other organs. `gained` and `lost` are the moves to it and from it. `defect_kind` is a refusal's
    kind, and `set_index` the organ's position in its `OrganSet`, where both sides may share one.
    """

    name: str
    label: str
    segment: Segment | None = None
    result: Result | Segmentation | None = None
    corrections: tuple[Correction, ...] = ()
    gained: tuple[Move, ...] = ()
    lost: tuple[Move, ...] = ()
    status: Literal["ok", "absent", "refused", "failed"] = "ok"
    reason: str = ""
    defect_kind: str = ""
    set_index: int = 0

    @classmethod
    def from_result(cls, result: Result | Segmentation) -> Self:
        """Return the outcome for the only organ that was asked for. A segmentation adds it to a blank label map."""
        if isinstance(result, Segmentation):
            addition = Correction.from_region("add", result.organ, result.grid, result.surface, 1.0, True)
            return cls(result.organ_name, "1", None, result, (addition,))
        return cls(result.segment.organ_name, result.segment.label_text, result.segment, result, result.corrections)

    def with_result(self, segment: Segment, process: Callable[[Segment], Result]) -> Self:
        """Return a copy with `segment` and the result of `process(segment)`, or with the error that this raises."""
        try:
            result = process(segment)
        except ShapePriorError as error:
            return replace(self, segment=segment).with_error(error, segment.name)
        return replace(self, segment=segment, result=result, corrections=result.corrections)

    def with_error(self, error: ShapePriorError, file_name: str) -> Self:
        """Return a copy without a result, whose reason is the message of `error` less the leading `file_name`."""
        organ = replace(self, result=None, corrections=(), reason=str(error).removeprefix(f"{file_name}: "))
        if isinstance(error, RefusalError):
            return replace(organ, status="refused", reason=error.reason, defect_kind=error.kind)
        return replace(organ, status="absent" if isinstance(error, MissingLabelError) else "failed")

    @property
    def title(self) -> str:
        """The name with the label, which tells two kidneys apart."""
        return f"{self.name} (label {self.label})" if self.label else self.name

    @property
    def volume_before_ml(self) -> float:
        """The organ's volume in the input."""
        return compute_volume_ml(self.segment.organ, self.segment.grid) if self.segment else 0.0

    @property
    def volume_after_ml(self) -> float:
        """The organ's volume with the applied corrections and moves."""
        added, removed = (sum(c.volume_ml for c in self.list_applied(kind)) for kind in ("add", "remove"))
        return self.volume_before_ml + added - removed

    @property
    def interval_ml(self) -> tuple[float, float] | None:
        """The 90% interval of a completion or a segmentation, shifted by the volume that went to other organs."""
        if not self.result or not (interval := getattr(self.result, "interval_ml", None)):
            return None
        shift = self.volume_after_ml - OrganResult.from_result(self.result).volume_after_ml
        return max(interval[0] + shift, 0), interval[1] + shift

    def list_changes(self, kind: Literal["add", "remove"]) -> list[Correction]:
        """Return the corrections and moves that add to the organ, or that remove from it."""
        return [*(c for c in self.corrections if c.kind == kind), *(self.gained if kind == "add" else self.lost)]

    def list_applied(self, kind: Literal["add", "remove"]) -> list[Correction]:
        """Return those of `list_changes(kind)` that are applied."""
        return [correction for correction in self.list_changes(kind) if correction.applied]


@dataclass(frozen=True, eq=False)
class MultiOrganResult:
    """The outcome for each of the `organs` of the input `label_map`, and the corrected `mask`.

    No two corrections or moves give a voxel to different organs, so any subset of them leaves the organs disjoint.
    """

    label_map: Segment
    organs: tuple[OrganResult, ...]
    input_files: tuple[Path, ...] = field(default=(), kw_only=True)

    @property
    def moves(self) -> tuple[Move, ...]:
        """The pieces that have the label of another organ."""
        return tuple(move for organ in self.organs for move in organ.gained)

    @property
    def changed(self) -> bool:
        """Whether any correction or move is applied."""
        return any(organ.list_applied("add") or organ.list_applied("remove") for organ in self.organs)

    @cached_property
    def mask(self) -> sitk.Image:
        """The input with the applied corrections and moves: every other label is kept, as for `Result.mask`."""
        widths = self.label_map.measure_overhang(c.region for organ in self.organs for c in organ.list_applied("add"))
        label_map = self.label_map.pad(widths) if widths.any() else self.label_map
        image = copy_image(label_map.source.image)
        for kind in ("remove", "add"):  # A moved voxel is cleared before it is set.
            for organ in self.organs:
                for correction in organ.list_applied(kind):
                    assert organ.segment
                    region = correction.region.translate(widths[:, 0])
                    replace(label_map, labels=organ.segment.labels).paint_region(image, region, erase=kind == "remove")
        return image

    def applying(self, chosen: Iterable[Correction]) -> Self:
        """Return a copy in which exactly the `chosen` corrections and moves are applied, except locked ones."""
        selected = {correction for correction in chosen if not correction.locked}
        moves = {move: replace(move, applied=move in selected) for move in self.moves}
        organs = (
            replace(
                organ,
                corrections=tuple(replace(c, applied=c in selected) for c in organ.corrections),
                gained=tuple(moves[move] for move in organ.gained),
                lost=tuple(moves[move] for move in organ.lost),
            )
            for organ in self.organs
        )
        return replace(self, organs=tuple(organs))

    def save(self, path: FilePath) -> None:
        """Write the mask to `path` as `Result.save` does."""
        check_distinct([path], self.input_files)
        self.write_mask(path)
        if note := describe_metadata_loss(self.label_map.source.image, path):
            logging.getLogger(__name__).warning("%s: %s", path, note)

    def write_mask(self, path: FilePath) -> None:
        """Write the mask to `path`, without the check and the note of `save`, for which a batch has its own."""
        segments = [organ.segment for organ in self.organs if organ.segment and organ.result]
        is_automatic = any(isinstance(organ.result, Segmentation) for organ in self.organs)
        self.label_map.save_image(self.mask, path, segments, automatic=is_automatic)
