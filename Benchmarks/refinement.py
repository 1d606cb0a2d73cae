"""How safe and how useful `refine` is on real organs of patients excluded from training.

python -m Benchmarks.refinement [experts] [tumours] [network] [leaks] [hippocampus] [others]
"""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
import SimpleITK as sitk

import ShapePriorLib as sp
from ShapePriorLib.arrays import Array
from ShapePriorLib.geometry.grid import Region, Volume, compute_dice
from ShapePriorLib.geometry.masks import compute_equivalent_radius
from ShapePriorLib.io.cases.labels import read_segment
from ShapePriorLib.model.model import Model
from Training import data
from Training.data import HELD_OUT_FOLD, get_fold_indices
from Training.faults import FaultGenerator, compute_distance_field, scale_grid

from .measures import run_parts

type Row = tuple[float, float, float]


@cache
def learn_model_without(organ: str, *excluded_indices: int) -> Model:
    cohort = data.load_cohort(organ)
    return sp.learn(np.delete(cohort.points, excluded_indices, axis=0), cohort.cells)


def learn_fold_model(organ: str, case: int) -> Model:
    return learn_model_without(
        organ, *np.flatnonzero(get_fold_indices(organ) == get_fold_indices(organ)[case]).tolist()
    )


def read_label_map(organ: str, case: int) -> Volume:
    """Return the label map of `case`, cropped with a margin of 50 mm."""
    label_map = Volume.from_image(sitk.ReadImage(data.list_label_files(organ)[case]))
    return label_map.crop(
        label_map.grid.find_enclosing_box(Region.from_mask(label_map.voxels).to_volume(label_map.grid).grid.corners, 50)
    )


def read_abdominal_cases() -> Iterator[tuple[Volume, Volume]]:
    for path in sorted((data.DATA_DIRECTORY / "abdomen-ct" / "labels").iterdir()):
        yield (
            Volume.from_image(sitk.ReadImage(path)),
            Volume.from_image(sitk.ReadImage(path.parents[1] / "images" / path.name)),
        )


def refine_and_score(model: Model, before: Array, truth: Volume) -> Row:
    """Return the Dice before and after refining the mask `before`, and the changed volume in millilitres."""
    try:
        after = sitk.GetArrayFromImage(model.refine(Volume(before, truth.grid).to_image(), accept="likely").mask) > 0
    except sp.ShapePriorError as error:
        print(f"  refused: {error}")
        after = before
    changed = np.count_nonzero(after != before) * truth.grid.voxel_size / 1000
    return compute_dice(before, truth.voxels), compute_dice(after, truth.voxels), changed


def print_summary(title: str, rows: Iterable[Row]) -> None:
    before, after, changed = np.array(list(rows)).T
    print(
        f"{title}, {len(before)} cases: Dice {before.mean():.4f} to {after.mean():.4f}, worst change "
        f"{np.min(after - before):+.4f}; {np.sum(changed == 0)} unchanged, at most {changed.max():.3g} mL changed",
        flush=True,
    )


def measure_expert_labels() -> None:
    rows = []
    for case in range(len(data.list_label_files("liver"))):
        truth = read_label_map("liver", case)
        rows.append(refine_and_score(learn_fold_model("liver", case), truth.voxels > 0, truth))
    print_summary("Experts' livers, unseen by the model", rows)
    print_summary("Those unseen by the classifier too", np.array(rows)[get_fold_indices("liver") == HELD_OUT_FOLD])


def measure_missing_tumours() -> None:
    rows = []
    for case in range(len(data.list_label_files("liver"))):
        truth = read_label_map("liver", case)
        if np.count_nonzero(truth.voxels == 2) * truth.grid.voxel_size >= 50_000:
            rows.append(refine_and_score(learn_fold_model("liver", case), truth.voxels == 1, truth))
    print_summary("Tumours of 50 mL or more left out", rows)


def measure_network_outputs() -> None:
    paths, names = sorted((data.DATA_DIRECTORY / "network" / "output").iterdir()), data.load_cohort("liver").names
    patients = data.get_patient_ids(names)
    test_patients = patients[[names.index(path.name.split(".")[0]) for path in paths]]
    model = learn_model_without("liver", *np.flatnonzero(np.isin(patients, test_patients)).tolist())
    pairs = ((sitk.ReadImage(path), sitk.ReadImage(path.parents[1] / "labels" / path.name)) for path in paths)
    print_summary(
        "TotalSegmentator",
        (
            refine_and_score(model, Volume.from_image(output).voxels == 1, Volume.from_image(truth))
            for output, truth in pairs
        ),
    )


def add_fault(organ: Volume, seed: int, fault_name: str) -> Array:
    """Return the mask `organ` with one random "leak" or "gap", and every other voxel unchanged."""
    field = compute_distance_field(
        organ, radius := compute_equivalent_radius(organ.voxels.sum() * organ.grid.voxel_size, 3)
    )
    change = (getattr(FaultGenerator(field, np.random.default_rng(seed)), f"add_{fault_name}")(field.voxels) > 0) != (
        field.voxels > 0
    )
    grid = scale_grid(field.grid, radius)
    changed = Volume(change, grid).resample_to(organ.grid).voxels > 0.2
    return organ.voxels | changed if fault_name == "leak" else organ.voxels & ~changed


def measure_large_leaks() -> None:
    """Add a curved tube of half the liver's volume, like a leak along the bowel."""
    rows = []
    for seed, (organs, _) in enumerate(read_abdominal_cases()):
        segment = read_segment(organs.to_image(), 6)
        liver = segment.organ.to_volume(segment.grid)
        grid = liver.grid.make_isotropic(2, 150)
        truth, rng = Volume(liver.resample_to(grid).voxels > 0.5, grid), np.random.default_rng(seed)
        inside, leaky = grid.to_world(np.argwhere(truth.voxels)), truth.voxels.copy()
        direction = np.array([0.5, -0.3, -1]) + rng.normal(0, 0.2, 3)
        centre = inside[np.argsort(np.linalg.norm(inside - inside.mean(axis=0) - 45 * direction, axis=1))[0]]
        while leaky.sum() < 1.5 * truth.voxels.sum():
            box = grid.find_enclosing_box(centre[None], 28)
            local_grid = grid.crop(box)
            leaky[box] |= np.linalg.norm(local_grid.compute_positions() - centre, axis=-1) < 27
            direction += rng.normal(0, 0.25, 3) + 0.002 * (inside.mean(axis=0) + np.array([40, 0, -130]) - centre)
            centre = centre + 8 * (direction := direction / np.linalg.norm(direction))
        rows.append(refine_and_score(sp.load(), leaky, truth))
    print_summary("Leaks of half the liver's volume", rows)


def measure_hippocampi() -> None:
    cases = np.flatnonzero(get_fold_indices("hippocampus") == HELD_OUT_FOLD).tolist()
    truths = [
        Volume(volume.voxels > 0, volume.grid) for volume in (read_label_map("hippocampus", case) for case in cases)
    ]
    model = learn_model_without("hippocampus", *cases)
    print_summary("Experts' hippocampi", (refine_and_score(model, truth.voxels, truth) for truth in truths))
    for fault in ("leak", "gap"):
        print_summary(
            f"With a {fault}",
            (refine_and_score(model, add_fault(truth, seed, fault), truth) for seed, truth in enumerate(truths)),
        )


def measure_other_organs() -> None:
    for name, label in {"spleen": 1, "right kidney": 2, "left kidney": 3, "stomach": 7}.items():
        outcomes = []
        for organs, _ in read_abdominal_cases():
            try:
                outcomes.append(
                    "changed"
                    if sp.load().refine(organs.to_image(), label=label, accept="likely").changed
                    else "unchanged"
                )
            except sp.ShapePriorError:
                outcomes.append("refused")
        print(
            f"A {name}, given the liver model:", *(f"{outcomes.count(kind)} {kind}" for kind in sorted(set(outcomes)))
        )


if __name__ == "__main__":
    run_parts(
        {
            "experts": measure_expert_labels,
            "tumours": measure_missing_tumours,
            "network": measure_network_outputs,
            "leaks": measure_large_leaks,
            "hippocampus": measure_hippocampi,
            "others": measure_other_organs,
        }
    )
