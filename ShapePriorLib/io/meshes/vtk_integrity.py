"""Validation of VTK files. VTK's readers terminate the process on a count that they cannot allocate."""

import re
from base64 import b64decode

import numpy as np

_HEADER_BYTES = 1024
_MAX_BLOCK_BYTES = 2**28  # VTK writes 2**15


def has_valid_counts(data: bytes) -> bool:
    """Return whether the counts in the legacy `.vtk` content `data` are consistent with its length.

    VTK's reader would return arbitrary cells for a truncated file.
    """
    for cells in re.finditer(rb"\n[A-Z_]+ \d+ (\d+)\s+OFFSETS .*?CONNECTIVITY \w*?(32|64)?\r?\n", data, re.DOTALL):
        rest, binary = data[cells.end() :], b"\nBINARY" in data[:_HEADER_BYTES]
        if (len(rest) * 8 // int(cells[2] or 32) if binary else len(rest.split())) < int(cells[1]):
            return False
    lines = re.findall(rb"\n(?:POINTS|POLYGONS|LINES|VERTICES|TRIANGLE_STRIPS|CELLS) [^\n]{0,80}", data)
    return all(0 <= int(count) <= len(data) for line in lines for count in re.findall(rb" (-?\d+)", line))


def has_valid_blocks(data: bytes) -> bool:
    """Return whether each compressed, appended array in the `.vtp` content `data` has a valid block header."""
    appended = re.search(rb"<AppendedData([^>]{0,200})>\s*_", data)
    xml = data[: appended.start()] if appended else b""
    if not appended or b"compressor=" not in xml:
        return True
    word = np.dtype((">" if b'"BigEndian"' in xml else "<") + ("u8" if b'header_type="UInt64"' in xml else "u4"))

    def read_words(start: int, count: int) -> list[int]:
        chunk = data[start : start + 4 * -(-count * word.itemsize // 3)]
        return np.frombuffer(chunk if b"raw" in appended[1] else b64decode(chunk, validate=True), word, count).tolist()

    try:
        for offset in re.findall(rb'\soffset="([^"]*)"', xml):
            start = appended.end() + int(offset)
            count, size, last = read_words(start, 3)
            if not last <= size <= _MAX_BLOCK_BYTES or (count and not size) or count > len(data):
                return False
            if sum(read_words(start, 3 + count)[3:]) > len(data):
                return False
    except ValueError:
        return False
    return True
