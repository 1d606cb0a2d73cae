"""Wall time and memory of building, refining and completing. Run it on an idle machine.

python -m Benchmarks.speed [build] [complete] [ct] [command]       (complete and ct need slicer-core)
"""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from itertools import islice
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import SimpleITK as sitk

import ShapePriorLib as sp
from ShapePriorLib.geometry.grid import Region
from ShapePriorLib.synthetic import keep_slices
from Training import data

from .measures import measure_best_time, measure_command, run_parts, time_call, upsample_image
from .yardstick.cases import Case, convert_to_image, convert_to_mask, read_cases
from .yardstick.faulty_masks import paint_seeds
from .yardstick.inputs import load_input
from .yardstick.slicer_filters import convert_to_vtk, create_slicer_filter, grow_from_seeds

PADDING = (50, 50, 20), (50, 50, 20)  # Voxels that restore a cropped scan to the usual field of view.
COMMAND_INPUTS = (
    ("segment", "ct"),
    ("refine", "draft"),
    ("refine", "draft", "ct"),
    ("complete", "paint"),
    ("complete", "paint", "ct"),
)
COPY_SCRIPT = """
import sys, SimpleITK as sitk
image, *_ = map(sitk.ReadImage, sys.argv[2:])
sitk.WriteImage(image if image.GetPixelID() == sitk.sitkUInt8 else sitk.Image(image.GetSize(), 1), sys.argv[1])
"""


def measure_fit_time(method: Callable[..., sp.Result], *arguments: object, **options: object) -> float:
    """Return the best time in seconds to call `method` and compute its mask."""
    return measure_best_time(lambda: method(*arguments, **options).mask)


def measure_python_time(*arguments: str) -> float:
    """Return the best time in seconds to run a new Python process with `arguments`."""
    return measure_best_time(lambda: subprocess.run([sys.executable, *arguments], capture_output=True, check=True))


def prepare_slice_interpolation(mask: sitk.Image) -> Callable[[], object]:
    """Return a function that runs Slicer's filter on the painted extent of `mask`, as the effect does."""
    image = convert_to_vtk(Region.from_mask(sitk.GetArrayViewFromImage(mask)).voxels)

    create_slicer_filter("vtkITKMorphologicalContourInterpolator")  # Imports slicer outside the timed call.

    def run_filter() -> None:
        interpolator = create_slicer_filter("vtkITKMorphologicalContourInterpolator")
        interpolator.SetInputData(image)
        interpolator.Update()

    return run_filter


def measure_build() -> None:
    files = data.list_label_files("liver")[::2][:40]
    with TemporaryDirectory() as directory:
        cost = measure_command("build", *files, "--label", "1,2", "-o", f"{directory}/m")
    print(f"shapeprior build, 40 full-size livers: {cost}")
    print(f"Only reading them: {time_call(lambda: [sitk.ReadImage(file).GetSize() for file in files])[1]:.2f} s")


def read_padded_case() -> list[sitk.Image]:
    """Return a real CT with the usual field of view, its expert's liver, and the result of Grow from seeds."""
    case = next(islice(read_cases(data.DATA_DIRECTORY / "abdomen-ct", 6, []), 1, None))  # An untuned patient.
    assert case.scan
    masks = (convert_to_image(load_input(kind, case, 0), case.label_map) for kind in ("expert", "seeds"))
    scan = sitk.ConstantPad(sitk.Cast(case.scan, sitk.sitkInt16), *PADDING, -125)
    return [scan, *(sitk.ConstantPad(mask, *PADDING) for mask in masks)]


def read_full_size_case() -> list[sitk.Image]:
    """Return the images of `read_padded_case` with 512 x 512 x 300 voxels."""
    scan, *masks = read_padded_case()
    return [upsample_image(scan, is_scan=True), *map(upsample_image, masks)]


def measure_completion() -> None:
    """Time `complete` against Fill between slices, and its preview after one more slice."""
    model, (scan, truth, _) = sp.load(), read_full_size_case()
    painted = keep_slices(truth, 6)
    rival = measure_best_time(prepare_slice_interpolation(painted))
    print(f"Slicer's Fill between slices: {rival:.2f} s")
    for name, image in ("shape only", None), ("with the scan", scan):
        first = measure_fit_time(model.complete, painted, image)
        start = model.complete(painted, image).start
        later = measure_fit_time(model.complete, keep_slices(truth, 1) | painted, image, start=start)
        print(f"complete, {name}: {first:.2f} s, {rival / first:.1f} times as fast; one more slice {later:.2f} s")


def measure_ct_previews() -> None:
    """Time a click's preview in each pipeline, and `segment` against Grow from seeds."""
    model, (scan, truth, draft) = sp.load(), read_full_size_case()
    painted = keep_slices(truth, 6)
    calls: dict[str, Callable[..., Any]] = {
        "segment": partial(model.segment, scan),
        "refine, with the scan": partial(model.refine, draft, scan),
        "refine, shape only": partial(model.refine, draft),
        "complete, with the scan": partial(model.complete, painted, scan),
        "complete, shape only": partial(model.complete, painted),
    }
    for name, call in calls.items():
        first = call()
        click = first.surface.points[100] + 6 * first.surface.normals[100]
        later = measure_fit_time(call, inside=[click], start=first.start)
        print(f"{name}: {measure_fit_time(call):.2f} s; after a click {later:.2f} s")
    seeds = paint_seeds(Case("", truth, scan, convert_to_mask(truth), []), np.random.default_rng(0))
    box = Region.from_mask(seeds).box  # The effect works within the seeds' extent.
    create_slicer_filter("vtkImageGrowCutSegment")  # Imports slicer outside the timed call.
    _, seconds = time_call(partial(grow_from_seeds, sitk.GetArrayViewFromImage(scan)[box], seeds[box]))
    print(f"Slicer's Grow from seeds: {seconds:.2f} s")


def measure_command_overhead() -> None:
    """Compare each command with its method in memory plus a script that only reads and writes the files."""
    model, (scan, truth, draft) = sp.load(), read_full_size_case()
    images = {"ct": scan, "draft": draft, "paint": keep_slices(truth, 6)}
    with TemporaryDirectory() as directory:
        paths = {name: f"{directory}/{name}.nii.gz" for name in (*images, "copy")}
        for name, image in images.items():
            sitk.WriteImage(image, paths[name])
        for command, *names in COMMAND_INPUTS:
            first, *others = files = [paths[name] for name in names]
            arguments = command, first, *(f"--image={file}" for file in others), "-o", f"{directory}/{command}.nii.gz"
            total = measure_python_time("-m", "ShapePriorLib", *arguments)
            fit = measure_fit_time(getattr(model, command), *(images[name] for name in names))
            copying = measure_python_time("-c", COPY_SCRIPT, paths["copy"], *files)
            print(
                f"{command} {' '.join(names)}: the command {total:.2f} s; Python {fit:.2f} s; "
                f"only reading and writing {copying:.2f} s; overhead {total - fit - copying:.2f} s",
                flush=True,
            )


if __name__ == "__main__":
    run_parts(
        {
            "build": measure_build,
            "complete": measure_completion,
            "ct": measure_ct_previews,
            "command": measure_command_overhead,
        }
    )
