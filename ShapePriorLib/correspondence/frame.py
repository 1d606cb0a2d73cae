"""The standard body: the mean position of each landmark."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..errors import ShapePriorError, format_list
from ..geometry.alignment import compute_rms_radius, fit_pose
from .landmarks import NamedPoints
from .warping import Warp

MIN_LANDMARKS = 4
COLLINEARITY_TOLERANCE = 0.05  # Nearly collinear landmarks leave the rotation about their line undetermined.
MISPLACED_ORGAN_ERROR = "the organ is not where its landmarks put it; check the patient, and RAS versus LPS coordinates"


@dataclass(frozen=True, eq=False)
class Frame:
    """The `names` and mean positions `points` (L, 3) of the landmarks, in millimetres.

    If `automatic` is true, the landmarks are the centroids of the other structures in a label map.
    """

    names: tuple[str, ...]
    points: Array
    automatic: bool = False

    def __post_init__(self) -> None:
        if self.points.shape != (len(self.names), 3):
            raise ValueError(f"frame.points must have shape ({len(self.names)}, 3); got {self.points.shape}")

    @classmethod
    def from_landmarks(cls, patients: Sequence[NamedPoints], *, automatic: bool = False) -> Frame:
        """Estimate the frame by generalised Procrustes analysis of each patient's named LPS points.

        Only landmarks that at least half of the `patients` have are used. `automatic` is stored in the frame.
        """
        counts = Counter(name for landmarks in patients for name in landmarks)
        names = tuple(sorted(name for name, count in counts.items() if 2 * count >= len(patients)))
        table = np.array([[landmarks.get(name, np.full(3, np.nan)) for name in names] for landmarks in patients])
        rows = [(row, ~np.isnan(row[:, 0])) for row in table if len(row)]
        usable = [(row[present], present) for row, present in rows if _determines_pose(row[present])]
        if not usable:
            noun = "other structures that lie wholly in the scan" if automatic else "landmarks of the same name"
            raise ShapePriorError(f"the cases share {len(names)} {noun}; {MIN_LANDMARKS} non-collinear ones are needed")
        mean, known = np.zeros((len(names), 3)), np.zeros(len(names), bool)
        initial, present = max(usable, key=lambda case: len(case[0]))
        mean[present], known[present] = initial, True
        for _ in range(10):
            sums, totals = np.zeros_like(mean), np.zeros(len(names))
            for points, present in usable:
                if np.count_nonzero(known[present]) >= 3:
                    sums[present] += fit_pose(mean[present & known], points[known[present]]).invert()(points)
                    totals[present] += 1
            mean, known = sums / np.maximum(totals, 1)[:, None], totals > 0
        # Use the patients' median scale and mean orientation, so that the initial case does not determine them.
        poses = [fit_pose(mean[present], points) for points, present in usable if known[present].all()]
        mean_shape = np.mean([pose(mean[known]) for pose in poses], axis=0)
        transform = fit_pose(mean[known], mean_shape).rotation * np.median([pose.scale for pose in poses])
        return cls(tuple(np.array(names)[known].tolist()), mean[known] @ transform.T, automatic)

    def fit_warp(self, landmarks: NamedPoints) -> Warp:
        """Return the warp from a patient's space to the standard body, given the patient's named LPS `landmarks`."""
        shared = [index for index, name in enumerate(self.names) if name in landmarks]
        points = np.array([landmarks[self.names[index]] for index in shared])
        if not _determines_pose(points):
            missing = [name for name in self.names if name not in landmarks]
            detail = f"; it lacks {format_list(missing)}" if missing else ""
            noun = "landmark structures wholly in its label map" if self.automatic else "landmarks"
            found = f"{len(shared)} of the {len(self.names)} {noun}"
            raise ShapePriorError(f"it has {found}, and needs {MIN_LANDMARKS} non-collinear ones{detail}")
        return Warp.from_point_pairs(points, self.points[shared])


def is_misplaced(centre: Array, mean_shape: Array) -> bool:
    """Return whether `centre` (3,) is more than one RMS radius from the centroid of `mean_shape` (N, 3)."""
    return bool(np.linalg.norm(centre - mean_shape.mean(axis=0)) > compute_rms_radius(mean_shape))


def _determines_pose(points: Array) -> bool:
    if len(points) < MIN_LANDMARKS:
        return False
    minor_std = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)[1] / np.sqrt(len(points))
    return bool(minor_std > COLLINEARITY_TOLERANCE * compute_rms_radius(points))
