"""Conversion between a SEG's segment descriptions and the fields of a Slicer `.seg.nrrd` header."""

from __future__ import annotations

from typing import TYPE_CHECKING

import SimpleITK as sitk

from ..anatomy import ORGAN_CODES, identify_anatomy
from ..segment_metadata import Label, read_terminology
from ..voxels import get_text_field

if TYPE_CHECKING:
    from pydicom import Dataset

type CodeFields = tuple[str, ...]
"""A code's scheme, value and meaning."""

_ANATOMICAL_STRUCTURE = ("SCT", "123037004", "Anatomical Structure")
_TISSUE = ("SCT", "85756007", "Tissue")
_SIDE_CODES = {"left": "7771000", "right": "24028007"}


def make_segment_fields(description: Dataset) -> dict[str, str]:
    """Return Slicer's header fields for the name, colour and codes in `description`, without the `SegmentN_` prefix."""
    from highdicom.color import CIELabColor

    type_code = description.SegmentedPropertyTypeCodeSequence[0]
    region = (description.get("AnatomicRegionSequence") or [{}])[0]
    entry = [
        "Segmentation category and type - DICOM master list",
        _format_code(description.SegmentedPropertyCategoryCodeSequence),
        _format_code([type_code]),
        _format_code(type_code.get("SegmentedPropertyTypeModifierCodeSequence")),
        "Anatomic codes - DICOM master list",
        _format_code(description.get("AnatomicRegionSequence")),
        _format_code(region.get("AnatomicRegionModifierSequence")),
    ]
    fields = {"Name": description.get("SegmentLabel") or type_code.CodeMeaning}
    fields["Tags"] = f"TerminologyEntry:{'~'.join(entry)}|"
    if colour := description.get("RecommendedDisplayCIELabValue"):
        channels = CIELabColor.from_dicom_value(colour).to_rgb(clip=True)
        fields["Color"] = " ".join(f"{channel / 255:.4g}" for channel in channels)
    return fields


def create_description(image: sitk.Image, label: Label) -> Dataset:
    """Return the description of `label` in `image`, without a number or an algorithm.

    Its codes are those of Slicer's terminology, or else of the organ that its name states, or else Tissue.
    """
    from highdicom.color import CIELabColor
    from pydicom import Dataset

    fields = {key: get_text_field(image, key) for key in image.GetMetaDataKeys() if key.startswith(label.key or "\0")}
    parts = read_terminology(image, label).split("~")[1:4]
    codes = [code for part in parts if len(code := tuple(part.split("^"))) == 3 and all(code)]
    if len(codes) < 2 or codes[1] == _TISSUE:  # Tissue is Slicer's default.
        codes = _find_organ_codes(label.name)
    category, type_code, *modifiers = map(_create_code, codes)
    if modifiers:
        type_code.SegmentedPropertyTypeModifierCodeSequence = modifiers
    description = Dataset()
    description.SegmentLabel = (label.name or f"Label {label.value}").replace("\\", "/")[:64]
    description.SegmentedPropertyCategoryCodeSequence = [category]
    description.SegmentedPropertyTypeCodeSequence = [type_code]
    if colour := fields.get(label.key + "Color"):
        channels = [round(255 * float(channel)) for channel in colour.split()]
        description.RecommendedDisplayCIELabValue = list(CIELabColor.from_rgb(*channels).value)
    return description


def _find_organ_codes(name: str) -> list[CodeFields]:
    """Return the category, the type and any side for a `name` such as "kidney_left". "Liver tumour" is Tissue."""
    organ, side, lesion = identify_anatomy(name)
    if lesion or not organ:
        return [_TISSUE, _TISSUE]
    modifiers = [("SCT", _SIDE_CODES[side], side.title())] if side else []
    return [_ANATOMICAL_STRUCTURE, ("SCT", ORGAN_CODES[organ], organ.title()), *modifiers]


def _create_code(fields: CodeFields) -> Dataset:
    from highdicom.sr import CodedConcept

    scheme, value, meaning = fields
    return CodedConcept(value, scheme, meaning[:64])


def _format_code(sequence: list[Dataset] | None) -> str:
    keywords = "CodingSchemeDesignator", "CodeValue", "CodeMeaning"
    return "^".join(sequence[0].get(keyword, "") if sequence else "" for keyword in keywords)
