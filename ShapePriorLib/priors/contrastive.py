"""Training a Boltzmann machine by contrastive divergence, with the sparsity penalty of Zhang and others."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from ..arrays import Array
from ..progress import Progress, ignore_progress
from .boltzmann import BoltzmannMachine

MOMENTUM = 0.9


@dataclass(frozen=True)
class TrainingOptions:
    """The hyperparameters of training. `sparsity` and `penalty` are rho and beta in equation 3."""

    hidden_count: int = 1000
    update_count: int = 1000
    sparsity: float = 0.01
    penalty: float = 3.0
    learning_rate: float = 0.01
    weight_decay: float = 0.01
    batch_size: int = 256


class Gradient(NamedTuple):
    weights: Array
    visible_bias: Array
    hidden_bias: Array
    log_sigma: Array


def compute_gradient(
    machine: BoltzmannMachine, data: Array, hidden: Array, negatives: Array, options: TrainingOptions
) -> Gradient:
    """Return the descent direction of equation 3, averaged over `data` (M, V) with probabilities `hidden` (M, H).

    It is exact when the negative samples `negatives` (F, V) follow the distribution of `machine`.
    """
    rho, activity = options.sparsity, hidden.mean(axis=1, keepdims=True).clip(1e-6, 1 - 1e-6)
    penalty_slope = options.penalty / hidden.shape[1] * (activity - rho) / (activity * (1 - activity))
    positive_hidden, negative_hidden = hidden - 1, machine.infer_hidden(negatives)
    positive_hidden *= penalty_slope
    positive_hidden += 1
    positive_hidden *= hidden
    positive_z, negative_z = ((visible - machine.visible_bias) / machine.sigma for visible in (data, negatives))
    return Gradient(
        (data / len(data)).T @ positive_hidden - (negatives / len(negatives)).T @ negative_hidden,
        (positive_z.mean(axis=0) - negative_z.mean(axis=0)) / machine.sigma,
        positive_hidden.mean(axis=0) - negative_hidden.mean(axis=0),
        np.mean(positive_z**2, axis=0) - np.mean(negative_z**2, axis=0),
    )


def train_machine(
    data: Array,
    sigma: Array,
    options: TrainingOptions,
    rng: np.random.Generator,
    *,
    min_sigma: Array | None = None,
    progress: Progress = ignore_progress,
) -> BoltzmannMachine:
    """Return a machine trained on centred `data` (M, V).

    `sigma` (V,) is fixed, unless `min_sigma` (V,) is given: it is then the initial value, and is learned.
    """
    data, sigma, batch_size = data.astype(np.float32), sigma.astype(np.float32), options.batch_size
    # One scale for all weights makes the learning rate independent of organ size, without amplifying minor axes.
    scale = float(sigma.max(initial=1e-15))
    weights = 0.01 / scale * rng.standard_normal((len(sigma), options.hidden_count), np.float32)
    hidden_bias = np.full(options.hidden_count, logit(options.sparsity), np.float32)
    machine = BoltzmannMachine(weights, np.zeros_like(sigma), hidden_bias, sigma)
    velocity = Gradient(*map(np.zeros_like, (weights, sigma, hidden_bias, sigma)))
    for update in range(options.update_count):
        if update % 50 == 0:
            progress("Training the RBM", update, options.update_count)
        batch = data if len(data) <= batch_size else data[rng.choice(len(data), batch_size, replace=False)]
        hidden = machine.infer_hidden(batch)
        gradient = compute_gradient(machine, batch, hidden, machine.sample_visible(hidden, rng), options)
        gradient.weights[...] *= scale**-2
        gradient.weights[...] -= options.weight_decay * weights
        gradient.visible_bias[...] *= sigma**2
        # The rate decays over the last third, and falls with the number of active units to prevent divergence.
        decay = min(1, 3 * (1 - update / options.update_count))
        rate = options.learning_rate * decay / max(1, float(hidden.sum()) / len(batch) / 30)
        for component, derivative in zip(velocity, gradient, strict=True):
            component *= MOMENTUM
            component += rate * derivative
        weights += velocity.weights
        machine.visible_bias[...] += velocity.visible_bias
        hidden_bias += velocity.hidden_bias
        # Sigma is frozen for the first half, or it would absorb all the variance before the weights are learned.
        if min_sigma is not None and update > options.update_count / 2:
            np.maximum(sigma * np.exp(velocity.log_sigma / 10), min_sigma, out=sigma)
    progress("Training the RBM", options.update_count, options.update_count)
    return machine
