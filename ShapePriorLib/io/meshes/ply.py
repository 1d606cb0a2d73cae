"""A PLY parser. VTK's reader terminates the process on a truncated file, so it is not used."""

from collections.abc import Iterator

import numpy as np

from ...arrays import Array
from ...geometry.surface import Surface

_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4"}
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_MAX_RUN_LENGTH = 1024


def parse_ply(data: bytes) -> Surface:
    """Return the surface in the PLY file content `data`, with each face split into a triangle fan.

    Malformed data raises LookupError, OverflowError, TypeError or ValueError.
    """
    header, rest = data.split(b"end_header", 1)
    body, elements, encoding = rest.partition(b"\n")[2], {}, ""
    for keyword, *words in filter(None, map(str.split, header.decode("latin-1").splitlines())):
        if keyword == "format":
            encoding = words[0]
        elif keyword == "element":
            properties: dict[str, list[str]] = {}
            elements[words[0]] = int(words[1]), properties
        elif keyword == "property" and elements:
            types = ["f8" if encoding == "ascii" else _TYPES.get(word, word) for word in words[:-1] if word != "list"]
            properties[words[-1]] = [_BYTE_ORDERS[encoding] + np.dtype(kind).str[1:] for kind in types]
    if encoding == "ascii":
        body = np.array(body.split(), float).tobytes()
    runs, start = {}, 0
    for name, (count, properties) in elements.items():
        runs[name] = list(_read_runs(body, start, count, properties))
        start += sum(run.nbytes for run in runs[name])
    points = np.concatenate([np.c_[run["x"], run["y"], run["z"]] for run in runs["vertex"]])
    key = "vertex_indices" if "vertex_indices" in elements["face"][1] else "vertex_index"
    fans = [run[key][:, [0, n - 1, n]] for run in runs["face"] for n in range(2, run[key].shape[1])]
    cells = np.concatenate(fans)
    if not 0 <= cells.min() <= cells.max() < len(points):
        raise IndexError
    return Surface(points.astype(float), cells.astype(int))


def _read_runs(body: bytes, start: int, count: int, properties: dict[str, list[str]]) -> Iterator[Array]:
    """Yield an element's rows in runs whose list properties have equal lengths, so that numpy reads a run at once."""
    while count > 0 and properties:
        fields: list[tuple[str, str] | tuple[str, str, tuple[int]]] = []
        for name, types in properties.items():
            if len(types) == 1:
                fields.append((name, types[0]))
            else:
                (length,) = np.frombuffer(body, types[0], 1, start + np.dtype(fields).itemsize)
                fields += [(f"# {name}", types[0]), (name, types[1], (int(min(length, len(body))),))]
        row = np.dtype(fields)
        rows = np.frombuffer(body, row, max(min(count, _MAX_RUN_LENGTH, (len(body) - start) // row.itemsize), 1), start)
        for lengths in (field[0] for field in fields if field[0].startswith("# ")):
            rows = rows[: np.argmax(np.r_[rows[lengths][1:] != rows[lengths][0], True]) + 1]
        yield rows
        start, count = start + rows.nbytes, count - len(rows)
