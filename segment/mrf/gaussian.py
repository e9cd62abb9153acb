"""Clusters as Gaussians about their centres, which give each pixel a cost for each id."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np

from segment.arrays import Array, Floats, aligned
from segment.jit.compiler import kernel
from segment.jit.lanes import WIDTH, as_lanes, load, minimum, multiply_add, store, total

_LEAST_VARIANCE = 1e-8  # Of the whole, so that noise-free clusters have finite costs


class Refittable(Protocol):
    """What neighbours vote on. Features are (d, n), and beliefs and costs (k, n), on one field."""

    @property
    def means(self) -> Floats: ...

    def costs(self, features: Array) -> Array: ...

    def refitted(self, features: Array, beliefs: Array) -> Self: ...


class Clusters(Refittable, Protocol):
    def reordered(self, order: Array) -> Self: ...


class Scatter(NamedTuple):
    """Of all the training pixels together."""

    mean: Floats
    covariance: Floats

    @classmethod
    def of(cls, features: Array, weights: Array) -> Self:
        rows = features.compress(weights > 0, axis=1).astype(np.float64)
        mean = rows.mean(axis=1)
        rows -= mean[:, None]
        return cls(mean, rows @ rows.T / rows.shape[1])


@dataclass(frozen=True, eq=False)
class Mixture:
    means: Floats  # (k, d)
    variance: float  # The same for every cluster and in every direction, as in k-means
    scatter: Scatter | None = None  # Only refitting needs it.

    @classmethod
    def about(cls, means: Floats, sizes: Array, scatter: Scatter) -> Self:
        """The variance is that within clusters of these sizes, in the directions that part them."""
        gaps = means - scatter.mean
        between = gaps.T @ (gaps * (sizes / sizes.sum())[:, None])
        whole = np.trace(scatter.covariance)
        within = np.vdot(scatter.covariance - between, between) / (np.trace(between) or 1)
        return cls(means, float(max(within, _LEAST_VARIANCE * whole, 1e-30)), scatter)

    def refitted(self, features: Array, beliefs: Array) -> Self:
        """Moved to the means under these beliefs. An empty cluster stays."""
        assert self.scatter
        sizes = beliefs.sum(axis=1, dtype=np.float64)
        sums = np.empty(self.means.shape)
        _weighted_sums(features, beliefs, sums)
        is_empty = sizes[:, None] < 0.5
        means = np.where(is_empty, self.means, sums / np.maximum(sizes, 0.5)[:, None])
        return self.about(means, sizes, self.scatter)

    def reordered(self, order: Array) -> Self:
        return replace(self, means=self.means[order])

    def costs(self, features: Array) -> Array:
        """Minus the log-likelihoods, up to a constant."""
        return squared_distances(features, self.means, 0.5 / self.variance)


def costs_off_field(mixture: Refittable, features: Array) -> Array:
    """(k, n) for any (d, n) features. Only a field's are sure to fill whole vectors."""
    count = features.shape[1]
    return mixture.costs(np.pad(features, ((0, 0), (0, -count % WIDTH))))[:, :count]


def as_float32(numbers: Floats) -> Array:
    """In C order, and small enough to square."""
    return np.ascontiguousarray(numbers.clip(-1e18, 1e18), np.float32)


def squared_distances(features: Array, means: Floats, factors: Floats | float = 1.0) -> Array:
    """(k, n) from a field's (d, n) features to each mean, times that mean's factor."""
    distances = aligned((len(means), features.shape[1]), np.float32)
    scales = np.full(len(means), factors, np.float32)
    _scaled_distances(features, as_float32(means), scales, distances)
    return distances


@kernel
def _scaled_distances(features: Array, means: Array, factors: Array, distances: Array) -> None:
    for at in range(0, features.shape[1], WIDTH):
        for cluster in range(len(means)):
            summed = as_lanes(0, np.float32)
            for feature in range(len(features)):
                gaps = load(features, (feature, at)) - means[cluster, feature]
                summed = multiply_add(gaps, gaps, summed)
            store(distances, (cluster, at), minimum(summed * factors[cluster], 1e30))


@kernel
def _weighted_sums(features: Array, beliefs: Array, sums: Floats) -> None:
    """A matrix product, in an order that no library's threads can change."""
    for cluster in range(len(beliefs)):
        for feature in range(len(features)):
            summed = as_lanes(0, np.float64)
            for at in range(0, features.shape[1], WIDTH):
                summed += load(features, (feature, at)) * load(beliefs, (cluster, at))
            sums[cluster, feature] = total(summed)
