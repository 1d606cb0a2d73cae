"""Reading volume nodes as scans."""

from collections.abc import Hashable

import slicer
from vtkmodules.vtkCommonMath import vtkMatrix4x4

from ShapePriorLib.errors import ShapePriorError
from ShapePriorLib.geometry.grid import Volume

from .coordinates import NodeSpace, get_matrix_between, get_transform_between, matrix_to_array
from .i18n import _
from .reference_geometry import ReferenceGeometry, Resample, get_voxels

SCAN_NODE_CLASSES = "vtkMRMLScalarVolumeNode", "vtkMRMLVectorVolumeNode"


def read_volume(node: slicer.vtkMRMLVolumeNode, geometry: ReferenceGeometry | None = None) -> Volume:
    """Return the voxels of `node` (z, y, x) in the space of `geometry`, by default the node's own.

    The result is a view, unless the image has colour channels or a non-linear transform requires resampling.
    """
    if not node.GetImageData() or not node.GetImageData().GetNumberOfPoints():
        raise ShapePriorError(_("{name} has no image data.").format(name=node.GetName()))
    space = geometry.space if geometry else NodeSpace.from_node(node)
    matrix = get_matrix_between(node.GetParentTransformNode(), space.parent)
    if geometry and matrix is None:
        volume = Volume(get_voxels(_resample_through_warp(geometry, node)), geometry.grid)
    else:
        image = node.GetImageData()
        volume = Volume(
            get_voxels(image), space.create_grid(matrix @ matrix_to_array(_get_ijk_to_ras(node)), image.GetExtent())
        )
    # Slicer loads many greyscale radiographs as RGB.
    return Volume(volume.voxels[..., :3].mean(axis=-1, dtype="f"), volume.grid) if volume.voxels.ndim == 4 else volume


def get_valid_scan(node: slicer.vtkMRMLNode | None) -> slicer.vtkMRMLVolumeNode | None:
    """Return `node` if it is a non-constant scalar or vector volume, and None otherwise, as for a label volume."""
    if not node or node.GetClassName() not in SCAN_NODE_CLASSES or not node.GetImageData():
        return None
    if not node.GetImageData().GetPointData().GetScalars():
        return None
    # Unlike `GetScalarRange`, this stops at the first slice that varies.
    voxels = get_voxels(node.GetImageData())
    return node if any((plane != voxels[0].flat[0]).any() for plane in voxels) else None


def to_library_scan(scan: object) -> object:
    """Return `scan` as a SimpleITK image if it is a volume node, and otherwise unchanged."""
    return read_volume(scan).to_image() if isinstance(scan, slicer.vtkMRMLVolumeNode) else scan


def get_scan_version(node: slicer.vtkMRMLVolumeNode) -> Hashable:
    """Return a value that changes whenever the voxels, geometry or parent transform of `node` change."""
    image = node.GetImageData()
    return (
        image.GetMTime() if image else 0,
        matrix_to_array(_get_ijk_to_ras(node)).tobytes(),
        _get_transform_version(node.GetParentTransformNode()),
    )


def get_scan_cache_key(node: slicer.vtkMRMLVolumeNode, geometry: ReferenceGeometry) -> Hashable:
    """Return a value that changes whenever the result of `read_volume(node, geometry)` would."""
    grid, transform_version = geometry.grid, _get_transform_version(geometry.space.parent)
    return get_scan_version(node), transform_version, grid.shape, grid.origin.tobytes(), grid.steps.tobytes()


def _get_transform_version(parent: slicer.vtkMRMLTransformNode | None) -> Hashable:
    return parent and (parent.GetID(), parent.GetTransformToWorldMTime())


def _get_ijk_to_ras(node: slicer.vtkMRMLVolumeNode) -> vtkMatrix4x4:
    matrix = vtkMatrix4x4()
    node.GetIJKToRASMatrix(matrix)
    return matrix


def _resample_through_warp(geometry: ReferenceGeometry, node: slicer.vtkMRMLVolumeNode) -> slicer.vtkOrientedImageData:
    image, resampled = slicer.vtkOrientedImageData(), slicer.vtkOrientedImageData()
    image.ShallowCopy(node.GetImageData())
    image.SetImageToWorldMatrix(_get_ijk_to_ras(node))
    warp = get_transform_between(node.GetParentTransformNode(), geometry.space.parent)
    minimum = image.GetScalarRange()[0]
    Resample.ResampleOrientedImageToReferenceOrientedImage(image, geometry.image, resampled, True, False, warp, minimum)
    return resampled
