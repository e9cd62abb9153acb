"""k-means on the rows of an array."""

from numpy.typing import ArrayLike

from segment.arrays import Seed
from segment.cluster.rows import Fit, fit_rows
from segment.keywords import gather, public_api
from segment.options import ClusterOptions, Count


@public_api
def kmeans(
    X: ArrayLike,
    n_clusters: Count = None,
    *,
    standardize: bool = False,
    init: str | ArrayLike = "k-means++",
    n_init: int = 3,
    max_iter: int = 100,
    tol: float = 1e-4,
    empty: str | None = None,
    rng: Seed = 0,
    threads: int | None = None,
) -> Fit:
    """Cluster the rows of an array by exact k-means.

    Parameters
    ----------
    X : (N, d) or (N,) array
        Finite numbers, with one sample in each row.

    Returns
    -------
    Fit

    Examples
    --------
    >>> kmeans([[0, 0], [9, 9], [0, 2], [9, 7]], 2, init="first").centers.tolist()
    [[0.0, 1.0], [9.0, 8.0]]
    """
    return fit_rows(X, gather(ClusterOptions, locals()))
