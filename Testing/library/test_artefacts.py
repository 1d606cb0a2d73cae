"""Repairing far islands, empty slices and small holes, without a model."""

import numpy as np
import pytest
from scipy import ndimage

from ShapePriorLib.geometry.grid import Grid, Region, compute_dice
from ShapePriorLib.geometry.morphology import count_holes
from ShapePriorLib.pipelines.refine.artefacts import repair_artefacts

GRID = Grid((80, 80, 80), np.zeros(3), np.eye(3)[::-1])


def make_ball(centre, radius):
    return np.sum((np.indices(GRID.shape) - np.reshape(centre, (3, 1, 1, 1))) ** 2, axis=0) < radius**2


BALL = make_ball((34, 34, 34), 30)


def repair_voxels(voxels):
    """Return the repaired `voxels`, and the names of the artefacts."""
    mask, edits = repair_artefacts(Region.from_mask(voxels), GRID)
    return mask.organ.to_array((slice(0, 80),) * 3), [edit.artefact for edit in edits]


@pytest.mark.parametrize("axis", range(3))
def test_empty_slices_are_interpolated_along_any_axis(axis):
    damaged = BALL.copy()
    np.moveaxis(damaged, axis, 0)[[15, 40, 41]] = False
    repaired, artefacts = repair_voxels(damaged)
    assert artefacts == ["empty slices"] and compute_dice(repaired, BALL) > 0.999


def test_painted_slices_and_separate_bodies_are_not_joined():
    painted = BALL & (np.arange(80) % 15 == 4)[:, None, None]
    two_bodies = make_ball((20, 40, 40), 17) | make_ball((57, 40, 40), 17)
    assert repair_voxels(painted)[1] == repair_voxels(two_bodies)[1] == []


def test_a_far_island_is_removed_and_a_near_one_is_kept():
    kept = BALL | make_ball((54, 54, 54), 2)
    repaired, artefacts = repair_voxels(kept | make_ball((72, 72, 72), 4))
    assert artefacts == ["islands"] and np.array_equal(repaired, kept)


def test_many_small_holes_are_filled_without_swelling_or_filling_a_wide_cavity():
    noise = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal(GRID.shape), 0.8)
    expected = BALL & ~make_ball((34, 34, 34), 9)
    porous = expected & ~((noise > 1.8 * noise.std()) & make_ball((34, 34, 34), 28))
    repaired, artefacts = repair_voxels(porous)
    assert artefacts == ["small holes"] and compute_dice(repaired, expected) > 0.997 > compute_dice(porous, expected)
    assert not np.any(repaired & ~BALL) and not np.any(repaired & make_ball((34, 34, 34), 8))


@pytest.mark.parametrize(("tunnel_count", "expected"), [(3, []), (36, ["small holes"])])
def test_a_few_tunnels_are_anatomy_and_many_are_an_artefact(tunnel_count, expected):
    drilled = BALL.copy()
    for row, column in 17 + 7 * np.argwhere(np.ones((6, 6)))[:tunnel_count]:
        drilled[:, row : row + 2, column : column + 2] = False
    assert count_holes(drilled) == (0, tunnel_count) and repair_voxels(drilled)[1] == expected
