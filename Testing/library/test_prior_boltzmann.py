"""The conditionals and gradient of a small Boltzmann machine, against enumeration of equations 1 to 3."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

from ShapePriorLib.priors.boltzmann import BoltzmannMachine
from ShapePriorLib.priors.contrastive import TrainingOptions, compute_gradient, train_machine

STATES = np.array(list(product([0.0, 1], repeat=4)))
AXIS = np.linspace(-10, 10, 201)
GRID = np.array(list(product(AXIS, repeat=2)))
DATA = np.array([[0.5, -1], [2, 0.3], [-1, -0.2]])


@pytest.fixture
def machine():
    rng = np.random.default_rng(0)
    return BoltzmannMachine(rng.normal(0, 0.6, (2, 4)), np.array([0.3, -0.4]), rng.normal(size=4), np.array([0.8, 1.1]))


def compute_energy(machine, visible):
    """Return equation 1 for every hidden state."""
    quadratic = np.sum((visible - machine.visible_bias) ** 2 / machine.sigma**2, axis=1) / 2
    return quadratic[:, None] - visible @ machine.weights @ STATES.T - STATES @ machine.hidden_bias


def compute_objective(machine, data, rho=0.1, beta=3):
    """Return equation 3 per sample."""
    likelihood = logsumexp(-compute_energy(machine, data), axis=1) - logsumexp(-compute_energy(machine, GRID))
    active = (softmax(-compute_energy(machine, data), axis=1) @ STATES).mean(axis=1)
    return np.mean(beta * (rho * np.log(rho / active) + (1 - rho) * np.log((1 - rho) / (1 - active))) - likelihood)


def test_conditionals_and_free_energy_match_enumeration(machine):
    np.testing.assert_allclose(machine.infer_hidden(DATA), softmax(-compute_energy(machine, DATA), axis=1) @ STATES)
    np.testing.assert_allclose(machine.compute_free_energy(DATA), -logsumexp(-compute_energy(machine, DATA), axis=1))
    given_hidden = softmax(-compute_energy(machine, GRID), axis=0).T
    np.testing.assert_allclose(machine.infer_visible(STATES), given_hidden @ GRID, atol=1e-8)
    np.testing.assert_allclose(
        given_hidden @ GRID**2 - machine.infer_visible(STATES) ** 2 - machine.sigma**2, 0, atol=1e-7
    )


def test_gradient_matches_enumeration(machine):
    options, hidden = TrainingOptions(sparsity=0.1, penalty=3), machine.infer_hidden(DATA)
    # The gradient is a mean over negative samples, so quadrature over them gives the exact expectation.
    points = GRID.reshape(201, 201, 2)[::5, ::5].reshape(-1, 2)
    probabilities = softmax(-compute_energy(machine, points)).sum(axis=1)
    gradients = [compute_gradient(machine, DATA, hidden, point[None], options) for point in points]
    for name, field in zip(gradients[0]._fields, ["weights", "visible_bias", "hidden_bias", "sigma"], strict=True):
        actual, value = (
            np.tensordot(probabilities, [getattr(gradient, name) for gradient in gradients], 1),
            getattr(machine, field),
        )
        for index in np.ndindex(value.shape):
            step = np.zeros_like(value)
            step[index] = 1e-5 * (value[index] if field == "sigma" else 1)
            down, up = (compute_objective(replace(machine, **{field: value + sign * step}), DATA) for sign in (-1, 1))
            assert actual[index] == pytest.approx((down - up) / 2e-5, abs=1e-5)


def test_gibbs_sampling_converges_to_the_model_distribution(machine):
    probabilities = softmax(-compute_energy(machine, GRID)).sum(axis=1)
    samples = machine.reconstruct_visible(np.zeros((20_000, 2)), 30, np.random.default_rng(0))
    np.testing.assert_allclose(samples.mean(axis=0), probabilities @ GRID, atol=0.03)
    np.testing.assert_allclose(np.mean(samples**2, axis=0), probabilities @ GRID**2, rtol=0.04)


def test_mean_field_reconstruction_lowers_the_free_energy(machine):
    energies = [machine.compute_free_energy(machine.reconstruct_visible(3 * DATA, steps)) for steps in range(4)]
    assert np.all(np.diff(energies, axis=0) < 0)


def test_training_recovers_two_clusters_and_their_sigma():
    rng = np.random.default_rng(0)
    data = rng.normal(0, 0.7, (200, 2)) + rng.choice([-1, 1], (200, 1)) * [2, 0]
    options = TrainingOptions(
        hidden_count=4, update_count=3000, sparsity=0.5, penalty=0, weight_decay=0, learning_rate=0.01
    )
    machine = train_machine(data, np.array([1.0, 1.0]), options, rng, min_sigma=np.full(2, 0.1))
    np.testing.assert_allclose(machine.sigma, 0.7, rtol=0.15)
    np.testing.assert_allclose(
        machine.reconstruct_visible(np.array([[-1.0, 2], [1, -2]]), 5), [[-2, 0], [2, 0]], atol=0.4
    )


def test_fixed_sigma_is_unchanged_and_sparsity_sets_the_mean_activation():
    data = np.random.default_rng(0).normal(0, 2, (100, 5))
    activity = []
    for rho in (0.05, 0.3):
        options = TrainingOptions(hidden_count=20, update_count=500, sparsity=rho, penalty=300, learning_rate=0.003)
        machine = train_machine(data, np.ones(5), options, np.random.default_rng(0))
        assert np.all(machine.sigma == 1)
        activity.append(machine.infer_hidden(data).mean())
    assert activity == pytest.approx([0.05, 0.3], rel=0.3)
