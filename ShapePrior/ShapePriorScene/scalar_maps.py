"""The scalar maps that a model can be coloured by."""

from dataclasses import dataclass

import numpy as np

import ShapePriorLib as sp
from ShapePriorLib.arrays import Array
from ShapePriorLib.geometry.masks import get_length_unit
from ShapePriorLib.reporting.colours import ColourScale, fit_colour_scale
from ShapePriorLib.reporting.q_maps import MapKind, describe_q_map, fit_q_scale, get_q_values

from .i18n import _
from .settings import Settings

_SIGNIFICANT_SUFFIX = "_significant"


@dataclass(frozen=True, eq=False)
class ScalarMap:
    """`values` for each point (N,), or for each edge (E,) if `per_edge`, which are NaN where they are not significant.

    `kind` selects the figure of q* that corresponds to this map.
    """

    description: str
    values: Array
    scale: ColourScale
    per_edge: bool = False
    kind: MapKind = "significant"


def get_map_titles() -> dict[str, str]:
    """Return the title of each value of the `colouring` setting."""
    return {
        "point_q": _("Point q*"),
        "point_q_shrunk": _("Point q*, shrunk"),
        "point_q_spread": _("Point q*, bootstrap spread"),
        "edge_q": _("Edge q*"),
        "edge_q_shrunk": _("Edge q*, shrunk"),
        "edge_q_spread": _("Edge q*, bootstrap spread"),
        "spread": _("Spread of the cases"),
    }


def has_significance_test(colouring: str) -> bool:
    """Return whether the `significant_only` setting applies to `colouring`."""
    return colouring in ("point_q", "edge_q")


def get_selected_map_name(settings: Settings) -> str:
    """Return the key of `get_scalar_maps` that `settings` select."""
    is_masked = settings.significant_only and has_significance_test(settings.colouring)
    return settings.colouring + _SIGNIFICANT_SUFFIX * is_masked


def get_scalar_maps(model: sp.Model) -> dict[str, ScalarMap]:
    """Return the maps of `model`, by name."""
    graph, maps = model.qexp, {}
    suffixes: dict[MapKind, str] = {"significant": _SIGNIFICANT_SUFFIX, "raw": "", "shrunk": "_shrunk"}
    for kind, suffix in suffixes.items():
        text, scale, (point_q, edge_q) = (
            describe_q_map(model, kind),
            fit_q_scale(model, kind),
            get_q_values(model, kind),
        )
        maps[f"point_q{suffix}"] = ScalarMap(text, point_q, scale, False, kind)
        maps[f"edge_q{suffix}"] = ScalarMap(text, edge_q, scale, True, kind)
    std_scale = fit_colour_scale(_("SD of q*"), 0, np.r_[graph.point_q_spread, graph.edge_q_spread].max())
    std_text = _("How much the shrunk q* changes when the cases are resampled. Smaller differences are noise.")
    spread_text = _("The distance from the mean within which 90% of the cases lie.")
    return maps | {
        "point_q_spread": ScalarMap(std_text, graph.point_q_spread, std_scale),
        "edge_q_spread": ScalarMap(std_text, graph.edge_q_spread, std_scale, True),
        "spread": ScalarMap(
            spread_text,
            graph.spread,
            fit_colour_scale(get_length_unit(model.nominal_pixel_width), 0, graph.spread.max()),
        ),
    }
