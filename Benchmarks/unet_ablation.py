"""What the U-Net adds to the shape fit, on held-out patients and on organs that it was not trained on.

python -m Benchmarks.unet_ablation
"""

from collections.abc import Iterator

import numpy as np

import ShapePriorLib as sp
from ShapePriorLib.geometry.grid import Region, Volume, compute_dice
from ShapePriorLib.io.cases.labels import read_segment
from ShapePriorLib.io.images.scans import read_scan
from ShapePriorLib.pipelines.complete.filling import build_unet_input, fill_unpainted_slices, predict_organ_logits
from ShapePriorLib.pipelines.complete.prior_route import fit_to_slices
from Training import data
from Training.data import HELD_OUT_FOLD, get_fold_indices

from .completion import get_even_slices, paint_slices
from .measures import print_table
from .refinement import learn_fold_model, read_abdominal_cases, read_label_map

SLICE_COUNT, FOLD_COUNT = 4, 3
type Patient = tuple[sp.Model, Volume, Volume | None]


def read_held_out_patients(organ: str) -> Iterator[Patient]:
    for case in np.flatnonzero(get_fold_indices(organ) == HELD_OUT_FOLD):
        truth, path = read_label_map(organ, case), data.list_label_files(organ)[case]
        scan = read_scan(path.parents[1] / "images" / path.name) if organ == "hippocampus" else None
        yield learn_fold_model(organ, case), Volume(truth.voxels > 0, truth.grid), scan


def read_abdominal_patients(label: int) -> Iterator[Patient]:
    cases = [(Volume(organs.voxels == label, organs.grid), scan) for organs, scan in read_abdominal_cases()]
    for fold in range(FOLD_COUNT):
        model = sp.learn(
            sp.correspond([mask.to_image() for k, (mask, _) in enumerate(cases) if k % FOLD_COUNT != fold])
        )
        yield from ((model, *case) for case in cases[fold::FOLD_COUNT])


def score_completions(model: sp.Model, truth: Volume, scan: Volume | None, slice_indices: list[int]) -> list[float]:
    """Return the Dice of the fit alone and with the U-Net. Both are zero if the painted slices are refused."""
    paint = paint_slices(truth, slice_indices)
    segment, full_box = read_segment(Volume(paint, truth.grid).to_image()), tuple(map(slice, (0, 0, 0), paint.shape))
    try:
        slice_fit = fit_to_slices(model.get_fitting_model(), segment, scan)
    except sp.ShapePriorError:
        return [0, 0]
    unet_input = build_unet_input(model.get_fitting_model(), slice_fit)
    predictions = (
        Volume(unet_input.channels[..., 0], unet_input.grid),
        predict_organ_logits(unet_input, slice_fit.intensity),
    )
    return [
        compute_dice(
            paint | fill_unpainted_slices(segment, logits, slice_fit.finished_planes).to_array(full_box), truth.voxels
        )
        for logits in predictions
    ]


def format_row(name: str, patients: Iterator[Patient]) -> list[str]:
    rng, scores = np.random.default_rng(0), []
    for model, truth, scan in patients:
        side, even = Region.from_mask(truth.voxels).box[0], get_even_slices(truth, SLICE_COUNT)
        scattered = rng.choice(range(side.start, side.stop), SLICE_COUNT, replace=False).tolist()
        trials = (None, even), (None, scattered), *([(scan, even)] if scan else [])
        scores.append([score_completions(model, truth, *trial) for trial in trials])
    cells = [f"{fit_dice:.3f} to {unet_dice:.3f}" for fit_dice, unet_dice in np.mean(scores, axis=0)]
    return [f"{name} ({len(scores)})", *cells, ""][:4]


if __name__ == "__main__":
    sets = {
        "Livers": read_held_out_patients("liver"),
        "Hippocampi": read_held_out_patients("hippocampus"),
        "Right kidneys": read_abdominal_patients(2),
    }
    header = [f"{SLICE_COUNT} slices", "Evenly spaced", "Anywhere", "Evenly spaced, with the scan"]
    print_table(header, (format_row(*named) for named in sets.items()))
