"""Comparing shapes with covariates, and along a continuous variable."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import ShapePriorLib as sp
from ShapePriorLib.analysis.permutation import Regression
from ShapePriorLib.cohort import MIRRORED_NOTE, Case

ANGLES = np.linspace(0, 2 * np.pi, 24, endpoint=False)
PATTERN = np.cos(2 * ANGLES)  # Alignment leaves it unchanged.
COUNT = 30
GROUPS, AGES = np.arange(COUNT) % 2, np.linspace(30, 80, COUNT)


def make_cohort(amplitudes, seed=0, std=0.1, patients=None):
    """Return circles with `amplitudes` (M,) of `PATTERN` in mm, and noise of `std` that a patient's cases share."""
    count, rng = len(amplitudes), np.random.default_rng(seed)
    patients = np.arange(count) if patients is None else patients
    noise = rng.normal(size=(count, len(ANGLES)))[patients] + rng.normal(0, 0.05, (count, len(ANGLES)))
    radii = 30 + np.outer(amplitudes, PATTERN) + np.reshape(std, (-1, 1)) * noise
    cells = np.c_[np.arange(len(ANGLES)), np.roll(np.arange(len(ANGLES)), -1)]
    cases = tuple(Case(f"c{index}", 1.0, patient=f"p{patient}") for index, patient in enumerate(patients))
    return sp.Cohort(radii[..., None] * np.c_[np.cos(ANGLES), np.sin(ANGLES)], cells, cases)


def compute_observed_t(values, tested, covariates):
    regression, count = Regression.from_columns(tested, covariates), len(values)
    residuals = regression.remove_covariates(values)
    return regression.compute_t_statistics(residuals, np.arange(count)[None], np.ones((1, count)))[0]


def test_t_statistics_without_covariates_agree_with_scipy():
    values, second = np.random.default_rng(0).normal(3, 1, (11, 4)), np.arange(11) >= 4
    welch = stats.ttest_ind(values[second], values[~second], equal_var=False).statistic
    assert compute_observed_t(values, second, np.ones((11, 1))) == pytest.approx(welch)
    one_sample = stats.ttest_1samp(values, 0).statistic
    assert compute_observed_t(values, np.ones(11), np.zeros((11, 1))) == pytest.approx(one_sample)


def test_permuted_t_statistics_agree_with_the_sandwich_formula():
    rng = np.random.default_rng(0)
    matrix, order, signs = np.c_[rng.normal(size=(12, 3)), np.ones(12)], rng.permutation(12), rng.choice([-1, 1], 12)
    regression = Regression.from_columns(matrix[:, 0], matrix[:, 1:])
    residuals = regression.remove_covariates(rng.normal(size=(12, 5)))
    permuted, inverse = (signs[:, None] * residuals)[np.argsort(order)], np.linalg.pinv(matrix)
    errors, leverages = permuted - matrix @ inverse @ permuted, np.diag(matrix @ inverse)
    expected = inverse[0] @ permuted / np.sqrt(inverse[0] ** 2 / (1 - leverages) @ errors**2)
    assert regression.compute_t_statistics(residuals, order[None], signs[None])[0] == pytest.approx(expected)


@pytest.mark.parametrize("design", ["groups", "unequal variances", "variable", "repeat scans"])
def test_false_positive_rate_is_nominal_with_a_confounded_covariate(design):
    def has_false_positive(seed, adjust):
        rng, patients = np.random.default_rng(10_000 + seed), np.arange(COUNT) // (1 + (design == "repeat scans"))
        tested = rng.normal(0, 0.5, COUNT) if design == "variable" else (patients % 3 == 0).astype(int)
        ages = 50 + 20 * tested + rng.normal(0, 10, COUNT)[patients]
        std = 0.1 + 0.05 * tested if design == "unequal variances" else 0.1
        return sp.compare(
            make_cohort(0.05 * (ages - 50), seed, std, patients),
            **{"variable": {"score": tested}} if design == "variable" else {"groups": tested},
            covariates={"age": ages} if adjust else None,
            permutations=39,
            seed=seed,
        ).significant.any()

    low, high = stats.binom.interval(0.99, 120, 0.05)
    assert low <= sum(has_false_positive(seed, True) for seed in range(120)) <= high
    assert sum(has_false_positive(seed, False) for seed in range(10)) >= 5


def test_adjusted_difference_and_sizes_exclude_the_effect_of_age():
    ages = AGES + 20 * GROUPS
    cohort = make_cohort(0.3 * GROUPS + 0.05 * (ages - 65))
    cohort = replace(cohort, points=cohort.points * np.exp(0.005 * ages + 0.05 * GROUPS)[:, None, None] / 1.42)
    result = sp.compare(cohort, GROUPS, covariates={"age": ages}, permutations=99)
    assert result.significant[0] and result.difference @ PATTERN / (PATTERN @ PATTERN) == pytest.approx(0.3, abs=0.04)
    assert result.sizes[1] / result.sizes[0] == pytest.approx(np.exp(0.1), abs=0.01)
    assert "adjusted for age" in result.summary


def test_continuous_variable_gives_the_change_per_unit():
    result = sp.compare(make_cohort(0.02 * (AGES - 55)), variable={"age": AGES}, permutations=99)
    assert result.difference == pytest.approx(0.02 * PATTERN, abs=0.004) and result.significant[0]
    assert (result.unit, result.counts, result.paired) == ("mm per unit of age", (COUNT,), False)


def test_variable_that_varies_within_patients_is_tested_within_them():
    patients, months = np.arange(COUNT) // 3, np.tile([0, 6, 12], 10) + np.linspace(0, 1, COUNT)
    cohort = make_cohort(0.02 * months, std=1, patients=patients)
    result = sp.compare(cohort, variable={"months": months}, covariates={"sex": patients % 2}, permutations=199)
    assert result.paired and result.counts == (10,) and result.significant[0]
    assert result.difference == pytest.approx(0.02 * PATTERN, abs=0.006)


def test_paired_test_adjusts_for_a_covariate_that_changes_between_scans():
    weights = np.random.default_rng(0).normal(0, 3, COUNT) + 5 * GROUPS
    cohort = make_cohort(0.1 * weights, patients=np.arange(COUNT) // 2)
    assert sp.compare(cohort, GROUPS, permutations=99).significant.any()
    adjusted = sp.compare(cohort, GROUPS, covariates={"weight": weights}, permutations=99)
    assert adjusted.paired and np.abs(adjusted.difference).max() < 0.01


def test_side_is_adjusted_for_unless_it_is_the_group():
    is_mirrored = np.arange(COUNT) % 10 > np.where(GROUPS, 1, 7)
    cohort = make_cohort(is_mirrored)
    cases = (replace(case, notes=(MIRRORED_NOTE,) * int(m)) for case, m in zip(cohort.cases, is_mirrored, strict=True))
    cohort = replace(cohort, cases=tuple(cases))
    result = sp.compare(cohort, GROUPS, permutations=99)
    assert result.covariates == ("side",) and np.abs(result.difference).max() < 0.2
    assert sp.compare(cohort, is_mirrored, permutations=99).difference[0] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("names", [["north", "south", "east"], [1, 2, 3], ["1.0", "2", "3"]])
def test_categories_and_integer_codes_are_not_treated_as_a_linear_scale(names):
    sites = np.where(GROUPS, [1, 1, 1, 0, 2] * 6, [0, 2, 0, 2, 1] * 6)
    covariates = {"site": [names[site] for site in sites]}
    result = sp.compare(make_cohort(2 * (sites == 1)), GROUPS, covariates=covariates, permutations=20)
    assert result.covariates == ("site (3 categories)",) and np.abs(result.difference).max() < 0.2


def test_redundant_covariates_change_nothing():
    cohort, redundant = make_cohort(0.01 * AGES), {"months": 12 * AGES, "born": 2020 - AGES, "scanner": ["a"] * COUNT}
    expected, result = (
        sp.compare(cohort, GROUPS, covariates={"age": AGES} | extra, permutations=99) for extra in ({}, redundant)
    )
    assert result.difference == pytest.approx(expected.difference) and np.array_equal(result.p, expected.p)


def test_cases_with_missing_values_are_omitted_and_named(caplog):
    cohort = make_cohort(0.01 * AGES)
    covariates = {"age": [np.nan, *AGES[1:]], "sex": ["f", None, "", *"ffm" * 9]}
    result = sp.compare(cohort, GROUPS, covariates=covariates, permutations=20)
    assert result.omitted == ("c0", "c1", "c2") and result.counts == (13, 14) and "value of sex: c1, c2" in caplog.text
    complete = {name: values[3:] for name, values in covariates.items()}
    expected = sp.compare(cohort.without(dict.fromkeys(result.omitted, "")), GROUPS[3:], covariates=complete)
    assert result.difference == pytest.approx(expected.difference)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariates": {"age": AGES, "site": 1 - GROUPS}}, "the group is determined by site in"),
        ({"covariates": {"site": [1, *GROUPS[1:]]}}, "determined by site"),
        ({"covariates": {"age": [f"{age:.0f}y" for age in AGES]}}, r"too few patients to adjust for age \(30 categ"),
        ({"covariates": {"age": [">89", *AGES[1:]]}}, "age must be a number.*>89"),
        ({"covariates": {"age": [None] * COUNT}}, "lack a value of age"),
        ({"covariates": {"age": AGES[1:]}}, "age must be a list with one entry"),
        ({"covariates": AGES}, "covariates must map a name"),
        ({"variable": {"age": AGES}}, "either groups or one variable"),
        ({"groups": None}, "either groups or one variable"),
        ({"groups": None, "variable": {"sex": ["f", "m"] * 15}}, "'sex' must be numbers"),
    ],
)
def test_untestable_studies_are_rejected_with_the_cause(options, message):
    with pytest.raises(sp.ShapePriorError, match=message):
        sp.compare(make_cohort(GROUPS), **{"groups": GROUPS} | options)


def test_columns_are_read_as_numbers_or_categories(tmp_path):
    path, cohort = tmp_path / "study.csv", make_cohort([0, 0, 0, 0])
    path.write_text("Case;Age;Sex\nc3;70;m\nc0;41,5;F\nc1;n/a;f\nc2;63,25;?\n")
    columns = sp.read_columns(path, cohort, ["age", "sex"])
    np.testing.assert_array_equal(columns["age"], [41.5, np.nan, 63.25, 70])
    assert columns["sex"] == ["F", "F", None, "m"]
    path.write_text(path.read_text().replace("70", ">89"))
    with pytest.raises(sp.ShapePriorError, match="line 2, age: '>89'"):
        sp.read_columns(path, cohort, ["age"])
