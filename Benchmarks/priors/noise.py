"""The second paper's Figure 2: Dice after refining shapes with Gaussian noise, and with gross errors."""

import argparse
from functools import partial
from itertools import product

import numpy as np

import ShapePriorLib as sp
from ShapePriorLib.geometry.alignment import fit_pose
from ShapePriorLib.geometry.surface import Surface
from ShapePriorLib.priors.gaussian import GaussianPrior
from ShapePriorLib.priors.points import fit_robust_pose, refine_points
from ShapePriorLib.priors.rbm import RbmPrior, learn_rbm
from ShapePriorLib.priors.ssc import learn_ssc

from ..measures import print_table
from .common import compute_shape_dice, create_figure, save_paper_figure, split_cohort

SIZES = {"right-lung": (156, 30), "left-lung": (156, 30), "liver": (60, 20)}


def add_gaussian_noise(shape, std, rng):
    """Add noise of five times `std`, which matches the paper's 160 pixels."""
    return shape + rng.normal(0, 5 * std, shape.shape)


def add_gross_errors(shape, std, rng):
    """Displace 5 in 106 points by 60 times `std`."""
    outlier_indices = rng.choice(len(shape), round(len(shape) * 5 / 106), replace=False)
    directions, damaged = rng.standard_normal((len(outlier_indices), shape.shape[1])), shape.copy()
    damaged[outlier_indices] += 60 * std * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    return damaged


DAMAGE = {
    "Clean": lambda shape, std, rng: shape,
    "Gaussian noise": add_gaussian_noise,
    "Gross errors": add_gross_errors,
}


def run_shape_search(pca: GaussianPrior, modes, limit, points):
    """Alternate pose and mode weights as an active shape model does, clipping weights to `limit` deviations."""
    shape = pca.mean
    for _ in range(5):
        shape = pca.shape(pca.compute_scores(fit_pose(shape, points).invert()(points))[:modes].clip(-limit, limit))
    return fit_pose(shape, points)(shape)


def run_algorithm_1(rbm: RbmPrior, find_pose, steps, sampled, points):
    pose = find_pose(rbm.mean, points)
    shape = rbm.refine(pose.invert()(points), steps, np.random.default_rng(0) if sampled else None)
    return find_pose(shape, points)(shape)


def create_methods(shapes, cells):
    """Return each method's candidate settings. The library's priors have only their default."""
    model = sp.learn(shapes, cells)
    mean, deviations = model.mean, np.sqrt(model.pca.variances)
    aligned = shapes @ fit_pose(shapes.mean(axis=0), mean).rotation.T
    machines = [learn_rbm(aligned, sigma=float(deviations[axis])) for axis in (4, 10)]

    def create_paper_variants(find_pose, sampled):
        return [partial(run_algorithm_1, rbm, find_pose, steps, sampled) for rbm, steps in product(machines, (1, 3))]

    limits = product((2, 4, 8, 16, 32, 150), (1, 2, 3))
    ssc_priors = [learn_ssc(aligned, sparsity=sparsity) for sparsity in (1, 10, 30, 100)]
    return {
        "Procrustes": [lambda points: fit_pose(mean, points)(mean)],
        "PCA search": [partial(run_shape_search, model.pca, *limit) for limit in limits],
        "SSC": [partial(refine_points, mix, mean) for mix in ssc_priors],
        "Algorithm 1, sampled": create_paper_variants(fit_pose, True),
        "Algorithm 1, mean-field": create_paper_variants(fit_pose, False),
        "Algorithm 1, robust pose": create_paper_variants(fit_robust_pose, False),
        **{name: [partial(model.refine_points, prior=name)] for name in ("rbm", "qexp", "pca", "auto")},
    }


def measure_methods(organ, draws):
    """Return the Dice (draws, cases) for each method and kind of damage."""
    shapes, test_shapes, cells = split_cohort(organ, *SIZES[organ])
    std, rng = np.sqrt(shapes.var(axis=0).mean()), np.random.default_rng(0)
    truths, candidates = [Surface(shape, cells) for shape in test_shapes], create_methods(shapes, cells)

    def score_method(method, inputs):
        return [compute_shape_dice(truth, method(points)) for truth, points in zip(truths, inputs, strict=True)]

    results: dict[str, dict[str, np.ndarray]] = {name: {} for name in candidates}
    for kind, damage in DAMAGE.items():
        tuning_inputs, *test_inputs = [[damage(shape, std, rng) for shape in test_shapes] for _ in range(1 + draws)]
        for name, settings in candidates.items():
            # Baselines are tuned on the test shapes for each kind of damage, which favours them over the library.
            best = (
                max(settings, key=lambda method: np.mean(score_method(method, tuning_inputs)))
                if settings[1:]
                else settings[0]
            )
            results[name][kind] = np.array(
                [score_method(best, inputs) for inputs in test_inputs[: 1 if kind == "Clean" else None]]
            )
    return results


def plot_results(organ, results):
    figure, axes = create_figure(1, 2, (9, 3.6), sharey=True, sharex=True)
    colours = ["C0" if name.islower() else "0.45" for name in results]
    for panel, kind in zip(axes, list(DAMAGE)[1:], strict=True):
        for (name, row), colour in zip(results.items(), colours, strict=True):
            panel.errorbar(row[kind].mean(), name, xerr=row[kind].std(), fmt="o", color=colour)
        panel.set(title=f"{kind}, {organ.replace('-', ' ')}", xlabel="Dice, mean and standard deviation")
        panel.grid(axis="x", alpha=0.3)
    axes[0].invert_yaxis()
    save_paper_figure(figure, f"noise-{organ}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("organs", nargs="*", default=list(SIZES))
    parser.add_argument("--draws", type=int, default=10)
    arguments = parser.parse_args()
    for organ in arguments.organs:
        results = measure_methods(organ, arguments.draws)
        rows = [[name, *(f"{d.mean():.3f} ± {d.std():.3f}" for d in row.values())] for name, row in results.items()]
        print_table([organ, *DAMAGE], rows)
        plot_results(organ, results)


if __name__ == "__main__":
    main()
