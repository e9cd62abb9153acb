"""Which cluster each sample is in, brought up to date as the centres move."""

from time import perf_counter

import numpy as np

from segment.arrays import Array, Floats, aligned, frozen
from segment.cluster.assign.margins import new_margins, shrink_margins
from segment.cluster.assign.nearest import MIXED, State, assign
from segment.cluster.assign.scratch import new_scratch
from segment.cluster.samples.blocks import GROUP
from segment.cluster.samples.samples import MAX_PARTS, Samples
from segment.jit.compiler import kernel
from segment.jit.lanes import WIDTH
from segment.jit.parts import run_parts

_MAX_SUMS = 1 << 21
_MAX_CANCELLATION = 1 << 16
_SECONDS_PER_THREAD = 1e-4  # Waking a thread for less work than this costs more than it saves.


class Assignment:
    """Labels, and each cluster's weight and mean. Only the samples that move are summed again."""

    def __init__(self, samples: Samples, n_clusters: int, *, summing: bool = True) -> None:
        self.samples = samples
        shape = n_clusters + 1, samples.n_features + 2
        n_parts = (len(samples.parts) - 1) * (1 + n_clusters // 32)
        self._parts = samples.cut(
            min(n_parts, MAX_PARTS, max(4, _MAX_SUMS // (shape[0] * shape[1])))
        )
        n_parts = len(self._parts) - 1
        self._most_threads = min(samples.max_threads, n_parts)
        self._threads = max(min(samples.threads, n_parts), self._most_threads // 2)
        self._scratch = [new_scratch(samples.blocks, n_clusters) for _ in range(self._threads)]
        self._state = State(
            aligned((samples.n_blocks, WIDTH), np.uint16),
            np.empty(samples.n_groups * GROUP, np.int32),
            np.empty((n_parts if summing else 0, *shape)),
            new_margins(samples.n_blocks if summing else 0, n_clusters, samples.n_features),
        )
        self._totals = np.empty(shape)
        self._centers: Floats | None = None
        self._clear()

    @property
    def labels(self) -> Array:
        """(blocks, 64) indices of centres."""
        return self._state.labels

    def update(self, centers: Floats) -> None:
        if len(self._state.margins) and self._centers is not None:
            shrink_margins(self._state.margins, self._centers, centers)
        self._centers = centers
        samples = self.samples
        arguments = samples.blocks, samples.boxes, self._parts, frozen(centers), self._state
        started = perf_counter()
        run_parts(assign, len(self._parts) - 1, self._threads, *arguments, private=self._scratch)
        if self._most_threads > 1:
            self._adjust_threads(perf_counter() - started, len(centers))

    def averages(self, centers: Floats) -> tuple[Floats, Floats]:
        """Each cluster's weight and mean after `update(centers)`. An empty one keeps its centre."""
        blocks, weights, means = self.samples.blocks, np.empty(len(centers)), centers.copy()
        units = blocks.offset, blocks.divisor, self.samples.lightest
        is_precise = _average(self._state.sums, *units, self._totals, weights, means)
        if is_precise or blocks.values.dtype.kind != "f":  # Sums of integers are exact.
            return weights, means
        self._clear()
        self.update(centers)
        return self.averages(centers)

    def _adjust_threads(self, seconds: float, n_clusters: int) -> None:
        """How much is pruned cannot be known beforehand, so the last update's time decides."""
        work = seconds * self._threads - _SECONDS_PER_THREAD * (self._threads - 1)
        self._threads = max(1, min(self._most_threads, int(work / _SECONDS_PER_THREAD)))
        while len(self._scratch) < self._threads:
            self._scratch.append(new_scratch(self.samples.blocks, n_clusters))

    def _clear(self) -> None:
        self._state.labels.fill(self._state.sums.shape[1] - 1)
        self._state.owners.fill(MIXED)
        self._state.sums.fill(0)


def nearest_labels(samples: Samples, centers: Floats) -> Array:
    """The index of each sample's nearest centre, as (blocks, 64)."""
    assignment = Assignment(samples, len(centers), summing=False)
    assignment.update(centers)
    return assignment.labels


@kernel
def _average(
    sums: Floats,
    offset: Floats,
    divisor: Floats,
    lightest: float,
    totals: Floats,
    weights: Floats,
    means: Floats,
) -> bool:
    """False if a cluster gave up so much more than it now holds that rounding would show."""
    n_clusters, n_features = means.shape
    for part in range(len(sums)):
        for cluster in range(n_clusters):
            for column in range(n_features + 2):
                totals[cluster, column] = sums[part, cluster, column] + (
                    totals[cluster, column] if part else 0
                )
    is_precise = True
    for cluster in range(n_clusters):
        weight, held = totals[cluster, n_features], 0.0
        weights[cluster] = weight if weight > lightest / 2 else 0
        for feature in range(n_features):
            held += abs(totals[cluster, feature])
            if weights[cluster]:
                means[cluster, feature] = (
                    totals[cluster, feature] / weight - offset[feature]
                ) / divisor[feature]
        is_precise &= not totals[cluster, n_features + 1] > _MAX_CANCELLATION * held
    return is_precise
