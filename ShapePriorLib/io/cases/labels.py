"""Reading a label map, and selecting the labels of one organ."""

import logging
from collections.abc import Iterable, Sequence
from numbers import Integral

import numpy as np
import SimpleITK as sitk

from ...arrays import Array, Box
from ...errors import MissingLabelError, ShapePriorError, format_list
from ...geometry.grid import Grid, Region, find_bounding_box
from ..atomic import FilePath
from ..images.content import find_label_map_error
from ..images.files import InputImage, read_image
from ..images.formats import get_stem
from ..images.segment import Segment, round_labels
from ..images.segment_metadata import Label, read_named_labels
from ..images.voxels import copy_image, get_layers_and_grid, is_greyscale
from ..meshes.files import is_mesh, read_mesh_as_labels
from ..text import is_same_name, normalise_name

type Source = FilePath | sitk.Image | Segment
type Labels = int | str | Sequence[int | str]
"""A label value, a case-insensitive segment name, or several of either in a sequence or a comma-separated string."""

_logger = logging.getLogger(__name__)


def read_segment(source: Source, label: Labels | None = None, *, name: str = "the mask") -> Segment:
    """Read the label map `source`, and select the union of `label`, or its only label if `label` is None.

    Messages call an in-memory image `name`.
    """
    if isinstance(source, Segment):
        return source
    loaded, layers, grid, named, box = _read_label_map(source, name)
    block = round_labels(layers[box])
    labels = _select_labels(block, named, label, loaded.name)
    union = np.zeros(block.shape[:-1], bool)
    for entry in labels:
        union |= block[..., entry.layer] == entry.value
    if not union.any():
        requested = " or ".join(map(repr, split_labels([] if label is None else label)))
        raise MissingLabelError(f"{loaded.name}: has no label {requested}; it holds {_describe_labels(block, named)}")
    return Segment(loaded, layers, grid, tuple(labels), Region.from_mask(union, box))


def read_label_map(source: Source) -> Segment:
    """Read `source` as a segment of all its labels, which include the named ones that have no voxels."""
    if isinstance(source, Segment):
        return source
    loaded, layers, grid, named, box = _read_label_map(source, "the mask")
    block = round_labels(layers[box])
    labels = named or _find_present_labels(block, named)
    return Segment(loaded, layers, grid, tuple(labels), Region.from_mask(block.any(axis=-1), box))


def find_labels(label_map: Segment, label: Labels) -> list[Label]:
    """Return the labels that `label` selects in `label_map`, which is from `read_label_map`."""
    named = read_named_labels(label_map.source.image, label_map.name)
    return _select_labels(round_labels(label_map.layers[label_map.organ.box]), named, label, label_map.name)


def list_labels(source: FilePath | sitk.Image) -> list[Label]:
    """Return the labels of `source` that have voxels, with their names if the file has segment metadata."""
    _, layers, _, named, box = _read_label_map(source, "the mask")
    return _find_present_labels(round_labels(layers[box]), named)


def list_label_keys(source: FilePath | sitk.Image) -> list[Label]:
    """Return the labels that can be selected in `source`, with or without voxels, or none if it is unreadable."""
    try:
        loaded, layers, _, named, box = _read_label_map(source, "the mask")
    except ShapePriorError:
        return []
    present = named or _find_present_labels(round_labels(layers[box]), named)
    is_organ_file = len(present) == 1 and not named and not isinstance(source, sitk.Image)
    return [Label(present[0].value, name=get_stem(loaded.name))] if is_organ_file else present


def check_labels(label: Labels, labels_by_case: Iterable[Sequence[Label]]) -> None:
    """Raise if `label` has several parts, and one is in none of `labels_by_case`: it would select part of the organ.

    A missing value is only logged if every label was selected, as when `1,2` is applied to livers without tumours.
    """
    requested = {normalise_name(str(key)): key for key in split_labels(label)}
    if len(requested) < 2:
        return
    missing, found, has_unselected = dict(requested), set(), False
    for labels in labels_by_case:
        for entry in labels:
            keys = _list_spellings(entry)
            has_unselected |= keys.isdisjoint(requested)
            missing = {text: key for text, key in missing.items() if text not in keys}
            found.add(str(entry))
        if not missing:
            return
    if len(missing) == len(requested):
        return  # Each case fails with its own message.
    message = f"no case has the label {' or '.join(map(repr, missing.values()))}"
    if has_unselected or any(isinstance(key, str) for key in missing.values()):
        raise ShapePriorError(f"{message}; correct or omit it. The labels are {format_list(sorted(found), 30)}")
    _logger.warning("%s, so only the others were selected", message)


def log_missing_labels(segment: Segment, label: Labels) -> None:
    """Log the parts of `label` that selected no voxel of `segment`. One case cannot show that they are mistakes."""
    if len(keys := split_labels(label)) > 1:
        block = round_labels(segment.layers[segment.organ.box])
        present = _find_present_labels(block, list(segment.labels))
        found = set().union(*map(_list_spellings, present), [normalise_name(get_stem(segment.name))])
        if missing := [repr(key) for key in keys if normalise_name(str(key)) not in found]:
            _logger.warning("%s: has no label %s, so only the others were selected", segment.name, " or ".join(missing))


def split_labels(label: Labels) -> list[int | str]:
    """Return the individual labels in `label`, with numeric strings converted to integers."""
    parts = label.split(",") if isinstance(label, str) else np.array(label, object).ravel().tolist()
    if not all(isinstance(part, str | Integral) for part in parts):
        raise ShapePriorError(f"a label must be an integer or a name, not {label!r}")
    texts = [text for part in parts if (text := str(part).strip())]
    return [int(text) if text.removeprefix("-").isdecimal() else text for text in texts]


def _list_spellings(label: Label) -> set[str]:
    """Return the value and the normalised name of `label`, whose parts count too if the name contains commas."""
    return {str(label.value), *map(normalise_name, (label.name, *label.name.split(",")))}


def _read_label_map(source: FilePath | sitk.Image, name: str) -> tuple[InputImage, Array, Grid, list[Label], Box]:
    """Return a validated label map, its layers, its grid, its named labels and the labelled voxels' bounding box."""
    if isinstance(source, sitk.Image):
        # Copy the voxels: copy-on-write would drop the segment names if the caller later edited the image.
        source = copy_image(source) if read_named_labels(source, name) else sitk.Image(source)
    loaded = InputImage(str(source), read_mesh_as_labels(str(source))) if is_mesh(source) else read_image(source, name)
    layers, grid = get_layers_and_grid(loaded.image, loaded.name)
    named = read_named_labels(loaded.image, loaded.name)
    if layers.shape[-1] > 1 and not named:
        if not is_greyscale(layers):
            raise ShapePriorError(f"{loaded.name}: holds several values per voxel (colours or classes), not labels")
        return _read_label_map(sitk.VectorIndexSelectionCast(loaded.image, 0), loaded.name)
    box = find_bounding_box(layers)[:-1]
    block = layers[box]
    if block.size and (problem := find_label_map_error(block)):
        raise ShapePriorError(f"{loaded.name}: {problem}")
    if not block.size or not (round(block.max()) or round(block.min())):
        raise MissingLabelError(f"{loaded.name}: is empty: no voxel is labelled")
    return loaded, layers, grid, named, box


def _select_labels(block: Array, named: list[Label], label: Labels | None, name: str) -> list[Label]:
    if label is None:
        return [_get_only_label(block, named, name)]
    if not split_labels(label):
        raise ShapePriorError(f"{name}: no label was chosen; it holds {_describe_labels(block, named)}")
    # A segment name may contain commas.
    is_one_name = isinstance(label, str) and any(is_same_name(entry.name, label) for entry in named)
    selected: list[Label] = []
    for key in [str(label)] if is_one_name else split_labels(label):
        if key == 0:
            raise ShapePriorError(f"{name}: label 0 is the background; choose another")
        if isinstance(key, str):
            matches = [entry for entry in named if is_same_name(entry.name, key)]
            if not matches and is_same_name(get_stem(name), key):  # A file per organ is named after the organ.
                matches = [_get_only_label(block, named, name)]
        elif named:
            matches = [entry for entry in named if entry.value == key]
        else:
            limits = np.iinfo(np.int32 if block.dtype.kind == "f" else block.dtype)
            matches = [Label(key)] if limits.min <= key <= limits.max else []
        if len(matches) > 1:
            raise ShapePriorError(f"{name}: label {key!r} could mean {format_list(matches, 30)}; use a unique name")
        selected += matches
    return list(dict.fromkeys(selected))


def _get_only_label(block: Array, named: list[Label], name: str) -> Label:
    value = block.max()
    if not named and value and np.count_nonzero(block == value) == np.count_nonzero(block):
        return Label(int(value))
    present = _find_present_labels(block, named)
    if len(present) != 1:
        description = _describe_labels(block, named)
        raise ShapePriorError(f"{name}: holds several labels ({description}); choose one or more, with --label")
    return present[0]


def _find_present_labels(block: Array, named: list[Label]) -> list[Label]:
    if named:
        return [entry for entry in named if np.any(block[..., entry.layer] == entry.value)]
    # Sort only the first voxel of each run, of which there are far fewer.
    flat = block.ravel()
    return [Label(int(value)) for value in np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[0])) if value]


def _describe_labels(block: Array, named: list[Label]) -> str:
    return format_list(_find_present_labels(block, named), 30) or "no segment that its header names"
