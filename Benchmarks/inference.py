"""The time of both voxel networks in numpy, against torch on the CPU with the same weights. It needs torch.

python -m Benchmarks.inference
"""

import operator
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from ShapePriorLib.blas import limit_blas_threads
from ShapePriorLib.networks.completion_unet import load_completion_unet
from ShapePriorLib.networks.ct_network import load_ct_network
from ShapePriorLib.networks.unet import UNetLevel

from .measures import measure_best_time, print_table

REPEAT_COUNT = 15


def convolve_tensor(state: torch.Tensor, kernel: torch.Tensor) -> torch.Tensor:
    """Convolve with oneDNN, channels last. For one small volume, `conv3d` chooses a kernel several times slower."""
    weights = kernel[:-1].reshape(3, 3, 3, state.shape[-1], -1).permute(4, 3, 0, 1, 2)
    weights, ones = weights.contiguous(memory_format=torch.channels_last_3d), (1, 1, 1)
    return torch.mkldnn_convolution(state[None].movedim(-1, 1), weights, kernel[-1], ones, ones, ones, 1)[0].movedim(
        0, -1
    )


@torch.inference_mode()
def main() -> None:
    rows, rng = [], np.random.default_rng(0)
    for network, shape in (load_ct_network("liver"), (64, 80, 96, 6)), (load_completion_unet(), (64, 72, 80, 10)):
        levels = tuple(UNetLevel(*map(torch.tensor, vars(level).values())) for level in network.levels)
        layers = {name: torch.tensor(weights) for name, weights in vars(network).items() if name != "levels"}
        channels = rng.random(shape, np.float32)
        run_numpy = partial(network.compute_logits, channels)
        run_torch = partial(
            replace(network, levels=levels, **layers).compute_logits,
            torch.tensor(channels),
            convolve_tensor,
            operator.call,
        )
        with limit_blas_threads():
            numpy_seconds = measure_best_time(run_numpy, REPEAT_COUNT)
        torch_seconds, difference = measure_best_time(run_torch, REPEAT_COUNT), run_numpy() - run_torch().numpy()
        figures = numpy_seconds, torch_seconds, numpy_seconds / torch_seconds
        rows.append([type(network).__name__, *(f"{v:.3f}" for v in figures), f"{np.abs(difference).max():.1e}"])
    print_table(["network", "numpy, s", "torch, s", "ratio", "largest difference"], rows)


if __name__ == "__main__":
    main()
