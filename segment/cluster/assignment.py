"""Which cluster each sample is in, brought up to date as the centres move."""

import numpy as np

from segment.arrays import Array, Floats, aligned, frozen
from segment.cluster.blocks import GROUP
from segment.cluster.nearest import MIXED, State, assign, new_scratch
from segment.cluster.samples import Samples
from segment.jit.lanes import WIDTH
from segment.jit.threads import spread

_MAX_SUMS = 1 << 21
_MAX_CANCELLATION = 1 << 16


class Assignment:
    """Labels, and each cluster's weight and summed raw features. Only changes are summed."""

    def __init__(self, samples: Samples, n_clusters: int, *, summing: bool = True) -> None:
        self.samples = samples
        shape = n_clusters + 1, samples.n_features + 2
        # Many centres make a block dearer, and so make threads pay sooner.
        n_parts = (len(samples.parts) - 1) * (1 + n_clusters // 64)
        self._parts = samples.cut(min(n_parts, 64, max(4, _MAX_SUMS // (shape[0] * shape[1]))))
        n_parts = len(self._parts) - 1
        threads = max(samples.threads, min(samples.max_threads, n_parts // 3))
        self._scratch = [new_scratch(samples.blocks, n_clusters) for _ in range(threads)]
        self._state = State(
            aligned((samples.n_blocks, WIDTH), np.uint16),
            np.empty(samples.n_groups * GROUP, np.int32),
            np.empty((n_parts if summing else 0, *shape)),
        )
        self._totals = np.zeros((n_clusters, shape[1]))
        self._clear()

    @property
    def labels(self) -> Array:
        """(blocks, 64) indices of centres."""
        return self._state.labels

    @property
    def weights(self) -> Floats:
        return self._totals[:, -2]

    @property
    def raw_sums(self) -> Floats:
        return self._totals[:, :-2]

    def update(self, centers: Floats) -> None:
        arguments = self.samples.blocks, self.samples.boxes, self._parts, frozen(centers)
        n_parts, threads = len(self._parts) - 1, len(self._scratch)
        spread(assign, n_parts, threads, *arguments, self._state, private=self._scratch)
        self._totals = self._state.sums.sum(axis=0)[:-1]
        if self._has_lost_precision():
            self._clear()
            self.update(centers)

    def _clear(self) -> None:
        self._state.labels.fill(len(self._totals))
        self._state.owners.fill(MIXED)
        self._state.sums.fill(0)

    def _has_lost_precision(self) -> bool:
        """Whether a cluster gave up so much more than it now holds that rounding shows."""
        if self.samples.blocks.values.dtype.kind == "u":  # Sums of integers are exact.
            return False
        held = np.abs(self.raw_sums).sum(axis=1)
        return bool((self._totals[:, -1] > _MAX_CANCELLATION * held).any())


def nearest_labels(samples: Samples, centers: Floats) -> Array:
    """The index of each sample's nearest centre, as (blocks, 64)."""
    assignment = Assignment(samples, len(centers), summing=False)
    assignment.update(centers)
    return assignment.labels
