"""False alarms, power and repeatability of the test of heavy tails: `python -m Benchmarks.priors.significance`."""

import time

import numpy as np

from ShapePriorLib.geometry.alignment import align_shapes
from ShapePriorLib.geometry.surface import Surface
from ShapePriorLib.model.patients import group_by_patient
from ShapePriorLib.priors.delaunay import compute_delaunay_edges
from ShapePriorLib.priors.gaussian import learn_pca
from ShapePriorLib.priors.significance import FAMILY_WISE_ERROR_RATE, compute_tail_significance
from Training import data

from ..measures import print_table

COHORT_COUNT, SPLIT_COUNT = 100, 10
BULGE_WIDTH = 15  # The standard deviation of a bulge's profile, in millimetres.


def find_significant_terms(shapes, edges):
    """Return which points (N,) and `edges` (E,) of the unaligned `shapes` are significant."""
    significance = compute_tail_significance(align_shapes(shapes), edges)
    return significance.point_p <= FAMILY_WISE_ERROR_RATE, significance.edge_p <= FAMILY_WISE_ERROR_RATE


def sample_shapes(pca, case_count, rng):
    return pca.shape(rng.standard_normal((case_count, len(pca.modes)), np.float32))


def measure_false_alarms(pca, edges, case_count):
    rng, start = np.random.default_rng(case_count), time.process_time()
    results = [find_significant_terms(sample_shapes(pca, case_count, rng), edges) for _ in range(COHORT_COUNT)]
    seconds = (time.process_time() - start) / COHORT_COUNT
    return case_count, sum(np.r_[result].any() for result in results), f"{seconds:.1f}"


def measure_power(pca, surface, edges, height):
    """Count the cohorts of 40 in which a bulge of `height` mm in three cases, at a random position, is found."""
    rng, rows = np.random.default_rng(0), []
    for _ in range(COHORT_COUNT):
        shapes, centre = sample_shapes(pca, 40, rng), rng.integers(len(pca.mean))
        distances = np.linalg.norm(pca.mean - pca.mean[centre], axis=1)
        shapes[:3] += height * np.exp(-0.5 * (distances[:, None] / BULGE_WIDTH) ** 2) * surface.normals[centre]
        points, significant_edges = find_significant_terms(shapes, edges)
        marked = np.r_[np.flatnonzero(points), edges[significant_edges].ravel()]
        is_inside = distances < 2 * BULGE_WIDTH
        rows.append([is_inside[marked].any(), points[is_inside].any(), (distances[marked] > 4 * BULGE_WIDTH).any()])
    return height, *np.sum(rows, axis=0)


def measure_agreement(shapes, edges):
    """Compare random halves. An edge is confirmed if it shares a point with a significant edge of the other half."""
    rng, rows = np.random.default_rng(0), []
    for _ in range(SPLIT_COUNT):
        halves = [find_significant_terms(half, edges) for half in np.array_split(rng.permutation(shapes), 2)]
        for first, second in halves, halves[::-1]:
            is_adjacent = np.isin(edges, edges[second[1]]).any(axis=1)
            comparisons = (first[0], second[0]), (first[1], second[1]), (first[1], is_adjacent)
            rows.append([[own.sum(), (own & other).sum(), own.sum() * other.mean()] for own, other in comparisons])
    names = "Points", "Edges", "Edges, or an adjacent one"
    return [
        [name, f"{count:.0f}", f"{confirmed / count:.0%}", f"{expected / count:.0%}"]
        for name, (count, confirmed, expected) in zip(names, np.mean(rows, axis=0), strict=True)
    ]


def main():
    cohort = data.load_cohort("all-livers")
    shapes = align_shapes(cohort.points[group_by_patient(cohort, data.get_patient_ids(cohort.names)).first_of_patients])
    pca = learn_pca(shapes, len(shapes))
    surface, edges = Surface(pca.mean, cohort.cells), compute_delaunay_edges(pca.mean, cohort.cells)
    counts = [int(terms.sum()) for terms in find_significant_terms(shapes, edges)]
    print(f"{len(shapes)} patients: {counts[0]} of {len(pca.mean)} points, {counts[1]} of {len(edges)} edges\n")
    print_table(["In one half", "Significant", "Also in the other", "By chance"], measure_agreement(shapes, edges))
    rows = (measure_power(pca, surface, edges, height) for height in (20, 30, 40))
    print_table(["Bulge, mm", "Found", "Found by points", "Anything marked elsewhere"], rows)
    rows = (measure_false_alarms(pca, edges, case_count) for case_count in (10, 40, 80))
    print_table(["Cases", f"Of {COHORT_COUNT} Gaussian cohorts, showing any", "CPU seconds"], rows)


if __name__ == "__main__":
    main()
