"""Parsing which organs to process: each one's model and labels."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..errors import ShapePriorError
from ..io.atomic import FilePath
from ..io.cases.labels import Labels, split_labels
from ..io.text import normalise_name
from ..model.loading import load_model
from ..model.model import Model

type Specification = str | Iterable[tuple[Model | FilePath, Labels | None]]
"""Text such as "liver=1+2,spleen,pancreas.shapeprior=11", or pairs of a model and its labels."""


@dataclass(frozen=True, eq=False)
class Organ:
    """The organ `name` with its `model`. `labels` are values or segment names: its own first, then its tumours'.

    Without `labels`, it is recognised by a segment's name or terminology.
    """

    name: str
    model: Model
    labels: tuple[str, ...] = ()


def parse_organs(specification: Specification) -> tuple[Organ, ...]:
    """Return the organs of `specification`, loading each model once."""
    load_once, organs = cache(load_model), list[Organ]()
    for source, label in _split_text(specification) if isinstance(specification, str) else specification:
        model = source if isinstance(source, Model) else load_once(source if isinstance(source, str) else Path(source))
        name = model.organ_name or ("organ" if isinstance(source, Model) else Path(source).stem)
        organs.append(Organ(name, model, tuple(map(str, split_labels([] if label is None else label)))))
    if not organs:
        raise ShapePriorError("organs is empty; give each organ's model and label, as in liver=6,spleen=1")
    keys = [normalise_name(organ.labels[0] if organ.labels else organ.name) for organ in organs]
    for key, organ in zip(keys, organs, strict=True):
        if "0" in organ.labels:
            raise ShapePriorError(f"{organ.name}: label 0 is the background; choose another")
        if keys.count(key) > 1:
            raise ShapePriorError(f"organs: {key} is given twice; each organ needs a label of its own")
    return tuple(organs)


def _split_text(text: str) -> Iterator[tuple[str, list[str]]]:
    # A bare number continues the labels before it, as in --label 1,2.
    for item in filter(str.strip, re.sub(r",(?=\s*\d+\s*(,|$))", "+", text).split(",")):
        model, separator, label = (part.strip() for part in item.partition("="))
        if not model or (model[0].isdecimal() and not Path(model).exists()) or (separator and not label.strip("+")):
            raise ShapePriorError(f"organs: {item.strip()!r} is not a model and its label, such as liver=6")
        yield model, label.split("+")
