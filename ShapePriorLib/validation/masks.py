"""Refusing a mask that the model cannot explain, since a plausible but wrong organ is the worst result."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..fitting.fitting_model import FittingModel
from ..fitting.preprocessed_mask import PreprocessedMask
from ..fitting.refusal import RefusalError
from ..geometry.alignment import compute_rms_radius
from ..geometry.components import label_components
from .diagnosis import InputDefect, describe_sizes, diagnose_mask, is_possible_size

MAX_RADIUS_RATIO = 4  # Between the mask and the model, either way.
MAX_EXTENT_RATIO = 1.4  # Of extent per radius, relative to the model's. An organ split by a gap stays below it.
MIN_SOLID_FRACTION, MIN_DEPTH, MIN_SAMPLE_COUNT = 0.6, 0.15, 100  # The depth is in organ radii.
MIN_SUPPORT = 0.19
MAX_DIAGNOSED_RAGGEDNESS = 0.9


@dataclass(frozen=True, eq=False)
class MaskValidator:
    """The checks of `mask`, called `name` in messages, against `model`. The diagnosis runs at most once."""

    model: FittingModel
    mask: PreprocessedMask
    name: str

    @cached_property
    def defect(self) -> InputDefect | None:
        """The whole-mask defect, certain or suspected, or None."""
        if self._is_too_ragged:
            return None
        mask, pixel_width = self.mask, self.mask.grid.nominal_pixel_width
        return diagnose_mask(self.model, mask.samples, mask.radius, mask.is_in_field_of_view, pixel_width).defect

    def check_mask(self) -> None:
        """Raise `RefusalError` if the mask's dimension, size, topology or orientation rules out the model's organ."""
        self.model.check_dimension(self.name, self.mask.grid)
        if reason := self._find_rejection_reason():
            raise self._make_refusal(reason)
        if self.defect and self.defect.is_certain:
            raise RefusalError(self.name, self.defect.reason, self.defect.kind)

    def check_support(self, support: float) -> None:
        """Raise `RefusalError` if `support`, the boundary weight that agrees with the fit, is unexpectedly low."""
        if support < MIN_SUPPORT and not self._is_too_ragged and not self.mask.truncated_faces:
            cause = f"boundary support {support:.2f} is below the minimum {MIN_SUPPORT}"
            raise self._make_refusal(f"{cause}; check that label and model refer to the same organ")

    @property
    def _is_too_ragged(self) -> bool:
        """Whether the shape cannot identify the organ: region growing can flood half the body and still contain it."""
        return self.mask.raggedness > MAX_DIAGNOSED_RAGGEDNESS

    def _find_rejection_reason(self) -> str | None:
        model, mask = self.model, self.mask
        if not 1 / MAX_RADIUS_RATIO < mask.radius / model.radius < MAX_RADIUS_RATIO:
            sizes = describe_sizes(model, mask.radius, mask.grid.nominal_pixel_width)
            return f"{sizes}; check the label and its spacing"
        solid_size = np.count_nonzero(mask.occupancy.voxels > 0.5) * mask.occupancy.grid.voxel_size
        if solid_size < MIN_SOLID_FRACTION * mask.size or mask.signed_distance.voxels.max() < MIN_DEPTH * mask.radius:
            return "it is too thin or too scattered to be the organ; if slices are painted, complete it instead"
        if len(mask.samples.points) < MIN_SAMPLE_COUNT:
            return "too little of its boundary lies within the image"
        if self._is_too_ragged:
            return None
        extent = compute_rms_radius(mask.samples.points) / mask.radius
        extent_ratio = extent / (compute_rms_radius(model.mean.points) / model.radius)
        counts = np.sort(label_components(mask.signed_distance.voxels > 0)[1])
        if extent_ratio > MAX_EXTENT_RATIO and counts[-2] > 0.5 * counts[-1]:
            return "it holds two separate bodies of similar size; give each organ a label of its own"
        return None

    def _make_refusal(self, reason: str) -> RefusalError:
        """Return the error for `reason`. It has a kind only if the mask is a solid body of an impossible size."""
        is_possible = is_possible_size(self.model, self.mask.radius / self.model.radius)
        defect = self.defect if not is_possible and np.any(self.mask.filled_occupancy.voxels > 0.9) else None
        return RefusalError(self.name, reason, defect.kind if defect else "")
