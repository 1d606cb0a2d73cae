"""Writing a label map as a binary DICOM SEG, in the study of its series or of its input SEG."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import SimpleITK as sitk

from .... import __version__
from ....arrays import Array
from ....errors import ShapePriorError
from ....geometry.grid import Grid
from ...atomic import FilePath, write_atomically
from ..segment_metadata import Label, read_named_labels
from ..voxels import get_array_view
from .objects import DicomKind, DicomSource, get_dicom_kind, translate_dicom_errors
from .seg_reading import align_to_grid
from .series import read_series_grid
from .terminology import create_description

if TYPE_CHECKING:
    from pydicom import Dataset

_PRODUCT_NAME = "ShapePrior"
_SERIES_NUMBER = 300
# Empty frames preserve the grid's extent for a reader without the series, but each segment needs its own.
_MAX_SEGMENTS_WITH_EMPTY_FRAMES = 8
# Type 2 attributes, which highdicom requires and anonymisers often remove.
_OPTIONAL_KEYWORDS = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "SliceThickness"),
)


def check_seg_output(path: FilePath, has_dicom_source: bool) -> None:
    """Raise ShapePriorError for the SEG output `path` unless it `has_dicom_source`, a series or a SEG, to refer to."""
    if not has_dicom_source:
        raise ShapePriorError(
            f"{path}: a DICOM SEG must refer to a series; give the DICOM series as the scan, or write .nii.gz or .nrrd"
        )


def write_seg(image: sitk.Image, path: FilePath, source: DicomSource, *organs: Label, automatic: bool) -> None:
    """Write the label map `image` to `path` atomically, with references to `source`.

    Segments are numbered from 1, in order of their label. The `organs` are marked as `automatic`, or else as
    semi-automatic. The other segments of an input SEG keep their descriptions.
    """
    check_seg_output(path, bool(source.series_files or source.seg_file))
    aligned = align_to_grid(image, read_series_grid(source.series_files)) if source.series_files else None
    grid = Grid.from_image(image if aligned is None else aligned)
    axes = grid.steps / grid.spacing[:, None]
    if grid.dimension != 3 or not np.allclose(axes @ axes.T, np.eye(3), atol=1e-3):
        raise ShapePriorError(f"{path}: a DICOM SEG needs a 3D grid without shear or gantry tilt; use .nrrd")
    layers = get_array_view(image if aligned is None else aligned).reshape(*grid.shape, -1)
    layers = np.rint(layers) if layers.dtype.kind == "f" else layers
    labels = _list_labels(image, layers, organs)
    with (
        write_atomically(path, lambda file: get_dicom_kind(file) is DicomKind.SEG) as staged,
        translate_dicom_errors(Path(path), "cannot be written as a DICOM SEG"),
    ):
        import highdicom as hd

        template = _read_header(source.seg_file) if source.seg_file else None
        headers = [_read_header(file) for file in source.series_files] or [_read_header(source.seg_file)]
        for header in headers:
            header.SpacingBetweenSlices = f"{grid.spacing[0]:.10g}"  # Scanners omit it, or store another quantity.
            header.SliceThickness = header.SliceThickness or header.SpacingBetweenSlices
        seg = hd.seg.Segmentation(
            source_images=headers,
            pixel_array=_encode_segments(layers, labels),
            segmentation_type="BINARY",
            segment_descriptions=_describe_segments(image, labels, organs, template, automatic),
            series_instance_uid=hd.UID(),
            series_number=_SERIES_NUMBER,
            sop_instance_uid=hd.UID(),
            instance_number=1,
            manufacturer=_PRODUCT_NAME,
            manufacturer_model_name=_PRODUCT_NAME,
            software_versions=__version__,
            device_serial_number="0",
            series_description=f"{_PRODUCT_NAME} segmentation",
            specific_character_set="ISO_IR 192",
            omit_empty_frames=len(labels) > _MAX_SEGMENTS_WITH_EMPTY_FRAMES,
            **(_describe_planes(grid) if aligned is None else {}),
        )
        if template and not source.series_files:
            _copy_references(template, seg, grid)
        seg.save_as(staged)


def _list_labels(image: sitk.Image, layers: Array, organs: Sequence[Label]) -> list[Label]:
    labels = read_named_labels(image, "the mask") or [
        Label(int(value)) for value in np.union1d(layers[layers != 0], [organ.value for organ in organs])
    ]
    replacements = {(organ.layer, organ.value): organ for organ in organs}
    return [replacements.get((label.layer, label.value), label) for label in labels]


def _encode_segments(layers: Array, labels: Sequence[Label]) -> Array:
    """Return segment numbers (Z, Y, X), or for several `layers` (Z, Y, X, L) a mask per label (Z, Y, X, S)."""
    masks = (layers[..., label.layer] == label.value for label in labels)
    if layers.shape[-1] > 1:
        return np.stack(list(masks), -1)
    numbers = np.zeros(layers.shape[:-1], np.min_scalar_type(len(labels)))
    for number, mask in enumerate(masks, 1):
        numbers[mask] = number
    return numbers


def _describe_segments(
    image: sitk.Image, labels: Sequence[Label], organs: Sequence[Label], template: Dataset | None, automatic: bool
) -> list[Any]:
    import highdicom as hd
    from pydicom.sr.coding import Code

    family = Code("123110", "DCM", "Artificial Intelligence")
    originals = {item.SegmentNumber: item for item in template.SegmentSequence} if template else {}
    descriptions = []
    for number, label in enumerate(labels, 1):
        description = originals.get(label.value) or create_description(image, label)
        description.SegmentNumber = number
        if label.value not in originals or label in organs:
            description.SegmentAlgorithmType = "AUTOMATIC" if automatic else "SEMIAUTOMATIC"
            description.SegmentAlgorithmName = _PRODUCT_NAME
            algorithm = hd.AlgorithmIdentificationSequence(_PRODUCT_NAME, family, __version__)
            description.SegmentationAlgorithmIdentificationSequence = algorithm
        descriptions.append(hd.seg.SegmentDescription.from_dataset(description))
    return descriptions


def _describe_planes(grid: Grid) -> dict[str, Any]:
    """Return highdicom's arguments for frames on `grid`, rather than on the source's slices."""
    import highdicom as hd

    spacing, axes = grid.spacing.tolist(), grid.steps / grid.spacing[:, None]
    positions = grid.origin + np.outer(range(grid.shape[0]), grid.steps[0])
    return {
        "pixel_measures": hd.PixelMeasuresSequence(spacing[1:], spacing[0], spacing[0]),
        "plane_orientation": hd.PlaneOrientationSequence("PATIENT", [*axes[2].tolist(), *axes[1].tolist()]),
        "plane_positions": [hd.PlanePositionSequence("PATIENT", position) for position in positions.tolist()],
    }


def _copy_references(template: Dataset, seg: Dataset, grid: Grid) -> None:
    """Make `seg` refer, in place, to the series and the slices that `template` refers to, rather than to `template`."""

    def get_slice_index(frame: Dataset) -> int:
        return round(grid.to_index(np.array(frame.PlanePositionSequence[0].ImagePositionPatient, float))[0])

    for keyword in "ReferencedSeriesSequence", "SourceImageSequence":
        seg.pop(keyword, None)
        if keyword in template:
            seg[keyword] = template[keyword]
    derivations = {
        get_slice_index(frame): frame.get("DerivationImageSequence", [])
        for frame in template.PerFrameFunctionalGroupsSequence
        if "PlanePositionSequence" in frame
    }
    seg.SharedFunctionalGroupsSequence[0].pop("DerivationImageSequence", None)
    for frame in seg.PerFrameFunctionalGroupsSequence:
        frame.DerivationImageSequence = derivations.get(get_slice_index(frame), [])


def _read_header(file: Any) -> Dataset:
    from pydicom import dcmread

    header = dcmread(file, stop_before_pixels=True, force=True)
    header.decode()  # The output's character set may differ.
    for keyword in _OPTIONAL_KEYWORDS:
        header.setdefault(keyword, None)
    return header
