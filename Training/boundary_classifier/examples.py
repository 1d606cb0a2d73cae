"""Faulty masks with known ground truth."""

from typing import NamedTuple

import numpy as np

from ShapePriorLib.fitting.fitting_model import FittingModel
from ShapePriorLib.fitting.preprocessed_mask import PreprocessedMask
from ShapePriorLib.geometry.grid import Region, Volume
from ShapePriorLib.pipelines.refine.artefacts import repair_artefacts

from ..faults import FaultGenerator, apply_random_faults, scale_grid, simulate_labelling, truncate_field_of_view
from ..sampling import load_distance_field, perturb_grid, sample_case


class Example(NamedTuple):
    """A `model` learned without the patient, a faulty `mask`, and the `truth` as a signed distance in organ radii."""

    model: FittingModel
    mask: PreprocessedMask
    truth: Volume


def generate_example(seed: int, *, held_out: bool = False, faults: str | None = None) -> Example:
    """Return the example for `seed`, from the held-out fold if `held_out`. `faults` goes to `apply_random_faults`."""
    rng = np.random.default_rng(seed)
    organ, case_index, model = sample_case(rng, held_out, hippocampus_probability=0.1, small_model_probability=0.12)
    field, radius = load_distance_field(organ, case_index)
    # Deformed organs reduce the network's false positives, but would bias the calibration against real faults.
    if not held_out and rng.random() < 0.65:
        field = FaultGenerator(field, rng).deform_organ()
    truth, faulty = apply_random_faults(field, rng, faults)
    grid = perturb_grid(field.grid, 0.06, rng)
    mask = simulate_labelling(Volume(faulty.voxels, grid), radius, rng)
    if rng.random() < 0.06:
        mask = truncate_field_of_view(mask, rng)
    # Without padding, a leak that reaches the side of the grid would look like a truncated field of view.
    padded_grid = mask.grid.crop((slice(0, len(mask.voxels)), *(slice(-1, n + 1) for n in mask.grid.shape[1:])))
    region = Region.from_mask(np.pad(mask.voxels, ((0, 0), (1, 1), (1, 1))))
    return Example(model, repair_artefacts(region, padded_grid)[0], Volume(truth.voxels, scale_grid(grid, radius)))
