"""Proposing to move a piece from one organ's label to another's, where the two organs' models prefer that."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

from ..geometry.contact import intersect_regions, measure_contact
from ..geometry.grid import Grid, Region, merge_regions
from ..io.images.segment import Segment
from ..io.images.voxels import copy_image
from ..results.multi_organ import Move, OrganResult
from ..results.result import CorrectionKind
from .pieces import find_pieces, select_adjoining

type Refiner = Callable[[int, Segment], OrganResult]
"""Refines the organ with that index, given its segment."""

MAX_TRIAL_COUNTS = 3, 1  # For each move: of pieces cut at a neck, and from corrections. A trial refines both organs.
MIN_IMPROVEMENT = 0.15  # In confidence, for a further trial to be worthwhile.
MIN_LISTED_CONFIDENCE = 0.2
FULL_COVERAGE = 0.5  # Corrections that cover this fraction of a piece concern all of it.
MIN_BODY_RATIO = 0.25  # Of the rest of a label to a detached piece, for the rest to be the organ.
DETACHED_SUPPORT = 0.9  # An organ is one body, so the model need not object to a second.


class _Trial(NamedTuple):
    """The `confidence` in moving `piece`, and the `source` and `target` organs as refined after the move."""

    confidence: float
    piece: Region
    source: OrganResult
    target: OrganResult


def propose_moves(
    organs: Sequence[OrganResult], grid: Grid, refine: Refiner, min_confidence: float
) -> list[OrganResult]:
    """Return the refined `organs` on `grid` with the moves between them.

    A move above `min_confidence` is applied. Its two organs then have the results and corrections of the new labels.
    """
    current, moves = list(organs), list[Move]()
    for i, j in permutations(range(len(organs)), 2):
        while trial := _find_best_trial(current, i, j, refine, [move.region for move in moves]):
            is_applied = trial.confidence > min_confidence
            # A piece that is found in parts is still one move.
            earlier = [move for move in moves if is_applied and (move.source, move.target) == (i, j)]
            joined = [move for move in earlier if measure_contact(move.region, trial.piece, grid)]
            region = merge_regions([trial.piece, *(move.region for move in joined)])
            confidence = min([trial.confidence, *(move.confidence for move in joined)])
            assert trial.target.result
            ends = {"source": i, "target": j, "source_title": organs[i].title, "target_title": organs[j].title}
            move = Move.from_region("move", region, grid, trial.target.result.surface, confidence, None, **ends)
            moves = [*(m for m in moves if m not in joined), replace(move, applied=is_applied, likely=is_applied)]
            if not is_applied:
                break
            current[i], current[j] = trial.source, trial.target
    return [
        replace(
            organ,
            segment=organs[index].segment,
            gained=tuple(move for move in moves if move.target == index),
            lost=tuple(move for move in moves if move.source == index),
        )
        for index, organ in enumerate(current)
    ]


def _find_best_trial(
    organs: Sequence[OrganResult], i: int, j: int, refine: Refiner, moved: list[Region]
) -> _Trial | None:
    """Return the most confident move from `organs[i]` to `organs[j]` outside the `moved` regions, if any is listed."""
    source, target = organs[i], organs[j]
    if not (source.segment and target.segment) or "failed" in (source.status, target.status):
        return None
    best = None
    for support, piece in _list_candidates(source, target, moved):
        if support > (best.confidence + MIN_IMPROVEMENT if best else MIN_LISTED_CONFIDENCE):
            trimmed, grown = _move_piece(piece, source.segment, target.segment)
            after = refine(i, trimmed), refine(j, grown)
            confidence = support * (1 - _measure_objection(piece, source, target, *after))
            if confidence > (best.confidence if best else MIN_LISTED_CONFIDENCE):
                best = _Trial(confidence, piece, *after)
    return best


def _list_candidates(source: OrganResult, target: OrganResult, moved: list[Region]) -> Iterator[tuple[float, Region]]:
    """Yield pieces of `source` with their support: first those cut at a neck, whose extent is exact.

    Where the two organs truly touch there is no neck, and the piece is what their corrections cover.
    """
    assert source.segment and target.segment
    organ, other, grid = source.segment.organ, target.segment.organ, source.segment.grid
    movable = Region(organ.box, organ.voxels & source.segment.find_removable(organ.box))
    movable = movable.subtract_regions([other, *moved])
    changes = [*source.list_changes("remove"), *target.list_changes("add")]
    covered = [change.region for change in changes if change.confidence > MIN_LISTED_CONFIDENCE]
    groups = (
        find_pieces(movable, other, grid),
        select_adjoining(intersect_regions(movable, merge_regions(covered)), other, grid) if covered else (),
    )
    for pieces, max_count in zip(groups, MAX_TRIAL_COUNTS, strict=True):
        candidates = ((_measure_support(piece, source, target), piece) for piece in pieces)
        yield from sorted(candidates, key=lambda candidate: -candidate[0])[:max_count]


def _measure_support(piece: Region, source: OrganResult, target: OrganResult) -> float:
    """Return the confidence, from 0 to 1, that `target` lacks `piece` or that it is no part of `source`."""
    assert source.segment
    rest = source.segment.organ.subtract_regions([piece])
    has_body = rest.voxel_count > MIN_BODY_RATIO * piece.voxel_count
    is_foreign = has_body and (source.status == "refused" or not measure_contact(piece, rest, source.segment.grid))
    coverages = _measure_coverage(piece, target, "add"), _measure_coverage(piece, source, "remove")
    return max(*coverages, DETACHED_SUPPORT * is_foreign)


def _measure_objection(
    piece: Region, source: OrganResult, target: OrganResult, trimmed: OrganResult, grown: OrganResult
) -> float:
    """Return the confidence, from 0 to 1, that the move of `piece` which gave `trimmed` and `grown` is wrong."""
    if not grown.result or (source.result and not trimmed.result and trimmed.status != "absent"):
        return 1.0
    if not trimmed.result:  # Only the target's model can tell.
        return max(_measure_coverage(piece, grown, "remove"), 1 - _measure_coverage(piece, target, "add"))
    return max(_measure_coverage(piece, grown, "remove"), _measure_coverage(piece, trimmed, "add"))


def _measure_coverage(piece: Region, organ: OrganResult, kind: CorrectionKind) -> float:
    """Return the confidence of the corrections of `kind` in `piece`, less if they cover under `FULL_COVERAGE` of it."""
    corrections = [correction for correction in organ.corrections if correction.kind == kind]
    counts = [intersect_regions(piece, correction.region).voxel_count for correction in corrections]
    weighted_count = sum(count * correction.confidence for count, correction in zip(counts, corrections, strict=True))
    return weighted_count / max(sum(counts), FULL_COVERAGE * piece.voxel_count)


def _move_piece(piece: Region, source: Segment, target: Segment) -> tuple[Segment, Segment]:
    """Return `source` and `target` in a copy of their label map in which `piece` has the label of `target`."""
    image = copy_image(source.source.image)
    source.paint_region(image, piece, erase=True)
    target.paint_region(image, piece)
    rest = source.organ.subtract_regions([piece])
    return (
        source.with_image(image, Region.from_mask(rest.voxels, rest.box)),
        target.with_image(image, merge_regions([target.organ, piece])),
    )
