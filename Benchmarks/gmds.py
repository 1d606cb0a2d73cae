"""GMDS against the default correspondence on real livers: stress, known warps, generalisation and time.

python -m Benchmarks.gmds [time]
"""

import sys
from time import process_time

import numpy as np

import ShapePriorLib as sp
from ShapePriorLib.correspondence.gmds import GeodesicMetric
from ShapePriorLib.geometry.alignment import align_shapes
from ShapePriorLib.geometry.grid import Volume
from ShapePriorLib.geometry.surface import Surface
from ShapePriorLib.io.cases.discovery import CaseSource

from .correspondence import read_liver, select_one_case_per_patient
from .measures import compute_generalisation_error, print_table, warp_mask

TRAINING_COUNT, HELD_OUT_COUNT, WARPED_COUNT = 40, 15, 8


def create_sources(images, prefix):
    return [CaseSource(f"{prefix} {index}", image) for index, image in enumerate(images)]


def measure_method(method, masks: list[Volume], copies, maps):
    """Score `method`. Held-out livers and their warped copies are added separately, so they stay independent."""
    images, start = [mask.to_image() for mask in masks], process_time()
    cohort = sp.correspond(images[:TRAINING_COUNT], correspondence=method)
    seconds = (process_time() - start) / TRAINING_COUNT
    held_out = sp.extend(cohort, create_sources(images[TRAINING_COUNT:], "unseen")).points[TRAINING_COUNT:]
    moved = sp.extend(cohort, create_sources(copies, "copy")).points[TRAINING_COUNT:]
    assert (len(cohort.cases), len(held_out), len(moved)) == (TRAINING_COUNT, HELD_OUT_COUNT, WARPED_COUNT)
    mean = Surface(align_shapes(cohort.points).mean(axis=0), cohort.cells)
    metric, surfaces = GeodesicMetric.from_template(mean), [mean.with_points(points) for points in held_out]
    errors = [
        np.linalg.norm(inverse_map(copy) - original, axis=1).mean()
        for inverse_map, copy, original in zip(maps, moved, held_out, strict=False)
    ]
    stress = np.mean([metric.compute_stress(surface) for surface in surfaces])
    return {
        "Stress of unseen livers, % of the mean distance": f"{100 * stress:.2f}",
        "Error on known warps, mm (worst liver)": f"{np.mean(errors):.2f} ({max(errors):.2f})",
        "Generalisation, mm": f"{compute_generalisation_error(cohort.points, held_out):.2f}",
        "Dice to the masks": f"{np.mean([case.quality for case in cohort.cases]):.3f}",
        "Folded triangles": sum(
            int(surface.inverted_cells.sum()) for surface in [*surfaces, *map(cohort.surface, range(TRAINING_COUNT))]
        ),
        "CPU seconds a liver, all steps": f"{seconds:.2f}",
    }


def compare_methods():
    masks = [read_liver(case) for case in select_one_case_per_patient()[: TRAINING_COUNT + HELD_OUT_COUNT]]
    copies, maps = zip(
        *(warp_mask(mask, seed) for seed, mask in enumerate(masks[TRAINING_COUNT:][:WARPED_COUNT])), strict=True
    )
    template_scores, gmds_scores = (measure_method(method, masks, copies, maps) for method in ("template", "gmds"))
    print_table(
        ["", "template", "gmds"], [[name, template_scores[name], gmds_scores[name]] for name in template_scores]
    )


def measure_time(count=12):
    images, start = [read_liver(case).to_image() for case in select_one_case_per_patient()[:count]], process_time()
    sp.correspond(images, correspondence="gmds")
    print(f"{(process_time() - start) / count:.2f} s of CPU time a liver, grooming and the template included")


if __name__ == "__main__":
    measure_time() if sys.argv[1:] == ["time"] else compare_methods()
