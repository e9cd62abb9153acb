"""Algorithms on an undirected graph: shortest paths, Laplacian systems and the minimum cut.

The minimum cut is the maximum flow of Boykov and Kolmogorov (2004). Two search trees of unsaturated
arcs grow from the source and from the sink. Where they meet, the path is augmented. Nodes that this
cuts off from their root are orphans, and are adopted or freed.
"""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, Mask
from segment.jit.compiler import inline, kernel


class ArcGraph(NamedTuple):
    """Each edge is two arcs. Those that leave node i are `starts[i]` to `starts[i + 1]`."""

    starts: Array
    heads: Array  # The node that each arc leads to
    reverse: Array  # Its reverse arc
    edges: Array  # The edge that it belongs to


def arc_graph(ends: Array, n_nodes: int) -> ArcGraph:
    """Return the graph with the (2, edges) node pairs `ends`."""
    starts = np.zeros(n_nodes + 1, np.int32)
    starts[1:] = np.bincount(ends.ravel(), minlength=n_nodes).cumsum()
    graph = ArcGraph(starts, *(np.empty(ends.size, np.int32) for _ in range(3)))
    _list_arcs(np.array(ends, np.int32, order="C"), starts.copy(), graph)
    return graph


def shortest_distances(graph: ArcGraph, lengths: Floats, sources: Mask) -> Floats:
    """Return each node's (n,) distance from the nearest source, or infinity if there is no path."""
    found = np.where(sources, 0.0, np.inf)
    _relax(graph, lengths, found, np.empty(len(found), np.int32), np.zeros(len(found), bool))
    return found


def sum_with_neighbors(graph: ArcGraph, rows: Array) -> Array:
    """Return each node's row of the (n, k) float32 `rows`, plus those of its neighbours."""
    sums = rows.copy()
    _add_neighbors(graph, rows, sums)
    return sums


def solve_laplacian(ends: Array, conductances: Floats, absorption: Floats, rhs: Array) -> Floats:
    """Return the (n,) solution x of (L + diag(absorption)) x = rhs, for the graph's Laplacian L.

    Adjacent nodes should have close indices, as the time grows with the bandwidth squared.
    """
    low, high = ends.min(axis=0), ends.max(axis=0)
    band = np.zeros((len(absorption), (high - low).max(initial=0) + 1))
    band[:, 0] = absorption + np.bincount(ends.ravel(), np.tile(conductances, 2), len(absorption))
    band[low, high - low] = -conductances
    solution = rhs.astype(np.float64)
    _solve_banded(band, solution)
    return solution


@kernel
def _list_arcs(ends: Array, free: Array, graph: ArcGraph) -> None:
    for edge in range(ends.shape[1]):
        a, b = ends[0, edge], ends[1, edge]
        there, back = free[a], free[b]
        free[a], free[b] = there + 1, back + 1
        graph.heads[there], graph.reverse[there], graph.edges[there] = b, back, edge
        graph.heads[back], graph.reverse[back], graph.edges[back] = a, there, edge


@inline
def enqueue(ring: Array, is_queued: Mask, n_added: int, node: int) -> int:
    """Add a node to a ring buffer unless it is in it, and return the number added so far."""
    if is_queued[node]:
        return n_added
    ring[n_added % len(ring)], is_queued[node] = node, True
    return n_added + 1


@kernel
def _relax(graph: ArcGraph, lengths: Floats, found: Floats, ring: Array, is_queued: Mask) -> None:
    """Lower `found` to the shortest distances by queued Bellman-Ford, as graphs are small."""
    n_added = n_taken = 0
    for node in range(len(found)):
        if found[node] == 0:
            n_added = enqueue(ring, is_queued, n_added, node)
    while n_taken < n_added:
        node = ring[n_taken % len(ring)]
        n_taken, is_queued[node] = n_taken + 1, False
        for arc in range(graph.starts[node], graph.starts[node + 1]):
            other, distance = graph.heads[arc], found[node] + lengths[graph.edges[arc]]
            if distance < found[other]:
                found[other] = distance
                n_added = enqueue(ring, is_queued, n_added, other)


@kernel
def _add_neighbors(graph: ArcGraph, rows: Array, sums: Array) -> None:
    for node in range(len(rows)):
        for arc in range(graph.starts[node], graph.starts[node + 1]):
            other = graph.heads[arc]
            for column in range(rows.shape[1]):
                sums[node, column] += rows[other, column]


@kernel
def _solve_banded(band: Floats, values: Floats) -> None:
    """Solve a symmetric banded system in place by Gaussian elimination, without loading SciPy."""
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


_SOURCE, _FREE, _SINK = 1, 0, -1
_ROOT, _ORPHAN = -1, -2  # In place of the arc to a parent
_UNITS = 1024  # Flows are whole numbers, so that an arc is saturated exactly.
_MOST = 1e12


class _FlowState(NamedTuple):
    residual: Array  # The residual capacity of each arc
    excess: Array  # The residual capacity from the source to each node, or if negative to the sink
    tree: Array
    parent: Array  # The arc from each node towards its root
    rooted_at: Array  # The last push after which the node was seen to reach a root
    depth: Array  # And how far from it the node then was
    orphans: Array
    active: Array  # A ring of the nodes from which a tree may grow
    is_active: Mask


def min_cut(graph: ArcGraph, gains: Floats, costs: Floats) -> Mask:
    """Return the (n,) mask of nodes that maximises their `gains` less the `costs` of cut edges.

    Of equally good sets it is the smallest. A gain may be infinite, of either sign.
    """
    excess, n_nodes = _in_units(gains), len(gains)
    flow = _FlowState(
        residual=_in_units(costs)[graph.edges],
        excess=excess,
        tree=np.sign(excess).astype(np.int8),
        parent=np.full(n_nodes, _ROOT, np.int32),
        rooted_at=np.zeros(n_nodes, np.int32),
        depth=np.zeros(n_nodes, np.int32),
        orphans=np.zeros(n_nodes, np.int32),
        active=np.zeros(n_nodes, np.int32),
        is_active=np.zeros(n_nodes, bool),
    )
    _max_flow(graph, flow)
    return np.asarray(flow.tree == _SOURCE)


def _in_units(amounts: Floats) -> Array:
    return np.asarray(np.rint(amounts.clip(-_MOST, _MOST) * _UNITS), np.int64)


@kernel
def _max_flow(graph: ArcGraph, flow: _FlowState) -> None:
    n_added = n_taken = n_pushes = 0
    for node in range(len(flow.tree)):
        n_added = enqueue(flow.active, flow.is_active, n_added, node)
    while n_taken < n_added:
        node = flow.active[n_taken % len(flow.active)]
        bridge, n_added = _grow(graph, flow, node, n_added)
        if bridge < 0:
            n_taken, flow.is_active[node] = n_taken + 1, False
            continue
        n_orphans, n_pushes = _augment(graph, flow, bridge), n_pushes + 1
        while n_orphans:
            n_orphans -= 1
            orphan = flow.orphans[n_orphans]
            if not _adopt(graph, flow, orphan, n_pushes):
                n_orphans, n_added = _release(graph, flow, orphan, n_orphans, n_added)


@inline
def _downstream(graph: ArcGraph, side: int, outward: int) -> int:
    """Return the arc that carries flow: `outward` in the source's tree, and else its reverse."""
    return outward if side == _SOURCE else graph.reverse[outward]


@inline
def _grow(graph: ArcGraph, flow: _FlowState, node: int, n_added: int) -> tuple[int, int]:
    """Add a node's free neighbours to its tree, until an arc to the other tree is found.

    Return that arc or -1, and the number of nodes queued so far.
    """
    side = flow.tree[node]
    for arc in range(graph.starts[node], graph.starts[node + 1]):
        other, along = graph.heads[arc], _downstream(graph, side, arc)
        if side == _FREE or flow.tree[other] == side or not flow.residual[along]:
            continue
        if flow.tree[other] != _FREE:
            return along, n_added
        flow.tree[other], flow.parent[other] = side, graph.reverse[arc]
        flow.rooted_at[other], flow.depth[other] = flow.rooted_at[node], flow.depth[node] + 1
        n_added = enqueue(flow.active, flow.is_active, n_added, other)
    return -1, n_added


@inline
def _augment(graph: ArcGraph, flow: _FlowState, bridge: int) -> int:
    """Saturate the path through the arc `bridge`, and return the number of orphans."""
    tail, head = graph.heads[graph.reverse[bridge]], graph.heads[bridge]
    amount = min(
        flow.residual[bridge], _bottleneck(graph, flow, tail), _bottleneck(graph, flow, head)
    )
    _send(graph, flow, bridge, amount)
    n_orphans = _drain(graph, flow, tail, amount, 0)
    return _drain(graph, flow, head, amount, n_orphans)


@inline
def _bottleneck(graph: ArcGraph, flow: _FlowState, node: int) -> int:
    """Return the least residual capacity between a node and its terminal."""
    side, least = flow.tree[node], 1 << 62
    while flow.parent[node] != _ROOT:
        arc = flow.parent[node]
        least = min(least, flow.residual[_downstream(graph, side, graph.reverse[arc])])
        node = graph.heads[arc]
    amount: int = min(least, side * flow.excess[node])
    return amount


@inline
def _drain(graph: ArcGraph, flow: _FlowState, node: int, amount: int, n_orphans: int) -> int:
    """Send `amount` between a node and its terminal, and return the new number of orphans."""
    side = flow.tree[node]
    while flow.parent[node] != _ROOT:
        arc = flow.parent[node]
        if not _send(graph, flow, _downstream(graph, side, graph.reverse[arc]), amount):
            n_orphans = _orphan(flow, node, n_orphans)
        node = graph.heads[arc]
    flow.excess[node] -= side * amount
    return n_orphans if flow.excess[node] else _orphan(flow, node, n_orphans)


@inline
def _orphan(flow: _FlowState, node: int, n_orphans: int) -> int:
    flow.parent[node], flow.orphans[n_orphans] = _ORPHAN, node
    return n_orphans + 1


@inline
def _send(graph: ArcGraph, flow: _FlowState, arc: int, amount: int) -> int:
    """Send `amount` along an arc, and return its residual capacity."""
    flow.residual[graph.reverse[arc]] += amount
    flow.residual[arc] -= amount
    left: int = flow.residual[arc]
    return left


@inline
def _adopt(graph: ArcGraph, flow: _FlowState, orphan: int, now: int) -> bool:
    """Attach an orphan to its shallowest rooted neighbour, and return whether there was one."""
    side, least = flow.tree[orphan], len(flow.tree)
    for arc in range(graph.starts[orphan], graph.starts[orphan + 1]):
        other = graph.heads[arc]
        if flow.tree[other] == side and flow.residual[_downstream(graph, side, graph.reverse[arc])]:
            depth = _depth(graph, flow, other, now)
            if 0 <= depth < least:
                least, flow.parent[orphan] = depth, arc
    if least == len(flow.tree):
        return False
    flow.rooted_at[orphan], flow.depth[orphan] = now, least + 1
    return True


@inline
def _depth(graph: ArcGraph, flow: _FlowState, start: int, now: int) -> int:
    """Return a node's depth, or -1 if it hangs from an orphan. Depths on the path are cached."""
    node, n_steps = start, 0
    while flow.rooted_at[node] != now and flow.parent[node] >= 0:
        node, n_steps = graph.heads[flow.parent[node]], n_steps + 1
    if flow.parent[node] == _ORPHAN:
        return -1
    depth: int = n_steps + (0 if flow.parent[node] == _ROOT else flow.depth[node])
    node = start
    for step in range(n_steps):
        flow.rooted_at[node], flow.depth[node] = now, depth - step
        node = graph.heads[flow.parent[node]]
    return depth


@inline
def _release(
    graph: ArcGraph, flow: _FlowState, orphan: int, n_orphans: int, n_added: int
) -> tuple[int, int]:
    """Free an orphan, orphan its children and activate its neighbours; return the two counts."""
    side, flow.tree[orphan] = flow.tree[orphan], _FREE
    for arc in range(graph.starts[orphan], graph.starts[orphan + 1]):
        other, back = graph.heads[arc], graph.reverse[arc]
        if flow.tree[other] == side:
            if flow.residual[_downstream(graph, side, back)]:
                n_added = enqueue(flow.active, flow.is_active, n_added, other)
            if flow.parent[other] == back:
                n_orphans = _orphan(flow, other, n_orphans)
    return n_orphans, n_added
