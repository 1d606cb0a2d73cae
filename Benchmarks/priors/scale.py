"""How training time scales with cases and points, and the Newton step's agreement with exact leave-one-out."""

from functools import partial

import numpy as np

from ShapePriorLib.geometry.alignment import align_shapes
from ShapePriorLib.priors.graph import learn_graph
from ShapePriorLib.priors.rbm import learn_rbm
from ShapePriorLib.priors.selection import select_q
from Testing.blobs import make_blobs
from Training import data

from ..measures import print_table
from .speed import compute_regret, extract_terms, measure_median_time

SIZES = (10, 1000), (100, 1000), (1000, 1000), (100, 10_000)


def measure_scaling():
    rows = []
    for cases, points in SIZES:
        shapes, cells = make_blobs(cases, points)
        times = [
            measure_median_time(partial(learn_graph, shapes, cells)),
            measure_median_time(partial(learn_rbm, shapes)),
        ]
        rows.append([f"{cases:,}", f"{points:,}", *(f"{time:.2f}" for time in times)])
    print_table(["Cases", "Points", "Graph, s", "RBM, s"], rows)


def measure_regret():
    cohort, rows = data.load_cohort("liver"), []
    for cases, count in ((65, 100), (len(cohort.points), 60)):
        terms = np.random.default_rng(0).permutation(extract_terms(align_shapes(cohort.points[:cases]), cohort.cells))[
            :count
        ]
        regrets = [compute_regret(term, q) for term, q in zip(terms, select_q(terms), strict=True)]
        rows.append([cases, count, f"{np.mean(regrets):.4f}", f"{np.max(regrets):.4f}"])
    print_table(["Livers", "Terms", "Mean nats below the exact best", "Worst"], rows)


if __name__ == "__main__":
    measure_scaling()
    measure_regret()
