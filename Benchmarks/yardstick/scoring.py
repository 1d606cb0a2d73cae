"""Running a method on each case, and summarising the results by kind of input."""

import time
from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

import ShapePriorLib as sp

from .cases import Case, convert_to_image, convert_to_mask, read_cases
from .inputs import load_input
from .methods import Method
from .metrics import compute_dice, compute_hd95
from .morphology import compute_distance_to
from .partial_masks import keep_axial_slices
from .slicer_filters import fill_between_slices

type ScoreTable = dict[str, dict[str, float]]  # Indexed by kind of input, then by column.

END_FRACTIONS = (0.02, 0.06, 0.11, 0.17, 0.24)  # Distances of the outermost slices from the ends of the organ.


class CaseScore(NamedTuple):
    dice_before: float
    dice_after: float
    hd95_mm: float
    is_unchanged: bool
    seconds: float


def score_inputs(method: Method, cases: Iterable[Case], kinds: list[str], use_scan: bool, seed: int = 0) -> ScoreTable:
    """Score `method` on the inputs of each of `kinds` that `seed` generates."""
    scores: dict[str, list[CaseScore]] = {kind: [] for kind in kinds}
    for case in cases:
        for kind in kinds:
            mask = convert_to_image(load_input(kind, case, seed), case.label_map)
            scores[kind].append(_score_case(method, kind, mask, case, use_scan))
    return {kind: _summarise_scores(kind_scores) for kind, kind_scores in scores.items()}


def score_checks(model: sp.Model, cases: Iterable[Case], kinds: list[str], use_scan: bool, seed: int = 0) -> ScoreTable:
    """Return the fraction of each of `kinds` of input that `check` flags, and that it flags as cut off by the scan."""
    rows: dict[str, list[tuple[bool, bool]]] = {kind: [] for kind in kinds}
    for case in cases:
        for kind in kinds:
            mask = convert_to_image(load_input(kind, case, seed), case.label_map)
            (finding,) = sp.check([mask], model, images=[case.scan] if use_scan and case.scan else None)
            rows[kind].append((finding.flagged, finding.flagged and finding.accident == "cut off"))
    return {kind: dict(zip(("flagged", "cut off"), np.mean(row, axis=0), strict=True)) for kind, row in rows.items()}


def score_network_outputs(method: Method, directory: Path, use_scan: bool) -> ScoreTable:
    """Score `method` on each file of `directory`/output, whose name ends with the name of its label map."""
    scores = [
        _score_case(method, "expert", sitk.ReadImage(path), case, use_scan)
        for case in read_cases(directory, 1, [])
        for path in sorted((directory / "output").glob(f"*{case.name}"))
    ]
    return {directory.name: _summarise_scores(scores)}


def score_clicks(
    method: Method, cases: Iterable[Case], kinds: list[str], use_scan: bool, click_count: int, seed: int = 0
) -> ScoreTable:
    """Score `method` with no click and after `click_count` clicks, each in the deepest remaining error.

    The column `mended` is the mean fraction of each clicked error that the click corrects.
    """
    rows: dict[str, list[tuple[float, float, float]]] = {kind: [] for kind in kinds}
    for case in cases:
        for kind in kinds:
            mask = convert_to_image(load_input(kind, case, seed), case.label_map)
            arguments = kind, mask, case.scan if use_scan else None
            result = convert_to_mask(method(*arguments))
            initial_dice, corrected_fractions = compute_dice(result, case.truth), []
            clicks: dict[str, list[tuple[float, ...]]] = {"inside": [], "outside": []}
            for _ in range(click_count):
                voxel, error_region = find_next_click(result, case)
                point = case.label_map.TransformIndexToPhysicalPoint([int(index) for index in voxel[::-1]])
                clicks["inside" if case.truth[voxel] else "outside"].append(point)
                result = convert_to_mask(method(*arguments, **clicks))
                corrected_fractions.append(np.mean((result == case.truth)[error_region]))
            rows[kind].append((initial_dice, compute_dice(result, case.truth), float(np.mean(corrected_fractions))))
    columns = "before", "after", "mended"
    return {kind: dict(zip(columns, np.mean(values, axis=0), strict=True)) for kind, values in rows.items()}


def find_next_click(result: np.ndarray, case: Case) -> tuple[tuple[np.intp, ...], np.ndarray]:
    """Return the index of the voxel deepest in any error of `result`, and that error down to half of this depth."""
    is_correct = np.pad(result == case.truth, 1, constant_values=True)
    depth = compute_distance_to(is_correct, case.spacing)[1:-1, 1:-1, 1:-1]
    voxel = np.unravel_index(depth.argmax(), depth.shape)
    components, _ = ndimage.label((depth >= 0.5 * depth[voxel]) & (case.truth == case.truth[voxel]))
    return voxel, components == components[voxel]


def score_best_slices(cases: Sequence[Case]) -> ScoreTable:
    """Score Fill between slices on 3 and 6 slices at its best positions, since it cannot extrapolate past them."""

    def compute_mean_dice(fractions: np.ndarray) -> float:
        masks = (fill_between_slices(keep_axial_slices(case, fractions)) for case in cases)
        return float(np.mean([compute_dice(mask, case.truth) for mask, case in zip(masks, cases, strict=True)]))

    ends = list(product(END_FRACTIONS, repeat=2))
    return {
        f"slices{count}": {"after": max(compute_mean_dice(np.linspace(low, 1 - high, count)) for low, high in ends)}
        for count in (3, 6)
    }


def _score_case(method: Method, kind: str, mask: sitk.Image, case: Case, use_scan: bool) -> CaseScore:
    start_time = time.perf_counter()
    result = method(kind, mask, case.scan if use_scan else None)
    seconds = time.perf_counter() - start_time
    if not np.allclose(_get_geometry(result), _get_geometry(mask), atol=1e-4):
        raise SystemExit(f"{case.name}, {kind}: the result is not on the grid of the input")
    before, after = convert_to_mask(mask), convert_to_mask(result)
    return CaseScore(
        dice_before=compute_dice(before, case.truth),
        dice_after=compute_dice(after, case.truth),
        hd95_mm=compute_hd95(after, case.truth, case.spacing),
        is_unchanged=np.array_equal(before, after),
        seconds=seconds,
    )


def _get_geometry(image: sitk.Image) -> np.ndarray:
    return np.r_[image.GetSize(), image.GetOrigin(), image.GetSpacing(), image.GetDirection()]


def _summarise_scores(scores: list[CaseScore]) -> dict[str, float]:
    dice_before, dice_after, hd95_mm, is_unchanged, seconds = np.array(scores).T
    return {
        "before": dice_before.mean(),
        "after": dice_after.mean(),
        "worst change": (dice_after - dice_before).min(),
        "hd95 mm": hd95_mm.mean(),
        "unchanged": is_unchanged.mean(),
        "seconds": float(np.median(seconds)),
    }
