"""Synthetic masks and scans are reproducible and realistic, and have the requested defects."""

import numpy as np
import pytest
from SimpleITK import GetArrayFromImage as to_array

from ShapePriorLib.synthetic import add_gap, add_leak, generate_mask, generate_scan, keep_slices


@pytest.fixture(scope="module")
def mask(liver):
    return generate_mask(liver, 1, spacing=5)


def test_mask_is_seeded_untruncated_and_of_adult_liver_volume(liver, mask):
    inside = to_array(mask)
    assert 900 < inside.sum() * 0.125 < 3000 and inside.sum() == inside[1:-1, 1:-1, 1:-1].sum()
    np.testing.assert_array_equal(to_array(generate_mask(liver, 1, spacing=5)), inside)
    assert to_array(generate_mask(liver, 2, spacing=5)).sum() != inside.sum()


def test_scan_has_liver_air_and_bone_intensities(mask):
    scan = generate_scan(mask)
    values = to_array(scan)
    assert (scan.GetSize(), scan.GetOrigin()) == (mask.GetSize(), mask.GetOrigin())
    assert not np.array_equal(to_array(generate_scan(mask, seed=1)), values)
    assert 90 < np.median(values[to_array(mask) != 0]) < 130 and values.min() < -900 and values.max() > 300


def test_leak_only_adds_and_gap_only_removes_in_the_given_direction(mask):
    original = to_array(mask).astype(int)
    for add_defect, sign in (add_leak, 1), (add_gap, -1):
        change, opposite, smaller = (
            to_array(add_defect(mask, (0, 0, z), radius)) - original for z, radius in ((1, 0.55), (-1, 0.55), (1, 0.3))
        )
        assert set(np.unique(change)) == {0, sign} and 0.02 < abs(change.sum()) / original.sum() < 0.2
        assert np.argwhere(change)[:, 0].mean() > np.argwhere(original)[:, 0].mean()
        assert np.argwhere(change)[:, 0].mean() > np.argwhere(opposite)[:, 0].mean() + 3
        assert 0 < abs(smaller.sum()) < abs(change.sum()) / 3


def test_keep_slices_retains_complete_slices(mask):
    painted = to_array(keep_slices(mask, 4, axis=0))
    kept = painted.any(axis=(0, 1))
    assert kept.sum() == 4
    np.testing.assert_array_equal(painted[..., kept], to_array(mask)[..., kept])
