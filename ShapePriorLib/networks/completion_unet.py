"""The U-Net that labels the voxels of a partly painted organ, given the fit.

A fitted surface is smooth and has no holes, whereas an organ has fissures, vessel grooves and sharp edges that continue
from slice to slice. The network adds those. Its input is dimensionless and is randomly reoriented in training, so one
network serves every organ. `Training/completion_unet` trains it.
"""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from ..arrays import Array
from ..geometry.components import find_cavities, label_components
from ..geometry.grid import Volume
from ..io.archive import storage
from .layers import apply_affine
from .unet import Convolution, SliceMapper, UNetLevel, convolve_3d, map_slices, merge_voxels, run_levels, split_voxels
from .unet_input import UNetInput

UNET_PATH = storage.BUNDLED_DIRECTORY / "voxels.finisher"
DISTANCE_LOGIT_SCALE = 2.5  # The logit per unit of the signed-distance channel, to which the network adds a residual.
COARSE_LABEL_PRIOR_WEIGHT = (0.75, 2.0), (0, 5)  # Label spacing ratios, and the extra prior weight at each.


@dataclass(frozen=True, eq=False)
class CompletionUNet:
    """The `levels`, from fine to coarse, and the two pointwise layers that produce each voxel's logit."""

    ARCHIVE_KIND = "finisher"
    levels: tuple[UNetLevel, ...]
    hidden_layer: Array = field(metadata={"key": "hidden"})
    output_layer: Array = field(metadata={"key": "exit"})

    def compute_logits(
        self, channels: Any, convolve: Convolution = convolve_3d, map_slices: SliceMapper = map_slices
    ) -> Any:
        """Return the organ logits (Z, Y, X) for `channels` (Z, Y, X, F).

        Training runs this same code on tensors, with their equivalents of `convolve` and `map_slices`.
        """

        def compute_residual(state: Any, blocks: Any) -> Any:
            voxels = (blocks + apply_affine(state, self.levels[0].upsampling)).reshape(-1, channels.shape[-1])
            residual = apply_affine(apply_affine(voxels, self.hidden_layer).clip(0), self.output_layer)
            return split_voxels(residual.reshape(*state.shape[:3], -1))[..., 0]

        blocks = merge_voxels(channels)
        residual = map_slices(compute_residual, run_levels(self.levels, blocks, convolve), blocks)
        return DISTANCE_LOGIT_SCALE * channels[..., 0] + residual

    def predict_logits(self, inputs: UNetInput, prior_weight: float = 0) -> Volume:
        """Return the logits for `inputs`, without islands outside the fit, or cavities, which are cysts or tumours.

        `prior_weight` times the signed-distance channel is added to the logits. For coarse label maps the weight
        increases by up to 5, to suppress staircase artefacts.
        """
        prior_weight += float(np.interp(inputs.label_spacing_ratio, *COARSE_LABEL_PRIOR_WEIGHT))
        logits = self.compute_logits(inputs.channels) + prior_weight * inputs.channels[..., 0]
        foreground = np.pad(logits[1:-1, 1:-1, 1:-1] > 0, 1)
        labels, _ = label_components(foreground)
        kept = foreground & np.isin(labels, labels[inputs.channels[..., 0] > 0])
        logits = np.where(kept, logits, -np.abs(logits))
        return Volume(np.where(find_cavities(kept), DISTANCE_LOGIT_SCALE, logits), inputs.grid)


@cache
def load_completion_unet() -> CompletionUNet:
    """Return the bundled network."""
    return storage.load_archive(CompletionUNet, UNET_PATH)
