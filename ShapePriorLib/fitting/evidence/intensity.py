"""A scan as evidence. The organ's intensity model is estimated from the mask in hand, so any modality works."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy import ndimage
from scipy.special import softmax

from ...arrays import Array
from ...errors import ShapePriorError
from ...geometry.components import find_cavities
from ...geometry.grid import Grid, Volume
from ...geometry.masks import blur_volume, make_working_grid
from ...geometry.point_cloud import Matches, OrientedPointCloud
from ...parallel import run_concurrently
from ..loop import Fit

BIN_COUNT = 96
LOG_RATIO_RANGE = (-3.0, 1.5)  # Asymmetric, since adjacent organs often have the organ's intensity too.
INNER_WIDTH, OUTER_WIDTH = 5, 2  # The working voxels that are compared inside and outside a candidate edge.
CONTRAST_WEIGHT, GRADIENT_WEIGHT, REGION_WEIGHT = 2.0, 2.0, 0.14  # The terms of a candidate edge's score.
EDGE_STD = 0.03  # Organ radii. An edge located with this standard deviation has half the weight.
RAMP_OFFSETS = (-1, 0, 1)
FAT_THRESHOLD = 0.5  # As a fraction of the background level.
DETECTION_RATE_RANGE = (0.38, 0.78)  # The fractions of a known boundary detected at edge reliability 0 and 1.
RELIABLE_EDGES, MIN_CONTRAST = 0.94, 4  # The edge reliability and background level that `is_reliable` requires.
EVIDENCE_WEIGHT = 0.3
ROI_MARGIN = 0.4  # Organ radii.


@dataclass(frozen=True, eq=False)
class ImageRoi:
    """The smoothed `values` of a `scan` around an organ, on a working grid."""

    scan: Volume
    values: Volume

    @classmethod
    def from_scan(cls, scan: Volume, fit: Fit, extra_points: Array, cached: Self | None = None) -> Self:
        """Resample `scan` around `fit` and the LPS `extra_points` (S, d), or return `cached` if it covers them."""
        points, margin = np.r_[fit.surface.points, extra_points], ROI_MARGIN * fit.radius
        interior = points[scan.grid.contains_points(points, 0.75 * margin)]
        is_covered = cached and cached.values.grid.contains_points(interior, 0.7 * margin).all()
        if cached and is_covered and cached.scan.fingerprint == scan.fingerprint:
            return cached
        crop = scan.crop(scan.grid.find_enclosing_box(points, margin)).reorient_to_lps()
        return cls(scan, blur_volume(crop.resample_to(make_working_grid(crop.grid, fit.radius, margin=0), None), 0.5))


@dataclass(frozen=True, eq=False)
class IntensityEvidence:
    """A scan's `values` around a fit, and each voxel's `log_likelihood_ratio` of organ to background.

    Values are in the organ's standard deviations from its median. `background_level` is the value of the most distinct
    common tissue around the organ, usually fat. `field_of_view` is the grid of the whole scan. The boundary is taken to
    lie `edge_offset` millimetres inside the image edges, whose `edge_reliability` is between 0 and 1.
    """

    values: Volume
    log_likelihood_ratio: Volume
    background_level: float
    field_of_view: Grid
    edge_offset: float = 0.0
    edge_reliability: float = 1.0

    @classmethod
    def from_roi(cls, fit: Fit, roi: ImageRoi, organ_points: Array) -> Self:
        """Estimate intensity histograms in `roi` at the LPS `organ_points` (S, d), and in a shell around `fit`."""
        surface, scan_grid, grid = fit.surface, roi.scan.grid, roi.values.grid
        shell = surface.points + np.linspace(0.04, 0.25, 8)[:, None, None] * fit.radius * surface.normals
        inner, outer = (roi.values.interpolate_at(p[scan_grid.contains_points(p)], None) for p in (organ_points, shell))
        if not len(inner) or not len(outer):
            raise ShapePriorError("the scan shows too little of the organ and its surroundings")
        low, median, high = np.percentile(inner, [25, 50, 75])
        std = max((high - low) / 1.35, 0.02 * np.std(outer), 1e-30)
        inner, outer, values = ((v - np.float32(median)) / np.float32(std) for v in (inner, outer, roi.values.voxels))
        table = np.clip(np.log(_estimate_density(inner) / _estimate_density(outer)), *LOG_RATIO_RANGE)
        log_ratio = Volume(table.astype(np.float32)[_compute_bin_indices(values)], grid)
        return cls(Volume(values, grid), log_ratio, float(max(np.percentile(outer, [25, 75]), key=abs)), scan_grid)

    @property
    def spacing(self) -> float:
        """The working voxel's width in millimetres."""
        return float(self.values.grid.spacing[0])

    @property
    def is_reliable(self) -> bool:
        """Whether the scan can locate the boundary. An unreliable one can still support or oppose a correction."""
        return self.edge_reliability > RELIABLE_EDGES and abs(self.background_level) > MIN_CONTRAST

    @cached_property
    def soft_tissue_distance(self) -> Volume:
        """The approximate distance from fat and air in millimetres, which is positive wherever the organ may be."""
        # A background level within the organ's noise must exclude nothing.
        contrast = np.copysign(max(abs(self.background_level), 10), self.background_level)
        distance = 3 * self.spacing * (FAT_THRESHOLD - self.values.voxels / np.float32(contrast))
        distance[find_cavities(distance > 0)] = self.spacing  # An enclosed region is a cyst or a fatty lesion.
        return Volume(distance, self.values.grid)

    def __call__(self, fit: Fit, search_radius: float) -> Matches:
        """Match each point of `fit` to the expected edge along its normal, within about `search_radius` mm."""
        points, normals = fit.surface.points, fit.surface.normals
        offset, variance = self._locate_edges(points, normals, search_radius)
        is_visible = self.field_of_view.contains_points(points + offset[:, None] * normals, self.spacing)
        weight = EVIDENCE_WEIGHT * self.edge_reliability**2 * is_visible / (1 + variance / (EDGE_STD * fit.radius) ** 2)
        return Matches(np.arange(len(offset)), normals, offset - self.edge_offset, weight / len(offset), np.abs(offset))

    def calibrate_edges(self, boundary: OrientedPointCloud) -> Self:
        """Return a copy whose `edge_offset` and `edge_reliability` are measured against the known `boundary`."""
        samples, spacing = boundary.subsample(600), self.spacing
        near, far = (self._locate_edges(samples.points, samples.normals, steps * spacing)[0] for steps in (1.5, 6))
        offset = float(np.clip(np.median(near), -spacing, spacing))
        reliability = np.interp(np.mean(np.abs(far - offset) < 1.5 * spacing), DETECTION_RATE_RANGE, (0, 1))
        # In an unrelated scan the search stays at its start, which looks like a detection, so require contrast too.
        sides = (samples.offset_inward(side * spacing * np.arange(2, 5)) for side in (1, -1))
        inner, outer = map(self.measure_organ_fraction, sides)
        return replace(self, edge_offset=offset, edge_reliability=float(reliability * (inner - outer > 0.2)))

    def measure_organ_fraction(self, points: Array) -> float:
        """Return the fraction of the LPS `points` (S, d) whose intensity is more likely organ than background."""
        return float(np.mean(self.log_likelihood_ratio.interpolate_at(points, None) > 0))

    def sample_profiles(self, points: Array, normals: Array, offsets: Array) -> tuple[Array, Array]:
        """Return values and log-likelihood ratios (S, K) at `offsets` (K,) voxels along `normals` from `points`."""
        rays = points[:, None] + (self.spacing * offsets)[:, None] * normals[:, None]
        sample_values = partial(self.values.interpolate_at, rays, None)
        return run_concurrently(sample_values, partial(self.log_likelihood_ratio.interpolate_at, rays, None))

    def _locate_edges(self, points: Array, normals: Array, search_radius: float) -> tuple[Array, Array]:
        """Return the mean and the variance (S,) of the distance along each normal to the organ's boundary."""
        count = int(2 * search_radius / self.spacing) + 1
        offsets = np.arange(-count - INNER_WIDTH, count + OUTER_WIDTH + 2)
        values, log_ratio = self.sample_profiles(points, normals, offsets)
        limit = max(abs(self.background_level), MIN_CONTRAST)  # Bone and air must make no stronger edge than fat.
        gradient, cumulative = np.abs(np.diff(np.clip(values, -limit, limit), axis=1)), np.cumsum(log_ratio, axis=1)

        def get_window(profiles: Array, shift: int = 0) -> Array:
            return profiles[:, INNER_WIDTH + shift :][:, : 2 * count + 1]

        inner = (get_window(cumulative) - get_window(cumulative, -INNER_WIDTH)) / INNER_WIDTH
        outer = (get_window(cumulative, OUTER_WIDTH) - get_window(cumulative)) / OUTER_WIDTH
        positions = self.spacing * (np.arange(-count, count + 1) + 0.5)
        score = CONTRAST_WEIGHT * (inner - outer) + GRADIENT_WEIGHT * np.minimum(get_window(gradient) / 3, 1)
        score = score + REGION_WEIGHT * get_window(cumulative)
        posterior = softmax(score - 0.5 * (positions / search_radius) ** 2, axis=1)
        # The likelihood ratio drops at the start of a blurred edge, but the boundary is at the centre of the ramp.
        ramp = np.array([get_window(gradient, shift) ** 2 + 0.5 for shift in RAMP_OFFSETS])
        centres = positions + self.spacing * np.tensordot(RAMP_OFFSETS, ramp, 1) / ramp.sum(axis=0)
        return np.sum(posterior * centres, axis=1), posterior @ positions**2 - (posterior @ positions) ** 2


def _compute_bin_indices(values: Array) -> Array:
    """Return histogram bins that are narrowest at the organ's median and span 16 standard deviations each way."""
    positions = (np.arcsinh(values / 2) / np.float32(np.arcsinh(8)) + 1) * (BIN_COUNT / 2)
    return np.clip(positions, 0, BIN_COUNT - 1).astype(np.uint8)


def _estimate_density(values: Array) -> Array:
    histogram = np.bincount(_compute_bin_indices(values), minlength=BIN_COUNT) / len(values)
    return ndimage.gaussian_filter1d(histogram, 1.5) + 1e-4
