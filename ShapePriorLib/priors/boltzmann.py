"""The Gaussian-Bernoulli restricted Boltzmann machine of Zhang, Zhang, Li and Metaxas, on plain vectors."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array


@dataclass(frozen=True, eq=False)
class BoltzmannMachine:
    """Equation 1: `weights` (V, H), `visible_bias` (V,), `hidden_bias` (H,), and each visible unit's `sigma` (V,)."""

    weights: Array
    visible_bias: Array
    hidden_bias: Array
    sigma: Array

    def infer_hidden(self, visible: Array, extra_bias: Array | float = 0) -> Array:
        """Return the activation probabilities (..., H) given `visible` (..., V) and `extra_bias` (H,): equation 4."""
        # The logistic function as (1 + tanh(x / 2)) / 2, in place, is several times faster than scipy's.
        values = (visible / 2) @ self.weights
        values += (self.hidden_bias + extra_bias) / 2
        np.tanh(values, out=values)
        values += 1
        values *= 0.5
        return values

    def infer_visible(self, hidden: Array) -> Array:
        """Return the mean (..., V) of the visible units given `hidden` (..., H): equation 5."""
        return self.visible_bias + self.sigma**2 * (hidden @ self.weights.T)

    def compute_free_energy(self, visible: Array) -> Array:
        """Return the negative log (...) of equation 2 at `visible` (..., V), up to a constant."""
        quadratic = np.sum(((visible - self.visible_bias) / self.sigma) ** 2, axis=-1) / 2
        return quadratic - np.logaddexp(0, visible @ self.weights + self.hidden_bias).sum(axis=-1)

    def sample_visible(self, hidden: Array, rng: np.random.Generator) -> Array:
        """Sample hidden states from the probabilities `hidden` (..., H), then visible units (..., V) given those."""
        mean = self.infer_visible((rng.random(hidden.shape, np.float32) < hidden).astype(hidden.dtype))
        return mean + self.sigma * rng.standard_normal(mean.shape, np.float32)

    def reconstruct_visible(self, visible: Array, steps: int = 1, rng: np.random.Generator | None = None) -> Array:
        """Run `steps` of Algorithm 1 from `visible` (..., V): Gibbs sampling with `rng`, and mean-field without."""
        for _ in range(steps):
            hidden = self.infer_hidden(visible)
            visible = self.sample_visible(hidden, rng) if rng else self.infer_visible(hidden)
        return visible

    def compute_posterior_mean(self, covariance: Array, information_vector: Array, start: Array, steps: int) -> Array:
        """Return the posterior mean (V,) of the visible units after at most `steps` mean-field updates from `start`.

        Given the hidden units, the visible ones have `covariance` (V, V) and the mean
        `covariance @ (information_vector + weights @ hidden)`. They are marginalised, which removes each hidden
        unit's feedback onto itself.
        """
        gain = covariance @ self.weights
        self_coupling = np.einsum("vh,vh->h", self.weights, gain)
        baseline, hidden, visible = covariance @ information_vector, self.infer_hidden(start), start
        for _ in range(steps):
            hidden = (hidden + self.infer_hidden(visible, self_coupling * (0.5 - hidden))) / 2
            previous, visible = visible, baseline + gain @ hidden
            if np.all(np.abs(visible - previous) < 1e-4 * self.sigma):
                break
        return visible
