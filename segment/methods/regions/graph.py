"""Superpixels and the borders between them, described by sums that simply add when they merge."""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, frozen
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import WIDTH, Lanes, load, square_root, store, total
from segment.methods.regions.cues import Cues

AREA, LIGHTNESS, BUSYNESS, PERIMETER = range(4)
LENGTH, EDGE, SALIENCE, STEP, COLOR_AROUND, TEXTURE_AROUND = range(6)
COLOR, TEXTURE = range(2)


class Graph(NamedTuple):
    """Node i is the superpixel with id i; node 0 is the excluded pixels, and has no borders."""

    nodes: Floats  # (n, 4)
    histograms: Array  # (n, 2, 64) float32, of colour and of texture words
    ends: Array  # (2, borders) int32, padded with 0 to a multiple of 64
    borders: Floats  # (borders, 6)


def build_graph(labels: Array, n_ids: int, cues: Cues, step: int) -> Graph:
    """`labels` are connected superpixels, and `step` of their pixels span one cell of `cues`."""
    nodes, histograms = np.zeros((n_ids + 1, 4)), np.zeros((n_ids + 1, 2, WIDTH), np.float32)
    _describe_nodes(frozen(labels), cues, step, nodes, histograms)

    room = -(-3 * (n_ids + 1) // WIDTH) * WIDTH  # A planar graph has under three edges a node.
    graph = Graph(nodes, histograms, np.zeros((2, room), np.int32), np.zeros((room, 6)))
    steps = np.zeros((room, 3))
    lists = np.full(n_ids + 1, -1, np.int32), np.empty(room, np.int32)
    n_borders = _describe_borders(frozen(labels), cues, step, graph, steps, *lists)
    # Signed steps cancel out within texture, and add up along a true edge.
    graph.borders[:, STEP] = np.linalg.norm(steps, axis=1)
    _compare_surroundings(graph, n_borders, np.zeros_like(histograms))
    return graph


@inline
def dissimilarity(a: Lanes, b: Lanes) -> float:
    """1 − the Bhattacharyya coefficient of two histograms of counts."""
    distance: float = 1 - total(square_root(a * b)) / np.sqrt(np.float64(total(a)) * total(b))
    return distance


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
                nodes[node, AREA] += x - start
                nodes[node, LIGHTNESS] += (x - start) * cues.lab[0, row, column]
                nodes[node, BUSYNESS] += (x - start) * cues.busyness[row, column]
                for kind in COLOR, TEXTURE:
                    histograms[node, kind, cues.words[kind, row, column]] += x - start
        nodes[labels[y, 0], PERIMETER] += 1
        nodes[labels[y, width - 1], PERIMETER] += 1
    for x in range(width):
        nodes[labels[0, x], PERIMETER] += 1
        nodes[labels[height - 1, x], PERIMETER] += 1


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

                graph.borders[border, LENGTH] += 1
                for side, reach in (-1, -(step // 2)), (1, 1 + step // 2):
                    row, column = _cell(cues, y + down * reach, x + right * reach, step)
                    graph.borders[border, EDGE] += cues.edges[0, row, column] / 2
                    graph.borders[border, SALIENCE] += cues.edges[1, row, column] / 2
                    beyond = reach + side * step
                    row, column = _cell(cues, y + down * beyond, x + right * beyond, step)
                    for channel in range(3):
                        steps[border, channel] += (side if a < b else -side) * cues.lab[
                            channel, row, column
                        ]
    return count


@inline
def _cell(cues: Cues, y: int, x: int, step: int) -> tuple[int, int]:
    height, width = cues.busyness.shape
    return min(max(y // step, 0), height - 1), min(max(x // step, 0), width - 1)


@kernel
def _compare_surroundings(graph: Graph, n_borders: int, around: Array) -> None:
    """A superpixel is too small to show a texture, so compare each together with its neighbours."""
    for border in range(n_borders):
        for side in range(2):
            node, other = graph.ends[side, border], graph.ends[1 - side, border]
            for kind in COLOR, TEXTURE:
                own = load(graph.histograms, (node, kind)) * (0.3 / graph.nodes[node, AREA])
                theirs = load(graph.histograms, (other, kind)) * (1 / graph.nodes[other, AREA])
                store(
                    around,
                    (node, kind),
                    load(around, (node, kind)) + (own + theirs) * graph.borders[border, LENGTH],
                )
    for border in range(n_borders):
        a, b = graph.ends[0, border], graph.ends[1, border]
        for kind in COLOR, TEXTURE:
            distance = dissimilarity(load(around, (a, kind)), load(around, (b, kind)))
            graph.borders[border, COLOR_AROUND + kind] = distance * graph.borders[border, LENGTH]
