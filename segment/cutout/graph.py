"""An undirected graph as lists of arcs, with shortest paths and random walks through it."""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, Mask
from segment.jit.compiler import inline, kernel


class Network(NamedTuple):
    """Each edge is two arcs. Those that leave node i are `starts[i]` to `starts[i + 1]`."""

    starts: Array
    heads: Array  # The node that each arc leads to
    twins: Array  # The arc that leads back
    edges: Array  # The edge that it belongs to


def network_of(ends: Array, n_nodes: int) -> Network:
    """`ends` has a column for each edge."""
    starts = np.zeros(n_nodes + 1, np.int32)
    starts[1:] = np.bincount(ends.ravel(), minlength=n_nodes).cumsum()
    network = Network(starts, *(np.empty(ends.size, np.int32) for _ in range(3)))
    _list_arcs(np.array(ends, np.int32, order="C"), starts.copy(), network)
    return network


def distances(network: Network, lengths: Floats, sources: Mask) -> Floats:
    """The length of the shortest path to each node from any source, or infinity."""
    found = np.where(sources, 0.0, np.inf)
    _relax(network, lengths, found, np.empty(len(found), np.int32), np.zeros(len(found), bool))
    return found


def with_neighbors(network: Network, rows: Array) -> Array:
    """Each node's row of float32, plus those of its neighbours."""
    sums = rows.copy()
    _add_neighbors(network, rows, sums)
    return sums


def diffused(ends: Array, conductances: Floats, leaks: Floats, inflows: Array) -> Floats:
    """The level at which each node settles, if it loses `leaks` times that and gains `inflows`.

    Nodes that are neighbours should have near numbers, as the time grows with the gap squared.
    """
    low, high = ends.min(axis=0), ends.max(axis=0)
    band = np.zeros((len(leaks), (high - low).max(initial=0) + 1))
    band[:, 0] = leaks + np.bincount(ends.ravel(), np.tile(conductances, 2), len(leaks))
    band[low, high - low] = -conductances
    levels = inflows.astype(np.float64)
    _solve_banded(band, levels)
    return levels


@kernel
def _list_arcs(ends: Array, free: Array, network: Network) -> None:
    for edge in range(ends.shape[1]):
        a, b = ends[0, edge], ends[1, edge]
        there, back = free[a], free[b]
        free[a], free[b] = there + 1, back + 1
        network.heads[there], network.twins[there], network.edges[there] = b, back, edge
        network.heads[back], network.twins[back], network.edges[back] = a, there, edge


@inline
def enqueue(ring: Array, is_queued: Mask, n_added: int, node: int) -> int:
    """Add a node unless it is waiting already, and give the number added so far."""
    if is_queued[node]:
        return n_added
    ring[n_added % len(ring)], is_queued[node] = node, True
    return n_added + 1


@kernel
def _relax(network: Network, lengths: Floats, found: Floats, ring: Array, is_queued: Mask) -> None:
    """Bellman and Ford's method with a queue, which beats a heap on graphs as small as ours."""
    n_added = n_taken = 0
    for node in range(len(found)):
        if found[node] == 0:
            n_added = enqueue(ring, is_queued, n_added, node)
    while n_taken < n_added:
        node = ring[n_taken % len(ring)]
        n_taken, is_queued[node] = n_taken + 1, False
        for arc in range(network.starts[node], network.starts[node + 1]):
            other, distance = network.heads[arc], found[node] + lengths[network.edges[arc]]
            if distance < found[other]:
                found[other] = distance
                n_added = enqueue(ring, is_queued, n_added, other)


@kernel
def _add_neighbors(network: Network, rows: Array, sums: Array) -> None:
    for node in range(len(rows)):
        for arc in range(network.starts[node], network.starts[node + 1]):
            other = network.heads[arc]
            for column in range(rows.shape[1]):
                sums[node, column] += rows[other, column]


@kernel
def _solve_banded(band: Floats, values: Floats) -> None:
    """Gaussian elimination on a symmetric matrix's upper band. It spares importing SciPy's."""
    n_rows, width = band.shape
    for row in range(n_rows):
        for gap in range(1, min(width, n_rows - row)):
            factor = band[row, gap] / band[row, 0]
            if factor != 0:
                values[row + gap] -= factor * values[row]
                for place in range(width - gap):
                    band[row + gap, place] -= factor * band[row, np.uint64(place + gap)]
    for row in range(n_rows - 1, -1, -1):
        for gap in range(1, min(width, n_rows - row)):
            values[row] -= band[row, gap] * values[row + gap]
        values[row] /= band[row, 0]
