"""Clusters that each have a shape of their own, and heavy tails: Student's t distributions."""

from dataclasses import dataclass, replace
from functools import cached_property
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
class GaussianMixture:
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


RIDGE = 0.01  # The least variance along any projected direction
_DEGREES_OF_FREEDOM = 5
_LEAST_BELIEF = 0.01  # Samples with less are left out of a cluster's moments, to save time.


@dataclass(frozen=True, eq=False)
class StudentMixture:
    means: Floats  # (k, d)
    projection: Floats  # (m, d), to the few directions in which clusters are compared
    covariances: Floats  # (k, m, m), along those directions
    variances: Floats  # (k,), the mean over the first `n_colors` features
    n_colors: int

    @classmethod
    def of(cls, features: Array, beliefs: Array, projection: Floats, n_colors: int) -> Self:
        """With the moments under these beliefs, in which no cluster may be empty."""
        k, (size, n_features) = len(beliefs), projection.shape
        means, covariances = np.zeros((k, n_features)), np.zeros((k, size, size))
        blank = cls(means, projection, covariances, np.zeros(k), n_colors)
        return blank.refitted(features, beliefs)

    def refitted(self, features: Array, beliefs: Array) -> Self:
        """With the moments under these beliefs. An empty cluster stays."""
        means, variances = self.means.copy(), self.variances.copy()
        scatters, sizes = np.zeros_like(self.covariances), np.zeros((len(means), 1, 1))
        for cluster, own in enumerate(beliefs):
            members = np.flatnonzero(own > _LEAST_BELIEF)
            if not len(members):
                continue
            rows, weights = features.take(members, axis=1), own[members]
            sizes[cluster] = size = weights.sum()
            means[cluster] = mean = np.einsum("fn,n->f", rows, weights) / size
            rows -= mean[:, None]
            rows *= np.sqrt(weights)
            scatter = (rows @ rows.T).astype(np.float64)
            variances[cluster] = scatter.diagonal()[: self.n_colors].sum() / size
            scatters[cluster] = self.projection @ scatter @ self.projection.T

        # A small cluster takes after the others, as if it had some of their samples too.
        n_borrowed = len(self.projection)
        shared = scatters.sum(axis=0) / max(sizes.sum(), 1)
        covariances = (scatters + n_borrowed * shared) / (sizes + n_borrowed)
        return replace(
            self,
            means=means,
            covariances=_at_least_ridge(covariances),
            variances=np.where(sizes.ravel(), variances / max(self.n_colors, 1), self.variances),
        )

    def reordered(self, order: Array) -> Self:
        means, covariances = self.means[order], self.covariances[order]
        return replace(self, means=means, covariances=covariances, variances=self.variances[order])

    def costs(self, features: Array) -> Array:
        """Minus the log-likelihoods, up to a constant: (k, n) for a field's (d, n) features."""
        projection, means, whiteners, log_volumes = self._terms
        costs = aligned((len(means), features.shape[1]), np.float32)
        scratch = aligned((2, len(projection), WIDTH), np.float32)
        _one_plus_distances(features, projection, means, whiteners, scratch, costs)
        np.log(costs, out=costs)
        costs *= (_DEGREES_OF_FREEDOM + len(projection)) / 2
        costs += log_volumes[:, None]
        return costs

    @cached_property
    def _terms(self) -> list[Array]:
        roots = np.linalg.cholesky(self.covariances)
        whiteners = np.linalg.inv(roots) / np.sqrt(_DEGREES_OF_FREEDOM)
        log_volumes = np.log(roots.diagonal(axis1=1, axis2=2)).sum(axis=1)
        means = np.einsum("kf,mf->km", self.means, self.projection)
        return [as_float32(term) for term in (self.projection, means, whiteners, log_volumes)]


def _at_least_ridge(covariances: Floats) -> Floats:
    """Rounding can leave a variance below 0, where the features are nearly dependent."""
    variances, directions = np.linalg.eigh(covariances)
    scaled = directions * np.sqrt(np.maximum(variances, 1e-9 * variances[:, -1:]) + RIDGE)[:, None]
    return np.asarray(np.einsum("kim,kjm->kij", scaled, scaled))


@kernel
def _one_plus_distances(
    features: Array,
    projection: Array,
    means: Array,
    whiteners: Array,
    scratch: Array,
    distances: Array,
) -> None:
    """1 + the squared length of each gap from a mean, times a lower triangular matrix."""
    projected, gaps = scratch[0], scratch[1]
    for at in range(0, features.shape[1], WIDTH):
        for row in range(len(projection)):
            along = as_lanes(0, np.float32)
            for feature in range(len(features)):
                along = multiply_add(load(features, (feature, at)), projection[row, feature], along)
            store(projected, row, along)
        for cluster in range(len(means)):
            summed = as_lanes(1, np.float32)
            for row in range(len(projection)):
                store(gaps, row, load(projected, row) - means[cluster, row])
                along = as_lanes(0, np.float32)
                for column in range(row + 1):
                    along = multiply_add(load(gaps, column), whiteners[cluster, row, column], along)
                summed = multiply_add(along, along, summed)
            store(distances, (cluster, at), minimum(summed, 1e30))
