"""How well `check` separates damaged livers from expert labels, on patients excluded from all training.

python -m Benchmarks.cohorts.checking [speed]
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import perf_counter, process_time

import numpy as np
from scipy.stats import mannwhitneyu

import ShapePriorLib as sp
from ShapePriorLib.geometry.grid import Volume, compute_dice
from ShapePriorLib.geometry.masks import compute_equivalent_radius
from ShapePriorLib.io.cases.labels import read_segment
from Training import data
from Training.data import HELD_OUT_FOLD, get_fold_indices
from Training.faults import FaultGenerator, compute_distance_field, simulate_labelling

from ..refinement import learn_fold_model

MAX_DAMAGED_DICE = 0.985  # A random fault that leaves a higher Dice is resampled.
FLIPS = {"mirrored": 0, "upside down": 2}


def read_held_out_livers() -> Iterator[tuple[str, sp.Model, Volume]]:
    """Yield each data set's name, a model learned without the patient, and the expert's liver mask."""
    bundled = sp.load("liver")
    cases: list[tuple[str, sp.Model, Path, int | list[int]]] = [
        ("abdomen-ct", bundled, path, 6) for path in sorted((data.DATA_DIRECTORY / "abdomen-ct" / "labels").iterdir())
    ]
    for case in np.flatnonzero(get_fold_indices("liver") == HELD_OUT_FOLD):
        cases.append(("liver", learn_fold_model("liver", case), data.list_label_files("liver")[case], [1, 2]))
    for source, model, path, label in cases:
        segment = read_segment(path, label)
        box = segment.grid.find_enclosing_box(segment.organ.to_volume(segment.grid).grid.corners, 10)
        yield source, model, Volume(segment.organ.to_array(box), segment.grid.crop(box))


def generate_variants(liver: Volume, rng: np.random.Generator) -> Iterator[tuple[str, Volume]]:
    yield "expert", liver
    radius = compute_equivalent_radius(np.count_nonzero(liver.voxels) * liver.grid.voxel_size, 3)
    field = compute_distance_field(liver, radius)
    for fault in "leak", "gap":
        damaged = field.voxels
        while compute_dice(damaged > 0, field.voxels > 0) > MAX_DAMAGED_DICE:
            damaged = getattr(FaultGenerator(field, rng), f"add_{fault}")(field.voxels)
        mask = simulate_labelling(Volume(damaged, field.grid), radius, rng)
        yield fault, Volume(np.pad(mask.voxels, 1), mask.grid.crop(tuple(slice(-1, n + 1) for n in mask.grid.shape)))
    for name, axis in FLIPS.items():
        yield name, Volume(np.flip(liver.voxels, np.abs(liver.grid.steps[:, axis]).argmax()).copy(), liver.grid)


def measure_accuracy() -> None:
    findings_by_kind = defaultdict(list)
    for seed, (source, model, liver) in enumerate(read_held_out_livers()):
        for kind, mask in generate_variants(liver, np.random.default_rng(seed)):
            (finding,) = sp.check(mask.to_image(), model)
            findings_by_kind[kind].append(finding)
            if finding.flagged == (kind == "expert") or (kind in FLIPS and finding.accident != kind):
                print(f"  {source} {seed}, {kind}: {finding.score:.3f} {finding.reason}", flush=True)
    findings_by_kind["leak or gap"] = findings_by_kind["leak"] + findings_by_kind["gap"]
    expert_scores = [finding.score for finding in findings_by_kind["expert"]]
    for kind, findings in findings_by_kind.items():
        auc = (
            mannwhitneyu([finding.score for finding in findings], expert_scores).statistic
            / len(findings)
            / len(expert_scores)
        )
        named = f", {sum(finding.accident == kind for finding in findings)} named" if kind in FLIPS else ""
        print(f"{kind}: {sum(f.flagged for f in findings)} of {len(findings)} flagged{named}, AUC {auc:.3f}")
    scores = np.array(expert_scores + [finding.score for finding in findings_by_kind["leak or gap"]])
    bands, is_damaged = np.digitize(scores, [0.1, 0.5, 0.9]), np.arange(len(scores)) >= len(expert_scores)
    for band, name in enumerate(["under 0.1", "0.1 to 0.5", "0.5 to 0.9", "over 0.9"]):
        print(f"Scores {name}: {is_damaged[bands == band].sum()} of {np.sum(bands == band)} are damaged")


def measure_speed() -> None:
    model, files = sp.load("liver"), data.list_label_files("liver")[::10]
    wall, cpu = perf_counter(), process_time()
    with ThreadPoolExecutor(1) as executor:
        sp.check(files, model, [1, 2], executor=executor)
    wall, cpu = (perf_counter() - wall) / len(files), (process_time() - cpu) / len(files)
    print(f"{len(files)} full-size files on one thread, reading included: {wall:.2f} s each, {cpu:.2f} s of CPU")
    for organ in "liver", "hippocampus":
        cohort, start = data.load_cohort(organ), process_time()
        excluded_count, count = len(sp.screen(cohort).failures) - len(cohort.failures), len(cohort.cases)
        case_ms = 1000 * (process_time() - start) / count
        print(f"Screening {count} {organ} cases: {case_ms:.0f} ms each, {excluded_count} left out")


if __name__ == "__main__":
    measure_speed() if "speed" in sys.argv else measure_accuracy()
