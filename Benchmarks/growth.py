"""The command's time and peak memory at the usual size of input, and at ten times that. Run it on an idle machine.

python -m Benchmarks.growth [voxels] [points] [cases]
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import SimpleITK as sitk

import ShapePriorLib as sp
from ShapePriorLib.io.images.files import write_image
from ShapePriorLib.synthetic import add_leak, generate_mask, keep_slices

from .measures import measure_command, run_parts, upsample_image
from .speed import read_padded_case

BODY_LENGTH_MM = 1800


def measure_voxel_growth() -> None:
    """Compare an abdominal CT of 300 slices with a whole-body CT of 3,000, which repeats its outermost slices."""
    images = read_padded_case()
    extra_count = round(BODY_LENGTH_MM / images[0].GetSpacing()[2]) - images[0].GetDepth()
    for slice_count, padding in (300, (0, 0, 0)), (3000, (0, 0, extra_count // 2)):
        scan, truth, draft = (sitk.ZeroFluxNeumannPad(image, padding, padding) for image in images)
        with TemporaryDirectory() as directory:
            scan_path, draft_path, paint_path = (Path(directory, f"{name}.nii") for name in ("ct", "draft", "paint"))
            sitk.WriteImage(upsample_image(scan, slice_count, is_scan=True), scan_path)
            sitk.WriteImage(upsample_image(draft, slice_count), draft_path)
            sitk.WriteImage(keep_slices(upsample_image(truth, slice_count), 6), paint_path)
            for command, *inputs in (
                ("segment", scan_path),
                ("refine", draft_path, "--image", scan_path),
                ("complete", paint_path, "--image", scan_path),
            ):
                cost = measure_command(command, *inputs, "-o", Path(directory, f"{command}.nii.gz"))
                print(f"{command}, {slice_count} slices: {cost}", flush=True)


def measure_point_growth() -> None:
    with TemporaryDirectory() as directory:
        *files, leaking = write_livers(directory, 21)
        mask, painted = sitk.ReadImage(leaking), Path(directory, "painted.nii.gz")
        sitk.WriteImage(add_leak(mask), leaking)
        sitk.WriteImage(keep_slices(mask, 6), painted)
        for count in 1300, 13_000:
            model = Path(directory, f"{count}.shapeprior")
            print(f"build, {count} points: {measure_command('build', *files, '--points', count, '-o', model)}")
            for command, file in ("refine", leaking), ("complete", painted):
                cost = measure_command(command, file, "--model", model, "-o", f"{model}-{command}.nii.gz")
                print(f"{command}, {count} points: {cost}", flush=True)


def measure_case_growth() -> None:
    with TemporaryDirectory() as directory:
        files = write_livers(directory, 1000)
        for command in "build", "refine":
            for count in 100, 1000:
                cost = measure_command(command, *files[:count], "-o", Path(directory, f"{command}-{count}"))
                print(f"{command}, {count} cases: {cost}", flush=True)


def write_livers(directory: str, count: int) -> list[Path]:
    """Write `count` synthetic livers to `directory`, and return their paths."""
    model, files = sp.load(), [Path(directory, f"{seed}.nii.gz") for seed in range(count)]
    for seed, file in enumerate(files):
        write_image(generate_mask(model, seed), file)
    return files


if __name__ == "__main__":
    run_parts({"voxels": measure_voxel_growth, "points": measure_point_growth, "cases": measure_case_growth})
