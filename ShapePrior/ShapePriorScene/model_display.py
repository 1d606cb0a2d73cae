"""3D display of a model: its scalar maps, its training cases and the samples of one term."""

from __future__ import annotations

import numpy as np
import slicer

import ShapePriorLib as sp
from ShapePriorLib.analysis.terms import DrivingCase, TermAnalysis
from ShapePriorLib.arrays import Array
from ShapePriorLib.geometry.alignment import align_to_mean, compute_rms_radius
from ShapePriorLib.geometry.surface import Surface
from ShapePriorLib.reporting.colours import fit_diverging_scale
from ShapePriorLib.reporting.drawing import create_edge_ribbons

from .charts import show_chart
from .colours import remove_legend
from .coordinates import swap_lps_ras
from .i18n import _
from .meshes import (
    create_arrow_glyphs,
    create_outline,
    create_polydata,
    create_ribbons,
    create_sphere_glyphs,
    show_rgb_mesh,
    show_scalar_mesh,
    show_solid_mesh,
)
from .nodes import find_node, remove_nodes_by_role
from .scalar_maps import ScalarMap
from .views import fit_cameras_to

# These strings are stored in saved scenes, so they must not change.
SURFACE_ROLE, PICKER_ROLE = "surface", "probe"
OVERLAY_ROLES = "edges", "arrows", "ordinary", "outliers", "surprise", "outline", "driving case"
EDGES_ROLE, ARROWS_ROLE, INLIERS_ROLE, OUTLIERS_ROLE, DEVIATION_ROLE, OUTLINE_ROLE, CASE_ROLE = OVERLAY_ROLES
DISPLAY_ROLES = SURFACE_ROLE, PICKER_ROLE, *OVERLAY_ROLES
OUTLINE_COLOUR, CASE_COLOUR = (0.25, 0.25, 0.25), (0.0, 0.62, 0.45)
# Fractions of the organ's RMS radius.
EDGE_OFFSET, SAMPLE_RADIUS = 0.006, 0.03


def show_map(model: sp.Model, shape: Array, scalar_map: ScalarMap, *, arrows: bool) -> slicer.vtkMRMLModelNode:
    """Display `shape` (N, d), in the model's LPS frame, coloured by `scalar_map`.

    Return the coloured node. `arrows` adds the edge directions to an edge map.
    """
    _reset_display(model)
    data, name = create_polydata(swap_lps_ras(shape), model.cells), _("Shape model surface")
    # Overlays are offset along the normals to prevent z-fighting.
    offsets = EDGE_OFFSET * compute_rms_radius(shape) * model.surface.with_points(shape).normals
    offset_surface = model.surface.with_points(shape + offsets)
    if scalar_map.per_edge:
        show_solid_mesh(SURFACE_ROLE, name, data).SetDisplayVisibility(model.dimension == 3)
        return _show_edges(offset_surface, model.edges, scalar_map, arrows=arrows)
    if model.dimension == 3 and 0 < (is_shown := np.isfinite(scalar_map.values)).mean() < 1:
        outline = create_outline(swap_lps_ras(offset_surface.points), model.cells, is_shown)
        show_solid_mesh(OUTLINE_ROLE, _("Significant regions"), outline, OUTLINE_COLOUR).GetDisplayNode().SetLineWidth(
            1.5
        )
    return show_scalar_mesh(SURFACE_ROLE, name, data, scalar_map.values, scalar_map.scale)


def show_case(model: sp.Model, points: Array, name: str) -> slicer.vtkMRMLModelNode:
    """Display a case's `points` (N, d) aligned to the mean, with the same colour for corresponding points."""
    _reset_display(model)
    colours = 0.55 + 0.4 * np.sin(2 * swap_lps_ras(model.mean) / compute_rms_radius(model.mean))
    data = create_polydata(swap_lps_ras(align_to_mean(points, model.mean, scale=model.scaled)), model.cells)
    return show_rgb_mesh(SURFACE_ROLE, name, data, colours)


def show_term(model: sp.Model, term: TermAnalysis) -> None:
    """Display the samples of `term` as spheres in a translucent surface, and plot its score against q."""
    remove_nodes_by_role(CASE_ROLE)
    radius = SAMPLE_RADIUS * compute_rms_radius(model.mean)
    show_solid_mesh(
        INLIERS_ROLE,
        _("Training samples"),
        create_sphere_glyphs(swap_lps_ras(term.inliers), radius),
        (0.95, 0.95, 0.95),
    )
    show_solid_mesh(
        OUTLIERS_ROLE,
        _("Outlying samples"),
        create_sphere_glyphs(swap_lps_ras(term.outliers), 1.5 * radius),
        (1, 0.25, 0),
    )
    if surface := find_node(SURFACE_ROLE):
        surface.GetDisplayNode().SetOpacity(0.4)
    q = np.array([term.q])
    optimum = q, np.interp(q, term.q_values, term.scores)
    curves = {_("Score"): (term.q_values, term.scores), "q*": optimum}
    show_chart("term", _("Score against q"), ("q", _("Leave-one-out log likelihood")), curves)


def show_driving_case(model: sp.Model, case: DrivingCase) -> slicer.vtkMRMLModelNode:
    """Display `case` as a translucent surface over the displayed shape."""
    data = create_polydata(swap_lps_ras(case.shape), model.cells)
    node = show_solid_mesh(CASE_ROLE, _("Outlying case"), data, CASE_COLOUR)
    node.GetDisplayNode().SetOpacity(0.35 if model.dimension == 3 else 1)
    node.GetDisplayNode().SetBackfaceCulling(True)
    for part in node, node.GetDisplayNode():
        part.SetSaveWithScene(False)  # It is one patient's shape.
    return node


def show_difference(comparison: sp.Comparison, *, everywhere: bool) -> slicer.vtkMRMLModelNode:
    """Colour the mean by the groups' difference in mm along the normal, where significant or `everywhere`."""
    surface, difference = comparison.surface, comparison.difference
    remove_nodes_by_role(*DISPLAY_ROLES)
    region_centre = swap_lps_ras(comparison.regions[0].centre) if comparison.regions else None
    fit_cameras_to(swap_lps_ras(surface.points), is_planar=surface.dimension == 2, facing=region_centre)
    values = np.where(comparison.significant | everywhere, difference, 0)
    data = create_polydata(swap_lps_ras(surface.points), surface.cells)
    return show_scalar_mesh(
        SURFACE_ROLE, _("Group difference"), data, values, fit_diverging_scale(comparison.unit, difference)
    )


def _show_edges(surface: Surface, edges: Array, scalar_map: ScalarMap, *, arrows: bool) -> slicer.vtkMRMLModelNode:
    """Display `edges` (E, 2) of the LPS `surface`, as ribbons in 3D and lines in 2D, and return their node."""
    points, values, scale = swap_lps_ras(surface.points), scalar_map.values, scalar_map.scale
    if arrows and (is_shown := np.isfinite(values)).any():
        glyphs = create_arrow_glyphs(points, edges[is_shown], scale.title, values[is_shown])
        remove_legend(show_scalar_mesh(ARROWS_ROLE, _("Shape model edge directions"), glyphs, None, scale))
    if surface.dimension == 3:
        corners = swap_lps_ras(create_edge_ribbons(surface, edges, values, scale))
        data = create_ribbons(corners, swap_lps_ras(surface.normals[edges[:, [0, 1, 1, 0]]]))
    else:
        data = create_polydata(points, edges)
    node = show_scalar_mesh(EDGES_ROLE, _("Shape model edges"), data, values, scale, per_cell=True)
    node.GetDisplayNode().SetBackfaceCulling(True)  # Hides the far side even if the surface is translucent.
    return node


def _reset_display(model: sp.Model) -> None:
    remove_nodes_by_role(*OVERLAY_ROLES)
    if not find_node(SURFACE_ROLE):
        fit_cameras_to(swap_lps_ras(model.mean), is_planar=model.dimension == 2)
