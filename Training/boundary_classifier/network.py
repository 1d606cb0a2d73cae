"""Training of the network that classifies each boundary point as correct, too far out or too far in."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from ShapePriorLib.arrays import Array
from ShapePriorLib.fitting.evidence.boundary import INLIER, TOO_FAR_IN, TOO_FAR_OUT
from ShapePriorLib.geometry.point_cloud import OrientedPointCloud
from ShapePriorLib.networks.boundary_classifier import POOLING_LEVELS, BoundaryClassifier, build_pooling_matrices
from ShapePriorLib.networks.boundary_features import compute_boundary_features
from ShapePriorLib.pipelines.refine.mask_fit import run_coarse_fits

from ..optimisation import LayerSpec, train_weights
from .examples import generate_example

CHANNEL_COUNT, BLOCK_COUNT = 64, 4
OUTLIER_DISTANCE = 0.055  # From the true boundary, in organ radii.
BATCH_SIZE, POINTS_PER_SAMPLE = 4, 768


@dataclass(frozen=True)
class TrainingSample:
    """The `features` (N, F) of one mask's boundary points, and their distances (N,) outside the true organ.

    `signed_distance` is in organ radii, and `radius` is the organ radius in millimetres.
    """

    features: Array
    signed_distance: Array
    point_cloud: OrientedPointCloud
    radius: float


def compute_training_sample(seed: int) -> TrainingSample:
    """Return the network's input and target for the example `seed`."""
    model, mask, truth = generate_example(seed)
    features = compute_boundary_features(model, mask, run_coarse_fits(model, mask)).astype(np.float16)
    return TrainingSample(features, -truth.interpolate_at(mask.samples.points, None), mask.samples, mask.radius)


def train_classifier(samples: Sequence[TrainingSample], step_count: int) -> BoundaryClassifier:
    """Return the classifier after `step_count` steps on `samples`. It is not yet calibrated."""
    rng, blocks, pools = np.random.default_rng(0), (BLOCK_COUNT,), (BLOCK_COUNT, len(POOLING_LEVELS))
    square_layers = ((1, blocks), (1.4, pools), (0.5, pools), (0.3, blocks))
    layers = [LayerSpec(gain, CHANNEL_COUNT, CHANNEL_COUNT, stack) for gain, stack in square_layers]
    layers = [LayerSpec(1, samples[0].features.shape[1], CHANNEL_COUNT), *layers, LayerSpec(0.1, CHANNEL_COUNT, 4)]

    def compute_batch_loss(weights: list[torch.Tensor]) -> torch.Tensor:
        batch = [samples[index] for index in rng.integers(len(samples), size=BATCH_SIZE)]
        return _compute_loss(_assemble_classifier(weights), batch, rng)

    return _assemble_classifier(train_weights(layers, compute_batch_loss, step_count))


def _assemble_classifier(weights: list[Any]) -> BoundaryClassifier:
    calibration = np.zeros(0)
    return BoundaryClassifier(*[*weights, calibration])


def _compute_loss(
    classifier: BoundaryClassifier, batch: Sequence[TrainingSample], rng: np.random.Generator
) -> torch.Tensor:
    def stack_tensors(arrays: Iterable[Array]) -> torch.Tensor:
        return torch.stack([torch.from_numpy(array).bfloat16() for array in arrays])

    features, pools, signed_distances = [], [], []
    for sample in batch:
        point_indices = (
            (np.arange(POINTS_PER_SAMPLE) + rng.random()) * len(sample.features) / POINTS_PER_SAMPLE
        ).astype(int)
        # A random offset per feature prevents the network from memorising patients by exact feature values.
        features.append(
            sample.features[point_indices] + rng.normal(0, 0.08, sample.features.shape[1]).astype(np.float32)
        )
        pools.append(
            build_pooling_matrices(
                sample.point_cloud.select_points(point_indices), sample.radius * rng.uniform(0.9, 1.1)
            )
        )
        signed_distances.append(sample.signed_distance[point_indices])
    batched_pools = [
        (stack_tensors(gather for gather, _ in pool), stack_tensors(scatter.T for _, scatter in pool).mT)
        for pool in zip(*pools, strict=True)
    ]
    logits, signed_distance = (
        classifier.compute_logits(stack_tensors(features), batched_pools).float().flatten(0, 1),
        np.concatenate(signed_distances),
    )
    classes = torch.from_numpy(
        np.select(
            [signed_distance > OUTLIER_DISTANCE, signed_distance < -OUTLIER_DISTANCE], [TOO_FAR_OUT, TOO_FAR_IN], INLIER
        )
    )
    distance_loss = functional.smooth_l1_loss(
        logits[:, 3], torch.from_numpy(np.arcsinh(10 * signed_distance)).float(), beta=0.3
    )
    return functional.cross_entropy(logits[:, :3], classes) + 0.2 * distance_loss
