"""Simulated faults of a whole segmentation.

Each takes the signed distance to the mask so far and the `Scan` with the correct label, and returns a signed distance.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ShapePriorLib.networks.ct_input import SPACING_MM

from .patch import PATCH_SHAPE, Patch, blur, dilate, downsample, make_interpolation, upsample
from .scans import Scan


def add_smooth_error(patch: Patch, distance: Tensor, scan: Scan) -> Tensor:
    noise = patch.make_noise(patch.rng.uniform(10, 60))
    return distance + noise * noise.abs() ** patch.rng.choice([0, 1]) * patch.rng.uniform(2.5, 6)


def add_jagged_slices(patch: Patch, distance: Tensor, scan: Scan) -> Tensor:
    rng = patch.rng
    return distance + patch.make_noise(rng.uniform(15, 45), rng.uniform(3, 6)) * rng.uniform(1.5, 4)


def add_blob_leaks(patch: Patch, distance: Tensor, scan: Scan) -> Tensor:
    rng = patch.rng
    for _ in range(rng.integers(1, 4)):
        blob = patch.make_blob((scan.distance - rng.uniform(0, 25)).abs() < 3, rng.uniform(10, 50))
        distance = torch.minimum(distance, blob)
    return distance


def add_organ_leaks(patch: Patch, distance: Tensor, scan: Scan) -> Tensor:
    """Join neighbouring structures to the mask, along their own edges."""
    for _ in range(patch.rng.integers(1, 4)):
        organ = torch.maximum(grow_neighbour(patch, scan), scan.distance - patch.rng.uniform(20, 55))
        distance = torch.minimum(distance, organ)
    if patch.draw_bool(0.7):
        distance = torch.minimum(distance, _to_distance(blur(downsample((distance < 3).float()))) + 2.5)
    return distance


def grow_neighbour(patch: Patch, scan: Scan) -> Tensor:
    """Return the signed distance to a region of similar intensity, grown from a point beside the liver."""
    rng, smooth, distance = patch.rng, downsample(scan.hounsfield), downsample(scan.distance)
    seeds = (distance > 6) & (distance < 30) & (blur(smooth) > rng.uniform(0, 90)) & (smooth < 260)
    score = seeds * torch.rand_like(smooth)
    reached = (seeds & (score >= score.max())).float()
    value = (blur(smooth) * reached).sum() / reached.sum().clamp(min=1)
    passable = (blur(((smooth - value).abs() < rng.uniform(25, 80)).float()) > 0.55) & (distance > 2)
    for _ in range(rng.integers(4, 11)):
        reached = dilate(reached) * passable
    return _to_distance(blur(reached)) - rng.uniform(1, 3.5)


def remove_blobs(patch: Patch, distance: Tensor, scan: Scan) -> Tensor:
    for _ in range(patch.rng.integers(1, 4)):
        region = scan.distance < 0 if patch.draw_bool(0.3) else scan.distance.abs() < 3
        distance = torch.maximum(distance, -patch.make_blob(region, patch.rng.uniform(10, 50)))
    return distance


def remove_end(patch: Patch, distance: Tensor, scan: Scan) -> Tensor:
    direction = patch.draw_direction() if patch.draw_bool(0.5) else np.array([patch.rng.choice([-1, 1]), 0, 0])
    height, _, high = patch.project(direction, scan.distance)
    return torch.maximum(distance, height - high + patch.rng.uniform(10, 60))


def interpolate_slices(patch: Patch, distance: Tensor, scan: Scan) -> Tensor:
    """Keep sparse slices and interpolate between them, as Fill between slices does."""
    rng, indices = patch.rng, np.arange(PATCH_SHAPE[0])
    step = int(rng.uniform(8, 38) / SPACING_MM)
    kept = indices[rng.integers(step) :: step]
    weights = make_interpolation(indices, kept)
    slices = distance[int(kept[0]) :: step]
    # Within a slice the outline is farther away than the surface is in 3D.
    slices = slices * (1 + patch.make_noise(40)[: len(kept)].abs() * rng.uniform(0, 1.5))
    filled = patch.mix_slices(weights.round() if patch.draw_bool(0.2) else weights, slices)
    if patch.draw_bool(0.8):
        heights = patch.axes[0][int(kept[0]) :: step, 0, 0]
        empty = (slices < 0).sum((1, 2)) < rng.uniform(1, 180)
        low, high = heights.masked_fill(empty, 300).min(), heights.masked_fill(empty, -300).max()
        filled = torch.maximum(filled, torch.maximum(low - patch.axes[0], patch.axes[0] - high) - rng.uniform(0.5, 2.5))
    return filled


def skip_slices(patch: Patch, distance: Tensor, scan: Scan) -> Tensor:
    for height in patch.rng.uniform(-70, 70, patch.rng.integers(1, 4)):
        distance = torch.maximum(distance, patch.rng.uniform(0.5, 4) - (patch.axes[0] - height).abs())
    return distance


def offset_surface(patch: Patch, distance: Tensor, scan: Scan) -> Tensor:
    return distance + patch.rng.choice([-1, 1]) * patch.rng.uniform(2.5, 7)


def shift_mask(patch: Patch, distance: Tensor, scan: Scan) -> Tensor:
    return distance.roll(np.round(patch.draw_direction() * patch.rng.uniform(1.2, 2.5)).astype(int).tolist(), (0, 1, 2))


def oversmooth(patch: Patch, distance: Tensor, scan: Scan) -> Tensor:
    """Lose detail, as a low-resolution network or heavy smoothing does."""
    coarse = downsample(distance, int(patch.rng.choice([2, 4])))
    if patch.draw_bool(0.3):
        return F.interpolate(coarse[None, None], PATCH_SHAPE)[0, 0]
    return upsample(blur(coarse)) - patch.rng.uniform(0, 4)


def add_speckle(patch: Patch, distance: Tensor, scan: Scan) -> Tensor:
    rng = patch.rng
    return distance + patch.make_noise(rng.uniform(3, 9)) * patch.make_noise(60).abs() * rng.uniform(2, 7)


def remove_vessels(patch: Patch, distance: Tensor, scan: Scan) -> Tensor:
    """Cut out the bright vessels, or the dark lesions, as a threshold does."""
    rng = patch.rng
    scores = _standardise(torch.lerp(scan.hounsfield, blur(scan.hounsfield), rng.uniform(0, 1)), scan)
    excess = (scores * rng.choice([1, 1, 1, -1]) - rng.uniform(1.6, 3.5)).clamp(max=1) * 3
    return torch.maximum(distance, torch.minimum(excess, -scan.distance - rng.uniform(0, 3)))


def grow_region(patch: Patch, distance: Tensor, scan: Scan) -> Tensor:
    """Replace the mask by region growing on a threshold, at times tidied by closing."""
    rng, scores = patch.rng, _standardise(blur(scan.hounsfield), scan)
    similar = ((scores > -rng.uniform(1.3, 5)) & (scores < rng.uniform(1.5, 6))).float()
    similar = (blur(similar, int(rng.integers(0, 3))) > rng.uniform(0.35, 0.8)).float()
    passable = downsample(similar) > rng.uniform(0.3, 0.95)
    reached = downsample((scan.distance < -6).float()) * passable
    for _ in range(rng.integers(2, 19)):
        reached = dilate(reached) * passable
    grown = similar * (upsample(dilate(reached)) > 0.4)
    grown = (0.5 - blur(grown, int(rng.integers(0, 3)))) * 8 + rng.uniform(-1.8, 0.5)
    if patch.draw_bool(0.3):
        grown = torch.minimum(grown, scan.distance + rng.uniform(3, 25))
    return torch.maximum(grown, scan.distance - rng.uniform(8, 45)) if patch.draw_bool(0.3) else grown


def spread_locally(patch: Patch, distance: Tensor, scan: Scan) -> Tensor:
    """Use the result of an algorithm in some regions only, as a weak network's errors look."""
    wrong = (grow_region if patch.draw_bool(0.6) else grow_from_seeds)(patch, distance, scan)
    return torch.lerp(distance.clamp(-6, 6), wrong, (patch.make_noise(70) * 4 + patch.rng.uniform(-4, 2)).clamp(0, 1))


def grow_from_seeds(patch: Patch, distance: Tensor, scan: Scan) -> Tensor:
    """Replace the mask by a competition of geodesic distances from sparse strokes inside and outside the liver."""
    rng, values, truth = patch.rng, downsample(scan.hounsfield).clamp(-125, 275), downsample(scan.distance)
    planes = torch.zeros_like(values, dtype=torch.bool)
    planes[rng.integers(3, 9) :: rng.integers(5, 10)] = True
    planes[:, rng.integers(10, 22)] = True
    seeds = torch.stack([truth + rng.uniform(6, 16), truth - rng.uniform(8, 22)]).abs() < 5
    cost = torch.where(seeds & planes, 0.0, 1e5)
    offset = rng.uniform(0.5, 6)
    steps = [values.diff(dim=axis).abs() + offset for axis in range(3)]
    for _ in range(12):
        for axis, step in enumerate(steps, 1):
            first, second = (cost.narrow(axis, start, cost.shape[axis] - 1) for start in (0, 1))
            first.clamp_(max=second + step)
            second.clamp_(max=first + step)
    grown = _to_distance((cost[0] < cost[1]).float()) + patch.make_noise(rng.uniform(2, 5)) * rng.uniform(0, 1.5)
    # At full resolution a strong edge stops the front precisely.
    return torch.where((blur(scan.hounsfield) < -10) & (scan.distance > 0), grown.clamp(min=2), grown)


FAULT_WEIGHTS = {
    add_smooth_error: 2, add_jagged_slices: 2, add_blob_leaks: 2, add_organ_leaks: 3, remove_blobs: 3, remove_end: 1,
    interpolate_slices: 2.5, skip_slices: 1, offset_surface: 1, shift_mask: 0.5, oversmooth: 1, add_speckle: 1,
    remove_vessels: 1.5, grow_region: 4, spread_locally: 2.5, grow_from_seeds: 2.5,
}  # fmt: skip


def corrupt_mask(patch: Patch, scan: Scan) -> Tensor:
    """Return the signed distance to the label of `scan`, after zero to three random faults."""
    distance = scan.distance
    for _ in range(patch.draw_key({0: 0.2, 1: 0.58, 2: 0.18, 3: 0.04})):
        distance = patch.draw_key(FAULT_WEIGHTS)(patch, distance, scan)
    return distance


def _standardise(values: Tensor, scan: Scan) -> Tensor:
    """Return `values` in mean absolute deviations from the mean of the liver's core."""
    core = (scan.distance < -6).float()
    count = core.sum() + 1
    centred = values - (values * core).sum() / count
    return centred / ((centred.abs() * core).sum() / count + 1)


def _to_distance(coarse_occupancy: Tensor) -> Tensor:
    return upsample((0.5 - coarse_occupancy) * 8)
