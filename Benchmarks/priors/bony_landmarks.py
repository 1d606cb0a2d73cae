"""The first paper's own setting: q* after normalising bodies by landmarks that are detected in their CT scans.

python -m Benchmarks.priors.bony_landmarks

A picture of every scan's landmarks is written under `build/`, since it shows single patients.
"""

from pathlib import Path

import numpy as np

import ShapePriorLib as sp
from ShapePriorLib.cohort import Cohort
from ShapePriorLib.geometry.alignment import align_shapes
from ShapePriorLib.io.images.scans import read_scan
from ShapePriorLib.io.tables.landmarks import Landmarks
from ShapePriorLib.priors.graph import extract_term_samples
from ShapePriorLib.priors.selection import select_weighted_q
from ShapePriorLib.priors.shrinkage import draw_bootstrap_counts
from ShapePriorLib.reporting.q_maps import plot_q_maps
from Training import data

from ..measures import print_table
from .common import IMAGE_DIRECTORY, create_figure, save_palette_image, save_paper_figure
from .skeleton import find_landmarks

CONTRASTS = "Points of the posterior half", "Points that face posteriorly", "Edges of the right half"


def detect_landmarks(names):
    """Return the named points of each case in which they are found, and draw them over its coronal projection."""
    figure, axes = create_figure(-(-len(names) // 10), 10, (20, 14))
    points_by_case = {}
    for panel in axes.flat:
        panel.set_axis_off()
    for name, panel in zip(names, axes.flat, strict=False):
        scan = read_scan(data.DATA_DIRECTORY / "liver-ct" / "images" / f"{Path(name).name}.nii.gz").reorient_to_lps()
        aspect = scan.grid.spacing[0] / scan.grid.spacing[2]
        panel.imshow(scan.voxels.max(axis=1), "gray", vmin=100, vmax=1000, origin="lower", aspect=aspect)
        panel.set_title(Path(name).name, size=8)
        if points := find_landmarks(scan):
            points_by_case[name] = points
            z, _, x = scan.grid.to_index(np.array(list(points.values()))).T
            panel.scatter(x, z, 8, [int(label.split()[-1]) for label in points], cmap="rainbow", vmin=7, vmax=12)
    save_paper_figure(figure, "detected-landmarks", data.CACHE_DIRECTORY)
    return points_by_case


def select_landmarks(points_by_case, prefixes):
    """Return each case's landmarks whose names start with one of `prefixes`."""
    landmarks = {}
    for name, points in points_by_case.items():
        labels = tuple(label for label in points if label.startswith(prefixes))
        landmarks[name] = Landmarks(name, labels, np.array([points[label] for label in labels]))
    return landmarks


def compare_regions(model, shapes):
    """Return a table cell for each of `CONTRASTS`: the mean q* in the region less that elsewhere, with its error."""
    samples = extract_term_samples(shapes, model.edges)
    point_q, edge_q = np.split(select_weighted_q(samples, draw_bootstrap_counts(len(shapes))), [len(model.mean)], 1)
    y, x = model.mean[:, 1], model.mean[model.edges, 0].mean(axis=1)
    cells = []
    for q, region in (
        (point_q, y > np.median(y)),
        (point_q, model.surface.normals[:, 1] > 0),
        (edge_q, x < np.median(x)),
    ):
        differences = q[:, region].mean(axis=1) - q[:, ~region].mean(axis=1)
        cells.append(f"{differences[0]:+.3f} ± {differences[1:].std(ddof=1):.3f}")
    return cells


def main():
    cohort = data.load_cohort("all-livers")
    cohort = cohort.without({name: "no scan" for name in cohort.names if "hepaticvessel" not in name})
    points_by_case = detect_landmarks(cohort.names)
    print(f"Landmarks were found in {len(points_by_case)} of {len(cohort.cases)} scans")
    prefixes = {"Bones": ("left", "right", "canal"), "Bones and skin": ("left", "right", "canal", "skin")}
    variants = {name: select_landmarks(points_by_case, selected) for name, selected in prefixes.items()}
    for landmarks in variants.values():  # Every row uses the cases that all variants accept.
        cohort = sp.normalise(cohort, landmarks).cohort
    sources = {"Procrustes": cohort} | {name: sp.normalise(cohort, landmarks) for name, landmarks in variants.items()}
    rows = []
    for name, source in sources.items():
        model = sp.learn(source)
        shapes = align_shapes(source.points) if isinstance(source, Cohort) else source.shapes
        counts = model.cases, len(model.frame.names) if model.frame else 0, model.significant_points.sum()
        stds = ", ".join(f"{std:.0f}" for std in shapes.std(axis=0).mean(axis=0))
        rows.append([name, *counts, stds, f"{model.point_q.mean():.3f}", *compare_regions(model, shapes)])
    print_table(["", "Cases", "Landmarks", "Significant points", "SD in x, y, z, mm", "Mean q*", *CONTRASTS], rows)
    save_palette_image(plot_q_maps(model, "raw", 1400), IMAGE_DIRECTORY / "paper-q-landmarks.png")


if __name__ == "__main__":
    main()
