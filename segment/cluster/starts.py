"""Initialization: the strategies that pick the starting centres.

The default is greedy k-means++ (Arthur and Vassilvitskii, 2007), run on a coreset.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats
from segment.cluster.coreset import Coreset, draw_coreset
from segment.cluster.lloyd import PICKS_PER_REPORT, farthest_samples, nearest_labels
from segment.cluster.samples import Samples
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import (
    WIDTH,
    Lanes,
    as_lanes,
    bits,
    first_lane,
    first_lanes,
    largest,
    load,
    maximum,
    minimum,
    multiply_add,
    store,
    total,
    where,
)
from segment.notices import report_progress

_MOST_GREEDY_CENTERS = 4096  # Past this, trying several candidates costs more than the whole fit.
_FEW_CENTERS = 16  # Up to this, bounding boxes skip too few blocks to pay.

REPEATABLE = frozenset({"first", "mean-std", "strided"})
NEED_ORDER = frozenset({"first", "strided", "stratified"})


class Order(NamedTuple):
    """The samples in the caller's order, such as an image's scan order, and not that of blocks."""

    length: int
    points: Callable[[Array], Floats]  # From (n,) indices to (n, features) points


class Initializer:
    """Draws starting centres for one set of samples. All its starts share one coreset."""

    def __init__(
        self, samples: Samples, order: Order | None, k: int, rng: np.random.Generator
    ) -> None:
        self._samples, self._order, self._k, self._rng = samples, order, k, rng

    @cached_property
    def coreset(self) -> Coreset:
        size = max(4096 + 16 * min(self._k, 4096), 4 * self._k)
        return draw_coreset(self._samples, size, self._rng)

    def start(self, strategy: str) -> Floats:
        """Return (k, features) centres, or fewer if there are not enough different samples."""
        k = self._k
        if strategy in NEED_ORDER:
            return self._by_order(strategy, k)
        if strategy == "mean-std":
            return self._mean_std(k)
        if strategy == "max-min":
            return np.vstack(
                [first := self._random(1), farthest_samples(self._samples, first, k - 1)]
            )
        if strategy == "random":
            return self._completed(self._random(k), k)
        return self._completed(kmeans_plus_plus(self.coreset, k, self._rng), k)

    def _by_order(self, strategy: str, k: int) -> Floats:
        """Return the first k samples, or the first or a random one of each of k equal stretches."""
        assert self._order is not None
        k = min(k, self._order.length)
        runs = np.arange(k + 1) * self._order.length // k
        if strategy == "stratified":
            return self._order.points(self._rng.integers(runs[:-1], runs[1:]))
        return self._order.points(np.arange(k) if strategy == "first" else runs[:-1])

    def _mean_std(self, k: int) -> Floats:
        """Return k points evenly spaced from a standard deviation under the mean to one over it."""
        weight, mean, variance = self._samples.moments
        deviation = np.sqrt(variance * (weight / (weight - 1) if weight > 1 else 1))
        steps = np.linspace(-1, 1, k) if k > 1 else np.zeros(1)
        return mean + steps[:, None] * deviation

    def _random(self, k: int) -> Floats:
        """Return up to k different points of the coreset, drawn by weight."""
        points, weights = self.coreset
        shuffled = points[np.argsort(self._rng.exponential(size=len(weights)) / weights)]
        for head in shuffled[: 2 * k], shuffled:
            firsts = np.sort(np.unique(head, axis=0, return_index=True)[1])
            if len(firsts) >= k:
                break
        return shuffled[firsts[:k]]

    def _completed(self, centers: Floats, k: int) -> Floats:
        """Return `centers`, made up to k with samples that were too rare to be in the coreset."""
        if len(centers) == k or len(self.coreset.weights) == self._samples.count:
            return centers
        labels = nearest_labels(self._samples, centers)
        return np.vstack(
            [centers, farthest_samples(self._samples, centers, k - len(centers), labels)]
        )


class _BlockBounds(NamedTuple):
    """The bounding boxes of the coreset's blocks, 64 to a row. If empty, no block is skipped."""

    lows: Floats  # (rows, features, 64)
    highs: Floats
    farthest: Floats  # (rows × 64,), the largest of each block's distances


def kmeans_plus_plus(coreset: Coreset, count: int, rng: np.random.Generator) -> Floats:
    """Return (count, features) points of the coreset, or fewer if it has fewer different ones."""
    n_points, n_features = coreset.points.shape
    n_blocks = -(-n_points // WIDTH)
    points, weights = np.zeros((n_blocks * WIDTH, n_features)), np.zeros(n_blocks * WIDTH)
    points[:n_points], weights[:n_points] = coreset
    blocks = _as_blocks(points)
    n_trials = 2 + int(math.log(count)) if count <= _MOST_GREEDY_CENTERS else 1
    draws, chosen = rng.random((count, n_trials)), np.empty(count, np.int64)
    block_costs = np.zeros(-(-n_blocks // WIDTH) * WIDTH)
    block_costs[:n_blocks] = weights.reshape(n_blocks, WIDTH).sum(axis=1)
    ends = np.zeros((2, len(block_costs) if count > _FEW_CENTERS else 0, n_features))
    if count > _FEW_CENTERS:
        ends[:, :n_blocks] = blocks.min(axis=2), blocks.max(axis=2)
    boxes = _BlockBounds(
        _as_blocks(ends[0]), _as_blocks(ends[1]), np.full(len(block_costs), np.inf)
    )
    # Equal distances make the first draw go by weight alone.
    state = weights, np.ones(len(weights)), block_costs
    for first in range(0, count, PICKS_PER_REPORT):
        if first:
            report_progress("centres", first, count)
        stop = min(first + PICKS_PER_REPORT, count)
        n_chosen = _choose(points, blocks, boxes, *state, draws, chosen, first, stop)
        if n_chosen < stop:
            break
    return points[chosen[:n_chosen]]


def _as_blocks(rows: Floats) -> Floats:
    """Return (n, d) rows as (n / 64, d, 64) blocks."""
    return rows.reshape(len(rows) // WIDTH, WIDTH, rows.shape[1]).transpose(0, 2, 1).copy()


@kernel
def _choose(
    points: Floats,
    blocks: Floats,
    boxes: _BlockBounds,
    weights: Floats,
    distances: Floats,
    block_costs: Floats,
    draws: Floats,
    chosen: Array,
    first: int,
    stop: int,
) -> int:
    """Fill `chosen[first:stop]`, and return how many centres have been chosen in all.

    Each row of `draws` picks some candidates by D² sampling, and the one that lowers the inertia
    most is kept. `distances` holds each point's squared distance from its nearest centre so far,
    and `block_costs` their weighted sum in each block.
    """
    n_rows = len(block_costs) // WIDTH
    for center in range(first, stop):
        cost = 0.0
        for block in range(len(blocks)):
            cost += block_costs[block]
        if cost == 0:
            return center
        lowest = np.inf
        n_trials = draws.shape[1] if center else 1
        for trial in range(n_trials):
            candidate = _draw(draws[center, trial] * cost, block_costs, weights, distances)
            costs = as_lanes(0, np.float64)
            for row in range(n_rows if n_trials > 1 else 0):
                near = _nearby_blocks(boxes, row, len(blocks), points, candidate)
                costs += where(near, 0, load(block_costs, row * WIDTH))
                while near:
                    block = row * WIDTH + first_lane(near)
                    near &= near - 1
                    nearer = _distances(blocks, block, points, candidate)
                    nearer = minimum(nearer, load(distances, block * WIDTH))
                    costs = multiply_add(nearer, load(weights, block * WIDTH), costs)
            if trial == 0 or total(costs) < lowest:
                lowest, chosen[center] = total(costs), candidate
        for row in range(n_rows):
            near = _nearby_blocks(boxes, row, len(blocks), points, chosen[center])
            while near:
                block = row * WIDTH + first_lane(near)
                near &= near - 1
                nearer = _distances(blocks, block, points, chosen[center])
                if center:
                    nearer = minimum(nearer, load(distances, block * WIDTH))
                store(distances, block * WIDTH, nearer)
                block_costs[block] = total(nearer * load(weights, block * WIDTH))
                if len(boxes.lows):
                    boxes.farthest[block] = largest(nearer)
    return stop


@inline
def _nearby_blocks(boxes: _BlockBounds, row: int, n_blocks: int, points: Floats, point: int) -> int:
    """Return the bit mask of a row's blocks in which `point` may become some point's nearest."""
    near = first_lanes(min(WIDTH, n_blocks - row * WIDTH))
    if len(boxes.lows):
        distances = as_lanes(0, np.float64)
        for feature in range(points.shape[1]):
            place = as_lanes(points[point, feature], np.float64)
            lows, highs = load(boxes.lows, (row, feature)), load(boxes.highs, (row, feature))
            gaps = minimum(maximum(place, lows), highs) - place
            distances = multiply_add(gaps, gaps, distances)
        near &= bits(distances < load(boxes.farthest, row * WIDTH))
    return near


@inline
def _distances(blocks: Floats, block: int, points: Floats, point: int) -> Lanes:
    """Return the squared distances from a block's 64 points to `points[point]`."""
    distances = as_lanes(0, np.float64)
    for feature in range(points.shape[1]):
        gaps = load(blocks, (block, feature)) - points[point, feature]
        distances = multiply_add(gaps, gaps, distances)
    return distances


@inline
def _draw(target: float, block_costs: Floats, weights: Floats, distances: Floats) -> int:
    """Return the point at which the cumulative cost passes `target`, skipping those of no cost."""
    found = 0
    for block in range(len(block_costs)):
        if block_costs[block] > 0:
            found = block
            if target < block_costs[block]:
                break
            target -= block_costs[block]
    for point in range(found * WIDTH, (found + 1) * WIDTH):
        cost = weights[point] * distances[point]
        if cost > 0:
            found = point
            if target < cost:
                break
            target -= cost
    return found
