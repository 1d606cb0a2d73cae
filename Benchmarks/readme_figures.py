"""The README's q* map and its before-and-after figure of a synthetic liver: `python -m Benchmarks.readme_figures`."""

import numpy as np
import SimpleITK as sitk
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

import ShapePriorLib as sp
from ShapePriorLib.geometry.grid import compute_dice
from ShapePriorLib.reporting.q_maps import plot_q_maps
from ShapePriorLib.synthetic import add_gap, add_leak, generate_mask, generate_scan, keep_slices

from .priors.common import IMAGE_DIRECTORY, save_palette_image

MASK_COLOUR, TRUTH_COLOUR = "#f2a33c", "#4cc9f0"

model = sp.load()
save_palette_image(plot_q_maps(model, width=1800), IMAGE_DIRECTORY / "liver-q.png")

liver = generate_mask(model, seed=3, spacing=1.5)
scan = generate_scan(liver)
truth, intensities = sitk.GetArrayFromImage(liver), sitk.GetArrayFromImage(scan)
examples = {
    "A leak": (add_leak(liver, direction=(0.5, -0.1, -0.8), relative_radius=0.55), model.refine),
    "A missing part": (add_gap(liver), model.refine),
    "Three painted slices": (keep_slices(liver, 3), model.complete),
}
figure = Figure(figsize=(10, 6.2), layout="constrained")
for column, (title, (mask, method)) in zip(figure.subplots(2, len(examples)).T, examples.items(), strict=True):
    before, after = sitk.GetArrayFromImage(mask), sitk.GetArrayFromImage(method(mask, scan).mask)
    y = (before != truth).sum(axis=(0, 2)).argmax()
    for axes, voxels, name in zip(column, (before, after), (title, f"After {method.__name__}"), strict=True):
        axes.imshow(intensities[:, y], cmap="gray", origin="lower", vmin=-160, vmax=300)
        axes.imshow(np.where(voxels[:, y, :, None], [0.95, 0.64, 0.24, 0.55], 0), origin="lower")
        axes.contour(truth[:, y], [0.5], colors=TRUTH_COLOUR, linewidths=1)
        axes.set(
            title=f"{name}: Dice {compute_dice(voxels, truth):.3f}",
            xticks=[],
            yticks=[],
            xlim=(0, 0.85 * truth.shape[2]),
        )
legend_handles = [Line2D([], [], color=MASK_COLOUR, linewidth=8), Line2D([], [], color=TRUTH_COLOUR)]
figure.legend(
    legend_handles, ["The segment", "The synthetic liver"], loc="outside lower center", ncols=2, frameon=False
)
figure.savefig(IMAGE_DIRECTORY / "refine.png", facecolor="white")
