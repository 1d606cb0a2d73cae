"""The archive format: a zip of `manifest.json` and `.npy` arrays. Loading an archive never runs code.

A dataclass that is saved as a file of its own declares the manifest's `kind` in a class variable, `ARCHIVE_KIND`.
"""

import json
import math
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from tokenize import TokenError
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np

from ...arrays import Array
from ...errors import ShapePriorError
from ..atomic import FilePath, write_atomically
from ..images.formats import get_image_suffix
from ..limits import MAX_STORED_BYTES, MAX_TEXT_BYTES, check_limit
from ..outputs import check_outputs
from ..reading import translate_read_errors
from .records import UnknownContentError, decode_record, encode_record

FORMAT_VERSION = 1
"""Increment this when the meaning of a stored key changes. Older readers reject a new key without an increment."""

BUNDLED_DIRECTORY = Path(__file__).parents[2] / "data"
_MANIFEST_NAME = "manifest.json"
# The exceptions that zipfile, json and numpy raise on malformed input.
_ZIP_ERRORS = (BadZipFile, zlib.error, EOFError, OverflowError, RuntimeError)
_CORRUPTION_ERRORS = (*_ZIP_ERRORS, KeyError, SyntaxError, TokenError, TypeError, ValueError)


def save_archive(value: Any, path: FilePath, *, compress: bool = False) -> None:
    """Write the nested frozen dataclass `value` to `path` atomically. Equal values give identical bytes.

    `compress` deflates the arrays, which is worth its time only if their values have been rounded.
    """
    arrays: dict[str, Array] = {}
    kind = _get_kind(type(value))
    content = encode_record(value, arrays.__setitem__)
    manifest = {"format": "ShapePrior", "kind": kind, "version": FORMAT_VERSION, "content": content}
    check_limit(sum(array.nbytes for array in arrays.values()), MAX_STORED_BYTES, "bytes of arrays", path)
    with (
        write_atomically(path, lambda file: read_archive_kind(file) == kind) as staged,
        ZipFile(staged, "w") as archive,
    ):
        archive.writestr(_create_member(_MANIFEST_NAME), json.dumps(manifest, indent=1, allow_nan=False), ZIP_DEFLATED)
        for name, array in arrays.items():
            if not np.isfinite(array).all():
                raise ShapePriorError(f"{path}: was not written, because {name} holds NaN or infinite values")
            member = _create_member(f"{name}.npy")
            member.compress_type = ZIP_DEFLATED if compress else ZIP_STORED
            with archive.open(member, "w", force_zip64=array.nbytes > 2**30) as stream:
                np.lib.format.write_array(stream, array, (1, 0), allow_pickle=False)


def load_archive[T](record_type: type[T], path: FilePath, check: Callable[[T], None] = lambda _: None) -> T:
    """Read the dataclass of type `record_type` that `save_archive` wrote to `path`.

    The file is rejected if it has a key or an array that no field accepts, or if `check(value)` raises ValueError.
    """
    kind = _get_kind(record_type)
    with translate_read_errors(Path(path)):
        try:
            with ZipFile(path) as archive:
                manifest = _read_manifest(archive, path)
                if manifest["kind"] != kind:
                    raise ShapePriorError(f"{path}: is a {manifest['kind']} file, not a {kind}")
                check_limit(sum(info.file_size for info in archive.infolist()), MAX_STORED_BYTES, "bytes", path)
                # Each array is read once, so that many fields cannot multiply the memory of one large array.
                unread = {info.filename[:-4]: info for info in archive.infolist() if info.filename.endswith(".npy")}
                value = decode_record(manifest["content"], record_type, lambda n: _read_array(archive, unread.pop(n)))
            if unknown := [*unread, *manifest.keys() - {"format", "kind", "version", "content"}]:
                raise UnknownContentError(min(unknown))
            check(value)
            return value
        except UnknownContentError as error:
            cause = "it was written by a newer ShapePrior (please update), or is damaged"
            raise ShapePriorError(f"{path}: has the unknown entry {str(error)[:80]!r}; {cause}") from error
        except _CORRUPTION_ERRORS as error:
            cause = f": {error}" if type(error) is ValueError and str(error).isprintable() else ""
            raise ShapePriorError(f"{path}: is damaged, or is not a ShapePrior {kind}{cause}") from error


def read_archive_kind(path: FilePath) -> str | None:
    """Return the `kind` in the manifest of `path`, such as "model" or "cohort", or None if it is not an archive."""
    try:
        with ZipFile(path) as archive:
            return _read_manifest(archive, path)["kind"]
    except (OSError, ShapePriorError, *_CORRUPTION_ERRORS):
        return None


def is_archive(path: FilePath) -> bool:
    """Return whether `path` is a model or cohort file, possibly a damaged one, rather than an image or a directory."""
    has_archive_suffix = Path(path).suffix in (".shapeprior", ".cohort")
    return not (get_image_suffix(path) or Path(path).is_dir()) and (has_archive_suffix or bool(read_archive_kind(path)))


def check_archive_output(path: FilePath, inputs: Iterable[object] = ()) -> None:
    """Reject an output `path` that has an image suffix, or that `check_outputs` rejects given the `inputs`."""
    if get_image_suffix(path):
        raise ShapePriorError(f"{path}: is an image's name; use .shapeprior for a model, or .cohort for a cohort")
    check_outputs([path], inputs)


def _get_kind(record_type: type) -> str:
    return getattr(record_type, "ARCHIVE_KIND", "record")  # Entries of the resume cache declare no kind.


def _create_member(name: str) -> ZipInfo:
    """Create a member without a timestamp, so that the archive is reproducible."""
    member = ZipInfo(name)
    member.external_attr = 0o644 << 16
    return member


def _read_manifest(archive: ZipFile, path: FilePath) -> dict[str, Any]:
    if any(info.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for info in archive.infolist()):
        raise BadZipFile  # zipfile does not bound the decompressed size for the other methods.
    size = archive.getinfo(_MANIFEST_NAME).file_size
    check_limit(size, MAX_TEXT_BYTES, "bytes of manifest", path)
    with archive.open(_MANIFEST_NAME) as stream:
        manifest = json.loads(stream.read(size))
    if not isinstance(manifest, dict) or manifest["format"] != "ShapePrior" or not str(manifest["kind"]).isidentifier():
        raise BadZipFile
    if decode_record(manifest["version"], int, np.asarray, "version") > FORMAT_VERSION:
        raise ShapePriorError(f"{path}: needs a newer ShapePrior (file version {manifest['version']}); please update")
    return manifest


def _read_array(archive: ZipFile, member: ZipInfo) -> Array:
    with archive.open(member) as stream:
        np.lib.format.read_magic(stream)
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
        if dtype.kind not in "biuf" or math.prod(shape) * dtype.itemsize != member.file_size - stream.tell():
            raise ValueError(f"{member.filename} is not a plain array of its stated size")
        stream.seek(0)
        array = np.lib.format.read_array(stream, allow_pickle=False)
    if not np.isfinite(array).all():
        raise ValueError(f"{member.filename} holds NaN or infinite values")
    return array
