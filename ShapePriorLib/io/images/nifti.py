"""A NIfTI-1 reader and writer that covers SimpleITK's defects.

SimpleITK pads a truncated or corrupt file with zeros, replaces NaN by zero, rejects a slight shear, and for `a.nii.gz`
reads the voxels of `a.nii` if that exists. Its result is therefore used only if it matches the checksum.
"""

from __future__ import annotations

import gzip
import math
import zlib
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Literal, cast

import numpy as np
import SimpleITK as sitk

from ...arrays import Array
from ...errors import ShapePriorError
from ...geometry.surface import normalise_vectors
from ..limits import MAX_TEXT_BYTES, check_image_size
from .integrity import CHUNK_BYTES, GZIP_MAGIC, read_gzip_trailer
from .sparse_gzip import compress_voxels, compute_crc32
from .voxels import get_array_view

_HEADER_BYTES = 348
_HEADER_DTYPE = np.dtype(
    {
        "size": ("i4", 0),
        "dim": ("8i2", 40),
        "datatype": ("i2", 70),
        "bitpix": ("i2", 72),
        "offset": ("f4", 108),
        "slope": ("f4", 112),
        "intercept": ("f4", 116),
        "units": ("u1", 123),
        "qform_code": ("i2", 252),
        "sform_code": ("i2", 254),
        "sform": ("(3,4)f4", 280),
    }
)
_VOXEL_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}
_ORTHOGONALITY_TOLERANCE = 1e-5
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_MAX_ITK_BYTES = 2**29  # SimpleITK holds the voxels twice while it reads them.


@dataclass(frozen=True)
class NiftiHeader:
    """The `raw` bytes before the voxels, including extensions. An output reuses them to keep the input's geometry."""

    raw: bytes

    @property
    def byte_order(self) -> Literal["<", ">"]:
        return "<" if int.from_bytes(self.raw[:4], "little") == _HEADER_BYTES else ">"

    @property
    def fields(self) -> np.void:
        return np.frombuffer(self.raw, _HEADER_DTYPE.newbyteorder(self.byte_order), 1)[0]

    @property
    def size(self) -> list[int]:
        return self.fields["dim"][1 : self.fields["dim"][0] + 1].tolist()

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.byte_order + _VOXEL_TYPES[self.fields["datatype"]])

    @property
    def decoded_dtype(self) -> np.dtype:
        """The data type of the voxels in memory, after scaling."""
        return self.dtype.newbyteorder("=") if self.scaling == (1, 0) else np.dtype(np.float32)

    @property
    def scaling(self) -> tuple[float, float]:
        slope, intercept = (float(self.fields[key]) for key in ("slope", "intercept"))
        return (slope, intercept if math.isfinite(intercept) else 0) if slope and math.isfinite(slope) else (1, 0)

    @property
    def sheared_sform(self) -> Array | None:
        """The sform (3, 4) in LPS millimetres if its axes are not orthogonal and there is no qform, otherwise None."""
        sform, is_only_transform = (
            self.fields["sform"].astype(float),
            self.fields["qform_code"] <= 0 < self.fields["sform_code"],
        )
        if not is_only_transform or not np.isfinite(sform).all() or not np.linalg.det(sform[:, :3]):
            return None
        axes = normalise_vectors(sform[:, :3].T)
        if len(self.size) < 3 or np.abs(axes @ axes.T - np.eye(3)).max() < _ORTHOGONALITY_TOLERANCE:
            return None
        return sform * [[-1], [-1], [1]] * _MM_PER_UNIT.get(self.fields["units"] & 7, 1)

    def replace_fields(self, **values: object) -> NiftiHeader:
        """Return a copy of the header in which the fields named in `values` are replaced."""
        raw = bytearray(self.raw)
        fields = np.frombuffer(raw, self.fields.dtype, 1)
        for key, value in values.items():
            fields[key] = value
        return NiftiHeader(bytes(raw))


def read_header(path: Path) -> NiftiHeader:
    """Read and validate the header of the NIfTI-1 file at `path`."""
    with _open_decompressed(path) as stream:
        header = NiftiHeader(stream.read(_HEADER_BYTES))
        if header.raw[344:] != b"n+1\0" or header.fields["size"] != _HEADER_BYTES:
            raise ShapePriorError(f"{path}: is not a NIfTI-1 image, or its header is damaged")
        fields = header.fields
        if not (2 <= fields["dim"][0] <= 7 and min(header.size) > 0 and 0 <= fields["offset"] <= MAX_TEXT_BYTES):
            raise ShapePriorError(f"{path}: its NIfTI header is damaged")
        if fields["datatype"] not in _VOXEL_TYPES or math.prod(header.size[3:]) > 1:
            raise ShapePriorError(f"{path}: holds several values per voxel (colours, classes or time points)")
        check_image_size(math.prod(header.size), header.decoded_dtype.itemsize, path)
        return NiftiHeader(header.raw + stream.read(max(int(fields["offset"]) - _HEADER_BYTES, 4)))


def read_nifti(path: Path, header: NiftiHeader) -> sitk.Image:
    """Read the image at `path`, given its `header` from `read_header`."""
    return _read_with_itk(path, header) or _read_with_numpy(path, header)


def write_nifti(image: sitk.Image, header: NiftiHeader, path: Path) -> None:
    """Write the label map `image` to `path` with the `header` of the file that it was read from."""
    voxels = get_array_view(image)
    if header.scaling != (1, 0):
        # Store integer labels unscaled, and switch to float32 if they overflow the stored type.
        voxels, header = np.rint(voxels), header.replace_fields(slope=1, intercept=0)
        if not np.array_equal(voxels.astype(header.dtype), voxels):
            header = header.replace_fields(datatype=16, bitpix=32)
    raw, voxels = header.replace_fields(offset=len(header.raw)).raw, np.ascontiguousarray(voxels, header.dtype)
    with path.open("wb") as stream:
        stream.writelines(compress_voxels(raw, voxels) if path.suffix.lower() == ".gz" else (raw, voxels.data))


def _open_decompressed(path: Path) -> IO[bytes]:
    with path.open("rb") as stream:
        is_compressed = stream.read(2) == GZIP_MAGIC
    return cast(IO[bytes], gzip.open(path)) if is_compressed else path.open("rb")


def _read_with_itk(path: Path, header: NiftiHeader) -> sitk.Image | None:
    """Return the image, or None unless it matches the gzip checksum. SimpleITK is twice as fast as Python's gzip."""
    checksum, length = read_gzip_trailer(path)
    expected = len(header.raw) + math.prod(header.size) * header.dtype.itemsize
    if length != expected or expected > _MAX_ITK_BYTES or header.scaling != (1, 0) or header.sheared_sform is not None:
        return None
    if not path.name.endswith((".nii.gz", ".NII.GZ")) or not str(path).isprintable() or path.with_suffix("").exists():
        return None
    try:
        image = sitk.ReadImage(str(path), imageIO="NiftiImageIO")
    except RuntimeError:
        return None
    return image if compute_crc32(get_array_view(image), zlib.crc32(header.raw)) == checksum else None


def _read_with_numpy(path: Path, header: NiftiHeader) -> sitk.Image:
    """Decode the voxels in chunks, directly into the image, so that they are in memory only once."""
    size, (slope, intercept) = header.size[:3], np.array(header.scaling, np.float32)
    image = sitk.Image(size, sitk.GetImageFromArray(np.zeros((1, 1), header.decoded_dtype)).GetPixelID())
    origin, axes = _read_geometry(header, len(size))
    spacing = np.linalg.norm(axes, axis=0)
    image.SetOrigin(origin.tolist())
    image.SetSpacing(spacing.tolist())
    image.SetDirection((axes / spacing).ravel().tolist())
    voxels, chunk_size = get_array_view(image, writable=True).reshape(-1), CHUNK_BYTES // header.dtype.itemsize
    with _open_decompressed(path) as stream, np.errstate(all="ignore"):
        stream.seek(len(header.raw))
        for start in range(0, len(voxels), chunk_size):
            chunk = voxels[start : start + chunk_size]
            if len(data := stream.read(chunk.size * header.dtype.itemsize)) < chunk.size * header.dtype.itemsize:
                raise EOFError
            chunk[:] = np.frombuffer(data, header.dtype)
            if (slope, intercept) != (1, 0):
                chunk[:] = chunk * slope + intercept
        stream.read(CHUNK_BYTES)  # gzip verifies its checksum at the end of the stream.
    return image


def _read_geometry(header: NiftiHeader, dimension: int) -> tuple[Array, Array]:
    """Return the origin (d,) and the voxel axes as columns (d, d), in LPS millimetres.

    SimpleITK chooses between qform and sform, as it does in Slicer, and takes the qform if the sform is sheared. It
    fails on a sheared sform without a qform, which is therefore used directly.
    """
    if (sform := header.sheared_sform) is not None:
        return sform[:, 3], sform[:, :3]
    reader = sitk.ImageFileReader()
    with TemporaryDirectory() as directory:
        header_path = Path(directory, "header.nii")
        dim = [dimension, *header.size[:dimension], *[1] * (7 - dimension)]
        header_path.write_bytes(header.replace_fields(dim=dim).raw)
        reader.SetImageIO("NiftiImageIO")
        reader.SetFileName(str(header_path))
        reader.ReadImageInformation()
    return np.array(reader.GetOrigin()), np.reshape(reader.GetDirection(), (dimension, dimension)) * reader.GetSpacing()
