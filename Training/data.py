"""The public data sets for training and benchmarks. They are not in the repository: set SHAPEPRIOR_DATA."""

import csv
import os
from functools import cache
from pathlib import Path

import numpy as np

import ShapePriorLib as sp
from ShapePriorLib.arrays import Array
from ShapePriorLib.cohort import Cohort

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
DATA_DIRECTORY = Path(os.environ.get("SHAPEPRIOR_DATA", REPOSITORY_ROOT.parent / "shared" / "data"))
CACHE_DIRECTORY = REPOSITORY_ROOT / "build" / "benchmarks"
# For each organ: its directories of label maps, and its label values.
ORGANS = {
    "liver": (["liver"], [1, 2]),
    "all-livers": (["liver", "liver-ct/labels"], [1, 2]),
    "hippocampus": (["hippocampus/labels"], [1, 2]),
    "right-lung": (["lungs/labels"], [1]),
    "left-lung": (["lungs/labels"], [2]),
}
FOLD_COUNT = 5
HELD_OUT_FOLD = 0  # The bundled networks never train on this fold.


def list_label_files(organ: str) -> list[Path]:
    """Return the sorted label files of `organ`, which is a key of `ORGANS`."""
    return [path for directory in ORGANS[organ][0] for path in sorted((DATA_DIRECTORY / directory).iterdir())]


@cache
def load_cohort(organ: str) -> Cohort:
    """Return the cohort of every case of `organ`. It is computed once, and cached in `CACHE_DIRECTORY`."""
    path = CACHE_DIRECTORY / f"{organ}.cohort"
    if not path.exists():
        CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        sp.correspond(list_label_files(organ), ORGANS[organ][1]).save(path)
    return sp.load_cohort(path)


def get_patient_ids(names: list[str]) -> Array:
    """Return an integer for each of the case `names`, which is equal for livers of the same patient."""
    with (DATA_DIRECTORY / "liver-patients.csv").open() as table:
        patient_by_case = {row["file"].split(".")[0]: row["patient"] for row in csv.DictReader(table)}
    return np.unique([patient_by_case.get(Path(name).name, Path(name).name) for name in names], return_inverse=True)[1]


def get_fold_indices(organ: str) -> Array:
    """Return the cross-validation fold of each case of `organ`. All cases of a patient are in the same fold."""
    return get_patient_ids(load_cohort(organ).names) % FOLD_COUNT
