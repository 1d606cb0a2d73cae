"""The interface of every prior. Shapes are arrays (N, d) in the model's frame, in millimetres."""

from typing import Protocol

import numpy as np

from ..arrays import Array
from ..geometry.point_cloud import Observations
from .gaussian import GaussianPrior

__all__ = ["Observations", "Prior"]


class Prior(Protocol):
    @property
    def gaussian(self) -> GaussianPrior | None:
        """The prior as a mean and linear modes, which callers can solve for in closed form, or None if it has none."""

    def most_plausible(self, observed: Observations, start: Array | None = None) -> Array:
        """Return the maximum a posteriori shape (N, d) given `observed`.

        Without `start`, an iterative prior runs to convergence. With a `start` shape (N, d), it takes one step from
        there, for callers that iterate themselves.
        """

    def typicality(self, shape: Array) -> float:
        """Return the log density of `shape` (N, d) up to a constant. Values of different priors are not comparable."""

    def sample(self, rng: np.random.Generator) -> Array:
        """Return a random shape (N, d) drawn with `rng`."""
