"""The training loop of the bundled networks. It needs `torch`, which the library does not."""

from collections.abc import Callable, Sequence
from math import prod
from typing import NamedTuple

import torch
from tqdm import trange

from ShapePriorLib.arrays import Array

LEARNING_RATE, WEIGHT_DECAY = 3e-3, 0.05


class LayerSpec(NamedTuple):
    """A stack of weight matrices of shape (input_count + 1, output_count), whose last row is the bias.

    At initialisation, each matrix scales the root mean square of its input by about `gain`.
    """

    gain: float
    input_count: int
    output_count: int
    stack_shape: tuple[int, ...] = ()

    def initialise_weights(self) -> list[torch.Tensor]:
        weights = (
            self.gain
            / self.input_count**0.5
            * torch.randn(prod(self.stack_shape), self.input_count + 1, self.output_count)
        )
        weights[:, -1] = 0
        return [matrix.clone().requires_grad_() for matrix in weights]


def train_weights(
    layers: Sequence[LayerSpec], compute_loss: Callable[[list[torch.Tensor]], torch.Tensor], step_count: int
) -> list[Array]:
    """Return one array of weights for each of `layers`, after `step_count` optimisation steps.

    `compute_loss` receives the weights as bfloat16 tensors, and must draw a new batch on each call.
    """
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    groups = [layer.initialise_weights() for layer in layers]
    *hidden_matrices, output_matrix = (matrix for group in groups for matrix in group)

    def stack_weights() -> list[torch.Tensor]:
        return [
            torch.stack(group).reshape(*layer.stack_shape, *group[0].shape)
            for layer, group in zip(layers, groups, strict=True)
        ]

    # Muon converges several times faster than Adam here, but is not suitable for the output layer.
    optimisers = [
        torch.optim.Muon(hidden_matrices, LEARNING_RATE, WEIGHT_DECAY, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([output_matrix], LEARNING_RATE, weight_decay=WEIGHT_DECAY),
    ]
    for step in trange(step_count, desc="Training"):
        compute_loss([weights.bfloat16() for weights in stack_weights()]).backward()
        torch.nn.utils.clip_grad_norm_([*hidden_matrices, output_matrix], 1)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(
                (step + 1) / 60, 1, (step_count - step) / (0.7 * step_count)
            )
            optimiser.step()
            optimiser.zero_grad()
    return [weights.detach().numpy() for weights in stack_weights()]
