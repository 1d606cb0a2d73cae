"""`OrganSet`: several organs' models with their labels, which has the verbs of a `Model`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import ShapePriorError
from ..fitting.refusal import RefusalError
from ..geometry.grid import Region, Volume
from ..io.archive.storage import save_archive
from ..io.atomic import FilePath
from ..io.cases.labels import Labels, Source, read_label_map, split_labels
from ..io.cases.scans import read_mask_and_scan
from ..io.images.scans import ScanSource
from ..io.images.segment import Segment
from ..io.images.segment_metadata import Label
from ..io.outputs import list_input_files
from ..model.loading import list_bundled_models
from ..model.model import Model
from ..parallel import map_cases
from ..pipelines.refine.selection import AcceptedKinds, AllowedKinds, SelectionPolicy
from ..progress import Progress, ignore_progress
from ..results.multi_organ import MultiOrganResult, OrganResult
from ..results.result import Completion, WarmStart
from ..results.segmentation import Segmentation
from .labelling import locate_organs
from .moves import propose_moves
from .overlaps import resolve_overlaps
from .specification import Organ, Specification, parse_organs

AUTOMATIC = "auto"
MAX_SEGMENTED_LABEL = 255


def check_no_single_organ_options(**options: object) -> None:
    """Raise `ShapePriorError` if one of `options`, which concern a single organ, is given with an `OrganSet`."""
    if given := [name for name, value in options.items() if value is not None]:
        raise ShapePriorError(f"{given[0]} is for a single organ, and cannot be combined with organs")


def load_organs(specification: Specification = AUTOMATIC) -> "OrganSet":
    """Return the organs of `specification`, such as "liver=6,spleen=1,kidney=2,kidney=3".

    Each item is a bundled model or a model file, and its label: a value or a segment name, followed by those of its
    tumours, as in "liver=1+2". An item without a label is recognised by a segment's name or terminology, and "auto" is
    every bundled organ that a label map names. Pairs of a model and its labels are accepted in place of text.
    """
    is_automatic = specification == AUTOMATIC
    return OrganSet(parse_organs(",".join(list_bundled_models()) if is_automatic else specification), is_automatic)


@dataclass(frozen=True, eq=False)
class OrganSet:
    """The `organs` to process together. If `is_automatic`, those that a label map does not name are left out.

    An organ that is absent, is refused or fails has that status in the result, and does not affect the others.
    """

    organs: tuple[Organ, ...]
    is_automatic: bool = False

    def refine(
        self,
        mask: Source,
        image: ScanSource | None = None,
        prior: str = "auto",
        *,
        accept: AcceptedKinds = "safe",
        sensitivity: float = 0.5,
        allow: AllowedKinds = "both",
        progress: Progress = ignore_progress,
    ) -> MultiOrganResult:
        """Refine each organ of `mask` as `Model.refine` does, and move pieces that have another organ's label.

        A move is applied if its confidence is above 1 - `sensitivity`, whatever `accept` is, since no anatomy or
        surgery explains it. None is proposed unless `allow` is "both".
        """
        options = vars(SelectionPolicy(accept, allow, sensitivity))
        label_map, scan, located = self._read_inputs(mask, image, prior)

        def refine_organ(index: int, segment: Segment | None, start: WarmStart | None = None) -> OrganResult:
            refine = partial(self.get_model(located[index]).refine, image=scan, prior=prior, start=start, **options)
            return _run_model(located[index], segment, refine)

        def refine_again(index: int, segment: Segment) -> OrganResult:
            progress("Comparing neighbouring organs", 0, 1)
            earlier = outcomes[index].result
            return refine_organ(index, segment, earlier.start if earlier else None)

        outcomes = _map_organs(lambda i: refine_organ(i, located[i].segment), located, "Refining", progress)
        if allow == "both":
            outcomes = propose_moves(outcomes, label_map.grid, refine_again, 1 - sensitivity)
        return _make_result(label_map, outcomes, [mask, image])

    def complete(
        self,
        mask: Source,
        image: ScanSource | None = None,
        prior: str = "auto",
        *,
        progress: Progress = ignore_progress,
    ) -> MultiOrganResult:
        """Complete each organ from its paint in `mask`, as `Model.complete` does."""
        label_map, scan, located = self._read_inputs(mask, image, prior)

        def complete_organ(index: int) -> OrganResult:
            complete = partial(self.get_model(located[index]).complete, image=scan, prior=prior)
            return _run_model(located[index], located[index].segment, complete)

        outcomes = _map_organs(complete_organ, located, "Completing", progress)
        if (widths := _measure_padding(label_map, outcomes)).any():
            # The label map was cropped more tightly than some organ, and all of them must be on one grid.
            label_map = replace(label_map.pad(widths), has_fixed_grid=True)
            located = locate_organs(label_map, self.organs, omit_unnamed=self.is_automatic)
            outcomes = _map_organs(complete_organ, located, "Completing", progress)
        return _make_result(label_map, outcomes, [mask, image])

    def segment(
        self, image: ScanSource, prior: str = "auto", *, progress: Progress = ignore_progress
    ) -> MultiOrganResult:
        """Segment each organ in `image`, or raise `ShapePriorError` if none is found.

        In the mask, an organ has its label, or else its position in the set, counted from 1.
        """
        self.check_prior(prior)
        located, refusals = self._assign_values(), list[RefusalError]()

        def segment_organ(index: int) -> OrganResult:
            try:
                found = OrganResult.from_result(self.get_model(located[index]).segment(image, prior))
            except RefusalError as refusal:
                refusals.append(refusal)
                return located[index].with_error(refusal, refusal.name)
            return replace(located[index], result=found.result, corrections=found.corrections)

        outcomes = _map_organs(segment_organ, located, "Segmenting", progress)
        first = next((outcome.result for outcome in outcomes if isinstance(outcome.result, Segmentation)), None)
        if first is None:
            reason = "; ".join(dict.fromkeys(outcome.reason for outcome in outcomes))
            raise RefusalError(refusals[0].name, reason) if refusals else ShapePriorError(reason)
        blank = first.to_segment().with_image(first.mask * 0, Region.from_mask(np.zeros_like(first.organ.voxels)))
        outcomes = [
            replace(o, segment=replace(blank, labels=(Label(int(o.label)),), organ_name=o.name)) for o in outcomes
        ]
        return _make_result(blank, outcomes, [image])

    def check_prior(self, prior: str) -> None:
        """Raise `ShapePriorError` unless every organ's model has the prior named `prior`."""
        for organ in self.organs:
            organ.model.get_fitting_model(prior)

    def check_can_segment(self) -> None:
        """Raise `ShapePriorError` unless every organ's model can segment, and has a label that a mask can hold."""
        self._assign_values()

    def get_model(self, outcome: OrganResult) -> Model:
        """Return the model that gave `outcome`."""
        return self.organs[outcome.set_index].model

    def save(self, path: FilePath) -> None:
        """Write the set to the file `path`, from which the workers of a batch read it."""
        save_archive(self, path)

    def _assign_values(self) -> list[OrganResult]:
        organs = [organ for organ in self.organs if organ.model.can_segment or not self.is_automatic]
        labels = ["+".join(organ.labels) or str(number) for number, organ in enumerate(organs, 1)]
        for organ, label in zip(organs, labels, strict=True):
            if not organ.model.can_segment:
                raise ShapePriorError(f"the {organ.name} model cannot segment; omit it, or build one with --images")
            if not label.isdecimal() or int(label) > MAX_SEGMENTED_LABEL or labels.count(label) > 1:
                rule = f"each organ needs one label of its own from 1 to {MAX_SEGMENTED_LABEL}"
                raise ShapePriorError(f"to segment, {rule}; {organ.name} has {label}")
        return [
            OrganResult(o.name, label, set_index=self.organs.index(o)) for o, label in zip(organs, labels, strict=True)
        ]

    def _read_inputs(
        self, mask: Source, image: ScanSource | None, prior: str
    ) -> tuple[Segment, Volume | None, list[OrganResult]]:
        self.check_prior(prior)
        label_map, scan = read_mask_and_scan(partial(read_label_map, mask), image)
        return label_map, scan, locate_organs(label_map, self.organs, omit_unnamed=self.is_automatic)


def list_failures(
    model: Model | OrganSet, label: Labels | None, error: ShapePriorError, file_name: str
) -> list[OrganResult]:
    """Return the outcome of each organ of `model`, or of its `label`, if the case in `file_name` ends in `error`."""
    if isinstance(model, Model):
        organs = [(model.organ_name, label)]
    else:
        organs = [("", None)] if model.is_automatic else [(organ.name, organ.labels) for organ in model.organs]
    texts = ((name, "+".join(map(str, split_labels([] if labels is None else labels)))) for name, labels in organs)
    return [OrganResult(name, text).with_error(error, file_name) for name, text in texts]


def _run_model(outcome: OrganResult, segment: Segment | None, call: Callable[[Segment], Any]) -> OrganResult:
    """Return `outcome` with the result of `call` on `segment`, or with its error."""
    if segment is None:
        return outcome
    if not segment.organ.voxel_count:
        return replace(outcome, status="absent", reason="all the voxels of its label are another organ's")
    return outcome.with_result(segment, call)


def _map_organs(
    function: Callable[[int], OrganResult], located: Sequence[OrganResult], stage: str, progress: Progress
) -> list[OrganResult]:
    outcomes = map_cases(function, range(len(located)), stage=stage, progress=progress)
    return [
        initial.with_error(outcome, "") if isinstance(outcome, ShapePriorError) else outcome
        for initial, outcome in zip(located, outcomes, strict=True)
    ]


def _measure_padding(label_map: Segment, outcomes: Sequence[OrganResult]) -> Array:
    """Return the voxels (d, 2) before and after each axis of `label_map` that the completions' grids reach."""
    grid = label_map.grid
    grids = [grid, *(o.result.segment.grid for o in outcomes if isinstance(o.result, Completion))]
    indices = grid.to_index(np.concatenate([other.corners for other in grids])) + 0.5
    return np.rint([-indices.min(axis=0), indices.max(axis=0) - grid.shape]).astype(int).T


def _make_result(label_map: Segment, outcomes: Sequence[OrganResult], inputs: list[Any]) -> MultiOrganResult:
    organs = tuple(resolve_overlaps(outcomes, label_map.grid))
    return MultiOrganResult(label_map, organs, input_files=list_input_files(inputs))
