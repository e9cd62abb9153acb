"""The cheapest way to part a graph in two, by the maximum flow of Boykov and Kolmogorov (2004).

Two trees of unsaturated arcs grow, from the source and from the sink. Where they meet, flow is
pushed along the path. Nodes that this cuts off from their root are orphans, and seek a new parent.
"""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, Mask
from segment.cutout.graph import Network, enqueue
from segment.jit.compiler import inline, kernel

_SOURCE, _FREE, _SINK = 1, 0, -1
_ROOT, _ORPHAN = -1, -2  # In place of the arc to a parent
_UNITS = 1024  # Flows are whole numbers, so that an arc is saturated exactly.
_MOST = 1e12


class _Flow(NamedTuple):
    room: Array  # What each arc can still carry
    excess: Array  # What the source can still give each node, or if negative, the sink take
    tree: Array
    parent: Array  # The arc from each node towards its root
    rooted_at: Array  # The last push after which the node was seen to reach a root
    depth: Array  # And how far from it the node then was
    orphans: Array
    active: Array  # A ring of the nodes from which a tree may grow
    is_active: Mask


def min_cut(network: Network, gains: Floats, costs: Floats) -> Mask:
    """The smallest set of nodes with the most `gains`, less the `costs` of the edges leaving it.

    A gain may be infinite, of either sign.
    """
    excess, n_nodes = _in_units(gains), len(gains)
    flow = _Flow(
        room=_in_units(costs)[network.edges],
        excess=excess,
        tree=np.sign(excess).astype(np.int8),
        parent=np.full(n_nodes, _ROOT, np.int32),
        rooted_at=np.zeros(n_nodes, np.int32),
        depth=np.zeros(n_nodes, np.int32),
        orphans=np.zeros(n_nodes, np.int32),
        active=np.zeros(n_nodes, np.int32),
        is_active=np.zeros(n_nodes, bool),
    )
    _saturate(network, flow)
    return np.asarray(flow.tree == _SOURCE)


def _in_units(amounts: Floats) -> Array:
    return np.asarray(np.rint(amounts.clip(-_MOST, _MOST) * _UNITS), np.int64)


@kernel
def _saturate(network: Network, flow: _Flow) -> None:
    n_added = n_taken = n_pushes = 0
    for node in range(len(flow.tree)):
        n_added = enqueue(flow.active, flow.is_active, n_added, node)
    while n_taken < n_added:
        node = flow.active[n_taken % len(flow.active)]
        bridge, n_added = _grow(network, flow, node, n_added)
        if bridge < 0:
            n_taken, flow.is_active[node] = n_taken + 1, False
            continue
        n_orphans, n_pushes = _push(network, flow, bridge), n_pushes + 1
        while n_orphans:
            n_orphans -= 1
            orphan = flow.orphans[n_orphans]
            if not _adopt(network, flow, orphan, n_pushes):
                n_orphans, n_added = _release(network, flow, orphan, n_orphans, n_added)


@inline
def _downstream(network: Network, side: int, outward: int) -> int:
    """Of an arc that leads away from a root and its twin, the one that flow takes."""
    return outward if side == _SOURCE else network.twins[outward]


@inline
def _grow(network: Network, flow: _Flow, node: int, n_added: int) -> tuple[int, int]:
    """Take in free neighbours, until an arc from the source's tree to the sink's is found."""
    side = flow.tree[node]
    for arc in range(network.starts[node], network.starts[node + 1]):
        other, along = network.heads[arc], _downstream(network, side, arc)
        if side == _FREE or flow.tree[other] == side or not flow.room[along]:
            continue
        if flow.tree[other] != _FREE:
            return along, n_added
        flow.tree[other], flow.parent[other] = side, network.twins[arc]
        flow.rooted_at[other], flow.depth[other] = flow.rooted_at[node], flow.depth[node] + 1
        n_added = enqueue(flow.active, flow.is_active, n_added, other)
    return -1, n_added


@inline
def _push(network: Network, flow: _Flow, bridge: int) -> int:
    """Send all that the path through `bridge` can carry, and give the number of orphans."""
    tail, head = network.heads[network.twins[bridge]], network.heads[bridge]
    amount = min(
        flow.room[bridge], _bottleneck(network, flow, tail), _bottleneck(network, flow, head)
    )
    _send(network, flow, bridge, amount)
    n_orphans = _drain(network, flow, tail, amount, 0)
    return _drain(network, flow, head, amount, n_orphans)


@inline
def _bottleneck(network: Network, flow: _Flow, node: int) -> int:
    """The least room on the way between a node and its terminal."""
    side, least = flow.tree[node], 1 << 62
    while flow.parent[node] != _ROOT:
        arc = flow.parent[node]
        least = min(least, flow.room[_downstream(network, side, network.twins[arc])])
        node = network.heads[arc]
    amount: int = min(least, side * flow.excess[node])
    return amount


@inline
def _drain(network: Network, flow: _Flow, node: int, amount: int, n_orphans: int) -> int:
    """Send `amount` along that way. The node behind each arc that fills up is an orphan."""
    side = flow.tree[node]
    while flow.parent[node] != _ROOT:
        arc = flow.parent[node]
        if not _send(network, flow, _downstream(network, side, network.twins[arc]), amount):
            n_orphans = _orphan(flow, node, n_orphans)
        node = network.heads[arc]
    flow.excess[node] -= side * amount
    return n_orphans if flow.excess[node] else _orphan(flow, node, n_orphans)


@inline
def _orphan(flow: _Flow, node: int, n_orphans: int) -> int:
    flow.parent[node], flow.orphans[n_orphans] = _ORPHAN, node
    return n_orphans + 1


@inline
def _send(network: Network, flow: _Flow, arc: int, amount: int) -> int:
    flow.room[network.twins[arc]] += amount
    flow.room[arc] -= amount
    left: int = flow.room[arc]
    return left


@inline
def _adopt(network: Network, flow: _Flow, orphan: int, now: int) -> bool:
    """Make its parent the neighbour in its tree that is nearest to a root, if any reaches one."""
    side, least = flow.tree[orphan], len(flow.tree)
    for arc in range(network.starts[orphan], network.starts[orphan + 1]):
        other = network.heads[arc]
        if flow.tree[other] == side and flow.room[_downstream(network, side, network.twins[arc])]:
            depth = _depth(network, flow, other, now)
            if 0 <= depth < least:
                least, flow.parent[orphan] = depth, arc
    if least == len(flow.tree):
        return False
    flow.rooted_at[orphan], flow.depth[orphan] = now, least + 1
    return True


@inline
def _depth(network: Network, flow: _Flow, start: int, now: int) -> int:
    """How far a node is from its root, or -1 if an orphan is in the way. The path remembers."""
    node, n_steps = start, 0
    while flow.rooted_at[node] != now and flow.parent[node] >= 0:
        node, n_steps = network.heads[flow.parent[node]], n_steps + 1
    if flow.parent[node] == _ORPHAN:
        return -1
    depth: int = n_steps + (0 if flow.parent[node] == _ROOT else flow.depth[node])
    node = start
    for step in range(n_steps):
        flow.rooted_at[node], flow.depth[node] = now, depth - step
        node = network.heads[flow.parent[node]]
    return depth


@inline
def _release(
    network: Network, flow: _Flow, orphan: int, n_orphans: int, n_added: int
) -> tuple[int, int]:
    """Set it free. Its children are orphans now, and its other neighbours may grow back into it."""
    side, flow.tree[orphan] = flow.tree[orphan], _FREE
    for arc in range(network.starts[orphan], network.starts[orphan + 1]):
        other, back = network.heads[arc], network.twins[arc]
        if flow.tree[other] == side:
            if flow.room[_downstream(network, side, back)]:
                n_added = enqueue(flow.active, flow.is_active, n_added, other)
            if flow.parent[other] == back:
                n_orphans = _orphan(flow, other, n_orphans)
    return n_orphans, n_added
