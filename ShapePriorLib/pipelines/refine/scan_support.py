"""Whether a scan supports a candidate's new boundary better than the one that it replaces."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...fitting.evidence.intensity import MIN_CONTRAST, IntensityEvidence
from ...fitting.preprocessed_mask import PreprocessedMask
from ...geometry.masks import blur_volume
from ...geometry.point_cloud import sample_by_area
from ...geometry.polydata import extract_isosurface
from ...geometry.surface import Surface
from .candidates import Candidate

SAMPLE_COUNT = 4000
PROFILE_STEP = 1 / 36  # Organ radii.
PROFILE_OFFSETS = np.arange(-3, 7)  # Steps along the outward normal.
HALF_STRENGTH_CONTRAST = 3  # The contrast, in the organ's standard deviations, that has an edge strength of one half.
MAX_UNIFORM_STRENGTH, CLEAR_GAIN = 0.4, 1.3  # A gain is the new boundary's edge strength over the old one's.
CLEAR_LAYER_GAIN = 1.18
MIN_ORGAN_FRACTION = 0.65
MIN_OPENING_RATIO = 0.55  # Of an addition's new boundary area to its old one. A vessel's tunnel or groove has less.
# The fraction of a cut that must follow a fat plane, and the least sum of that fraction and the gain.
MIN_SEPARATED_FRACTION, MIN_SEPARATION_SCORE = 0.25, 1.2
MAX_OPPOSED_GAIN, MAX_OPPOSED_SEPARATED_FRACTION = 0.66, 0.4
MIN_COVERED_FRACTION = 0.4  # Of a bulging lesion's outline, by fat.
# As fractions of the background level: the depth of a thin fat plane, and the level of pure fat, which fluid is below.
FAT_PLANE_DEPTH, FAT_LEVEL = 0.12, 0.75


class BoundaryProfiles(NamedTuple):
    """The scan's `values` (S, K) at `PROFILE_OFFSETS` along the `normals` (S, d) of a boundary's `points` (S, d).

    Each point stands for `point_area` of the boundary, in mm², or in mm in 2D.
    """

    points: Array
    normals: Array
    values: Array
    point_area: float

    def select_adjacent(self, candidate: Candidate, step: float) -> Array:
        """Return the `values` of the points that have `candidate` within three times `step` mm along their normals."""
        offsets = step * np.array([1, 2, 3])[:, None, None]
        return self.values[candidate.core.interpolate_at(self.points + offsets * self.normals).max(axis=0) > 0.3]


@dataclass(frozen=True, eq=False)
class ScanSupport:
    """Compares the edges of `scan` along the boundary of `mask` with those along the `fitted` surface.

    If the organ `has_bulging_lesions`, which differ from it in intensity, an edge alone does not support a removal.
    """

    scan: IntensityEvidence
    mask: PreprocessedMask
    fitted: Surface
    has_bulging_lesions: bool = False

    def assess_candidate(self, candidate: Candidate, organ_fraction: float) -> bool | None:
        """Return True if the scan supports `candidate`, False if it opposes a removal, and None if it cannot tell.

        `organ_fraction` is the fraction of the candidate that has the organ's intensity.
        """
        is_addition = candidate.kind == "add"
        if candidate.is_isolated:
            return (organ_fraction if is_addition else 1 - organ_fraction) > MIN_ORGAN_FRACTION or None
        if candidate.is_layer:  # Its two boundaries are too close for any tolerance in locating the edge.
            old, new = (_measure_edge_strength(profiles.values, 0) for profiles in (self._old, self._new))
            return (self.scan.is_reliable and new > CLEAR_LAYER_GAIN * old) or None
        step = self._step if is_addition else -self._step
        old_values = self._old.select_adjacent(candidate, step)
        new_values = self._new.select_adjacent(candidate, -step)
        if not (len(old_values) and len(new_values)):
            return None
        old, new = _measure_edge_strength(old_values, 1), _measure_edge_strength(new_values, 1)
        gain = new / max(old, 1e-6)
        if is_addition:  # A resection's surface is an edge, whatever fills the cavity.
            is_continuous = old < MAX_UNIFORM_STRENGTH and organ_fraction > MIN_ORGAN_FRACTION
            opening = len(new_values) * self._new.point_area / (len(old_values) * self._old.point_area)
            return (is_continuous and gain > CLEAR_GAIN and opening > MIN_OPENING_RATIO) or None
        if self.has_bulging_lesions and 1 - organ_fraction > MIN_ORGAN_FRACTION and not self._is_fat(candidate):
            # Fat covers a lesion's outline, whereas a leak ends inside its neighbour.
            return False if self._measure_separated_fraction(old_values) > MIN_COVERED_FRACTION else None
        if gain > CLEAR_GAIN and new > MAX_UNIFORM_STRENGTH and not self.has_bulging_lesions:
            return True
        # A neighbour and a bulging tumour both have an outline, but only a neighbour is separated from the organ.
        separated = self._measure_separated_fraction(new_values)
        if separated > MIN_SEPARATED_FRACTION and gain + separated > MIN_SEPARATION_SCORE:
            return True
        is_opposed = self.scan.is_reliable and gain < MAX_OPPOSED_GAIN and separated < MAX_OPPOSED_SEPARATED_FRACTION
        return False if is_opposed else None

    @property
    def _step(self) -> float:
        return max(PROFILE_STEP * self.mask.radius, float(self.mask.occupancy.grid.spacing[0]))

    @cached_property
    def _old(self) -> BoundaryProfiles:
        return self._sample_profiles(extract_isosurface(blur_volume(self.mask.occupancy, 0.6)))

    @cached_property
    def _new(self) -> BoundaryProfiles:
        return self._sample_profiles(self.fitted)

    def _sample_profiles(self, surface: Surface) -> BoundaryProfiles:
        indices = sample_by_area(surface, SAMPLE_COUNT)
        points, point_area = surface.points[indices], float(surface.areas.sum()) / len(indices)
        indices = indices[self.scan.field_of_view.contains_points(points) & self.mask.is_in_field_of_view(points)]
        points, normals = surface.points[indices], surface.normals[indices]
        values, _ = self.scan.sample_profiles(points, normals, PROFILE_OFFSETS * self._step / self.scan.spacing)
        return BoundaryProfiles(points, normals, values, point_area)

    def _is_fat(self, candidate: Candidate) -> bool:
        level = self.scan.background_level
        values = self.scan.values.interpolate_at(candidate.sample_points, None)
        return bool(np.median(values) * np.sign(level) > FAT_LEVEL * abs(level))

    def _measure_separated_fraction(self, values: Array) -> float:
        """Return the fraction of the profiles `values` (S, K) that meet fat or air at the boundary."""
        level, values = abs(self.scan.background_level), values * np.sign(self.scan.background_level)
        peak = values[:, (PROFILE_OFFSETS >= -1) & (PROFILE_OFFSETS <= 3)].max(axis=1)
        beyond = np.maximum(values[:, PROFILE_OFFSETS > 3].min(axis=1), 0)
        is_plane = peak - beyond > max(FAT_PLANE_DEPTH * level, HALF_STRENGTH_CONTRAST - 0.5)
        return float(np.mean(is_plane | (peak > max(FAT_LEVEL * level, MIN_CONTRAST))))


def _measure_edge_strength(values: Array, tolerance: int) -> float:
    """Return the mean strength, from 0 to 1, of the largest edge within `tolerance` steps of each profile's origin."""
    pairs = (values[:, 1:] + values[:, :-1]) / 2
    contrast = np.abs(pairs[:, 3:] - pairs[:, :-3])[:, np.abs(PROFILE_OFFSETS[2:-2]) <= tolerance].max(axis=1)
    return float(np.mean(contrast**2 / (contrast**2 + HALF_STRENGTH_CONTRAST**2)))
