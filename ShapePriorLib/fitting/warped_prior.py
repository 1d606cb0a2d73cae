"""Warping a model to one patient's body, if it was normalised by landmarks, or to the other side of the body.

The model is warped rather than the label map, so that no voxel is resampled and every pipeline works unchanged.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array
from ..correspondence.frame import MISPLACED_ORGAN_ERROR, Frame, is_misplaced
from ..correspondence.landmarks import LandmarkSource, compute_structure_centres, read_segment_landmarks
from ..errors import ShapePriorError, format_list
from ..geometry.reflection import reflect_points, reflect_surface
from ..geometry.surface import Surface
from ..io.images.segment import Segment
from ..priors.base import Observations, Prior
from ..priors.gaussian import GaussianPrior
from ..priors.hierarchical import HierarchicalPrior
from ..priors.linear import apply_matrices
from .fitting_model import FittingModel
from .refusal import RefusalError


def warp_model_to_patient(
    model: FittingModel, frame: Frame | None, segment: Segment, landmarks: LandmarkSource | None
) -> FittingModel:
    """Return `model` warped from the standard body `frame` to the patient of `segment`, or as it is without a `frame`.

    `landmarks` are the patient's. An automatic frame computes them from the label map if they are None.
    """
    if frame is None:
        if landmarks is not None:
            raise ShapePriorError("landmarks were given, but this model was built without any and has no use for them")
        return model
    model.check_dimension(segment.name, segment.grid)
    if landmarks is None and not frame.automatic:
        names = format_list(frame.names)
        raise ShapePriorError(f"{segment.name}: this model needs the patient's landmarks ({names}); give --landmarks")
    points = compute_structure_centres(segment) if landmarks is None else read_segment_landmarks(segment, landmarks)
    organ, mean = segment.organ.to_volume(segment.grid), model.mean.points
    try:
        warp = frame.fit_warp(points)
        if is_misplaced(warp(organ.grid.to_world(np.argwhere(organ.voxels).mean(axis=0)[None]))[0], mean):
            raise ShapePriorError(MISPLACED_ORGAN_ERROR)
        deformed = warp.invert_deformation(mean)
        jacobians, rotation = warp.compute_jacobians(deformed), warp.pose.rotation
    except ShapePriorError as error:
        raise RefusalError(segment.name, str(error)) from error
    # Rotated to the patient's orientation, but centred, since fitting estimates translation and scale.
    target_mean = (deformed - deformed.mean(axis=0)) @ rotation
    to_source, to_target = jacobians @ rotation, rotation.T @ np.linalg.inv(jacobians)
    return _warp_model(model, model.mean.with_points(target_mean), to_source, to_target)


def reflect_model(model: FittingModel) -> FittingModel:
    """Return the model of the contralateral organ: `model` reflected from left to right."""
    d = model.mean.dimension
    jacobians = np.broadcast_to(reflect_points(np.eye(d)), (len(model.mean.points), d, d))
    reflected = _warp_model(model, reflect_surface(model.mean), jacobians, jacobians)
    prior, blend = (replace(p, pose=p.pose.reflect_rotations(d)) for p in (reflected.prior, reflected.blend))
    return replace(reflected, prior=prior, blend=blend)


def _warp_model(model: FittingModel, target: Surface, to_source: Array, to_target: Array) -> FittingModel:
    """Return `model` with the mean `target`, given the Jacobians (N, d, d) of the warp in each direction."""
    means = model.mean.points, target.points

    def warp_prior(prior: HierarchicalPrior) -> HierarchicalPrior:
        # The modes lose their orthogonality, which fitting does not need, so that the scores keep their distribution.
        modes = (to_target.astype(np.float32) @ prior.point_major_modes).transpose(2, 0, 1)
        shape_prior = prior.shape_prior and WarpedPrior(prior.shape_prior, *means, to_source, to_target)
        return replace(prior, basis=GaussianPrior(target.points, modes), shape_prior=shape_prior)

    return replace(model, mean=target, prior=warp_prior(model.prior), blend=warp_prior(model.blend))


@dataclass(frozen=True, eq=False)
class WarpedPrior:
    """A `prior` under a warp from `source_mean` to `target_mean` (N, d), linearised by Jacobians (N, d, d)."""

    prior: Prior
    source_mean: Array
    target_mean: Array
    to_source_jacobians: Array
    to_target_jacobians: Array
    gaussian = None

    def most_plausible(self, observed: Observations, start: Array | None = None) -> Array:
        precision = self.to_target_jacobians.transpose(0, 2, 1) @ observed.precision @ self.to_target_jacobians
        observed = Observations(self._map_to_source(observed.points), precision)
        start = None if start is None else self._map_to_source(start)
        return self._map_to_target(self.prior.most_plausible(observed, start))

    def typicality(self, shape: Array) -> float:
        return self.prior.typicality(self._map_to_source(shape))

    def sample(self, rng: np.random.Generator) -> Array:
        return self._map_to_target(self.prior.sample(rng))

    def _map_to_source(self, shape: Array) -> Array:
        return self.source_mean + apply_matrices(self.to_source_jacobians, shape - self.target_mean)

    def _map_to_target(self, shape: Array) -> Array:
        return self.target_mean + apply_matrices(self.to_target_jacobians, shape - self.source_mean)
