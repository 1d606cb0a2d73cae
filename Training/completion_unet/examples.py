"""Partly painted phantoms with known ground truth, as inputs of the U-Net."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from ShapePriorLib.arrays import Array
from ShapePriorLib.errors import ShapePriorError
from ShapePriorLib.geometry.grid import Region, Volume
from ShapePriorLib.io.cases.labels import read_segment
from ShapePriorLib.pipelines.complete.filling import build_unet_input
from ShapePriorLib.pipelines.complete.prior_route import fit_to_slices

from ..faults import FaultGenerator, jitter_contours, scale_grid, simulate_labelling, truncate_field_of_view
from ..sampling import load_distance_field, perturb_grid, sample_case
from .phantoms import Phantom

EXAMPLES_PER_PHANTOM = 6  # Half of them include the scan.
QUANTISATION_SCALE = 40  # Examples are stored as int8, so that thousands fit in memory.


def generate_examples(seed: int, *, held_out: bool = False) -> Iterator[Array]:
    """Yield int8 arrays (Z, Y, X, C + 2) for the phantom `seed`, scaled by `QUANTISATION_SCALE`.

    The first C channels are the network's input. The last two are the fraction of each voxel that is organ, and the
    fraction that is unpainted. The organ is from the held-out fold if `held_out` is true.
    """
    rng = np.random.default_rng(seed)
    organ, case_index, model = sample_case(rng, held_out, hippocampus_probability=0.06, small_model_probability=0.08)
    field, radius = load_distance_field(organ, case_index, 32)
    if not held_out and rng.random() < 0.4:
        field = FaultGenerator(field, rng).deform_organ()
    phantom = Phantom(field, rng)
    grid = perturb_grid(field.grid, 0.05, rng)
    truth = simulate_labelling(Volume(phantom.label, grid), radius, rng)
    if rng.random() < 0.05:
        truth = truncate_field_of_view(truth, rng)
    for example_index in range(EXAMPLES_PER_PHANTOM):
        scan = (
            Volume(phantom.simulate_scan(), scale_grid(grid, radius)).resample_to(truth.grid, None)
            if example_index % 2
            else None
        )
        is_painted = _sample_painted_slices(truth.voxels, rng)
        with suppress(ShapePriorError):
            paint = jitter_contours(truth.voxels, rng.uniform(0.3, 1.2), rng) if rng.random() < 0.1 else truth.voxels
            segment = read_segment(Volume(paint & is_painted, truth.grid).to_image())
            unet_input = build_unet_input(model, fit_to_slices(model, segment, scan))
            targets = (
                Volume(mask, truth.grid).resample_to(unet_input.grid).voxels for mask in (truth.voxels, ~is_painted)
            )
            example = np.concatenate([unet_input.channels, np.stack(list(targets), axis=-1)], axis=-1)
            yield np.rint(QUANTISATION_SCALE * example).clip(-127, 127).astype(np.int8)


def _sample_painted_slices(truth: Array, rng: np.random.Generator) -> Array:
    """Return a mask of whole slices: a few along one axis, a few along each axis, or a block from one end."""
    is_painted, box = np.zeros_like(truth), Region.from_mask(truth).box
    pattern, main_axis = rng.choice(["stack", "mix", "block"], p=[0.62, 0.23, 0.15]), rng.choice(3, p=[0.8, 0.1, 0.1])
    counts = {"stack": np.eye(3, dtype=int)[main_axis] * rng.integers(2, 10), "mix": rng.choice([1, 1, 1, 2, 3], 3)}
    for axis, (side, count) in enumerate(zip(box, counts.get(pattern, rng.random(3) < 0.1), strict=True)):
        fractions = (np.arange(count) + rng.uniform(0.1, 0.9, int(count))) / max(count, 1)
        if rng.random() < 0.3:  # Unevenly spaced slices.
            fractions = rng.uniform(0.03, 0.97, int(count))
        np.moveaxis(is_painted, axis, 0)[(side.start + fractions * (side.stop - side.start)).astype(int)] = True
    if pattern == "block":
        direction = rng.choice([1, -1])
        cumulative_volume = (
            np.cumsum(np.moveaxis(truth, main_axis, 0).sum(axis=(1, 2))[::direction])[::direction] / truth.sum()
        )
        np.moveaxis(is_painted, main_axis, 0)[cumulative_volume < rng.uniform(0.35, 0.9)] = True
    return is_painted
