"""k-means on the rows of an N×d array."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from segment.arrays import Array, Floats, kernel_dtype
from segment.cluster.blocks import pack, row_blocks
from segment.cluster.fit import Run, fit
from segment.cluster.lloyd import nearest_labels
from segment.cluster.morton import morton_order
from segment.cluster.samples import Samples
from segment.cluster.starts import Order
from segment.errors import InputError
from segment.notices import quietly
from segment.options import ClusterOptions, thread_count

_MANY_ROWS, _MANY_CLUSTERS = 1 << 14, 20  # From here on, sorting rows saves more than it costs.


@dataclass(frozen=True, eq=False)
class Fit:
    """The result of `kmeans`.

    Attributes
    ----------
    labels : (N,) int32
        Each row's cluster, from 0 in starting order.
    centers : (k, d) float64
        In feature units: multiply by `scale` for the columns' own.
    inertia : float
        The summed squared distance from rows to their centres.
    n_iter, converged : int, bool
        The number of centre updates, and whether the last one met `tol`.
    path : (n_iter + 1, k, d) float64
        The centres at the start and after each update.
    scale : (d,) float64
        What each column was divided by: 1 unless standardized.
    scores : dict
        The score of each k that "auto" tried.
    rivals : dict
        The inertia of each strategy that "all" tried.
    """

    labels: Array = field(repr=False)
    centers: Floats
    inertia: float
    n_iter: int
    converged: bool
    path: Floats = field(repr=False)
    scale: Floats = field(repr=False)
    scores: dict[int, float] = field(repr=False)
    rivals: dict[str, float] = field(repr=False)


def fit_rows(
    X: ArrayLike,
    options: ClusterOptions,
    weights: Floats | None = None,
    observe: Callable[[Fit], None] | None = None,
) -> Fit:
    """Return the best k-means fit of the (N, d) rows `X`, with optional positive (N,) weights.

    `observe` is called with the result of every start.
    """
    rows = as_rows(X)
    threads, order = thread_count(options.threads), None
    if len(rows) >= _MANY_ROWS and _requested_clusters(options) >= _MANY_CLUSTERS:
        order = morton_order(rows, threads)
    samples = _samples_of(rows, threads, weights, order)
    if options.standardize:
        samples = samples.rescaled(samples.deviations())

    def fit_of(run: Run, labels: Array | None) -> Fit:
        ids = np.zeros(len(run.centers), np.int32)
        ids[run.kept] = np.arange(len(run.kept))
        labels = nearest_labels(samples, run.centers) if labels is None else labels
        row_ids = ids.take(labels.reshape(-1)[: len(rows)])
        if order is not None:
            row_ids[order] = row_ids.copy()
        return Fit(
            row_ids,
            run.centers[run.kept],
            run.inertia,
            run.n_iter,
            run.converged,
            run.path[:, run.kept],
            samples.blocks.divisor,
            run.scores,
            {rival.start: rival.inertia for rival in run.rivals},
        )

    own_order = Order(len(rows), lambda indices: samples.to_features(rows[indices]))
    watch = (lambda run, labels: observe(fit_of(run, labels))) if observe else None
    return fit_of(*fit(samples, options, own_order, watch))


def fit_codebook(rows: Array, size: int, n_samples: int, max_iter: int) -> Floats:
    """Return up to `size` codewords, (k, d), by k-means on about `n_samples` of (n, d) `rows`."""
    samples = rows[:: len(rows) // n_samples | 1]
    options = ClusterOptions(min(size, len(samples)), n_init=1, max_iter=max_iter, threads=1)
    with quietly():  # Too few distinct rows simply give a smaller codebook.
        return fit_rows(samples, options).centers


def nearest_rows(X: ArrayLike, centers: Floats, threads: int | None = None) -> Array:
    """Return the (N,) index of the nearest of the (k, d) `centers` to each of the (N, d) rows."""
    rows = as_rows(X)
    samples = _samples_of(rows, thread_count(threads))
    labels = nearest_labels(samples, np.asarray(centers, np.float64))
    return labels.reshape(-1)[: len(rows)].astype(np.int32)


def as_rows(X: ArrayLike) -> Array:
    """Return `X` as an (N, d) array of a type that kernels take, or raise `InputError`."""
    try:
        rows = np.asarray(X)
        rows = rows if rows.dtype.kind != "O" else rows.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"the rows must be numbers, equally many in each: {error}") from None
    if rows.dtype.kind not in "buif":
        raise InputError(f"the rows must be real numbers, not {rows.dtype}")
    if rows.ndim not in (1, 2) or rows.size == 0:
        raise InputError(
            f"expected N×d numbers, got shape {rows.shape}; images go to segment_image"
        )
    if np.ma.is_masked(X):
        raise InputError("the rows have masked values; drop or fill them first")
    return rows.astype(kernel_dtype(rows.dtype), copy=False).reshape(len(rows), -1)


def _requested_clusters(options: ClusterOptions) -> int:
    """Return the number of clusters that the options ask for, or 0 if they leave it open."""
    if isinstance(options.init, str):
        return 0 if isinstance(options.n_clusters, str) else options.n_clusters or 0
    return operator.length_hint(options.init)


def _samples_of(
    rows: Array, threads: int, weights: Floats | None = None, order: Array | None = None
) -> Samples:
    """Return the (N, d) rows as samples, in `order` if given. All values must be finite."""
    n_rows, n_columns = rows.shape
    values = pack(rows, range(n_columns), threads, order)
    if weights is not None and order is not None:
        weights = weights[order]
    blocks = row_blocks(values, n_rows, np.zeros(n_columns), np.ones(n_columns), weights)
    samples = Samples(blocks, threads)
    if not np.isfinite(samples.moments.scatter):
        bad = np.flatnonzero(~np.isfinite(rows).all(axis=1))
        if len(bad):
            raise InputError(f"row {bad[0]} holds NaN or infinity; drop or fill such rows first")
        raise InputError("the values are too large to square; scale them down first")
    return samples
