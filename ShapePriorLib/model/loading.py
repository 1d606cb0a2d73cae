"""Loading and validating model files, including the bundled models."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import ShapePriorError, format_list
from ..io.archive.consistency import check_indices, check_surface
from ..io.archive.storage import BUNDLED_DIRECTORY, load_archive
from ..io.atomic import FilePath
from ..priors.hierarchical import check_hierarchy
from .model import Model


def load_model(source: FilePath = "liver") -> Model:
    """Return the model in the file `source`, or the bundled model of that name."""
    path = resolve_model_path(source)
    if not (path.suffix or path.exists()):
        raise ShapePriorError(f"{source}: no such file; the bundled models are: {format_list(list_bundled_models())}")
    model = load_archive(Model, path, check_model)
    if path.parent != BUNDLED_DIRECTORY:
        return model
    return replace(model, organ_name=path.stem, network=path.stem if path.with_suffix(".network").exists() else "")


load = load_model
"""The public name, `ShapePriorLib.load`."""


def list_bundled_models() -> list[str]:
    """Return the names of the bundled models, in alphabetical order."""
    return sorted(_find_bundled())


def resolve_model_path(source: FilePath) -> Path:
    """Return the path of the model `source`. A bundled model's name takes precedence over a file of the same name."""
    return _find_bundled().get(source, Path(source)) if isinstance(source, str) else Path(source)


def check_model(model: Model) -> None:
    """Raise ValueError if the arrays of `model` are inconsistent. An index out of range would crash VTK."""
    check_surface(model.mean, model.cells)
    edges, point_count = model.edges, len(model.mean)
    check_indices(edges, 2, point_count, "edges")
    for name, values, count in (
        ("point_q", model.point_q, point_count),
        ("edge_q", model.edge_q, len(edges)),
        ("significance.point_p", model.significant_points, point_count),
        ("significance.edge_p", model.significant_edges, len(edges)),
    ):
        if values.shape != (count,):
            raise ValueError(f"{name} must have shape {(count,)}; got {values.shape}")
    for terms in model.qexp.point_terms, model.qexp.edge_terms:
        np.linalg.cholesky(terms.scale.astype(float))  # LinAlgError is a subclass of ValueError.
    if model.hierarchy:
        check_hierarchy(model.hierarchy, model.surface, model.pca)
    for name in model.prior_names:
        # Scoring a shape reads all of a prior's arrays, so this check is independent of their layout.
        try:
            with np.errstate(all="ignore"):
                is_valid = bool(np.isfinite(model.prior(name).typicality(model.mean)))
        except (ArithmeticError, IndexError, TypeError, ValueError):
            is_valid = False
        if not is_valid:
            raise ValueError(f"the {name} prior's arrays are inconsistent with a mean of shape {model.mean.shape}")


def _find_bundled() -> dict[str, Path]:
    return {file.stem: file for file in sorted(BUNDLED_DIRECTORY.glob("*.shapeprior"))}
