"""Export of a model's q* maps, as files that Slicer and ParaView open in LPS coordinates."""

from pathlib import Path

import numpy as np

from ..arrays import Array
from ..io.atomic import FilePath
from ..io.meshes.writing import write_mesh
from ..io.outputs import guard_outputs
from ..io.tables.files import write_columns
from .model import Model


def export_maps(model: Model, folder: FilePath, *, overwrite: bool = False) -> list[Path]:
    """Write the point and edge q* maps of `model` to the directory `folder`, as meshes and tables. Return the paths.

    Only the unchanged files of an earlier export are replaced, unless `overwrite` is true.
    """
    graph = model.qexp
    points = {"q": graph.point_q, "q_shrunk": graph.point_q_shrunk, "q_shrunk_sd": graph.point_q_spread}
    edges = {"q": graph.edge_q, "q_shrunk": graph.edge_q_shrunk, "q_shrunk_sd": graph.edge_q_spread}
    if model.significance:
        points = _add_significance(points, model.significant_points, model.significance.point_p)
        edges = _add_significance(edges, model.significant_edges, model.significance.edge_p)
    active_name = "q_significant" if model.significance else "q"
    paths = [Path(folder, name) for name in ("points.vtp", "edges.vtp", "points.csv", "edges.csv")]
    axes = dict(zip("lps", model.mean.T, strict=False))
    with guard_outputs("export", paths, overwrite=overwrite):
        write_mesh(paths[0], model.mean, model.cells, point_data={active_name: points[active_name]} | points)
        write_mesh(paths[1], model.mean, model.edges, cell_data={active_name: edges[active_name]} | edges)
        write_columns(paths[2], {"point": np.arange(len(model.mean)), **axes, **points})
        write_columns(paths[3], {"from": model.edges[:, 0], "to": model.edges[:, 1], **edges})
    return paths


def _add_significance(columns: dict[str, Array], is_significant: Array, p_values: Array) -> dict[str, Array]:
    masked_q = np.where(is_significant, columns["q"], 1)
    return columns | {"q_significant": masked_q, "significant": is_significant.astype(int), "p": p_values}
