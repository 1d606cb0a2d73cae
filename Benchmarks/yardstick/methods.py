"""The methods that the yardstick compares: the library, and the Segment Editor's own effects."""

from collections.abc import Callable
from typing import Any

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

import ShapePriorLib as sp

from .cases import convert_to_image, convert_to_mask, get_spacing
from .inputs import COMPLETE_KINDS, SEGMENT_KINDS
from .morphology import apply_closing, apply_opening
from .slicer_filters import fill_between_slices

# Maps the kind of input, its mask, the scan or None, and optional clicks (`inside`, `outside`) to the output mask.
type Method = Callable[..., sitk.Image]

# The closing and opening radii in millimetres that scored best on the CT set. No radius improved the other kinds.
BEST_RADII_MM = {"leak": (0, 10), "grown": (6, 6), "seeds": (0, 6), "threshold": (0, 8), "vessels": (3, 0)}


def create_library_method(model_name: str, prior: str = "auto", accept: str | None = None) -> Method:
    """Return a method that calls the model `model_name` with `prior`. It returns a refused mask unchanged."""
    model = sp.load(model_name)
    refine_options: dict[str, Any] = {"accept": accept} if accept else {}

    def apply_model(kind: str, mask: sitk.Image, scan: Any, **clicks: Any) -> sitk.Image:
        try:
            if kind in SEGMENT_KINDS:
                return model.segment(scan, prior=prior, **clicks).mask
            if kind in COMPLETE_KINDS:
                return model.complete(mask, image=scan, prior=prior, **clicks).mask
            return model.refine(mask, image=scan, prior=prior, **clicks, **refine_options).mask
        except sp.ShapePriorError:
            return mask

    return apply_model


def apply_slicer_tools(kind: str, mask: sitk.Image, scan: sitk.Image | None) -> sitk.Image:
    """Apply the best effect for `kind`: Fill between slices, or the morphology of Smoothing and Islands."""
    voxels, spacing = convert_to_mask(mask), get_spacing(mask)
    if kind in COMPLETE_KINDS or kind == "skipped":
        return convert_to_image(fill_between_slices(voxels), mask)
    if kind == "jagged":
        return convert_to_image(ndimage.gaussian_filter(voxels.astype(np.float32), 3 / spacing) > 0.5, mask)
    closing_mm, opening_mm = BEST_RADII_MM.get(kind, (0, 0))
    if closing_mm:
        voxels = apply_closing(voxels, closing_mm, spacing)
    if opening_mm:
        voxels = apply_opening(voxels, opening_mm, spacing)
    return convert_to_image(voxels, mask)
