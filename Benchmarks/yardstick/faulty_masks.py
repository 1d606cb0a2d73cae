"""Inputs for `refine`. Each generator takes a case and a random generator, and returns a boolean mask.

Some corrupt the ground truth. The others run a real segmentation algorithm on the scan.
"""

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from .cases import Case
from .morphology import (
    apply_closing,
    compute_distance_to,
    extract_boundary,
    keep_largest_component,
    keep_seeded_component,
)
from .partial_masks import find_occupied_slices, keep_axial_slices, paint_six_slices
from .slicer_filters import fill_between_slices, grow_from_seeds


def add_leaks(case: Case, rng: Generator) -> np.ndarray:
    """Extend the mask by up to 45 mm into three of the patient's neighbouring organs."""
    distance = compute_distance_to(case.truth, case.spacing)
    mask = case.truth.copy()
    for index in rng.permutation(len(case.neighbours))[:3]:
        neighbour = case.neighbours[index] & (distance < 45)
        if neighbour.any():
            mask |= neighbour | (distance + compute_distance_to(neighbour, case.spacing) <= 8)
    return keep_largest_component(mask)


def add_gaps(case: Case, rng: Generator) -> np.ndarray:
    """Remove two regions at the surface, as when a threshold excludes a lesion."""
    mask = case.truth.copy()
    for centre in rng.choice(np.argwhere(extract_boundary(case.truth)), 2):
        mask &= ~_generate_irregular_ball(case, centre, rng.uniform(30, 45), rng)
    return mask


def perturb_contours(case: Case, rng: Generator) -> np.ndarray:
    """Displace the contour of each axial slice independently, with a standard deviation of 3 mm."""
    mask, spacing = np.zeros_like(case.truth), case.spacing[1:]
    for z in find_occupied_slices(case.truth):
        plane = case.truth[z]
        noise = ndimage.gaussian_filter(rng.normal(size=plane.shape), 12 / spacing)
        mask[z] = compute_distance_to(plane, spacing) - compute_distance_to(~plane, spacing) < 3 * noise / noise.std()
    return mask


def drop_slices(case: Case, rng: Generator) -> np.ndarray:
    """Clear two inner axial slices, as a faulty export does."""
    return case.truth & ~keep_axial_slices(case, rng.uniform(0.25, 0.85, 2))


def remove_vessels(case: Case, rng: Generator) -> np.ndarray:
    """Remove the bright vessels inside the organ. The outer surface stays correct, so refining must not dilate it."""
    smoothed = _smooth_scan(case, 1)
    interior = compute_distance_to(~case.truth, case.spacing) > 2
    return case.truth & ~(interior & (smoothed > np.percentile(smoothed[interior], 96)))


def segment_by_region_growing(case: Case, rng: Generator) -> np.ndarray:
    """Grow a region on the scan from the voxels more than 15 mm inside the organ."""
    smoothed = _smooth_scan(case, 1.5)
    seed_mask = compute_distance_to(~case.truth, case.spacing) > 15
    low, high = np.percentile(smoothed[seed_mask], [6, 97])
    in_range = ((smoothed > low) & (smoothed < high)).astype(np.float32)
    return keep_seeded_component(ndimage.gaussian_filter(in_range, 2 / case.spacing) > 0.6, seed_mask)


def segment_by_threshold(case: Case, rng: Generator) -> np.ndarray:
    """Threshold the scan, then apply opening, component selection and closing."""
    smoothed = _smooth_scan(case, 1.2)
    low, median, high = np.percentile(smoothed[case.truth], [25, 50, 75])
    in_range = abs(smoothed - median) < rng.uniform(1.3, 1.9) * (high - low)
    eroded = keep_seeded_component(compute_distance_to(~in_range, case.spacing) > 3, case.truth)
    opened = in_range & (compute_distance_to(eroded, case.spacing) <= 3 + case.spacing.min())
    return apply_closing(opened, 4, case.spacing)


def segment_from_seeds(case: Case, rng: Generator) -> np.ndarray:
    """Run Slicer's Grow from seeds."""
    seed_labels = paint_seeds(case, rng)
    (bounds,) = ndimage.find_objects(np.minimum(seed_labels, 1))
    box = tuple(slice(max(0, side.start - 5), side.stop + 5) for side in bounds)
    mask = np.zeros_like(case.truth)
    mask[box] = grow_from_seeds(case.intensities[box], seed_labels[box]) == 1
    return mask


def interpolate_six_slices(case: Case, rng: Generator) -> np.ndarray:
    """Run Slicer's Fill between slices on six axial slices."""
    return fill_between_slices(paint_six_slices(case, rng))


def _smooth_scan(case: Case, sigma_mm: float) -> np.ndarray:
    return ndimage.gaussian_filter(case.intensities.astype(np.float32), sigma_mm / case.spacing)


def _generate_irregular_ball(case: Case, centre: np.ndarray, radius_mm: float, rng: Generator) -> np.ndarray:
    indices: tuple[np.ndarray, ...] = np.indices(case.truth.shape, dtype=np.float32, sparse=True)
    offsets = [(index - middle) * step for index, middle, step in zip(indices, centre, case.spacing, strict=True)]
    ripple = sum(np.sin(offset / rng.uniform(8, 16) + rng.uniform(0, 6)) for offset in offsets)
    distance: np.ndarray = np.sqrt(sum((offset * rng.uniform(0.8, 1.25)) ** 2 for offset in offsets))
    return distance < radius_mm * (1 + 0.06 * ripple)


def paint_seeds(case: Case, rng: Generator) -> np.ndarray:
    """Return strokes of label 1 inside the organ and label 2 around it, on three axial slices and one coronal slice."""
    planes, fractions = np.zeros_like(case.truth), np.array([0.25, 0.55, 0.85]) + rng.uniform(-0.05, 0.05, 3)
    planes[find_occupied_slices(keep_axial_slices(case, fractions))] = True
    planes[:, round(ndimage.center_of_mass(case.truth)[1])] = True
    inside, outside = compute_distance_to(~case.truth, case.spacing), compute_distance_to(case.truth, case.spacing)
    return planes * ((abs(inside - 13) < 3) + 2 * (abs(outside - 15) < 3)).astype(np.uint8)
