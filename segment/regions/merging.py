"""Merging neighbouring regions, cheapest first, into a hierarchy."""

from typing import NamedTuple, Self

import numpy as np

from segment.arrays import Array, Floats
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import (
    WIDTH,
    as_lanes,
    bits,
    first_lane,
    load,
    minimum,
    smallest,
    square_root,
    store,
)
from segment.regions.graph import AREA, LENGTH, PERIMETER, Graph
from segment.regions.measures import Measures, measure
from segment.regions.network import Network, price
from segment.regions.weights import Weights

# A region that swallows the scene says nothing about it, so past this share, merging stops sooner.
_LARGE_SHARE, _WHOLE_IMAGE_COST = 0.9, 3.5


class Hierarchy(NamedTuple):
    n_leaves: int
    merges: Array  # (m, 2): the id that lives on, which is the larger part's, and the id that ends
    costs: Floats  # (m,), the highest so far

    @classmethod
    def unmerged(cls, n_leaves: int) -> Self:
        return cls(n_leaves, np.empty((0, 2), np.int32), np.empty(0))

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


class _State(NamedTuple):
    graph: Graph
    roots: Array  # The square roots of the histograms' shares
    measures: Array  # (borders, measures)
    prices: Array  # Of each border; infinite once it is gone
    via: Array  # Scratch: each node's border with the region that is being made, or -1
    merges: Array
    costs: Floats


class Merger:
    """A copy of a graph in the course of merging."""

    def __init__(self, graph: Graph, network: Network) -> None:
        self.n_leaves, self._n_merges, self._network = len(graph.nodes) - 1, 0, network
        n_borders = len(graph.borders)
        self._state = _State(
            Graph(*map(np.copy, graph)),
            np.sqrt(graph.histograms / graph.nodes[:, AREA, None, None].astype(np.float32)),
            np.empty((n_borders, len(Measures._fields)), np.float32),
            np.full(n_borders, np.inf, np.float32),
            np.full(self.n_leaves + 1, -1, np.int32),
            np.empty((self.n_leaves, 2), np.int32),
            np.empty(self.n_leaves),
        )

    def merge_to(self, n_regions: int) -> Hierarchy:
        """Go on until there are so few regions, or no two touch."""
        state, stop = self._state, self.n_leaves - n_regions
        done = self._n_merges = _merge(state, self._network, self._n_merges, stop)
        costs = np.maximum.accumulate(state.costs[:done])
        return Hierarchy(self.n_leaves, state.merges[:done], costs)

    def borders(self) -> tuple[Array, Array]:
        """The ends of the borders that are left, and their measures."""
        is_left = np.isfinite(self._state.prices)
        return self._state.graph.ends[:, is_left], self._state.measures[is_left]


def merge_all(graph: Graph, weights: Weights | Network) -> Hierarchy:
    network = weights if isinstance(weights, Network) else Network.of(weights)
    return Merger(graph, network).merge_to(1)


@kernel
def _merge(state: _State, network: Network, start: int, stop: int) -> int:
    """There are few enough borders that vector scans beat keeping a heap and adjacency lists."""
    graph, prices = state.graph, state.prices
    for border in range(0 if start else len(prices)):
        if graph.ends[0, border]:
            _reprice(state, network, border)
    for n_merges in range(start, stop):
        cheapest = _cheapest(prices)
        if prices[cheapest] == np.inf:
            return n_merges
        kept, ended = graph.ends[0, cheapest], graph.ends[1, cheapest]
        if graph.nodes[ended, AREA] > graph.nodes[kept, AREA]:
            kept, ended = ended, kept
        state.merges[n_merges, 0], state.merges[n_merges, 1] = kept, ended

        _join_nodes(state, kept, ended)
        share = graph.nodes[kept, AREA] / graph.nodes[0, AREA]
        excess = max(share - _LARGE_SHARE, 0) / (1 - _LARGE_SHARE)
        state.costs[n_merges] = prices[cheapest] + _WHOLE_IMAGE_COST * excess
        graph.nodes[kept, PERIMETER] -= 2 * graph.borders[cheapest, LENGTH]
        _remove(graph, cheapest, prices)
        _join_borders(graph, kept, ended, prices, state.via)
        for first in range(0, len(prices), WIDTH):
            touching = bits(load(graph.ends, (0, first)) == kept)
            while touching:
                border = first + first_lane(touching)
                state.via[graph.ends[1, border]] = -1
                _reprice(state, network, border)
                touching &= touching - 1
    return max(start, stop)


@inline
def _reprice(state: _State, network: Network, border: int) -> None:
    measures = measure(state.graph, state.roots, border)
    for column in range(len(measures)):
        state.measures[border, column] = measures[column]
    state.prices[border] = price(network, state.measures, border)


@inline
def _join_nodes(state: _State, kept: int, ended: int) -> None:
    nodes, histograms = state.graph.nodes, state.graph.histograms
    for column in range(nodes.shape[1]):
        nodes[kept, column] += nodes[ended, column]
    for kind in range(histograms.shape[1]):
        counts = load(histograms, (kept, kind)) + load(histograms, (ended, kind))
        store(histograms, (kept, kind), counts)
        store(state.roots, (kept, kind), square_root(counts * (1 / nodes[kept, AREA])))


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
