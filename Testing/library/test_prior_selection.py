"""The q-exponential density, its EM fit and the selection of q, against scipy and the reference equations."""

import numpy as np
import pytest
import reference_equations as reference
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

from ShapePriorLib.errors import Cancelled, ShapePriorError
from ShapePriorLib.priors import em, scoring
from ShapePriorLib.priors.qexponential import QExponential
from ShapePriorLib.priors.selection import compute_max_q, q_scores, select_q

MEAN, SCALE = np.array([1.0, -2, 3]), np.array([[4.0, 1, 0], [1, 2, -1], [0, -1, 3]])


def sample_student_t(shape, nu, seed=0):
    rng, d = np.random.default_rng(seed), shape[-1]
    isotropic = rng.standard_normal(shape) / np.sqrt(rng.chisquare(nu, (*shape[:-1], 1)) / nu)
    return isotropic @ np.linalg.cholesky(SCALE[:d, :d]).T + MEAN[:d]


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize("q", [1, 1.001, 1.2, 1.6])
def test_density_matches_scipy_and_the_reference(d, q):
    mean, scale, values = MEAN[:d], SCALE[:d, :d], sample_student_t((20, d), 3)
    distribution = (
        stats.multivariate_t(mean, scale, 2 / (q - 1) - d) if q > 1 else stats.multivariate_normal(mean, scale)
    )
    actual = QExponential(mean, scale, np.array(q)).compute_log_density(values)
    np.testing.assert_allclose(actual, distribution.logpdf(values), rtol=1e-9)
    np.testing.assert_allclose(
        actual, [reference.compute_log_density(value, mean, scale, q) for value in values], rtol=1e-9
    )


@pytest.mark.parametrize("d", [1, 2, 3])
def test_em_matches_the_reference(d):
    samples, q = sample_student_t((4, 30, d), 3), np.array([1, 1.05, 1.3, 1.55])
    fitted = em.fit(samples, q)
    for term in range(4):
        mean, scale = reference.fit_term(samples[term], q[term], 1e-12)
        np.testing.assert_allclose(fitted.mean[term], mean, atol=1e-6)
        np.testing.assert_allclose(fitted.scale[term], scale, atol=1e-6)


def test_em_maximises_the_scipy_likelihood():
    samples = sample_student_t((50, 1), 3)
    cost = lambda p: -stats.t.logpdf(samples, 3, p[0], np.exp(p[1])).sum()  # noqa: E731
    mean, log_scale = optimize.minimize(cost, [0, 0]).x
    fitted = em.fit(samples, 1.5)
    assert (fitted.mean[0], fitted.scale[0, 0]) == pytest.approx((mean, np.exp(2 * log_scale)), rel=1e-4)


@pytest.mark.parametrize("q", [1, 1.2, 1.5])
def test_quantile_radius_contains_its_probability_even_with_infinite_variance(q):
    terms = QExponential(np.zeros((20_000, 3)), np.tile(4 * np.eye(3), (20_000, 1, 1)), np.full(20_000, q))
    inside = np.linalg.norm(terms.sample(np.random.default_rng(0)), axis=1) < terms.compute_quantile_radius(0.9)
    assert inside.mean() == pytest.approx(0.9, abs=0.01)


def test_scores_match_the_reference():
    samples, qs = sample_student_t((15, 3), 4), [1, 1.1, 1.45]
    assert q_scores(samples, qs) == pytest.approx(
        [reference.score_leave_one_out(samples, q, 1e-10) for q in qs], abs=1e-6
    )
    expected_aic = [
        sum(reference.compute_log_density(x, *reference.fit_term(samples, q, 1e-10), q) for x in samples) for q in qs
    ]
    assert q_scores(samples, qs, criterion="aic") == pytest.approx(expected_aic, abs=1e-6)


@pytest.mark.parametrize(
    ("count", "d", "criterion"), [(12, 3, "loo"), (40, 3, "loo"), (30, 2, "loo"), (40, 3, "aic"), (80, 3, "loo")]
)
def test_q_star_is_within_a_hundredth_of_a_nat_of_the_optimum(count, d, criterion):
    samples = np.array([sample_student_t((count, d), nu, seed) for seed, nu in enumerate([1, 3, 8, 1000, 1000])])
    samples[-1, 0] *= 300
    selected = select_q(samples, criterion=criterion)
    assert np.array_equal(selected, selected.round(3))
    coarse_scores = q_scores(samples, np.linspace(1, compute_max_q(count, d), 12), criterion=criterion)
    for term, q, coarse in zip(samples, selected, coarse_scores, strict=True):
        near = q_scores(term, np.clip(q + np.linspace(-0.03, 0.03, 7), 1, compute_max_q(count, d)), criterion=criterion)
        assert near[3] > max(near.max(), coarse.max()) - 0.01


def test_newton_approximation_matches_refitting():
    samples, qs = sample_student_t((6, 120, 3), 5), np.array([1, 1.1, 1.2, 1.3])
    assert samples.shape[1] > scoring.MAX_REFIT_COUNT
    np.testing.assert_allclose(
        scoring.score_samples(samples, qs, "loo").sum(axis=2).T, q_scores(samples, qs), atol=0.15
    )


def test_large_samples_recover_the_true_q():
    assert select_q(sample_student_t((5000, 3), 5)) == pytest.approx(1.25, abs=0.02)


def test_small_gaussian_samples_select_heavier_tails():
    small, large = (select_q(sample_student_t((200, count, 3), 1e6)).mean() for count in (10, 50))
    assert small > large + 0.1 > 1.1


@settings(max_examples=15, deadline=None, derandomize=True)
@given(seed=st.integers(0, 999), size=st.floats(-6, 6), count=st.sampled_from([12, 30, 70]))
def test_q_star_is_invariant_to_affine_maps_and_sample_order(seed, size, count):
    rng, samples = np.random.default_rng(seed), sample_student_t((3, count, 3), 4, seed)
    transformed = (rng.permutation(samples, axis=1) @ (rng.standard_normal((3, 3)) + 3 * np.eye(3)) + 500) * 10**size
    np.testing.assert_allclose(select_q(transformed), select_q(samples), atol=0.005)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [1, 3, 6, 20, 70])
def test_degenerate_samples_give_finite_results(count):
    values, first = sample_student_t((count, 3), 5), np.arange(count)[:, None] == 0
    samples = np.array(
        [0 * values + 7.1, values * [1, 1, 0], values * first, values * (1 + 1e12 * first), values.round()]
    )
    selected = select_q(samples)
    assert selected[0] == 1
    assert np.all((selected >= 1) & (selected <= compute_max_q(count, 3)))
    assert np.isfinite(em.fit(samples, selected).compute_log_density(samples[:, 0])).all()


def test_leading_axes_are_preserved():
    samples = sample_student_t((2, 3, 20, 2), 4)
    assert select_q(samples).shape == (2, 3)
    assert select_q(samples[1, 2].tolist()) == select_q(samples)[1, 2]
    assert select_q(samples[:0]).shape == (0, 3)


@pytest.mark.parametrize(
    ("samples", "criterion", "cause"),
    [(np.ones(5), "loo", "shape"), (np.full((9, 3), np.nan), "loo", "finite"), (np.ones((9, 3)), "bic", "criterion")],
)
def test_invalid_input_raises_with_the_cause(samples, criterion, cause):
    with pytest.raises(ShapePriorError, match=cause):
        select_q(samples, criterion=criterion)


def test_progress_callback_can_cancel():
    def raise_cancelled(stage, done, total):
        raise Cancelled

    with pytest.raises(Cancelled):
        select_q(sample_student_t((20, 3), 4), progress=raise_cancelled)
