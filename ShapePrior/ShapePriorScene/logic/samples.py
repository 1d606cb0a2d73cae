"""Synthetic sample data. It is generated from the bundled model, so nothing is downloaded."""

import slicer

from ShapePriorLib.geometry.grid import Region
from ShapePriorLib.worker.calls import Call, Job
from ShapePriorLib.worker.tasks import sample_livers, sample_patient

from ..coordinates import swap_lps_ras
from ..i18n import _
from ..importing import add_scan, add_segmentation, add_volume
from ..settings import select_segmentation
from ..views import fit_cameras_to, jump_slices_to, show_scan
from .action import action

SOFT_TISSUE_WINDOW_HU = -150, 250


class SampleActions:
    @action
    def load_sample_patient(self, seed: int = 3) -> Job[tuple[slicer.vtkMRMLNode, ...]]:
        """Add a patient generated from `seed`, and return its three nodes.

        They are a CT, a liver segmentation with a leak and a missing part, and a segmentation with five painted slices.
        """
        ct, damaged, slices = yield Call(sample_patient, seed)
        scan = add_scan(_("Synthetic CT"), ct, SOFT_TISSUE_WINDOW_HU)
        damaged_node = add_segmentation(_("Liver with faults"), scan, "liver", Region.from_mask(damaged.voxels))
        sparse_node = add_segmentation(_("Liver in five slices"), scan, "liver", Region.from_mask(slices.voxels))
        sparse_node.SetDisplayVisibility(False)
        show_scan(scan)
        jump_slices_to(damaged_node.GetSegmentCenterRAS(damaged_node.GetSegmentation().GetNthSegmentID(0)))
        fit_cameras_to(swap_lps_ras(Region.from_mask(damaged.voxels).to_volume(damaged.grid).grid.corners))
        select_segmentation(damaged_node)
        return scan, damaged_node, sparse_node

    @action
    def load_sample_cohort(self, count: int = 12) -> Job[list[slicer.vtkMRMLLabelMapVolumeNode]]:
        """Add `count` label volumes of synthetic livers, and return their nodes."""
        livers = yield Call(sample_livers, count)
        names = (_("Synthetic liver {number}").format(number=number + 1) for number in range(count))
        return [add_volume(name, liver, "vtkMRMLLabelMapVolumeNode") for name, liver in zip(names, livers, strict=True)]
