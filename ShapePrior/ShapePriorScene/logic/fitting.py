"""Actions that refine, complete and create segments."""

from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any

import slicer

from ShapePriorLib.arrays import Array
from ShapePriorLib.errors import ShapePriorError
from ShapePriorLib.geometry.grid import EMPTY_REGION
from ShapePriorLib.model.loading import list_bundled_models
from ShapePriorLib.worker import fits
from ShapePriorLib.worker.calls import CachedArgument, Call, Job, Steps
from ShapePriorLib.worker.organs import OrganInput, propose_organ_refinement
from ShapePriorLib.worker.proposal import Proposal
from ShapePriorLib.worker.snapshot import SegmentSnapshot

from ..clicks import Points, read_clicks
from ..coordinates import NodeSpace
from ..editing import Edit, MultiOrganEdit, UndoHistory, format_volume_after
from ..i18n import _
from ..importing import add_segmentation
from ..markups import read_control_points
from ..model_storage import cache_model, get_model, get_model_name
from ..organs import find_segment_organ, get_parts, list_organ_segments
from ..preview import Preview
from ..reference_geometry import REFERENCE_GEOMETRY_PARAMETER, ReferenceGeometry
from ..scans import get_scan_cache_key, read_volume
from ..segments import SegmentLayers, TargetSegment, get_segment_names, get_segmentation_version
from ..views import jump_slices_to
from .action import action
from .models import ModelActions

type Segmentation = slicer.vtkMRMLSegmentationNode
type Scan = slicer.vtkMRMLVolumeNode | None


class FitActions(ModelActions):
    """`segment` is a segment's name or ID. Unless the stored model is in use, its name or terminology picks the model.

    `options` are those of the `Model`'s method, and:

    - `parts`: other segments that count as the organ, such as tumours. They never change.
    - `overwrite`: whether additions may take voxels from neighbouring segments.
    - `landmarks`: a markups point list, for a model that was normalised by landmarks.
    - `inside`, `outside`: points that steer the fit, as a markups point list or as world RAS positions in mm.
    - `previous`: an earlier edit. Its voxels are not read and sent again unless the segmentation has changed.
    """

    def __init__(self) -> None:
        super().__init__()
        self.preview = Preview()
        self._history = UndoHistory()

    @action
    def propose_refinement(self, node: Segmentation, segment: str, scan: Scan = None, **options: Any) -> Job[Edit]:
        """Return corrections for `segment` of `node`, optionally using `scan`. The scene is not changed."""
        return self._propose_for_paint(fits.propose_refinement, node, segment, scan, **options)

    @action
    def propose_completion(self, node: Segmentation, segment: str, scan: Scan = None, **options: Any) -> Job[Edit]:
        """Return the completion of the painted slices of `segment`, optionally using `scan`.

        The scene is not changed.
        """
        return self._propose_for_paint(fits.propose_completion, node, segment, scan, **options)

    @action
    def propose_segmentation(
        self,
        node: Segmentation,
        segment: str,
        scan: Scan,
        *,
        parts: Iterable[str] = (),
        overwrite: bool = False,
        previous: Edit | None = None,
        **options: Any,
    ) -> Job[Edit]:
        """Return the organ in `scan`, as an addition to the empty `segment` of `node`. No segment is changed."""
        target = TargetSegment.from_names(node, segment, parts)
        if not target.is_empty:
            raise ShapePriorError(_("{segment} is not empty. Refine or complete it.").format(segment=target.name))
        if not scan:
            raise ShapePriorError(_("Segmenting needs a scan."))
        organ = find_segment_organ(node, target.segment_id)
        if not node.GetSegmentation().GetConversionParameter(REFERENCE_GEOMETRY_PARAMETER):
            node.SetReferenceImageGeometryParameterFromVolumeNode(scan)  # As the Segment Editor does.
        geometry, version = ReferenceGeometry.from_segmentation(node, target.segment_id), get_segmentation_version(node)
        snapshot = yield from _read_snapshot(target, geometry, previous, overwrite=True)
        proposal = yield self._create_call(
            fits.propose_segmentation, organ, target, geometry, snapshot, scan, **options
        )
        edit = Edit(target, geometry, snapshot, version, overwrite, proposal)
        return edit if overwrite or edit.is_stale else (yield from edit.exclude_neighbours())

    @action
    def propose_organ_refinement(self, node: Segmentation, scan: Scan = None, **options: Any) -> Job[MultiOrganEdit]:
        """Return corrections for every segment of `node` that has a bundled model, and moves between those segments.

        `options` are `prior`, `accept`, `sensitivity` and `allow`. The scene is not changed.
        """
        if not (models := list_organ_segments(node)):
            message = _("No segment of {node} is named after a bundled model: {names}.")
            raise ShapePriorError(message.format(node=node.GetName(), names=", ".join(list_bundled_models())))
        names, members = get_segment_names(node), {key: (key, *get_parts(node, key)) for key in models}
        first_id, *other_ids = segment_ids = list(dict.fromkeys(chain(*members.values())))
        organs = [
            OrganInput(names[key], model, [segment_ids.index(member) + 2 for member in members[key]])
            for key, model in models.items()
        ]
        target = TargetSegment(node, first_id, tuple(other_ids))
        geometry, version = ReferenceGeometry.from_segmentation(node, first_id), get_segmentation_version(node)
        layers = SegmentLayers(node, geometry)
        snapshot = SegmentSnapshot(node.GetName(), geometry.grid, (yield from layers.read_region(segment_ids)))
        neighbour_ids = yield from target.find_neighbours(layers, snapshot.editable_region)
        # The neighbours become label 1, which belongs to no organ and so blocks additions.
        regions = [(yield from layers.read_region(neighbour_ids))]
        for segment_id in segment_ids:
            regions += [(yield from layers.read_region([segment_id]))]
        call = Call(propose_organ_refinement, organs, regions, geometry.grid, _cache_scan(scan, geometry), **options)
        return MultiOrganEdit(target, geometry, snapshot, version, False, (yield call), tuple(models))

    def refine(self, node: Segmentation, segment: str, scan: Scan = None, **options: Any) -> Edit:
        """Apply the confident corrections of `propose_refinement`, which takes the same arguments. Return the edit."""
        return self.apply(self.propose_refinement(node, segment, scan, **options))

    def complete(self, node: Segmentation, segment: str, scan: Scan = None, **options: Any) -> Edit:
        """Apply the result of `propose_completion`, which takes the same arguments. Return the edit."""
        return self.apply(self.propose_completion(node, segment, scan, **options))

    @action
    def segment(
        self, scan: slicer.vtkMRMLVolumeNode, prior: str = "auto", *, inside: Points = (), outside: Points = ()
    ) -> Job[Segmentation]:
        """Segment the organ in `scan` with `prior`, as a new node whose description gives the volume and notes."""
        volume, name = read_volume(scan), get_model_name()
        clicks = read_clicks(inside, outside, NodeSpace.from_node(scan), volume.grid)
        arguments = SegmentSnapshot(name, volume.grid, EMPTY_REGION), volume, fits.WarmStartCache(), clicks
        proposal = yield Call(fits.propose_segmentation, cache_model(), *arguments, prior=prior)
        if not scan.GetScene():
            raise ShapePriorError(_("The scan was removed from the scene during segmentation."))
        node_name = _("{scan} segmented").format(scan=scan.GetName())
        node = add_segmentation(node_name, scan, name, proposal.merge_regions("add"))
        estimate = _("Estimated {volume}.").format(volume=format_volume_after(proposal))
        node.SetDescription(" ".join([estimate, *proposal.notes]))
        return node

    @action
    def apply(self, edit: Edit) -> Job[Edit]:
        """Apply the selected corrections of `edit` as one undo step. Raise `ShapePriorError` if `edit` is stale."""
        yield from self._history.apply_edit(edit)
        self.preview.hide()
        return edit

    @property
    def can_undo(self) -> bool:
        return self._history.can_undo

    def undo(self) -> None:
        """Revert the last `apply`. Raise `ShapePriorError` if the segmentation has been edited since."""
        self._history.undo()

    def jump_to(self, edit: Edit, centre: Array) -> None:
        """Move the slice views to `centre` (3,), in the LPS mm of `edit`, such as a correction's centre."""
        jump_slices_to(edit.geometry.space.to_world(centre))

    def _propose_for_paint(
        self,
        fit: Callable[..., Proposal],
        node: Segmentation,
        segment: str,
        scan: Scan,
        *,
        parts: Iterable[str] = (),
        overwrite: bool = False,
        landmarks: slicer.vtkMRMLMarkupsNode | None = None,
        previous: Edit | None = None,
        **options: Any,
    ) -> Job[Edit]:
        target = TargetSegment.from_names(node, segment, parts)
        geometry, version = ReferenceGeometry.from_segmentation(node, target.segment_id), get_segmentation_version(node)
        organ, is_reusable = find_segment_organ(node, target.segment_id), previous and previous.overwrite == overwrite
        snapshot = yield from _read_snapshot(target, geometry, previous if is_reusable else None, overwrite=overwrite)
        if not snapshot.editable_region.voxels.size:
            raise ShapePriorError(_("{segment} is empty. Paint some of the organ first.").format(segment=snapshot.name))
        if (frame := get_model(organ).frame) and not landmarks:
            message = _("This model needs the patient's landmarks, as a point list with these names: {names}.")
            raise ShapePriorError(message.format(names=", ".join(frame.names)))
        options["landmarks"] = read_control_points(landmarks, geometry.space) if frame else None
        proposal = yield self._create_call(fit, organ, target, geometry, snapshot, scan, **options)
        return Edit(target, geometry, snapshot, version, overwrite, proposal)

    def _create_call(
        self,
        fit: Callable[..., Proposal],
        organ: str,
        target: TargetSegment,
        geometry: ReferenceGeometry,
        snapshot: SegmentSnapshot,
        scan: Scan,
        *,
        inside: Points = (),
        outside: Points = (),
        **options: Any,
    ) -> Call:
        """Return the call of `fit`. The worker keeps the model, scan, segment and warm start while they are valid."""
        clicks = read_clicks(inside, outside, geometry.space, geometry.grid)
        model, image = cache_model(organ), _cache_scan(scan, geometry)
        # The key contains the node rather than its ID, because IDs are reused after the scene is closed.
        start_key = fit, target.node, target.segment_id, image and image.version, model.version, options.get("prior")
        start = CachedArgument("last fit", start_key, fits.WarmStartCache)
        segment = CachedArgument("segment", snapshot, lambda: snapshot)
        return Call(fit, model, segment, image, start, clicks, **options)


def _cache_scan(scan: Scan, geometry: ReferenceGeometry) -> CachedArgument | None:
    return (
        CachedArgument("scan", get_scan_cache_key(scan, geometry), lambda: read_volume(scan, geometry))
        if scan
        else None
    )


def _read_snapshot(
    target: TargetSegment, geometry: ReferenceGeometry, previous: Edit | None, *, overwrite: bool
) -> Steps[SegmentSnapshot]:
    if previous and previous.target == target and not previous.is_stale:
        return previous.snapshot
    return (yield from target.read_snapshot(geometry, lock_neighbours=not overwrite))
