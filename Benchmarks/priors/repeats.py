"""Repeat scans that are found by shape, and their effect on q*: `python -m Benchmarks.priors.repeats`."""

import numpy as np

import ShapePriorLib as sp
from ShapePriorLib.model.patients import group_by_patient
from Training import data

from ..measures import print_table

HIGH_Q = 1.4


def score_grouping(cohort):
    """Compare the cases that are grouped by shape with the table of patients, in which other data sets have none."""
    expected, found = data.get_patient_ids(cohort.names), group_by_patient(cohort).patient_ids
    is_same, is_joined = (np.tril(ids[:, None] == ids, -1) for ids in (expected, found))
    is_correct = is_same & is_joined
    merged_patients = np.unique(expected[np.argwhere(is_joined & ~is_same)])
    return [
        len(expected),
        f"{is_correct.any(axis=1).sum()} of {is_same.any(axis=1).sum()}",
        f"{is_correct.sum()} of {is_same.sum()}",
        f"{len(merged_patients)} of {len(set(expected))}",
    ]


def main():
    first = sp.correspond(data.list_label_files("liver")[:15], data.ORGANS["liver"][1])
    cohorts = {"first 15 livers": first} | {
        organ: data.load_cohort(organ) for organ in data.ORGANS if organ != "left-lung"
    }
    rows = ([name, *score_grouping(cohort)] for name, cohort in cohorts.items())
    print_table(["Cohort", "Cases", "Repeats found", "Pairs found", "Distinct patients joined"], rows)
    models = {"Each scan as a patient": sp.learn(first, patients=range(15)), "Default": sp.learn(first)}
    rows = (
        [
            name,
            model.patients,
            np.sum(model.point_q >= HIGH_Q),
            *map(np.sum, (model.significant_points, model.significant_edges)),
        ]
        for name, model in models.items()
    )
    print_table(["First 15 livers", "Patients", f"Points with q* >= {HIGH_Q}", "Significant points", "Edges"], rows)
    gaussian_q = sp.select_q(np.random.default_rng(0).standard_normal((first.points.shape[1], 10, 3)))
    print(f"As many Gaussian points of 10 cases: {np.sum(gaussian_q >= HIGH_Q)} with q* >= {HIGH_Q}")


if __name__ == "__main__":
    main()
