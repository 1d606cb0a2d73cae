"""Descriptions of a model or a cohort, as text and as JSON-compatible data."""

from dataclasses import asdict
from typing import Any

import numpy as np

from ..analysis.measures import EXPLAINED_VARIANCE, count_required_modes
from ..cohort import Cohort
from ..geometry.masks import format_size
from ..model.model import Model

type Description = tuple[str, dict[str, Any]]


def describe_model(model: Model) -> Description:
    """Return a text table and a dictionary that describe `model`. Sizes in the dictionary are in mm³, or mm² in 2D."""
    variances = model.pca.variances
    mode_count = count_required_modes(model.pca)
    quartiles = {
        name: np.percentile(values, [25, 50, 75]).round(3).tolist()
        for name, values in (("point_q", model.point_q), ("edge_q", model.edge_q))
    }
    patients = "" if model.patients in (None, model.cases) else f" of {model.patients:,} patients"
    point_count, edge_count = int(model.significant_points.sum()), int(model.significant_edges.sum())
    significance = f"significant at {point_count:,} of the points and {edge_count:,} of the edges (family-wise 5%)"
    rows = {
        "Cases": f"{model.cases:,}{patients}, aligned {'with' if model.scaled else 'without'} scale",
        "Shape": f"{len(model.mean):,} points and {len(model.edges):,} edges, in {model.dimension}D",
        "Mean size": format_size(model.surface.size, model.dimension, model.nominal_pixel_width),
        "Modes": f"{mode_count} of {len(variances)} hold {EXPLAINED_VARIANCE:.0%} of the variance",
        "q* of points": "median {1:.3f}, quartiles {0:.3f} and {2:.3f}".format(*quartiles["point_q"]),
        "q* of edges": "median {1:.3f}, quartiles {0:.3f} and {2:.3f}".format(*quartiles["edge_q"]),
        "Heavy tails": significance if model.significance else "not tested; build the model again to test them",
        "Priors": ", ".join(model.prior_names),
    }
    if model.ssc:
        rows["Privacy"] = f"this file holds the {len(model.ssc.shapes):,} training shapes themselves, for ssc"
    if model.appearance:
        rows["Appearance"] = "learned, so it can segment images"
    if model.network:
        rows["Network"] = "bundled, so it can segment CT scans"
    if model.frame:
        rows["Landmarks"] = f"{len(model.frame.names)}" + ", from other structures" * model.frame.automatic
    data = {
        "kind": "model",
        "cases": model.cases,
        "patients": model.patients,
        "scaled": model.scaled,
        "dimension": model.dimension,
        "points": len(model.mean),
        "edges": len(model.edges),
        "mean_size": model.surface.size,
        "modes": len(variances),
        "modes_for_95_percent": mode_count,
        **{f"{name}_quartiles": values for name, values in quartiles.items()},
        "significant_points": point_count if model.significance else None,
        "significant_edges": edge_count if model.significance else None,
        "priors": list(model.prior_names),
        "holds_shapes": model.ssc is not None,
        "appearance": model.appearance is not None,
        "landmarks": list(model.frame.names) if model.frame else [],
        "card": model.card,
    }
    return f"{_format_rows(rows)}\n\n{model.card}".strip(), data


def describe_cohort(cohort: Cohort) -> Description:
    """Return a text table that summarises `cohort`, and a dictionary that lists its cases and failures."""
    case_count, point_count, dimension = cohort.points.shape
    rows = {
        "Cases": f"{case_count:,}" + (f", and {len(cohort.failures):,} left out" if cohort.failures else ""),
        "Shape": f"{point_count:,} points, in {dimension}D",
    }
    if scored := [(case.quality, case.name) for case in cohort.cases if case.quality is not None]:
        worst, name = min(scored)
        rows["Dice to masks"] = f"mean {np.mean([dice for dice, _ in scored]):.3f}, worst {worst:.3f} ({name})"
    data = {
        "kind": "cohort",
        "dimension": dimension,
        "points": point_count,
        "cases": [{key: getattr(case, key) for key in ("name", "size", "quality", "notes")} for case in cohort.cases],
        "failures": [asdict(failure) for failure in cohort.failures],
    }
    return _format_rows(rows), data


def list_cases(cohort: Cohort) -> str:
    """Return a text table with a row for each case and each failure of `cohort`."""
    rows = {
        case.name: f"{format_size(case.size, cohort.points.shape[2], case.nominal_pixel_width):>10}"
        + (f"  Dice {case.quality:.3f}" if case.quality is not None else "")
        + "".join(f"  {note}" for note in case.notes)
        for case in cohort.cases
    }
    return _format_rows(rows | {failure.name: f"left out: {failure.reason}" for failure in cohort.failures})


def _format_rows(rows: dict[str, str]) -> str:
    width = max(map(len, rows))
    return "\n".join(f"{key:{width}}  {value}" for key, value in rows.items())
