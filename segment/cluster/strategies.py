"""The strategies that pick starting centres."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats
from segment.cluster.assignment import nearest_labels, worst_fitted
from segment.cluster.coreset import Coreset, draw_coreset
from segment.cluster.plusplus import kmeans_plus_plus
from segment.cluster.samples import Samples

REPEATABLE = frozenset({"first", "mean-std", "strided"})
NEED_ORDER = frozenset({"first", "strided", "stratified"})


class Order(NamedTuple):
    """The samples in the order that their owner counts them, which is not the order of blocks."""

    length: int
    points: Callable[[Array], Floats]


class Starter:
    """Draws starts for one set of samples. A start has under k centres only if no more exist."""

    def __init__(
        self, samples: Samples, order: Order | None, k: int, rng: np.random.Generator
    ) -> None:
        self._samples, self._order, self._k, self._rng = samples, order, k, rng

    @cached_property
    def coreset(self) -> Coreset:
        size = max(4096 + 16 * min(self._k, 4096), 4 * self._k)
        return draw_coreset(self._samples, size, self._rng)

    def start(self, strategy: str) -> Floats:
        k = self._k
        if strategy in NEED_ORDER:
            return self._by_order(strategy, k)
        if strategy == "mean-std":
            return self._mean_std(k)
        if strategy == "max-min":
            return np.vstack([first := self._random(1), worst_fitted(self._samples, first, k - 1)])
        if strategy == "random":
            return self._topped_up(self._random(k), k)
        return self._topped_up(kmeans_plus_plus(self.coreset, k, self._rng), k)

    def _by_order(self, strategy: str, k: int) -> Floats:
        assert self._order is not None
        k = min(k, self._order.length)
        runs = np.arange(k + 1) * self._order.length // k
        if strategy == "stratified":
            return self._order.points(self._rng.integers(runs[:-1], runs[1:]))
        return self._order.points(np.arange(k) if strategy == "first" else runs[:-1])

    def _mean_std(self, k: int) -> Floats:
        weight, mean, variance = self._samples.moments
        deviation = np.sqrt(variance * (weight / (weight - 1) if weight > 1 else 1))
        steps = np.linspace(-1, 1, k) if k > 1 else np.zeros(1)
        return mean + steps[:, None] * deviation

    def _random(self, k: int) -> Floats:
        points, weights = self.coreset
        shuffled = points[np.argsort(self._rng.exponential(size=len(weights)) / weights)]
        for head in shuffled[: 2 * k], shuffled:
            firsts = np.sort(np.unique(head, axis=0, return_index=True)[1])
            if len(firsts) >= k:
                break
        return shuffled[firsts[:k]]

    def _topped_up(self, centers: Floats, k: int) -> Floats:
        """Add the values that are too rare to be in the coreset, if it had too few."""
        if len(centers) == k or len(self.coreset.weights) == self._samples.count:
            return centers
        labels = nearest_labels(self._samples, centers)
        return np.vstack([centers, worst_fitted(self._samples, centers, k - len(centers), labels)])
