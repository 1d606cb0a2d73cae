"""An end-to-end test that runs inside Slicer, with or without a main window. It clears the scene."""

import tempfile
import time
import unittest
from pathlib import Path

import numpy as np
import qt
import slicer

import ShapePrior
from ShapePriorPanel.bench import shared_bench


class ShapePriorSelfTest(unittest.TestCase):
    def setUp(self) -> None:
        slicer.mrmlScene.Clear()
        self.logic = ShapePrior.ShapePriorLogic()

    def test_build_colour_refine_undo_save_and_reopen(self) -> None:
        model = self.logic.build(self.logic.load_sample_cohort(8), points=300)
        edges = self.logic.show_model("edge_q")
        self.assertEqual(edges.GetPolyData().GetNumberOfCells(), len(model.edges))

        scan, damaged_node = self.logic.load_sample_patient()[:2]
        initial_count = count_segment_voxels(damaged_node)
        edit = self.logic.refine(damaged_node, "liver", scan, sensitivity=0.9)  # Eight cases give low confidence.
        self.assertTrue(edit.proposal.changed)
        added_count, removed_count = (edit.proposal.merge_regions(kind).voxel_count for kind in ("add", "remove"))
        self.assertEqual(count_segment_voxels(damaged_node), initial_count + added_count - removed_count)
        self.logic.undo()
        self.assertEqual(count_segment_voxels(damaged_node), initial_count)

        with tempfile.TemporaryDirectory() as directory:
            bundle = Path(directory, "scene.mrb").as_posix()
            self.assertTrue(slicer.mrmlScene.WriteToMRB(bundle))
            slicer.mrmlScene.Clear()
            self.assertTrue(slicer.mrmlScene.ReadFromMRB(bundle, True))
        np.testing.assert_array_equal(self.logic.model.point_q, model.point_q)

    def test_panel_refines_in_worker_process(self) -> None:
        self.window = qt.QWidget()
        qt.QVBoxLayout(self.window)
        panel = ShapePrior.ShapePriorWidget(self.window)
        panel.setup()
        self.addCleanup(panel.cleanup)
        panel.enter()
        self.click_button("Try a sample")
        self.click_button("Refine")
        damaged_node = slicer.util.getNode("Liver with faults")
        initial_count = count_segment_voxels(damaged_node)
        self.click_button("Apply")
        self.assertNotEqual(count_segment_voxels(damaged_node), initial_count)
        self.click_button("Undo")
        self.assertEqual(count_segment_voxels(damaged_node), initial_count)

    def click_button(self, text: str) -> None:
        """Click the button labelled `text`, and wait for the job that it starts."""
        button = next(
            widget
            for widget in find_descendants(self.window)
            if isinstance(widget, qt.QPushButton) and widget.text == text
        )
        self.assertTrue(button.enabled, button.toolTip)
        button.click()
        deadline = time.monotonic() + 120
        while shared_bench().is_busy:
            self.assertLess(time.monotonic(), deadline, f"{text} did not finish")
            qt.QApplication.processEvents()
            time.sleep(0.005)


def find_descendants(widget: qt.QObject) -> list[qt.QObject]:
    return [descendant for child in widget.children() for descendant in (child, *find_descendants(child))]


def count_segment_voxels(segmentation: slicer.vtkMRMLSegmentationNode) -> int:
    segment_id = segmentation.GetSegmentation().GetNthSegmentID(0)
    return np.count_nonzero(slicer.util.arrayFromSegmentBinaryLabelmap(segmentation, segment_id))
