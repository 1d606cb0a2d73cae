"""Morphology on boolean masks. It is independent of the library, so that the inputs do not change when that does."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage


def compute_distance_to(mask: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Return each voxel's distance to `mask` in millimetres, which is zero inside it."""
    image = sitk.GetImageFromArray(mask.astype(np.uint8))
    image.SetSpacing(spacing[::-1].tolist())
    signed_distance = sitk.SignedMaurerDistanceMap(image, squaredDistance=False, useImageSpacing=True)
    return np.maximum(sitk.GetArrayFromImage(signed_distance), 0)


def extract_boundary(mask: np.ndarray) -> np.ndarray:
    """Return the voxels of `mask` that share a face with the background."""
    return mask & ~ndimage.binary_erosion(mask)


def keep_largest_component(mask: np.ndarray) -> np.ndarray:
    """Return the largest connected component of `mask`."""
    components, component_count = ndimage.label(mask)
    return components == np.bincount(components.ravel())[1:].argmax() + 1 if component_count else mask


def keep_seeded_component(mask: np.ndarray, seed_mask: np.ndarray) -> np.ndarray:
    """Return the connected component of `mask` that overlaps `seed_mask` most."""
    components, _ = ndimage.label(mask)
    return components == np.bincount(components[mask & seed_mask]).argmax()


def apply_opening(mask: np.ndarray, radius_mm: float, spacing: np.ndarray) -> np.ndarray:
    """Return the largest component of `mask` after opening with a ball of `radius_mm`."""
    eroded = keep_largest_component(compute_distance_to(~mask, spacing) > radius_mm)
    return mask & (compute_distance_to(eroded, spacing) <= radius_mm + spacing.min())


def apply_closing(mask: np.ndarray, radius_mm: float, spacing: np.ndarray) -> np.ndarray:
    """Return `mask` after closing with a ball of `radius_mm`, with its cavities filled."""
    background = compute_distance_to(mask, spacing) > radius_mm
    return ndimage.binary_fill_holes(mask | (compute_distance_to(background, spacing) > radius_mm))
