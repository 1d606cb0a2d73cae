"""Generate the manual's screenshots by running the tutorial on slicer-core and PySide6.

PYTHONPATH=ShapePrior python Testing/screenshots.py [OUTPUT_DIRECTORY]
"""

import sys
from pathlib import Path

import slicer
from fakes import application
from fakes.views import SliceView, ThreeDView
from PIL import Image

application.install_fakes()

from fakes.gui_driver import open_effect, open_panel  # noqa: E402

from ShapePriorPanel.bench import shared_bench  # noqa: E402
from ShapePriorScene.coordinates import swap_lps_ras  # noqa: E402
from ShapePriorScene.nodes import find_node  # noqa: E402

OUTPUT_DIRECTORY = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1] / "docs/images"
VIEW_SIZE = 520, 420
context, view_3d = shared_bench(), ThreeDView(VIEW_SIZE)
coronal, axial = SliceView("Green", "Coronal", VIEW_SIZE), SliceView("Red", "Axial", VIEW_SIZE)
view_3d.node.SetBoxVisible(False)
view_3d.node.SetAxisLabelsVisible(False)


def save_screenshot(name, *images):
    """Save `images` side by side as slicer-`name`.png."""
    montage = Image.new("RGB", (sum(p.width + 8 for p in images) - 8, max(p.height for p in images)), "white")
    for index, image in enumerate(images):
        montage.paste(image, (sum(p.width + 8 for p in images[:index]), 0))
    montage = montage.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=1, dither=Image.Dither.NONE)
    montage.save(OUTPUT_DIRECTORY / f"slicer-{name}.png", optimize=True)


def grab_window(driver):
    driver.wait_until()
    image = driver.window.grab().toImage()
    return Image.frombuffer("RGB", (image.width(), image.height()), bytes(image.constBits()), "raw", "BGRX")


def capture_refinement(panel):
    panel.click_button("Try a sample")
    panel.click_button("Refine")
    panel.click_row("Correction", "Add")
    addition = axial.render_image()
    panel.click_row("Correction", "Remove")
    save_screenshot("refine-panel", grab_window(panel))
    save_screenshot("refine-views", addition, coronal.render_image(), view_3d.render_image())
    panel.click_button("Apply")


def capture_completion():
    damaged_node, sparse_node = slicer.util.getNode("Liver with faults"), slicer.util.getNode("Liver in five slices")
    damaged_node.SetDisplayVisibility(False)
    sparse_node.SetDisplayVisibility(True)
    segment_id = sparse_node.GetSegmentation().GetNthSegmentID(0)
    with open_effect(sparse_node, segment_id, slicer.util.getNode("Synthetic CT")) as effect:
        effect.click_button("Complete")
        coronal.node.JumpSliceByOffsetting(0, 0, 0)
        save_screenshot("complete", grab_window(effect), coronal.render_image())
    sparse_node.SetDisplayVisibility(False)


def capture_maps(panel):
    panel.expand_sections("3. Explore")
    panel.click_button("Show mean")
    images = []
    for colouring in "Edge q*", "Point q*":
        panel.select_option("Colour by:", colouring)
        images.insert(0, view_3d.render_image())
    panel.click_button("Only where significant")
    images.append(view_3d.render_image())
    panel.click_button("Only where significant")
    save_screenshot("maps", *images)
    panel.click_button("Hide")


def capture_build(panel):
    application.sample_downloaders["Synthetic livers"](None)
    for name in "Liver with faults", "Liver in five slices", "Synthetic CT":
        slicer.mrmlScene.RemoveNode(slicer.util.getNode(name))
    panel.expand_sections("1. Cases", "2. Build")
    panel.click_button("Add scene")
    panel.click_button("Build model")
    save_screenshot("build", grab_window(panel))
    panel.expand_sections("3. Explore")
    panel.select_option("Colour by:", "Point q*")
    panel.click_button("Pick a point")
    model = context.logic.model
    anterior_points = model.mean[:, 1].argsort()[: len(model.mean) // 4]
    position = model.mean[anterior_points[model.point_q[anterior_points].argmax()]]
    find_node("probe").AddControlPoint(*swap_lps_ras(position))
    save_screenshot("pick", grab_window(panel), view_3d.render_image())


def capture_check(panel):
    panel.click_button("Hide")
    panel.select_option("Model:", "Liver")
    panel.open_tab("Fix or finish")
    panel.click_button("Try a sample")
    panel.open_tab("Check a directory")
    panel.select_option("Masks:", "The scene's masks")
    panel.click_button("Check cases")
    panel.click_row("Case", "Liver with faults")
    save_screenshot("check", grab_window(panel), view_3d.render_image())


with open_panel() as driver:
    capture_refinement(driver)
    capture_completion()
    capture_maps(driver)
    capture_build(driver)
    capture_check(driver)
context.close()
