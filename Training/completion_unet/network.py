"""Training of the U-Net that classifies each voxel as organ or background."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from ShapePriorLib.arrays import Array
from ShapePriorLib.networks.completion_unet import CompletionUNet
from ShapePriorLib.networks.unet import UNetLevel
from ShapePriorLib.networks.unet_input import PAINT_CHANNELS, SCAN_CHANNELS

from ..optimisation import LayerSpec, train_weights
from .examples import QUANTISATION_SCALE

CHANNEL_COUNTS = (32, 48, 64)
ENCODER_DEPTH, DECODER_DEPTH = 1, 2  # Convolutions per level.
HEAD_WIDTH = 16
BATCH_SIZE, CROP_SIZE = 2, 48
PAINT_DROPOUT = 0.12  # For examples with a scan: a thresholded mask has a fit and a scan, but no painted slices.


def train_unet(examples: Sequence[Array], step_count: int) -> CompletionUNet:
    """Return the U-Net after `step_count` steps on `examples`, which come from `generate_examples`."""
    rng, input_count, layers = np.random.default_rng(0), examples[0].shape[-1] - 2, []
    for parent_width, width in zip((input_count, *CHANNEL_COUNTS), CHANNEL_COUNTS, strict=False):
        kernels = (LayerSpec(0.5, 27 * width, width, (count,)) for count in (ENCODER_DEPTH, DECODER_DEPTH))
        layers += [LayerSpec(1, 8 * parent_width, width), *kernels, LayerSpec(0.3, width, 8 * parent_width)]
    layers += [LayerSpec(1.4, input_count, HEAD_WIDTH), LayerSpec(0.1, HEAD_WIDTH, 1)]

    def compute_batch_loss(weights: list[torch.Tensor]) -> torch.Tensor:
        return sum(
            _compute_loss(_assemble_unet(weights), _sample_crop(examples[i], rng))
            for i in rng.integers(len(examples), size=BATCH_SIZE)
        )

    return _assemble_unet(train_weights(layers, compute_batch_loss, step_count))


def _assemble_unet(weights: list[Any]) -> CompletionUNet:
    return CompletionUNet(
        tuple(UNetLevel(*weights[4 * k : 4 * k + 4]) for k in range(len(CHANNEL_COUNTS))), *weights[-2:]
    )


def _compute_loss(unet: CompletionUNet, example: torch.Tensor) -> torch.Tensor:
    logits = unet.compute_logits(example[..., :-2].contiguous(), _convolve_3d, operator.call)
    return functional.binary_cross_entropy_with_logits(
        logits.float(), example[..., -2].float(), example[..., -1].float()
    )


def _convolve_3d(state: torch.Tensor, kernel: torch.Tensor) -> torch.Tensor:
    weights = kernel[:-1].reshape(3, 3, 3, state.shape[-1], -1).permute(4, 3, 0, 1, 2)
    return functional.conv3d(state[None].movedim(-1, 1), weights, kernel[-1], padding=1)[0].movedim(0, -1)


def _sample_crop(example: Array, rng: np.random.Generator) -> torch.Tensor:
    """Return a random crop of `example`, randomly flipped and transposed so that the network learns no anatomy."""
    max_start = np.maximum(np.array(example.shape[:3]) - CROP_SIZE, 0)
    crop = example[
        tuple(slice(start, start + CROP_SIZE) for start in rng.integers(-4, max_start + 5).clip(0, max_start))
    ]
    crop = np.flip(crop, np.flatnonzero(rng.random(3) < 0.5)).swapaxes(1, rng.integers(1, 3)).copy()
    if crop[..., SCAN_CHANNELS].any() and rng.random() < PAINT_DROPOUT:
        crop[..., PAINT_CHANNELS] = 0
    return torch.from_numpy(crop).bfloat16() / QUANTISATION_SCALE
