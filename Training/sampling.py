"""Random organs from the training data, from which both networks' examples are generated."""

from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation

from ShapePriorLib.fitting.fitting_model import FittingModel
from ShapePriorLib.geometry.alignment import align_shapes
from ShapePriorLib.geometry.grid import Grid, Volume
from ShapePriorLib.geometry.masks import compute_equivalent_radius
from ShapePriorLib.io.cases.labels import read_segment
from ShapePriorLib.priors.blend import learn_blend
from ShapePriorLib.priors.gaussian import learn_pca

from . import data
from .faults import compute_distance_field

COHORT_SIZES = (1000, 15)  # The maximum case count of a full model and of a small one.


def sample_case(
    rng: np.random.Generator, held_out: bool, hippocampus_probability: float, small_model_probability: float
) -> tuple[str, int, FittingModel]:
    """Return a random organ name, a case index, and a model that was learned without that case's fold.

    The case is from `HELD_OUT_FOLD` if `held_out` is true, and from the other folds otherwise.
    """
    organ = "hippocampus" if rng.random() < hippocampus_probability else "liver"
    folds = data.get_fold_indices(organ)
    case_index = int(rng.choice(np.flatnonzero((folds == data.HELD_OUT_FOLD) == held_out)))
    max_case_count = int(rng.choice(COHORT_SIZES, p=[1 - small_model_probability, small_model_probability]))
    return organ, case_index, build_fitting_model(organ, int(folds[case_index]), max_case_count)


@cache
def build_fitting_model(organ: str, fold: int, max_case_count: int) -> FittingModel:
    """Learn a model of `organ` from at most `max_case_count` cases outside `fold`."""
    cohort, candidates = data.load_cohort(organ), np.flatnonzero(data.get_fold_indices(organ) != fold)
    case_indices = np.random.default_rng(fold).permutation(candidates)[:max_case_count]
    pca = learn_pca(align_shapes(cohort.points[case_indices]))
    return FittingModel.from_gaussian(learn_blend(pca, cohort.cells), cohort.cells)


@cache
def load_distance_field(organ: str, case_index: int, voxels_per_radius: int = 27) -> tuple[Volume, float]:
    """Return a case's signed distance field in organ radii, and its organ radius in millimetres."""
    segment = read_segment(data.list_label_files(organ)[case_index], data.ORGANS[organ][1])
    radius = compute_equivalent_radius(segment.organ.voxel_count * segment.grid.voxel_size, 3)
    return compute_distance_field(segment.organ.to_volume(segment.grid), radius, voxels_per_radius), radius


def perturb_grid(grid: Grid, std: float, rng: np.random.Generator) -> Grid:
    """Return `grid` after a random scaling and rotation. `std` applies to each log scale and each angle in radians."""
    matrix = np.diag(rng.lognormal(0, std, 3)) @ Rotation.from_rotvec(rng.normal(0, std, 3)).as_matrix()
    return Grid(grid.shape, grid.origin @ matrix, grid.steps @ matrix)
