"""The text fields of a MetaImage header, which SimpleITK reads and writes incorrectly."""

import re
from pathlib import Path

import SimpleITK as sitk

from .integrity import read_text_header
from .voxels import copy_image, decode_header_text


def restore_text_fields(image: sitk.Image, path: Path) -> None:
    """Restore the metadata of `image` from the header at `path`. ITK strips each value's trailing non-ASCII bytes."""
    for key, value in re.findall(rb"(?m)^\s*([!-~]+?)[ \t]*=(.*)", read_text_header(path)[0]):
        if not value.isascii() and image.HasMetaDataKey(key.decode()):
            image.SetMetaData(key.decode(), decode_header_text(value.strip()))


def join_multiline_fields(image: sitk.Image) -> sitk.Image:
    """Return `image`, or a copy with each metadata value on one line. ITK writes line breaks without escaping them."""
    keys = [key for key in image.GetMetaDataKeys() if key.isprintable() and "\n" in image.GetMetaData(key).strip()]
    joined = copy_image(image) if keys else image
    for key in keys:
        joined.SetMetaData(key, " ".join(joined.GetMetaData(key).splitlines()))
    return joined
