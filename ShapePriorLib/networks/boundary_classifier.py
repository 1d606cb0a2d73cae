"""Classifying boundary samples as correct, too far out or too far in.

No single feature separates a leak from a long lobe. A small residual network combines the features and pools them
along the boundary, so that the crease at the base of a leak informs the smooth surface beyond it. The features are
dimensionless, so one network serves every organ. `Training/boundary_classifier` trains it.
"""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from scipy.special import softmax

from ..arrays import Array
from ..geometry.point_cloud import OrientedPointCloud
from ..io.archive import storage
from .layers import apply_affine

CLASSIFIER_PATH = storage.BUNDLED_DIRECTORY / "faults.detector"
POOLING_LEVELS = ((400, 0.11), (110, 0.22), (30, 0.45), (1, 100.0))  # Anchor count, and kernel width in organ radii.


@dataclass(frozen=True, eq=False)
class BoundaryClassifier:
    """The weights of B blocks with C channels and P pooling levels. The last row of each matrix is its bias."""

    ARCHIVE_KIND = "detector"
    input_layer: Array = field(metadata={"key": "entry"})  # (F + 1, C)
    pointwise_layers: Array = field(metadata={"key": "own"})  # (B, C + 1, C)
    pooling_layers: Array = field(metadata={"key": "pooled"})  # (B, P, C + 1, C)
    unpooling_layers: Array = field(metadata={"key": "shared"})  # (B, P, C + 1, C)
    mixing_layers: Array = field(metadata={"key": "mixed"})  # (B, C + 1, C)
    output_layer: Array = field(metadata={"key": "exit"})  # (C + 1, 4)
    calibration: Array  # The weights of `scoring.compute_region_features` in a correction's logit.

    def compute_logits(self, features: Any, pooling: list[tuple[Any, Any]]) -> Any:
        """Return three class logits and an estimate of the boundary error (S, 4) for `features` (S, F).

        `pooling` comes from `build_pooling_matrices`. Arrays and tensors both work, so training runs this same code.
        """
        state = apply_affine(features, self.input_layer).clip(0)
        blocks = self.pointwise_layers, self.pooling_layers, self.unpooling_layers, self.mixing_layers
        for pointwise, encoders, decoders, mixing in zip(*blocks, strict=True):
            hidden = apply_affine(state, pointwise)
            for (gather, scatter), encoder, decoder in zip(pooling, encoders, decoders, strict=True):
                hidden = hidden + scatter @ apply_affine(apply_affine(gather @ state, encoder).clip(0), decoder)
            state = state + apply_affine(hidden.clip(0), mixing)
        return apply_affine(state, self.output_layer)

    def predict_probabilities(self, features: Array, samples: OrientedPointCloud, radius: float) -> Array:
        """Return class probabilities (S, 3) from the `features` (S, F) of `samples` on an organ of `radius` mm."""
        return softmax(self.compute_logits(features, build_pooling_matrices(samples, radius))[:, :3], axis=1)


@cache
def load_boundary_classifier() -> BoundaryClassifier:
    """Return the bundled classifier."""
    return storage.load_archive(BoundaryClassifier, CLASSIFIER_PATH)


def build_pooling_matrices(samples: OrientedPointCloud, radius: float) -> list[tuple[Array, Array]]:
    """Return, for each pooling level, the matrices (A, S) and (S, A) that average `samples` to A anchors and back.

    `radius` is the organ's, in millimetres. The kernel also compares normals, so averaging stops at a crease.
    """
    points = np.c_[(samples.points - samples.points.mean(axis=0)) / radius, 0.15 * samples.normals].astype(np.float32)
    squared_norms, matrices = np.sum(points**2, axis=1), []
    for count, width in POOLING_LEVELS:
        anchors = np.linspace(0, len(points) - 1, count).astype(int)
        squared_distances = squared_norms[anchors, None] + squared_norms - 2 * points[anchors] @ points.T
        kernel = np.exp(np.maximum(squared_distances * np.float32(-0.5 / width**2), -30))
        matrices.append((kernel / kernel.sum(axis=1, keepdims=True), (kernel / kernel.sum(axis=0)).T))
    return matrices
