"""The steps that the three pipelines share when a CT network serves them: predict the organ, and fit the prior."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from ..arrays import Array
from ..fitting.evidence.boundary import PartialBoundaryEvidence
from ..fitting.evidence.clicks import Clicks
from ..fitting.fitting_model import FittingModel
from ..fitting.loop import Fit, fit_prior, make_schedule
from ..geometry.components import Components, find_cavities, label_components
from ..geometry.grid import Grid, Region, Volume, find_bounding_box, pad_box
from ..geometry.masks import compute_equivalent_radius
from ..geometry.morphology import dilate_voxels
from ..geometry.point_cloud import OrientedPointCloud
from ..geometry.polydata import extract_isosurface
from ..geometry.surface import Surface
from ..networks.ct_input import CLICK_DECAY_MM, SPACING_MM, CtWindow
from ..networks.ct_locator import LocatedOrgan
from ..networks.ct_network import load_ct_network
from ..results.result import WarmStart

FIT_SCHEDULE, REFIT_STAGE_COUNT = make_schedule((0.5, 0.08), (1, 0.05), 8), 2
SAMPLE_COUNT = 1500
PROFILE_OFFSETS_MM = np.linspace(-16, 16, 17)
# Of the logarithm of the volume: a constant for the habits of raters, and a multiple of the ambiguity.
VOLUME_STD = (0.013, 0.3)
FLUID_HU, MIN_FLUID_CONTRAST_HU = (-25, 33), 20
MAX_LOGIT = 5.0
MAX_SPECK_MM3 = 50.0  # Sharpening along noise can detach a few voxels.
MIN_LESION_COUNT = 100  # Window voxels. A smaller pocket that is nearly enclosed is a fissure or a vessel.
UNGUIDED_THRESHOLD = 0.56  # The training labels are more generous than those of every other hospital measured.
CLICK_EXTENT_MM, CLICK_LOGIT, CLICK_CONTRAST_HU = 40.0, 4.0, 35.0
MAX_CLICK_DISTANCE_MM = 48.0  # Beyond it, a click changes neither the input nor the logits noticeably.


@dataclass(frozen=True, eq=False)
class CtPrediction:
    """The network's prediction of a `located` organ, as a `probability` (Z, Y, X) on its window.

    `marked` (Z, Y, X) is the user's mask or paint, from 0 to 1.
    """

    located: LocatedOrgan
    probability: Array
    marked: Array

    @property
    def window(self) -> CtWindow:
        return self.located.window

    @cached_property
    def organ(self) -> Array:
        return self.probability > 0.5

    @cached_property
    def organ_hu(self) -> float:
        return float(np.median(self.window.hounsfield[self.organ]))

    @cached_property
    def fluid(self) -> Array:
        """Which voxels (Z, Y, X) belong to a body of fluid that is at least three voxels wide."""
        hounsfield, (low, high) = self.window.hounsfield, FLUID_HU
        is_fluid = (hounsfield > low) & (hounsfield < min(high, self.organ_hu - MIN_FLUID_CONTRAST_HU))
        return dilate_voxels(~dilate_voxels(~is_fluid))

    @cached_property
    def size(self) -> float:
        """The organ's volume in mm³."""
        return np.count_nonzero(self.organ) * self.window.grid.voxel_size

    @cached_property
    def samples(self) -> OrientedPointCloud:
        """Points on the organ's boundary, except where the scan ends."""
        grid = self.window.grid
        coarse = Volume(self.probability, grid).resample_to(grid.make_isotropic(1.5 * SPACING_MM))
        radius = compute_equivalent_radius(self.size, 3)
        cloud = OrientedPointCloud.from_surface(extract_isosurface(coarse), SAMPLE_COUNT, 0.2 * radius)
        return cloud.select_points(self.is_in_view(cloud.points))

    @cached_property
    def ambiguity(self) -> float:
        """The summed variance of the voxels' labels, relative to the organ's voxel count."""
        return float(np.vdot(self.probability, 1 - self.probability) / (np.count_nonzero(self.organ) + 1))

    def estimate_log_volume_std(self, known_fraction: float) -> float:
        """Return the standard deviation of the logarithm of the volume, of which the user gave `known_fraction`."""
        return float(np.dot(VOLUME_STD, (1, self.ambiguity)) * np.sqrt(1 - known_fraction))

    def compute_normal_std(self, surface: Surface) -> Array:
        """Return the standard deviation (N,) in mm of the boundary's position along each normal of `surface`."""
        points = surface.points[:, None] + PROFILE_OFFSETS_MM[:, None] * surface.normals[:, None]
        profiles = Volume(self.probability, self.window.grid).interpolate_at(points)
        # Across a logistic edge, p (1 - p) integrates to the scale parameter.
        return np.pi / np.sqrt(3) * np.trapezoid(profiles * (1 - profiles), PROFILE_OFFSETS_MM)

    def is_in_view(self, points: Array) -> Array:
        """Return which LPS `points` (S, 3) lie well inside the scan."""
        return self.window.scan_grid.contains_points(points, 1.5 * SPACING_MM)

    def sharpen_field(self, values: Array) -> Volume:
        """Return `values` (Z, Y, X), such as `probability`, around the organ and sharpened along the scan's edges."""
        return self.located.detail.sharpen_field(values, pad_box(find_bounding_box(self.organ), 2, values.shape))

    def rasterise_organ(self, grid: Grid, threshold: float = 0.5) -> Region:
        """Return the voxels of `grid` whose sharpened probability exceeds `threshold`, which is at least one half."""
        region = self.sharpen_field(self.probability).find_region(grid, threshold)
        parts = Components.from_mask(region.voxels)
        return Region(region.box, parts.paint_values(parts.counts * grid.voxel_size > MAX_SPECK_MM3))


def predict_organ_unguided(located: LocatedOrgan) -> CtPrediction:
    """Return the `located` organ as the scan alone shows it."""
    marked = np.zeros_like(located.logits)
    return CtPrediction(located, _make_solid(expit(located.logits) * located.window.in_view, marked > 0), marked)


def predict_organ(
    model: FittingModel, located: LocatedOrgan, clicks: Clicks, mask: Array | None = None, paint: Array | None = None
) -> CtPrediction:
    """Run the network of `model` around the `located` organ, with `clicks` and a `mask` or `paint` (Z, Y, X)."""
    window = located.window
    click_channel, signs = np.zeros(window.grid.shape, np.float32), np.where(clicks.is_inside, 1, -1).tolist()
    neighbourhoods = [window.measure_distance(point, MAX_CLICK_DISTANCE_MM) for point in clicks.points]
    for sign, (box, distance) in zip(signs, neighbourhoods, strict=True):
        click_channel[box] += sign * np.exp(-distance / CLICK_DECAY_MM)
    channels = window.build_channels(mask, paint, click_channel)
    logits = load_ct_network(model.network).compute_logits(channels)
    for sign, (box, distance) in zip(signs, neighbourhoods, strict=True):
        logits[box] = _push_logits(logits[box], window.hounsfield[box], distance, sign)
    marked = np.maximum(channels[..., 3], channels[..., 4]).clip(0)
    is_marked = (marked > 0.5) | (click_channel > 0.5)
    # A dark hole that a whole mask leaves out could be surgery, so only the network may fill it.
    probability = _make_solid(expit(logits) * window.in_view, is_marked, True if mask is None else is_marked)
    return CtPrediction(located, probability, marked)


def fit_to_prediction(model: FittingModel, prediction: CtPrediction, start: WarmStart | None) -> Fit:
    """Return the prior's fit to the predicted boundary. It continues beyond the scan, where that cuts the organ off."""
    samples = prediction.samples
    match_boundary = PartialBoundaryEvidence(samples, prediction.is_in_view)
    if start and start.located is prediction.located and start.fit.mean is model.mean:
        return fit_prior(model.prior, match_boundary, start.fit, FIT_SCHEDULE[-REFIT_STAGE_COUNT:])
    scale = (prediction.size / model.mean.size) ** (1 / 6)
    centre = samples.points.mean(axis=0) - scale * np.average(model.mean.points, axis=0, weights=model.mean.areas)
    return fit_prior(model.prior, match_boundary, model.create_initial_fit(centre, scale), FIT_SCHEDULE)


def _push_logits(logits: Array, hounsfield: Array, distance: Array, sign: int) -> Array:
    """Return `logits`, offset until they have `CLICK_LOGIT` and this `sign` where the `distance` to a click is least.

    Tissue like that at the click, and voxels that the network is unsure of, change first.
    """
    index, clipped = distance.argmin(), logits.clip(-MAX_LOGIT, MAX_LOGIT)
    shortfall = max(CLICK_LOGIT - sign * clipped.flat[index], 0)
    contrast = hounsfield - hounsfield.flat[index]
    weight = np.exp(-((2 * distance / CLICK_EXTENT_MM) ** 2) - (contrast / CLICK_CONTRAST_HU) ** 2)
    return np.where(weight > 0.01, clipped + sign * shortfall * weight, logits)


def _make_solid(probability: Array, marked: Array, fillable: Array | bool = True) -> Array:
    """Return `probability` without the components, other than the largest, that `marked` does not touch.

    Whatever the rest encloses is a lesion, however dark, so its `fillable` voxels are filled.
    """
    labels, counts = label_components(probability > 0.5)
    is_kept = np.bincount(labels[marked], minlength=len(counts)) > 0
    is_kept[[0, counts.argmax()]] = True
    probability = probability if is_kept.all() else probability * is_kept.take(labels)
    # The dilation also encloses a lesion whose thin capsule has a gap.
    holes = Components.from_mask(find_cavities(dilate_voxels(probability > 0.5)))
    lesions = dilate_voxels(holes.paint_values(holes.counts > MIN_LESION_COUNT), 2)
    return np.maximum(probability, (lesions | find_cavities(lesions | (probability > 0.5))) & fillable)
