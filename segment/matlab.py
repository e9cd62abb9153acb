"""k-means with the call and the four outputs of MATLAB's `kmeans`."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from segment.arrays import Array, Floats, Seed
from segment.cluster.rows import as_rows, fit_rows
from segment.errors import InputError, OptionError
from segment.keywords import public_api, require_choice
from segment.options import STRATEGIES, ClusterOptions

_STARTS = {"plus": "k-means++", "sample": "random"}
_KEYWORDS = {"init": "start", "n_init": "replicates", "n_clusters": "K"}


@public_api
def kmeans(
    X: ArrayLike,
    K: int | None = None,
    *,
    start: str | ArrayLike = "plus",
    replicates: int = 1,
    max_iter: int = 100,
    empty: str | None = None,
    rng: Seed = 0,
    threads: int | None = None,
) -> tuple[Array, Floats, Floats, Floats]:
    """Cluster rows as MATLAB's `[Idx, C, sumD, D] = kmeans(X, K)` does.

    It runs until no row changes its cluster, or for `max_iter` updates.

    Parameters
    ----------
    X : (N, P) array
        Rows with NaN are left out. A row vector is taken as a column.
    K : int
        The number of clusters. It may be left out when `start` gives the centres.
    start : str or array
        "plus", "sample", another strategy's name, K×P centres, or K×P×R for R replicates.
    replicates : int
        The number of starts to try. The one with the lowest total distance is kept.

    Returns
    -------
    Idx : (N,) labels from 1. They are integers, or floats with NaN if any row was left out.
    C : (K, P) centres
    sumD : (K,) each cluster's summed squared distance
    D : (N, K) squared distances to every centre; NaN for rows left out

    Examples
    --------
    >>> Idx, C, sumD, D = kmeans([[0.0], [2.0], [10.0]], 2, start="strided")
    >>> Idx.tolist(), C.tolist(), sumD.tolist()
    ([1, 1, 2], [[1.0], [10.0]], [2.0, 0.0])
    """
    rows = as_rows(X)
    rows = rows.T if len(rows) == 1 else rows  # A vector is N rows, whichever way it lies.
    is_whole = ~np.isnan(rows).any(axis=1)
    if not is_whole.any():
        raise InputError("every row holds NaN")
    starts: Any
    if isinstance(start, str):
        if K is None:
            raise OptionError("K", "is needed unless start gives the centres")
        require_choice("start", start.lower(), [*_STARTS, *STRATEGIES])
        starts = [_STARTS.get(start.lower(), start.lower())]
    else:
        starts = np.moveaxis(np.asarray(start), 2, 0) if np.ndim(start) == 3 else [start]
    whole = rows if is_whole.all() else rows[is_whole]
    try:
        options = ClusterOptions(
            K, n_init=replicates, max_iter=max_iter, tol=0, empty=empty, rng=rng, threads=threads
        )
        fits = [fit_rows(whole, replace(options, init=init)) for init in starts]
    except OptionError as error:
        raise OptionError(_KEYWORDS.get(error.option, error.option), error.problem) from None
    fit = min(fits, key=lambda fit: fit.inertia)

    distances = cdist(rows, fit.centers, "sqeuclidean")
    own = distances[np.flatnonzero(is_whole), fit.labels]
    labels = np.empty(len(rows), int) if is_whole.all() else np.full(len(rows), np.nan)
    labels[is_whole] = fit.labels + 1
    return (
        labels,
        fit.centers,
        np.asarray(np.bincount(fit.labels, own, len(fit.centers))),
        distances,
    )
