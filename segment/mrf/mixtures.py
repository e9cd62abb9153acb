"""Mixture models, which give each pixel a unary cost for each cluster: Gaussian and Student's t.

Features are (d, n) layers of a `Lattice`, and costs and posteriors are (k, n). A cost is a negative
log-likelihood, up to a constant. There are no mixing weights: the Potts prior takes their place.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from segment.arrays import Array, Floats, aligned
from segment.filters.pca import eigh
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import (
    WIDTH,
    Lanes,
    as_lanes,
    bits,
    count_lanes,
    load,
    minimum,
    multiply_add,
    store,
    total,
)

RIDGE = 0.01  # Added to a Student cluster's variance along every projected direction
_DEGREES_OF_FREEDOM = 5
_MIN_POSTERIOR = 0.01  # Samples with less are left out of a Student cluster's moments, for speed.
_MIN_VARIANCE = 1e-8  # Of the total variance, so that noise-free Gaussians have finite costs
_STRIP_SITES = 16 * WIDTH  # So many of each feature stay in the cache.


class TotalMoments(NamedTuple):
    """The mean and covariance of all the training pixels together."""

    mean: Floats  # (d,)
    covariance: Floats  # (d, d)

    @classmethod
    def of(cls, features: Array, mask: Array) -> Self:
        """Return the moments of (d, length) features, at the sites where `mask` is 1."""
        count, sums = np.count_nonzero(mask > 0), np.empty((1, len(features)))
        _weighted_sums(features, mask[None], sums)
        mean, scatter = sums[0] / count, np.zeros((len(features),) * 2)
        _add_scatter(features, mask, mean, scatter)
        return cls(mean, (scatter + np.tril(scatter, -1).T) / count)


class ClusterMoments(NamedTuple):
    """What an M step needs of some pixels and their posteriors. Those of parts can be joined."""

    sizes: Floats  # (k,)
    means: Floats  # (k, d), 0 for an empty cluster
    scatters: Floats | None = None  # (k, d, d), about the means

    def joined(self, other: "ClusterMoments") -> "ClusterMoments":
        """Return the moments of both parts together (Chan, Golub and LeVeque, 1979)."""
        sizes, gaps = self.sizes + other.sizes, other.means - self.means
        shares = other.sizes / np.maximum(sizes, 1e-30)
        means = self.means + gaps * shares[:, None]
        if self.scatters is None or other.scatters is None:
            return ClusterMoments(sizes, means)
        between = np.einsum("k,ki,kj->kij", self.sizes * shares, gaps, gaps)
        return ClusterMoments(sizes, means, self.scatters + other.scatters + between)


@dataclass(frozen=True, eq=False)
class GaussianMixture:
    """Spherical Gaussians that share one variance, which is the model behind k-means."""

    means: Floats  # (k, d)
    variance: float
    moments: TotalMoments | None = None  # Only the M step needs them.

    @classmethod
    def from_means(cls, means: Floats, sizes: Array, moments: TotalMoments) -> Self:
        """Return the mixture of clusters that have these (k, d) means and (k,) sizes.

        Its variance is the within-cluster variance, averaged over directions in proportion to the
        between-cluster variance. So noise along a direction that parts no clusters does not count.
        """
        gaps = means - moments.mean
        between = gaps.T @ (gaps * (sizes / sizes.sum())[:, None])
        within = np.vdot(moments.covariance - between, between) / (np.trace(between) or 1)
        floor = _MIN_VARIANCE * np.trace(moments.covariance)
        return cls(means, float(max(within, floor, 1e-30)), moments)

    def costs(self, features: Array) -> Array:
        """Return the (k, n) unary costs of (d, n) features."""
        return squared_distances(features, self.means, 0.5 / self.variance)

    def moments_of(self, features: Array, posteriors: Array) -> ClusterMoments:
        """Return the sizes and means of (d, n) features under (k, n) posteriors."""
        sizes = posteriors.sum(axis=1, dtype=np.float64)
        sums = np.empty(self.means.shape)
        _weighted_sums(features, posteriors, sums)
        return ClusterMoments(sizes, sums / np.maximum(sizes, 1e-30)[:, None])

    def m_step(self, found: ClusterMoments) -> Self:
        """Return the mixture with these moments. An empty cluster keeps its mean."""
        assert self.moments
        means = np.where(found.sizes[:, None] < 0.5, self.means, found.means)
        return self.from_means(means, found.sizes, self.moments)

    def reordered(self, order: Array) -> "GaussianMixture":
        return replace(self, means=self.means[order])


@dataclass(frozen=True, eq=False)
class StudentMixture:
    """Student's t distributions with a full covariance each (Peel and McLachlan, 2000).

    Their heavy tails keep outliers from deciding a label. Unlike in that paper, the degrees of
    freedom are fixed, and the M step takes plain weighted moments.
    """

    means: Floats  # (k, d)
    projection: Floats  # (m, d), onto the few directions in which clusters are compared
    covariances: Floats  # (k, m, m), along those directions
    color_variances: Floats  # (k,), the mean variance of the first `n_colors` features
    n_colors: int

    @staticmethod
    def from_posteriors(
        features: Array, posteriors: Array, projection: Floats, n_colors: int
    ) -> "StudentMixture":
        """Return the mixture fitted to (k, n) posteriors, in which no cluster may be empty."""
        k, (size, n_features) = len(posteriors), projection.shape
        means, covariances = np.zeros((k, n_features)), np.zeros((k, size, size))
        blank = StudentMixture(means, projection, covariances, np.zeros(k), n_colors)
        return blank.m_step(blank.moments_of(features, posteriors))

    def costs(self, features: Array) -> Array:
        """Return the (k, n) unary costs of (d, n) features."""
        projection, means, whiteners, log_determinants = self._cost_terms
        costs = aligned((len(means), features.shape[1]), np.float32)
        scratch = aligned((2, len(projection), WIDTH), np.float32)
        _one_plus_mahalanobis(features, projection, means, whiteners, scratch, costs)
        np.log(costs, out=costs)
        costs *= (_DEGREES_OF_FREEDOM + len(projection)) / 2
        costs += log_determinants[:, None]
        return costs

    def moments_of(self, features: Array, posteriors: Array) -> ClusterMoments:
        """Return the sizes, means and scatters of (d, n) features under (k, n) posteriors."""
        k, n_features = self.means.shape
        sizes, means = np.zeros(k), np.zeros((k, n_features))
        scatters = np.zeros((k, n_features, n_features))
        for cluster, own in enumerate(posteriors):
            members = np.flatnonzero(own > _MIN_POSTERIOR)
            if not len(members):
                continue
            rows, weights = features.take(members, axis=1), own[members]
            sizes[cluster] = size = weights.sum()
            means[cluster] = mean = np.einsum("fn,n->f", rows, weights) / size
            rows -= mean[:, None]
            rows *= np.sqrt(weights)
            scatters[cluster] = rows @ rows.T
        return ClusterMoments(sizes, means, scatters)

    def m_step(self, found: ClusterMoments) -> Self:
        """Return the mixture with these moments. An empty cluster keeps its mean."""
        assert found.scatters is not None
        is_filled, sizes = found.sizes > 0, found.sizes[:, None, None]
        means = np.where(is_filled[:, None], found.means, self.means)
        summed = found.scatters.diagonal(axis1=1, axis2=2)[:, : self.n_colors].sum(axis=1)
        variances = summed / np.where(is_filled, found.sizes, 1) / max(self.n_colors, 1)
        variances = np.where(is_filled, variances, self.color_variances)
        scatters = self.projection @ found.scatters @ self.projection.T

        # Shrink towards the pooled covariance, which keeps a small cluster's well conditioned.
        n_pseudo_samples = len(self.projection)
        pooled = scatters.sum(axis=0) / max(sizes.sum(), 1)
        covariances = _with_ridge(
            (scatters + n_pseudo_samples * pooled) / (sizes + n_pseudo_samples)
        )
        return replace(self, means=means, covariances=covariances, color_variances=variances)

    def reordered(self, order: Array) -> "StudentMixture":
        covariances, variances = self.covariances[order], self.color_variances[order]
        return StudentMixture(
            self.means[order], self.projection, covariances, variances, self.n_colors
        )

    @cached_property
    def _cost_terms(self) -> list[Array]:
        """The projection, the projected means, and two terms of the covariances' Cholesky factors.

        Those are their inverses over the root of the degrees of freedom, and log-determinants.
        """
        factors = np.linalg.cholesky(self.covariances)
        whiteners = np.linalg.inv(factors) / np.sqrt(_DEGREES_OF_FREEDOM)
        log_determinants = np.log(factors.diagonal(axis1=1, axis2=2)).sum(axis=1)
        means = np.einsum("kf,mf->km", self.means, self.projection)
        return [as_float32(term) for term in (self.projection, means, whiteners, log_determinants)]


Mixture: TypeAlias = GaussianMixture | StudentMixture


def sample_costs(mixture: Mixture, features: Array) -> Array:
    """Return the (k, n) costs of (d, n) features that are no lattice's, and so need padding."""
    count = features.shape[1]
    return mixture.costs(np.pad(features, ((0, 0), (0, -count % WIDTH))))[:, :count]


def squared_distances(features: Array, means: Floats, factors: Floats | float = 1.0) -> Array:
    """Return the (k, n) squared distances of (d, n) features from each mean, times its factor."""
    distances = aligned((len(means), features.shape[1]), np.float32)
    scales = np.full(len(means), factors, np.float32)
    _squared_distances(features, as_float32(means), scales, distances)
    return distances


def nearest_means(features: Array, means: Floats, mask: Array) -> tuple[Array, float]:
    """Return how many of the (d, length) features are nearest to each mean, and their inertia."""
    counts, inertia = np.zeros(len(means), np.int64), np.empty(1)
    scratch = aligned((len(means), WIDTH), np.float32)
    _nearest_means(features, as_float32(means), mask, scratch, counts, inertia)
    return counts, float(inertia[0])


def as_float32(numbers: Floats) -> Array:
    """Return the numbers as float32 in C order, clipped so that their squares are finite."""
    return np.ascontiguousarray(numbers.clip(-1e18, 1e18), np.float32)


def _with_ridge(covariances: Floats) -> Floats:
    """Return (k, m, m) covariances with `RIDGE` added to each eigenvalue.

    Eigenvalues are first made positive: where features are nearly collinear, rounding can leave
    one far below 0.
    """
    variances, directions = eigh(covariances)
    scaled = directions * np.sqrt(np.maximum(variances, 1e-9 * variances[:, -1:]) + RIDGE)[:, None]
    return np.asarray(np.einsum("kim,kjm->kij", scaled, scaled))


@kernel
def _squared_distances(features: Array, means: Array, factors: Array, distances: Array) -> None:
    for at in range(0, features.shape[1], WIDTH):
        for cluster in range(len(means)):
            squared = _squared_distance(features, at, means, cluster)
            store(distances, (cluster, at), minimum(squared * factors[cluster], 1e30))


@kernel
def _nearest_means(
    features: Array, means: Array, mask: Array, squared: Array, counts: Array, inertia: Floats
) -> None:
    summed = as_lanes(0, np.float64)
    for at in range(0, features.shape[1], WIDTH):
        least = as_lanes(1e30, np.float32)
        for cluster in range(len(means)):
            store(squared, cluster, _squared_distance(features, at, means, cluster))
            least = minimum(load(squared, cluster), least)
        summed += least * load(mask, at)
        uncounted = bits(load(mask, at) > 0)
        for cluster in range(len(means)):
            nearest = bits(load(squared, cluster) == least) & uncounted
            counts[cluster] += count_lanes(nearest)
            uncounted ^= nearest
    inertia[0] = total(summed)


@inline
def _squared_distance(features: Array, at: int, means: Array, cluster: int) -> Lanes:
    summed = as_lanes(0, np.float32)
    for feature in range(len(features)):
        gaps = load(features, (feature, at)) - means[cluster, feature]
        summed = multiply_add(gaps, gaps, summed)
    return summed


@kernel
def _weighted_sums(features: Array, posteriors: Array, sums: Floats) -> None:
    """Compute `posteriors @ features.T` in a fixed order, which BLAS's threads would not keep."""
    for cluster in range(len(posteriors)):
        for feature in range(len(features)):
            summed = as_lanes(0, np.float64)
            for at in range(0, features.shape[1], WIDTH):
                summed += load(features, (feature, at)) * load(posteriors, (cluster, at))
            sums[cluster, feature] = total(summed)


@kernel
def _add_scatter(features: Array, mask: Array, mean: Floats, scatter: Floats) -> None:
    """Add the lower triangle of the included features' scatter about a mean, in float64."""
    for first in range(0, len(mask), _STRIP_SITES):
        for row in range(len(features)):
            for column in range(row + 1):
                summed = as_lanes(0, np.float64)
                for at in range(first, min(first + _STRIP_SITES, len(mask)), WIDTH):
                    one = as_lanes(load(features, (row, at)), np.float64) - mean[row]
                    other = as_lanes(load(features, (column, at)), np.float64) - mean[column]
                    summed = multiply_add(one * load(mask, at), other, summed)
                scatter[row, column] += total(summed)


@kernel
def _one_plus_mahalanobis(
    features: Array,
    projection: Array,
    means: Array,
    whiteners: Array,
    scratch: Array,
    distances: Array,
) -> None:
    """Compute 1 + |whitener @ (projection @ x - mean)|², for lower triangular whiteners."""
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
