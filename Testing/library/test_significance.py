"""Which tails are significant, and which cases cause them."""

from dataclasses import replace

import numpy as np
import pytest
from blobs import make_sphere

import ShapePriorLib as sp
from ShapePriorLib.analysis.terms import is_training_cohort, list_driving_cases
from ShapePriorLib.cohort import Case
from ShapePriorLib.geometry.alignment import align_shapes
from ShapePriorLib.geometry.surface import extract_edges
from ShapePriorLib.priors.significance import compute_tail_significance

POINT_COUNT, BULGE_INDEX = 60, 30


def make_gaussian_shapes(case_count, d=3, *, seed=0, wave_count=60):
    """Return shapes (M, N, d), each an ellipsoid plus a smooth Gaussian field of about 1.5 mm, and their cells."""
    rng, (directions, cells) = np.random.default_rng(seed), make_sphere(POINT_COUNT, d)
    waves = np.cos(directions @ rng.normal(0, 3, (d, wave_count)) + rng.uniform(0, 7, wave_count))
    return directions * [100, 70, 50][:d] + waves @ rng.normal(
        0, 2 / wave_count**0.5, (case_count, wave_count, d)
    ), cells


def compute_p_values(shapes, cells):
    significance = compute_tail_significance(align_shapes(shapes), extract_edges(cells))
    return np.r_[significance.point_p, significance.edge_p]


@pytest.fixture(scope="module")
def bulging():
    """A cohort of 40 in which cases 4, 11 and 27 bulge by 14, 18 and 16 mm at `BULGE_INDEX`, and its model."""
    shapes, cells = make_gaussian_shapes(40)
    shapes[[4, 11, 27], BULGE_INDEX] += np.outer([14, 18, 16], make_sphere(POINT_COUNT, 3)[0][BULGE_INDEX])
    cohort = sp.Cohort(shapes, cells, tuple(Case(f"case {index}", 1.0) for index in range(40)))
    return cohort, sp.learn(cohort)


@pytest.mark.parametrize(("case_count", "d", "wave_count"), [(7, 3, 60), (20, 3, 2), (20, 2, 60), (90, 2, 60)])
def test_gaussian_cohorts_are_rarely_significant(case_count, d, wave_count):
    cohorts = (make_gaussian_shapes(case_count, d, seed=seed, wave_count=wave_count) for seed in range(20))
    smallest = np.array([compute_p_values(*cohort).min() for cohort in cohorts])
    assert np.sum(smallest <= 0.05) <= 3
    assert np.quantile(smallest, 0.25) < 0.85  # The test is not needlessly conservative.


def test_three_bulges_of_forty_are_significant_only_where_they_are(bulging):
    model = bulging[1]
    assert model.significant_points.dtype == model.significant_edges.dtype == bool
    assert np.flatnonzero(model.significant_points).tolist() == [BULGE_INDEX]
    assert model.significant_edges.any() and (model.edges[model.significant_edges] == BULGE_INDEX).any(axis=1).all()


@pytest.mark.parametrize("case_count", [40, 120])
def test_scattered_outliers_are_significant(case_count):
    shapes, cells = make_gaussian_shapes(case_count)
    shapes[:6, BULGE_INDEX] += 16 * np.r_[np.eye(3), -np.eye(3)]
    assert compute_p_values(shapes, cells)[BULGE_INDEX] <= 0.05


def test_tiny_and_constant_cohorts_are_not_significant():
    shapes, cells = make_gaussian_shapes(12)
    assert (compute_p_values(shapes[:5], cells) == 1).all()
    assert compute_p_values(shapes[:1] + shapes[:, :1], cells).min() > 0.05  # Translations of one shape.


def test_significance_survives_saving(bulging, tmp_path):
    bulging[1].save(tmp_path / "a.shapeprior")
    assert np.array_equal(sp.load(tmp_path / "a.shapeprior").significant_edges, bulging[1].significant_edges)


@pytest.mark.parametrize("edge", [False, True])
def test_driving_cases_are_the_bulging_ones_largest_first(bulging, edge):
    cohort, model = bulging
    position = model.mean[model.edges[model.significant_edges][0] if edge else [BULGE_INDEX]].mean(axis=0)
    region = list_driving_cases(model, cohort, position, edge=edge)
    assert region.is_significant and BULGE_INDEX in region.point_indices
    assert {case.index for case in region.cases[:3]} == {4, 11, 27}
    if not edge:
        assert [case.offset_mm for case in region.cases[:3]] == pytest.approx([18, 16, 14], abs=4)
        assert np.linalg.norm(region.cases[0].shape - model.mean, axis=1).argmax() == BULGE_INDEX


def test_a_gaussian_region_is_not_significant(bulging):
    cohort, model = bulging
    assert not list_driving_cases(model, cohort, model.mean[0]).is_significant


def test_another_cohort_of_the_same_size_is_not_the_training_cohort(bulging):
    cohort, model = bulging
    assert is_training_cohort(model, cohort)
    assert not is_training_cohort(model, replace(cohort, points=make_gaussian_shapes(40, seed=1)[0]))
