"""The intrinsic Delaunay graph of a surface."""

from math import acos, cos, pi, sqrt

import numpy as np

from ..arrays import Array
from ..geometry.surface import extract_edges


def compute_delaunay_cells(points: Array, cells: Array) -> tuple[Array, Array]:
    """Return the intrinsic Delaunay triangles (K, 3), and the geodesic length (K, 3) of the side opposite each corner.

    An edge of the mesh of `points` (N, 3) and `cells` (K, 3) is flipped while its two opposite angles sum to more than
    pi. The geometry is unchanged: a new edge is straight across its two unfolded triangles. A flip that would
    duplicate an edge is skipped.
    """
    sides = [(a, b, c) for cell in cells.tolist() for a, b, c in (cell, cell[1:] + cell[:1], cell[2:] + cell[:2])]
    apex = {(a, b): c for a, b, c in sides}
    ends = np.array(list(apex))
    length = dict(zip(apex, np.linalg.norm(points[ends[:, 0]] - points[ends[:, 1]], axis=1).tolist(), strict=True))
    pending = [(a, b) for a, b in apex if a < b]
    # Flipping terminates in exact arithmetic. The bound guards against degenerate triangles.
    for _ in range(100 * len(pending)):
        if not pending:
            break
        a, b = pending.pop()
        if (a, b) not in apex or (b, a) not in apex:
            continue
        c, e = apex[a, b], apex[b, a]
        ab, bc, ca, ae, eb = (length[side] for side in ((a, b), (b, c), (c, a), (a, e), (e, b)))
        is_delaunay = _compute_angle(ab, bc, ca) + _compute_angle(ab, ae, eb) <= pi + 1e-9
        if is_delaunay or c == e or (c, e) in apex or (e, c) in apex:
            continue
        squared_length = ca**2 + ae**2 - 2 * ca * ae * cos(_compute_angle(bc, ab, ca) + _compute_angle(eb, ab, ae))
        length[c, e] = length[e, c] = sqrt(max(squared_length, 0))
        del apex[a, b], apex[b, a]
        apex.update({(c, a): e, (a, e): c, (e, c): a, (e, b): c, (b, c): e, (c, e): b})
        pending += [(b, c), (c, a), (a, e), (e, b)]
    triangles = [(a, b, c) for (a, b), c in apex.items() if a < b and a < c]
    return np.array(triangles), np.array([(length[b, c], length[c, a], length[a, b]) for a, b, c in triangles])


def compute_delaunay_edges(points: Array, cells: Array) -> Array:
    """Return the Delaunay edges (E, 2) of `points` (N, d) and `cells` (K, d). On a contour they are its segments."""
    return extract_edges(compute_delaunay_cells(points, cells)[0] if cells.shape[1] == 3 else cells)


def orient_edges(edges: Array, q: Array) -> Array:
    """Return `edges` (E, 2) directed from lower to higher `q` (N,). Ties are broken by index, so there is no cycle."""
    edges = np.sort(edges, axis=1)
    return np.where((q[edges[:, 0]] > q[edges[:, 1]])[:, None], edges[:, ::-1], edges)


def _compute_angle(opposite: float, left: float, right: float) -> float:
    return acos(max(-1, min(1, (left**2 + right**2 - opposite**2) / (2 * left * right or 1))))
