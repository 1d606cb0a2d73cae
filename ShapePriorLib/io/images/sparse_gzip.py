"""The CRC-32 and the gzip stream of a label map. It is mostly zeros, on which zlib would spend most of its time."""

import struct
import zlib
from collections.abc import Iterator
from functools import cache

import numpy as np

from ...arrays import Array

BLOCK_BYTES = 2**14
_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"  # Deflate, with no name and no time.
_POLYNOMIAL, _ALL_BITS, _ONE = 0xEDB88320, 0xFFFFFFFF, 1 << 31  # Polynomials are bit-reversed, as in zlib.


def compute_crc32(voxels: Array, checksum: int = 0) -> int:
    """Return `zlib.crc32(voxels, checksum)` for the contiguous `voxels`."""
    for data, zero_count in _split_at_zeros(voxels):
        checksum = zlib.crc32(data, checksum)
        if zero_count:  # This is zlib.crc32_combine, which needs Python 3.15.
            checksum = _multiply_polynomials(checksum ^ _ALL_BITS, _compute_shift(zero_count)) ^ _ALL_BITS
    return checksum


def compress_voxels(header: bytes, voxels: Array) -> Iterator[bytes]:
    """Yield the pieces of a gzip file that holds `header` and then the contiguous `voxels`."""
    compressor = zlib.compressobj(1, wbits=-15, strategy=zlib.Z_RLE if voxels.itemsize == 1 else 0)

    def compress_piece(data: bytes | memoryview) -> bytes:
        # After a full flush nothing refers back, so the pieces can be joined in any order.
        return compressor.compress(data) + compressor.flush(zlib.Z_FULL_FLUSH)

    zeros = compress_piece(bytes(BLOCK_BYTES))
    yield _GZIP_HEADER + compress_piece(header)
    for data, zero_count in _split_at_zeros(voxels):
        yield compress_piece(data) + zero_count * zeros
    length = (len(header) + voxels.nbytes) & _ALL_BITS
    yield compressor.flush() + struct.pack("<II", compute_crc32(voxels, zlib.crc32(header)), length)


def _split_at_zeros(voxels: Array) -> Iterator[tuple[memoryview, int]]:
    """Yield the bytes of `voxels` in pieces, each with the number of omitted blocks of zeros that follow it."""
    data = voxels.reshape(-1).view(np.uint8)
    is_zero = data[: data.size // BLOCK_BYTES * BLOCK_BYTES].reshape(-1, BLOCK_BYTES).max(axis=1) == 0
    position = 0
    for start, stop in np.flatnonzero(np.diff(is_zero, prepend=False, append=False)).reshape(-1, 2).tolist():
        yield data[position : start * BLOCK_BYTES].data, stop - start
        position = stop * BLOCK_BYTES
    yield data[position:].data, 0


@cache
def _compute_shift(block_count: int) -> int:
    """Return the polynomial by which `block_count` blocks of zeros multiply the CRC register."""
    if block_count == 1:
        return zlib.crc32(bytes(BLOCK_BYTES), _ONE ^ _ALL_BITS) ^ _ALL_BITS
    return _multiply_polynomials(_compute_shift(block_count // 2), _compute_shift(block_count - block_count // 2))


def _multiply_polynomials(first: int, second: int) -> int:
    """Return the product of `first` and `second` over GF(2), modulo the CRC-32 polynomial."""
    product = 0
    for bit in reversed(range(32)):
        product ^= second * (first >> bit & 1)
        second = second >> 1 ^ _POLYNOMIAL * (second & 1)
    return product
