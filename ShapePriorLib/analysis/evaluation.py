"""Cross-validated evaluation of a cohort's models, as a function of the number of training cases."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import astuple, dataclass, fields
from functools import partial
from typing import get_args

import numpy as np

from ..arrays import Array
from ..cohort import Cohort
from ..errors import ShapePriorError
from ..geometry.alignment import align_shapes, align_to_mean
from ..geometry.masks import get_length_unit
from ..io.atomic import FilePath
from ..io.limits import count_threads_in_memory
from ..io.tables.files import write_table
from ..model.learning import MIN_TRAINING_CASES, TrainingSet, estimate_learning_bytes, learn_point_priors
from ..model.patients import Patients, group_by_patient
from ..parallel import map_cases
from ..priors.gaussian import learn_pca
from ..progress import Progress, ignore_progress
from .measures import EXPLAINED_VARIANCE, Distance, compute_explained_variance, measure_model

DEFAULT_SIZE_COUNT = 4
MAX_TEST_CASES = 100  # Per fold. More would barely reduce the standard error.


@dataclass(frozen=True)
class Score:
    """The mean `value` of a `measure` for a `prior` trained on `cases` cases, and its standard `error` over folds."""

    measure: str
    prior: str
    cases: int
    value: float
    error: float


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The `scores`, and the whole cohort's `compactness` (K,): the variance fraction in its first 1, 2, ... modes."""

    scores: tuple[Score, ...]
    compactness: Array
    folds: int
    distance: Distance
    length_unit: str = "mm"

    @property
    def measures(self) -> dict[str, str]:
        """The axis title of each measure, by name."""
        length = f"{self.length_unit}, point to {'point' if self.distance == 'points' else 'surface'}; lower is better"
        return {
            "compactness": f"modes for {EXPLAINED_VARIANCE:.0%} of the variance",
            "generalisation": length,
            "specificity": length,
            "point likelihood": "nats a point; higher is better",
            "edge likelihood": "nats an edge; higher is better",
        }

    def curves(self, measure: str) -> dict[str, tuple[Array, Array, Array]]:
        """Return the training sizes, values and standard errors of `measure`, for each prior that it applies to."""
        rows = defaultdict(list)
        for score in self.scores:
            if score.measure == measure:
                rows[score.prior].append((score.cases, score.value, score.error))
        return {prior: tuple(map(np.array, zip(*entries, strict=True))) for prior, entries in rows.items()}  # type: ignore[misc]

    def save(self, path: FilePath) -> None:
        """Write the scores to `path` as CSV."""
        write_table(path, [field.name for field in fields(Score)], map(astuple, self.scores))


def evaluate(
    cohort: Cohort,
    *,
    patients: Patients | None = None,
    folds: int = 5,
    sizes: Sequence[int] | None = None,
    distance: Distance = "points",
    scale: bool = True,
    ssc: bool = False,
    seed: int = 0,
    executor: Executor | None = None,
    progress: Progress = ignore_progress,
) -> Evaluation:
    """Evaluate the models of `cohort` by cross-validation with `folds` folds, at each of the training `sizes`.

    `patients` (M,) identifies each case's patient, whose cases then share a fold; by default, repeat scans are found by
    shape. `distance` is "points" (point to point) or "surface" (point to surface), in mm. `scale`, `ssc` and `seed` are
    as for `learn`, and `executor` and `progress` as for `correspond`.
    """
    if distance not in get_args(Distance):
        raise ShapePriorError(f"distance must be points or surface; got {distance!r}")
    groups = group_by_patient(cohort, patients)
    groups.log_repeats()
    splits = split_into_folds(groups.patient_ids, folds, np.random.default_rng(seed))
    sizes = _choose_training_sizes(sizes, min(len(train) for train, _ in splits))
    jobs = [(train[:size], test[:MAX_TEST_CASES]) for size in sizes for train, test in splits]
    evaluate_fold = partial(_evaluate_fold, cohort, groups.patient_ids, distance, scale, ssc, seed)
    thread_count = count_threads_in_memory(estimate_learning_bytes(sizes[-1], cohort.points.shape[1]))
    outcomes = map_cases(
        evaluate_fold, jobs, stage="Evaluating", executor=executor, max_thread_count=thread_count, progress=progress
    )
    values = defaultdict(list)
    for (train, _), outcome in zip(jobs, outcomes, strict=True):
        if isinstance(outcome, ShapePriorError):
            raise outcome
        for name, prior, entries in outcome:
            values[name, prior, len(train)].append(entries)
    scores = tuple(
        Score(*key, float(np.concatenate(parts).mean()), _compute_standard_error([part.mean() for part in parts]))
        for key, parts in sorted(values.items())
    )
    pca = learn_pca(align_shapes(cohort.points, scale=scale), len(cohort.cases))
    length_unit = get_length_unit(cohort.nominal_pixel_width)
    return Evaluation(scores, compute_explained_variance(pca), len(splits), distance, length_unit)


def split_into_folds(patients: Array, folds: int, rng: np.random.Generator) -> list[tuple[Array, Array]]:
    """Return the shuffled training indices and the test indices for each of at most `folds` folds.

    `patients` (M,) has a patient index from 0 for each case. No patient is in both sets of a fold.
    """
    patient_count = len(set(patients))
    if folds < 2 or patient_count < 2:
        raise ShapePriorError(f"at least two folds and two patients are needed; got {folds} and {patient_count}")
    order = rng.permutation(len(patients))
    # Repeats come last, so that a small training set has as many patients as cases.
    is_first = np.isin(np.arange(len(order)), np.unique(patients[order], return_index=True)[1])
    order = np.r_[order[is_first], order[~is_first]]
    case_folds = (rng.permutation(patient_count) % folds)[patients][order]
    return [(order[case_folds != fold], order[case_folds == fold]) for fold in range(min(folds, patient_count))]


def _choose_training_sizes(sizes: Sequence[int] | None, limit: int) -> list[int]:
    if limit < MIN_TRAINING_CASES:
        raise ShapePriorError(f"too few cases: a fold leaves {limit} for training; {MIN_TRAINING_CASES} are needed")
    if sizes is None:
        smallest = min(max(limit / 8, MIN_TRAINING_CASES + 1), limit)
        sizes = np.geomspace(smallest, limit, DEFAULT_SIZE_COUNT).round().astype(int).tolist()
    if not len(sizes) or not MIN_TRAINING_CASES <= min(sizes) <= max(sizes) <= limit:
        raise ShapePriorError(f"sizes must be from {MIN_TRAINING_CASES} to {limit}; got {list(sizes)}")
    return sorted(set(sizes))


def _evaluate_fold(
    cohort: Cohort, patients: Array, distance: Distance, scale: bool, ssc: bool, seed: int, job: tuple[Array, Array]
) -> list[tuple[str, str, Array]]:
    training = TrainingSet.from_cohort(cohort.points[job[0]], cohort.cells, patients[job[0]], scale)
    model = learn_point_priors(training, ssc=ssc, seed=seed)
    align = partial(align_to_mean, mean=model.mean, scale=scale)
    train, test = (np.array([align(shape) for shape in cohort.points[indices]]) for indices in job)
    return list(measure_model(model, train, test, distance, np.random.default_rng([seed, *job[1]])))


def _compute_standard_error(means: list[float]) -> float:
    return float(np.std(means, ddof=1) / np.sqrt(len(means)))
