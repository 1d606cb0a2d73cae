"""Refining several organs: correct labels, and a piece of one organ that has a neighbour's label.

python -m Benchmarks.several_organs [--faults none liver-as-spleen] [--scan] [--step 1]
"""

import argparse

import numpy as np
import SimpleITK as sitk

import ShapePriorLib as sp
from ShapePriorLib.arrays import Array
from ShapePriorLib.geometry.grid import Volume, compute_dice
from Training.data import DATA_DIRECTORY

MODELS = {6: "liver", 1: "spleen", 2: "kidney", 3: "kidney"}
# For each fault: the organ's label, the label that its piece gets, and the piece's fraction of the organ.
FAULTS = {
    "liver-as-spleen": (6, 1, 0.12),
    "spleen-as-liver": (1, 6, 0.25),
    "liver-as-kidney": (6, 2, 0.05),
    "kidney-as-liver": (2, 6, 0.25),
    "spleen-as-kidney": (1, 3, 0.25),
    "kidney-as-spleen": (3, 1, 0.25),
}


def mislabel_piece(truth: Volume, own: int, other: int, fraction: float) -> Array:
    """Return the labels of `truth` with the `fraction` of organ `own` that faces organ `other` relabelled as that."""
    indices, other_indices = np.argwhere(truth.voxels == own), np.argwhere(truth.voxels == other)
    points, labels = truth.grid.to_world(indices), truth.voxels.copy()
    heights = points @ (truth.grid.to_world(other_indices.mean(axis=0)) - points.mean(axis=0))
    labels[*indices[heights > np.quantile(heights, 1 - fraction)].T] = other
    return labels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", nargs="+", choices=["none", *FAULTS], default=["none", *FAULTS])
    parser.add_argument("--scan", action="store_true")
    parser.add_argument("--step", type=int, default=1, help="use every n-th patient")
    arguments, directory = parser.parse_args(), DATA_DIRECTORY / "abdomen-ct"
    for fault in arguments.faults:
        values, scores = FAULTS[fault][:2] if fault in FAULTS else tuple(MODELS), []
        organs = sp.load_organs([(MODELS[value], value) for value in values])
        for path in sorted((directory / "labels").iterdir())[:: arguments.step]:
            truth = Volume.from_image(sitk.ReadImage(path))
            given = mislabel_piece(truth, *FAULTS[fault]) if fault in FAULTS else truth.voxels
            scan = directory / "images" / path.name if arguments.scan else None
            result = organs.refine(Volume(given, truth.grid).to_image(), scan)
            masks = given, sitk.GetArrayFromImage(result.mask)
            scores.append([[compute_dice(mask == value, truth.voxels == value) for mask in masks] for value in values])
            moves = [f"{move.volume_ml:.0f} mL at {move.confidence:.2f}" for move in result.moves]
            flags = [f"{row.organ}: {row.reason}" for row in sp.measure_volumes(result) if row.flagged]
            print(f"  {path.name} {np.round(scores[-1], 3).tolist()} moves {moves} {flags * (not moves)}", flush=True)
        for value, (before, after) in zip(values, np.mean(scores, axis=0), strict=True):
            print(f"{fault}: mean Dice of {MODELS[value]} (label {value}) {before:.4f} -> {after:.4f}", flush=True)


if __name__ == "__main__":
    main()
