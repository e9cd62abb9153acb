"""k-means on the rows of an array."""

from numpy.typing import ArrayLike

from segment.arrays import Seed
from segment.cluster.rows import Fit, fit_rows
from segment.fields import gather
from segment.keywords import suggesting
from segment.options import ClusterOptions, Count


@suggesting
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
        Finite numbers, a row a sample.
    n_clusters : int or "auto", optional
        8 by default, or the number of starting centres. "auto" takes the best of 2 to 12.
    standardize : bool
        Divide each channel or column by its standard deviation.
    init : str or (k, d) array
        "k-means++", "random", "max-min", "mean-std", "first", "strided", "stratified"; "all",
        which keeps the best of those; or the starting centres in feature units.
    n_init : int
        Starts to try; the lowest inertia wins.
    max_iter : int
        The most centre updates; 0 only assigns.
    tol : float
        Stop when the centres' summed squared movement is at most this share of the mean variance.
    empty : {"relocate", "keep"}, optional
        An empty cluster moves to the worst-fitted sample by default, or stays where it is.
    rng : int, numpy.random.Generator or None
        The seed of every random choice.
    threads : int, optional
        All cores by default. It never changes the result.

    Returns
    -------
    Fit

    Examples
    --------
    >>> kmeans([[0, 0], [9, 9], [0, 2], [9, 7]], 2, init="first").centers.tolist()
    [[0.0, 1.0], [9.0, 8.0]]
    """
    return fit_rows(X, gather(ClusterOptions, locals()))
