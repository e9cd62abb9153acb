"""Greedy k-means++ (Arthur and Vassilvitskii, 2007)."""

import math

import numpy as np

from segment.arrays import Array, Floats
from segment.cluster.starts.coreset import Coreset
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import WIDTH, Lanes, as_lanes, load, minimum, multiply_add, store, total

_MOST_GREEDY_CENTERS = 4096  # Past this, trying several candidates costs more than the whole fit.


def kmeans_plus_plus(coreset: Coreset, count: int, rng: np.random.Generator) -> Floats:
    """`count` points of the coreset, or fewer if it has fewer different ones."""
    n_points, n_features = coreset.points.shape
    n_blocks = -(-n_points // WIDTH)
    points, weights = np.zeros((n_blocks * WIDTH, n_features)), np.zeros(n_blocks * WIDTH)
    points[:n_points], weights[:n_points] = coreset
    blocks = points.reshape(n_blocks, WIDTH, n_features).transpose(0, 2, 1).copy()
    n_trials = 2 + int(math.log(count)) if count <= _MOST_GREEDY_CENTERS else 1
    chosen = np.empty(count, np.int64)
    # Equal distances make the first draw go by weight alone.
    state = weights, np.ones(len(weights)), weights.reshape(n_blocks, WIDTH).sum(axis=1)
    n_chosen = _choose(points, blocks, *state, rng.random((count, n_trials)), chosen)
    return points[chosen[:n_chosen]]


@kernel
def _choose(
    points: Floats,
    blocks: Floats,
    weights: Floats,
    distances: Floats,
    block_costs: Floats,
    draws: Floats,
    chosen: Array,
) -> int:
    """Of each row of `draws`, take the candidate that lowers the summed distance most."""
    cost = 0.0
    for block in range(len(block_costs)):
        cost += block_costs[block]
    for center in range(len(chosen)):
        if cost == 0:
            return center
        lowest = np.inf
        n_trials = draws.shape[1] if center else 1
        for trial in range(n_trials):
            candidate = _draw(draws[center, trial] * cost, block_costs, weights, distances)
            costs = as_lanes(0, np.float64)
            for block in range(len(block_costs) if n_trials > 1 else 0):
                nearer = _distances(blocks, block, points, candidate)
                nearer = minimum(nearer, load(distances, block * WIDTH))
                costs = multiply_add(nearer, load(weights, block * WIDTH), costs)
            if trial == 0 or total(costs) < lowest:
                lowest, chosen[center] = total(costs), candidate
        cost = 0.0
        for block in range(len(block_costs)):
            nearer = _distances(blocks, block, points, chosen[center])
            if center:
                nearer = minimum(nearer, load(distances, block * WIDTH))
            store(distances, block * WIDTH, nearer)
            block_costs[block] = total(nearer * load(weights, block * WIDTH))
            cost += block_costs[block]
    return len(chosen)


@inline
def _distances(blocks: Floats, block: int, points: Floats, point: int) -> Lanes:
    distances = as_lanes(0, np.float64)
    for feature in range(points.shape[1]):
        gaps = load(blocks, (block, feature)) - points[point, feature]
        distances = multiply_add(gaps, gaps, distances)
    return distances


@inline
def _draw(target: float, block_costs: Floats, weights: Floats, distances: Floats) -> int:
    """The point at which the running cost passes `target`; never one that costs nothing."""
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
