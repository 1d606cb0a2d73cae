"""Finding each organ's voxels in a label map: by label, by name or terminology, and with its lesions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from ..errors import ShapePriorError, format_list
from ..geometry.contact import measure_contact, split_components
from ..geometry.grid import Region, merge_regions
from ..io.cases.labels import find_labels
from ..io.images.anatomy import Anatomy, identify_anatomy, identify_label
from ..io.images.formats import get_stem
from ..io.images.segment import Segment
from ..io.images.segment_metadata import Label
from ..io.text import is_same_name
from ..results.multi_organ import OrganResult
from .specification import Organ


class _Match(NamedTuple):
    """An `organ` on one `side`, if that is known, with its `labels`. Its own is the first, unless it has none."""

    organ: Organ
    side: str
    labels: list[Label]


def locate_organs(label_map: Segment, organs: Sequence[Organ], *, omit_unnamed: bool = False) -> list[OrganResult]:
    """Return each of `organs` with its segment in `label_map`, or as absent. One without labels may have two sides.

    With `omit_unnamed`, an organ that no segment names is left out.
    """
    anatomy = _identify_labels(label_map)
    matches = [match for organ in organs for match in _match_organ(organ, label_map, anatomy)]
    if omit_unnamed:
        named = {match.organ for match in matches if match.labels}
        matches = [match for match in matches if match.organ in named]
    if not matches:
        cause = f"no segment is named after {format_list([organ.name for organ in organs])}"
        raise ShapePriorError(f"{label_map.name}: {cause}; give each organ's label, as in liver=6")
    own_labels = [match.labels[0] for match in matches if match.labels]
    for match in matches:
        if any(own_labels.count(label) > (index == 0) for index, label in enumerate(match.labels)):
            raise ShapePriorError(f"{label_map.name}: a label of {match.organ.name} is given to another organ too")
    located = []
    for match, region in zip(matches, _assign_voxels(label_map, matches), strict=True):
        name = f"{match.side} {match.organ.name}".strip()
        segment = replace(label_map, labels=tuple(match.labels), organ=region, organ_name=name)
        outcome = OrganResult(
            name, segment.label_text or "+".join(match.organ.labels), segment, set_index=organs.index(match.organ)
        )
        if not region.voxel_count:
            reason = "no voxel has its label" if match.labels else "no segment has its label or name"
            outcome = replace(outcome, segment=None, status="absent", reason=reason)
        located.append(outcome)
    return located


def _identify_labels(label_map: Segment) -> dict[Label, Anatomy]:
    """Return the anatomy of each label. A file's only label is named after the file."""
    first, *others = label_map.labels
    if not others and not first.name:
        return {first: identify_anatomy(get_stem(label_map.name))}
    return {label: identify_label(label_map.source.image, label) for label in label_map.labels}


def _match_organ(organ: Organ, label_map: Segment, anatomy: dict[Label, Anatomy]) -> Iterator[_Match]:
    expected = identify_anatomy(organ.name)
    if organ.labels:
        own, *parts = (find_labels(label_map, key) for key in organ.labels)
        side = anatomy.get(own[0], Anatomy()).side if own and not expected.side else ""
        yield _Match(organ, side, list(dict.fromkeys(chain(own, *parts))) if own else [])
        return
    if not any(label.name or any(found) for label, found in anatomy.items()):
        raise ShapePriorError(f"{label_map.name}: has no segment names; give each organ's label, as in {organ.name}=1")
    by_side: dict[str, list[Label]] = defaultdict(list)
    for label, found in anatomy.items():
        is_organ = found.organ == expected.organ != "" and expected.side in ("", found.side) and not found.lesion
        if is_organ or is_same_name(label.name, organ.name):
            by_side["" if expected.side else found.side].append(label)
    candidates = list(chain(*by_side.values()))
    if len(candidates) > (1 if "" in by_side else len(by_side)):
        raise ShapePriorError(
            f"{label_map.name}: {organ.name} could be {format_list(candidates)}; "
            f"give its label, as in {organ.name}={candidates[0].value}"
        )
    for side in ("right", "left") if any(by_side) else ("",):
        lesions = [
            label
            for label, found in anatomy.items()
            if found.lesion and found.organ in ("", expected.organ) and (not side or found.side in ("", side))
        ]
        yield _Match(organ, side, by_side[side] and by_side[side] + lesions)


def _assign_voxels(label_map: Segment, matches: Sequence[_Match]) -> list[Region]:
    """Return each organ's voxels. Of a shared or recognised lesion label, it has the lesions that it touches."""
    regions = [[label_map.find_voxels(label) for label in match.labels[:1]] for match in matches]
    for label in dict.fromkeys(label for match in matches for label in match.labels[1:]):
        owners, voxels = [i for i, match in enumerate(matches) if label in match.labels], label_map.find_voxels(label)
        if len(owners) == 1 and matches[owners[0]].organ.labels:
            regions[owners[0]].append(voxels)
            continue
        for lesion in split_components(voxels):
            contact, owner = max((measure_contact(lesion, regions[i][0], label_map.grid), i) for i in owners)
            regions[owner] += [lesion] * (contact > 0)
    return [merge_regions(parts) for parts in regions]
