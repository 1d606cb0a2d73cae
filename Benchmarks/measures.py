"""Timing, metrics and output that several benchmarks share."""

import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from time import perf_counter

import numpy as np
import SimpleITK as sitk

from ShapePriorLib.arrays import Array
from ShapePriorLib.geometry.alignment import align_shapes
from ShapePriorLib.geometry.grid import Grid, Volume, compute_dice
from ShapePriorLib.geometry.rasterising import rasterise_surface
from ShapePriorLib.geometry.surface import Surface
from ShapePriorLib.priors.gaussian import learn_pca

type PointMap = Callable[[Array], Array]

# A child process inherits its parent's peak memory, so a small intermediate process launches the command.
_LAUNCHER = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:]).returncode
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(status, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


def time_call[Value](function: Callable[[], Value]) -> tuple[Value, float]:
    """Return the result of `function()` and its wall time in seconds."""
    start = perf_counter()
    return function(), perf_counter() - start


def measure_best_time(function: Callable[[], object], repeat_count: int = 3) -> float:
    """Return the shortest wall time in seconds of `repeat_count` calls of `function`."""
    return min(time_call(function)[1] for _ in range(repeat_count))


def measure_command(*arguments: object) -> str:
    """Run `shapeprior` with `arguments`, and describe its time, peak memory and number of reported errors."""
    command = [sys.executable, "-c", _LAUNCHER, sys.executable, "-m", "ShapePriorLib", *map(str, arguments)]
    process, seconds = time_call(lambda: subprocess.run(command, capture_output=True, text=True, check=True))
    status, cpu_seconds, peak = map(float, process.stdout.split()[-3:])
    error_count, gibibytes = process.stderr.count("error:"), peak / (2**30 if sys.platform == "darwin" else 2**20)
    assert error_count or not status, process.stderr
    return f"{seconds:.2f} s, {cpu_seconds:.1f} s of CPU time, {gibibytes:.2f} GiB, {error_count} errors"


def run_parts(parts: dict[str, Callable[[], None]]) -> None:
    """Run the `parts` that the command line names, or all of them."""
    for name in sys.argv[1:] or parts:
        parts[name]()


def print_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """Print `header` and `rows` as a Markdown table."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def upsample_image(image: sitk.Image, slices: int = 300, *, is_scan: bool = False) -> sitk.Image:
    """Resample a mask, or a scan if `is_scan`, to 512 x 512 x `slices` voxels, as in a clinical CT."""
    size = 512, 512, slices
    spacing = [step * old / new for step, old, new in zip(image.GetSpacing(), image.GetSize(), size, strict=True)]
    source = image if is_scan else sitk.Cast(image, sitk.sitkFloat32)
    geometry = image.GetOrigin(), spacing, image.GetDirection()
    upsampled = sitk.Resample(source, size, sitk.Transform(), sitk.sitkLinear, *geometry)
    return upsampled if is_scan else upsampled > 0.5


def compute_surface_dice(surface: Surface, mask: Volume) -> float:
    """Return the Dice of `surface` and `mask` on the mask's grid, extended to contain the surface."""
    indices = mask.grid.to_index(surface.points)
    lower_padding = np.maximum(-np.floor(indices.min(axis=0)), 0).astype(int)
    upper_padding = np.maximum(np.ceil(indices.max(axis=0)) + 1 - mask.grid.shape, 0).astype(int)
    grid = mask.grid.crop(tuple(map(slice, (-lower_padding).tolist(), (mask.grid.shape + upper_padding).tolist())))
    return compute_dice(rasterise_surface(surface, grid), np.pad(mask.voxels, np.c_[lower_padding, upper_padding]))


def compute_generalisation_error(training: Array, held_out: Array) -> float:
    """Return the mean distance (mm) of `held_out` shapes (M, N, 3) from their PCA reconstruction from `training`."""
    shapes = align_shapes(np.r_[training, held_out])
    pca, held_out = learn_pca(shapes[: len(training)]), shapes[len(training) :]
    return float(np.linalg.norm(pca.shape(pca.compute_scores(held_out)) - held_out, axis=2).mean())


def warp_mask(mask: Volume, seed: int, distance: float = 10, width: float = 50) -> tuple[sitk.Image, PointMap]:
    """Return a randomly warped copy of `mask`, and the map from points of the copy to points of `mask`.

    The warp is a sum of Gaussians of standard deviation `width` mm, with a mean displacement of `distance` mm.
    """
    rng, interior_points = np.random.default_rng(seed), mask.grid.to_world(np.argwhere(mask.voxels)[::997])
    centres, directions = interior_points.mean(axis=0) + rng.uniform(-110, 110, (30, 3)), rng.normal(size=(30, 3))

    def compute_displacements(points: Array) -> Array:
        terms = (
            np.exp(-np.sum((points - centre) ** 2, axis=-1, keepdims=True) / (2 * width**2)) * direction
            for centre, direction in zip(centres, directions, strict=True)
        )
        return sum(terms, np.zeros(points.shape))

    strength = distance / np.linalg.norm(compute_displacements(interior_points), axis=1).mean()
    grid = Grid.from_bounds(mask.grid.corners, 2, 3 * distance)
    grid_points = grid.compute_positions()
    warped_mask = Volume(mask.interpolate_at(grid_points + strength * compute_displacements(grid_points)) > 0.5, grid)
    return warped_mask.to_image(), lambda points: points + strength * compute_displacements(points)
