"""Masks for calibrating the confidence: what real algorithms, and other raters, make of the training scans."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from scipy import ndimage

from Training.data import DATA_DIRECTORY

from ..yardstick.cases import Case, read_cases
from ..yardstick.inputs import load_input
from ..yardstick.morphology import apply_closing, compute_distance_to

KINDS = ("expert", "leak", "gap", "grown", "seeds", "threshold", "interpolated", "jagged")


def generate_drafts() -> Iterator[tuple[Case, dict[str, np.ndarray]]]:
    """Yield every patient with a correct mask, and every third also with a faulty mask of each of `KINDS`.

    The network has learned these patients' labels, so the drafts are made from, and judged by, another rater's.
    """
    for index, case in enumerate(read_cases(DATA_DIRECTORY / "liver-ct", 1, [])):
        rng = np.random.default_rng(index)
        truth = _simulate_rater(case, rng, 1.6 if index % 3 else 1) if index % 6 < 5 else case.truth
        if index % 3 == 0:
            varied = replace(case, truth=truth, neighbours=list(islice(_find_neighbours(case, rng), 3)))
            yield varied, {kind: load_input(kind, varied, 0) for kind in KINDS}
        else:
            varied = replace(case, truth=_exclude_vessels(case, truth, rng) if index % 2 else truth)
            yield varied, {"expert": varied.truth}


def _exclude_vessels(case: Case, truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return `truth` without its large vessels and a margin around them, as raters who label those separately do."""
    smoothed = ndimage.gaussian_filter(case.intensities.astype(np.float32), 3 / case.spacing)
    vessels = smoothed > np.percentile(smoothed[truth], rng.uniform(98.5, 99.7))
    return truth & (compute_distance_to(vessels & truth, case.spacing) > rng.uniform(2, 4))


def _simulate_rater(case: Case, rng: np.random.Generator, strength: float) -> np.ndarray:
    """Return the label with another habit at vessels and fat, and a boundary moved by about `strength` / 2 mm."""
    truth = apply_closing(case.truth, 11, case.spacing) if rng.random() < 0.5 else case.truth
    noise = ndimage.gaussian_filter(rng.standard_normal(truth.shape, np.float32), 6 / case.spacing)
    occupancy = ndimage.gaussian_filter(truth.astype(np.float32), 2 * strength / case.spacing)
    varied = occupancy > np.clip(rng.normal(0.56, 0.1) + 0.15 * noise / noise.std(), 0.1, 0.9)
    return varied & (case.intensities > -30) if rng.random() < 0.5 else varied


def _find_neighbours(case: Case, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield bodies of soft tissue beside the liver, since this data set labels no other organ."""
    distance = compute_distance_to(case.truth, case.spacing)
    tissue = (ndimage.gaussian_filter(case.intensities.astype(np.float32), 2 / case.spacing) > 10) & (distance > 2)
    depth = compute_distance_to(~tissue, case.spacing)
    indices = np.indices(tissue.shape, np.float32, sparse=True)
    for centre in rng.permutation(np.argwhere((depth > 8) & (distance < 25))):
        offsets = ((index - middle) * step for index, middle, step in zip(indices, centre, case.spacing, strict=True))
        yield tissue & (sum(offset**2 for offset in offsets) < rng.uniform(25, 50) ** 2)
