"""The grid of a training example, and random fields and filters on it."""

from collections.abc import Mapping
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ShapePriorLib.geometry.morphology import dilate_voxels
from ShapePriorLib.networks.ct_input import SPACING_MM

PATCH_SHAPE = (64, 64, 80)


class Patch:
    """A grid of `PATCH_SHAPE` voxels. Vectors are in array order (z, y, x), in mm from its centre."""

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        axes = [(torch.arange(count) - (count - 1) / 2) * SPACING_MM for count in PATCH_SHAPE]
        self.axes = [axes[0][:, None, None], axes[1][:, None], axes[2]]
        self.positions = torch.stack(torch.meshgrid(*axes, indexing="ij"), -1)
        self.zeros = torch.zeros(PATCH_SHAPE)

    def draw_bool(self, probability: float) -> bool:
        return self.rng.random() < probability

    def draw_key[Key](self, weights: Mapping[Key, float]) -> Key:
        """Return a key of `weights`, with a probability proportional to its value."""
        probabilities = np.array([*weights.values()], float)
        return list(weights)[self.rng.choice(len(weights), p=probabilities / probabilities.sum())]

    def draw_direction(self) -> np.ndarray:
        direction = self.rng.normal(size=3)
        return direction / np.linalg.norm(direction)

    def draw_point(self, region: Tensor) -> Tensor:
        """Return the position (3,) of a random voxel of the boolean `region`."""
        indices = np.flatnonzero(region.numpy())
        return self.get_position(self.rng.choice(indices) if len(indices) else 0)

    def get_position(self, flat_index: int) -> Tensor:
        return self.positions.reshape(-1, 3)[flat_index]

    def to_tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(np.ascontiguousarray(array), dtype=torch.float32)

    def make_noise(self, scale_mm: float, z_scale_mm: float | None = None) -> Tensor:
        """Return smooth noise of about unit variance."""
        scales = (z_scale_mm or scale_mm, scale_mm, scale_mm)
        shape = [int(count * SPACING_MM / scale) + 2 for count, scale in zip(PATCH_SHAPE, scales, strict=True)]
        return upsample(1.7 * torch.randn(shape))

    def measure_distance(self, point: Tensor, scales: np.ndarray | None = None) -> Tensor:
        """Return each voxel's distance from `point`, with the axes multiplied by `scales`."""
        scales = np.ones(3) if scales is None else scales
        z, y, x = (((self.axes[axis] - point[axis]) * float(scales[axis])).square() for axis in range(3))
        return (z + y + x).sqrt()

    def make_blob(self, region: Tensor, radius_mm: float) -> Tensor:
        """Return the signed distance to an irregular ellipsoid, centred on a random voxel of `region`."""
        distance = self.measure_distance(self.draw_point(region), np.exp(self.rng.normal(0, 0.25, 3)))
        return distance - radius_mm + self.make_noise(22) * (radius_mm * self.rng.uniform(0, 0.16))

    def project(self, direction: np.ndarray, distance: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return each voxel's height along `direction`, and the lowest and highest where `distance` is negative."""
        z, y, x = (axis * float(part) for axis, part in zip(self.axes, direction, strict=True))
        height, outside = z + y + x, distance > 0
        return height, height.masked_fill(outside, 300).min(), height.masked_fill(outside, -300).max()

    def mix_slices(self, weights: np.ndarray, volume: Tensor) -> Tensor:
        """Return the slices that `weights` (new slices, old slices) mix from those of `volume`."""
        return torch.tensordot(self.to_tensor(weights), volume, 1)

    def to_occupancy(self, distance: Tensor, ramp_mm: float = 4.0) -> Tensor:
        return (0.5 - distance / ramp_mm).clamp(0, 1)


def make_interpolation(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """Return the matrix (new, old) that interpolates linearly between values at the ascending positions `old`."""
    index = np.interp(new, old, np.arange(len(old)))
    return np.maximum(1 - np.abs(index[:, None] - np.arange(len(old))), 0)


def upsample(volume: Tensor) -> Tensor:
    """Return `volume` interpolated linearly onto the patch."""
    return _mix_axes(volume, *map(_get_resizing_matrix, PATCH_SHAPE, volume.shape))


def downsample(volume: Tensor, factor: int = 2) -> Tensor:
    return F.avg_pool3d(volume[None], factor)[0]


def blur(volume: Tensor, repeat_count: int = 1) -> Tensor:
    """Return `volume` after `repeat_count` passes of a binomial filter."""
    return _mix_axes(volume, *(_get_blurring_matrix(count, repeat_count) for count in volume.shape))


def dilate(volume: Tensor) -> Tensor:
    return torch.from_numpy(dilate_voxels(volume.numpy()))


def _mix_axes(volume: Tensor, z: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """Apply a matrix along each axis. On the CPU this is many times faster than torch's 3D pooling and resizing."""
    return torch.tensordot(z, y @ (volume @ x.T), 1)


@cache
def _get_resizing_matrix(new_count: int, old_count: int) -> Tensor:
    positions = (np.arange(new_count) + 0.5) * old_count / new_count - 0.5
    return torch.tensor(make_interpolation(positions, np.arange(old_count)), dtype=torch.float32)


@cache
def _get_blurring_matrix(count: int, repeat_count: int) -> Tensor:
    weights = (2 - (torch.arange(count) - torch.arange(count)[:, None]).abs()).clamp(min=0).float()
    return (weights / weights.sum(1, keepdim=True)).matrix_power(repeat_count)
