"""Superpixels and the borders between them, described by sums that simply add when they merge."""

from typing import Any, NamedTuple

import numpy as np

from segment.arrays import Array, Floats, frozen
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import WIDTH, load, multiply_add, store, total
from segment.regions.cues import Cues

# The columns of a node. CHROMA is the first of one for each plane after lightness.
AREA, LIGHTNESS, BUSYNESS, PERIMETER, FRAME, LIGHTNESS_SQUARED, SATURATION, CHROMA = range(8)
# The columns of a border. All are sums along its length.
LENGTH, STEP, CHROMA_STEP, X, Y, RADIUS_SQUARED = range(6)
EDGE, SALIENCE, CHROMA_EDGE, SHARP_EDGE, LOG_EDGE, TEXTURE_EDGE = range(6, 12)
# Then, for each kind of word, how unlike the two sides are: alone, with their neighbours, with
# all that is near, and with all that can be reached without crossing an edge.
BESIDE, AROUND, NEAR, WITHIN, _N_COLUMNS = range(12, 25, 3)
COLOR, TEXTURE, HUE = range(3)
COLOR_AROUND, TEXTURE_AROUND = AROUND + COLOR, AROUND + TEXTURE

_N_KINDS = 3
_STAYING = 0.3  # How much of its own a superpixel keeps, against 1 from its neighbours


class Graph(NamedTuple):
    """Node i is the superpixel with id i. Node 0 has no borders, and stands for them all."""

    nodes: Floats  # (n, columns)
    histograms: Array  # (n, 3, 64) float32, of each kind of word
    ends: Array  # (2, borders) int32, padded with 0 to a multiple of 64
    borders: Floats  # (borders, columns)


def build_graph(labels: Array, n_ids: int, cues: Cues, step: int) -> Graph:
    """`labels` are connected superpixels, and `step` of their pixels span one cell of `cues`."""
    nodes = np.zeros((n_ids + 1, CHROMA + len(cues.lab) - 1))
    histograms = np.zeros((n_ids + 1, _N_KINDS, WIDTH), np.float32)
    _describe_nodes(frozen(labels), cues, step, nodes, histograms)

    room = -(-3 * (n_ids + 1) // WIDTH) * WIDTH  # A planar graph has under three edges a node.
    graph = Graph(nodes, histograms, np.zeros((2, room), np.int32), np.zeros((room, _N_COLUMNS)))
    steps = np.zeros((room, len(cues.lab)))
    lists = np.full(n_ids + 1, -1, np.int32), np.empty(room, np.int32)
    n_borders = _describe_borders(frozen(labels), cues, step, graph, steps, *lists)
    # Signed steps cancel out within texture, and add up along a true edge.
    graph.borders[:, STEP] = np.linalg.norm(steps, axis=1)
    graph.borders[:, CHROMA_STEP] = np.linalg.norm(steps[:, 1:], axis=1)
    nodes[0], histograms[0] = nodes[1:].sum(axis=0), histograms[1:].sum(axis=0)
    _compare_surroundings(graph, n_borders)
    return graph


@inline
def dissimilarity(roots: Array, a: Any, b: Any, kind: int) -> float:
    """1 − the Bhattacharyya coefficient, from the square roots of histograms that sum to 1."""
    distance: float = 1 - total(load(roots, (a, kind)) * load(roots, (b, kind)))
    return max(distance, 0.0)


@kernel
def _describe_nodes(labels: Array, cues: Cues, step: int, nodes: Floats, histograms: Array) -> None:
    height, width = labels.shape
    for y in range(height):
        row = y // step
        for column in range(cues.busyness.shape[1]):
            x, stop = column * step, min((column + 1) * step, width)
            while x < stop:
                start, node = x, labels[y, x]
                while x < stop and labels[y, x] == node:
                    x += 1
                _add_cell(cues, row, column, x - start, node, nodes, histograms)
        nodes[labels[y, 0], FRAME] += 1
        nodes[labels[y, width - 1], FRAME] += 1
    for x in range(width):
        nodes[labels[0, x], FRAME] += 1
        nodes[labels[height - 1, x], FRAME] += 1
    for node in range(len(nodes)):
        nodes[node, PERIMETER] = nodes[node, FRAME]


@inline
def _add_cell(
    cues: Cues, y: int, x: int, area: int, node: int, nodes: Floats, histograms: Array
) -> None:
    row, column = np.uint64(y), np.uint64(x)
    lightness = cues.lab[0, row, column]
    nodes[node, AREA] += area
    nodes[node, LIGHTNESS] += area * lightness
    nodes[node, LIGHTNESS_SQUARED] += area * lightness * lightness
    nodes[node, BUSYNESS] += area * cues.busyness[row, column]
    for plane in range(len(cues.lab) - 1):
        chroma = cues.lab[np.uint64(plane + 1), row, column]
        nodes[node, np.uint64(CHROMA + plane)] += area * chroma
        nodes[node, SATURATION] += area * chroma * chroma
    for kind in range(_N_KINDS):
        histograms[node, kind, cues.words[kind, row, column]] += area


@kernel
def _describe_borders(
    labels: Array, cues: Cues, step: int, graph: Graph, steps: Floats, latest: Array, earlier: Array
) -> int:
    """`latest` and `earlier` chain each node's borders with nodes of higher id."""
    count = 0
    for down in range(2):
        right = 1 - down
        for y in range(labels.shape[0] - down):
            for x in range(labels.shape[1] - right):
                a, b = labels[y, x], labels[np.uint64(y + down), np.uint64(x + right)]
                if a == b:
                    continue
                graph.nodes[a, PERIMETER] += 1
                graph.nodes[b, PERIMETER] += 1
                low, high = min(a, b), max(a, b)
                if low == 0:
                    continue
                border = latest[low]
                while border >= 0 and graph.ends[1, border] != high:
                    border = earlier[border]
                if border < 0:
                    border, count = count, count + 1
                    graph.ends[0, border], graph.ends[1, border] = low, high
                    earlier[border], latest[low] = latest[low], border

                crossing = y, x, down, 1 if a < b else -1
                _add_crossing(cues, step, crossing, np.uint64(border), graph.borders, steps)
    return count


@inline
def _add_crossing(
    cues: Cues,
    step: int,
    crossing: tuple[int, int, int, int],
    border: Any,
    borders: Floats,
    steps: Floats,
) -> None:
    """Add to a border the place where a pixel meets the one below it, or the one to its right."""
    y, x, down, sign = crossing
    right = 1 - down
    borders[border, LENGTH] += 1
    borders[border, X] += x
    borders[border, Y] += y
    borders[border, RADIUS_SQUARED] += x * x + y * y
    for side, reach in (-1, -(step // 2)), (1, 1 + step // 2):
        row, column = _cell(cues, y + down * reach, x + right * reach, step)
        for edge in range(BESIDE - EDGE):
            borders[border, EDGE + edge] += cues.edges[edge, row, column] / 2
        beyond = reach + side * step
        row, column = _cell(cues, y + down * beyond, x + right * beyond, step)
        for plane in range(len(cues.lab)):
            steps[border, plane] += sign * side * cues.lab[plane, row, column]


@inline
def _cell(cues: Cues, y: int, x: int, step: int) -> tuple[Any, Any]:
    height, width = cues.busyness.shape
    row, column = (y, x) if step == 1 else (y // step, x // step)
    return np.uint64(min(max(row, 0), height - 1)), np.uint64(min(max(column, 0), width - 1))


def _compare_surroundings(graph: Graph, n_borders: int) -> None:
    """A superpixel is too small to show a texture, so its histograms spread to its neighbours."""
    ends, borders = np.ascontiguousarray(graph.ends[:, :n_borders]), graph.borders[:n_borders]
    lengths = borders[:, LENGTH].copy()
    own = graph.histograms / graph.nodes[:, AREA, None, None].astype(np.float32)
    around = _spread(own, ends, lengths, 1)
    near = _spread(around, ends, lengths, 2)
    for column, histograms in (BESIDE, own), (AROUND, around), (NEAR, near):
        borders[:, column : column + _N_KINDS] = _distances(histograms, ends) * lengths[:, None]

    color, texture, salience = borders[:, [BESIDE + COLOR, BESIDE + TEXTURE, SALIENCE]].T / lengths
    openness = lengths / (color + 0.3 * texture + 0.03) ** 3 / (salience + 0.1) ** 2
    within = _spread(own, ends, openness, 12)
    borders[:, WITHIN:] = np.sqrt(_distances(within, ends)) * lengths[:, None]


def _spread(histograms: Array, ends: Array, weights: Floats, n_rounds: int) -> Array:
    totals = np.bincount(ends.ravel(), np.tile(weights, 2), len(histograms))
    shares = weights / totals[ends] / (1 + _STAYING)
    for _ in range(n_rounds):
        before, histograms = histograms, histograms * np.float32(_STAYING / (1 + _STAYING))
        _add_neighbors(before, ends, shares, histograms)
    return histograms


@kernel
def _add_neighbors(before: Array, ends: Array, shares: Floats, after: Array) -> None:
    for border in range(ends.shape[1]):
        for side in range(2):
            node, other = ends[side, border], ends[1 - side, border]
            for kind in range(_N_KINDS):
                theirs, own = load(before, (other, kind)), load(after, (node, kind))
                store(after, (node, kind), multiply_add(theirs, shares[side, border], own))


def _distances(histograms: Array, ends: Array) -> Floats:
    distances = np.empty((ends.shape[1], _N_KINDS))
    _compare(np.sqrt(histograms), ends, distances)
    return distances


@kernel
def _compare(roots: Array, ends: Array, distances: Floats) -> None:
    for border in range(len(distances)):
        for kind in range(_N_KINDS):
            distances[border, kind] = dissimilarity(roots, ends[0, border], ends[1, border], kind)
