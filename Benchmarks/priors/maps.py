"""The first paper's Figures 4 to 7 on 40 real livers.

Figures of single patients are written under `build/`. The manual gets the same figures of synthetic livers.
"""

import numpy as np

import ShapePriorLib as sp
from ShapePriorLib.geometry.alignment import align_shapes
from ShapePriorLib.geometry.surface import Surface
from ShapePriorLib.priors import em
from ShapePriorLib.priors.graph import extract_term_samples, learn_graph
from ShapePriorLib.reporting.colours import DIVERGING_COLOURS, ColourScale
from ShapePriorLib.reporting.drawing import Viewport, render_surface
from ShapePriorLib.reporting.layout import stack_images
from ShapePriorLib.reporting.q_maps import plot_q_maps
from ShapePriorLib.synthetic import generate_mask
from Training import data

from ..measures import print_table
from .common import IMAGE_DIRECTORY, create_figure, save_palette_image, save_paper_figure, split_cohort

CASE_COUNT = 40


def plot_correspondence(shapes, cells, directory):
    # A texture defined on the mean shape reveals tangential sliding of the points in any direction.
    mean = shapes.mean(axis=0)
    pattern = np.sin(mean[:, 0] / 14) * np.sin(mean[:, 2] / 14) + mean[:, 0] / 50
    scale = ColourScale("", pattern.min(), pattern.max(), DIVERGING_COLOURS)
    (viewport,) = Viewport.from_points(shapes[:8], ["anterior"], 300)
    tiles = [render_surface(Surface(shape, cells), pattern, scale, viewport) for shape in shapes[:8]]
    rows = [stack_images(row, 0, horizontal=True) for row in (tiles[:4], tiles[4:])]
    save_palette_image(stack_images(rows, 0), directory / "paper-correspondence.png")


def report_q_maps(shapes, other_shapes, cells):
    model, rows = sp.learn(shapes, cells), []
    save_palette_image(plot_q_maps(model, "raw", 1400), IMAGE_DIRECTORY / "paper-q.png")
    save_palette_image(plot_q_maps(model, "significant", 1400), IMAGE_DIRECTORY / "paper-q-significant.png")
    other, graph = learn_graph(other_shapes, cells), model.qexp
    midpoints = model.mean[graph.edges].mean(axis=1)
    for kind, positions, q in (("Points", model.mean, graph.point_q), ("Edges", midpoints, graph.edge_q)):
        is_posterior, is_left = (positions[:, axis] > np.median(positions[:, axis]) for axis in (1, 0))
        values = (
            q.mean(),
            q.max(),
            np.mean(q == 1),
            q[~is_posterior].mean(),
            q[is_posterior].mean(),
            q[~is_left].mean(),
            q[is_left].mean(),
        )
        rows.append([kind, *(f"{value:.3f}" for value in values)])
    print_table(["q*", "Mean", "Largest", "Fraction at 1", "Anterior", "Posterior", "Right", "Left"], rows)
    for name in ("point_q", "point_q_shrunk"):
        agreement = np.corrcoef(getattr(graph, name), getattr(other, name))[0, 1]
        print(f"{name}: correlation with {len(other_shapes)} other livers {agreement:.2f}")
    print(f"Median bootstrap spread of a point's shrunk q*: {np.median(graph.point_q_spread):.3f}\n")


def find_extreme_terms(shapes, cells):
    """Yield the terms with the lowest and the highest q*, for points and for edges, with their samples."""
    graph = learn_graph(shapes, cells)
    terms = np.split(extract_term_samples(shapes, graph.edges), [shapes.shape[1]])
    for kind, samples, q in zip(("Point", "Edge"), terms, (graph.point_q, graph.edge_q), strict=True):
        for term in (q.argmin(), q.argmax()):
            fitted = em.fit(samples[term], q[term])
            yield kind, fitted, samples[term]


def plot_term_samples(shapes, cells, directory):
    figure, axes = create_figure(1, 4, (11, 3))
    rows = []
    for panel, (kind, fit, samples) in zip(axes, find_extreme_terms(shapes, cells), strict=True):
        projected = (samples - fit.mean) @ np.linalg.svd(samples - fit.mean)[2][:2].T
        panel.plot(*projected.T, ".", color="0.3")
        panel.plot(*projected[fit.compute_squared_mahalanobis(samples) > 16].T, "o", mfc="none", color="C3", ms=11)
        panel.set(title=f"{kind}, q* = {fit.q:.3f}", xlabel="mm")
        panel.set_aspect("equal", "datalim")
        rows.append([kind, f"{fit.q:.3f}", f"{np.sqrt(fit.compute_squared_mahalanobis(samples).max()):.1f}"])
    save_paper_figure(figure, "terms", directory)
    return rows


def main():
    shapes, other_shapes, cells = split_cohort("liver", CASE_COUNT, CASE_COUNT)
    report_q_maps(shapes, other_shapes, cells)
    plot_correspondence(shapes, cells, data.CACHE_DIRECTORY)
    print_table(
        ["Term", "q*", "Mahalanobis distance of the farthest case"],
        plot_term_samples(shapes, cells, data.CACHE_DIRECTORY),
    )
    liver = sp.load("liver")
    synthetic = sp.correspond([generate_mask(liver, seed=seed) for seed in range(CASE_COUNT)])
    for figure in (plot_correspondence, plot_term_samples):
        figure(align_shapes(synthetic.points), synthetic.cells, IMAGE_DIRECTORY)


if __name__ == "__main__":
    main()
