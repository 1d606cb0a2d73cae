"""The first paper's open question: does the graph register unseen livers better with q* than with q = 1?"""

from dataclasses import replace
from functools import partial

import numpy as np

from ShapePriorLib.geometry.alignment import compute_rms_radius
from ShapePriorLib.geometry.point_cloud import Matches, OrientedPointCloud
from ShapePriorLib.geometry.surface import Surface
from ShapePriorLib.priors.base import Observations
from ShapePriorLib.priors.graph import GraphPrior, extract_term_samples, fit_terms, learn_graph

from ..measures import print_table
from .common import compute_shape_dice, split_cohort

TRAINING_COUNT, TEST_COUNT = 40, 20
NOISE_MM, OUTLIER_MM = 2, 30


def learn_graph_variants(shapes, cells):
    """Yield the same graph with three choices of q, each with refitted terms."""
    graph, radius = learn_graph(shapes, cells), compute_rms_radius(shapes[0])
    points, edges = np.split(extract_term_samples(shapes, graph.edges), [shapes.shape[1]])
    gaussian_q = np.ones_like(graph.point_q), np.ones_like(graph.edge_q)
    for name, (point_q, edge_q) in {"q = 1": gaussian_q, "q*": (graph.point_q, graph.edge_q)}.items():
        point_terms, edge_terms = fit_terms(points, point_q, radius), fit_terms(edges, edge_q, radius)
        yield name, replace(graph, point_terms=point_terms, edge_terms=edge_terms)
    yield "Shrunk q*", graph


def sample_observations(truth: Surface, outlier_fraction, rng):
    """Return the true points with Gaussian noise, of which `outlier_fraction` are outliers."""
    return rng.normal(
        truth.points, np.where(rng.random((len(truth.points), 1)) < outlier_fraction, OUTLIER_MM, NOISE_MM)
    )


def register_to_points(outlier_fraction, graph: GraphPrior, truth: Surface, rng):
    """Register to a quarter of the points, with known correspondence. Return the negated error in millimetres."""
    confidence = (rng.random(len(truth.points)) < 0.25) / NOISE_MM**2
    shape = graph.most_plausible(Observations.isotropic(sample_observations(truth, outlier_fraction, rng), confidence))
    return -np.linalg.norm(shape - truth.points, axis=1).mean()


def register_to_cloud(outlier_fraction, graph: GraphPrior, truth: Surface, rng):
    """Register by closest points in both directions, starting from the mean. Return the Dice in per cent."""
    normal_weight, shape = 0.2 * compute_rms_radius(truth.points), graph.point_terms.mean.astype(float)
    target = OrientedPointCloud(sample_observations(truth, outlier_fraction, rng), truth.normals, normal_weight)
    for noise in np.geomspace(5 * NOISE_MM, NOISE_MM, 8):
        moving = OrientedPointCloud(shape, truth.with_points(shape).normals, normal_weight)
        matches = Matches.concatenate(target.match_forward(moving), target.match_backward(moving))
        shape = graph.most_plausible(matches.scale_weights(0.5 / noise**2).to_observations(shape), shape)
    return 100 * compute_shape_dice(truth, shape)


TASKS = {
    "Known points, clean (mm)": (partial(register_to_points, 0), (1.2, 2.5, 5)),
    "Known points, 5% outliers (mm)": (partial(register_to_points, 0.05), (1.2, 2.5, 5, 10)),
    "Point cloud, clean (Dice, %)": (partial(register_to_cloud, 0), (2.5, 5, 10)),
    "Point cloud, 5% outliers (Dice, %)": (partial(register_to_cloud, 0.05), (2.5, 5, 10)),
}


def tune_stiffness(task, factors, graph: GraphPrior, truths):
    """Return the best of `factors` for the edge power, and its scores. The stiffness of the graph depends on q."""
    scores_by_factor = {}
    for factor in factors:
        tempered = replace(graph, edge_power=factor * graph.edge_power)
        scores_by_factor[factor] = np.array(
            [task(tempered, truth, np.random.default_rng(i)) for i, truth in enumerate(truths)]
        )
    return max(scores_by_factor.items(), key=lambda item: item[1].mean())


def main():
    shapes, test_shapes, cells = split_cohort("liver", TRAINING_COUNT, TEST_COUNT)
    truths, variants, rows = (
        [Surface(shape, cells) for shape in test_shapes],
        dict(learn_graph_variants(shapes, cells)),
        [],
    )
    for title, (task, factors) in TASKS.items():
        best = [tune_stiffness(task, factors, graph, truths) for graph in variants.values()]
        gain = best[-1][1] - best[0][1]
        means = [f"{abs(scores.mean()):.2f} (x{factor})" for factor, scores in best]
        rows.append([title, *means, f"{gain.mean():+.2f} ± {gain.std(ddof=1) / np.sqrt(TEST_COUNT):.2f}"])
    print_table(["Evidence", *variants, "Gain of shrunk q* over q = 1"], rows)


if __name__ == "__main__":
    main()
