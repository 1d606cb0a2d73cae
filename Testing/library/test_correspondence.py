"""Point correspondence from label maps."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import SimpleITK as sitk
from shapes import make_organ

import ShapePriorLib as sp
from ShapePriorLib.correspondence.registration import Template
from ShapePriorLib.geometry.grid import Volume, compute_dice
from ShapePriorLib.geometry.rasterising import rasterise_surface
from ShapePriorLib.geometry.remeshing import is_sphere

MASKS = [make_organ(seed, spacing=2.5) for seed in range(3)]


def test_each_surface_matches_its_mask_without_inverted_cells(cohort):
    for case in (0, 5, 11):
        mask, surface = Volume.from_image(make_organ(case)), cohort.surface(case)
        dice = compute_dice(rasterise_surface(surface, mask.grid), mask.voxels)
        assert dice > 0.975 and cohort.cases[case].quality == pytest.approx(dice, abs=0.02)
        assert is_sphere(surface) and not surface.inverted_cells.any()


def test_points_follow_a_known_warp():
    mask = Volume.from_image(make_organ(1))

    def unwarp(points):
        return points + 3 * np.sin(np.roll(points, 1, axis=-1) / 25 + [0, 1, 2])

    positions = mask.grid.compute_positions()
    copy = Volume(mask.interpolate_at(unwarp(positions)) > 0.5, mask.grid).to_image()
    original, warped = sp.correspond([mask.to_image(), copy, make_organ(2), make_organ(3)], points=300).points[:2]
    error, displacement = (np.linalg.norm(unwarp(warped) - other, axis=1).mean() for other in (original, warped))
    assert error < 0.4 * displacement


def test_result_is_independent_of_case_order_and_worker_count():
    with ThreadPoolExecutor(1) as executor:
        forward = sp.correspond(MASKS, points=100, executor=executor)
    np.testing.assert_array_equal(sp.correspond(MASKS, points=100).points, forward.points)
    np.testing.assert_allclose(sp.correspond(MASKS[::-1], points=100).points[::-1], forward.points, atol=0.05)


def test_grooming_removes_islands_and_fills_cavities_with_notes():
    noisy = sitk.Image(MASKS[0])
    noisy[1:4, 1:4, 1:4], noisy[17:20, 17:20, 17:20] = 1, 0
    cohort, clean = (sp.correspond([first, *MASKS[1:]], points=100) for first in (noisy, MASKS[0]))
    assert [note.split()[:2] for note in cohort.cases[0].notes] == [["dropped", "islands"], ["filled", "cavities"]]
    assert cohort.cases[0].size == pytest.approx(clean.cases[0].size, rel=0.01)


def test_label_with_two_large_components_is_rejected():
    pair = sitk.Tile([make_organ(7, spacing=2.5), make_organ(8, spacing=2.5)], [2, 1, 1])
    (failure,) = sp.correspond([*MASKS, pair], points=100).failures
    assert failure.name == "case 4" and "2 separate bodies" in failure.reason


def test_a_failed_template_fit_excludes_only_its_case(cohort, monkeypatch):
    calls, fit_to_mask = [], Template.fit_to_mask

    def fail_first_fit(template, mask):
        calls.append(mask)
        if len(calls) == 1:
            raise MemoryError("no space")
        return fit_to_mask(template, mask)

    monkeypatch.setattr(Template, "fit_to_mask", fail_first_fit)
    masks = [make_organ(seed, spacing=2.5) for seed in (20, 21)]
    with ThreadPoolExecutor(1) as executor:
        extended = sp.extend(cohort, masks, executor=executor)
        calls.clear()
        unchanged = sp.extend(cohort, masks[:1], executor=executor)
    assert [failure.reason for failure in extended.failures] == ["unexpected MemoryError: no space"]
    assert extended.names == [*cohort.names, "case 14"] and extended.cases[-1].quality > 0.95
    assert unchanged.names == cohort.names and len(unchanged.failures) == 1


def test_contours_default_to_106_ordered_points():
    masks = [make_organ(seed, dimension=2, spacing=0.5) for seed in range(5)]
    cohort = sp.correspond(masks)
    assert cohort.points.shape == (5, 106, 2) and np.all(np.diff(cohort.cells) % 106 == 1)
    assert min(case.quality for case in cohort.cases) > 0.985 and cohort.surface(0).size > 0


def test_extend_preserves_existing_points_and_matches_the_new_case(cohort):
    moved = make_organ(0)
    moved.SetOrigin(np.add(moved.GetOrigin(), 30))
    extended = sp.extend(sp.Cohort(cohort.points[1:], cohort.cells, cohort.cases[1:]), [moved])
    np.testing.assert_array_equal(extended.points[:-1], cohort.points[1:])
    assert np.linalg.norm(extended.points[-1] - 30 - cohort.points[0], axis=1).mean() < 1


def test_duplicate_and_wrongly_scaled_cases_are_rejected():
    scaled = make_organ(5, spacing=2.5)
    scaled.SetSpacing([25] * 3)
    cohort = sp.correspond([*MASKS, MASKS[1], scaled], points=100)
    duplicate, oversized = cohort.failures
    assert cohort.names == ["case 1", "case 2", "case 3"]
    assert "duplicate of case 2" in duplicate.reason and "check its spacing" in oversized.reason


def test_progress_can_cancel():
    def raise_cancelled(stage, done, total):
        if done:
            raise sp.Cancelled

    with pytest.raises(sp.Cancelled):
        sp.correspond(MASKS, progress=raise_cancelled)


def test_too_few_cases_error_names_the_first_failure():
    with pytest.raises(sp.ShapePriorError, match=r"too few cases: 1 .* left out case 2"):
        sp.correspond([MASKS[0], 0 * MASKS[1]])
