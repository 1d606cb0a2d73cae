"""The speed of selecting q against exhaustive search, and of the RBM and SSC in the second paper's setting."""

from functools import partial
from timeit import repeat
from typing import Any

import numpy as np

from ShapePriorLib.priors.base import Observations
from ShapePriorLib.priors.delaunay import compute_delaunay_edges
from ShapePriorLib.priors.graph import extract_term_samples, learn_graph
from ShapePriorLib.priors.rbm import learn_rbm
from ShapePriorLib.priors.selection import compute_max_q, q_scores, select_q
from ShapePriorLib.priors.ssc import learn_ssc
from Testing import reference_equations as literal

from ..measures import print_table
from .common import split_cohort


def measure_median_time(function, repeat_count=1):
    return float(np.median(repeat(function, number=1, repeat=repeat_count)))


def extract_terms(shapes, cells):
    return extract_term_samples(shapes, compute_delaunay_edges(shapes.mean(axis=0), cells)).astype(float)


def compute_regret(term, q):
    """Return how many nats `q` scores below the optimum of the exact leave-one-out search."""
    largest = compute_max_q(*term.shape)
    coarse = np.linspace(1, largest, 22)
    scores = q_scores(term, coarse)
    near = np.clip(coarse[scores.argmax()] + np.linspace(-0.03, 0.03, 21), 1, largest).round(3)
    return max(q_scores(term, near).max() - q_scores(term, q)[0], 0)


def measure_q_selection(shapes, cells):
    terms, rng = extract_terms(shapes, cells), np.random.default_rng(0)
    fast_seconds, chosen = measure_median_time(partial(select_q, terms), 3), select_q(terms)
    # Extrapolate from every 20th step of five terms, up to the library's maximum q: EM barely converges above it.
    steps = np.arange(1, compute_max_q(*terms.shape[1:]), 0.02)
    sampled = terms[rng.choice(len(terms), 5)]
    reference_seconds = (
        measure_median_time(lambda: [literal.score_leave_one_out(term, q) for term in sampled for q in steps])
        * 20
        * len(terms)
        / 5
    )
    worst = max(compute_regret(terms[term], chosen[term]) for term in rng.choice(len(terms), 200, replace=False))
    print(
        f"q* of {len(terms):,} terms of {len(shapes)} livers: {fast_seconds:.2f} s, "
        f"against {reference_seconds / 3600:.0f} hours"
    )
    print(
        f"{reference_seconds / fast_seconds:,.0f} times the literal search; "
        f"at worst {worst:.4f} nats below the best, in 200 terms\n"
    )


def measure_prior_steps(title, shapes, test_shapes, cells):
    variance = shapes.var(axis=0).mean()
    observed, mean = Observations.isotropic(test_shapes[0], 25 / variance), shapes.mean(axis=0)
    learners: dict[str, Any] = {"rbm": learn_rbm, "qexp": partial(learn_graph, cells=cells), "ssc": learn_ssc}
    rows = []
    for name, learn_prior in learners.items():
        prior, training = learn_prior(shapes), measure_median_time(partial(learn_prior, shapes))
        step = measure_median_time(partial(prior.most_plausible, observed, mean), 50)
        rows.append([name, f"{training:.2f}", f"{1000 * step:.2f}"])
        if name == "rbm":
            rows.append(
                ["Algorithm 1", "", f"{1000 * measure_median_time(partial(prior.refine, test_shapes[0]), 50):.3f}"]
            )
            activity = np.mean([prior.machine.infer_hidden(prior.encode_shape(shape)) for shape in shapes])
    print(f"Mean activation of the RBM's hidden units: {activity:.3f}")
    print_table([title, "Training, s", "One step, ms"], rows)


def main():
    shapes, test_shapes, cells = split_cohort("liver", 40, 1)
    measure_q_selection(shapes, cells)
    measure_prior_steps("40 livers", shapes, test_shapes, cells)
    measure_prior_steps("156 lungs", *split_cohort("right-lung", 156, 1))


if __name__ == "__main__":
    main()
