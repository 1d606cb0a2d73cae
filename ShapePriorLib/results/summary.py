"""The summary of a result whose mask has been written. It has no voxels, so thousands fit in memory."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Self

from ..io.images.segment_metadata import describe_metadata_loss
from .multi_organ import Move, OrganResult
from .result import Completion, Correction, Result
from .segmentation import Segmentation
from .volumes import VolumeRow


@dataclass(frozen=True)
class CorrectionSummary:
    """A `Correction` without its region. A move has the titles of its `source` and `target` organs."""

    kind: str
    volume_ml: float
    place: str
    centre: tuple[float, ...]
    confidence: float
    supported: bool | None
    applied: bool
    likely: bool
    artefact: str
    source: str | None = None
    target: str | None = None

    @classmethod
    def from_correction(cls, correction: Correction) -> Self:
        values: dict[str, Any] = {field.name: getattr(correction, field.name, None) for field in fields(cls)}
        if isinstance(correction, Move):
            values |= {"source": correction.source_title, "target": correction.target_title}
        return replace(cls(**values), centre=tuple(correction.centre.tolist()))


@dataclass(frozen=True)
class ResultSummary:
    """The outcome for one input `file`. If it has an `error`, nothing was written to `output`.

    The other fields are those of a `Result`, a `Completion` or a `Segmentation`, whose `support` is averaged.
    Of several organs, each has a summary, with its title in `organ`. `volumes` is its row for `write_volumes`.
    """

    file: str
    output: str | None = None
    error: str | None = None
    dimension: int | None = None
    volume_before_ml: float | None = None
    volume_after_ml: float | None = None
    corrections: tuple[CorrectionSummary, ...] = ()
    notes: tuple[str, ...] = ()
    interval_ml: tuple[float, float] | None = None
    painted: tuple[str, ...] = ()
    partial: tuple[str, ...] = ()
    next_slice: str | None = None
    volume_ml: float | None = None
    support: float | None = None
    organ: str = ""
    volumes: VolumeRow | None = None

    @classmethod
    def from_result(cls, result: Result | Segmentation, output: str) -> Self:
        """Summarise `result`, whose mask was written to the path `output`."""
        summary = cls("", output, dimension=result.surface.dimension, notes=result.notes)
        if isinstance(result, Segmentation):
            support = float(result.support.mean())
            return replace(summary, volume_ml=result.volume_ml, support=support, interval_ml=result.interval_ml)
        if isinstance(result, Completion):
            summary = replace(summary, painted=tuple(map(str, result.painted)), partial=tuple(map(str, result.partial)))
            next_slice = str(result.next_slice) if result.next_slice else None
            summary = replace(summary, interval_ml=result.interval_ml, next_slice=next_slice)
        corrections = tuple(CorrectionSummary.from_correction(c) for c in result.corrections)
        if note := describe_metadata_loss(result.segment.source.image, output):
            summary = replace(summary, notes=(*summary.notes, note))
        summary = replace(summary, volume_before_ml=result.volume_before_ml, volume_after_ml=result.volume_after_ml)
        return replace(summary, file=result.segment.name, corrections=corrections)

    @classmethod
    def from_organ(cls, organ: OrganResult, output: str) -> Self:
        """Summarise one of several organs, whose mask was written to the path `output`."""
        summary = cls.from_result(organ.result, output) if organ.result else cls("", output, notes=(organ.reason,))
        summary = replace(summary, organ=organ.title, interval_ml=organ.interval_ml)
        if isinstance(organ.result, Segmentation):
            return replace(summary, volume_ml=organ.volume_after_ml)
        corrections = tuple(map(CorrectionSummary.from_correction, (*organ.gained, *organ.lost, *organ.corrections)))
        summary = replace(summary, volume_before_ml=organ.volume_before_ml, volume_after_ml=organ.volume_after_ml)
        return replace(summary, corrections=corrections)

    @property
    def changed(self) -> bool:
        """Whether any correction was applied."""
        return any(correction.applied for correction in self.corrections)

    def to_dict(self, names: Iterable[str]) -> dict[str, Any]:
        """Return the fields in `names`, which is `CORRECTION_FIELDS` or `SEGMENTATION_FIELDS`, as JSON values.

        One of several organs has its `ORGAN_FIELDS` too.
        """
        values = asdict(self)
        return {name: values[name] for name in (*names, *(ORGAN_FIELDS if self.organ else ()))}


ORGAN_FIELDS = ("organ", "volumes")
CORRECTION_FIELDS = tuple(
    f.name for f in fields(ResultSummary) if f.name not in ("volume_ml", "support", *ORGAN_FIELDS)
)
SEGMENTATION_FIELDS = ("file", "output", "volume_ml", "interval_ml", "support", "notes", "error")
