"""Evaluating a cohort's models, and comparing its groups."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import ShapePriorLib as sp
from ShapePriorLib.analysis.design import Design
from ShapePriorLib.analysis.evaluation import split_into_folds
from ShapePriorLib.analysis.measures import compute_log_likelihoods, compute_mean_distance, measure_model
from ShapePriorLib.cohort import Case
from ShapePriorLib.geometry.alignment import align_shapes
from ShapePriorLib.geometry.surface import Surface
from ShapePriorLib.io.cases.mirroring import OTHER_SIDE_SUFFIX
from ShapePriorLib.model.patients import index_stated_patients

pytestmark = pytest.mark.usefixtures("short_rbm_training")


def sample_cohort(model, count, seed=0):
    points = np.array([model.sample(seed=1000 * seed + number).points for number in range(count)])
    return sp.Cohort(points, model.cells, tuple(Case(f"c{number}", 1.0) for number in range(count)))


def add_bump(cohort, selected, model, height=3):
    distance = np.linalg.norm(model.mean - model.mean[model.mean[:, 1].argmax()], axis=1)
    bump = height * np.exp(-((distance / 5) ** 2) / 2)[:, None] * model.surface.normals
    return replace(cohort, points=cohort.points + np.multiply.outer(selected, bump)), distance


@pytest.fixture(scope="module")
def contours():
    """Contours with exactly three modes of variation."""
    rng, angles = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 40, endpoint=False)
    radii = 30 + rng.normal(size=(30, 3)) @ np.cos(np.outer([2, 3, 4], angles))
    points = radii[..., None] * np.c_[np.cos(angles), np.sin(angles)]
    cells = np.c_[np.arange(40), np.roll(np.arange(40), -1)]
    return sp.Cohort(points, cells, tuple(Case(f"c{number}", 1.0) for number in range(30)))


def test_evaluation_recovers_the_rank_of_the_variation(contours):
    result = sp.evaluate(contours, folds=2, sizes=[6, 15], ssc=True)
    assert result.compactness[2] > 0.99 > result.compactness[1]
    assert result.curves("compactness")["pca"][1][-1] == 3
    assert result.curves("generalisation")["pca"][1][-1] < 0.01
    assert set(result.curves("generalisation")) == {"pca", "rbm", "ssc"}
    assert set(result.curves("specificity")) == {"auto", "pca", "qexp", "rbm", "ssc"}
    sizes, values, _ = result.curves("point likelihood")["pca"]
    assert sizes.tolist() == [6, 15] and values[1] > values[0]


def test_patient_grouped_folds_prevent_leakage(cohort, monkeypatch):
    monkeypatch.setattr("ShapePriorLib.analysis.measures.SAMPLE_COUNT", 1)  # Only specificity uses samples.
    duplicated = replace(
        cohort, points=np.repeat(cohort.points, 2, axis=0), cases=tuple(Case(str(n), 1) for n in range(24))
    )
    errors = [
        sp.evaluate(duplicated, folds=2, sizes=[12], patients=patients).curves("generalisation")["pca"][1][0]
        for patients in (range(24), np.arange(24) // 2, None)
    ]
    assert errors[0] < 0.8 * min(errors[1:])


@pytest.mark.parametrize("seed", range(5))
def test_folds_partition_the_cases_without_splitting_patients(seed):
    rng = np.random.default_rng(seed)
    patients = np.unique(rng.integers(12, size=30), return_inverse=True)[1]
    folds = split_into_folds(patients, int(rng.integers(2, 20)), rng)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(30))
    assert all(len(test) and not set(patients[train]) & set(patients[test]) for train, test in folds)


def test_both_sides_of_a_patient_count_as_one_patient(contours):
    cases = tuple(Case(name, 1.0) for name in ("a", "b", "a" + OTHER_SIDE_SUFFIX))
    assert index_stated_patients(replace(contours, cases=cases)).tolist() == [0, 1, 0]


def test_generalisation_and_likelihood_agree_with_direct_formulas(cohort, model):
    train, test = align_shapes(cohort.points), sample_cohort(model, 2).points
    result = {key[:2]: key[2] for key in measure_model(model, train, test, "points", np.random.default_rng(0))}
    basis, target = (train - model.mean).reshape(12, -1).T, (test[0] - model.mean).ravel()
    residual = target - basis @ np.linalg.lstsq(basis, target, rcond=1e-5)[0]
    assert result["generalisation", "pca"][0] == pytest.approx(
        np.linalg.norm(residual.reshape(-1, 3), axis=1).mean(), 1e-3
    )
    columns = zip(train.transpose(1, 0, 2), test[0], strict=True)
    expected = np.mean([stats.multivariate_normal(x.mean(axis=0), np.cov(x.T)).logpdf(y) for x, y in columns])
    assert compute_log_likelihoods(model, "pca", test)[0][0] == pytest.approx(expected, rel=0.01)
    assert {prior for measure, prior in result if measure == "edge likelihood"} == {"auto", "pca", "qexp"}
    rbm_error = np.linalg.norm(model.rbm.refine(test[0]) - test[0], axis=1).mean()
    assert result["generalisation", "rbm"][0] == pytest.approx(rbm_error)


def test_tangential_displacement_affects_only_point_to_point_distance(model, contours):
    for surface in model.surface, Surface(contours.points[0], contours.cells):
        shifted = np.roll(surface.points, 1, axis=0)
        assert (
            compute_mean_distance(shifted, surface, "surface")
            < 1e-6
            < 1
            < compute_mean_distance(shifted, surface, "points")
        )
        assert compute_mean_distance(surface.points + 0.3 * surface.normals, surface, "surface") == pytest.approx(
            0.3, rel=0.05
        )


@pytest.mark.parametrize(
    "options", [{"folds": 1}, {"sizes": [2]}, {"sizes": [99]}, {"patients": [1]}, {"distance": ""}]
)
def test_invalid_evaluation_options_are_rejected_by_name(contours, options):
    with pytest.raises(sp.ShapePriorError, match=next(iter(options))):
        sp.evaluate(contours, **options)


def test_random_groups_give_the_nominal_family_wise_error_rate(contours):
    rng = np.random.default_rng(0)
    result = [sp.compare(contours, rng.permutation(30) < 10, permutations=99, alpha=0.2, seed=n) for n in range(150)]
    assert 0.1 < np.mean([comparison.significant.any() for comparison in result]) < 0.3


def test_synthetic_bump_is_detected_with_its_location_and_height(model):
    groups = np.arange(40) % 2
    cohort, distance = add_bump(sample_cohort(model, 40), groups, model)
    result = sp.compare(cohort, groups, permutations=500)
    assert result.significant[distance == 0] and not result.significant[distance > 15].any()
    assert result.difference[distance == 0] == pytest.approx(3, abs=0.7)
    assert "posterior" in result.regions[0].place and "further out" in result.summary
    assert list(vars(result.regions[0])) == ["points", "place", "centre", "share", "difference", "p"]  # JSON keys.
    assert sp.compare(cohort, groups, between=(1, 0), permutations=500).difference == pytest.approx(-result.difference)


def test_between_matches_groups_in_any_letter_case(model):
    result = sp.compare(sample_cohort(model, 10), ["ill", "well"] * 5, between=("Well", "ILL"), permutations=20)
    assert result.groups == ("well", "ill")


def test_side_lobes_of_a_bump_are_not_significant(model):
    groups = np.arange(120) % 2
    cohort, _ = add_bump(sample_cohort(model, 120), groups, model, height=1)
    assert {np.sign(region.difference) for region in sp.compare(cohort, groups, permutations=200).regions} == {1}


def test_paired_test_detects_a_change_below_the_between_patient_variance(model):
    before, rng = sample_cohort(model, 10), np.random.default_rng(0)
    points = np.tile(before.points, (2, 1, 1)) + rng.normal(0, 0.01, (20, *model.mean.shape))
    repeated, groups = replace(sample_cohort(model, 20), points=points), np.arange(20) // 10
    cohort, distance = add_bump(repeated, groups, model, height=0.1)
    assert not sp.compare(cohort, groups, patients=range(20), permutations=500).significant.any()
    assert sp.compare(cohort, groups, permutations=20).paired  # The repeats are recognised by shape.
    paired = sp.compare(cohort, groups, patients=np.arange(20) % 10, permutations=500)
    assert paired.paired and paired.significant[distance == 0]


def test_a_patient_in_both_groups_stays_in_both_while_the_others_are_permuted():
    is_second, patients = np.arange(7) >= 4, np.array([0, 1, 2, 3, 2, 3, 4])
    design = Design.from_groups(is_second, patients)
    assignments = design.combine_cases(is_second)[design.sample_permutations(200, np.random.default_rng(0))[0]]
    assert np.all(assignments[:, [2, 4]] != assignments[:, [3, 5]]) and np.all(assignments.sum(axis=1) == 3)
    assert len(np.unique(assignments, axis=0)) == 2 * 2 * 3


def test_repeated_scans_of_a_patient_count_once(contours):
    result = sp.compare(contours, np.arange(30) < 12, patients=np.arange(30) // 3, permutations=99)
    assert result.counts == (6, 4)


def test_size_is_tested_separately_unless_alignment_is_rigid(contours):
    groups = np.arange(30) % 2
    pairs = np.repeat(contours.points[:15], 2, axis=0)
    enlarged = replace(contours, points=pairs * (1 + 0.2 * groups)[:, None, None])
    result = sp.compare(enlarged, groups, permutations=200)
    assert result.size_p < 0.01 and result.sizes[1] / result.sizes[0] == pytest.approx(1.44) and not result.regions
    assert sp.compare(enlarged, groups, scale=False, permutations=200).significant.all()


@pytest.mark.parametrize(
    ("groups", "options", "message"),
    [
        (np.arange(30) % 3, {}, "choose two groups"),
        (np.arange(30) < 2, {}, "too few patients"),
        (np.arange(30) < 15, {"alpha": 1}, "alpha must"),
        (np.arange(30) < 15, {"permutations": 5}, "permutations"),
        ([0, 1], {}, "one entry for each"),
    ],
)
def test_invalid_comparison_options_are_rejected(contours, groups, options, message):
    with pytest.raises(sp.ShapePriorError, match=message):
        sp.compare(contours, groups, **options)


def test_groups_are_matched_by_case_name_in_any_row_order(contours, tmp_path):
    rows = [f"C{number}.nii.gz;{['Ill', 'well', ''][number % 3]}" for number in reversed(range(30))]
    (tmp_path / "groups.csv").write_text("\n".join(["file;diagnosis", *rows]))
    assert sp.read_groups(tmp_path / "groups.csv", contours) == ["Ill", "well", None] * 10
