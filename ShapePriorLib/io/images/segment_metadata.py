"""The segment metadata in an image's header, as Slicer writes it in a `.seg.nrrd` and MITK in a multilabel NRRD."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from xml.etree import ElementTree

import SimpleITK as sitk

from ...errors import ShapePriorError
from ..atomic import FilePath
from .formats import DICOM_SUFFIXES, META_IMAGE_SUFFIXES, NRRD_SUFFIXES, get_image_suffix
from .voxels import get_text_field

_MITK_GROUPS_KEY = "org.mitk.multilabel.segmentation.labelgroups"
_MITK_LEGACY_KEY = re.compile(r"org\.mitk\.label_(\d+)_\d+")


@dataclass(frozen=True)
class Label:
    """The voxels that equal `value` in one `layer`. For a Slicer segment, `key` is its header fields' prefix."""

    value: int
    layer: int = 0
    name: str = ""
    key: str = ""

    def __str__(self) -> str:
        return f"{self.name!r}" if self.name else str(self.value)


def read_named_labels(image: sitk.Image, name: str) -> list[Label]:
    """Return the segments that the metadata of `image` lists, if any. Messages call the image `name`."""
    return _read_slicer_labels(image, name) or _read_mitk_labels(image, name)


def read_terminology(image: sitk.Image, label: Label) -> str:
    """Return Slicer's terminology entry for `label` in `image`, or an empty string."""
    entry = re.search(r"TerminologyEntry:([^|]*)", _get_metadata(image, label.key + "Tags", "") if label.key else "")
    return entry[1] if entry else ""


def describe_metadata_loss(image: sitk.Image, path: FilePath) -> str | None:
    """Return a note if the format of `path` does not preserve the segment metadata of `image`, otherwise None."""
    labels, suffix = read_named_labels(image, str(path)), get_image_suffix(path)
    if not labels or suffix in (*NRRD_SUFFIXES, *DICOM_SUFFIXES):
        return None
    if suffix not in META_IMAGE_SUFFIXES:
        return f"The {suffix} format drops the segment names, colours and terminology. Save as .nrrd to keep them."
    if not all(label.name.isascii() for label in labels):
        return f"Slicer and ITK can truncate non-ASCII segment names in a {suffix} file. Save as .nrrd to keep them."
    return None


def reset_extent(image: sitk.Image, label: Label) -> None:
    """Set the extent of `label` to the whole `image`, in place. Slicer would hide voxels added outside the extent."""
    if label.key:
        image.SetMetaData(label.key + "Extent", " ".join(f"0 {size - 1}" for size in image.GetSize()))


def _read_slicer_labels(image: sitk.Image, name: str) -> list[Label]:
    labels: list[Label] = []
    for index in count():
        key = f"Segment{index}_"
        if not image.HasMetaDataKey(key + "ID") and not image.HasMetaDataKey(key + "Name"):
            break
        # Before Slicer 4.11, every segment had its own layer and the value 1.
        value, layer = _get_metadata(image, key + "LabelValue", "1"), _get_metadata(image, key + "Layer", str(index))
        if image.GetNumberOfComponentsPerPixel() == 1 and image.HasMetaDataKey(key + "LabelValue"):
            layer = _get_metadata(image, key + "Layer", "0")
        if not (value.isdecimal() and layer.isdecimal() and int(layer) < image.GetNumberOfComponentsPerPixel()):
            raise ShapePriorError(f"{name}: its header gives segment {index} an invalid label value or layer")
        labels.append(Label(int(value), int(layer), _get_metadata(image, key + "Name", ""), key))
    return labels


def _read_mitk_labels(image: sitk.Image, name: str) -> list[Label]:
    try:
        labels = [Label(int(value), layer, str(text)) for value, layer, text in _parse_mitk_fields(image)]
    except (AttributeError, LookupError, RecursionError, SyntaxError, TypeError, ValueError) as error:
        raise ShapePriorError(f"{name}: the MITK label list in its header is damaged") from error
    layer_count = image.GetNumberOfComponentsPerPixel()
    if any(label.layer >= layer_count for label in labels):
        raise ShapePriorError(f"{name}: its header lists more MITK label groups than its {layer_count} layer(s)")
    return [label for label in labels if label.value]  # The legacy format lists the background as "Exterior".


def _parse_mitk_fields(image: sitk.Image) -> Iterator[tuple[int | str, int, str]]:
    """Yield each label's value, layer and name, from JSON or else from the legacy format's XML field per label."""
    if image.HasMetaDataKey(_MITK_GROUPS_KEY):
        for layer, group in enumerate(json.loads(image.GetMetaData(_MITK_GROUPS_KEY))):
            yield from ((label["value"], layer, label.get("name", "")) for label in group.get("labels") or ())
        return
    for match in filter(None, map(_MITK_LEGACY_KEY.fullmatch, image.GetMetaDataKeys())):
        label = ElementTree.fromstring(re.sub(r"<\?xml.*?\?>", "", image.GetMetaData(match[0])))
        value, text = (label.findall(f"property[@key='{key}']/*")[0].attrib["value"] for key in ("value", "name"))
        yield value, int(match[1]), text


def _get_metadata(image: sitk.Image, key: str, default: str) -> str:
    return get_text_field(image, key).strip() if image.HasMetaDataKey(key) else default
