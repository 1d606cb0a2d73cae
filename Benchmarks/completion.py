"""The reliability of the volume intervals, slice suggestions and partial-slice warnings of `complete`.

python -m Benchmarks.completion [intervals] [suggestions] [rough]
"""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

import ShapePriorLib as sp
from ShapePriorLib.arrays import Array
from ShapePriorLib.geometry.grid import Region, Volume, compute_dice
from ShapePriorLib.model.model import Model
from ShapePriorLib.results.result import Completion
from Training import data
from Training.faults import jitter_contours

from .measures import run_parts
from .refinement import learn_fold_model, read_abdominal_cases, read_label_map


@cache
def load_livers() -> list[tuple[Model, Volume]]:
    """Return every third training liver at 2 mm, with a model learned without its fold."""
    cases = range(0, len(data.list_label_files("liver")), 3)
    masks = (Volume(volume.voxels > 0, volume.grid) for volume in (read_label_map("liver", case) for case in cases))
    coarse = (mask.resample_to(mask.grid.make_isotropic(2, 10)) for mask in masks)
    return [
        (learn_fold_model("liver", case), Volume(mask.voxels > 0.5, mask.grid))
        for case, mask in zip(cases, coarse, strict=True)
    ]


def get_even_slices(truth: Volume, count: int) -> list[int]:
    side = Region.from_mask(truth.voxels).box[0]
    return np.round(side.start + (np.arange(count) + 0.5) / count * (side.stop - 1 - side.start)).astype(int).tolist()


def paint_slices(truth: Volume, slice_indices: Iterable[int]) -> Array:
    return truth.voxels & np.isin(np.arange(len(truth.voxels)), list(slice_indices))[:, None, None]


def complete_and_score(
    model: Model, paint: Array, truth: Volume, scan: Volume | None = None
) -> tuple[Completion, float]:
    result = model.complete(Volume(paint, truth.grid).to_image(), scan)
    return result, compute_dice(sitk.GetArrayFromImage(result.mask), truth.voxels)


def generate_paintings(truth: Volume) -> Iterator[Array]:
    yield from (paint_slices(truth, get_even_slices(truth, count)) for count in (3, 6))
    cumulative_volume = np.cumsum(truth.voxels.sum(axis=(1, 2))) / truth.voxels.sum()
    yield paint_slices(truth, np.flatnonzero(cumulative_volume > 0.4))
    z, y, x = np.round(ndimage.center_of_mass(truth.voxels)).astype(int)
    planes = np.zeros_like(truth.voxels)
    planes[z], planes[:, y], planes[:, :, x] = True, True, True
    yield truth.voxels & planes


def measure_interval_coverage() -> None:
    bundled, others = (
        sp.load(),
        [(Volume(organs.voxels == 6, organs.grid), scan) for organs, scan in read_abdominal_cases()],
    )
    sets: dict[str, list[tuple[Model, Volume, Volume | None]]] = {
        "Training hospitals": [(model, truth, None) for model, truth in load_livers()],
        "Another hospital": [(bundled, truth, None) for truth, _ in others],
        "Another hospital, with the scan": [(bundled, truth, scan) for truth, scan in others],
    }
    for name, cases in sets.items():
        is_covered, widths = [], []
        for model, truth, scan in cases:
            for paint in generate_paintings(truth):
                low, high = complete_and_score(model, paint, truth, scan)[0].interval_ml
                is_covered.append(low <= truth.voxels.sum() * truth.grid.voxel_size / 1000 <= high)
                widths.append((high - low) / (high + low))
        print(
            f"{name}: {np.mean(is_covered):.1%} of {len(is_covered)} intervals contain the volume; "
            f"median ±{np.median(widths):.1%}"
        )


def measure_suggested_slices() -> None:
    rows = []
    for model, truth in load_livers():
        slice_indices, bisected_indices, row = get_even_slices(truth, 3), get_even_slices(truth, 3), []
        result, _ = complete_and_score(model, paint_slices(truth, slice_indices), truth)
        for count in (4, 5, 6):
            assert result.next_slice
            slice_indices.append(result.next_slice.index)
            widest = np.diff(bisected_indices).argmax()
            bisected_indices.insert(widest + 1, (bisected_indices[widest] + bisected_indices[widest + 1]) // 2)
            result, dice = complete_and_score(model, paint_slices(truth, slice_indices), truth)
            baseline_dice = (
                complete_and_score(model, paint_slices(truth, baseline), truth)[1]
                for baseline in (bisected_indices, get_even_slices(truth, count))
            )
            row.append((dice, *baseline_dice))
        rows.append(row)
    for count, (suggested, bisected, even) in enumerate(np.mean(rows, axis=0), 4):
        print(f"{count} slices: Dice {suggested:.4f} suggested, {bisected:.4f} bisecting a gap, {even:.4f} respaced")


def measure_inexact_paint() -> None:
    rng, rows = np.random.default_rng(0), []
    for model, truth in load_livers():
        slice_indices = get_even_slices(truth, 5)
        exact = paint_slices(truth, slice_indices)
        _, y, x = np.indices(exact.shape)
        jittered = jitter_contours(exact, 1, rng)
        half, slice_index, angle = exact.copy(), rng.choice(slice_indices[1:-1]), rng.uniform(0, 2 * np.pi)
        coordinate = (
            np.cos(angle) * y[0] + np.sin(angle) * x[0] + 2 * np.sin((np.sin(angle) * y[0] - np.cos(angle) * x[0]) / 4)
        )
        half[slice_index] &= coordinate < np.median(coordinate[half[slice_index]])
        (exact_result, exact_dice), (jittered_result, jittered_dice), (half_result, half_dice) = (
            complete_and_score(model, paint, truth) for paint in (exact, jittered, half)
        )
        rows.append(
            (
                exact_dice,
                jittered_dice,
                half_dice,
                slice_index in [partial_slice.index for partial_slice in half_result.partial],
                bool(exact_result.partial or jittered_result.partial),
            )
        )
    exact, jittered, half, detection_rate, false_positive_rate = np.mean(rows, axis=0)
    print(f"Five slices: Dice {exact:.4f} exact, {jittered:.4f} 2 mm off, {half:.4f} with an inner one half painted")
    print(
        f"The half-painted slice was named in {detection_rate:.0%} of {len(rows)} livers, "
        f"and a finished one in {false_positive_rate:.0%}"
    )


if __name__ == "__main__":
    run_parts(
        {
            "intervals": measure_interval_coverage,
            "suggestions": measure_suggested_slices,
            "rough": measure_inexact_paint,
        }
    )
