"""The first paper's Figures 1 and 2: the density, and the generalisation error against q on Gaussian samples."""

import numpy as np

from ShapePriorLib.priors import em
from ShapePriorLib.priors.qexponential import QExponential
from ShapePriorLib.priors.selection import compute_max_q, select_q

from ..measures import print_table
from .common import create_figure, save_paper_figure

TRAINING_SET_COUNT, TEST_SAMPLE_COUNT = 100, 1000
DEVIATIONS = np.sqrt([10, 10, 5])


def plot_density():
    figure, axes = create_figure(1, 2, (9, 3))
    x = np.linspace(-6, 6, 400)[:, None]
    for q in (1, 1.25, 1.5, 2, 2.5):
        for panel in axes:
            panel.plot(
                x, np.exp(QExponential(np.zeros(1), np.eye(1), np.array(q)).compute_log_density(x)), label=f"q = {q}"
            )
    axes[0].set(xlabel="x", ylabel="Density")
    axes[1].set(xlabel="x", yscale="log", ylim=(1e-4, 1))
    axes[0].legend(frameon=False)
    save_paper_figure(figure, "density")


def plot_generalisation():
    rng, rows = np.random.default_rng(0), []
    test_samples = rng.normal(0, DEVIATIONS, (TEST_SAMPLE_COUNT, 1, 3))
    figure, axes = create_figure(1, 4, (11, 3.2))
    for panel, count in zip(axes, (10, 20, 40, 50), strict=True):
        sets = rng.normal(0, DEVIATIONS, (TRAINING_SET_COUNT, count, 3))

        def compute_error(q, sets=sets):
            """Return the first paper's Equation 13 for each training set, per test sample."""
            return -em.fit(sets, q).compute_log_density(test_samples).mean(axis=0)

        qs = np.arange(1, min(compute_max_q(count, 3), 1.5), 0.01)
        errors, chosen, aic = np.array([compute_error(q) for q in qs]), select_q(sets), select_q(sets, criterion="aic")
        mean, deviation, best = errors.mean(axis=1), errors.std(axis=1), errors.mean(axis=1).argmin()
        panel.fill_between(qs, mean - deviation, mean + deviation, color="0.9")
        panel.plot(qs, mean, color="0.2")
        panel.plot(qs[best], mean[best], "o", color="C2", ms=10, label="Best q")
        panel.plot(chosen.mean(), np.interp(chosen.mean(), qs, mean), "o", color="C0", label="Mean q*")
        panel.set(title=f"{count} samples", xlabel="q")
        values = (
            qs[best],
            chosen.mean(),
            aic.mean(),
            mean[0],
            compute_error(chosen).mean(),
            compute_error(aic).mean(),
            mean[best],
        )
        rows.append([count, *(f"{value:.3f}" for value in values)])
    axes[0].set_ylabel("Error, nats per fresh sample")
    axes[0].legend(frameon=False)
    save_paper_figure(figure, "generalisation")
    print_table(
        ["Samples", "Best q", "Mean q*", "Mean q* by AIC", "Error at q = 1", "at q*", "by AIC", "at best"], rows
    )


if __name__ == "__main__":
    plot_density()
    plot_generalisation()
