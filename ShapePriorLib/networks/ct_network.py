"""The U-Net that finds a bundled organ in a CT, guided by any of a mask, paint and clicks.

`Training/liver_network` trains it by running this same code on tensors. Its card is in docs/reference/models.md.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np

from ..arrays import Array
from ..errors import ShapePriorError
from ..io.archive import storage
from .layers import apply_affine
from .unet import Convolution, SliceMapper, UNetLevel, convolve_3d, map_slices, merge_voxels, split_voxels


@dataclass(frozen=True, eq=False)
class CtNetwork:
    """The `levels` from fine to coarse, a `skip_layer` from the input, and the `output_layer` of 8 logits a block."""

    ARCHIVE_KIND = "ct_network"
    levels: tuple[UNetLevel, ...]
    skip_layer: Array
    output_layer: Array

    def compute_logits(
        self, channels: Any, convolve: Convolution = convolve_3d, map_slices: SliceMapper = map_slices
    ) -> Any:
        """Return the organ's logits (Z, Y, X) for the `channels` (Z, Y, X, 6) of a `CtWindow`."""

        def compute_output(state: Any, blocks: Any) -> Any:
            hidden = apply_affine(state, self.levels[0].upsampling) + apply_affine(blocks, self.skip_layer)
            return split_voxels(apply_affine(hidden.clip(0), self.output_layer))[..., 0]

        blocks = merge_voxels(channels)
        return map_slices(compute_output, _run_levels(self.levels, blocks, convolve), blocks)

    def map_weights(self, convert: Callable[[Any], Any]) -> Self:
        """Return the network that has `convert(weights)` for each array of weights."""
        levels = tuple(UNetLevel(*map(convert, vars(level).values())) for level in self.levels)
        return type(self)(levels, convert(self.skip_layer), convert(self.output_layer))


@cache
def load_ct_network(name: str) -> CtNetwork:
    """Return the bundled network called `name`, converted from the half precision in which it is stored."""
    paths = {path.stem: path for path in storage.BUNDLED_DIRECTORY.glob("*.network")}
    if name not in paths:
        raise ShapePriorError(f"the model needs the bundled network {name!r}; update ShapePrior")
    return storage.load_archive(CtNetwork, paths[name]).map_weights(np.float32)


def _run_levels(levels: tuple[UNetLevel, ...], blocks: Any, convolve: Convolution) -> Any:
    def run_block(state: Any, kernels: Any) -> Any:
        return (state + convolve(convolve(state, kernels[0]).clip(0), kernels[1])).clip(0)

    state = run_block(apply_affine(blocks, levels[0].downsampling).clip(0), levels[0].encoder_kernels)
    if levels[1:]:
        below = _run_levels(levels[1:], merge_voxels(state), convolve)
        state = (state + split_voxels(apply_affine(below, levels[1].upsampling))).clip(0)
    return run_block(state, levels[0].decoder_kernels)
