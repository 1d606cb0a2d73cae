"""Display of a checked case at the location of its finding."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path

import slicer

import ShapePriorLib as sp
from ShapePriorLib.geometry.surface import Surface
from ShapePriorLib.io.images.anatomy import identify_anatomy
from ShapePriorLib.io.images.formats import get_stem
from ShapePriorLib.io.meshes.files import is_mesh
from ShapePriorLib.reporting.charts import RESIDUAL_SCALE
from ShapePriorLib.worker.calls import Call, Job
from ShapePriorLib.worker.case_files import LabelFile, read_label_file, read_scan_file
from ShapePriorLib.worker.proposal import lift_to_3d

from .coordinates import NodeSpace, swap_lps_ras
from .i18n import _
from .importing import add_label_file, add_scan
from .meshes import create_polydata, show_scalar_mesh, show_solid_mesh
from .model_display import DEVIATION_ROLE, DISPLAY_ROLES
from .nodes import remove_node, remove_nodes_by_role
from .organs import identify_segment, set_parts
from .reference_geometry import ReferenceGeometry
from .scans import read_volume
from .segments import get_segment_names, get_segmentation_version
from .settings import SCAN_ROLE, get_selected_node, select_segmentation, write_setting
from .views import fit_cameras_to, jump_slices_to, show_scan


class FindingViewer:
    """Shows one case at a time. A case loaded from a file is removed for the next, unless it was edited."""

    def __init__(self) -> None:
        self._loaded_nodes: list[slicer.vtkMRMLNode] = []
        self._loaded_version: Hashable = None

    def show_finding(
        self, finding: sp.Finding, related: list[sp.Finding], node: slicer.vtkMRMLNode | None, scan: Path | None
    ) -> Job[None]:
        """Display the case of `finding`, whose other organs' findings are `related`.

        `node` is the case's node if it has one, and `scan` the path of its scan.
        """
        if finding.score is None:
            raise sp.ShapePriorError(f"{finding.name}: {finding.reason}")
        labels = (yield Call(read_label_file, finding.file)) if finding.file and not is_mesh(finding.file) else None
        scan_and_window = (yield Call(read_scan_file, scan)) if labels and scan else None
        self._close_case()
        remove_nodes_by_role(*DISPLAY_ROLES)
        if labels:
            node = add_label_file(finding.name, labels)
            for organ_finding in finding, *related:
                _describe_unnamed_segments(node, labels, organ_finding)
            self._loaded_nodes, self._loaded_version = [node], get_segmentation_version(node)
            if scan and scan_and_window:
                self._loaded_nodes.append(volume := add_scan(get_stem(scan), *scan_and_window))
                node.SetNodeReferenceID(node.GetReferenceImageGeometryReferenceRole(), volume.GetID())
        if node and node.IsA("vtkMRMLSegmentationNode"):
            select_segmentation(node)
            write_setting("segment_id", next(iter(_find_organ_segments(node, finding)), ""))
            if get_selected_node(SCAN_ROLE) or finding.file:
                show_scan(get_selected_node(SCAN_ROLE))  # None clears the previous patient's scan.
        if finding.surface:
            _show_deviation(finding, finding.surface, node)

    def _close_case(self) -> None:
        nodes, self._loaded_nodes = self._loaded_nodes, []
        if nodes and nodes[0].GetScene() and get_segmentation_version(nodes[0]) != self._loaded_version:
            nodes[0].SetDisplayVisibility(False)
        else:
            for node in nodes:
                remove_node(node)


def _find_organ_segments(node: slicer.vtkMRMLSegmentationNode, finding: sp.Finding) -> list[str]:
    """Return the IDs of the segments that have the label values of `finding`, with the organ's own first."""
    row, get_segment = finding.volumes, node.GetSegmentation().GetSegment
    values, organ = (row.label.split("+"), identify_anatomy(row.organ).organ) if row else ([], "")
    ids = [key for value in values for key in get_segment_names(node) if str(get_segment(key).GetLabelValue()) == value]
    # Segments of different layers may have the same value.
    return sorted(ids, key=lambda key: identify_segment(node, key)._replace(side="") != (organ, "", ""))


def _describe_unnamed_segments(node: slicer.vtkMRMLSegmentationNode, file: LabelFile, finding: sp.Finding) -> None:
    """Give `node` what the check was told of its `file`, so that refining uses the same parts and model."""
    if finding.volumes and not file.header and (segment_ids := _find_organ_segments(node, finding)):
        set_parts(node, segment_ids[0], segment_ids[1:])
        if finding.organ:
            node.GetSegmentation().GetSegment(segment_ids[0]).SetName(finding.volumes.organ)


def _show_deviation(finding: sp.Finding, surface: Surface, node: slicer.vtkMRMLNode | None) -> None:
    points, centre = surface.points, surface.points.mean(axis=0) if finding.centre is None else finding.centre
    if node and surface.dimension == 2:
        grid = (
            ReferenceGeometry.from_segmentation(node).grid
            if node.IsA("vtkMRMLSegmentationNode")
            else read_volume(node).grid
        )
        points, centre = lift_to_3d(points, grid), lift_to_3d(centre, grid)
    space, name = NodeSpace.from_node(node), _("Deviation from the model (SD)")
    data = create_polydata(space.to_local(points), surface.cells)
    if finding.surprise is None:
        model = show_solid_mesh(DEVIATION_ROLE, name, data)
    else:
        model = show_scalar_mesh(DEVIATION_ROLE, name, data, finding.surprise, replace(RESIDUAL_SCALE, title=name))
    model.SetAndObserveTransformNodeID(node.GetTransformNodeID() if node else None)
    model.GetDisplayNode().SetVisibility2D(True)
    model.GetDisplayNode().SetSliceIntersectionThickness(3)
    jump_slices_to(space.to_world(centre), centred=True)
    fit_cameras_to(
        swap_lps_ras(points),
        is_planar=surface.dimension == 2,
        facing=None if finding.centre is None else swap_lps_ras(centre),
    )
