"""The demo: builds a model from synthetic livers, then refines and completes a held-out one."""

from pathlib import Path

from ..building.pipeline import build
from ..geometry.grid import compute_dice
from ..io.images.files import write_image
from ..io.images.voxels import get_array_view
from ..io.outputs import check_outputs, find_stale_outputs, remove_outputs
from ..model.loading import load_model
from ..reporting.layout import save_figure
from ..reporting.q_maps import plot_q_maps
from ..reporting.summaries import Description
from ..synthetic import add_gap, add_leak, generate_mask, generate_scan, keep_slices
from .console import Console

_HELD_OUT_SEED = 10_000  # Greater than every training seed.
_PAINTED_SLICE_COUNT = 5
_IMAGE_NAMES = ("scan", "truth", "damaged", "refined", "painted", "completed")


def run_demo(output_directory: Path, case_count: int, console: Console) -> Description:
    """Run the demo with `case_count` training livers, writing to `output_directory` and reporting to `console`.

    Return the result as text, and as a dictionary of Dice scores and paths.
    """
    model_file, figure_file = output_directory / "synthetic.shapeprior", output_directory / "q.png"
    files = [output_directory / "labels" / f"synthetic_{n:03}.nii.gz" for n in range(case_count)]
    image_files = [output_directory / f"{name}.nii.gz" for name in _IMAGE_NAMES]
    stale_files = find_stale_outputs("demo", files)
    check_outputs([model_file, figure_file, *files, *image_files, *stale_files])
    remove_outputs(stale_files)
    console.print_note(f"Drawing {case_count} synthetic livers from the bundled model. None of them is a real patient.")
    bundled = load_model("liver")
    for seed, file in enumerate(files):
        console.report_progress("Drawing livers", seed, case_count)
        write_image(generate_mask(bundled, seed), file)

    console.print_note("Building a model from them.")
    model = build(files, progress=console.report_progress)
    model.save(model_file)
    save_figure(plot_q_maps(model), figure_file)

    console.print_note("Damaging a liver that the model has not seen, and repairing it.")
    truth = generate_mask(bundled, _HELD_OUT_SEED)
    scan, damaged, painted = generate_scan(truth), add_gap(add_leak(truth)), keep_slices(truth, _PAINTED_SLICE_COUNT)
    refined = model.refine(damaged, scan, progress=console.report_progress).mask
    completed = model.complete(painted, scan, progress=console.report_progress).mask
    for image, file in zip((scan, truth, damaged, refined, painted, completed), image_files, strict=True):
        write_image(image, file)

    outputs = {"dice_before": damaged, "dice_after": refined, "dice_painted": painted, "dice_completed": completed}
    scores = {key: compute_dice(get_array_view(image), get_array_view(truth)) for key, image in outputs.items()}
    before, after, _, completed_dice = scores.values()
    text = (
        f"Refining a synthetic liver with a leak and a gap: Dice {before:.3f} before, {after:.3f} after\n"
        f"Completing it from {_PAINTED_SLICE_COUNT} painted slices: Dice {completed_dice:.3f}\n"
        f"The model is {model_file}, and its q* maps are in {figure_file}.\n"
        f"Open the .nii.gz files in {output_directory} in 3D Slicer to compare them."
    )
    return text, {**scores, "model": model_file, "picture": figure_file}
