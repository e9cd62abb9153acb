"""The cost of merging two adjacent regions.

It is a weighted sum of twelve features, plus a small neural network that predicts whether people
would keep the two apart. `python -m benchmarks.tune_regions` fits the network and the threshold. To
add a feature, give it a field in `EdgeFeatures` and a value in `edge_features`, and refit.
"""

import math
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from segment.arrays import Array, Floats, aligned
from segment.jit.compiler import inline
from segment.jit.lanes import WIDTH, load, maximum, multiply_add, total, where
from segment.regions import rag
from segment.regions.rag import RegionGraph, histogram_distance


class EdgeFeatures(NamedTuple):
    """The features of two adjacent regions. Most are logarithms."""

    color: float  # The distance between the regions' colour histograms
    texture: float  # And between their texton histograms
    lightness: float  # The difference in mean lightness
    high_gradient: float  # The higher of their mean log gradient magnitudes
    size: float  # The harmonic mean of their fractions of the image
    length: float  # Of their boundary, over the image's side
    contact: float  # The boundary's fraction of the shorter perimeter
    # Means along the boundary; see the columns in `rag`
    gradient: float
    relative_gradient: float
    step: float
    color_around: float
    texture_around: float
    chroma_step: float
    chroma_gradient: float
    sharp_gradient: float
    log_gradient: float
    texture_gradient: float
    color_beside: float
    texture_beside: float
    color_near: float
    texture_near: float
    hue_near: float
    color_within: float
    texture_within: float
    hue_within: float
    straightness: float  # The boundary's radius of gyration, over its length
    # The two regions
    hue: float  # Distance between their hue histograms
    chroma: float  # And between their mean chromas
    low_gradient: float  # The lower of their mean log gradient magnitudes
    darker: float
    lighter: float
    low_saturation: float
    high_saturation: float
    # The smaller region, and the larger
    small_area: float
    large_area: float
    small_frame: float  # The share of the perimeter that is the image's
    large_frame: float
    small_perimeter: float  # Over the square root of the area
    large_perimeter: float
    small_rarity: float  # Distance from the whole image's colour histogram
    large_rarity: float
    small_variance: float  # Of lightness
    large_variance: float
    image_gradient: float


@inline
def edge_features(graph: RegionGraph, roots: Array, edge: int) -> EdgeFeatures:
    """Return the features of an edge. A constant added in a logarithm is a noise floor."""
    nodes, edges, at = graph.nodes, graph.edges, np.uint64(edge)
    a, b = np.uint64(graph.ends[0, at]), np.uint64(graph.ends[1, at])
    if nodes[a, rag.AREA] > nodes[b, rag.AREA]:
        a, b = b, a
    small, large, whole = nodes[a, rag.AREA], nodes[b, rag.AREA], nodes[0, rag.AREA]
    length = edges[at, rag.LENGTH]
    per_length = 1 / length
    darker, lighter = _ordered_means(nodes, a, b, rag.LIGHTNESS)
    low_gradient, high_gradient = _ordered_means(nodes, a, b, rag.LOG_GRADIENT)
    low_saturation, high_saturation = _ordered_means(nodes, a, b, rag.SATURATION)
    middle = (edges[at, rag.X] * per_length) ** 2 + (edges[at, rag.Y] * per_length) ** 2
    gyration_radius = math.sqrt(max(edges[at, rag.RADIUS_SQUARED] * per_length - middle, 0))
    return EdgeFeatures(
        color=_log(histogram_distance(roots, a, b, rag.COLOR) + 0.02),
        texture=_log(histogram_distance(roots, a, b, rag.TEXTURE) + 0.01),
        lightness=_log(lighter - darker + 3),
        high_gradient=high_gradient,
        size=_log(2 * small * large / (small + large) / whole),
        length=_log(length / math.sqrt(whole)),
        contact=_log(length / min(nodes[a, rag.PERIMETER], nodes[b, rag.PERIMETER]) + 0.05),
        gradient=_log(edges[at, rag.GRADIENT] * per_length + 0.5),
        relative_gradient=_log(edges[at, rag.RELATIVE_GRADIENT] * per_length + 0.1),
        step=_log(edges[at, rag.STEP] * per_length + 1),
        color_around=_log(edges[at, rag.COLOR_AROUND] * per_length + 0.01),
        texture_around=_log(edges[at, rag.TEXTURE_AROUND] * per_length + 0.01),
        chroma_step=_log(edges[at, rag.CHROMA_STEP] * per_length + 1),
        chroma_gradient=_log(edges[at, rag.CHROMA_GRADIENT] * per_length + 0.5),
        sharp_gradient=_log(edges[at, rag.SHARP_GRADIENT] * per_length + 0.5),
        log_gradient=edges[at, rag.EDGE_LOG_GRADIENT] * per_length,
        texture_gradient=_log(edges[at, rag.TEXTURE_GRADIENT] * per_length + 0.02),
        color_beside=_log(edges[at, rag.BESIDE + rag.COLOR] * per_length + 0.02),
        texture_beside=_log(edges[at, rag.BESIDE + rag.TEXTURE] * per_length + 0.02),
        color_near=_log(edges[at, rag.NEAR + rag.COLOR] * per_length + 0.002),
        texture_near=_log(edges[at, rag.NEAR + rag.TEXTURE] * per_length + 0.002),
        hue_near=_log(edges[at, rag.NEAR + rag.HUE] * per_length + 0.002),
        color_within=_log(edges[at, rag.WITHIN + rag.COLOR] * per_length + 0.02),
        texture_within=_log(edges[at, rag.WITHIN + rag.TEXTURE] * per_length + 0.02),
        hue_within=_log(edges[at, rag.WITHIN + rag.HUE] * per_length + 0.02),
        straightness=_log(gyration_radius * per_length + 0.02),
        hue=_log(histogram_distance(roots, a, b, rag.HUE) + 0.02),
        chroma=_log(_chroma_distance(nodes, a, b) + 3),
        low_gradient=low_gradient,
        darker=min(max(darker / 100, 0.0), 1.0),
        lighter=min(max(lighter / 100, 0.0), 1.0),
        low_saturation=_log(min(low_saturation, 2e4) + 25),
        high_saturation=_log(min(high_saturation, 2e4) + 25),
        small_area=_log(small / whole),
        large_area=_log(large / whole),
        small_frame=math.sqrt(nodes[a, rag.FRAME] / nodes[a, rag.PERIMETER]),
        large_frame=math.sqrt(nodes[b, rag.FRAME] / nodes[b, rag.PERIMETER]),
        small_perimeter=_log(nodes[a, rag.PERIMETER] / math.sqrt(small)),
        large_perimeter=_log(nodes[b, rag.PERIMETER] / math.sqrt(large)),
        small_rarity=_log(histogram_distance(roots, a, np.uint64(0), rag.COLOR) + 0.05),
        large_rarity=_log(histogram_distance(roots, b, np.uint64(0), rag.COLOR) + 0.05),
        small_variance=_log(_variance(nodes, a) + 4),
        large_variance=_log(_variance(nodes, b) + 4),
        image_gradient=nodes[0, rag.LOG_GRADIENT] / whole,
    )


@inline
def _log(value: float) -> float:
    """Return the logarithm in single precision, which is quicker."""
    return np.float64(math.log(np.float32(value)))


@inline
def _ordered_means(nodes: Floats, a: np.uint64, b: np.uint64, column: int) -> tuple[float, float]:
    """Return the lower and the higher of two nodes' means of a column."""
    first, second = nodes[a, column] / nodes[a, rag.AREA], nodes[b, column] / nodes[b, rag.AREA]
    return min(first, second), max(first, second)


@inline
def _chroma_distance(nodes: Floats, a: np.uint64, b: np.uint64) -> float:
    squares = 0.0
    for column in range(rag.CHROMA, nodes.shape[1]):
        low, high = _ordered_means(nodes, a, b, column)
        squares += (high - low) ** 2
    return math.sqrt(squares)


@inline
def _variance(nodes: Floats, node: np.uint64) -> float:
    mean = nodes[node, rag.LIGHTNESS] / nodes[node, rag.AREA]
    variance: float = nodes[node, rag.LIGHTNESS_SQUARED] / nodes[node, rag.AREA] - mean * mean
    return min(max(variance, 0.0), 2500.0)


TABLE = Path(__file__).with_name("network.txt")
ROWS = (*EdgeFeatures._fields, "bias", "output")

LINEAR_WEIGHTS = {
    "color": 1.26,
    "texture": 0.36,
    "lightness": -0.44,
    "high_gradient": -0.15,
    "size": 0.7,
    "length": -0.35,
    "contact": -0.14,
    "gradient": 0.61,
    "relative_gradient": 0.38,
    "step": 0.43,
    "color_around": 0.73,
    "texture_around": 0.46,
}
THRESHOLD = -4.73
"""The fitted cost at which merging stops by default."""


class MergeCost(NamedTuple):
    """A linear term plus one hidden layer of rectified linear units, on `EdgeFeatures`."""

    table: Array  # (ROWS, 64) float32. Column 0 is the linear term, and the others are the units.

    @classmethod
    def of(cls, linear: Mapping[str, float], network: Floats | None = None) -> Self:
        """Return the sum of some named features with weights, and a (ROWS, 1 + units) network."""
        table = aligned((len(ROWS), WIDTH), np.float32)
        table.fill(0)
        if network is not None:
            table[:, : network.shape[1]] = network
        table[:, 0] += [linear.get(name, 0) for name in ROWS]
        table[-1, 0] = 1
        return cls(table)


@cache
def fitted_cost() -> MergeCost:
    """Return the linear cost plus the network in network.txt."""
    lines = (line.split() for line in TABLE.read_text().splitlines() if not line.startswith("#"))
    rows = {name: numbers for name, *numbers in lines}
    return MergeCost.of(LINEAR_WEIGHTS, np.array([rows[name] for name in ROWS], float))


@inline
def edge_cost(model: MergeCost, features: Array, edge: int) -> float:
    """Return the cost of merging along `edge`, from its row of (edges, n) `features`."""
    n_features = features.shape[1]
    sums = load(model.table, n_features)
    for row in range(n_features):
        sums = multiply_add(load(model.table, row), features[edge, row], sums)
    cost: float = total(where(1, sums, maximum(sums, 0)) * load(model.table, n_features + 1))
    return cost
