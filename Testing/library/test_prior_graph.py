"""The Delaunay graph, the shrunk q* and the maximum a posteriori shape."""

import pickle
from dataclasses import replace
from graphlib import TopologicalSorter

import numpy as np
import pytest
from blobs import make_blobs, make_sphere
from scipy.spatial import Delaunay

from ShapePriorLib.geometry.surface import extract_edges
from ShapePriorLib.priors.base import Observations
from ShapePriorLib.priors.delaunay import compute_delaunay_cells, compute_delaunay_edges, orient_edges
from ShapePriorLib.priors.graph import learn_graph
from ShapePriorLib.priors.selection import select_q


@pytest.fixture(scope="module")
def trained_graph():
    shapes, cells = make_blobs(31, 120)
    return learn_graph(shapes[1:], cells), shapes[1:], shapes[0]


def test_flipping_a_planar_mesh_matches_qhull():
    points = np.random.default_rng(0).random((60, 2))
    skewed = Delaunay(points * [1, 8]).simplices
    assert not np.array_equal(extract_edges(skewed), extract_edges(Delaunay(points).simplices))
    assert np.array_equal(
        compute_delaunay_edges(np.c_[points, np.zeros(60)], skewed), extract_edges(Delaunay(points).simplices)
    )


def test_flipping_a_stretched_surface_makes_it_delaunay_and_preserves_area():
    directions, cells = make_sphere(300, 3)
    points = directions * [3, 1, 1]
    flipped, sides = compute_delaunay_cells(points, cells)
    assert len(flipped) == len(cells)
    assert not np.array_equal(extract_edges(flipped), extract_edges(cells))
    left, right = np.roll(sides, 1, axis=1), np.roll(sides, 2, axis=1)
    angles, opposite_angles = np.arccos((left**2 + right**2 - sides**2) / (2 * left * right)), np.zeros((300, 300))
    opposite_angles[np.roll(flipped, 1, axis=1), np.roll(flipped, 2, axis=1)] = angles
    assert (opposite_angles + opposite_angles.T).max() <= np.pi + 1e-6
    corners = points[cells]
    expected_area = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1).sum()
    assert np.sum((left * right * np.sin(angles))[:, 0]) == pytest.approx(expected_area)


def test_edges_point_to_higher_q_and_ties_are_acyclic():
    q = np.random.default_rng(0).choice([1, 1.2], 50)
    edges = orient_edges(extract_edges(make_sphere(50, 3)[1])[:, ::-1], q)
    assert np.all(q[edges[:, 0]] <= q[edges[:, 1]])
    parents = {point: edges[edges[:, 1] == point, 0].tolist() for point in range(50)}
    assert len(list(TopologicalSorter(parents).static_order())) == 50


def test_graph_stores_the_unshrunk_q_star(trained_graph):
    graph, shapes, _ = trained_graph
    np.testing.assert_allclose(graph.point_q, select_q(shapes.transpose(1, 0, 2)), atol=0.0021)
    vectors = shapes[:, graph.edges[:, 1]] - shapes[:, graph.edges[:, 0]]
    np.testing.assert_allclose(graph.edge_q, select_q(vectors.transpose(1, 0, 2)), atol=0.0021)
    assert np.all(np.diff(graph.point_q[graph.edges]) >= 0)
    np.testing.assert_allclose(graph.edge_terms.mean, vectors.mean(axis=0), atol=2)


def test_shrinkage_removes_noise_and_preserves_a_spatial_pattern():
    rng, (directions, cells) = np.random.default_rng(0), make_sphere(400, 3)
    noise, top, bottom = rng.standard_normal((40, 400, 3)), directions[:, 2] > 0.4, directions[:, 2] < -0.4
    gaussian_graph = learn_graph(100 * directions + noise, cells)
    assert gaussian_graph.point_q_shrunk.std() < gaussian_graph.point_q.std() / 10
    assert np.all((gaussian_graph.point_q_spread > 0) & (gaussian_graph.point_q_spread < gaussian_graph.point_q.std()))
    tails = np.where(directions[:, 2:] > 0, np.sqrt(2 / rng.chisquare(2, (40, 400, 1))), 1)
    shrunk = learn_graph(100 * directions + noise * tails, cells).point_q_shrunk
    assert shrunk[top].min() > shrunk[bottom].max() + 0.1


def test_spread_contains_90_percent_of_cases(trained_graph):
    graph, shapes, _ = trained_graph
    assert np.mean(np.linalg.norm(shapes - graph.point_terms.mean, axis=2) < graph.spread) == pytest.approx(
        0.9, abs=0.06
    )


def test_most_plausible_shape_is_a_local_maximum_of_the_posterior(trained_graph):
    graph, _, held_out = trained_graph
    confidence = 0.5 * (np.arange(len(held_out)) % 3 == 0)

    def compute_log_posterior(shape):
        return graph.typicality(shape) - confidence @ np.sum((shape - held_out) ** 2, axis=1) / 2

    best = graph.most_plausible(Observations.isotropic(held_out, confidence))
    for perturbation in np.random.default_rng(0).normal(0, 0.02, (10, *best.shape)):
        assert max(
            compute_log_posterior(best + perturbation), compute_log_posterior(best - perturbation)
        ) < compute_log_posterior(best)


def test_heavy_tails_limit_outlier_influence_on_neighbours(trained_graph):
    graph, _, _ = trained_graph
    gaussian = replace(
        graph,
        point_terms=replace(graph.point_terms, q=np.ones(len(graph.point_q))),
        edge_terms=replace(graph.edge_terms, q=np.ones(len(graph.edge_q))),
    )
    points = graph.point_terms.mean.copy()
    points[60] += 60
    observed = Observations.isotropic(points, np.where(np.arange(len(points)) == 60, 100, 0.05))
    heavy, light = (np.abs(prior.most_plausible(observed) - points).sum() for prior in (graph, gaussian))
    assert heavy < light / 2


def test_graph_can_be_pickled_after_sampling(trained_graph):
    graph = trained_graph[0]
    expected = graph.sample(np.random.default_rng(0))
    assert np.array_equal(pickle.loads(pickle.dumps(graph)).sample(np.random.default_rng(0)), expected)
