"""The parts of a model that fitting uses."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..arrays import Array
from ..geometry.alignment import Pose
from ..geometry.grid import Grid, Volume
from ..geometry.masks import compute_signed_distance, compute_weighted_centroid
from ..geometry.rasterising import rasterise_surface
from ..geometry.surface import Surface
from ..priors.gaussian import GaussianPrior
from ..priors.hierarchical import HierarchicalPrior
from .loop import Fit
from .refusal import RefusalError


@dataclass(frozen=True, eq=False)
class FittingModel:
    """The `mean` surface, the selected `prior`, and `blend`, the prior for coarse fits and for uncertainty.

    These are the same, unless `prior` lacks the blended modes, as the baselines PCA and SSC do.
    `network` names the organ's bundled CT network, if it has one. `is_paired` is true if the body has two of it.
    """

    mean: Surface
    prior: HierarchicalPrior
    blend: HierarchicalPrior
    network: str = ""
    is_paired: bool = False

    @classmethod
    def from_gaussian(cls, gaussian: GaussianPrior, cells: Array) -> Self:
        """Return the model with the mean and the modes of `gaussian`, on the mesh `cells` (K, d)."""
        mean = Surface(gaussian.mean, cells)
        prior = HierarchicalPrior.from_gaussian(gaussian, mean)
        return cls(mean, prior, prior)

    @property
    def radius(self) -> float:
        """The organ radius: that of a ball with the mean's volume, in millimetres."""
        return self.mean.equivalent_radius

    @cached_property
    def weighted_centroid(self) -> Array:
        """The centroid (d,) of the mean, weighted by depth, in millimetres."""
        grid = Grid.from_bounds(self.mean.points, self.radius / 16, self.radius / 8)
        return compute_weighted_centroid(compute_signed_distance(Volume(rasterise_surface(self.mean, grid), grid)))

    @cached_property
    def normal_std(self) -> Array:
        """The standard deviation (N,) of each point along its normal, in millimetres."""
        return np.linalg.norm(np.einsum("knd,nd->kn", self.blend.basis.modes, self.mean.normals), axis=0)

    def create_initial_fit(self, translation: Array, scale: float = 1.0) -> Fit:
        """Return the unrotated mean shape, scaled by `scale` and moved by `translation` (d,) millimetres."""
        return Fit(self.mean, self.mean.points, Pose(np.eye(self.mean.dimension), scale, translation))

    def check_dimension(self, name: str, grid: Grid) -> None:
        """Raise `RefusalError` if `grid`, of the input called `name`, does not have the model's dimension."""
        if grid.dimension != self.mean.dimension:
            raise RefusalError(name, f"is {grid.dimension}D, and the model is {self.mean.dimension}D")
