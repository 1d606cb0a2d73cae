"""Session-scoped fixtures that take seconds to build, and one that shortens learning."""

import os
from dataclasses import replace

# The library runs a thread per case. This must be set before numpy is imported, as in the command line.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from shapes import make_organ

import ShapePriorLib as sp
from ShapePriorLib.priors.contrastive import train_machine
from ShapePriorLib.synthetic import generate_mask, generate_scan, keep_slices


@pytest.fixture(scope="session")
def cohort():
    """The cohort of `make_organ` with seeds 0 to 11."""
    return sp.correspond([make_organ(seed) for seed in range(12)], points=300)


@pytest.fixture(scope="session")
def model(cohort):
    return sp.learn(cohort)


@pytest.fixture(scope="session")
def liver():
    return sp.load("liver")


@pytest.fixture(scope="session", params=["liver", ""], ids=["network", "prior"])
def any_liver(liver, request):
    """The bundled liver, which reads a CT with its network, and a copy that reads it as users' own models do."""
    return replace(liver, network=request.param)


@pytest.fixture(scope="session")
def truth(liver):
    """The label map of a synthetic liver, with a spacing of 3 mm."""
    return generate_mask(liver, seed=3, spacing=3)


@pytest.fixture(scope="session")
def scan(truth):
    return generate_scan(truth)


@pytest.fixture(scope="session")
def painted(truth):
    return keep_slices(truth, 4)


@pytest.fixture(scope="session")
def completion(liver, painted):
    return liver.complete(painted)


@pytest.fixture
def short_rbm_training(monkeypatch):
    """Train each RBM for 20 updates, for tests that assert nothing about it. It is most of a small `learn`."""

    def train_briefly(data, sigma, options, *arguments, **keywords):
        return train_machine(data, sigma, replace(options, update_count=20), *arguments, **keywords)

    for module in "rbm", "score_rbm":
        monkeypatch.setattr(f"ShapePriorLib.priors.{module}.train_machine", train_briefly)
