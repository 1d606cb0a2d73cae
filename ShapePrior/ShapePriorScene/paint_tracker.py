"""Detection of whether the user is still on a slice that they have just painted."""

from collections.abc import Hashable
from dataclasses import replace

from ShapePriorLib.worker.calls import run_in_process

from .editing import Edit
from .segments import SegmentLayers, get_segmentation_version
from .views import find_visible_slices


class PaintTracker:
    """Caches its result until the segmentation or the views change, because it is polled several times a second."""

    def __init__(self) -> None:
        self._cache_key: Hashable = None
        self._cached_result = False

    def is_edited_slice_visible(self, edit: Edit) -> bool:
        """Return whether a view shows a slice that has changed since `edit` was proposed."""
        target, visible_slices = edit.target, tuple(find_visible_slices(edit.geometry))
        cache_key = edit.version, get_segmentation_version(target.node), visible_slices
        if cache_key != self._cache_key:
            self._cache_key = cache_key
            self._cached_result = any(_has_slice_changed(edit, *view) for view in visible_slices)
        return self._cached_result


def _has_slice_changed(edit: Edit, axis: int, index: int) -> bool:
    layers = SegmentLayers(edit.target.node, edit.geometry, [edit.target.segment_id])
    region = run_in_process(layers.read_region(layers.segment_ids, edit.snapshot.get_slice_box(axis, index)))
    return replace(edit.snapshot, editable_region=region).has_slice_changed(edit.snapshot, axis, index)
