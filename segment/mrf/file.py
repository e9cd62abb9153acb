"""Writing and reading the keys of a model file that hold its Markov random field."""

from typing import Any

import numpy as np

from segment.arrays import Array, Floats
from segment.errors import require_valid
from segment.features.space import FeatureSpace
from segment.mrf.mixtures import GaussianMixture, StudentMixture
from segment.mrf.multiscale import TextureSmoothing
from segment.mrf.smoothing import Smoothing
from segment.options import MAX_SMOOTH, MAX_SMOOTHED_CLUSTERS

_DAMAGED = "bad smoothing"


def smoothing_fields(smoothing: Smoothing) -> tuple[dict[str, Any], dict[str, list[Any]]]:
    """Return the file's "smooth" object, and the further keys of its clusters, as columns."""
    mixture, shared = smoothing.mixture, {"strength": float(smoothing.strength)}
    if isinstance(mixture, GaussianMixture):
        return shared | {"variance": mixture.variance}, {}
    assert isinstance(mixture, StudentMixture)
    columns = {
        "variance": mixture.color_variances.tolist(),
        "covariance": mixture.covariances.tolist(),
    }
    if smoothing.cluster_labels is not None:
        columns["votes_as"] = (smoothing.cluster_labels + 1).tolist()
    return shared | {"projection": mixture.projection.tolist()}, columns


def read_smoothing(
    shared: dict[str, Any], clusters: list[dict[str, Any]], space: FeatureSpace, centers: Floats
) -> Smoothing:
    """Return the field that a file's "smooth" and "clusters" describe, or raise a ValueError."""
    strength, (n_clusters, n_features) = float(shared["strength"]), centers.shape
    cluster_labels, strided = _cluster_labels(clusters), space.groups.strided
    require_valid(0 <= strength <= MAX_SMOOTH and n_clusters <= MAX_SMOOTHED_CLUSTERS, _DAMAGED)
    # Only marks without texture give clusters shared labels, and only they allow a strength of 0.
    require_valid(strength > 0 if cluster_labels is None else not strided, _DAMAGED)
    if not strided and cluster_labels is None:
        return Smoothing(
            strength, GaussianMixture(centers, float(_numbers(shared["variance"], (), 1e-30)))
        )
    size = len(shared["projection"])
    projection = _numbers(shared["projection"], (size, n_features))
    covariances = _numbers([row["covariance"] for row in clusters], (n_clusters, size, size))
    variances = _numbers([row["variance"] for row in clusters], (n_clusters,), 0)
    np.linalg.cholesky(covariances)  # Raises a ValueError unless they are positive definite
    mixture = StudentMixture(centers, projection, covariances, variances, len(space.color))
    return (TextureSmoothing if strided else Smoothing)(strength, mixture, cluster_labels)


def _cluster_labels(clusters: list[dict[str, Any]]) -> Array | None:
    """Return the (k,) labels from 0, or None if the file has none.

    In the file they count up from 1, and only adjacent clusters of one class may share one.
    """
    if not any("votes_as" in row for row in clusters):
        return None
    numbers = _numbers([row["votes_as"] for row in clusters], (len(clusters),))
    steps, ids = np.diff(numbers), [row.get("class", row["id"]) for row in clusters]
    require_valid(
        numbers[0] == 1 and ((steps == 1) | ((steps == 0) & (np.diff(ids) == 0))).all(), _DAMAGED
    )
    return numbers.astype(np.int64) - 1


def _numbers(listed: object, shape: tuple[int, ...], least: float = -1e30) -> Floats:
    """Return nested lists as an array, after checking its shape and its range."""
    numbers = np.array(listed, np.float64)
    require_valid(
        numbers.shape == shape and ((least <= numbers) & (numbers < 1e30)).all(), _DAMAGED
    )
    return numbers
