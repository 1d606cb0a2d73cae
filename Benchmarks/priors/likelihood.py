"""Held-out likelihood of real livers against cohort size: the Gaussian, the paper's q*, and the shrunk q*."""

from collections import defaultdict

import numpy as np

from ShapePriorLib.geometry.alignment import compute_rms_radius
from ShapePriorLib.priors import em
from ShapePriorLib.priors.graph import extract_term_samples, fit_terms, learn_graph

from ..measures import print_table
from .common import create_figure, save_paper_figure, split_cohort

COHORT_SIZES, TEST_COUNT, SPLIT_COUNT = (10, 15, 20, 30, 40, 60), 25, 5


def compute_costs(shapes, test_shapes, cells):
    """Yield the mean negative log density per term of `test_shapes`, for each kind of term and choice of q."""
    graph = learn_graph(shapes, cells)
    count, training_samples, test_samples = (
        shapes.shape[1],
        extract_term_samples(shapes, graph.edges),
        extract_term_samples(test_shapes, graph.edges),
    )
    points = training_samples[:count], test_samples[:count].transpose(1, 0, 2), graph.point_q, graph.point_q_shrunk
    edges = training_samples[count:], test_samples[count:].transpose(1, 0, 2), graph.edge_q, graph.edge_q_shrunk
    for kind, (samples, held_out, paper_q, shrunk_q) in {"Points": points, "Edges": edges}.items():
        for name, q in {"Gaussian": 1, "q*": paper_q, "One q for all": paper_q.mean(), "Shrunk q*": shrunk_q}.items():
            yield kind, name, -em.fit(samples, q, tolerance=1e-4).compute_log_density(held_out).mean()
        yield (
            kind,
            "Shrunk and widened",
            -fit_terms(samples, shrunk_q, compute_rms_radius(shapes[0])).compute_log_density(held_out).mean(),
        )


def main():
    costs: dict[str, dict[str, np.ndarray]] = defaultdict(lambda: defaultdict(lambda: np.zeros(len(COHORT_SIZES))))
    for index, size in enumerate(COHORT_SIZES):
        for seed in range(SPLIT_COUNT):
            for kind, name, cost in compute_costs(*split_cohort("liver", size, TEST_COUNT, seed)):
                costs[kind][name][index] += cost / SPLIT_COUNT
    figure, axes = create_figure(1, 2, (9, 3.4))
    for panel, (kind, rows) in zip(axes, costs.items(), strict=True):
        print_table([kind, *COHORT_SIZES], [[name, *(f"{cost:.3f}" for cost in row)] for name, row in rows.items()])
        for name, row in rows.items():
            panel.plot(COHORT_SIZES, row - rows["q*"], "o-", label=name, ms=4)
        panel.set(title=kind, xlabel="Training livers", ylabel="Cost above q*, nats a term")
    axes[0].legend(frameon=False)
    save_paper_figure(figure, "likelihood")


if __name__ == "__main__":
    main()
