"""Hierarchical merging of a region adjacency graph, cheapest edge first.

The result is a binary partition tree (Salembier and Garrido, 2000). As in scikit-image's
`graph.merge_hierarchical`, the caller supplies the cost.
"""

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
from segment.regions.cost import MergeCost, edge_cost
from segment.regions.edge_features import edge_features, semantic_features
from segment.regions.rag import AREA, LENGTH, PERIMETER, RegionGraph

# A region that covers the whole image is useless, so past this fraction merging stops sooner.
_LARGE_FRACTION, _WHOLE_IMAGE_COST = 0.9, 3.5


class MergeTree(NamedTuple):
    """The order in which superpixels, the leaves with ids from 1, merge into regions."""

    n_leaves: int
    merges: Array  # (m, 2): the id that lives on, which is the larger part's, and the id that ends
    costs: Floats  # (m,): the running maximum of the costs

    @classmethod
    def unmerged(cls, n_leaves: int) -> Self:
        return cls(n_leaves, np.empty((0, 2), np.int32), np.empty(0))

    def count_at(self, threshold: float) -> int:
        """Return the number of regions when merging stops at the cost `threshold`."""
        return self.n_leaves - int(np.searchsorted(self.costs, threshold, side="right"))

    def region_of(self, n_regions: int) -> Array:
        """Return the (n_leaves + 1,) region id of each leaf id, when `n_regions` are left."""
        region_of = np.arange(self.n_leaves + 1)
        kept, ended = self.merges[: self.n_leaves - n_regions].T
        region_of[ended] = kept
        while not np.array_equal(further := region_of[region_of], region_of):
            region_of = further
        return region_of

    def count_before_joining(self, pairs: Array) -> Array:
        """Return how many regions there are just before each of (2, n) `pairs` of ids is joined."""
        count = self.n_leaves
        parents, ends_at = np.arange(count + 1), np.full(count + 1, count)
        kept, ended = self.merges.T
        parents[ended], ends_at[ended] = kept, np.arange(len(ended))
        (a, b), joined_at = pairs, np.zeros(pairs.shape[1], int)
        # Of the two, the one whose region ends first climbs to the region that absorbed it.
        while (is_apart := (a != b) & (joined_at < count - 1)).any():
            joined_at = np.where(is_apart, np.minimum(ends_at[a], ends_at[b]), joined_at)
            a, b = (np.where(is_apart & (ends_at[n] == joined_at), parents[n], n) for n in (a, b))
        return np.asarray(np.maximum(count - joined_at, 1))


class _MergeState(NamedTuple):
    graph: RegionGraph
    roots: Array  # The square roots of the normalised histograms
    features: Array  # (edges, features)
    edge_costs: Array  # Of each edge; infinite once it is gone
    edge_to: Array  # Scratch: each node's edge with the region that is being made, or -1
    merges: Array
    costs: Floats


class Merger:
    """Merges a copy of a graph in stages, so that its edges can be inspected in between."""

    def __init__(self, graph: RegionGraph, cost: MergeCost) -> None:
        self.n_leaves, self._n_merges, self._network = len(graph.nodes) - 1, 0, cost
        n_edges = len(graph.edges)
        self._state = _MergeState(
            RegionGraph(*map(np.copy, graph)),
            np.sqrt(graph.histograms / graph.nodes[:, AREA, None, None].astype(np.float32)),
            np.empty((n_edges, cost.n_features), np.float32),
            np.full(n_edges, np.inf, np.float32),
            np.full(self.n_leaves + 1, -1, np.int32),
            np.empty((self.n_leaves, 2), np.int32),
            np.empty(self.n_leaves),
        )

    def merge_to(self, n_regions: int) -> MergeTree:
        """Merge until `n_regions` are left or no two touch, and return the tree so far."""
        state, stop = self._state, self.n_leaves - n_regions
        done = self._n_merges = _merge(state, self._network, self._n_merges, stop)
        costs = np.maximum.accumulate(state.costs[:done])
        return MergeTree(self.n_leaves, state.merges[:done], costs)

    def edges(self) -> tuple[Array, Array]:
        """Return the (2, n) ends and the (n, features) features of the remaining edges."""
        is_left = np.isfinite(self._state.edge_costs)
        return self._state.graph.ends[:, is_left], self._state.features[is_left]


def merge_hierarchical(graph: RegionGraph, cost: MergeCost) -> MergeTree:
    """Return the tree from merging the cheapest edge again and again. `graph` is not changed."""
    return Merger(graph, cost).merge_to(1)


@kernel
def _merge(state: _MergeState, cost: MergeCost, start: int, stop: int) -> int:
    """Make the merges numbered from `start` to `stop`, and return how many are done.

    There are so few edges that vector scans beat a heap and adjacency lists.
    """
    graph, edge_costs = state.graph, state.edge_costs
    for edge in range(0 if start else len(edge_costs)):
        if graph.ends[0, edge]:
            _update_cost(state, cost, edge)
    for n_merges in range(start, stop):
        cheapest = _cheapest(edge_costs)
        if edge_costs[cheapest] == np.inf:
            return n_merges
        kept, ended = graph.ends[0, cheapest], graph.ends[1, cheapest]
        if graph.nodes[ended, AREA] > graph.nodes[kept, AREA]:
            kept, ended = ended, kept
        state.merges[n_merges, 0], state.merges[n_merges, 1] = kept, ended

        _join_nodes(state, kept, ended)
        share = graph.nodes[kept, AREA] / graph.nodes[0, AREA]
        excess = max(share - _LARGE_FRACTION, 0) / (1 - _LARGE_FRACTION)
        state.costs[n_merges] = edge_costs[cheapest] + _WHOLE_IMAGE_COST * excess
        graph.nodes[kept, PERIMETER] -= 2 * graph.edges[cheapest, LENGTH]
        _remove(graph, cheapest, edge_costs)
        _join_edges(graph, kept, ended, edge_costs, state.edge_to)
        for first in range(0, len(edge_costs), WIDTH):
            touching = bits(load(graph.ends, (0, first)) == kept)
            while touching:
                edge = first + first_lane(touching)
                state.edge_to[graph.ends[1, edge]] = -1
                _update_cost(state, cost, edge)
                touching &= touching - 1
    return max(start, stop)


@inline
def _update_cost(state: _MergeState, cost: MergeCost, edge: int) -> None:
    features = edge_features(state.graph, state.roots, edge)
    for column in range(len(features)):
        state.features[edge, column] = features[column]
    if state.features.shape[1] > len(features):
        further = semantic_features(state.graph, edge)
        for column in range(len(further)):
            state.features[edge, len(features) + column] = further[column]
    state.edge_costs[edge] = edge_cost(cost, state.features, edge)


@inline
def _join_nodes(state: _MergeState, kept: int, ended: int) -> None:
    nodes, histograms = state.graph.nodes, state.graph.histograms
    for column in range(nodes.shape[1]):
        nodes[kept, column] += nodes[ended, column]
    for kind in range(histograms.shape[1]):
        counts = load(histograms, (kept, kind)) + load(histograms, (ended, kind))
        store(histograms, (kept, kind), counts)
        store(state.roots, (kept, kind), square_root(counts * (1 / nodes[kept, AREA])))
    embeddings = state.graph.embeddings
    for layer in range(embeddings.shape[1]):
        for column in range(embeddings.shape[2]):
            embeddings[kept, layer, column] += embeddings[ended, layer, column]


@inline
def _cheapest(edge_costs: Array) -> int:
    """Return the index of the first edge with the lowest cost."""
    lowest = as_lanes(np.inf, np.float32)
    for first in range(0, len(edge_costs), WIDTH):
        lowest = minimum(load(edge_costs, first), lowest)
    least, first = smallest(lowest), 0
    while not bits(load(edge_costs, first) == least):
        first += WIDTH
    lane: int = first_lane(bits(load(edge_costs, first) == least))
    return first + lane


@inline
def _join_edges(
    graph: RegionGraph, kept: int, ended: int, edge_costs: Array, edge_to: Array
) -> None:
    """Leave one edge from `kept` to each neighbour of either region, noted in `edge_to`."""
    for first in range(0, len(edge_costs), WIDTH):
        a, b = load(graph.ends, (0, first)), load(graph.ends, (1, first))
        from_a = bits(a == kept) | bits(a == ended)
        touching = from_a | bits(b == kept) | bits(b == ended)
        while touching:
            lane = first_lane(touching)
            edge = first + lane
            other = graph.ends[from_a >> lane & 1, edge]
            if edge_to[other] < 0:
                edge_to[other], graph.ends[0, edge], graph.ends[1, edge] = edge, kept, other
            else:
                for column in range(graph.edges.shape[1]):
                    graph.edges[edge_to[other], column] += graph.edges[edge, column]
                _remove(graph, edge, edge_costs)
            touching &= touching - 1


@inline
def _remove(graph: RegionGraph, edge: int, edge_costs: Array) -> None:
    graph.ends[0, edge] = graph.ends[1, edge] = 0
    edge_costs[edge] = np.inf
