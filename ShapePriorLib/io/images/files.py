"""Reading and writing image files, for both label maps and scans."""

__lazy_modules__ = ["PIL"]

import math
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from PIL import Image

from ...errors import ShapePriorError
from ...geometry.grid import Grid
from ..atomic import FilePath, write_atomically
from ..limits import check_image_size, count_threads_in_memory
from ..prefetch import read_prefetched
from ..reading import describe_error, translate_read_errors
from .content import find_label_map_error
from .dicom.objects import UNSUPPORTED_KINDS, DicomKind, DicomSource, get_dicom_kind
from .dicom.seg_reading import read_seg
from .dicom.series import is_series, list_slice_files, read_series
from .formats import IMAGE_IO, META_IMAGE_SUFFIXES, NIFTI_SUFFIXES, NRRD_SUFFIXES, WRITABLE_SUFFIXES, get_image_suffix
from .integrity import check_header, check_integrity, find_data_files
from .meta_image import join_multiline_fields, restore_text_fields
from .nifti import NiftiHeader, read_header, read_nifti, write_nifti
from .nrrd import convert_to_millimetres, read_length_unit, write_length_unit
from .voxels import get_array_view, get_layers_and_grid, is_greyscale

_IMAGE_COPY_COUNT = 5  # An 8-bit label map, its edited and its verified copy, and a 16-bit scan.
_MESH_EXPANSION = 20  # The memory of a decoded mesh and its edges, relative to the size of its file.


@dataclass(frozen=True)
class InputImage:
    """A 2D or 3D `image` in millimetres, and its `name` for messages.

    An output reuses the `header` of a NIfTI file, and the `length_unit` that an NRRD file declares. A SEG
    output refers to the files in `dicom`.
    """

    name: str
    image: sitk.Image
    header: NiftiHeader | None = None
    length_unit: str | None = None
    dicom: DicomSource = field(default_factory=DicomSource)


def read_image(source: FilePath | sitk.Image, name: str) -> InputImage:
    """Read the file or DICOM series `source`, or wrap an in-memory image, which messages call `name`."""
    if isinstance(source, sitk.Image):
        return InputImage(name, _drop_trailing_axes(source, name))
    if not isinstance(source, str | os.PathLike):
        raise ShapePriorError(f"{name}: must be a path or a SimpleITK image, not {type(source).__name__}")
    return read_prefetched(read_image_file, Path(source))


def read_image_file(path: Path) -> InputImage:
    """Read and verify the file or DICOM series at `path`."""
    suffix, kind = get_image_suffix(path), get_dicom_kind(path)
    if path.is_dir() or kind is DicomKind.SLICE:
        image, files = read_series(path)
        return InputImage(str(path), image, dicom=DicomSource(series_files=files))
    if kind is DicomKind.SEG:
        return InputImage(str(path), read_seg(path), dicom=DicomSource(seg_file=path.absolute()))
    if kind in UNSUPPORTED_KINDS:
        raise ShapePriorError(
            f"{path}: is a DICOM {kind.value}, which is not supported; load it with Slicer's DICOM module, and save it "
            "as .nrrd or .seg.nrrd"
        )
    with translate_read_errors(path):
        if suffix in NIFTI_SUFFIXES:
            header = read_header(path)
            return InputImage(str(path), read_nifti(path, header), header)
        image = _read_voxels(path)
        check_integrity(path, image)
        length_unit = read_length_unit(path) if suffix in NRRD_SUFFIXES else None
        if kind:
            for key in image.GetMetaDataKeys():  # The patient's identifiers would be copied to an output.
                image.EraseMetaData(key)
        elif length_unit:
            convert_to_millimetres(image, length_unit)
        elif suffix in META_IMAGE_SUFFIXES:
            restore_text_fields(image, path)
        elif suffix == ".png" and image.GetNumberOfComponentsPerPixel() > 1:
            image = _read_palette_indices(path, image)
        return InputImage(str(path), _drop_trailing_axes(image, str(path)), length_unit=length_unit)


def compute_voxels_per_byte(path: Path) -> float:
    """Return the number of voxels per stored byte of the image at `path`. Only the header is read."""
    with translate_read_errors(path):
        size = read_header(path).size if get_image_suffix(path) in NIFTI_SUFFIXES else _create_reader(path).GetSize()
        return math.prod(size) / sum(file.stat().st_size for file in (path, *find_data_files(path)) if file.exists())


def count_reader_threads(sources: Iterable[object]) -> int:
    """Return how many threads fit in memory if each processes the largest image or mesh file among `sources`."""
    max_bytes = 0
    for path in (Path(source) for source in sources if isinstance(source, str | os.PathLike)):
        if is_series(path):
            max_bytes = max(max_bytes, _IMAGE_COPY_COUNT * sum(file.stat().st_size for file in list_slice_files(path)))
            continue
        with suppress(ShapePriorError), translate_read_errors(path):  # The case's own job reports the error.
            max_bytes = max(max_bytes, _estimate_job_bytes(path))
    return count_threads_in_memory(max_bytes)


def check_image_output(path: FilePath) -> None:
    """Raise ShapePriorError unless the suffix of `path` is that of a writable image format."""
    if get_image_suffix(path) not in WRITABLE_SUFFIXES:
        raise ShapePriorError(f"{path}: end the name in .nii.gz, .nii, .seg.nrrd, .nrrd, .mha, .dcm or, in 2D, .png")


def write_image(
    image: sitk.Image, path: FilePath, header: NiftiHeader | None = None, length_unit: str | None = None
) -> None:
    """Write `image` atomically, in the format of the suffix of `path`.

    NIfTI output reuses `header`, and NRRD output is in `length_unit`, if they are given. Other output is in mm.
    """
    check_image_output(path)
    suffix = get_image_suffix(path)
    with write_atomically(path, partial(_belongs_to_label_map, Path(path))) as staged:
        if header and suffix in NIFTI_SUFFIXES:
            write_nifti(image, header, staged)
            return
        # ITK needs a lower-case suffix, but a detached header records its data file's name, so keeps its own.
        itk_path = staged if suffix.endswith(("mhd", "nhdr")) else staged.with_name("image" + suffix)
        image = join_multiline_fields(image) if suffix in META_IMAGE_SUFFIXES else image
        try:
            sitk.WriteImage(image, _to_itk_path(itk_path), True, imageIO=IMAGE_IO[suffix], compressionLevel=1)
            if length_unit and suffix in NRRD_SUFFIXES:
                write_length_unit(itk_path, length_unit)
            written = read_image(itk_path, "").image  # Some ITK writers do not report a full disk.
        except (RuntimeError, ShapePriorError) as error:
            reason = describe_error(error).split(f"{itk_path.name}: ")[-1]
            raise ShapePriorError(f"{path}: cannot be written: {reason}") from error
        if not _has_same_geometry(written, image):
            raise ShapePriorError(f"{path}: this format cannot hold the image's geometry or layers; use .nrrd")
        itk_path.replace(staged)


def _belongs_to_label_map(path: Path, file: Path) -> bool:
    """Return whether `path` is a readable label map, and `file` is that file or its detached data file."""
    try:
        layers, _ = get_layers_and_grid(read_image(path, "").image, str(path))
    except ShapePriorError:
        return False
    return file in map(Path.resolve, (path, *find_data_files(path))) and find_label_map_error(layers) is None


def _estimate_job_bytes(path: Path) -> int:
    if get_image_suffix(path) in NIFTI_SUFFIXES:
        header = read_header(path)
        return _IMAGE_COPY_COUNT * math.prod(header.size) * header.decoded_dtype.itemsize
    if get_image_suffix(path) in ("", ".vtk"):
        return _MESH_EXPANSION * path.stat().st_size
    return _IMAGE_COPY_COUNT * math.prod(_get_value_count_and_size(_create_reader(path)))


def _create_reader(path: Path) -> sitk.ImageFileReader:
    check_header(path)
    reader = sitk.ImageFileReader()
    reader.SetImageIO(IMAGE_IO.get(get_image_suffix(path), ""))
    reader.SetFileName(_to_itk_path(path))
    if not (reader.GetImageIO() or reader.GetImageIOFromFileName(reader.GetFileName())):
        raise ShapePriorError(f"{path}: is not an image of a known format, such as .nii.gz, .nrrd, .mha or .png")
    reader.ReadImageInformation()
    check_image_size(*_get_value_count_and_size(reader), path)
    return reader


def _get_value_count_and_size(reader: sitk.ImageFileReader) -> tuple[int, int]:
    """Return the number of values in all layers of the image of `reader`, and the bytes per value."""
    value_size = sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
    return math.prod(reader.GetSize()) * reader.GetNumberOfComponents(), value_size


def _read_voxels(path: Path) -> sitk.Image:
    """Read the voxels, and replace ITK's obscure errors by the few causes that remain once the header is valid."""
    reader = _create_reader(path)
    try:
        return reader.Execute()
    except RuntimeError as error:
        data_files = find_data_files(path)
        if data_files and not any(map(Path.exists, data_files)):
            raise OSError(f"its voxels should be in {data_files[0].name}, which is not there") from error
        raise (MemoryError if "allocate" in str(error) else EOFError) from error


def _read_palette_indices(path: Path, colour_image: sitk.Image) -> sitk.Image:
    """Return the palette indices of a PNG. Annotation tools store labels so, and SimpleITK expands them to RGB."""
    with Image.open(path) as bitmap:
        if bitmap.mode != "P" or is_greyscale(get_array_view(colour_image)):
            return colour_image
        image = sitk.GetImageFromArray(np.asarray(bitmap))
    image.CopyInformation(colour_image)
    return image


def _to_itk_path(path: Path) -> str:
    """Reject surrogate characters, on which SimpleITK aborts the process."""
    if re.search("[\ud800-\udfff]", str(path)):
        raise OSError("its name is not valid Unicode; rename it")
    return str(path)


def _drop_trailing_axes(image: sitk.Image, name: str) -> sitk.Image:
    size = image.GetSize()
    check_image_size(math.prod(size) * image.GetNumberOfComponentsPerPixel(), image.GetSizeOfPixelComponent(), name)
    if 0 in size:
        raise ShapePriorError(f"{name}: has no voxels")
    if math.prod(size[3:]) > 1:
        raise ShapePriorError(f"{name}: holds {math.prod(size[3:])} volumes (classes or time points); give one")
    return image if len(size) <= 3 else image[(slice(None),) * 3 + (0,) * (len(size) - 3)]


def _has_same_geometry(written: sitk.Image, image: sitk.Image) -> bool:
    if written.GetNumberOfComponentsPerPixel() != image.GetNumberOfComponentsPerPixel():
        return False
    actual, expected = Grid.from_image(written), Grid.from_image(image)
    tolerance = 0.1 * expected.spacing.min()
    return actual.shape == expected.shape and bool(np.abs(actual.corners - expected.corners).max() < tolerance)
