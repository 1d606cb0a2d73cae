"""Train the liver network on the CPU, in stages of bounded duration.

python -m Training.liver_network.train DATA.npz OUTPUT.network --seconds 3000 --schedule 0 0.5 [--start EARLIER.network]
"""

import argparse
import time

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ShapePriorLib.io.archive.storage import load_archive, save_archive
from ShapePriorLib.networks.ct_network import CtNetwork

from .examples import add_clicks, generate_example
from .network import Muon, compute_batch_logits, initialise_network
from .patch import Patch
from .patients import load_patients
from .scans import ScanSampler

PEAK_RATE, WARMUP_STEPS, BATCH_SIZE = 0.004, 40, 3
CLICK_PROBABILITY = 0.14  # Of repeating an example, with clicks in the errors just made.
AVERAGING_STEPS, SAVE_PERIOD = 50, 100


@torch.compile(dynamic=False)
def compute_loss(logits: Tensor, channels: Tensor, target: Tensor) -> Tensor:
    """Return the cross-entropy plus a Dice loss that is zero at the soft target, both heavier near clicks."""
    probability = logits.sigmoid()
    weight = channels[..., 1] * (1 + 40 * channels[..., -1].abs())
    dice = ((probability - target).abs() * weight).sum() / (((probability + target) * weight).sum() + 6000)
    return 5 * F.binary_cross_entropy_with_logits(logits, target, weight) + dice


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("output")
    parser.add_argument("--start", help="the network to continue from; default: random weights")
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--schedule", type=float, nargs=2, default=(0, 1), help="this stage's part of the whole")
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    deadline, seed = time.time() + options.seconds, int(1000 * options.schedule[0])
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)
    patch, samplers = Patch(seed), [ScanSampler(patient) for patient in load_patients(options.data)]
    initial = load_archive(CtNetwork, options.start) if options.start else initialise_network(patch.rng)
    network = initial.map_weights(lambda weights: torch.tensor(weights, dtype=torch.float32, requires_grad=True))
    parameters: list[Tensor] = []
    network.map_weights(parameters.append)
    optimiser, averages = Muon(parameters), {weights: weights.detach().clone() for weights in parameters}
    start, step, losses = time.time(), 0, []
    batch = [generate_example(patch, samplers) for _ in range(BATCH_SIZE)]
    while (now := time.time()) < deadline:
        channels, targets, _ = zip(*batch, strict=True)
        logits = compute_batch_logits(network, channels)
        loss = torch.stack([*map(compute_loss, logits, channels, targets)])
        loss.sum().backward()
        losses += loss.tolist()
        batch = [
            add_clicks(patch, example, predicted)
            if example.accepts_clicks and patch.draw_bool(CLICK_PROBABILITY)
            else generate_example(patch, samplers)
            for example, predicted in zip(batch, logits, strict=True)
        ]
        step += 1
        progress = np.interp(now, (start, deadline), options.schedule)
        torch.nn.utils.clip_grad_norm_(parameters, 5.0)
        optimiser.apply_gradients(PEAK_RATE * min(1, step / WARMUP_STEPS) * min(1, 1.25 * (1 - progress)))
        for weights, average in averages.items():
            average.lerp_(weights.detach(), 1 / AVERAGING_STEPS)
        if step % SAVE_PERIOD == 0 or time.time() >= deadline:
            print(f"step {step}, {now - start:.0f} s: loss {np.mean(losses):.4f}, median {np.median(losses):.4f}")
            save_archive(network.map_weights(lambda weights: averages[weights].half().numpy()), options.output)
            losses.clear()


if __name__ == "__main__":
    main()
