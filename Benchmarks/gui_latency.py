"""The response time of the effect and the panel, and how long they block the window, on a full-size synthetic CT.

A pause is the GUI thread's CPU time in one iteration of the event loop, so other processes do not affect it.

PYTHONPATH=ShapePrior:Testing python -m Benchmarks.gui_latency
"""

import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK as sitk
from fakes import application

application.install_fakes()

import qt  # noqa: E402
import slicer  # noqa: E402
from fakes.gui_driver import GuiDriver, open_effect, open_panel  # noqa: E402
from scene_helpers import find_voxel, get_patient, load_segmentation, load_volume, to_image, to_world_ras  # noqa: E402

from ShapePriorPanel.bench import shared_bench  # noqa: E402
from ShapePriorScene.settings import write_setting  # noqa: E402

from .measures import upsample_image  # noqa: E402


def measure_latency(name: str, action: Callable[[], None]) -> None:
    """Print the duration of `action`, and the most CPU time between two ticks of a 1 ms timer meanwhile."""
    start, ticks, timer = time.perf_counter(), [time.thread_time()], qt.QTimer()
    timer.connect("timeout()", lambda: ticks.append(time.thread_time()))
    timer.start(1)
    action()
    timer.stop()
    pause = max(later - earlier for earlier, later in pairwise([*ticks, time.thread_time()]))
    failure = f" ({shared_bench().session.message})" if shared_bench().session.failed else ""
    print(f"| {name}{failure} | {time.perf_counter() - start:.2f} s | {pause:.2f} s |", flush=True)


def measure_click(name: str, driver: GuiDriver) -> None:
    """Mark a point of the synthetic leak as inside, and measure the wait for the preview."""
    view, position = (
        slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSliceNode"),
        to_world_ras(find_voxel(get_patient().leak)),
    )
    measure_latency(name, lambda: driver.editor.click_in_view(view, position) and driver.wait_until())


def measure_effect(scan: sitk.Image, damaged: np.ndarray, truth: np.ndarray, *, use_scan: bool) -> None:
    """Measure refining, completing and segmenting. Each has a new volume node, which its first preview sends."""
    slice_indices, suffix = np.arange(len(truth))[:, None, None], "" if use_scan else ", shape alone"
    write_setting("use_scan", use_scan)
    write_setting("accept", "likely")
    neighbour = ~damaged & ~truth & (slice_indices % 100 < 10)
    with open_effect(
        load_segmentation({"liver": damaged, "fat": neighbour}, scan), "liver", load_volume(scan)
    ) as driver:
        measure_latency("Refine, first time" + suffix, partial(driver.click_button, "Refine"))
        measure_click("Refine, a click" + suffix, driver)
        measure_latency("Apply" + suffix, partial(driver.click_button, "Apply"))
    sparse_node = load_segmentation({"liver": truth & (slice_indices % 30 == 0)}, scan)
    with open_effect(sparse_node, "liver", load_volume(scan)) as driver:
        measure_latency("Complete, first time" + suffix, partial(driver.click_button, "Complete"))
        driver.editor.paint_voxels(truth & (slice_indices == 135))
        measure_latency("Complete, after one more slice" + suffix, partial(driver.click_button, "Complete"))
        measure_click("Complete, a click" + suffix, driver)
        measure_latency("Apply" + suffix, partial(driver.click_button, "Apply"))
    if use_scan:
        with open_effect(
            load_segmentation({"liver": np.zeros_like(truth)}, scan), "liver", load_volume(scan)
        ) as driver:
            measure_latency("Segment the scan", partial(driver.click_button, "Segment the scan"))
            measure_click("Segment, a click", driver)
    slicer.mrmlScene.Clear()


def measure_panel(scan: sitk.Image, damaged: np.ndarray) -> None:
    """Measure checking a directory of one case, opening that case, and repairing it."""
    with TemporaryDirectory() as directory, open_panel() as driver:
        driver.open_tab("Check a directory")
        for field, image in ("Masks", to_image(damaged, scan)), ("Scans", scan):
            Path(directory, field).mkdir()
            sitk.WriteImage(image, Path(directory, field, "case.nii"))
            driver.select_option(f"{field}:", "Choose a directory...", str(Path(directory, field)))
        measure_latency("Check a case", partial(driver.click_button, "Check cases"))
        measure_latency("Open it", partial(driver.click_row, "Case", "case"))
        driver.click_button("Fix this case")
        for button in "Refine", "Apply", "Undo":
            measure_latency(f"{button}, in the panel", partial(driver.click_button, button))


def main() -> None:
    case = get_patient()
    scan = upsample_image(case.scan, is_scan=True)
    damaged, truth = (sitk.GetArrayFromImage(upsample_image(to_image(mask))) > 0 for mask in (case.damaged, case.truth))
    print("| Action | Wait | Longest pause of the window |\n|---|---|---|")
    for use_scan in True, False:
        measure_effect(scan, damaged, truth, use_scan=use_scan)
    measure_panel(scan, damaged)
    shared_bench().close()


if __name__ == "__main__":
    main()
