"""Merging neighbouring regions, cheapest first, into a hierarchy."""

import math
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import WIDTH, as_lanes, bits, first_lane, load, minimum, smallest, store
from segment.methods.regions.graph import (
    AREA,
    BUSYNESS,
    COLOR,
    COLOR_AROUND,
    EDGE,
    LENGTH,
    LIGHTNESS,
    PERIMETER,
    SALIENCE,
    STEP,
    TEXTURE,
    TEXTURE_AROUND,
    Graph,
    dissimilarity,
)
from segment.methods.regions.weights import Weights


class Hierarchy(NamedTuple):
    n_leaves: int
    merges: Array  # (m, 2): the id that lives on, which is the larger part's, and the id that ends
    costs: Floats  # (m,), the highest so far

    def count_at(self, threshold: float) -> int:
        """How many regions there are when merging stops at this cost."""
        return self.n_leaves - int(np.searchsorted(self.costs, threshold, side="right"))

    def owners(self, n_regions: int) -> Array:
        """For 0 and each superpixel id, the id of its region when there are `n_regions`."""
        owners = np.arange(self.n_leaves + 1)
        kept, ended = self.merges[: self.n_leaves - n_regions].T
        owners[ended] = kept
        while not np.array_equal(further := owners[owners], owners):
            owners = further
        return owners


def merge_all(graph: Graph, weights: Weights) -> Hierarchy:
    n_leaves = len(graph.nodes) - 1
    merges, costs = np.empty((n_leaves, 2), np.int32), np.empty(n_leaves)
    scratch = np.full(len(graph.borders), np.inf, np.float32), np.full(n_leaves + 1, -1, np.int32)
    area = graph.nodes[1:, AREA].sum()
    n_merges = _merge(Graph(*map(np.copy, graph)), weights, area, *scratch, merges, costs)
    return Hierarchy(n_leaves, merges[:n_merges], np.maximum.accumulate(costs[:n_merges]))


@inline
def _cost(graph: Graph, border: int, weights: Weights, area: float) -> float:
    """What is added inside a logarithm is the level below which a measure is only noise."""
    nodes, histograms, borders = graph.nodes, graph.histograms, graph.borders
    a, b, length = graph.ends[0, border], graph.ends[1, border], borders[border, LENGTH]
    area_a, area_b = nodes[a, AREA], nodes[b, AREA]
    color = dissimilarity(load(histograms, (a, COLOR)), load(histograms, (b, COLOR)))
    texture = dissimilarity(load(histograms, (a, TEXTURE)), load(histograms, (b, TEXTURE)))
    lightness = abs(nodes[a, LIGHTNESS] / area_a - nodes[b, LIGHTNESS] / area_b)
    perimeter = min(nodes[a, PERIMETER], nodes[b, PERIMETER])
    cost: float = (
        weights.color * math.log(color + 0.02)
        + weights.texture * math.log(texture + 0.01)
        + weights.lightness * math.log(lightness + 3)
        + weights.busyness * max(nodes[a, BUSYNESS] / area_a, nodes[b, BUSYNESS] / area_b)
        + weights.size * math.log(2 * area_a * area_b / (area_a + area_b) / area)
        + weights.length * math.log(length / math.sqrt(area))
        + weights.contact * math.log(length / perimeter + 0.05)
        + weights.edge * math.log(borders[border, EDGE] / length + 0.5)
        + weights.salience * math.log(borders[border, SALIENCE] / length + 0.1)
        + weights.step * math.log(borders[border, STEP] / length + 1)
        + weights.color_around * math.log(borders[border, COLOR_AROUND] / length + 0.01)
        + weights.texture_around * math.log(borders[border, TEXTURE_AROUND] / length + 0.01)
    )
    return cost


@kernel
def _merge(
    graph: Graph,
    weights: Weights,
    area: float,
    prices: Array,
    via: Array,
    merges: Array,
    costs: Floats,
) -> int:
    """There are few enough borders that vector scans beat keeping a heap and adjacency lists."""
    for border in range(len(prices)):
        if graph.ends[0, border]:
            prices[border] = _cost(graph, border, weights, area)
    for n_merges in range(len(merges)):
        cheapest = _cheapest(prices)
        if prices[cheapest] == np.inf:
            return n_merges
        kept, ended = graph.ends[0, cheapest], graph.ends[1, cheapest]
        if graph.nodes[ended, AREA] > graph.nodes[kept, AREA]:
            kept, ended = ended, kept
        merges[n_merges, 0], merges[n_merges, 1], costs[n_merges] = kept, ended, prices[cheapest]

        for column in range(graph.nodes.shape[1]):
            graph.nodes[kept, column] += graph.nodes[ended, column]
        graph.nodes[kept, PERIMETER] -= 2 * graph.borders[cheapest, LENGTH]
        for kind in COLOR, TEXTURE:
            store(
                graph.histograms,
                (kept, kind),
                load(graph.histograms, (kept, kind)) + load(graph.histograms, (ended, kind)),
            )
        _remove(graph, cheapest, prices)
        _join_borders(graph, kept, ended, prices, via)
        for first in range(0, len(prices), WIDTH):
            touching = bits(load(graph.ends, (0, first)) == kept)
            while touching:
                border = first + first_lane(touching)
                via[graph.ends[1, border]] = -1
                prices[border] = _cost(graph, border, weights, area)
                touching &= touching - 1
    return len(merges)


@inline
def _cheapest(prices: Array) -> int:
    lowest = as_lanes(np.inf, np.float32)
    for first in range(0, len(prices), WIDTH):
        lowest = minimum(load(prices, first), lowest)
    price, first = smallest(lowest), 0
    while not bits(load(prices, first) == price):
        first += WIDTH
    lane: int = first_lane(bits(load(prices, first) == price))
    return first + lane


@inline
def _join_borders(graph: Graph, kept: int, ended: int, prices: Array, via: Array) -> None:
    """Leave one border from `kept` to each neighbour of either region, and note it in `via`."""
    for first in range(0, len(prices), WIDTH):
        a, b = load(graph.ends, (0, first)), load(graph.ends, (1, first))
        from_a = bits(a == kept) | bits(a == ended)
        touching = from_a | bits(b == kept) | bits(b == ended)
        while touching:
            lane = first_lane(touching)
            border = first + lane
            other = graph.ends[from_a >> lane & 1, border]
            if via[other] < 0:
                via[other], graph.ends[0, border], graph.ends[1, border] = border, kept, other
            else:
                for column in range(graph.borders.shape[1]):
                    graph.borders[via[other], column] += graph.borders[border, column]
                _remove(graph, border, prices)
            touching &= touching - 1


@inline
def _remove(graph: Graph, border: int, prices: Array) -> None:
    graph.ends[0, border] = graph.ends[1, border] = 0
    prices[border] = np.inf
