"""Finding and reading a CT or MR series, which is named by its directory or by one of its files."""

import math
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ....arrays import Array
from ....errors import ShapePriorError, format_list
from ....geometry.grid import Grid
from ...limits import check_image_size
from ...reading import translate_read_errors
from .objects import DicomKind, get_dicom_kind, translate_dicom_errors

_POSITION_TOLERANCE = 0.1  # Slice spacings. Scanners round positions to as few as one or two decimals.
_MIN_SHEAR_MM = 0.05  # A smaller in-plane offset between the end slices is rounding, not gantry tilt.


@dataclass(frozen=True)
class _Slice:
    """The header fields of one file. `layout` is rows, columns, two pixel spacings and six direction cosines."""

    file: Path
    series_uid: str
    instance_uid: str
    series_name: str
    is_localiser: bool
    position: tuple[float, ...]
    layout: tuple[float, ...]
    rescale: tuple[object, object]


def is_series(source: object) -> bool:
    """Return whether `source` is a CT or MR slice, or a directory that directly contains one."""
    if isinstance(source, str | os.PathLike) and Path(source).is_dir():
        return any(map(_is_slice, Path(source).glob("*")))
    return get_dicom_kind(source) is DicomKind.SLICE


def find_series_directories(directory: Path) -> list[Path]:
    """Return `directory` if it directly contains slices, or else the visible directories below it that do."""
    found = []
    for parent, subdirectories, _ in os.walk(directory):
        subdirectories[:] = [name for name in subdirectories if not name.startswith((".", "__MACOSX"))]
        links = [path for name in subdirectories if (path := Path(parent, name)).is_symlink()]
        if is_series(parent):
            found.append(Path(parent))
            subdirectories.clear()
        else:
            found += filter(is_series, links)  # os.walk does not follow them, since they can form a cycle.
    return sorted(found)


def list_slice_files(path: Path) -> list[Path]:
    """Return the slices of any series in the directory `path`, or beside the file `path`, sorted by name."""
    return sorted(filter(_is_slice, (path if path.is_dir() else path.parent).glob("*")))


def find_series_files(path: Path) -> tuple[Path, ...]:
    """Return the files of the series `path`, in ascending order along the slice normal."""
    return tuple(entry.file.absolute() for entry in _find_slices(path))


def read_series_grid(files: Sequence[Path]) -> Grid:
    """Return the grid of the `files` from `find_series_files`. Only the headers are read."""
    return _compute_grid(list(map(_read_slice, files)), files[0].parent)


def get_series_key(path: Path) -> object:
    """Return a value that is equal for two paths only if they are the same, or are slices of one series."""
    return (path.absolute().parent, _read_slice(path).series_uid) if _is_slice(path) else path


def read_series(path: Path) -> tuple[sitk.Image, tuple[Path, ...]]:
    """Return the series `path` in rescaled values and without metadata, and its files in slice order.

    Gantry tilt gives a sheared direction matrix, so that every voxel is at its exact position.
    """
    slices = _find_slices(path)
    grid = _compute_grid(slices, path)
    check_image_size(math.prod(grid.shape), 2, path)
    reader = sitk.ImageSeriesReader()
    reader.SetImageIO("GDCMImageIO")
    reader.SetFileNames([str(entry.file) for entry in slices])
    if len({entry.rescale for entry in slices}) > 1:  # Otherwise all are cast to the first slice's type.
        reader.SetOutputPixelType(sitk.sitkFloat32)
    with translate_read_errors(slices[0].file):
        image = reader.Execute()
    image.SetOrigin(grid.origin.tolist())
    image.SetSpacing(grid.spacing[::-1].tolist())
    image.SetDirection((grid.steps / grid.spacing[:, None])[::-1].T.ravel().tolist())
    for key in image.GetMetaDataKeys():
        image.EraseMetaData(key)
    return image, tuple(entry.file.absolute() for entry in slices)


def _is_slice(file: Path) -> bool:
    return not file.name.startswith(".") and get_dicom_kind(file) is DicomKind.SLICE


def _find_slices(path: Path) -> list[_Slice]:
    """Return the sorted slices of the series `path`, without localisers or copies of a file."""
    directories = find_series_directories(path) if path.is_dir() else [path.parent]
    slices = [_read_slice(file) for directory in directories for file in list_slice_files(directory)]
    if path.is_dir():
        slices = [entry for entry in slices if not entry.is_localiser]
    else:
        own = _read_slice(path)
        others = [entry for entry in slices if entry.series_uid == own.series_uid and not entry.is_localiser]
        slices = [own] if own.is_localiser else [own, *others]
    series: dict[str, dict[object, _Slice]] = defaultdict(dict)
    for entry in slices:
        series[entry.series_uid][entry.instance_uid, entry.position] = entry
    groups = [list(group.values()) for group in series.values()]
    if not groups:
        raise ShapePriorError(f"{path}: is not a file, and contains no DICOM series of CT or MR slices")
    if len(groups) > 1:
        names = format_list([f"{group[0].series_name} with {len(group)} slices" for group in groups])
        raise ShapePriorError(f"{path}: contains {len(groups)} DICOM series ({names}); give one file of one series")
    (slices,) = groups
    if not np.allclose([entry.layout for entry in slices], slices[0].layout, rtol=0, atol=1e-3):
        raise ShapePriorError(f"{path}: the slices of this DICOM series differ in size, pixel spacing or orientation")
    normal = np.cross(slices[0].layout[4:7], slices[0].layout[7:])
    return sorted(slices, key=lambda entry: float(normal @ entry.position))


def _read_slice(file: Path) -> _Slice:
    with translate_dicom_errors(file), file.open("rb") as stream:
        from pydicom import dcmread

        header = dcmread(stream, stop_before_pixels=True, force=True)
        syntax = header.file_meta.get("TransferSyntaxUID")
        is_raw = not syntax or not (syntax.is_compressed or syntax.is_deflated)
        if is_raw and file.stat().st_size - stream.tell() < header.Rows * header.Columns * header.BitsAllocated // 8:
            raise EOFError  # GDCM would fill the missing pixels with zeros.
        is_localiser = "LOCALIZER" in (header.get("ImageType") or ())
        position = tuple(map(float, header.ImagePositionPatient))
        layout = tuple(map(float, (header.Rows, header.Columns, *header.PixelSpacing, *header.ImageOrientationPatient)))
        if (len(position), len(layout)) != (3, 10) or not np.isfinite([*position, *layout]).all():
            raise ValueError
        # SeriesDescription is free text, which may identify the patient.
        name = f"{header.get('Modality', '')} number {header.get('SeriesNumber')}"
        rescale = header.get("RescaleSlope"), header.get("RescaleIntercept")
        uids = header.SeriesInstanceUID, header.SOPInstanceUID
        return _Slice(file, *uids, name, is_localiser, position, layout, rescale)


def _compute_grid(slices: Sequence[_Slice], path: Path) -> Grid:
    rows, columns, row_spacing, column_spacing, *cosines = slices[0].layout
    in_plane = np.multiply(cosines[3:], row_spacing), np.multiply(cosines[:3], column_spacing)
    steps = np.array([_compute_slice_step(slices, path), *in_plane])
    return Grid((len(slices), int(rows), int(columns)), np.array(slices[0].position), steps)


def _compute_slice_step(slices: Sequence[_Slice], path: Path) -> Array:
    """Return the LPS vector (3,) from each of the sorted `slices` to the next, or raise if it is not constant."""
    normal = np.cross(slices[0].layout[4:7], slices[0].layout[7:])
    if len(slices) == 1:
        return normal
    positions = np.array([entry.position for entry in slices])
    gaps, extent = np.diff(positions @ normal), positions[-1] - positions[0]
    if gaps.min() < 1e-3:
        raise ShapePriorError(
            f"{path}: this DICOM series has several slices at one position (phases, echoes or time points); "
            "put one volume's files in a directory"
        )
    step = extent / len(gaps)
    deviation = np.linalg.norm(positions - positions[0] - np.outer(range(len(slices)), step), axis=1).max()
    if deviation > _POSITION_TOLERANCE * gaps.min():
        if np.ptp(gaps) < 1e-3:
            raise ShapePriorError(f"{path}: the slices of this DICOM series are not on one line")
        raise ShapePriorError(
            f"{path}: this DICOM series has a missing slice or uneven spacing: {gaps.max():.4g} mm after slice "
            f"{gaps.argmax() + 1} of {len(slices)}, and {gaps.min():.4g} mm elsewhere"
        )
    return step if np.linalg.norm(np.cross(extent, normal)) > _MIN_SHEAR_MM else normal * gaps.mean()
