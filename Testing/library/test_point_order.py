"""Screening excludes an imported case whose surface is valid but whose point indices do not correspond."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation
from shapes import make_organ

import ShapePriorLib as sp


def make_imported(cohort, points):
    return replace(cohort, points=points, cases=tuple(replace(case, quality=None) for case in cohort.cases))


def screen_with_order(cohort, order):
    """Return the reasons for exclusion by case index, after the points of case 4 are put in `order`."""
    points = cohort.points.copy()
    points[4] = points[4, order]
    return {cohort.names.index(f.name): f.reason for f in sp.screen(make_imported(cohort, points)).failures}


@pytest.mark.parametrize("signs", [(-1, -1, 1), (-1, 1, -1), (1, -1, -1), (1, 1, -1)])
def test_a_flipped_point_order_is_excluded(cohort, signs):
    centred = cohort.points[4] - cohort.points[4].mean(axis=0)
    principal = centred @ np.linalg.svd(centred, full_matrices=False)[2].T
    reasons = screen_with_order(cohort, linear_sum_assignment(cdist(principal * signs, principal, "sqeuclidean"))[1])
    assert list(reasons) == [4] and "point order is flipped" in reasons[4]


def test_a_shuffled_point_order_is_excluded(cohort):
    reasons = screen_with_order(cohort, np.random.default_rng(0).permutation(cohort.points.shape[1]))
    assert list(reasons) == [4] and "check the correspondence" in reasons[4]


def test_a_contour_with_another_start_or_direction_is_excluded():
    contours = sp.correspond([make_organ(seed, dimension=2, spacing=0.5) for seed in range(6)], points=60)
    for order in np.roll(range(60), 30), np.roll(range(60), 15), np.arange(60)[::-1]:
        reasons = screen_with_order(contours, order)
        assert list(reasons) == [4] and "point order is flipped" in reasons[4]


def test_an_unusual_shape_in_another_pose_is_kept(cohort):
    points = cohort.points.copy()
    points[3, :, 0] += 0.9 * np.maximum(points[3, :, 0] - 12, 0)
    points[4] = Rotation.from_rotvec([0, 0, np.pi]).apply(points[4])
    assert not sp.screen(make_imported(cohort, points)).failures
