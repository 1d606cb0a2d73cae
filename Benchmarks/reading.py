"""The time to read, edit and save a 512 x 512 x 900 label map, compared with plain SimpleITK.

python -m Benchmarks.reading
"""

import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK as sitk

import ShapePriorLib as sp
from ShapePriorLib.geometry.grid import Grid, Region, Volume
from ShapePriorLib.geometry.rasterising import rasterise_surface
from ShapePriorLib.io.cases.labels import read_segment

GRID = Grid((900, 512, 512), np.array([-130.0, -180.0, -400.0]), 0.7 * np.eye(3)[::-1])


def compare_times(function: Callable[[], object], baseline: Callable[[], object]) -> str:
    """Describe the minimum CPU time of `function` and of `baseline` over five repetitions."""
    seconds = np.zeros((5, 2))
    for repetition, column in np.ndindex(seconds.shape):
        start = time.process_time()
        (function, baseline)[column]()
        seconds[repetition, column] = time.process_time() - start
    library_seconds, baseline_seconds = seconds.min(axis=0)
    return (
        f"{library_seconds:.2f} s, SimpleITK {baseline_seconds:.2f} s, ratio {library_seconds / baseline_seconds:.2f}"
    )


def measure_format(image: sitk.Image, path: Path) -> None:
    sitk.WriteImage(image, path, True)
    segment, output = read_segment(path), path.with_name(f"out-{path.name}")
    patch = Region(tuple(slice(side.start, side.start + 80) for side in segment.organ.box), np.ones((80,) * 3, bool))
    print(path.name)
    print("  read", compare_times(lambda: read_segment(path), lambda: sitk.ReadImage(path)))
    print("  edit", compare_times(lambda: segment.apply_edits([patch], []), lambda: sitk.Image(image).MakeUnique()))
    print(
        "  save", compare_times(lambda: segment.save_image(image, output), lambda: sitk.WriteImage(image, output, True))
    )


def main() -> None:
    image = Volume(rasterise_surface(sp.load("liver").sample("pca"), GRID), GRID).to_image()
    with TemporaryDirectory() as directory:
        for name in "liver.nii.gz", "liver.nrrd":
            measure_format(image, Path(directory, name))


if __name__ == "__main__":
    main()
