"""The prior that fitting uses: a pose, global modes with non-Gaussian scores, and a graph on what the modes leave."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from ..arrays import Array
from ..geometry.alignment import Pose
from ..geometry.surface import Surface
from ..progress import Progress, ignore_progress
from .base import Prior
from .boltzmann import BoltzmannMachine
from .gaussian import GaussianPrior
from .graph import GraphPrior
from .pose import PosePrior, learn_pose_prior
from .qexponential import compute_degrees_of_freedom
from .rbm import RbmPrior
from .residual import ResidualGraph, compute_held_out_residuals, learn_residual_graph
from .score_rbm import ScoreRbm, learn_score_machine
from .selection import select_q


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """What a model stores of its hierarchical priors besides the modes. The fields are as in `HierarchicalPrior`.

    `machine` is from `learn_score_machine`.
    """

    pose: PosePrior
    residual: ResidualGraph
    score_q: float
    machine: BoltzmannMachine | None

    @classmethod
    def from_graph(cls, graph: GraphPrior, mean: Surface) -> Self:
        """Return the default hierarchy on `mean` with the average tails of `graph`, for a model that stores none."""
        # One-dimensional terms with the same degrees of freedom.
        point_q, edge_q = (
            1 + 2 / (float(compute_degrees_of_freedom(terms.q.mean(), mean.dimension)) + 1)
            for terms in (graph.point_terms, graph.edge_terms)
        )
        return cls(
            PosePrior.create_default(mean.dimension), ResidualGraph.create_uniform(mean, point_q, edge_q), point_q, None
        )


@dataclass(frozen=True, eq=False)
class HierarchicalPrior:
    """A shape is a combination of the modes of `basis`, plus a `residual` along its normals, placed by a `pose`.

    Each score is q-exponential with `score_q`, and `rbm` replaces the distribution of the leading coordinates. If there
    is a `shape_prior`, fitting alternates between its most plausible shape and the pose, instead of using the modes.
    """

    basis: GaussianPrior
    pose: PosePrior
    residual: ResidualGraph
    score_q: float = 1.0
    rbm: ScoreRbm | None = None
    shape_prior: Prior | None = None

    @classmethod
    def from_gaussian(cls, basis: GaussianPrior, mean: Surface) -> Self:
        """Return the prior with the modes of `basis`, Gaussian scores, and the default pose and residual on `mean`."""
        return cls(basis, PosePrior.create_default(mean.dimension), ResidualGraph.create_uniform(mean))

    @cached_property
    def point_major_modes(self) -> Array:
        """The modes as a contiguous array (N, d, K)."""
        return np.ascontiguousarray(self.basis.modes.transpose(1, 2, 0))

    def compute_posterior(self, matrix: Array, vector: Array, pose: Pose, scores: Array) -> tuple[Array, Array]:
        """Return the posterior mean and information matrix, given the information `matrix` and `vector` of the data.

        The unknowns are the weights of `compute_pose_modes`, then k scores. The heavy-tailed terms are reweighted at
        the current `pose` and `scores` (k,), so that repeated calls are an EM algorithm.
        """
        d, nu = len(pose.rotation), compute_degrees_of_freedom(self.score_q, 1)
        precision, (pose_matrix, pose_vector) = (
            (nu + 1) / (nu + scores**2),
            self.pose.build_normal_equations(pose, scores),
        )
        matrix = matrix + np.diag(np.r_[np.zeros(len(vector) - len(scores)), precision])
        matrix[d:, d:] += pose_matrix
        factor = cho_factor(matrix, check_finite=False)
        mean = cho_solve(factor, vector + np.r_[np.zeros(d), pose_vector], check_finite=False)
        return (
            self.rbm.update_posterior(mean, matrix, factor, precision) if self.rbm and len(scores) else (mean, matrix)
        )


def learn_hierarchy(
    shapes: Array,
    points: Array | None,
    cells: Array,
    pca: GaussianPrior,
    blend: GaussianPrior,
    *,
    criterion: str = "loo",
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> Hierarchy:
    """Return the hierarchy on the modes of `blend`, from aligned `shapes` (M, N, d) of distinct patients.

    `points` (M, N, d) are the same shapes in their patients, or None for the default pose prior. `cells` (K, d) are
    their mesh, and `pca` their components. `criterion` is as in `select_q`, and `seed` seeds the machine's training.
    """
    mean, scores = Surface(pca.mean, cells), blend.compute_scores(shapes)
    residuals = compute_held_out_residuals(shapes, mean, progress)
    residual = learn_residual_graph(residuals, mean, criterion=criterion, progress=progress)
    # One mode's q* is mostly sampling noise, so all modes share the mean.
    score_q = float(select_q(scores.T[..., None], criterion=criterion).mean())
    pose = PosePrior.create_default(mean.dimension) if points is None else learn_pose_prior(shapes, points, scores)
    return Hierarchy(pose, residual, score_q, learn_score_machine(shapes, pca, seed))


def assemble_priors(
    hierarchy: Hierarchy, pca: GaussianPrior, blend: GaussianPrior, rbm: RbmPrior | None = None
) -> dict[str, HierarchicalPrior]:
    """Return the priors "auto", "qexp", "rbm" and "pca" of a model with these parts.

    If `hierarchy` has no machine, "rbm" uses that of `rbm`, and "auto" uses none, since that one predicts worse.
    """
    gaussian, machine = HierarchicalPrior(blend, hierarchy.pose, hierarchy.residual), hierarchy.machine
    score_rbm = ScoreRbm.from_machine(machine, pca, blend) if machine else None
    if not machine and rbm:
        score_rbm = ScoreRbm.from_prior(rbm, blend)
    qexp = replace(gaussian, score_q=hierarchy.score_q)
    return {
        "auto": replace(qexp, rbm=score_rbm) if machine else qexp,
        "qexp": qexp,
        "rbm": replace(gaussian, rbm=score_rbm),
        "pca": replace(gaussian, basis=pca, pose=PosePrior.create_default(pca.mean.shape[1])),
    }


def check_hierarchy(hierarchy: Hierarchy, mean: Surface, pca: GaussianPrior) -> None:
    """Raise ValueError unless the arrays of `hierarchy` are valid for a model with `mean` and `pca`."""
    pose, machine, size = hierarchy.pose, hierarchy.machine, len(PosePrior.create_default(mean.dimension).std)
    shapes = [(pose.mean, (size,)), (pose.std, (size,)), (pose.coupling, (size, pose.coupling.size // size))]
    positive, qs = [pose.std], [np.array(hierarchy.score_q)]
    for terms, count in (
        (hierarchy.residual.point_terms, len(mean.points)),
        (hierarchy.residual.edge_terms, len(mean.edges)),
    ):
        shapes += [(terms.mean, (count, 1)), (terms.scale, (count, 1, 1)), (terms.q, (count,))]
        positive.append(terms.scale)
        qs.append(terms.q)
    if machine:
        visible, hidden = min(machine.sigma.size, len(pca.modes)), machine.hidden_bias.size
        shapes += [(machine.weights, (visible, hidden)), (machine.hidden_bias, (hidden,))]
        shapes += [(machine.sigma, (visible,)), (machine.visible_bias, (visible,))]
        positive.append(machine.sigma)
    for array, expected in shapes:
        if array.shape != expected:
            raise ValueError(f"an array of the hierarchy must have shape {expected}; got {array.shape}")
    if not all((array > 0).all() for array in positive) or any((q >= 3).any() for q in qs):
        raise ValueError("the hierarchy's scales must be positive, and its q below 3")
