"""The results of refining and of completing a segment."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import SimpleITK as sitk

from ..arrays import Array
from ..fitting.evidence.intensity import ImageRoi
from ..fitting.loop import Fit
from ..geometry.grid import Grid, Region
from ..geometry.surface import Surface
from ..io.atomic import FilePath
from ..io.images.segment import Segment
from ..io.images.segment_metadata import describe_metadata_loss
from ..io.outputs import check_distinct
from ..networks.ct_locator import LocatedOrgan
from ..validation.diagnosis import InputDefect
from .input_cache import InputCache
from .location import describe_location

type CorrectionKind = Literal["add", "remove"]


def compute_volume_ml(region: Region, grid: Grid) -> float:
    """Return the volume of `region` on `grid` in millilitres, or in 2D its area in mm² / 1,000."""
    return region.voxel_count * grid.voxel_size / 1000


@dataclass(frozen=True, eq=False)
class Correction:
    """One `region` of the input's grid to add or remove, with a `confidence` from 0 to 1.

    An addition to a cropped mask can reach beyond that grid, to indices below 0 or above its shape.
    `centre` is an LPS point inside it, and `place` describes that point in words. `supported` tells whether the scan
    agrees, and is None if the scan is absent or inconclusive. Only `applied` corrections are in the result's mask.
    `likely` ones are those that `accept="likely"` applies. `artefact` names a defect that no anatomy has, or is empty.
    A `locked` one can never be applied: a removal under another of the organ's labels than the first, or an addition
    under a label that is not the organ's, mostly the value `occupant`.
    """

    kind: CorrectionKind | Literal["move"]
    region: Region
    volume_ml: float
    centre: Array
    place: str
    confidence: float
    supported: bool | None
    applied: bool
    likely: bool = True
    artefact: str = ""
    locked: bool = False
    occupant: int | None = None

    @classmethod
    def from_region(
        cls,
        kind: CorrectionKind | Literal["move"],
        region: Region,
        grid: Grid,
        organ: Surface,
        confidence: float,
        supported: bool | None,
        **fields: Any,
    ) -> Self:
        """Return an applied correction of `region` on `grid`, located relative to the fitted surface `organ`."""
        centre, volume_ml = grid.crop(region.box).to_world(region.median_index), compute_volume_ml(region, grid)
        return cls(
            kind,
            region,
            volume_ml,
            centre,
            describe_location(centre, organ.points),
            confidence,
            supported,
            True,
            **fields,
        )


@dataclass(frozen=True, eq=False)
class CorrectionSet:
    """The fitted `surface`, the `corrections` in descending order of volume, and `notes` for the user."""

    surface: Surface
    corrections: tuple[Correction, ...]
    notes: tuple[str, ...]
    volume_before_ml: float

    @property
    def changed(self) -> bool:
        """Whether any correction is applied."""
        return any(correction.applied for correction in self.corrections)

    @property
    def volume_after_ml(self) -> float:
        """The organ's volume with the applied corrections."""
        changes = (c.volume_ml if c.kind == "add" else -c.volume_ml for c in self.corrections if c.applied)
        return self.volume_before_ml + sum(changes)

    def applying(self, chosen: Iterable[Correction]) -> Self:
        """Return a copy in which exactly the `chosen` members of `corrections` are applied, except locked ones."""
        selected = {correction for correction in chosen if not correction.locked}
        return replace(self, corrections=tuple(replace(c, applied=c in selected) for c in self.corrections))

    def list_regions(self, kind: str, *, applied: bool = True) -> list[Region]:
        """Return the regions of the corrections of `kind` whose state equals `applied`."""
        return [c.region for c in self.corrections if (c.kind, c.applied) == (kind, applied)]


@dataclass(frozen=True, eq=False)
class WarmStart:
    """What the next call can reuse: the `fit`, the resampled scan `roi` or `located` organ, and a `cache`."""

    fit: Fit
    roi: ImageRoi | None = None
    located: LocatedOrgan | None = None
    cache: InputCache = field(default_factory=InputCache)


def select_cache(start: WarmStart | None, segment: Segment) -> InputCache:
    """Return the cache of `start` if it is of the mask of `segment`, and otherwise an empty one."""
    return (start.cache if start else InputCache()).select_mask(segment.organ, segment.grid)


@dataclass(frozen=True, eq=False)
class Result(CorrectionSet):
    """The fitted `surface`, `corrections` and `notes` for the input `segment`, and the corrected `mask`.

    `suspected_defect` is a defect of the whole input that was too uncertain for a refusal.
    `start` speeds up the next call on the same organ and scan. If `is_paired`, the input held both organs of a pair:
    `surface` then has the points of the right one followed by the left, and each correction's `place` names its side.
    `field_of_view` is the larger grid on which a cropped input was refined, or None.
    """

    segment: Segment
    start: WarmStart
    input_files: tuple[Path, ...] = field(default=(), kw_only=True)
    suspected_defect: InputDefect | None = field(default=None, kw_only=True)
    is_paired: bool = field(default=False, kw_only=True)
    field_of_view: Grid | None = field(default=None, kw_only=True)

    @cached_property
    def mask(self) -> sitk.Image:
        """The input with the applied corrections, and every other label kept. Its grid grows only for an addition."""
        return self.segment.apply_edits(self.list_regions("add"), self.list_regions("remove"))

    def save(self, path: FilePath) -> None:
        """Write the mask to `path` atomically, keeping the input file's header and segment metadata.

        An existing file is replaced only if it is a label map, and not one of the `input_files`.
        """
        check_distinct([path], self.input_files)
        self.segment.save_image(self.mask, path)
        if note := describe_metadata_loss(self.segment.source.image, path):
            logging.getLogger(__name__).warning("%s: %s", path, note)


@dataclass(frozen=True, eq=False)
class Slice:
    """Slice number `index` along the image's own `axis`, where 0 is i, 1 is j and 2 is k.

    `view` is axial, coronal or sagittal, whichever is nearest. `centre` is an LPS point on it, inside the organ.
    """

    axis: int
    index: int
    view: str
    centre: Array

    def __str__(self) -> str:
        return f"{self.view} slice {self.index}"


@dataclass(frozen=True, eq=False)
class Completion(Result):
    """A completed organ, with a 90% `interval_ml` for its volume and an `uncertainty` (N,) in mm per surface point.

    `painted` slices were kept exactly. `partial` ones looked unfinished, so their paint was kept and added to.
    `next_slice` is the one whose painting would reduce the uncertainty most, or None if no slice is left.
    """

    interval_ml: tuple[float, float]
    uncertainty: Array
    painted: tuple[Slice, ...]
    partial: tuple[Slice, ...]
    next_slice: Slice | None
