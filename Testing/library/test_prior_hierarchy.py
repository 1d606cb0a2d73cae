"""The parts of the hierarchical prior, and how a model assembles them."""

from dataclasses import replace

import numpy as np
import pytest
from blobs import make_blobs
from scipy.linalg import cho_factor
from scipy.spatial.transform import Rotation
from shapes import make_organ

import ShapePriorLib as sp
from ShapePriorLib.fitting.loop import Fit, Stage, compute_posterior_factor, fit_prior
from ShapePriorLib.geometry.alignment import Pose
from ShapePriorLib.geometry.point_cloud import Matches
from ShapePriorLib.geometry.remeshing import subdivide_surface
from ShapePriorLib.geometry.surface import Surface, build_incidence_matrix, dot
from ShapePriorLib.priors.blend import learn_blend
from ShapePriorLib.priors.boltzmann import BoltzmannMachine
from ShapePriorLib.priors.gaussian import learn_pca
from ShapePriorLib.priors.hierarchical import HierarchicalPrior
from ShapePriorLib.priors.pose import PosePrior, learn_pose_prior
from ShapePriorLib.priors.residual import ResidualGraph, compute_held_out_residuals, learn_residual_graph
from ShapePriorLib.priors.score_rbm import ScoreRbm
from ShapePriorLib.synthetic import keep_slices

SHAPES, CELLS = make_blobs(60, 150, 3)
MEAN = Surface(SHAPES.mean(axis=0), CELLS)
IDENTITY = Pose(np.eye(3), 1.0, np.zeros(3))


def observe_points(points, is_seen=True):
    """Return evidence that attracts each point for which `is_seen` is true to its counterpart in `points`."""

    def match_points(fit, search_radius):
        normals = fit.surface.normals
        offsets = dot(points - fit.surface.points, normals)
        weights = np.full(len(points), 1 / len(points)) * is_seen
        return Matches(np.arange(len(points)), normals, offsets, weights, np.abs(offsets))

    return match_points


def rotate_shapes(angles):
    return SHAPES @ Rotation.from_rotvec(np.outer(angles, [0, 0, 1])).as_matrix().transpose(0, 2, 1)


def test_fit_predicts_an_unobserved_rotation_from_the_shape():
    pca = learn_pca(SHAPES)
    scores = pca.compute_scores(SHAPES)
    pose = learn_pose_prior(SHAPES, rotate_shapes(0.1 * scores[:, 0]), scores)
    prior = replace(HierarchicalPrior.from_gaussian(pca, MEAN), pose=pose)
    # The data fix the translation, and the first score at 2, and say nothing of the rotation.
    matrix, vector = np.diag([1, 1, 1, 0, 0, 0, 0, 1e6]), np.r_[np.zeros(7), 2e6]
    weights = prior.compute_posterior(matrix, vector, IDENTITY, np.zeros(1))[0]
    assert 0.08 < weights[3] < 0.2
    assert np.abs(weights[4:7]).max() < 0.01


def test_pose_prior_is_the_default_for_arbitrary_poses_and_has_a_floor_for_equal_ones():
    default, scores = PosePrior.create_default(3), np.zeros((len(SHAPES), 1))
    arbitrary = learn_pose_prior(SHAPES, rotate_shapes(np.linspace(-3, 3, len(SHAPES))), scores)
    assert np.array_equal(arbitrary.std, default.std)
    assert np.all(learn_pose_prior(SHAPES, SHAPES, scores).std >= default.std / 2)


def test_heavy_tailed_scores_shrink_an_extreme_shape_less():
    pca = learn_pca(SHAPES)
    gaussian, evidence = HierarchicalPrior.from_gaussian(pca, MEAN), observe_points(pca.shape(np.array([6.0])))
    start, schedule = Fit(MEAN, MEAN.points, IDENTITY), [Stage(1, 1, 5)] * 10
    light, heavy = (fit_prior(replace(gaussian, score_q=q), evidence, start, schedule).scores[0] for q in (1, 1.4))
    assert light + 0.3 < heavy < 6.3


@pytest.mark.parametrize("observed", [-1.0, 0.3, 2.0])
def test_rbm_posterior_matches_numerical_integration(observed):
    # Two modes, at -1.5 and 1.5, on the first of two scores. The data observe their sum.
    machine = BoltzmannMachine(np.array([[12.0]]), np.array([-1.5]), np.zeros(1), np.array([0.5]))
    matrix = np.ones((2, 2)) + np.eye(2)
    gaussian_mean = np.linalg.solve(matrix, [observed] * 2)
    rbm = ScoreRbm(machine, np.array([[1.0, 0.0]]))
    mean, information = rbm.update_posterior(gaussian_mean, matrix, cho_factor(matrix), np.ones(2))
    first = np.linspace(-6, 6, 2001)
    density = np.exp(-machine.compute_free_energy(first[:, None]) - (observed - first) ** 2 / 4)
    expected = density @ first / density.sum()
    np.testing.assert_allclose(mean, [expected, (observed - expected) / 2], atol=0.01)
    assert np.linalg.eigvalsh(information).min() > 0


def test_residuals_are_those_of_shapes_that_the_modes_exclude():
    shapes = SHAPES[:9].copy()
    shapes[0, 7] += 5 * MEAN.normals[7]
    residuals = compute_held_out_residuals(shapes, MEAN)
    # Modes learned from this case would reproduce its spike.
    assert residuals[0, 7] > 0.5
    assert np.abs(residuals).argmax() == 7


def test_residual_graph_learns_the_scale_and_the_tails_of_each_region():
    rng, is_upper = np.random.default_rng(0), MEAN.points[:, 2] > 0
    residuals = np.where(is_upper, rng.standard_t(2, (60, 150)), 3 * rng.standard_normal((60, 150)))
    terms, height = learn_residual_graph(residuals, MEAN).point_terms, MEAN.points[:, 2] / MEAN.equivalent_radius
    assert terms.q[height > 0.4].mean() > 1.4 > 1.2 > terms.q[height < -0.4].mean()
    assert np.median(terms.scale[height < -0.4]) == pytest.approx(9, rel=0.25)


def test_heavy_tailed_graph_follows_a_step_more_closely():
    incidence, step = build_incidence_matrix(MEAN.edges, 150), 0.2 * MEAN.equivalent_radius * (MEAN.points[:, 2] > 0)
    precision = np.full(150, 1 / (0.01 * MEAN.equivalent_radius) ** 2)
    graphs = ResidualGraph.create_uniform(MEAN), ResidualGraph.create_uniform(MEAN, 1.4, 1.4)
    gaussian, heavy = (g.solve_displacements(incidence, precision, precision * step, 0 * step) - step for g in graphs)
    assert np.abs(heavy).mean() < 0.5 * np.abs(gaussian).mean()


def test_subdivided_graph_takes_each_term_from_the_same_location():
    graph, fine = ResidualGraph.create_uniform(MEAN), subdivide_surface(MEAN)

    def compute_q(points):
        return 1.5 + 0.3 * points[..., 2] / MEAN.equivalent_radius

    points = replace(graph.point_terms, q=compute_q(MEAN.points))
    edges = replace(graph.edge_terms, q=compute_q(MEAN.points[MEAN.edges].mean(axis=1)))
    subdivided = ResidualGraph(points, edges).subdivide(MEAN.edges, fine.edges)
    np.testing.assert_allclose(subdivided.point_terms.q, compute_q(fine.points), atol=1e-5)
    np.testing.assert_allclose(subdivided.edge_terms.q, compute_q(fine.points[fine.edges].mean(axis=1)), atol=0.05)
    np.testing.assert_allclose(subdivided.edge_terms.scale, edges.scale.mean() / 4, rtol=1e-5)


def test_each_prior_has_its_own_posterior_and_coarse_fits(model):
    evidence = observe_points(1.1 * model.mean[:, [1, 0, 2]], model.mean[:, 2] > 0)
    fit, stds = Fit(model.surface, model.mean, IDENTITY, np.full(3, 2.0)), []
    for name in "auto", "qexp", "rbm":
        fitting_model = model.get_fitting_model(name)
        assert fitting_model.blend is fitting_model.prior
        stds.append(compute_posterior_factor(fitting_model.blend, evidence, fit, Stage(1, 0.5, 30)).std())
    assert len(set(stds)) == 3


def test_model_without_a_hierarchy_fits_with_each_prior(model):
    released, truth = replace(model, hierarchy=None), make_organ(20)
    assert released.get_fitting_model().prior.rbm is None and released.get_fitting_model("rbm").prior.rbm
    expected = model.complete(keep_slices(truth, 4)).surface.size
    for name in "auto", "rbm":
        assert released.complete(keep_slices(truth, 4), prior=name).surface.size == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("defect", ["residual", "pose", "score_q", "machine"])
def test_file_with_an_inconsistent_hierarchy_is_refused(model, defect, tmp_path):
    hierarchy = model.hierarchy
    values = {
        "residual": ResidualGraph.create_uniform(MEAN),
        "pose": replace(hierarchy.pose, std=0 * hierarchy.pose.std),
        "score_q": 3.5,
        "machine": replace(hierarchy.machine, weights=hierarchy.machine.weights[:, 1:]),
    }
    replace(model, hierarchy=replace(hierarchy, **{defect: values[defect]})).save(tmp_path / "m.shapeprior")
    with pytest.raises(sp.ShapePriorError, match=r"is damaged.*hierarchy"):
        sp.load(tmp_path / "m.shapeprior")


def test_blend_of_a_small_contour_model_has_orthogonal_modes():
    shapes, cells = make_blobs(50, 150, 2)
    blend = learn_blend(learn_pca(shapes), cells)
    assert blend.typicality(blend.shape(np.array([3.0, 4.0]))) == pytest.approx(-12.5, rel=0.01)


@pytest.mark.parametrize("d", [2, 3])
def test_identical_cases_give_finite_fits(d):
    shapes, cells = make_blobs(1, 40, d)
    model = sp.learn(np.repeat(shapes, 5, axis=0), cells)
    for name in model.prior_names:
        fitting_model = model.get_fitting_model(name)
        start, evidence = fitting_model.create_initial_fit(np.zeros(d)), observe_points(1.1 * model.mean)
        fit = fit_prior(fitting_model.prior, evidence, start, [Stage(1, 0.05, 30)] * 3)
        assert fit.surface.size == pytest.approx(1.1**d * model.surface.size, rel=0.02)
