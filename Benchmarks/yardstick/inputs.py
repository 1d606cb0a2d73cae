"""The kinds of input by name, and the cache of generated masks."""

import os
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from . import faulty_masks, partial_masks
from .cases import Case

type MaskGenerator = Callable[[Case, np.random.Generator], np.ndarray]

CACHE_DIRECTORY = Path.home() / ".cache" / "shapeprior-yardstick"
REFINE_KINDS: dict[str, MaskGenerator] = {
    "expert": lambda case, rng: case.truth,
    "leak": faulty_masks.add_leaks,
    "gap": faulty_masks.add_gaps,
    "grown": faulty_masks.segment_by_region_growing,
    "seeds": faulty_masks.segment_from_seeds,
    "threshold": faulty_masks.segment_by_threshold,
    "interpolated": faulty_masks.interpolate_six_slices,
    "jagged": faulty_masks.perturb_contours,
    "skipped": faulty_masks.drop_slices,
    "vessels": faulty_masks.remove_vessels,
}
COMPLETE_KINDS: dict[str, MaskGenerator] = {
    "slices3": partial_masks.paint_three_slices,
    "slices6": partial_masks.paint_six_slices,
    "cross": partial_masks.paint_orthogonal_slices,
    "half": partial_masks.paint_from_one_end,
    "tilted": partial_masks.paint_tilted_slices,
    "sphere": partial_masks.paint_with_sphere_brush,
    "rims": partial_masks.paint_contours,
    "fragment": partial_masks.paint_fragment,
    "slice1": partial_masks.paint_one_slice,
}
SEGMENT_KINDS: dict[str, MaskGenerator] = {"nothing": lambda case, rng: np.zeros_like(case.truth)}
GENERATORS = REFINE_KINDS | COMPLETE_KINDS | SEGMENT_KINDS


def generate_input(kind: str, case: Case, seed: int) -> np.ndarray:
    """Return the boolean input mask of this `kind` for `case`. It depends only on the arguments."""
    return GENERATORS[kind](case, np.random.default_rng([seed, zlib.crc32(case.name.encode())]))


def load_input(kind: str, case: Case, seed: int) -> np.ndarray:
    """Return the result of `generate_input`, from the cache if it is there."""
    path = CACHE_DIRECTORY / f"{kind}-{seed}-{zlib.crc32(case.truth.tobytes())}-{case.name}.npz"
    if not path.exists():
        CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        # Rename after writing, so that an interrupted or concurrent run never leaves a truncated entry.
        temporary_path = path.with_suffix(f".{os.getpid()}.npz")
        np.savez_compressed(temporary_path, generate_input(kind, case, seed))
        temporary_path.replace(path)
    with np.load(path) as archive:
        return archive["arr_0"]
