"""The contract of every prior, on contours and surfaces, and `refine_points` with each."""

from functools import cache

import numpy as np
import pytest
from blobs import make_blobs, make_sphere
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import expm

from ShapePriorLib.errors import ShapePriorError
from ShapePriorLib.geometry.alignment import Pose
from ShapePriorLib.geometry.surface import Surface
from ShapePriorLib.priors.base import Observations
from ShapePriorLib.priors.blend import learn_blend
from ShapePriorLib.priors.contrastive import TrainingOptions
from ShapePriorLib.priors.gaussian import learn_pca
from ShapePriorLib.priors.graph import learn_graph
from ShapePriorLib.priors.points import refine_points
from ShapePriorLib.priors.rbm import learn_rbm
from ShapePriorLib.priors.ssc import learn_ssc, solve_lasso

FAST_TRAINING = TrainingOptions(hidden_count=100, update_count=400, sparsity=0.1)
LEARNERS = {
    "auto": lambda shapes, cells: learn_blend(learn_pca(shapes), cells),
    "pca": lambda shapes, cells: learn_pca(shapes),
    "qexp": learn_graph,
    "rbm": lambda shapes, cells: learn_rbm(shapes),
    "ssc": lambda shapes, cells: learn_ssc(shapes),
}
every_prior = pytest.mark.parametrize("name", LEARNERS)
both_dimensions = pytest.mark.parametrize("d", [2, 3])


@cache
def train_prior(name, d, size=1):
    """Return the prior called `name`, its mean surface and a held-out shape."""
    shapes, cells = make_blobs(51, 150, d)
    shapes = shapes * size
    return LEARNERS[name](shapes[1:], cells), Surface(shapes[1:].mean(axis=0), cells), shapes[0]


def compute_mean_distance(first, second):
    return np.linalg.norm(first - second, axis=1).mean()


@every_prior
@both_dimensions
def test_partial_observations_predict_the_unobserved_points(name, d):
    prior, mean, held_out = train_prior(name, d)
    visible = np.arange(len(held_out)) % 4 == 0
    shape = prior.most_plausible(Observations.isotropic(np.where(visible[:, None], held_out, 1e6), 1.0 * visible))
    assert compute_mean_distance(shape[~visible], held_out[~visible]) < 0.65 * compute_mean_distance(
        mean.points, held_out
    )


@every_prior
@both_dimensions
def test_zero_precision_gives_approximately_the_mean(name, d):
    prior, mean, held_out = train_prior(name, d)
    assert compute_mean_distance(
        prior.most_plausible(Observations.isotropic(held_out, 0.0)), mean.points
    ) < 0.4 * compute_mean_distance(mean.points, held_out)


@every_prior
def test_single_steps_on_plane_constraints_reach_the_converged_shape(name):
    prior, mean, held_out = train_prior(name, 3)
    observed, shape = Observations(held_out, mean.normals[:, :, None] * mean.normals[:, None, :]), mean.points
    for _ in range(40):
        shape = prior.most_plausible(observed, shape)
    assert compute_mean_distance(shape, prior.most_plausible(observed)) < 0.1
    before, after = (
        np.abs(np.sum((points - held_out) * mean.normals, axis=1)).mean() for points in (mean.points, shape)
    )
    assert after < 0.6 * before


@every_prior
@both_dimensions
def test_samples_have_the_cohort_spread_and_exceed_noise_in_typicality(name, d):
    prior, mean, held_out = train_prior(name, d)
    rng = np.random.default_rng(0)
    samples = [prior.sample(rng) for _ in range(5)]
    assert (
        0.3
        < np.mean([compute_mean_distance(sample, mean.points) for sample in samples])
        / compute_mean_distance(held_out, mean.points)
        < 2
    )
    assert np.array_equal(samples[0], prior.sample(np.random.default_rng(0)))
    assert min(map(prior.typicality, [*samples, held_out])) > prior.typicality(
        held_out + rng.normal(0, 8, held_out.shape)
    )


@every_prior
def test_result_is_equivariant_to_organ_size(name):
    results = []
    for size in (1, 1 / 64):
        prior, _, held_out = train_prior(name, 2, size)
        results.append(prior.most_plausible(Observations.isotropic(held_out, 0.1 / size**2)) / size)
    assert compute_mean_distance(*results) < 0.01


@pytest.mark.filterwarnings("error")
@every_prior
@pytest.mark.parametrize("cohort", ["identical", "pinned", "three"])
def test_degenerate_cohorts_give_finite_results(name, cohort):
    shapes, cells = make_blobs(3 if cohort == "three" else 10, 40)
    constant = {"identical": slice(None), "pinned": slice(30), "three": slice(0)}[cohort]
    shapes[:, constant] = shapes[0, constant]
    prior, stretched = LEARNERS[name](shapes, cells), shapes[0] * [1.1, 1, 1]
    assert compute_mean_distance(prior.most_plausible(Observations.isotropic(shapes[1], 100.0)), shapes[1]) < 1
    assert np.isfinite([prior.sample(np.random.default_rng(0)), refine_points(prior, shapes[0], stretched)]).all()
    assert np.isfinite(prior.typicality(stretched))


@every_prior
@both_dimensions
@settings(max_examples=5, deadline=None, derandomize=True)
@given(seed=st.integers(0, 999), outlier_count=st.integers(0, 45), outlier_std=st.floats(100, 1e5))
def test_refine_points_rejects_outliers_in_any_pose(name, d, seed, outlier_count, outlier_std):
    prior, mean, held_out = train_prior(name, d)
    rng = np.random.default_rng(seed)
    generator, corrupted = rng.normal(0, 2, (d, d)), held_out.copy()
    pose = Pose(expm(generator - generator.T), 10 ** rng.uniform(-2, 2), rng.normal(0, 500, d))
    corrupted[rng.choice(len(held_out), outlier_count, replace=False)] += rng.normal(0, outlier_std, (outlier_count, d))
    assert compute_mean_distance(
        pose.invert()(refine_points(prior, mean.points, pose(corrupted))), held_out
    ) < 0.6 * compute_mean_distance(mean.points, held_out)


@every_prior
@both_dimensions
def test_refine_points_removes_most_gaussian_noise(name, d):
    prior, mean, held_out = train_prior(name, d)
    noisy = held_out + np.random.default_rng(0).normal(0, 10, held_out.shape)
    assert compute_mean_distance(refine_points(prior, mean.points, noisy), held_out) < 0.45 * compute_mean_distance(
        noisy, held_out
    )


def test_auto_preserves_detail_at_low_noise_and_smooths_high_noise(liver):
    shape, rng = liver.sample("qexp", seed=1).points, np.random.default_rng(0)
    shape = shape + 3 * np.sin(shape[:, ::-1] / 6)
    for noise, baseline in (0.1, "pca"), (10, "qexp"):
        noisy = shape + rng.normal(0, noise, shape.shape)
        assert compute_mean_distance(liver.refine_points(noisy), shape) < compute_mean_distance(
            liver.refine_points(noisy, baseline), shape
        )
    assert compute_mean_distance(liver.refine_points(shape), shape) < 0.5 * compute_mean_distance(
        refine_points(liver.blend, liver.mean, shape), shape
    )


@pytest.mark.parametrize(
    ("points", "cause"),
    [(np.ones((5, 2)), "shape"), (np.full((150, 2), np.inf), "finite"), (np.ones((150, 2)), "coincide")],
)
def test_refine_points_raises_on_invalid_input(points, cause):
    prior, mean, _ = train_prior("rbm", 2)
    with pytest.raises(ShapePriorError, match=cause):
        refine_points(prior, mean.points, points)


@both_dimensions
def test_rbm_refine_reduces_error_most_in_mean_field_form(d):
    prior, _, held_out = train_prior("rbm", d)
    rng = np.random.default_rng(0)
    noisy = held_out + rng.normal(0, 3, held_out.shape)
    sampled = np.mean([compute_mean_distance(prior.refine(noisy, rng=rng), held_out) for _ in range(10)])
    assert compute_mean_distance(prior.refine(noisy), held_out) < min(
        sampled, 0.8 * compute_mean_distance(prior.mean, held_out)
    )


def test_rbm_uses_its_seed_and_a_fixed_sigma():
    shapes, _ = make_blobs(10, 30, 2)
    first, repeated, other = (
        learn_rbm(shapes, sigma=5, training=FAST_TRAINING, seed=seed).machine for seed in (1, 1, 2)
    )
    assert np.all(first.sigma == 5)
    assert np.array_equal(first.weights, repeated.weights)
    assert not np.array_equal(first.weights, other.weights)
    with pytest.raises(ShapePriorError, match="sigma"):
        learn_rbm(shapes, sigma=0)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(seed=st.integers(0, 999), penalty=st.floats(0.01, 30))
def test_lasso_satisfies_the_optimality_conditions(seed, penalty):
    rng = np.random.default_rng(seed)
    atoms = rng.standard_normal((30, 12))
    matrix, vector = atoms.T @ atoms, atoms.T @ rng.normal(0, 2, 30)
    coefficients = solve_lasso(matrix, vector, penalty)
    gradient = vector - matrix @ coefficients
    assert np.abs(gradient).max() <= penalty + 1e-7
    np.testing.assert_allclose(
        gradient[coefficients != 0], penalty * np.sign(coefficients[coefficients != 0]), atol=1e-7
    )


def test_ssc_recovers_sparse_coefficients_despite_outliers():
    shapes, _ = make_blobs(20, 150, 2)
    prior, truth = learn_ssc(shapes), 0.7 * shapes[3] + 0.3 * shapes[11]
    np.testing.assert_allclose(
        prior.solve_coefficients(Observations.isotropic(truth, 1.0))[[3, 11]], [0.7, 0.3], atol=0.02
    )
    corrupted = truth + 500 * (np.arange(150) % 25 == 0)[:, None]
    assert compute_mean_distance(prior.most_plausible(Observations.isotropic(corrupted, 100.0)), truth) < 0.1


def test_every_prior_of_a_model_is_covered(liver):
    assert set(LEARNERS) == {*liver.prior_names, "ssc"}


@every_prior
def test_only_linear_gaussian_priors_expose_their_modes(name):
    prior, _, _ = train_prior(name, 2)
    assert prior.gaussian is (prior if name in ("auto", "pca") else None)


@pytest.mark.parametrize("name", ["auto", "pca"])
def test_gaussian_posterior_mean_matches_the_dense_formula(name):
    prior, _, held_out = train_prior(name, 2)
    factors = prior.modes.reshape(len(prior.modes), -1).astype(float)
    covariance, noise_variance = factors.T @ factors, 100
    offsets = np.linalg.solve(covariance + noise_variance * np.eye(held_out.size), (held_out - prior.mean).ravel())
    actual = prior.most_plausible(Observations.isotropic(held_out, 1 / noise_variance))
    np.testing.assert_allclose(actual, prior.mean + (covariance @ offsets).reshape(-1, 2), atol=1e-3)


@pytest.mark.parametrize("name", ["auto", "pca"])
def test_gaussian_typicality_is_half_the_negative_squared_score(liver, name):
    prior = liver.prior(name)
    assert prior.typicality(prior.shape(np.array([3.0, 4.0]))) == pytest.approx(-12.5, rel=0.01)


@both_dimensions
def test_default_prior_fits_a_local_deformation_that_pca_cannot(d):
    shapes, cells = make_blobs(6, 400, d)
    pca = learn_pca(shapes)
    weights = np.exp(-np.sum((pca.mean - pca.mean[0]) ** 2, axis=1) / (2 * 20**2))
    target = pca.mean + 5 * weights[:, None] * Surface(pca.mean, cells).normals
    pca_error, blend_error = (
        compute_mean_distance(prior.most_plausible(Observations.isotropic(target, 100.0)), target)
        for prior in (pca, learn_blend(pca, cells))
    )
    assert blend_error < 0.3 * pca_error


def test_default_prior_has_the_cohort_variance_and_decorrelates_distant_points():
    points, cells = make_sphere(100, 2)
    pca = learn_pca(np.array([radius * points for radius in (40, 50, 60)]))
    modes = learn_blend(pca, cells).modes
    assert np.sum(modes**2) == pytest.approx(pca.variances.sum(), rel=0.05)
    assert np.sum(modes[:, 0] * -modes[:, 50]) / np.sum(modes[:, 0] ** 2) == pytest.approx(0.5, abs=0.05)


def test_default_prior_has_smooth_modes_even_if_the_cohort_does_not_vary():
    points, cells = make_sphere(100, 2)
    modes = learn_blend(learn_pca(np.array([50 * points] * 3)), cells).modes
    np.testing.assert_allclose(np.sum(modes**2, axis=0), 50**2 * (0.02**2 + 0.012**2), rtol=0.01)
