"""Assembling training examples from augmented scans, faults and paint."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ShapePriorLib.networks.ct_input import LOCATOR_SPACING_MM, SPACING_MM, WINDOW_HU

from .faults import corrupt_mask
from .paint import PAINT_WEIGHTS, simulate_clicks, simulate_paint
from .patch import PATCH_SHAPE, Patch, make_interpolation
from .scans import Scan, ScanSampler, add_other_anatomy, add_pathology, vary_acquisition

TASK_WEIGHTS = {"locate": 9, "segment": 17, "refine": 50, "complete": 24}
LABEL_MARGIN_MM = 0.3  # These labels are more generous than other raters', by about twice this.


class Example(NamedTuple):
    """The input `channels` (Z, Y, X, 6), as `CtWindow.build_channels` makes them, and the `target` occupancy."""

    channels: Tensor
    target: Tensor
    accepts_clicks: bool


def generate_example(patch: Patch, samplers: list[ScanSampler]) -> Example:
    """Return a random task on a random patient."""
    rng, task = patch.rng, patch.draw_key(TASK_WEIGHTS)
    sampler, is_locating = samplers[rng.integers(len(samplers))], task == "locate"
    zoom = LOCATOR_SPACING_MM / SPACING_MM if is_locating else 1
    is_off_centre = is_locating or (task == "segment" and patch.draw_bool(0.15))
    scan = sampler.sample(patch, sampler.draw_positions(patch, 90 if is_off_centre else 14, zoom), zoom)
    if not is_locating:
        scan = add_pathology(patch, scan)
    if is_off_centre and patch.draw_bool(0.5):
        scan = add_other_anatomy(patch, scan, ~scan.in_view | patch.draw_bool(0.08))
    scan = vary_acquisition(patch, scan)
    distance = scan.distance + LABEL_MARGIN_MM if task in ("locate", "segment") else _vary_rater(patch, scan)
    mask = paint = patch.zeros
    in_view, target = scan.in_view.float(), patch.to_occupancy(distance)
    if task == "refine":
        mask, target = _rasterise(patch, corrupt_mask(patch, replace(scan, distance=distance)), distance)
        mask = mask * in_view * 2 - 1
    elif task == "complete":
        paint = simulate_paint(patch, distance, patch.draw_key(PAINT_WEIGHTS))
    low, high = WINDOW_HU
    intensity = ((scan.hounsfield - low) * (2 / (high - low)) - 1).clamp(-1, 1) * in_view
    channels = [intensity, in_view, in_view * is_locating, mask, paint * in_view, patch.zeros]
    return Example(torch.stack(channels, -1), target, not is_locating)


def add_clicks(patch: Patch, example: Example, logits: Tensor) -> Example:
    """Return `example` with clicks in the errors of the `logits` that the network gave for it."""
    error = ((example.target > 0.5).float() - (logits > 0).float()) * example.channels[..., 1]
    example.channels[..., -1] = simulate_clicks(patch, error)
    return example._replace(accepts_clicks=False)


def _vary_rater(patch: Patch, scan: Scan) -> Tensor:
    """Raters differ over the great vessels and the fissures, and by about a millimetre elsewhere."""
    rng = patch.rng
    closed_weight = (patch.make_noise(80) * 3 + rng.normal(-3, 4)).sigmoid()
    distance = torch.lerp(scan.distance, scan.closed_distance, closed_weight)
    if patch.draw_bool(0.3):
        fat = ((-15 - scan.hounsfield) / 20).clamp(max=2)
        distance = torch.maximum(distance, torch.minimum(fat, distance + 8))
    return distance + rng.normal(LABEL_MARGIN_MM, 0.6) + patch.make_noise(rng.uniform(15, 50)) * rng.uniform(0, 0.8)


def _rasterise(patch: Patch, *distances: Tensor) -> list[Tensor]:
    """Return the occupancies that label maps with a random slice thickness give on the patch."""
    rng, indices = patch.rng, np.arange(PATCH_SHAPE[0])
    ramp_mm = rng.uniform(3.3, 5)
    if patch.draw_bool(0.7):
        return [patch.to_occupancy(distance, ramp_mm) for distance in distances]
    slices = np.arange(-rng.uniform(0, 3), PATCH_SHAPE[0] + 3, rng.uniform(3.5, 6) / SPACING_MM)
    forward, backward = make_interpolation(slices, indices), make_interpolation(indices, slices)
    return [patch.mix_slices(backward, patch.to_occupancy(patch.mix_slices(forward, d), ramp_mm)) for d in distances]
