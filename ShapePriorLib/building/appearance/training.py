"""Training the appearance model from surfaces and their scans."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from ...arrays import Array
from ...errors import ShapePriorError
from ...geometry.grid import Volume
from ...geometry.kernels import compute_kernel_modes
from ...geometry.reflection import reflect_grid
from ...geometry.surface import Surface
from ...io.images.files import count_reader_threads
from ...io.images.scans import ScanSource, read_scan
from ...networks.appearance.patches import compute_surface_radius
from ...networks.appearance.perceptron import BATCH_SIZE, Perceptron, train_perceptron
from ...networks.appearance.search import OFFSETS, Appearance, Level, measure_field_of_view
from ...parallel import map_cases
from ...progress import Progress, ignore_progress
from .examples import Examples, ExampleSampler

COARSEST_SPACING = 0.125  # In organ radii.
FINEST_SPACING_RANGE = (0.02, 0.07)  # In organ radii. Within this range, it is proportional to the voxel spacing.
LEVEL_COUNT = 3
EXAMPLES_PER_CASE, MAX_EXAMPLES = 3000, 450_000
EPOCHS = 5
HIDDEN_SIZES = (192, 128)
POSITION_CODE_SIZE = 24


class TrainingCase(NamedTuple):
    """A case's `name`, `surface` and `scan`. If `mirrored`, the surface is already reflected and the scan is not."""

    name: str
    surface: Surface
    scan: ScanSource
    mirrored: bool = False

    def load_scan(self) -> Volume:
        """Read the scan, reflect it if the case is mirrored, and check that it covers the surface."""
        scan = read_scan(self.scan, name=f"the scan of {self.name}")
        grid = reflect_grid(scan.grid) if self.mirrored else scan.grid
        if grid.dimension != self.surface.dimension:
            raise ShapePriorError(f"{self.name}: is {self.surface.dimension}D, and its scan is {grid.dimension}D")
        if (coverage := grid.contains_points(self.surface.points).mean()) < 0.9:
            raise ShapePriorError(f"{self.name}: its scan does not cover it ({coverage:.0%} inside); check its origin")
        return Volume(scan.voxels, grid)


def train_appearance(
    mean: Surface,
    modes: Array,
    cases: Sequence[TrainingCase],
    *,
    seed: int = 0,
    executor: Executor | None = None,
    progress: Progress = ignore_progress,
) -> Appearance:
    """Train one network for each search level on `cases`, with random numbers from `seed`.

    `modes` (K, N, d) are the shape modes about the surface `mean`, in mm. Each scan is read once for each level, on
    `executor`, and is not kept in memory. `progress` is the progress callback.
    """
    radius, rng = compute_surface_radius(mean), np.random.default_rng(seed)
    max_case_count = 10 * MAX_EXAMPLES // EXAMPLES_PER_CASE  # Leaves each case at least two displaced surfaces.
    cases = [cases[index] for index in np.sort(rng.permutation(len(cases))[:max_case_count])]

    thread_count = count_reader_threads(case.scan for case in cases)

    def map_or_raise(function: Callable[[Any], Any], items: Sequence[Any], stage: str) -> list[Any]:
        outcomes = map_cases(
            function, items, stage=stage, executor=executor, max_thread_count=thread_count, progress=progress
        )
        if errors := [outcome for outcome in outcomes if isinstance(outcome, ShapePriorError)]:
            raise errors[0]
        return outcomes

    placements = map_or_raise(_measure_placement, cases, "Reading scans")
    *centre, radius_fraction, voxel_fraction = np.median(placements, axis=0).tolist()
    codes = compute_kernel_modes(mean, [(0.4 * radius, 1)], 100)[:POSITION_CODE_SIZE]
    codes = np.ascontiguousarray(codes.T / codes.std(axis=1).mean())
    smooth_fields = compute_kernel_modes(mean, [(0.6 * radius, 0.8), (0.2 * radius, 0.6)], 60)
    sampler = ExampleSampler(mean.points / radius, modes[:40] / np.float32(radius), smooth_fields)
    count, levels = min(EXAMPLES_PER_CASE, MAX_EXAMPLES // len(cases)), []
    spacings = np.geomspace(COARSEST_SPACING, np.clip(0.7 * voxel_fraction, *FINEST_SPACING_RANGE), LEVEL_COUNT)
    for number, spacing in enumerate(spacings.tolist(), 1):
        suffix = f"{number} of {LEVEL_COUNT}"
        sample_case = partial(_sample_case, sampler, spacing, number == 1, count)
        seeded_cases = list(zip(cases, rng.spawn(len(cases)), strict=True))
        parts = map_or_raise(sample_case, seeded_cases, f"Sampling scans, {suffix}")
        examples = Examples(*map(np.concatenate, zip(*parts, strict=True)))
        network = _train_network(examples, codes, rng, partial(progress, f"Learning appearance, {suffix}"))
        levels.append(Level(spacing, network))
    return Appearance(tuple(levels), codes, np.array(centre), radius_fraction)


def _measure_placement(case: TrainingCase) -> Array:
    """Return the organ's centre and radius relative to the image, and the voxel spacing in organ radii, as (d + 2,)."""
    grid, radius = case.load_scan().grid, compute_surface_radius(case.surface)
    corner, extent, image_radius = measure_field_of_view(grid)
    centre = (case.surface.points.mean(axis=0) - corner) / extent
    return np.r_[centre, radius / image_radius, grid.spacing.min() / radius]


def _sample_case(
    sampler: ExampleSampler, spacing: float, coarsest: bool, count: int, item: tuple[TrainingCase, np.random.Generator]
) -> Examples:
    case, rng = item
    return sampler.sample_examples(case.surface, case.load_scan(), spacing, coarsest, count, rng)


def _train_network(
    examples: Examples, codes: Array, rng: np.random.Generator, progress: Callable[[int, int], None]
) -> Perceptron:
    negative = np.isnan(examples.offset)[:, None]
    offset = np.nan_to_num(examples.offset).clip(OFFSETS[0], OFFSETS[-1])[:, None]
    targets = np.hstack([softmax(-np.minimum(3 * (OFFSETS - offset) ** 2, 30), axis=1) * ~negative, negative])

    def get_batch(rows: Array) -> tuple[Array, Array]:
        return np.hstack([examples.features[rows], codes[examples.point_index[rows]]]), targets[rows]

    return train_perceptron(get_batch, len(targets), HIDDEN_SIZES, EPOCHS * len(targets) // BATCH_SIZE, rng, progress)
