"""The restricted Boltzmann machine of Zhang and others, as the prior of the leading coordinates of a linear model."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import cho_solve

from ..arrays import Array
from .boltzmann import BoltzmannMachine
from .contrastive import TrainingOptions, train_machine
from .gaussian import GaussianPrior
from .rbm import RbmPrior

MAX_VISIBLE_COUNT, CASES_PER_VISIBLE_UNIT = 16, 4
# The paper's 1,000 sparse units memorise a cohort of this size. These settings reproduce its variance.
SIGMA = 0.7
TRAINING = TrainingOptions(hidden_count=100, sparsity=0.1, learning_rate=0.05, weight_decay=0.003)
MEAN_FIELD_STEPS = 20


@dataclass(frozen=True, eq=False)
class ScoreRbm:
    """A `machine` whose visible units are `projection` (V, K) times the scores of a linear model.

    It replaces the marginal distribution of those V coordinates, and keeps that of the scores given them.
    """

    machine: BoltzmannMachine
    projection: Array

    @classmethod
    def from_machine(cls, machine: BoltzmannMachine, pca: GaussianPrior, basis: GaussianPrior) -> Self:
        """Return the prior on the scores of `basis` for a `machine` from `learn_score_machine` with this `pca`."""
        leading = replace(pca, modes=pca.modes[: len(machine.sigma)])
        return cls(machine, leading.compute_scores(pca.mean + basis.modes).T)

    @classmethod
    def from_prior(cls, prior: RbmPrior, basis: GaussianPrior) -> Self:
        """Return the prior on the scores of `basis` for the leading visible units of `prior`."""
        old, kept = prior.machine, slice(MAX_VISIBLE_COUNT)
        machine = replace(old, weights=old.weights[kept], visible_bias=old.visible_bias[kept], sigma=old.sigma[kept])
        return cls(machine, np.tensordot(prior.axes[kept], basis.modes, ((1, 2), (1, 2))).astype(float))

    def update_posterior(
        self, mean: Array, matrix: Array, factor: tuple[Array, bool], precision: Array
    ) -> tuple[Array, Array]:
        """Return the posterior mean and information matrix under the machine, from those under a Gaussian prior.

        The last k of the unknowns are scores, whose Gaussian prior had `precision` (k,). `factor` is the Cholesky
        factor of `matrix`, as from `cho_factor`.
        """
        machine, projection = self.machine, self.projection[:, : len(precision)]
        # A few modes may not span the visible units, so both covariances get the same jitter.
        jitter, noise_precision = np.diag(1e-4 * machine.sigma**2), np.diag(machine.sigma**-2.0)
        prior_covariance = (projection / precision) @ projection.T + jitter
        projection = np.pad(projection, ((0, 0), (len(mean) - len(precision), 0)))
        gain, visible = cho_solve(factor, projection.T, check_finite=False), projection @ mean
        posterior, prior = np.linalg.inv(projection @ gain + jitter), np.linalg.inv(prior_covariance)
        # The likelihood of the visible units is their Gaussian posterior divided by their Gaussian prior.
        covariance = np.linalg.inv(posterior - prior + noise_precision)
        vector = posterior @ visible + noise_precision @ machine.visible_bias
        updated = machine.compute_posterior_mean(covariance, vector, visible, MEAN_FIELD_STEPS)
        # The Hessian of the free energy is indefinite between two modes, so its eigenvalues have a floor.
        hidden = machine.infer_hidden(updated)
        values, axes = np.linalg.eigh(noise_precision - (machine.weights * hidden * (1 - hidden)) @ machine.weights.T)
        hessian = (axes * np.maximum(values, 0.5 / prior_covariance.diagonal().max(initial=1e-30))) @ axes.T
        return mean + gain @ (posterior @ (updated - visible)), matrix + projection.T @ (hessian - prior) @ projection


def learn_score_machine(shapes: Array, pca: GaussianPrior, seed: int = 0) -> BoltzmannMachine:
    """Return a machine on the leading scores in `pca` of the aligned `shapes` (M, N, d), trained with `seed`."""
    scores = pca.compute_scores(shapes)[:, : min(MAX_VISIBLE_COUNT, len(shapes) // CASES_PER_VISIBLE_UNIT)]
    return train_machine(scores, np.full(scores.shape[1], SIGMA), TRAINING, np.random.default_rng(seed))
