"""Detection of truncated and corrupt files that SimpleITK reads without an error."""

__lazy_modules__ = ["PIL", "PIL.TiffImagePlugin"]

import gzip
import os
import re
import struct
import zlib
from pathlib import Path

import SimpleITK as sitk
from PIL import Image, ImageSequence
from PIL.TiffImagePlugin import TiffImageFile

from ...arrays import Array
from ..limits import MAX_TEXT_BYTES, check_limit
from .dicom.series import is_series, list_slice_files
from .formats import BITMAP_SUFFIXES, META_IMAGE_SUFFIXES, NRRD_SUFFIXES, get_image_suffix
from .sparse_gzip import compute_crc32
from .voxels import get_array_view

CHUNK_BYTES = 2**18
GZIP_MAGIC = b"\x1f\x8b"
_MAX_NRRD_FIELD_BYTES = 800
_MIN_HEADER_BYTES = {".gipl": 256, ".gipl.gz": 256, ".mrc": 1024, ".vtk": 128}


def read_gzip_trailer(path: Path) -> tuple[int, int]:
    """Return the trailer of the gzip file at `path`: the CRC-32 of its content, and its length modulo 2³²."""
    with path.open("rb") as stream:
        stream.seek(-8, os.SEEK_END)
        return struct.unpack("<II", stream.read())


def check_header(path: Path) -> None:
    """Raise OSError if the text header of `path` is malformed in a way that crashes ITK's readers."""
    suffix = get_image_suffix(path)
    if suffix in NRRD_SUFFIXES:
        fields = (line for line in read_text_header(path)[0].splitlines() if not re.match(rb"#|[^:\0]*:=", line))
        if any(len(field) > _MAX_NRRD_FIELD_BYTES for field in fields):
            raise OSError("its header is damaged")
    elif suffix in META_IMAGE_SUFFIXES:
        counts = re.findall(rb"NDims[^=:]*[=:](.*)", read_text_header(path)[0])
        if [count.strip() for count in counts] not in ([b"2"], [b"3"], [b"4"], [b"5"]):
            raise OSError("its header is damaged")


def check_integrity(path: Path, image: sitk.Image) -> None:
    """Raise EOFError, OSError or zlib.error unless the file at `path` contains all of the `image` read from it."""
    suffix, voxels = get_image_suffix(path), get_array_view(image)
    if suffix in NRRD_SUFFIXES:
        _check_nrrd(path, voxels)
    elif suffix in META_IMAGE_SUFFIXES:
        _check_meta_image(path, voxels)
    elif suffix in BITMAP_SUFFIXES:
        _check_bitmap(path)
    elif image.HasMetaDataKey("bitpix"):  # Analyze format; `path` is either the header or the data file.
        data_file = next(filter(Path.exists, find_data_files(path)), path)
        _check_length(data_file, voxels.size * int(image.GetMetaData("bitpix")) // 8)
    elif suffix in _MIN_HEADER_BYTES:
        _check_length(path, _MIN_HEADER_BYTES[suffix] + voxels.nbytes)


def find_data_files(header: Path) -> list[Path]:
    """Return the candidate data files of the detached `header`, or an empty list if it is not a detached header.

    For a DICOM series, these are the slices in its directory.
    """
    if is_series(header):
        return list_slice_files(header)
    suffix = get_image_suffix(header)
    if suffix == ".hdr":
        return [header.with_suffix(extension) for extension in (".img", ".IMG", ".img.gz")]
    if suffix not in (*NRRD_SUFFIXES, *META_IMAGE_SUFFIXES):
        return []
    with header.open("rb") as stream:
        prefix = stream.read(4 * CHUNK_BYTES)
    if suffix in NRRD_SUFFIXES:
        match = re.search(rb"(?im)^data ?file: (.*)", re.split(rb"\n\r?\n", prefix, maxsplit=1)[0])
    else:
        match = re.search(rb"(?m)^[ \t]*ElementDataFile[ \t]*[=:](.*)", prefix)
    name = os.fsdecode(match[1].strip()) if match else "LOCAL"
    return [] if name.upper() == "LOCAL" else [header.parent / name]


def read_text_header(path: Path) -> tuple[bytes, Path, int]:
    """Return the header of an NRRD or MetaImage, the file that contains its voxels, and their byte offset there."""
    end_pattern = rb"\r?$" if get_image_suffix(path) in NRRD_SUFFIXES else rb"\s*ElementDataFile"
    lines = []
    with path.open("rb") as stream:
        while (line := stream.readline(MAX_TEXT_BYTES)) and not re.match(end_pattern, line):
            lines.append(line)
            check_limit(stream.tell(), MAX_TEXT_BYTES, "bytes of header", path)
        start = stream.tell()
    data_files = find_data_files(path)
    return b"".join(lines), *((data_files[0], 0) if data_files else (path, start))


def _check_nrrd(path: Path, voxels: Array) -> None:
    """Verify the gzip checksum, which ITK's NRRD reader does not reach."""
    header, data_file, start = read_text_header(path)
    is_compressed = re.search(rb"(?im)^encoding: +gz", header)
    if is_compressed and data_file.exists() and read_gzip_trailer(data_file)[0] != compute_crc32(voxels):
        _count_decompressed_bytes(data_file, start, voxels.nbytes)  # The mismatch may be due to byte or axis order.


def _check_meta_image(path: Path, voxels: Array) -> None:
    """Verify the compressed data. ITK's MetaImage reader returns uninitialised memory if decompression fails."""
    header, data_file, start = read_text_header(path)
    if not re.search(rb"(?m)^\s*CompressedData\s*[=:]\s*[Tt1]", header) or not data_file.exists():
        return
    with data_file.open("rb") as stream:
        stream.seek(-4, os.SEEK_END)
        if int.from_bytes(stream.read()) == zlib.adler32(voxels.data):
            return
        stream.seek(start)
        decompressor, length = zlib.decompressobj(47), 0  # wbits=47 accepts zlib and gzip.
        while not decompressor.eof and length <= voxels.nbytes and (chunk := stream.read(4096)):
            length += len(decompressor.decompress(chunk))
    if not decompressor.eof or length != voxels.nbytes:
        raise EOFError


def _check_bitmap(path: Path) -> None:
    try:
        with Image.open(path) as bitmap:
            for page in ImageSequence.Iterator(bitmap):
                page.load()
            if isinstance(bitmap, TiffImageFile) and bitmap.tag_v2.next:  # It references a missing page.
                raise EOFError
    except (SyntaxError, TypeError, ValueError, Image.DecompressionBombError) as error:
        raise OSError(str(error)) from error


def _check_length(path: Path, min_length: int) -> None:
    with path.open("rb") as stream:
        prefix = stream.read(512)
    length = _count_decompressed_bytes(path, 0, min_length) if prefix.startswith(GZIP_MAGIC) else path.stat().st_size
    if length < min_length and b"\nASCII" not in prefix:
        raise EOFError


def _count_decompressed_bytes(path: Path, start: int, expected: int) -> int:
    """Decompress to the end, where gzip verifies its checksum, or until `expected` bytes are clearly exceeded."""
    length = 0
    with path.open("rb") as stream:
        stream.seek(start)
        with gzip.open(stream) as decompressed:
            while length < expected + CHUNK_BYTES and (chunk := decompressed.read(CHUNK_BYTES)):
                length += len(chunk)
    return length
