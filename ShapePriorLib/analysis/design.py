"""The design of a comparison: how cases become the rows of a linear model, and which rows are exchangeable."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from ..arrays import Array


@dataclass(frozen=True, eq=False)
class Design:
    """The matrix `case_weights` (R, M) that combines cases into rows, and the index `patient_ids` (R,) of each row.

    If `paired`, a row is a contrast between one patient's cases. Otherwise it is a mean of one patient's cases, and
    a patient who is in both groups has two adjacent rows.
    """

    case_weights: sparse.csr_array
    patient_ids: Array
    paired: bool

    @property
    def mean_weights(self) -> Array:
        """The weight (M,) of each case in a mean over the rows."""
        return abs(self.case_weights).sum(axis=0)

    @classmethod
    def from_groups(cls, is_second: Array, patient_ids: Array) -> Self:
        """Return the design for the boolean group `is_second` (M,). It is paired if every patient is in both groups."""
        means, mean_ids = _average_cases(patient_ids, is_second)
        if len(mean_ids) == 2 * len(np.unique(patient_ids)):
            return cls(means[1::2] - means[::2], mean_ids[::2], True)
        return cls(means, mean_ids, False)

    @classmethod
    def from_variable(cls, values: Array, patient_ids: Array) -> Self:
        """Return the design for the continuous `values` (M,). It is paired if they vary mostly within patients."""
        means, mean_ids = _average_cases(patient_ids, np.zeros_like(values))
        patient_indices = np.searchsorted(mean_ids, patient_ids)
        deviations = values - (means @ values)[patient_indices]
        if deviations.var() <= values.var() / 2:
            return cls(means, mean_ids, False)
        # Contrasts of unit norm have equal error variance, and their regression is the within-patient estimator.
        norms = np.sqrt(np.bincount(patient_indices, deviations**2))
        varying = np.flatnonzero(norms > 1e-9 * norms.max())
        contrasts = sparse.csr_array((deviations, (patient_indices, np.arange(len(values)))))
        return cls(sparse.diags_array(1 / norms[varying]) @ contrasts[varying], mean_ids[varying], True)

    def combine_cases(self, values: Array) -> Array:
        """Return the rows (R, ...) for the per-case `values` (M, ...)."""
        return self.case_weights @ values

    def sample_sign_flips(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return the unchanged row order (count, R), and random signs (count, R) that a patient's rows share."""
        indices = np.unique(self.patient_ids, return_inverse=True)[1]
        return np.tile(np.arange(len(indices)), (count, 1)), rng.choice([-1, 1], (count, len(indices)))[:, indices]

    def sample_permutations(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return `count` random row orders (count, R), and unchanged signs (count, R).

        A patient's two rows are swapped only with each other, and single rows are permuted.
        """
        orders = np.tile(np.arange(len(self.patient_ids)), (count, 1))
        firsts = np.flatnonzero(np.diff(self.patient_ids) == 0)
        swaps, singles = rng.integers(2, size=(count, len(firsts))), np.setdiff1d(orders[0], [firsts, firsts + 1])
        orders[:, firsts], orders[:, firsts + 1] = firsts + swaps, firsts + 1 - swaps
        orders[:, singles] = rng.permuted(orders[:, singles], axis=1)
        return orders, np.ones_like(orders)


def _average_cases(patient_ids: Array, keys: Array) -> tuple[sparse.csr_array, Array]:
    """Return the matrix (R, M) that averages cases of equal `patient_ids` and `keys`, and each row's patient."""
    pairs, rows, counts = np.unique(np.c_[patient_ids, keys], axis=0, return_inverse=True, return_counts=True)
    rows = rows.ravel()
    return sparse.csr_array((1 / counts[rows], (rows, np.arange(len(rows))))), pairs[:, 0].astype(int)
