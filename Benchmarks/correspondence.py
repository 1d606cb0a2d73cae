"""The accuracy and speed of template-based correspondence on real livers.

python -m Benchmarks.correspondence [fit] [generalisation] [warps] [rival]       (rival needs rustcpd)
"""

from functools import partial

import numpy as np

import ShapePriorLib as sp
from ShapePriorLib.correspondence.grooming import groom_mask
from ShapePriorLib.geometry.alignment import align_shapes
from ShapePriorLib.geometry.grid import Volume
from ShapePriorLib.geometry.masks import blur_volume
from ShapePriorLib.geometry.surface import Surface, normalise_vectors
from ShapePriorLib.io.cases.discovery import CaseSource
from ShapePriorLib.io.cases.labels import read_segment
from Training import data

from .measures import compute_generalisation_error, compute_surface_dice, run_parts, time_call, warp_mask

LABELS = data.ORGANS["liver"][1]


def read_liver(case: int) -> Volume:
    segment = read_segment(data.list_label_files("liver")[case], LABELS)
    return segment.organ.to_volume(segment.grid)


def select_one_case_per_patient() -> list[int]:
    cases = np.unique(
        data.get_patient_ids([file.name.split(".")[0] for file in data.list_label_files("liver")]), return_index=True
    )[1]
    return np.random.default_rng(0).permutation(cases).tolist()


def measure_template_fit() -> None:
    cohort, dice_scores, folded, inverted = data.load_cohort("liver"), [], [], []
    for case in range(len(cohort.cases)):
        surface, mask = cohort.surface(case), read_liver(case)
        dice_scores.append(compute_surface_dice(surface, mask))
        folded.append(surface.inverted_cells.mean())
        blurred = blur_volume(mask.resample_to(mask.grid.make_isotropic(2, 10)), 1)
        centres, normals = surface.points[surface.cells].mean(axis=1), normalise_vectors(surface.cell_vectors)
        inverted.append(
            np.mean(blurred.interpolate_at(centres + normals) > blurred.interpolate_at(centres - normals) + 0.02)
        )
    print(f"Dice on {len(dice_scores)} livers: mean {np.mean(dice_scores):.4f}, worst {min(dice_scores):.4f}")
    print(
        f"Triangles that face against their neighbours: {np.mean(folded):.4%}; into the mask: {np.mean(inverted):.4%}"
    )


def measure_generalisation() -> None:
    files, cases = data.list_label_files("liver"), select_one_case_per_patient()
    cohort = sp.correspond([files[case] for case in cases[:40]], LABELS)
    points = sp.extend(cohort, [files[case] for case in cases[40:]], LABELS).points
    error_mm = compute_generalisation_error(points[:40], points[40:])
    print(f"PCA of 40 livers misses {len(points) - 40} patients added later by {error_mm:.2f} mm")
    points = data.load_cohort("liver").points[cases]
    print(f"With all of them corresponded together: {compute_generalisation_error(points[:40], points[40:]):.2f} mm")


def measure_known_warps() -> None:
    masks = [read_liver(case) for case in select_one_case_per_patient()[:20]]
    copies, maps = zip(*(warp_mask(mask, seed) for seed, mask in enumerate(masks[:8])), strict=True)
    originals = [mask.to_image() for mask in masks]

    def describe_error(livers: np.ndarray, moved: np.ndarray) -> str:
        errors = [
            np.linalg.norm(inverse_map(copy) - original, axis=1).mean()
            for inverse_map, original, copy in zip(maps, livers, moved, strict=False)
        ]
        return f"{np.mean(errors):.2f} mm (worst liver {max(errors):.2f})"

    points = sp.correspond([*originals, *copies]).points
    print(f"8 warped copies in one cohort with 20 livers: {describe_error(points, points[20:])}")
    others = sp.correspond(originals[8:])
    added = (
        sp.extend(others, [CaseSource(f"new {n}", image) for n, image in enumerate(images)])
        for images in (originals[:8], copies)
    )
    print(
        f"Each added to other livers without its original: {describe_error(*(cohort.points[12:] for cohort in added))}"
    )


def compare_with_cpd(count: int = 40, sample_count: int = 6) -> None:
    import rustcpd

    masks = [read_liver(case) for case in select_one_case_per_patient()[:count]]
    images = [mask.to_image() for mask in masks]
    cohort, seconds = time_call(lambda: sp.correspond(images))
    mean, times, dice_scores = Surface(align_shapes(cohort.points).mean(axis=0), cohort.cells), [], []
    for image, mask in zip(images[:sample_count], masks, strict=False):
        segment = read_segment(image)
        groomed = groom_mask(segment.organ, segment.grid)
        target = groomed.boundary.subsample(2500).points.astype(float)
        start = (groomed.size / mean.size) ** (1 / 3) * mean.points + target.mean(axis=0)
        settings = {"alpha": 100, "beta": 0.3, "low_rank": 500, "max_iterations": 150, "tolerance": 1e-7}
        register = partial(
            rustcpd.register_deformable, target, start, normalize=True, low_rank_method="pivoted_cholesky", **settings
        )
        registration, cpd_seconds = time_call(register)
        times.append(cpd_seconds)
        dice_scores.append(compute_surface_dice(mean.with_points(registration.points), mask))
    library_dice = np.mean([compute_surface_dice(cohort.surface(case), masks[case]) for case in range(sample_count)])
    print(f"ShapePrior, grooming and template included: {seconds / count:.3f} s a liver, Dice {library_dice:.4f}")
    print(f"rustcpd, given our template and outlines: {np.mean(times):.2f} s a liver, Dice {np.mean(dice_scores):.4f}")
    print(f"{np.mean(times) * count / seconds:.1f} times faster")


if __name__ == "__main__":
    run_parts(
        {
            "fit": measure_template_fit,
            "generalisation": measure_generalisation,
            "warps": measure_known_warps,
            "rival": compare_with_cpd,
        }
    )
