"""Dice and interval coverage of the bundled liver on the CT set, with the scan and default settings.

python -m Benchmarks.ct_accuracy [KIND ...]        (the kinds are the yardstick's)

The CT network's settings were chosen on every other patient, from the first. The rest are reported apart, as untuned.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

import ShapePriorLib as sp

from .ct_safety import measure_volume_ml, read_dataset
from .measures import print_table
from .yardstick.cases import Case, convert_to_image, convert_to_mask
from .yardstick.inputs import COMPLETE_KINDS, GENERATORS, REFINE_KINDS, load_input
from .yardstick.methods import apply_slicer_tools
from .yardstick.metrics import compute_dice


def score_case(model: sp.Model, case: Case, kinds: list[str]) -> Iterator[tuple[float, ...]]:
    """Yield for each of `kinds` the Dice as given, after Slicer's tool and after `model`, and the coverage."""
    found = model.segment(case.scan_volume)
    for kind in kinds:
        mask = convert_to_image(load_input(kind, case, 0), case.label_map)
        method = model.complete if kind in COMPLETE_KINDS else model.refine
        result = found if kind == "nothing" else method(mask, case.scan_volume, start=found.start)
        rival = apply_slicer_tools(kind, mask, None) if kind in REFINE_KINDS else mask
        low, high = getattr(result, "interval_ml", (0, 0))
        scores = (compute_dice(convert_to_mask(image), case.truth) for image in (mask, rival, result.mask))
        yield *scores, low < measure_volume_ml(case.truth, case) < high


def main() -> None:
    model, kinds, scores = sp.load(), sys.argv[1:] or list(GENERATORS), defaultdict(list)
    for case in read_dataset():
        for kind, row in zip(kinds, score_case(model, case, kinds), strict=True):
            scores[kind].append(row)
    rows = []
    for kind, values in scores.items():
        table = np.array(values)
        given, _, after, is_covered = table.T
        figures = *table[:, :3].mean(axis=0), *table[1::2, :3].mean(axis=0), after.min(), (after - given).min()
        rows.append([kind, *(f"{value:.4f}" for value in figures), sum(after == given), int(is_covered.sum())])
    columns = ["as given", "Slicer", "ShapePrior"]
    untuned = [f"untuned: {name}" for name in columns]
    print_table(["kind", *columns, *untuned, "worst", "worst change", "unchanged", "in the interval"], rows)


if __name__ == "__main__":
    main()
