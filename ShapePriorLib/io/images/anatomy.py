"""Recognising the organ, side and lesion that a segment's name or terminology states."""

import re
from typing import NamedTuple

import SimpleITK as sitk

from .segment_metadata import Label, read_terminology

ORGAN_CODES = {
    "liver": "10200004",
    "spleen": "78961009",
    "kidney": "64033007",
    "lung": "39607008",
    "hippocampus": "5366008",
    "pancreas": "15776009",
    "prostate": "41216001",
    "heart": "80891009",
}
"""The SNOMED CT code of each organ that is recognised."""

_ORGAN_BY_WORD = {organ: organ for organ in ORGAN_CODES} | {"kidneys": "kidney", "lungs": "lung"}
_ORGAN_BY_ADJECTIVE = {"hepatic": "liver", "hepatocellular": "liver", "splenic": "spleen", "renal": "kidney"}
# A lesion's site, where its name states no organ in the words above. It is then no part of the organ that it touches.
_SITE_BY_WORD = {"pancreatic": "pancreas", "pulmonary": "lung", "prostatic": "prostate", "cardiac": "heart"} | {
    site: site
    for site in (
        *("adrenal", "bladder", "bone", "bowel", "breast", "colon", "colonic", "duodenal", "duodenum", "gallbladder"),
        *("gastric", "lymph", "ovarian", "peritoneal", "pleural", "retroperitoneal", "rib", "stomach", "uterine"),
    )
}
_SIDE_BY_WORD = dict.fromkeys(["left", "lt", "l"], "left") | dict.fromkeys(["right", "rt", "r"], "right")
_LESION_PATTERNS = {
    "tumour": re.compile(r"(tumou?r|neoplasm|lesion|carcinoma|cancer)s?|mass(es)?|metastas[ie]s|hcc|rcc"),
    "cyst": re.compile(r"cysts?"),
}
_FILLER_WORDS = {"structure", "of", "entire", "whole", "segment", "segmentation", "seg", "mask", "label"}


class Anatomy(NamedTuple):
    """An `organ` of `ORGAN_CODES`, its `side` (left or right), and a `lesion` (tumour or cyst). Each may be empty.

    For a lesion, `organ` may be another site, such as "colon".
    """

    organ: str = ""
    side: str = ""
    lesion: str = ""


def identify_anatomy(name: str, terminology: str = "") -> Anatomy:
    """Return what a segment is, from its `name` and Slicer's `terminology` entry.

    A name such as "Kidney_L" or "liver tumor 2" comes first, since users rename segments and leave their terminology.
    A part of an organ, such as "liver vessels", is not recognised.
    """
    meanings = [part.split("^")[-1] for part in terminology.split("~")]
    # After the context and the category come the type, its modifier, a context, the region and its modifier.
    named, coded = _parse_words(name), _parse_words(" ".join(meanings[2:4]))
    if coded.lesion:
        coded = _parse_words(" ".join(meanings[2:4] + meanings[5:7]))
    if named.organ in ("", coded.organ) and named.lesion in ("", coded.lesion):
        return Anatomy(*(own or other for own, other in zip(named, coded, strict=True)))
    return named


def identify_label(image: sitk.Image, label: Label) -> Anatomy:
    """Return what `label` is, from the segment metadata of its label map `image`."""
    return identify_anatomy(label.name, read_terminology(image, label))


def _parse_words(text: str) -> Anatomy:
    words = set(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())) - _FILLER_WORDS
    lesion = next((kind for kind, pattern in _LESION_PATTERNS.items() if any(map(pattern.fullmatch, words))), "")
    organ_by_word = _ORGAN_BY_WORD | (_ORGAN_BY_ADJECTIVE if lesion else {})
    organs, sides = ({table[word] for word in words & table.keys()} for table in (organ_by_word, _SIDE_BY_WORD))
    if len(organs) > 1 or not (lesion or (organs and words <= {*organ_by_word, *_SIDE_BY_WORD})):
        return Anatomy()
    organs = organs or {_SITE_BY_WORD[word] for word in words & _SITE_BY_WORD.keys()}
    return Anatomy(min(organs, default=""), min(sides) if len(sides) == 1 else "", lesion)
