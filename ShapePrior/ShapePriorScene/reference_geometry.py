"""The voxel grid on which a segmentation is edited, and conversion of label maps to and from it."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np
import slicer
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import VTK_UNSIGNED_CHAR
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkCommonMath import vtkMatrix4x4

from ShapePriorLib.arrays import Array, Box
from ShapePriorLib.errors import ShapePriorError
from ShapePriorLib.geometry.grid import EMPTY_REGION, Grid, Region
from ShapePriorLib.pipelines.extension import CROP_MARGIN
from ShapePriorLib.worker.snapshot import LabelBlock

from .coordinates import NodeSpace, matrix_to_array
from .i18n import _

LABELMAP = slicer.vtkSegmentationConverter.GetBinaryLabelmapRepresentationName()
REFERENCE_GEOMETRY_PARAMETER = slicer.vtkSegmentationConverter.GetReferenceImageGeometryParameterName()
Resample = slicer.vtkOrientedImageDataResample


def get_voxels(image: vtkImageData) -> Array:
    """Return a view of the scalars of `image` as (z, y, x), or (z, y, x, channel) for a colour image."""
    scalars = vtk_to_numpy(image.GetPointData().GetScalars())
    return scalars.reshape(*image.GetDimensions()[::-1], *scalars.shape[1:])


def has_voxels(labelmap: slicer.vtkOrientedImageData | None) -> bool:
    """Return whether `labelmap` exists, and has scalars on a non-empty extent."""
    return bool(labelmap and not labelmap.IsEmpty() and labelmap.GetPointData().GetScalars())


def get_ijk_to_ras(image: slicer.vtkOrientedImageData) -> Array:
    """Return the (4, 4) matrix from the voxel indices of `image` to RAS millimetres."""
    matrix = vtkMatrix4x4()
    image.GetImageToWorldMatrix(matrix)
    return matrix_to_array(matrix)


@dataclass(frozen=True, eq=False)
class ReferenceGeometry:
    """`image` defines the geometry and has no voxels. Index 0 of `grid` is the start of its extent.

    If the segmentation's own geometry is cropped to the segment, `grid` is larger, and `stored_box` is the former.
    """

    image: slicer.vtkOrientedImageData
    space: NodeSpace
    stored_box: Box | None = None

    @classmethod
    def from_segmentation(
        cls, node: slicer.vtkMRMLSegmentationNode, segment_id: str | None = None
    ) -> ReferenceGeometry:
        """Return the geometry that the Segment Editor would use for `node`.

        With `segment_id`, it adopts that segment's voxel size and orientation, so that no edit resamples the segment.
        """
        segmentation, geometry = node.GetSegmentation(), slicer.vtkOrientedImageData()
        if segmentation.GetSourceRepresentationName() != LABELMAP:
            message = _("{name} is stored as surfaces. Open it in the Segment Editor to turn it into a label map.")
            raise ShapePriorError(message.format(name=node.GetName()))
        serialised = slicer.vtkSlicerSegmentEditorLogic.GetReferenceImageGeometryStringFromSegmentation(segmentation)
        if serialised:
            slicer.vtkSegmentationConverter.DeserializeImageGeometry(serialised, geometry, False)
        if not segmentation.GetConversionParameter(REFERENCE_GEOMETRY_PARAMETER):
            # Slicer crops this grid to the segments. Pad it, or they would appear truncated by the field of view.
            _pad_geometry(geometry)
        segment, stored_box = segmentation.GetSegment(segment_id) if segment_id else None, None
        if segment and has_voxels(labelmap := segment.GetRepresentation(LABELMAP)):
            if not Resample.DoGeometriesMatch(labelmap, geometry):
                _align_to_labelmap(labelmap, geometry)
            elif _is_cropped_to_label(geometry, labelmap, segment.GetLabelValue()):
                stored_box = _pad_geometry(geometry)
        return cls(geometry, NodeSpace.from_node(node), stored_box)

    @property
    def grid(self) -> Grid:
        return self.space.create_grid(get_ijk_to_ras(self.image), self.image.GetExtent())

    def extend_stored_geometry(self, node: slicer.vtkMRMLSegmentationNode, regions: list[Region]) -> None:
        """Extend the geometry of `node` to hold `regions`. The Segment Editor and exports would crop the rest."""
        if self.stored_box:
            axes = zip(self.stored_box, *(region.box for region in regions if region.voxels.size), strict=True)
            box = tuple(slice(min(s.start for s in sides), max(s.stop for s in sides)) for sides in axes)
            if box != self.stored_box:
                serialised = slicer.vtkSegmentationConverter.SerializeImageGeometry(self.create_empty_image(box))
                node.GetSegmentation().SetConversionParameter(REFERENCE_GEOMETRY_PARAMETER, serialised)

    def create_empty_image(self, box: Box) -> slicer.vtkOrientedImageData:
        """Return an image without scalars that covers `box`, given as (z, y, x) slices of `grid`."""
        image = slicer.vtkOrientedImageData()
        image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(get_ijk_to_ras(self.image)))
        starts = self.image.GetExtent()[::2]
        image.SetExtent(*(n + end for n, s in zip(starts, box[::-1], strict=True) for end in (s.start, s.stop - 1)))
        return image

    def create_labelmap(self, region: Region) -> slicer.vtkOrientedImageData:
        """Return `region` of `grid` as a binary label map."""
        image = self.create_empty_image(region.box)
        image.AllocateScalars(VTK_UNSIGNED_CHAR, 1)
        if region.voxels.size:
            get_voxels(image)[...] = region.voxels
        return image

    def resample_image(self, image: slicer.vtkOrientedImageData) -> slicer.vtkOrientedImageData:
        """Return `image` on this geometry, with nearest-neighbour resampling if the geometries differ."""
        if Resample.DoGeometriesMatch(image, self.image):
            return image
        resampled = slicer.vtkOrientedImageData()
        Resample.ResampleOrientedImageToReferenceOrientedImage(image, self.image, resampled)
        return resampled

    def read_labels(self, labelmap: slicer.vtkOrientedImageData) -> LabelBlock:
        """Return the voxels of `labelmap` on this geometry. Several segments may share one label map."""
        if not has_voxels(labelmap):
            return LabelBlock(EMPTY_REGION.box, EMPTY_REGION.voxels)
        labelmap = self.resample_image(labelmap)
        voxels = get_voxels(labelmap)
        starts = np.subtract(labelmap.GetExtent()[::2], self.image.GetExtent()[::2])[::-1].tolist()
        return LabelBlock(tuple(slice(n, n + size) for n, size in zip(starts, voxels.shape, strict=True)), voxels)


def _pad_geometry(geometry: slicer.vtkOrientedImageData) -> Box:
    """Extend `geometry` by half its size at each face, in place. Return its old extent as a box of the new grid."""
    extent = np.reshape(geometry.GetExtent(), (3, 2))
    padded = extent + np.diff(extent) * [-1, 1] // 2
    geometry.SetExtent(*padded.ravel().tolist())
    return tuple(slice(first, last + 1) for first, last in (extent - padded[:, :1])[::-1].tolist())


def _is_cropped_to_label(
    geometry: slicer.vtkOrientedImageData, labelmap: slicer.vtkOrientedImageData, value: int
) -> bool:
    """Return whether the `value` of a 3D `labelmap` comes within `CROP_MARGIN` of every face of `geometry`."""
    gaps = np.subtract(labelmap.GetExtent(), geometry.GetExtent()).reshape(3, 2)[::-1] * [1, -1]
    voxels, depths = get_voxels(labelmap), (CROP_MARGIN + 1 - gaps).clip(0)
    return 1 not in voxels.shape and all(
        (np.moveaxis(voxels, axis, 0)[::step][:depth] == value).any()
        for axis in range(3)
        for step, depth in zip((1, -1), depths[axis], strict=True)
    )


def _align_to_labelmap(labelmap: slicer.vtkOrientedImageData, geometry: slicer.vtkOrientedImageData) -> None:
    """Give `geometry` the voxel grid of `labelmap`, in place, with an extent that covers both."""
    corners = np.array(list(product(*np.reshape(geometry.GetExtent(), (3, 2)) + np.array([-0.49, 0.49]), [1])))
    corner_indices = np.linalg.solve(get_ijk_to_ras(labelmap), get_ijk_to_ras(geometry) @ corners.T)[:3].round()
    extent = np.hstack([corner_indices, np.reshape(labelmap.GetExtent(), (3, 2))]).astype(int)
    geometry.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(get_ijk_to_ras(labelmap)))
    geometry.SetExtent(*np.c_[extent.min(axis=1), extent.max(axis=1)].ravel().tolist())
