"""The prior of Zhang and others: a restricted Boltzmann machine over a shape's coordinates."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from ..arrays import Array
from ..errors import ShapePriorError
from ..geometry.alignment import compute_rms_radius
from ..progress import Progress, ignore_progress
from .base import Observations
from .boltzmann import BoltzmannMachine
from .contrastive import TrainingOptions, train_machine
from .gaussian import learn_pca
from .linear import apply_matrices, build_normal_equations, to_point_major

MAX_AXIS_COUNT = 100
SIGMA_FRACTION = 0.2  # Of the largest standard deviation. Less overfits; more leaves the hidden units inactive.
BURN_IN_STEPS = 200


@dataclass(frozen=True, eq=False)
class RbmPrior:
    """A `machine` whose visible units are a shape's coordinates along orthonormal `axes` (V, N, d), from `mean` (N, d).

    The axes span the training shapes, and therefore all weights that training can learn. Orthogonal to them, each
    coordinate has `residual_variance` in square millimetres, which lets a shape follow precise observations.
    """

    mean: Array
    axes: Array
    machine: BoltzmannMachine
    residual_variance: float = field(metadata={"key": "residual"})
    gaussian = None

    @cached_property
    def _point_major_axes(self) -> Array:
        return to_point_major(self.axes)

    def encode_shape(self, shape: Array) -> Array:
        """Return the visible units (V,) of an aligned `shape` (N, d), in millimetres."""
        return np.tensordot(self.axes, (shape - self.mean).astype(np.float32), 2)

    def decode_shape(self, visible: Array) -> Array:
        """Return the shape (N, d) with the visible units `visible` (V,)."""
        return self.mean + np.tensordot(visible.astype(np.float32), self.axes, 1)

    def refine(self, shape: Array, steps: int = 1, rng: np.random.Generator | None = None) -> Array:
        """Run `steps` of Algorithm 1 on an aligned `shape` (N, d): Gibbs sampling with `rng`, or else mean-field."""
        return self.decode_shape(self.machine.reconstruct_visible(self.encode_shape(shape), steps, rng))

    def most_plausible(self, observed: Observations, start: Array | None = None) -> Array:
        """Return the mean-field posterior shape (N, d) given `observed`, or a few updates from `start` (N, d)."""
        machine, identity = self.machine, np.eye(self.mean.shape[1])
        # The residual variance adds to the observation noise.
        precision = np.linalg.solve(identity + self.residual_variance * observed.precision, observed.precision)
        marginal = Observations(observed.points, precision)
        matrix, vector = build_normal_equations(self._point_major_axes, self.mean, marginal)
        covariance = np.linalg.inv(matrix + np.diag(machine.sigma**-2.0)).astype(np.float32)
        vector = (vector + machine.visible_bias / machine.sigma**2).astype(np.float32)
        initial, steps = (self.mean, 300) if start is None else (start, 5)
        shape = self.decode_shape(machine.compute_posterior_mean(covariance, vector, self.encode_shape(initial), steps))
        return shape + self.residual_variance * apply_matrices(precision, observed.points - shape)

    def typicality(self, shape: Array) -> float:
        """Return the negative free energy of `shape` (N, d), including its residual orthogonal to the axes."""
        visible = self.encode_shape(shape)
        residual_energy = np.sum((shape - self.decode_shape(visible)) ** 2) / self.residual_variance / 2
        return -float(self.machine.compute_free_energy(visible) + residual_energy)

    def sample(self, rng: np.random.Generator) -> Array:
        """Return the last shape (N, d) of a Gibbs chain. The residual noise is omitted, as it only adds roughness."""
        return self.refine(self.mean, BURN_IN_STEPS, rng)


def learn_rbm(
    shapes: Array,
    *,
    sigma: float | Literal["auto", "learned"] = "auto",
    training: TrainingOptions | None = None,
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> RbmPrior:
    """Return the RBM prior of aligned `shapes` (M, N, d), trained with the options `training` and the random `seed`.

    A numeric `sigma`, in millimetres, applies to every coordinate. With "auto", the hidden units model the leading
    axes, and each minor axis has its own standard deviation as sigma. "learned" optimises sigma from those values.
    """
    if sigma not in ("auto", "learned") and (isinstance(sigma, str) or not 0 < sigma < np.inf):
        raise ShapePriorError(f"sigma must be 'auto', 'learned' or a positive length in millimetres; got {sigma!r}")
    pca, rng = learn_pca(shapes, MAX_AXIS_COUNT), np.random.default_rng(seed)
    stds = np.sqrt(pca.variances)
    data, default_sigma = pca.compute_scores(shapes) * stds, np.minimum(stds, SIGMA_FRACTION * stds.max(initial=0))
    initial_sigma = default_sigma if isinstance(sigma, str) else np.full(len(stds), sigma)
    min_sigma, options = initial_sigma / 2 if sigma == "learned" else None, training or TrainingOptions()
    machine = train_machine(data, initial_sigma, options, rng, min_sigma=min_sigma, progress=progress)
    return RbmPrior(pca.mean, pca.modes / stds[:, None, None], machine, _estimate_residual_variance(shapes, pca.mean))


def _estimate_residual_variance(shapes: Array, mean: Array) -> float:
    """Return the variance per coordinate outside the span of the training shapes, with every fifth case held out."""
    rows = shapes[: 5 * MAX_AXIS_COUNT // 4].reshape(-1, mean.size)
    held_out = np.arange(len(rows)) % 5 == 0
    origin = rows[~held_out].mean(axis=0)
    train, test = (rows[~held_out] - origin).T, (rows[held_out] - origin).T
    residuals = test - train @ np.linalg.lstsq(train, test)[0]
    return float(np.mean(residuals**2) + (1e-4 * compute_rms_radius(mean)) ** 2)
