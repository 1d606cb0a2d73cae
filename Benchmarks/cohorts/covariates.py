"""False positive rate and power of `compare` on real shapes, with simulated covariates that confound the group.

python -m Benchmarks.cohorts.covariates
"""

from dataclasses import dataclass, replace

import numpy as np

import ShapePriorLib as sp
from ShapePriorLib.geometry.alignment import align_shapes
from ShapePriorLib.geometry.surface import Surface
from Training import data

NULL_COUNT, POWER_COUNT, PERMUTATION_COUNT = 200, 20, 99
BUMP_WIDTH_MM, AGE_EFFECT_MM, SEX_EFFECT_MM, TRUE_EFFECT_MM = 3, 1.5, 1, 1.5  # The age effect is for each SD.


@dataclass(frozen=True)
class Scenario:
    """`patient_count` patients with `scan_count` scans, a fraction of whom are in a group with `std_ratio` spread."""

    patient_count: int = 40
    group_fraction: float = 0.5
    std_ratio: float = 1
    scan_count: int = 1
    is_continuous: bool = False


SCENARIOS = {
    "20 against 20": Scenario(),
    "8 against 8": Scenario(16),
    "10 with 1.5 times the spread against 30": Scenario(group_fraction=0.25, std_ratio=1.5),
    "15 against 15, scanned twice": Scenario(30, scan_count=2),
    "a continuous variable in 40": Scenario(is_continuous=True),
}


def run_trial(cohort: sp.Cohort, scenario: Scenario, effect_mm: float, seed: int, *, adjust: bool = True) -> bool:
    """Return whether a random study of the aligned `cohort` finds a bump of `effect_mm`, or anything if that is 0."""
    rng, count = np.random.default_rng(seed), scenario.patient_count
    mean = Surface(cohort.points.mean(axis=0), cohort.cells)
    in_group = np.arange(count) < scenario.group_fraction * count
    tested = rng.normal(0, 0.5, count) if scenario.is_continuous else in_group
    age, sex = rng.normal(size=count) + 1.5 * tested, (np.arange(count) % 3 == 0) != (tested > 0)
    distances = np.linalg.norm(mean.points - rng.choice(mean.points, 3)[:, None], axis=2) / BUMP_WIDTH_MM
    offsets = np.c_[effect_mm * tested, AGE_EFFECT_MM * age, SEX_EFFECT_MM * sex] @ np.exp(-(distances**2) / 2)
    deviations = cohort.points[rng.choice(len(cohort.cases), count, replace=False)] - mean.points
    deviations *= np.where(in_group, scenario.std_ratio, 1)[:, None, None]
    patients = np.repeat(np.arange(count), scenario.scan_count)
    points = (mean.points + deviations + offsets[..., None] * mean.normals)[patients]
    points += rng.normal(0, 0.05, points.shape)
    comparison = sp.compare(
        replace(cohort, points=points, cases=cohort.cases[: len(points)]),
        **{"variable": {"score": tested[patients]}} if scenario.is_continuous else {"groups": tested[patients]},
        covariates={"age": age[patients], "sex": sex[patients]} if adjust else None,
        patients=patients,
        permutations=PERMUTATION_COUNT,
        seed=seed,
    )
    is_relevant = (comparison.difference > 0) & (distances[0] < 2) if effect_mm else True
    return bool(np.any(comparison.significant & is_relevant))


def main() -> None:
    cohort = data.load_cohort("hippocampus")
    cohort = replace(cohort, points=align_shapes(cohort.points))
    for index, (name, scenario) in enumerate(SCENARIOS.items()):
        seeds = range(index * NULL_COUNT, (index + 1) * NULL_COUNT)
        adjusted = sum(run_trial(cohort, scenario, 0, seed) for seed in seeds)
        unadjusted = sum(run_trial(cohort, scenario, 0, seed, adjust=False) for seed in seeds[:POWER_COUNT])
        detected = sum(run_trial(cohort, scenario, TRUE_EFFECT_MM, seed) for seed in seeds[:POWER_COUNT])
        print(
            f"{name}: a false positive in {adjusted} of {NULL_COUNT} adjusted and {unadjusted} of {POWER_COUNT} "
            f"unadjusted; the bump found in {detected} of {POWER_COUNT}",
            flush=True,
        )


if __name__ == "__main__":
    main()
