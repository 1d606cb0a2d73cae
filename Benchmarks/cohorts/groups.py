"""The group test's false positive rate on random splits of one cohort, and its power to detect a synthetic bump.

python -m Benchmarks.cohorts.groups
"""

from dataclasses import replace

import numpy as np

import ShapePriorLib as sp
from ShapePriorLib.geometry.alignment import align_shapes
from Training import data

SPLIT_COUNT, BUMP_COUNT, PERMUTATION_COUNT = 100, 20, 199
BUMP_HEIGHT_MM = 3
BUMP_WIDTHS_MM = {"hippocampus": 3, "liver": 10}  # the bump's standard deviation, in millimetres


def main() -> None:
    for organ, width in BUMP_WIDTHS_MM.items():
        cohort, rng = data.load_cohort(organ), np.random.default_rng(0)
        count, mean = len(cohort.cases), align_shapes(cohort.points).mean(axis=0)
        normals = np.array([cohort.surface(index).normals for index in range(count)])
        splits = [rng.permutation(count) < count // 2 for _ in range(SPLIT_COUNT)]
        false_positive_count = sum(
            sp.compare(cohort, in_group, permutations=PERMUTATION_COUNT, seed=seed).significant.any()
            for seed, in_group in enumerate(splits)
        )
        detected_count = misplaced_count = 0
        for in_group in splits[:BUMP_COUNT]:
            distance = np.linalg.norm(mean - rng.choice(mean), axis=1) / width
            bump = BUMP_HEIGHT_MM * np.outer(in_group, np.exp(-(distance**2) / 2))[..., None] * normals
            comparison = sp.compare(
                replace(cohort, points=cohort.points + bump), in_group, permutations=PERMUTATION_COUNT
            )
            detected_count += bool(np.any(comparison.significant & (comparison.difference > 0) & (distance < 2)))
            misplaced_count += bool(np.any(comparison.significant & (distance > 3)))
        print(
            f"{organ}, {count} cases: a false positive in {false_positive_count} of {SPLIT_COUNT} splits; "
            f"the bump found in {detected_count} of {BUMP_COUNT}, and a false positive elsewhere in {misplaced_count}",
            flush=True,
        )


if __name__ == "__main__":
    main()
