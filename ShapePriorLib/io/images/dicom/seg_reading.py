"""Reading a DICOM SEG as a label map with Slicer's segment metadata, and restoring its omitted end frames."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import SimpleITK as sitk

from ....arrays import Array
from ....errors import ShapePriorError
from ....geometry.grid import Grid
from ...limits import check_image_size
from ..segment_metadata import read_named_labels, reset_extent
from ..voxels import copy_metadata, get_array_view
from .objects import translate_dicom_errors
from .terminology import make_segment_fields

if TYPE_CHECKING:
    from highdicom import VolumeGeometry
    from highdicom.seg import Segmentation

_INDEX_TOLERANCE = 0.1  # Voxels.


def read_seg(path: Path) -> sitk.Image:
    """Return the SEG at `path`, from its first frame to its last. Omitted frames between them are empty.

    Each voxel's value is its segment number. A segment that overlaps an earlier one is in a further layer.
    """
    with translate_dicom_errors(path):
        from highdicom.seg import segread

        seg = segread(path)
        geometry = _get_geometry(seg, path)
        descriptions = [item for item in seg.SegmentSequence if item.SegmentNumber in seg.segment_numbers]
        dtype = np.min_scalar_type(max(seg.segment_numbers))
        layers: list[Array] = []
        fields: dict[str, object] = {}
        for index, description in enumerate(descriptions):
            number = int(description.SegmentNumber)
            mask = _read_mask(seg, number, path)
            layer = next((i for i, voxels in enumerate(layers) if not voxels[mask].any()), len(layers))
            if layer == len(layers):
                check_image_size(mask.size * (layer + 1), dtype.itemsize, path)
                layers.append(np.zeros(mask.shape, dtype))
            layers[layer][mask] = number
            own_fields = {"ID": f"Segment_{number}", "LabelValue": number, "Layer": layer}
            fields |= {f"Segment{index}_{k}": v for k, v in (own_fields | make_segment_fields(description)).items()}
    image = sitk.GetImageFromArray(np.stack(layers, -1) if layers[1:] else layers[0], isVector=len(layers) > 1)
    image.SetOrigin(geometry.position)
    image.SetSpacing(geometry.spacing[::-1])
    image.SetDirection(geometry.direction[:, ::-1].ravel().tolist())
    if np.linalg.det(geometry.direction) > 0:  # Right-handed as (slice, row, column) is left-handed as (i, j, k).
        image = image[:, :, ::-1]
    for key, value in fields.items():
        image.SetMetaData(key, " ".join(str(value).splitlines()))
    return _reset_extents(image)


def align_to_grid(image: sitk.Image, grid: Grid) -> sitk.Image | None:
    """Return the label map `image` on `grid`, or None if that would interpolate or drop a labelled voxel."""
    own = Grid.from_image(image)
    if own.dimension != 3 or grid.dimension != 3:
        return None
    indices = np.array([np.zeros(3), *np.diag(np.maximum(np.subtract(own.shape, 1), 1))])
    mapped = grid.to_index(own.to_world(indices))
    axes = np.rint((mapped[1:] - mapped[0]) / indices.max(axis=0)[:, None])
    is_permutation = np.array_equal(axes @ axes.T, np.eye(3))
    if not is_permutation or np.abs(np.rint(mapped[0]) + indices @ axes - mapped).max() > _INDEX_TOLERANCE:
        return None
    direction = (grid.steps / grid.spacing[:, None])[::-1].T
    aligned = sitk.Resample(
        image,
        [int(size) for size in grid.shape[::-1]],
        interpolator=sitk.sitkNearestNeighbor,
        outputOrigin=grid.origin.tolist(),
        outputSpacing=grid.spacing[::-1].tolist(),
        outputDirection=direction.ravel().tolist(),
    )
    if np.count_nonzero(get_array_view(aligned)) != np.count_nonzero(get_array_view(image)):
        return None
    copy_metadata(image, aligned)
    return _reset_extents(aligned)


def check_frame_of_reference(seg_file: Path, slice_file: Path) -> None:
    """Raise ShapePriorError unless `seg_file` refers to the series or the frame of reference of `slice_file`."""
    with translate_dicom_errors(seg_file):
        from pydicom import dcmread

        seg, source = (dcmread(file, stop_before_pixels=True, force=True) for file in (seg_file, slice_file))
        series_uids = [item.get("SeriesInstanceUID") for item in seg.get("ReferencedSeriesSequence", ())]
        is_same_frame = seg.get("FrameOfReferenceUID") == source.get("FrameOfReferenceUID")
        if source.SeriesInstanceUID not in series_uids and not is_same_frame:
            raise ShapePriorError(
                f"{seg_file}: refers to another series and frame of reference than the scan in {slice_file.parent}"
            )


def _get_geometry(seg: Segmentation, path: Path) -> VolumeGeometry:
    geometry = seg.get_volume_geometry()
    if geometry is None:
        raise ShapePriorError(
            f"{path}: the frames of this DICOM SEG are not on a regular grid (gantry tilt or uneven spacing); "
            "load it with Slicer's DICOM module, and save it as .seg.nrrd"
        )
    check_image_size(math.prod(geometry.spatial_shape), 1, path)
    shared = seg.SharedFunctionalGroupsSequence[0]
    (measures,) = shared.get("PixelMeasuresSequence") or seg.PerFrameFunctionalGroupsSequence[0].PixelMeasuresSequence
    # Without the attribute, the spacing is the smallest gap, which is too large if no two frames are adjacent.
    thickness = float(measures.get("SliceThickness") or 0)
    if not measures.get("SpacingBetweenSlices") and geometry.spacing[0] > 1.5 * thickness:
        raise ShapePriorError(
            f"{path}: has no SpacingBetweenSlices, and its {thickness:g} mm frames are {geometry.spacing[0]:g} mm "
            "apart, so the number of omitted frames is unknown"
        )
    return geometry


def _read_mask(seg: Segmentation, number: int, path: Path) -> Array:
    voxels = seg.get_volume(segment_numbers=[number], rescale_fractional=False).array[..., 0]
    if seg.SegmentationType == "FRACTIONAL" and np.any((voxels != 0) & (voxels != voxels.max())):
        raise ShapePriorError(f"{path}: segment {number} holds fractions, as a probability map does; threshold it")
    return voxels != 0


def _reset_extents(image: sitk.Image) -> sitk.Image:
    for label in read_named_labels(image, "the mask"):
        reset_extent(image, label)
    return image
