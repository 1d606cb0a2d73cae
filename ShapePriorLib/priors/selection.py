"""Selecting q for each term: section 2.4 of Yamada and others."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, to_numeric_array
from ..blas import limit_blas_threads
from ..errors import ShapePriorError
from ..parallel import map_items
from ..progress import Progress, ignore_progress
from .scoring import MAX_REFIT_COUNT, score_samples

CRITERIA = ("loo", "aic")
STEPS_PER_UNIT = 1000
NODE_COUNT = 14
WINDOW_SIZE = 5
BATCH_SAMPLES = 30_000  # Smaller batches contend for the GIL, and larger ones exceed the CPU cache.


@limit_blas_threads()
def select_q(samples: ArrayLike, *, criterion: str = "loo", progress: Progress = ignore_progress) -> Array:
    """Return q* (...) for each term of `samples` (..., M, d), to the nearest 0.001.

    The `criterion` "loo" maximises the leave-one-out likelihood, as the paper's algorithm does, and "aic" minimises
    its equation 12. A term whose samples coincide, or number fewer than d + 3, gets 1.
    """
    samples = _validate_samples(samples, criterion)
    return select_weighted_q(samples, np.ones((1, samples.shape[-2])), criterion=criterion, progress=progress)[0]


def q_scores(samples: ArrayLike, qs: ArrayLike, *, criterion: str = "loo") -> Array:
    """Return the log likelihood (..., Q) that `select_q` maximises, for `samples` (..., M, d) at each of `qs` (Q,).

    It is computed in double precision, with every fold refitted.
    """
    samples, qs = _validate_samples(samples, criterion), np.atleast_1d(qs)
    scores = score_samples(samples.reshape(-1, *samples.shape[-2:]), qs, criterion, precise=True)
    return scores.sum(axis=2).T.reshape(*samples.shape[:-2], len(qs))


def compute_max_q(sample_count: int, d: int) -> float:
    """Return the upper bound of the search for `sample_count` samples in `d` dimensions.

    At nu = d / (sample_count - 2), a fold's scale collapses onto one sample and the likelihood is unbounded. EM
    converges slowly well before that, so the bound is at twice this nu.
    """
    if sample_count < d + 3:
        return 1.0
    return float(np.floor(STEPS_PER_UNIT * (1 + 2 / (d + max(2 * d / (sample_count - 2), 0.15)))) / STEPS_PER_UNIT)


def select_weighted_q(
    samples: Array,
    counts: Array,
    *,
    criterion: str = "loo",
    max_refit_count: int = MAX_REFIT_COUNT,
    progress: Progress = ignore_progress,
) -> Array:
    """Return q* (B, ...) of `samples` (..., M, d), with the samples' scores weighted by each row of `counts` (B, M).

    `max_refit_count` is as in `score_samples`.
    """
    samples = _validate_samples(samples, criterion)
    *term_shape, sample_count, d = samples.shape
    terms, grid = samples.reshape(-1, sample_count, d), _SearchGrid(compute_max_q(sample_count, d), d)
    if grid.candidates[-1] == 1 or not len(terms):
        return np.ones((len(counts), *term_shape))

    def select_batch(batch: Array) -> Array:
        batch = batch.astype(float)
        varies = np.ptp(batch, axis=1).max(axis=1) > 1e-10 * np.abs(batch[:, 0]).max(axis=1)
        totals = score_samples(batch, grid.nodes, criterion, max_refit_count=max_refit_count) @ counts.T
        return np.where(varies, grid.find_maxima(totals).T, 1)

    batch_size = max(BATCH_SAMPLES // sample_count, 32)
    batches = [terms[start : start + batch_size] for start in range(0, len(terms), batch_size)]
    selected = map_items(select_batch, batches, stage="Selecting q", progress=progress)
    return np.hstack(selected).reshape(len(counts), *term_shape)


class _SearchGrid:
    """The `candidates` for q. The score is smooth, so it is computed at a few `nodes` and interpolated between them."""

    def __init__(self, max_q: float, d: int) -> None:
        self.candidates = np.arange(STEPS_PER_UNIT, round(max_q * STEPS_PER_UNIT) + 1) / STEPS_PER_UNIT
        # The score has its highest curvature near both ends of the range, so the nodes are denser there.
        fractions = (self.candidates - 1) * d / 2
        logits = np.log((fractions + 0.08) / (1.1 - fractions))
        self._positions = np.interp(logits, logits[[0, -1]], [0, NODE_COUNT - 1])
        self.nodes = np.interp(np.arange(NODE_COUNT), self._positions, self.candidates)
        self._make_cached_interpolant = cache(self._make_interpolant)

    def find_maxima(self, scores: Array) -> Array:
        """Return the best candidates (...) for `scores` (Q, ...), by polynomial interpolation around the best node."""
        columns = scores.reshape(NODE_COUNT, -1)
        best, maxima = columns.argmax(axis=0), np.empty(columns.shape[1])
        # An outlier makes the score drop steeply near q = 1, so use the smoothest window that contains the best node.
        starts = np.clip(best - np.arange(1, WINDOW_SIZE - 1)[:, None], 0, NODE_COUNT - WINDOW_SIZE)
        roughness = np.take_along_axis(np.abs(np.diff(columns, WINDOW_SIZE - 1, axis=0)), starts, axis=0)
        keys = best * NODE_COUNT + np.choose(roughness.argmin(axis=0), starts)
        for key in np.unique(keys).tolist():
            (node, start), members = divmod(key, NODE_COUNT), np.flatnonzero(keys == key)
            candidates, basis = self._make_cached_interpolant(node, start)
            maxima[members] = candidates[(columns[start : start + WINDOW_SIZE, members].T @ basis).argmax(axis=1)]
        return maxima.reshape(scores.shape[1:])

    def _make_interpolant(self, node: int, start: int) -> tuple[Array, Array]:
        """Return the C candidates near `node`, and the map (`WINDOW_SIZE`, C) to them from the window at `start`."""
        window, near = start + np.arange(WINDOW_SIZE), np.abs(self._positions - node) <= 1
        powers = np.vander(self._positions[near] - node, WINDOW_SIZE)
        return self.candidates[near], np.linalg.solve(np.vander(window - node).T, powers.T)


def _validate_samples(samples: ArrayLike, criterion: str) -> Array:
    if criterion not in CRITERIA:
        raise ShapePriorError(f"criterion must be {' or '.join(CRITERIA)}; got {criterion!r}")
    samples = to_numeric_array(samples, "samples")
    if samples.ndim < 2 or 0 in samples.shape[-2:]:
        raise ShapePriorError(f"samples must have shape (..., cases, dimensions); got {samples.shape}")
    if not np.isfinite(samples).all():
        raise ShapePriorError(f"samples must be finite; got {np.sum(~np.isfinite(samples))} NaN or infinite values")
    return samples
