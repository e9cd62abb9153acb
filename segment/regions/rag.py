"""The region adjacency graph (RAG) of superpixels.

Nodes and edges are described by sums, so merging two regions only adds their rows.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from segment.arrays import Array, Floats, frozen
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import WIDTH, as_lanes, load, multiply_add, store, total
from segment.regions.cues import Cues
from segment.semantic.patches import Patches

# The columns of a node. CHROMA is the first of one for each plane after lightness.
AREA, LIGHTNESS, LOG_GRADIENT, PERIMETER, FRAME, LIGHTNESS_SQUARED, SATURATION = range(7)
ATTENTION, CHROMA = 7, 8
# The columns of an edge. All are sums along the boundary between its two regions.
LENGTH, STEP, CHROMA_STEP, X, Y, RADIUS_SQUARED = range(6)
(
    GRADIENT,
    RELATIVE_GRADIENT,
    CHROMA_GRADIENT,
    SHARP_GRADIENT,
    EDGE_LOG_GRADIENT,
    TEXTURE_GRADIENT,
) = range(6, 12)
# Then, for each kind of histogram, the distance between the two sides: as they are, after one and
# three rounds of diffusion over the graph, and after a long diffusion that stops at strong edges.
BESIDE, AROUND, NEAR, WITHIN, _N_COLUMNS = range(12, 25, 3)
# With embeddings, further columns hold the same for each of their three layers.
SEMANTIC_BESIDE, SEMANTIC_AROUND, SEMANTIC_WITHIN = range(_N_COLUMNS, _N_COLUMNS + 9, 3)
COLOR, TEXTURE, HUE = range(3)
COLOR_AROUND, TEXTURE_AROUND = AROUND + COLOR, AROUND + TEXTURE

_N_KINDS = 3
_SELF_WEIGHT = 0.3  # Of a node's own histogram in diffusion; its neighbours together have 1
_N_LONG_ROUNDS = 12
_NO_EMBEDDINGS = np.empty((0, 0, 0), np.float32)


class RegionGraph(NamedTuple):
    """A region adjacency graph. Node i is superpixel i, and node 0 sums the whole image."""

    nodes: Floats  # (n, columns)
    histograms: Array  # (n, 3, 64) float32, of colours, textons and hues
    ends: Array  # (2, edges) int32, padded with 0 to a multiple of 64
    edges: Floats  # (edges, columns)
    embeddings: Array = _NO_EMBEDDINGS  # (n, 3, 384) float32, or empty without semantic features

    def boundaries(self) -> "Boundaries":
        """Return the edges without their padding, with means in place of sums."""
        is_edge = self.ends[0] > 0
        sums = self.edges[is_edge]
        lengths, means = sums[:, LENGTH], sums / sums[:, LENGTH, None]
        ends = self.ends[:, is_edge]
        return Boundaries(ends, lengths, means[:, RELATIVE_GRADIENT], means[:, COLOR_AROUND])

    def texton_histograms(self) -> Array:
        """Return each superpixel's (n - 1, textons) frequencies of the textons that occur."""
        counts = self.histograms[1:, TEXTURE]
        counts = counts[:, counts.any(axis=0)]
        return np.asarray(counts / counts.sum(axis=1, keepdims=True))


class Boundaries(NamedTuple):
    """The boundaries between adjacent superpixels."""

    ends: Array  # (2, edges) ids
    lengths: Floats  # In pixels
    relative_gradient: Floats  # The gradient magnitude over its local mean
    color_distance: Floats  # Between the colour histograms around the two sides


def build_rag(labels: Array, n_ids: int, cues: Cues, step: int) -> RegionGraph:
    """Return the graph of the connected superpixels in (H, W) `labels`, with ids up to `n_ids`.

    One cell of `cues` spans `step`×`step` pixels of `labels`.
    """
    nodes = np.zeros((n_ids + 1, CHROMA + len(cues.lab) - 1))
    histograms = np.zeros((n_ids + 1, _N_KINDS, WIDTH), np.float32)
    _describe_nodes(frozen(labels), cues, step, nodes, histograms)

    capacity = -(-3 * (n_ids + 1) // WIDTH) * WIDTH  # A planar graph has under three edges a node.
    graph = RegionGraph(
        nodes, histograms, np.zeros((2, capacity), np.int32), np.zeros((capacity, _N_COLUMNS))
    )
    steps = np.zeros((capacity, len(cues.lab)))
    lists = np.full(n_ids + 1, -1, np.int32), np.empty(capacity, np.int32)
    n_edges = _describe_edges(frozen(labels), cues, step, graph, steps, *lists)
    # Signed steps cancel out within texture, and add up along a true edge.
    graph.edges[:, STEP] = np.linalg.norm(steps, axis=1)
    graph.edges[:, CHROMA_STEP] = np.linalg.norm(steps[:, 1:], axis=1)
    nodes[0], histograms[0] = nodes[1:].sum(axis=0), histograms[1:].sum(axis=0)
    _compare_surroundings(graph, n_edges)
    return graph


def with_semantics(graph: RegionGraph, patches: Patches) -> RegionGraph:
    """Return the graph with a pretrained network's features, given those of its superpixels."""
    areas, is_edge = graph.nodes[1:, AREA], graph.ends[0] > 0
    ends, edges = np.ascontiguousarray(graph.ends[:, is_edge]), graph.edges[is_edge]
    lengths, own = edges[:, LENGTH], np.pad(patches.embeddings, ((1, 0), (0, 0), (0, 0)))
    around = _diffuse(own, ends, lengths, 1)
    within = _diffuse(own, ends, _conductances(edges), _N_LONG_ROUNDS)
    columns = np.zeros((len(is_edge), 3, own.shape[1]))
    for scale, embeddings in enumerate([own, around, within]):
        distances = np.empty((len(edges), own.shape[1]))
        _compare_embeddings(embeddings, ends, distances)
        columns[is_edge, scale] = distances * lengths[:, None]

    nodes, sums = graph.nodes.copy(), own * graph.nodes[:, AREA, None, None].astype(np.float32)
    nodes[1:, ATTENTION] = areas * patches.attention.mean(axis=1)
    sums[0] = sums.sum(axis=0)
    edges = np.hstack([graph.edges, columns.reshape(len(columns), -1)])
    return graph._replace(nodes=nodes, edges=edges, embeddings=sums)


@inline
def dot(embeddings: Array, a: Any, b: Any, layer: int) -> float:
    """Return the dot product of two nodes' rows of (n, layers, 384) `embeddings`."""
    products = as_lanes(0, np.float32)
    for first in range(0, embeddings.shape[2], WIDTH):
        own, other = load(embeddings[a], (layer, first)), load(embeddings[b], (layer, first))
        products = multiply_add(own, other, products)
    return np.float64(total(products))


@inline
def cosine_distance(embeddings: Array, a: Any, b: Any, layer: int) -> float:
    """Return 1 − the cosine of the angle between the embeddings of nodes `a` and `b`."""
    lengths = math.sqrt(dot(embeddings, a, a, layer) * dot(embeddings, b, b, layer))
    return max(1 - dot(embeddings, a, b, layer) / (lengths + 1e-30), 0.0)


@inline
def histogram_distance(roots: Array, a: Any, b: Any, kind: int) -> float:
    """Return 1 − the Bhattacharyya coefficient of nodes `a` and `b`.

    `roots` is (n, 3, 64): the square roots of histograms that each sum to 1.
    """
    distance: float = 1 - total(load(roots, (a, kind)) * load(roots, (b, kind)))
    return max(distance, 0.0)


@kernel
def _describe_nodes(labels: Array, cues: Cues, step: int, nodes: Floats, histograms: Array) -> None:
    """Add every pixel to its superpixel's row of `nodes` and of `histograms`."""
    height, width = labels.shape
    for y in range(height):
        row = y // step
        for column in range(cues.log_gradient.shape[1]):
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
    """Add `area` pixels with the cues of cell (y, x) to a node."""
    row, column = np.uint64(y), np.uint64(x)
    lightness = cues.lab[0, row, column]
    nodes[node, AREA] += area
    nodes[node, LIGHTNESS] += area * lightness
    nodes[node, LIGHTNESS_SQUARED] += area * lightness * lightness
    nodes[node, LOG_GRADIENT] += area * cues.log_gradient[row, column]
    for plane in range(len(cues.lab) - 1):
        chroma = cues.lab[np.uint64(plane + 1), row, column]
        nodes[node, np.uint64(CHROMA + plane)] += area * chroma
        nodes[node, SATURATION] += area * chroma * chroma
    for kind in range(_N_KINDS):
        histograms[node, kind, cues.codes[kind, row, column]] += area


@kernel
def _describe_edges(
    labels: Array,
    cues: Cues,
    step: int,
    graph: RegionGraph,
    steps: Floats,
    latest: Array,
    earlier: Array,
) -> int:
    """Fill in the graph's edges and perimeters, and return the number of edges.

    `steps` gets the (edges, planes) sums of colour differences. `latest` and `earlier` are linked
    lists of each node's edges to nodes of higher id.
    """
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
                edge = latest[low]
                while edge >= 0 and graph.ends[1, edge] != high:
                    edge = earlier[edge]
                if edge < 0:
                    edge, count = count, count + 1
                    graph.ends[0, edge], graph.ends[1, edge] = low, high
                    earlier[edge], latest[low] = latest[low], edge

                crossing = y, x, down, 1 if a < b else -1
                _add_crossing(cues, step, crossing, np.uint64(edge), graph.edges, steps)
    return count


@inline
def _add_crossing(
    cues: Cues,
    step: int,
    crossing: tuple[int, int, int, int],
    edge: Any,
    edges: Floats,
    steps: Floats,
) -> None:
    """Add to an edge the place where a pixel meets the one below it, or to its right."""
    y, x, down, sign = crossing
    right = 1 - down
    edges[edge, LENGTH] += 1
    edges[edge, X] += x
    edges[edge, Y] += y
    edges[edge, RADIUS_SQUARED] += x * x + y * y
    for side, offset in (-1, -(step // 2)), (1, 1 + step // 2):
        row, column = _cell(cues, y + down * offset, x + right * offset, step)
        for plane in range(BESIDE - GRADIENT):
            edges[edge, GRADIENT + plane] += cues.gradients[plane, row, column] / 2
        beyond = offset + side * step
        row, column = _cell(cues, y + down * beyond, x + right * beyond, step)
        for plane in range(len(cues.lab)):
            steps[edge, plane] += sign * side * cues.lab[plane, row, column]


@inline
def _cell(cues: Cues, y: int, x: int, step: int) -> tuple[Any, Any]:
    """Return the row and column of the cell that holds pixel (y, x), clamped to the image."""
    height, width = cues.log_gradient.shape
    row, column = (y, x) if step == 1 else (y // step, x // step)
    return np.uint64(min(max(row, 0), height - 1)), np.uint64(min(max(column, 0), width - 1))


def _compare_surroundings(graph: RegionGraph, n_edges: int) -> None:
    """Fill in the edges' histogram distances at each scale of diffusion.

    One superpixel is too small to show a texture, so its histograms are mixed with its neighbours'.
    """
    ends, edges = np.ascontiguousarray(graph.ends[:, :n_edges]), graph.edges[:n_edges]
    lengths = edges[:, LENGTH].copy()
    own = graph.histograms / graph.nodes[:, AREA, None, None].astype(np.float32)
    around = _diffuse(own, ends, lengths, 1)
    near = _diffuse(around, ends, lengths, 2)
    for column, histograms in (BESIDE, own), (AROUND, around), (NEAR, near):
        edges[:, column : column + _N_KINDS] = _distances(histograms, ends) * lengths[:, None]

    within = _diffuse(own, ends, _conductances(edges), _N_LONG_ROUNDS)
    edges[:, WITHIN:] = np.sqrt(_distances(within, ends)) * lengths[:, None]


def _conductances(edges: Floats) -> Floats:
    """Return the (edges,) weights of a diffusion that stops at strong boundaries."""
    lengths = edges[:, LENGTH]
    color, texture, gradient = (
        edges[:, [BESIDE + COLOR, BESIDE + TEXTURE, RELATIVE_GRADIENT]].T / lengths
    )
    return np.asarray(lengths / (color + 0.3 * texture + 0.03) ** 3 / (gradient + 0.1) ** 2)


def _diffuse(values: Array, ends: Array, weights: Floats, n_rounds: int) -> Array:
    """Return the nodes' (n, 3, 64 m) `values` after rounds of weighted averaging along edges."""
    totals = np.bincount(ends.ravel(), np.tile(weights, 2), len(values))
    shares, rows = weights / totals[ends] / (1 + _SELF_WEIGHT), values.reshape(len(values), -1)
    for _ in range(n_rounds):
        before, rows = rows, rows * np.float32(_SELF_WEIGHT / (1 + _SELF_WEIGHT))
        _diffuse_once(before, ends, shares, rows)
    return rows.reshape(values.shape)


@kernel
def _diffuse_once(before: Array, ends: Array, shares: Floats, after: Array) -> None:
    for edge in range(ends.shape[1]):
        for side in range(2):
            node, other = ends[side, edge], ends[1 - side, edge]
            for first in range(0, before.shape[1], WIDTH):
                theirs, own = load(before, (other, first)), load(after, (node, first))
                store(after, (node, first), multiply_add(theirs, shares[side, edge], own))


def _distances(histograms: Array, ends: Array) -> Floats:
    """Return the (edges, 3) distances between the histograms at the two ends of each edge."""
    distances = np.empty((ends.shape[1], _N_KINDS))
    _compare(np.sqrt(histograms), ends, distances)
    return distances


@kernel
def _compare(roots: Array, ends: Array, distances: Floats) -> None:
    for edge in range(len(distances)):
        for kind in range(_N_KINDS):
            distances[edge, kind] = histogram_distance(roots, ends[0, edge], ends[1, edge], kind)


@kernel
def _compare_embeddings(embeddings: Array, ends: Array, distances: Floats) -> None:
    for edge in range(len(distances)):
        a, b = ends[0, edge], ends[1, edge]
        for layer in range(distances.shape[1]):
            distances[edge, layer] = cosine_distance(embeddings, a, b, layer)
