"""Clusters as Gaussians about their centres, which give each pixel a cost for each id."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from segment.arrays import Array, Floats, aligned
from segment.jit.compiler import kernel
from segment.jit.lanes import WIDTH, as_lanes, load, multiply_add, store, total

_LEAST_VARIANCE = 1e-8  # Of the whole, so that noise-free clusters have finite costs


class Scatter(NamedTuple):
    """Of all the training pixels together."""

    mean: Floats
    covariance: Floats

    @classmethod
    def of(cls, features: Array, weights: Array) -> Self:
        rows = features[:, weights > 0].astype(np.float64)
        mean = rows.mean(axis=1)
        rows -= mean[:, None]
        return cls(mean, rows @ rows.T / rows.shape[1])


@dataclass(frozen=True, eq=False)
class Mixture:
    means: Floats  # (k, d)
    variance: float  # The same for every cluster and in every direction, as in k-means

    @classmethod
    def about(cls, means: Floats, sizes: Array, scatter: Scatter) -> Self:
        """The variance is that within clusters of these sizes, in the directions that part them."""
        gaps = means - scatter.mean
        between = gaps.T @ (gaps * (sizes / sizes.sum())[:, None])
        whole = np.trace(scatter.covariance)
        within = np.vdot(scatter.covariance - between, between) / (np.trace(between) or 1)
        return cls(means, float(max(within, _LEAST_VARIANCE * whole, 1e-30)))

    def refitted(self, features: Array, beliefs: Array, scatter: Scatter) -> tuple[Self, Floats]:
        """Moved to the means under these beliefs, and the sizes. An empty cluster stays."""
        sizes = beliefs.sum(axis=1, dtype=np.float64)
        sums = np.empty(self.means.shape)
        _weighted_sums(features, beliefs, sums)
        is_empty = sizes[:, None] < 0.5
        means = np.where(is_empty, self.means, sums / np.maximum(sizes, 0.5)[:, None])
        return self.about(means, sizes, scatter), sizes

    def costs(self, features: Array) -> Array:
        """Minus the log-likelihoods, up to a constant: (k, n) for a field's (d, n) features."""
        costs = aligned((len(self.means), features.shape[1]), np.float32)
        _scaled_distances(features, self._rounded_means, 0.5 / self.variance, costs)
        return costs

    @cached_property
    def _rounded_means(self) -> Array:
        return self.means.clip(-1e18, 1e18).astype(np.float32)


@kernel
def _scaled_distances(features: Array, means: Array, factor: float, distances: Array) -> None:
    for at in range(0, features.shape[1], WIDTH):
        for cluster in range(len(means)):
            summed = as_lanes(0, np.float32)
            for feature in range(len(features)):
                gaps = load(features, (feature, at)) - means[cluster, feature]
                summed = multiply_add(gaps, gaps, summed)
            store(distances, (cluster, at), summed * factor)


@kernel
def _weighted_sums(features: Array, beliefs: Array, sums: Floats) -> None:
    """A matrix product, in an order that no library's threads can change."""
    for cluster in range(len(beliefs)):
        for feature in range(len(features)):
            summed = as_lanes(0, np.float64)
            for at in range(0, features.shape[1], WIDTH):
                summed += load(features, (feature, at)) * load(beliefs, (cluster, at))
            sums[cluster, feature] = total(summed)
