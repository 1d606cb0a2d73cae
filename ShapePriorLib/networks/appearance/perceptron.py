"""A multilayer perceptron with ReLU activations and a softmax output, trained by Adam on soft labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import softmax

from ...arrays import Array
from ..layers import apply_affine

BATCH_SIZE = 512
LEARNING_RATE = 4e-3
WEIGHT_DECAY = 0.1


@dataclass(frozen=True, eq=False)
class Perceptron:
    """A classifier. Each of `layers` has shape (inputs + 1, outputs), with the biases in its last row."""

    layers: tuple[Array, ...]

    def __post_init__(self) -> None:
        shapes = [layer.shape for layer in self.layers]
        if {len(shape) for shape in shapes} != {2} or any(a[1] + 1 != b[0] for a, b in pairwise(shapes)):
            raise ValueError(f"layers must be consecutive matrices of shape (inputs + 1, outputs); got {shapes}")

    def __call__(self, features: Array) -> Array:
        """Return class probabilities (S, C) for `features` (S, F)."""
        return self._compute_activations(features)[-1]

    def compute_gradients(self, features: Array, targets: Array) -> list[Array]:
        """Return each layer's gradient of the mean cross-entropy of `features` (S, F) against `targets` (S, C)."""
        *inputs, predicted = self._compute_activations(features)
        error, gradients = (predicted - targets) / len(features), []
        for depth in reversed(range(len(inputs))):
            gradients.append(np.vstack([inputs[depth].T @ error, error.sum(axis=0)]))
            if depth:
                error = error @ self.layers[depth][:-1].T * (inputs[depth] > 0)
        return gradients[::-1]

    def _compute_activations(self, features: Array) -> list[Array]:
        values = [features]
        for layer in self.layers:
            linear = apply_affine(values[-1], layer)
            values.append(softmax(linear, axis=1) if layer is self.layers[-1] else np.maximum(linear, 0))
        return values


def train_perceptron(
    get_batch: Callable[[Array], tuple[Array, Array]],
    example_count: int,
    hidden_sizes: Sequence[int],
    step_count: int,
    rng: np.random.Generator,
    progress: Callable[[int, int], None],
) -> Perceptron:
    """Train a perceptron with `hidden_sizes` for `step_count` minibatches drawn by `rng`.

    `get_batch` maps indices below `example_count` to features (S, F) and target probabilities (S, C). `progress`
    receives the finished and the total number of steps.
    """
    features, targets = get_batch(np.arange(1))
    sizes = pairwise([features.shape[1], *hidden_sizes, targets.shape[1]])
    network = Perceptron(tuple(rng.normal(0, a**-0.5, (a + 1, b)).astype(np.float32) for a, b in sizes))
    means, squares = ([np.zeros_like(layer) for layer in network.layers] for _ in range(2))
    for step in range(1, step_count + 1):
        if step % 50 == 1:
            progress(step - 1, step_count)
        schedule = min(20 * step / step_count, 1 - step / step_count)
        rate = LEARNING_RATE * schedule * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        gradients = network.compute_gradients(*get_batch(rng.integers(example_count, size=BATCH_SIZE)))
        for layer, gradient, mean, square in zip(network.layers, gradients, means, squares, strict=True):
            # The small constants keep an inactive unit's moments out of the subnormal range, which is slow.
            mean += 0.1 * (gradient + 1e-20 - mean)
            square += 0.01 * (gradient**2 + 1e-16 - square)
            layer -= rate * (mean / np.sqrt(square) + WEIGHT_DECAY * layer)
    progress(step_count, step_count)
    return network
