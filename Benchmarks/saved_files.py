"""Whether the file format changes the result of refining or completing a real liver.

python -m Benchmarks.saved_files
"""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK as sitk

import ShapePriorLib as sp
from ShapePriorLib.geometry.grid import Grid, compute_dice
from ShapePriorLib.io.cases.labels import Labels, read_segment
from ShapePriorLib.synthetic import add_gap, add_leak, keep_slices
from Testing.saving import ORIENTATIONS, make_format_writers, reorient_image, save_image, save_nifti, shear_image
from Training.data import DATA_DIRECTORY


def correct_saved_file(correct: Callable[..., sp.Result], path: Path, label: Labels | None, grid: Grid) -> np.ndarray:
    """Apply `correct` to `path`, save the result, read it back, and return its organ resampled to `grid`."""
    output = path.with_name("out-" + path.name.replace(".hdr", ".nii"))
    result = correct(path, label=label)
    result.save(output)
    segment = read_segment(output, label if path.name.endswith(".seg.nrrd") else None)
    return segment.organ.to_volume(segment.grid).resample_to(grid).voxels > 0.5


def compare_formats(correct: Callable[..., sp.Result], damaged: sitk.Image) -> None:
    grid = Grid.from_image(damaged)
    groups = {
        "formats, types and names": make_format_writers(damaged),
        "axis orders and flips": {
            str(orientation): lambda directory, orientation=orientation: (
                save_image(reorient_image(damaged, *orientation), directory / "a.nii.gz"),
                None,
            )
            for orientation in ORIENTATIONS
        },
        "shear": {"0.003": lambda directory: (save_nifti(shear_image(damaged, 0.003), directory / "a.nii.gz"), None)},
    }
    expected = sitk.GetArrayFromImage(correct(damaged).mask)
    print(f"{correct.__name__} changes the mask to Dice {compute_dice(expected, sitk.GetArrayFromImage(damaged)):.4f}")
    for group, writers in groups.items():
        scores = {}
        for name, write in writers.items():
            with TemporaryDirectory() as directory:
                path, label = write(Path(directory))
                scores[name] = compute_dice(correct_saved_file(correct, path, label, grid), expected)
        worst = min(scores, key=scores.__getitem__)
        print(f"{group}: {len(scores)} files, worst Dice {scores[worst]:.4f} ({worst})", flush=True)


if __name__ == "__main__":
    model, liver = sp.load("liver"), sitk.ReadImage(min((DATA_DIRECTORY / "abdomen-ct" / "labels").iterdir())) == 6
    compare_formats(model.refine, add_gap(add_leak(liver)))
    compare_formats(model.complete, keep_slices(liver))
