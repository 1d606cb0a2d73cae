"""Creation of nodes from library volumes and from files that the worker has read."""

from itertools import cycle

import numpy as np
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonDataModel import vtkImageData

from ShapePriorLib.arrays import Array
from ShapePriorLib.geometry.grid import Grid, Region, Volume
from ShapePriorLib.worker.case_files import LabelFile

from .coordinates import NodeSpace, swap_lps_ras
from .i18n import _
from .reference_geometry import LABELMAP, REFERENCE_GEOMETRY_PARAMETER, ReferenceGeometry

# Slicer's colours for its first segments.
SEGMENT_COLOURS = (0.5, 0.68, 0.5), (0.95, 0.84, 0.57), (0.69, 0.48, 0.4), (0.44, 0.72, 0.82), (0.85, 0.4, 0.31)


def add_volume(name: str, volume: Volume, node_class: str = "vtkMRMLScalarVolumeNode") -> slicer.vtkMRMLVolumeNode:
    """Add the 3D `volume` to the scene as a node of `node_class` called `name`."""
    return slicer.util.addVolumeFromArray(volume.voxels, _compute_ijk_to_ras(volume.grid), name, node_class)


def add_segmentation(
    name: str, scan: slicer.vtkMRMLVolumeNode, segment_name: str, region: Region
) -> slicer.vtkMRMLSegmentationNode:
    """Add a segmentation on the grid of `scan`, with `region` as its only segment."""
    node, segment = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", name), slicer.vtkSegment()
    node.CreateDefaultDisplayNodes()
    node.SetAndObserveTransformNodeID(scan.GetTransformNodeID())
    node.SetReferenceImageGeometryParameterFromVolumeNode(scan)
    segment.SetName(segment_name)
    segment.SetColor(SEGMENT_COLOURS[0])
    segment.AddRepresentation(LABELMAP, ReferenceGeometry.from_segmentation(node).create_labelmap(region))
    node.GetSegmentation().AddSegment(segment)
    return node


def add_scan(name: str, volume: Volume, window: tuple[float, float]) -> slicer.vtkMRMLScalarVolumeNode:
    """Add a node that shares the voxels of the 3D `volume`, and displays the intensity range `window`."""
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", name)
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetAutoWindowLevel(False)
    node.GetDisplayNode().SetWindowLevelMinMax(*window)
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(_compute_ijk_to_ras(volume.grid)))
    image = vtkImageData()
    image.SetDimensions(volume.grid.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(volume.voxels.ravel()))
    node.SetAndObserveImageData(image)
    return node


def add_label_file(name: str, file: LabelFile) -> slicer.vtkMRMLSegmentationNode:
    """Add `file` as a segmentation called `name`, with its segments' names, colours and terminology."""
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", name)
    node.CreateDefaultDisplayNodes()
    segmentation, image = node.GetSegmentation(), slicer.vtkOrientedImageData()
    image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(_compute_ijk_to_ras(file.grid)))
    image.SetDimensions(file.grid.shape[::-1])
    segmentation.SetConversionParameter(
        REFERENCE_GEOMETRY_PARAMETER, slicer.vtkSegmentationConverter.SerializeImageGeometry(image)
    )
    if parameters := file.header.get("Segmentation_ConversionParameters"):  # The file may be cropped to its segments.
        segmentation.DeserializeConversionParameters(parameters)
    geometry = ReferenceGeometry(image, NodeSpace.from_node(node))
    labelmaps = {layer: geometry.create_empty_image(block.box) for layer, block in file.layers.items()}
    for layer, labelmap in labelmaps.items():
        labelmap.GetPointData().SetScalars(numpy_to_vtk(file.layers[layer].voxels.ravel()))
    for label, default_colour in zip(file.labels, cycle(SEGMENT_COLOURS)):
        segment, colour = slicer.vtkSegment(), file.header.get(label.key + "Color", "").split()
        segment.SetName(label.name or _("Label {value}").format(value=label.value))
        segment.SetColor([*map(float, colour)] or default_colour)
        segment.SetLabelValue(label.value)
        for key, _separator, value in (
            tag.partition(":") for tag in file.header.get(label.key + "Tags", "").split("|")
        ):
            if key:
                segment.SetTag(key, value)
        segment.AddRepresentation(LABELMAP, labelmaps[label.layer])
        segmentation.AddSegment(segment, file.header.get(label.key + "ID", ""))
    return node


def _compute_ijk_to_ras(grid: Grid) -> Array:
    return np.vstack([swap_lps_ras(np.vstack([grid.steps[::-1], grid.origin])).T, [0, 0, 0, 1]])
