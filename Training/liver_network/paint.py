"""Simulated paint and clicks."""

import numpy as np
import torch
from torch import Tensor

from ShapePriorLib.networks.ct_input import CLICK_DECAY_MM, MIN_PAINT_OCCUPANCY, SPACING_MM

from .patch import Patch, blur, dilate

PAINT_WEIGHTS = {"slices": 44, "cross": 10, "sphere": 8, "rims": 8, "block": 9, "fragment": 9, "strokes": 8, "dabs": 4}


def simulate_paint(patch: Patch, distance: Tensor, kind: str) -> Tensor:
    """Return the paint channel for paint of a `kind` in `PAINT_WEIGHTS`, on the organ where `distance` is negative."""
    occupancy = _draw_occupancy(patch, distance, kind)
    return occupancy / dilate(occupancy).clamp(min=MIN_PAINT_OCCUPANCY)


def _draw_occupancy(patch: Patch, distance: Tensor, kind: str) -> Tensor:
    rng = patch.rng
    if patch.draw_bool(0.25):
        distance = distance + patch.make_noise(20) * rng.uniform(0, 2)
    inside = patch.to_occupancy(distance, rng.uniform(3.3, 5))
    if kind == "dabs":
        blobs = [patch.make_blob(distance < -8, rng.uniform(5, 35)) for _ in range(rng.integers(1, 4))]
        return inside * patch.to_occupancy(torch.stack(blobs).amin(0))
    normal = np.eye(3)[rng.choice(3, p=[0.8, 0.12, 0.08])] * rng.choice([-1, 1])
    normal += rng.normal(0, 1 if kind == "fragment" else rng.choice([0, 0.12, 0.5], p=[0.65, 0.29, 0.06]), 3)
    height, low, high = patch.project(normal / np.linalg.norm(normal), distance)
    if kind in ("block", "fragment"):
        roughness = patch.make_noise(rng.uniform(10, 40)) * rng.uniform(0, 6) * (kind == "fragment")
        return inside * patch.to_occupancy(height + roughness - low - (high - low) * rng.uniform(0.2, 0.92))
    if kind == "cross":
        centre = rng.normal([12, 0, -25], 15)
        z, y, x = ((axis - part).abs() for axis, part in zip(patch.axes, centre, strict=True))
        offset = torch.minimum(torch.minimum(z, y), x)
    else:
        count = rng.choice([1, 1, 2, 3, 3, 4, 5, 6, 6, 8, 12])
        fractions = (np.arange(count) + 0.5 + rng.normal(0, rng.uniform(0, 0.35), count)) / count
        levels = low + patch.to_tensor(fractions.clip(0.03, 0.97)) * (high - low)
        offset = (height - levels[:, None, None, None]).abs().amin(0)
    if kind == "sphere":
        radius = rng.uniform(4, 14)
        return inside * patch.to_occupancy(torch.hypot((distance + 0.8 * radius).clamp(min=0), offset) - radius)
    paint = inside * (1 - offset / rng.uniform(SPACING_MM, 5.5)).clamp(min=0)
    if kind == "rims":
        return paint * patch.to_occupancy(-distance - rng.uniform(1.5, 7))
    if kind == "strokes":
        strokes = patch.make_noise(rng.uniform(25, 60)).abs() * 15 - rng.uniform(1.5, 7)
        return paint * patch.to_occupancy(torch.maximum(strokes, distance + rng.uniform(0, 12)))
    if kind == "slices" and patch.draw_bool(0.15):  # One slice is only partly painted.
        across, first, last = patch.project(patch.draw_direction(), distance)
        unpainted = across + patch.make_noise(30) * rng.choice([0, 8]) > torch.lerp(first, last, rng.uniform(0.3, 0.7))
        return paint * ~(unpainted & ((height - levels[rng.integers(count)]).abs() < 6))
    return paint


def simulate_clicks(patch: Patch, error: Tensor) -> Tensor:
    """Return the click channel for one to five clicks deep in `error`, which is 1 where organ is missing, -1 where
    there is too much, and 0 elsewhere.
    """
    depth = blur(error, 2).abs() * error.abs() * (1 + 0.15 * patch.make_noise(30))
    channel = patch.zeros
    for _ in range(patch.rng.integers(1, 6)):
        index = int(depth.numpy().argmax())
        distance = patch.measure_distance(patch.get_position(index))
        channel = channel + error.flatten()[index] * (-distance / CLICK_DECAY_MM).exp()
        depth = depth * (distance > 25)
    return channel
