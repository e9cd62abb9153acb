"""Lloyd's algorithm (Lloyd, 1982): assign samples to their nearest centres, move those, repeat.

An empty cluster is moved to the sample that is farthest from its centre. A sample's residual is its
squared distance from its centre, and the inertia is the weighted sum of the residuals.
"""

from collections.abc import Iterator
from time import perf_counter
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, aligned, frozen
from segment.cluster.blocks import (
    GROUP,
    Blocks,
    blocks_between,
    distance_lanes,
    feature_lanes,
    weight_lanes,
)
from segment.cluster.nearest import MIXED, AssignmentState, assign
from segment.cluster.pruning import loosen_elkan_bounds, new_elkan_bounds
from segment.cluster.samples import MAX_PARTS, Samples
from segment.cluster.scoring import new_scratch
from segment.jit.compiler import kernel
from segment.jit.lanes import (
    WIDTH,
    as_lanes,
    bits,
    first_lane,
    gather,
    largest,
    load,
    minimum,
    multiply_add,
    store,
    total,
    where,
)
from segment.jit.parts import claim, run_parts
from segment.notices import report_progress

PICKS_PER_REPORT = 256
_FEW_PICKS = 16  # For so few, measuring again is cheap, and saves 8 bytes a sample.
_SAME_POINT = 1e-12  # A mean of equal values differs from them by less than this share.
_NO_LABELS = np.empty((0, WIDTH), np.uint16)

_MAX_SUMS = 1 << 21  # Limits the memory that the parts' sums take
_MAX_CANCELLATION = 1 << 16  # The most that may be subtracted from a sum, relative to what remains
_SECONDS_PER_THREAD = 1e-4  # Waking a thread for less work than this costs more than it saves.


class Assignment:
    """The samples' labels and each cluster's sums, updated incrementally as the centres move.

    Only samples that change cluster alter the sums. Without `summing`, only labels are kept.
    """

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
        self._state = AssignmentState(
            aligned((samples.n_blocks, WIDTH), np.uint16),
            np.empty(samples.n_groups * GROUP, np.int32),
            np.empty((n_parts if summing else 0, *shape)),
            new_elkan_bounds(samples.n_blocks if summing else 0, n_clusters, samples.n_features),
        )
        self._totals = np.empty(shape)
        self._centers: Floats | None = None
        self._clear()

    @property
    def labels(self) -> Array:
        """The (blocks, 64) index of each sample's centre."""
        return self._state.labels

    def update(self, centers: Floats) -> None:
        """Assign every sample to the nearest of the (k, features) `centers`."""
        if len(self._state.elkan_bounds) and self._centers is not None:
            loosen_elkan_bounds(self._state.elkan_bounds, self._centers, centers)
        self._centers = centers
        samples = self.samples
        arguments = samples.blocks, samples.boxes, self._parts, frozen(centers), self._state
        started = perf_counter()
        run_parts(assign, len(self._parts) - 1, self._threads, *arguments, private=self._scratch)
        if self._most_threads > 1:
            self._adjust_threads(perf_counter() - started, len(centers))

    def averages(self, centers: Floats) -> tuple[Floats, Floats]:
        """Return the clusters' (k,) weights and (k, features) means after `update(centers)`.

        An empty cluster's mean is its centre. If the running sums have suffered catastrophic
        cancellation, they are computed again from scratch.
        """
        blocks, weights, means = self.samples.blocks, np.empty(len(centers)), centers.copy()
        units = blocks.offset, blocks.divisor, self.samples.min_weight
        is_precise = _average(self._state.sums, *units, self._totals, weights, means)
        if is_precise or blocks.values.dtype.kind != "f":  # Sums of integers are exact.
            return weights, means
        self._clear()
        self.update(centers)
        return self.averages(centers)

    def _adjust_threads(self, seconds: float, n_clusters: int) -> None:
        """Choose the number of threads from the last update's time, as pruning is unpredictable."""
        work = seconds * self._threads - _SECONDS_PER_THREAD * (self._threads - 1)
        self._threads = max(1, min(self._most_threads, int(work / _SECONDS_PER_THREAD)))
        while len(self._scratch) < self._threads:
            self._scratch.append(new_scratch(self.samples.blocks, n_clusters))

    def _clear(self) -> None:
        self._state.labels.fill(self._state.sums.shape[1] - 1)
        self._state.owners.fill(MIXED)
        self._state.sums.fill(0)


@kernel
def _average(
    sums: Floats,
    offset: Floats,
    divisor: Floats,
    min_weight: float,
    totals: Floats,
    weights: Floats,
    means: Floats,
) -> bool:
    """Add up the parts' `sums` in a fixed order, and fill in `weights` and `means`.

    Return False on catastrophic cancellation: when so much more was subtracted from a cluster's
    sums than remains that rounding errors would show in its mean.
    """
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
        weights[cluster] = weight if weight > min_weight / 2 else 0
        for feature in range(n_features):
            held += abs(totals[cluster, feature])
            if weights[cluster]:
                means[cluster, feature] = (
                    totals[cluster, feature] / weight - offset[feature]
                ) / divisor[feature]
        is_precise &= not totals[cluster, n_features + 1] > _MAX_CANCELLATION * held
    return is_precise


def nearest_labels(samples: Samples, centers: Floats) -> Array:
    """Return the (blocks, 64) index of each sample's nearest centre."""
    assignment = Assignment(samples, len(centers), summing=False)
    assignment.update(centers)
    return assignment.labels


class Step(NamedTuple):
    """The state of Lloyd's algorithm just after the samples were assigned to `centers`."""

    centers: Floats  # (k, features)
    weights: Floats  # (k,), the total weight of each cluster
    means: Floats  # (k, features); an empty cluster's is its centre
    converged: bool
    exhausted: bool  # Every sample fits exactly, so the empty clusters have nowhere to go


def lloyd(
    assignment: Assignment, centers: Floats, max_iter: int, tol: float, relocate: bool
) -> Iterator[Step]:
    """Yield the first assignment to the (k, features) `centers`, then a step for each update.

    It has converged once the centres' summed squared shift is at most `tol` times the mean variance
    of the features. With `relocate`, empty clusters move to the farthest samples.
    """
    samples = assignment.samples
    threshold = tol * float(samples.moments.variance.mean())
    centers = np.array(centers, order="C")
    shift, exhausted = np.inf, False
    for n_updates in range(max_iter + 1):
        if shift > 0:
            assignment.update(centers)
        weights, means = assignment.averages(centers)
        needs_relocating = relocate and np.count_nonzero(weights) < len(weights)
        converged = shift <= threshold and (exhausted or not needs_relocating)
        yield Step(centers, weights, means, converged, exhausted)
        if converged or n_updates == max_iter:
            return

        moved = means
        if needs_relocating:
            empty = np.flatnonzero(weights == 0)
            places = farthest_samples(samples, means, len(empty), assignment.labels)
            moved = means.copy()
            moved[empty[: len(places)]] = places
            exhausted = len(places) == 0
        shift, centers = _squared_shift(centers, moved), moved


@kernel
def _squared_shift(before: Floats, after: Floats) -> float:
    """Return the centres' summed squared shift. NumPy's overhead would slow small images down."""
    summed = 0.0
    for center in range(len(before)):
        for feature in range(before.shape[1]):
            gap = after[center, feature] - before[center, feature]
            summed += gap * gap
    return summed


def summed_residuals(samples: Samples, centers: Floats, labels: Array) -> float:
    """Return the inertia for these (blocks, 64) labels, summed sample by sample."""
    return float(_ResidualSearch(samples, centers, labels).run(centers[:0])[:, 2].sum())


def farthest_samples(
    samples: Samples, centers: Floats, count: int, labels: Array = _NO_LABELS
) -> Floats:
    """Return up to `count` points by farthest-first traversal (Gonzalez, 1985), as (n, features).

    Each is the sample farthest from both its own centre and the points picked before it. A sample's
    centre is the one in the (blocks, 64) `labels`, or else the nearest. Fewer points are returned
    if every residual falls to zero.
    """
    search = _ResidualSearch(samples, centers, labels, remembers=count > _FEW_PICKS)
    known = 0 if len(labels) else len(centers)
    points = np.concatenate([centers[:known], np.empty((count, samples.n_features))])
    for n_points in range(known, known + count):
        found = search.run(points[:n_points])
        distance, index, _ = found[found[:, 0].argmax()]
        points[n_points] = point = samples.points(np.array([int(index)]))[0]
        if distance <= _SAME_POINT**2 * (point @ point):
            return points[known:n_points]
        if (n_picked := n_points + 1 - known) % PICKS_PER_REPORT == 0:
            report_progress("centres", n_picked, count)
    return points[known:]


class _ResidualCache(NamedTuple):
    """What the last search found in each block."""

    maxima: Floats  # (blocks,), the largest residual
    n_points: Array  # (blocks,), how many of the points `residuals` account for
    residuals: Floats  # (blocks, 64), or no blocks to measure them afresh at each visit


class _ResidualSearch:
    """Repeated searches for the sample of largest residual, as more points are picked."""

    def __init__(
        self, samples: Samples, centers: Floats, labels: Array, *, remembers: bool = False
    ) -> None:
        self._samples = samples
        self._own = frozen(centers.T), labels
        self._known = _ResidualCache(
            np.full(samples.n_blocks, np.inf),
            np.zeros(samples.n_blocks, np.int64),
            np.empty((samples.n_blocks if remembers else 0, WIDTH)),
        )

    def run(self, points: Floats) -> Floats:
        """Return (parts, 3): the largest residual, its sample's index, and the summed residuals.

        The (n, features) `points` count as further centres. The sum is complete only on the first
        call, since later calls skip blocks.
        """
        samples = self._samples
        found = np.empty((len(samples.parts) - 1, 3))
        arguments = samples.blocks, samples.parts, *self._own, frozen(points), self._known, found
        run_parts(_search_residuals, len(found), samples.threads, *arguments)
        return found


@kernel
def _search_residuals(
    queue: Array,
    blocks: Blocks,
    parts: Array,
    center_features: Floats,
    labels: Array,
    points: Floats,
    known: _ResidualCache,
    found: Floats,
) -> None:
    for part in claim(queue):
        worst, worst_index, summed = -1.0, 0, 0.0
        for block in blocks_between(blocks, parts[part], parts[part + 1]):
            if known.maxima[block] <= worst:  # More points can only have lowered its residuals.
                continue
            residuals = as_lanes(np.inf, np.float64)
            if known.n_points[block]:
                residuals = load(known.residuals, block)
            elif labels.shape[0]:
                residuals = as_lanes(0, np.float64)
                own = where(blocks.used[block], load(labels, block), 0)
                for feature in range(center_features.shape[0]):
                    gaps = feature_lanes(blocks, block, feature) - gather(
                        center_features, feature, own
                    )
                    residuals = multiply_add(gaps, gaps, residuals)
            for point in range(known.n_points[block], points.shape[0]):
                residuals = minimum(residuals, distance_lanes(blocks, block, points, point))
            if known.residuals.shape[0]:
                store(known.residuals, block, residuals)
                known.n_points[block] = points.shape[0]
            summed += total(residuals * weight_lanes(blocks, block))
            residuals = where(blocks.used[block], residuals, -1)
            known.maxima[block] = maximum = largest(residuals)
            if maximum > worst:
                worst, worst_index = maximum, block * WIDTH + first_lane(bits(residuals == maximum))
        found[part, 0], found[part, 1], found[part, 2] = worst, worst_index, summed
