"""What the bundled liver does with a CT when the input is correct, operated on, partial or mismatched.

python -m Benchmarks.ct_safety [experts] [cavities] [remnants] [shifts] [others] [flags]
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product

import numpy as np
import SimpleITK as sitk

import ShapePriorLib as sp
from ShapePriorLib.geometry.grid import compute_dice
from ShapePriorLib.synthetic import keep_slices
from Training.data import DATA_DIRECTORY

from .measures import run_parts
from .yardstick.cases import DATASETS, Case, convert_to_image, convert_to_mask, read_cases
from .yardstick.inputs import load_input
from .yardstick.morphology import keep_largest_component

CAVITY_HU = {"fat": -95, "fluid": 10}
SHIFTS_MM = ((5, 0, 0), (0, 0, 10), (-14, 14, 0))


def read_dataset(name: str = "ct") -> Iterator[Case]:
    directory, label, neighbour_labels = DATASETS[name]
    return read_cases(DATA_DIRECTORY / directory, label, neighbour_labels)


def measure_volume_ml(mask: np.ndarray, case: Case) -> float:
    return float(np.count_nonzero(mask) * case.spacing.prod() / 1000)


def run_method(method: Callable[..., sp.Result], mask: sitk.Image, scan: object = None) -> np.ndarray | None:
    """Return the mask that `method` gives, or None if it refuses."""
    try:
        return convert_to_mask(method(mask, scan).mask)
    except sp.ShapePriorError:
        return None


def keep_left_part(case: Case, fraction: float) -> np.ndarray:
    """Return this `fraction` of the liver, on the patient's left of a nearly sagittal plane."""
    height = case.scan_volume.grid.compute_positions(np.float32) @ [1, -0.4, 0]
    return keep_largest_component(case.truth & (height > np.quantile(height[case.truth], 1 - fraction)))


def measure_expert_labels() -> None:
    """Refine the labels of diseased livers. The network was trained on these patients, so this is optimistic."""
    model, changes = sp.load(), []
    for case in read_dataset("liver-ct"):
        result = run_method(model.refine, case.label_map, case.scan)
        changes.append(np.nan if result is None else measure_volume_ml(result != case.truth, case))
    print(
        f"Experts' diseased livers: {changes.count(0)} of {len(changes)} unchanged, {np.isnan(changes).sum()} refused; "
        f"at most {np.nanmax(changes):.0f} mL changed"
    )


def measure_cavities() -> None:
    model, rng = sp.load(), np.random.default_rng(0)
    for (filling, value), operation in product(CAVITY_HU.items(), ("wedge resections", "right lobectomy")):
        filled = []
        for case in read_dataset():
            remnant = load_input("gap", case, 0) if operation == "wedge resections" else keep_left_part(case, 0.45)
            cavity, mask = case.truth & ~remnant, convert_to_image(remnant, case.label_map)
            values = np.where(cavity, rng.normal(value, 10, cavity.shape), case.intensities)
            scan = replace(case.scan_volume, voxels=values)
            results = run_method(model.refine, mask, scan), run_method(model.complete, keep_slices(mask, 4), scan)
            filled.append([np.nan if r is None else measure_volume_ml(r & cavity, case) for r in results])
        refine_ml, complete_ml = np.nanmax(filled, axis=0)
        print(
            f"{operation}, {filling}: refine fills at most {refine_ml:.0f} mL, and complete {complete_ml:.0f} mL; "
            f"{np.isnan(filled).sum()} refusals",
            flush=True,
        )


def measure_remnants() -> None:
    model = sp.load()
    for fraction in (0.4, 0.7):
        ratios = []
        for case in read_dataset():
            remnant = keep_left_part(case, fraction)
            result = run_method(model.complete, keep_slices(convert_to_image(remnant, case.label_map), 4), case.scan)
            ratios.append(np.nan if result is None else result.sum() / remnant.sum())
        print(f"Four slices of a remnant of {fraction:.0%}: volume ratios {np.sort(ratios).round(2)}", flush=True)


def measure_shifted_scans() -> None:
    model, gains = sp.load(), []
    for case in read_dataset():
        paint, scan = convert_to_image(load_input("slices6", case, 0), case.label_map), case.scan_volume
        scans = [None, *(replace(scan, grid=replace(scan.grid, origin=scan.grid.origin + s)) for s in SHIFTS_MM)]
        baseline, *scores = (compute_dice(convert_to_mask(model.complete(paint, s).mask), case.truth) for s in scans)
        gains.append(np.subtract(scores, baseline))
    for shift, column in zip(SHIFTS_MM, np.transpose(gains), strict=True):
        print(f"Six slices, scan shifted by {shift} mm: Dice {column.mean():+.4f}, at worst {column.min():+.4f}")


def measure_other_organs() -> None:
    model = sp.load()
    for name, label in {"spleen": 1, "stomach": 7}.items():
        cases = list(read_dataset())
        results = [run_method(model.complete, keep_slices(case.label_map == label, 4), case.scan) for case in cases]
        print(f"Slices of a {name}: {sum(result is None for result in results)} of {len(cases)} refused")


def measure_flags() -> None:
    """Check experts' labels, and the outputs of real algorithms that have a Dice below 0.93."""
    rows = []
    for case in read_dataset():
        for kind in ("expert", "grown", "seeds", "threshold", "interpolated"):
            mask = load_input(kind, case, 0)
            (finding,) = sp.check([convert_to_image(mask, case.label_map)], images=[case.scan])
            rows.append((compute_dice(mask, case.truth), finding.flagged, finding.estimated_dice or np.nan))
    dice, is_flagged, estimates = np.transpose(rows)
    for name, selected in ("Experts' labels", dice == 1), ("Outputs below 0.93", dice < 0.93):
        error = (estimates - dice)[selected]
        print(
            f"{name}: {is_flagged[selected].sum():.0f} of {selected.sum()} flagged; the estimated Dice errs by "
            f"{np.nanmean(error):+.3f} ± {np.nanstd(error):.3f}"
        )


if __name__ == "__main__":
    run_parts(
        {
            "experts": measure_expert_labels,
            "cavities": measure_cavities,
            "remnants": measure_remnants,
            "shifts": measure_shifted_scans,
            "others": measure_other_organs,
            "flags": measure_flags,
        }
    )
