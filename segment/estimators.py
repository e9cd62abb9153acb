"""scikit-learn estimators. They need the `sklearn` extra; nothing else imports scikit-learn."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from segment.api.many import fit_many
from segment.arrays import Array, Floats, seed_of
from segment.cluster.rows import fit_rows, nearest_rows
from segment.errors import InputError, OptionError
from segment.image.chunks import open_image
from segment.image.loading import ImageLike
from segment.keywords import fill_docstring, gather, require_choice, require_whole
from segment.notices import listener, listening
from segment.options import ChannelAxis, ClusterOptions, ImageOptions, PixelOptions, thread_count
from segment.plot import render
from segment.results.clustering import Clustering, Model, apply_model, reading_for

try:
    from sklearn import base
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.utils import check_array, check_random_state
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("segment.estimators needs: pip install 'scikit-learn>=1.6'") from error


@fill_docstring
class KMeans(
    base.ClassNamePrefixFeaturesOutMixin,
    base.TransformerMixin,
    base.ClusterMixin,
    base.BaseEstimator,
):
    """Exact k-means with the parameters and attributes of `sklearn.cluster.KMeans`.

    Parameters
    ----------
    n_clusters : int
        The number of clusters.
    init : str, (k, d) array or callable
        Any strategy that `segment.kmeans` takes, the starting centres, or a function of
        (X, n_clusters, random_state) that gives them.
    n_init : int or "auto"
        The number of starts to try, of which the lowest inertia is kept. "auto" is 3.
    max_iter : int
        The maximum number of centre updates.
    verbose, copy_x, algorithm : int, bool, str
        Accepted for compatibility, and ignored.

    Examples
    --------
    >>> KMeans(2, init="first").fit([[0.0], [9.0], [1.0]]).predict([[8.0]]).tolist()
    [1]
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: str | ArrayLike | Callable[..., ArrayLike] = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows.

        Parameters
        ----------
        X : (N, d) array
            Dense rows of finite numbers.
        y : ignored
            Accepted for compatibility with pipelines.
        sample_weight : (N,) array, optional
            The weight of each row.
        """
        require_whole("n_clusters", self.n_clusters, 1)
        options = ClusterOptions(
            self.n_clusters,
            init="k-means++" if callable(self.init) else self.init,
            n_init=ClusterOptions.n_init if self.n_init == "auto" else self.n_init,  # type: ignore[arg-type]
            max_iter=self.max_iter,
            tol=self.tol,
            rng=_seed(self.random_state),
        )
        rows = validate_data(self, X, dtype=[np.float64, np.float32])
        if len(rows) < self.n_clusters:
            raise InputError(f"n_samples={len(rows)} should be >= n_clusters={self.n_clusters}")
        weights = _weights(sample_weight, len(rows))
        used = slice(None) if weights is None or weights.all() else weights > 0
        with listening(listener()._replace(notice=_warn)):
            fits = (
                fit_rows(rows[used], run, None if weights is None else weights[used])
                for run in self._runs(rows, options)
            )
            fit = min(fits, key=lambda fit: fit.inertia)
        # Pipelines rely on the number of centres, so missing ones repeat the last, and never win.
        missing = (0, self.n_clusters - len(fit.centers)), (0, 0)
        self.cluster_centers_ = np.pad(fit.centers, missing, "edge").astype(rows.dtype)
        self.labels_ = (
            fit.labels if len(fit.labels) == len(rows) else nearest_rows(rows, fit.centers)
        )
        self.inertia_, self.n_iter_ = fit.inertia, fit.n_iter
        self._n_features_out = self.n_clusters
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Return the (N,) index of each row's nearest centre.

        Parameters
        ----------
        X : (N, d) array
            Dense rows of finite numbers.
        """
        return nearest_rows(self._checked(X), self.cluster_centers_)

    def transform(self, X: ArrayLike) -> Array:
        """Return the (N, k) distances, not squared, from each row to each centre.

        Parameters
        ----------
        X : (N, d) array
            Dense rows of finite numbers.
        """
        rows = self._checked(X)
        return np.asarray(cdist(rows, self.cluster_centers_), rows.dtype)

    def score(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return minus the inertia of `X`.

        Parameters
        ----------
        X : (N, d) array
            Dense rows of finite numbers.
        y : ignored
            Accepted for compatibility with pipelines.
        sample_weight : (N,) array, optional
            The weight of each row.
        """
        rows = self._checked(X)
        gaps = rows - self.cluster_centers_[nearest_rows(rows, self.cluster_centers_)]
        distances, weights = np.einsum("ij,ij->i", gaps, gaps), _weights(sample_weight, len(rows))
        return -float(distances.sum() if weights is None else distances @ weights)

    def _runs(self, rows: Array, options: ClusterOptions) -> list[ClusterOptions]:
        """Return the options of each fit. If `init` is a function, each start is a fit."""
        if not callable(self.init):
            return [options]
        state = check_random_state(seed_of(options.rng) % 2**32)
        return [
            replace(options, init=self.init(rows, self.n_clusters, random_state=state))
            for _ in range(options.n_init)
        ]

    def _checked(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        rows: Array = validate_data(self, X, dtype=[np.float64, np.float32], reset=False)
        return rows

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


@fill_docstring
class ImageSegmenter(base.TransformerMixin, base.BaseEstimator):
    """Learns one set of clusters from a batch of images, and turns images into their labels.

    A batch is an array with the images along its first axis, or a list of arrays, Pillow images or
    paths. The fitted `model_` is a `segment.Model`.

    Parameters
    ----------
    n_clusters : int or "auto"
        The number of clusters. "auto" takes the best of 2 to 12.
    output : {"labels", "mean"}
        H×W ids from 1, or each pixel as its cluster's fitted mean, in the input's units. Grey
        gives three equal channels, and 8-bit data the three colours that it is shown in.
    features : str or sequence of bool, optional
        Letters from "rgbxy", or a 0/1 mask over the channels and then x and y.
    init : str or (k, d) array
        "k-means++", "random", "max-min", "mean-std", or the starting centres in feature units.
    max_iter : int
        The maximum number of centre updates.

    Examples
    --------
    >>> batch = np.array([[[10, 200]], [[210, 0]]], np.uint8)
    >>> ImageSegmenter(2).fit_transform(batch).tolist()
    [[[1, 2]], [[2, 1]]]
    """

    def __init__(
        self,
        n_clusters: int | str = 8,
        *,
        output: str = "labels",
        features: str | Sequence[bool] | None = None,
        color_space: str = "rgb",
        position_weight: float | None = None,
        smooth: float = 0.0,
        texture: bool = False,
        semantic: bool = False,
        flatten: bool = False,
        find: str | Sequence[str] | None = None,
        standardize: bool = False,
        init: str | ArrayLike = "k-means++",
        n_init: int = 3,
        max_iter: int = 100,
        tol: float = 1e-4,
        min_size: int = 0,
        channel_axis: ChannelAxis = "auto",
        stack_axis: str | None = None,
        bands: str | Sequence[int] | None = None,
        value_range: str | Sequence[float] | None = None,
        nodata: float | None = None,
        spacing: float | Sequence[float] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.output = output
        self.features = features
        self.color_space = color_space
        self.position_weight = position_weight
        self.smooth = smooth
        self.texture = texture
        self.semantic = semantic
        self.flatten = flatten
        self.find = find
        self.standardize = standardize
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.min_size = min_size
        self.channel_axis = channel_axis
        self.stack_axis = stack_axis
        self.bands = bands
        self.value_range = value_range
        self.nodata = nodata
        self.spacing = spacing
        self.random_state = random_state

    def fit(
        self,
        X: Iterable[ImageLike],
        y: object = None,
        marks: Sequence[ImageLike | None] | None = None,
    ) -> Self:
        """Learn the clusters of all the images together.

        Parameters
        ----------
        X : batch of images
            Arrays, Pillow images or paths.
        y : ignored
            Accepted for compatibility with pipelines.
        marks : list, optional
            The strokes on each image, as for `segment.fit_images`. They replace `n_clusters`.
        """
        require_choice("output", self.output, ("labels", "mean"))
        values = self.get_params() | {"rng": _seed(self.random_state), "marks": marks}
        if marks is not None or self.find:
            values["n_clusters"] = None
        options = gather(ImageOptions, values)
        model, _, self._means, _ = fit_many(X, options)
        self.model_ = Model(**vars(model))
        self.cluster_centers_ = self.model_.centers
        return self

    def transform(self, X: Iterable[ImageLike]) -> Array | list[Array]:
        """Return each image's `output`: in one array if all are of one size, or else in a list.

        Parameters
        ----------
        X : batch of images
            Arrays, Pillow images or paths.
        """
        check_is_fitted(self)
        options = gather(PixelOptions, self.get_params())
        threads, reading = thread_count(None), reading_for(self.model_, options)
        results = []
        for image in X:
            pixels = open_image(image, reading, threads, "ImageSegmenter").whole("ImageSegmenter")
            result = apply_model(self.model_, pixels, self.min_size, threads)
            is_mean = self.output == "mean"
            results.append(self._mean_values(result)[result.labels] if is_mean else result.labels)
        return np.stack(results) if len({result.shape for result in results}) == 1 else results

    def _mean_values(self, result: Clustering) -> Array:
        """Return the (k + 1, C) mean of each label from 0, in the image's own units and type."""
        pixels = result.image.whole("ImageSegmenter")
        if pixels.storage == "uint8":
            return render.with_background(self.model_.colors)
        space = self.model_.space
        fitted, own = space.color.range, space.adapted_to(pixels).color.range
        means = (self._means - fitted.low) * (own.span / fitted.span) + own.low
        means = np.pad(means.repeat(3, axis=1) if means.shape[1] == 1 else means, ((1, 0), (0, 0)))
        return (means if pixels.storage == "float" else means.round()).astype(pixels.values.dtype)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags


def _warn(text: str) -> None:
    warnings.warn(text, ConvergenceWarning, stacklevel=2)


def _seed(random_state: Any) -> Any:
    """Return scikit-learn's `random_state` as a value for the library's `rng`."""
    if isinstance(random_state, int | np.integer | np.random.Generator):
        return random_state
    return int(check_random_state(random_state).randint(2**31 - 1))


def _weights(sample_weight: ArrayLike | None, n_rows: int) -> Floats | None:
    """Return `sample_weight` checked and as (n_rows,) floats, or None if it is None."""
    if sample_weight is None:
        return None
    given = np.full(n_rows, sample_weight) if np.isscalar(sample_weight) else sample_weight
    weights: Floats = check_array(
        given, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n_rows,) or (weights < 0).any() or not weights.any():
        problem = f"must be {n_rows} weights that are not negative, and not all zero"
        raise OptionError("sample_weight", problem)
    return weights
