"""The network's initial weights, its convolution in torch, and its optimiser."""

import operator

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ShapePriorLib.networks.ct_input import CHANNEL_COUNT
from ShapePriorLib.networks.ct_network import CtNetwork
from ShapePriorLib.networks.unet import UNetLevel

WIDTHS, HIDDEN_WIDTH = (16, 32, 64, 96), 8  # Channels at 6, 12, 24 and 48 mm, and at 3 mm before the output.
MOMENTUM = 0.95


def initialise_network(rng: np.random.Generator) -> CtNetwork:
    """Return random weights. Each residual block starts near the identity, so it needs no normalisation."""

    def draw_layer(input_width: int, output_width: int, gain: float = 1.0) -> np.ndarray:
        return np.pad(rng.normal(0, gain / input_width**0.5, (input_width, output_width)), [(0, 1), (0, 0)])

    def draw_block(width: int) -> np.ndarray:
        return np.stack([draw_layer(27 * width, width, gain) for gain in (1.4, 0.3)])

    levels = tuple(
        UNetLevel(draw_layer(8 * above, width), draw_block(width), draw_block(width), draw_layer(width, 8 * below))
        for width, above, below in zip(WIDTHS, (CHANNEL_COUNT, *WIDTHS), (HIDDEN_WIDTH, *WIDTHS), strict=False)
    )
    return CtNetwork(levels, draw_layer(8 * CHANNEL_COUNT, 8 * HIDDEN_WIDTH), draw_layer(8 * HIDDEN_WIDTH, 8))


@torch.compile(dynamic=False)
def compute_batch_logits(network: CtNetwork, batch: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """Return the logits for each example's channels. The examples are stacked along Z, except in convolutions."""

    def convolve(state: Tensor, kernel: Tensor) -> Tensor:
        weights = kernel[:-1].reshape(3, 3, 3, state.shape[3], -1).permute(4, 3, 0, 1, 2)
        volumes = state.unflatten(0, (len(batch), -1)).permute(0, 4, 1, 2, 3)
        return F.conv3d(volumes, weights, kernel[-1], padding=1).permute(0, 2, 3, 4, 1).flatten(0, 1)

    return network.compute_logits(torch.cat(batch), convolve, operator.call).chunk(len(batch))


class Muon:
    """Momentum with orthogonalised updates (Jordan et al. 2024), for matrices (..., F + 1, C) with a row of biases."""

    def __init__(self, parameters: list[Tensor]) -> None:
        self.parameters = parameters
        self.velocities = [torch.zeros_like(weights) for weights in parameters]
        self.scales = [weights.detach()[..., :-1, :].norm(dim=(-2, -1), keepdim=True) for weights in parameters]

    @torch.no_grad()
    def apply_gradients(self, rate: float) -> None:
        """Change each matrix by about `rate` times its initial norm, and clear the gradients."""
        for weights, velocity, scale in zip(self.parameters, self.velocities, self.scales, strict=True):
            velocity.lerp_(weights.grad, 1 - MOMENTUM)
            update = _orthogonalise(weights.grad.lerp(velocity, MOMENTUM))
            weights -= rate * scale / min(weights.shape[-2:]) ** 0.5 * update
            weights.grad = None


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Return `matrix` with its singular values near 1, by a Newton-Schulz iteration."""
    if matrix.shape[-2] > matrix.shape[-1]:
        return _orthogonalise(matrix.mT).mT
    matrix = matrix / (matrix.norm(dim=(-2, -1), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.mT
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix
