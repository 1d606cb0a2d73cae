"""From each case's group or variable, covariates and patient to a linear model that can be tested."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..cohort import Cohort
from ..errors import ShapePriorError, format_list
from ..io.text import is_same_name
from ..model.patients import Patients, group_by_patient
from .covariates import CaseValues, convert_to_text, encode_covariate, parse_numbers, standardise_columns
from .design import Design
from .permutation import Regression

MIN_GROUP_SIZE = 3
MIN_PATIENTS_PER_TERM = 2
MAX_EXPLAINED_FRACTION = 0.9  # Of the tested column's variance. Above it, the test has little power.
_logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Study:
    """The cases that are `included` (M,), their `values` of the tested column, and the model of those cases.

    For two `groups` the values are 0 and 1. For a continuous `variable`, `groups` is empty. `counts` are numbers of
    patients, `covariates` describe what is adjusted for, and `omitted` names the cases that lack a needed value.
    """

    groups: tuple[str, ...]
    variable: str
    counts: tuple[int, ...]
    covariates: tuple[str, ...]
    omitted: tuple[str, ...]
    included: Array
    values: Array
    design: Design
    regression: Regression


def prepare_study(
    cohort: Cohort,
    groups: CaseValues | None,
    between: Sequence[object] | None,
    variable: Mapping[str, CaseValues] | None,
    covariates: Mapping[str, CaseValues] | None,
    patients: Patients | None,
) -> Study:
    """Return the study of `cohort` that these arguments of `compare` define, or raise an error if it is untestable."""
    variables = _convert_columns(cohort, variable, "variable")
    columns = _convert_columns(cohort, covariates, "covariates")
    if len(variables) + (groups is not None) != 1 or (variables and between is not None):
        raise ShapePriorError("give either groups or one variable, such as variable={'age': ages}")
    group_names: tuple[str, ...] = ()
    if groups is None:
        ((name, labels),) = variables.items()
        is_selected = np.ones(len(labels), bool)
    else:
        name, labels = "", convert_to_text(cohort, groups, "groups")
        group_names = _select_two_groups(labels, between)
        is_selected = np.isin(labels, group_names)
    names = np.array(cohort.names)
    included = _omit_incomplete_cases(names, is_selected, columns | variables)
    patient_groups = group_by_patient(cohort, patients)
    patient_groups.log_repeats()
    labels, patient_ids = labels[included], patient_groups.patient_ids[included]
    if group_names:
        counts = tuple(_count_patients(patient_ids[labels == group], f"the group {group!r}") for group in group_names)
        values = (labels == group_names[1]).astype(float)
        design = Design.from_groups(values, patient_ids)
    else:
        values = _parse_variable(labels, name)
        design = Design.from_variable(values, patient_ids)
        counts = (_count_patients(design.patient_ids, f"the variable {name!r}"),)
    encoded = [encode_covariate(texts[included], column) for column, texts in columns.items()]
    regression = _fit_design(design, values, encoded, name or "the group")
    # A left and a mirrored right organ differ systematically, which would confound a group that has more of one.
    sides = encode_covariate(np.array([str(case.mirrored) for case in cohort.cases])[included], "side")
    with_sides = _create_regression(design, values, [*encoded, sides])
    if with_sides.is_testable and with_sides.nuisance.shape != regression.nuisance.shape:
        regression, encoded = with_sides, [*encoded, sides]
    descriptions, omitted = tuple(text for _, text in encoded), tuple(names[is_selected & ~included].tolist())
    return Study(group_names, name, counts, descriptions, omitted, included, values, design, regression)


def _convert_columns(cohort: Cohort, columns: Mapping[str, CaseValues] | None, parameter: str) -> dict[str, Array]:
    if columns is None:
        return {}
    if not hasattr(columns, "keys"):  # A pandas table is not a Mapping.
        raise ShapePriorError(f"{parameter} must map a name to each case's value, such as {{'age': ages}}")
    return {str(name): convert_to_text(cohort, values, str(name)) for name, values in columns.items()}


def _omit_incomplete_cases(names: Array, is_selected: Array, columns: dict[str, Array]) -> Array:
    """Return which cases (M,) are selected and have a value in all `columns`. Log the `names` of the incomplete."""
    included = is_selected.copy()
    for column, texts in columns.items():
        if len(missing := names[is_selected & (texts == "")]):
            _logger.warning("left out for lack of a value of %s: %s", column, format_list(missing.tolist()))
        included &= texts != ""
        if not included.any():
            raise ShapePriorError(f"no case is left to compare: too many lack a value of {column}")
    return included


def _select_two_groups(labels: Array, between: Sequence[object] | None) -> tuple[str, ...]:
    present = sorted(set(labels.tolist()) - {""})
    names = present if between is None else [_match_group(str(name), present) for name in between]
    if len(names) != 2 or len(set(names) & set(present)) != 2:
        raise ShapePriorError(
            f"choose two groups to compare, or test a number as a variable; the cases are in: "
            f"{format_list(present) or 'none'}"
        )
    return tuple(names)


def _match_group(name: str, groups: list[str]) -> str:
    """Return the only one of `groups` that equals `name` in any letter case, or else `name`."""
    matches = [group for group in groups if is_same_name(group, name)]
    return matches[0] if len(matches) == 1 else name


def _count_patients(patient_ids: Array, subject: str) -> int:
    if (count := len(np.unique(patient_ids))) < MIN_GROUP_SIZE:
        raise ShapePriorError(f"{subject} has too few patients: {count} of {MIN_GROUP_SIZE} needed")
    return count


def _parse_variable(texts: Array, name: str) -> Array:
    numbers = parse_numbers(texts, name)
    if numbers is None or not np.ptp(numbers):
        values = format_list(np.unique(texts).tolist())
        raise ShapePriorError(f"the variable {name!r} must be numbers that differ between cases; got {values}")
    return numbers


def _create_regression(design: Design, values: Array, covariates: list[tuple[Array, str]]) -> Regression:
    """Return the regression on the standardised `values` (M,), an intercept and the encoded `covariates`."""
    nuisance = np.column_stack([np.ones(len(values)), *(columns for columns, _ in covariates)])
    return Regression.from_columns(design.combine_cases(standardise_columns(values)), design.combine_cases(nuisance))


def _fit_design(design: Design, values: Array, covariates: list[tuple[Array, str]], subject: str) -> Regression:
    """Return the regression of `_create_regression`, or raise an error if it cannot test `subject`."""
    regression, unadjusted = (_create_regression(design, values, columns) for columns in (covariates, []))
    listed = ", ".join(description for _, description in covariates)
    patient_count = len(np.unique(design.patient_ids))
    min_count = MIN_PATIENTS_PER_TERM * (1 + regression.nuisance.shape[1])
    if patient_count < min_count:
        task = f"adjust for {listed}" if covariates else f"test {subject}"
        raise ShapePriorError(f"too few patients to {task}: {patient_count} of {min_count} needed")
    if not unadjusted.is_testable:
        raise ShapePriorError(f"{subject} differs in only one patient, so it cannot be tested")
    if not regression.is_testable:
        single = (item[1] for item in covariates if not _create_regression(design, values, [item]).is_testable)
        raise ShapePriorError(
            f"{subject} is determined by {next(single, listed)} in all patients or all but one, so their effects "
            "cannot be separated"
        )
    explained = 1 - np.sum(regression.tested**2) / np.sum(unadjusted.tested**2)
    if explained > MAX_EXPLAINED_FRACTION:
        _logger.warning(
            "%.0f%% of %s is explained by %s, so the test has little power", 100 * explained, subject, listed
        )
    return regression
