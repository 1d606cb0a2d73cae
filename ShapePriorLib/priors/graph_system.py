"""The sparse least-squares problem of the graph prior: a unary term per point and a pairwise term per edge."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU, cg, splu

from ..arrays import Array
from ..geometry.surface import build_incidence_matrix


class GraphSystem:
    """The sparsity pattern of the normal equations for `edges` (E, 2) among `point_count` points."""

    def __init__(self, edges: Array, point_count: int) -> None:
        self.incidence = build_incidence_matrix(edges, point_count)
        self._signed_sum = self.incidence.T.tocsr()
        self._unsigned_sum = abs(self._signed_sum)
        rows, columns = np.r_[np.arange(point_count).repeat(2).reshape(-1, 2), edges, edges[:, ::-1]].T
        order = np.lexsort((columns, rows))
        self._block_order = np.r_[np.arange(point_count), np.tile(point_count + np.arange(len(edges)), 2)][order]
        self._columns = columns[order].astype(np.int32)
        self._row_starts = np.r_[0, np.cumsum(np.bincount(rows))].astype(np.int32)

    def solve_displacements(
        self, point_precision: Array, point_rhs: Array, edge_precision: Array, edge_rhs: Array, max_steps: int
    ) -> Array:
        """Return the displacements (N, d) that minimise the sum of the quadratic point and edge terms.

        `point_precision` (N, d, d) and `edge_precision` (E, d, d) weight the terms. `point_rhs` (N, d) and `edge_rhs`
        (E, d) are those precisions times the target displacements. Every conjugate-gradient step lowers the cost, so
        stopping at `max_steps` is safe.
        """
        count, d = point_rhs.shape
        matrix, diagonal = self._build_matrix(point_precision, edge_precision)
        preconditioner = sparse.bsr_array((np.linalg.inv(diagonal), np.arange(count), np.arange(count + 1)))
        rhs = (point_rhs + self._signed_sum @ edge_rhs).ravel()
        return cg(matrix, rhs, rtol=1e-6, maxiter=max_steps, M=preconditioner)[0].reshape(count, d)

    def factorise_matrix(self, point_precision: Array, edge_precision: Array) -> SuperLU:
        """Return the factors of the matrix (N * d, N * d) of `solve_displacements`, for many right-hand sides."""
        matrix = sparse.csc_matrix(self._build_matrix(point_precision, edge_precision)[0])
        return splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})

    def _build_matrix(self, point_precision: Array, edge_precision: Array) -> tuple[sparse.bsr_array, Array]:
        """Return the matrix of the normal equations, and its diagonal blocks (N, d, d)."""
        edge_sums = self._unsigned_sum @ edge_precision.reshape(len(edge_precision), -1)
        diagonal = point_precision + edge_sums.reshape(point_precision.shape)
        blocks = np.concatenate([diagonal, -edge_precision]).take(self._block_order, axis=0)
        return sparse.bsr_array((blocks, self._columns, self._row_starts)), diagonal
