"""Encoding of per-case values, such as age and sex, as the columns of a linear model."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from ..arrays import Array
from ..cohort import Cohort
from ..errors import ShapePriorError

MAX_CODE_RANGE, MIN_CASES_PER_CODE = 9, 3

type CaseValues = Sequence[object] | Array
"""One number or category for each case. None, NaN and empty text are missing values."""


def convert_to_text(cohort: Cohort, values: CaseValues, name: str) -> Array:
    """Return `values` as text (M,), with "" for a missing value. Errors refer to them as `name`."""
    entries = np.asarray(values, dtype=object)
    if entries.shape != (len(cohort.cases),):
        raise ShapePriorError(f"{name} must be a list with one entry for each of the {len(cohort.cases)} cases")
    texts = ("" if entry is None else str(entry).strip() for entry in entries)
    return np.array(["" if text in ("nan", "<NA>", "NaT") else text for text in texts])  # As numpy and pandas print.


def parse_numbers(texts: Array, name: str) -> Array | None:
    """Return `texts` (M,) as floats, or None if at most half are numbers. Errors refer to them as `name`."""
    numbers = np.full(len(texts), np.nan)
    for index, text in enumerate(texts.tolist()):
        with suppress(ValueError):
            numbers[index] = float(text)
    is_number = np.isfinite(numbers)
    if is_number.mean() <= 0.5:
        return None
    if not is_number.all():
        raise ShapePriorError(f"{name} must be a number, or None where it is missing; got '{texts[~is_number][0]}'")
    return numbers


def encode_covariate(texts: Array, name: str) -> tuple[Array, str]:
    """Return the standardised columns (M, K) for the covariate `name` with values `texts` (M,), and a description.

    Numbers give one column. Categories give an indicator for each but the first.
    """
    numbers = parse_numbers(texts, name)
    if numbers is not None and not _are_category_codes(numbers) and np.ptp(numbers):
        return standardise_columns(numbers[:, None]), name
    categories, indices = np.unique(texts if numbers is None else numbers, return_inverse=True)
    description = {1: f"{name} (constant)", 2: name}.get(len(categories), f"{name} ({len(categories)} categories)")
    return standardise_columns(indices[:, None] == np.arange(1, len(categories))), description


def standardise_columns(columns: Array) -> Array:
    """Return the non-constant `columns` (M, ...) with a mean of 0 and a standard deviation of 1."""
    return (columns - columns.mean(axis=0)) / columns.std(axis=0)


def _are_category_codes(numbers: Array) -> bool:
    """Return whether `numbers` may be codes, such as sites 1 to 4. Indicators also fit a linear effect of them."""
    is_frequent = len(numbers) >= MIN_CASES_PER_CODE * len(np.unique(numbers))
    return bool(is_frequent and np.ptp(numbers) <= MAX_CODE_RANGE and np.all(numbers % 1 == 0))
