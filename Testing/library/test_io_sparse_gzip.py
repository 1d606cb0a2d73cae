"""The CRC-32 and the compression that skip zeros."""

import gzip
import zlib

import numpy as np
import pytest

from ShapePriorLib.io.images.sparse_gzip import BLOCK_BYTES, compress_voxels, compute_crc32


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
@pytest.mark.parametrize("size", [5, BLOCK_BYTES, 37 * BLOCK_BYTES + 3])
@pytest.mark.parametrize("label_count", [0, 9, 500])
def test_checksum_and_stream_agree_with_zlib(dtype, size, label_count):
    voxels = np.zeros((1, size), dtype)
    voxels[0, np.random.default_rng(0).integers(size, size=label_count)] = 7
    assert compute_crc32(voxels, 12345) == zlib.crc32(voxels, 12345)
    assert gzip.decompress(b"".join(compress_voxels(b"header", voxels))) == b"header" + voxels.tobytes()
