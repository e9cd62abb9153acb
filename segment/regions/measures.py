"""What is known about two regions that touch, from which the cost of merging them is made."""

import math
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats
from segment.jit.compiler import inline
from segment.regions import graph as g
from segment.regions.graph import Graph, dissimilarity


class Measures(NamedTuple):
    """Most are logarithms. The first twelve are described in `Weights`."""

    color: float
    texture: float
    lightness: float
    busyness: float
    size: float
    length: float
    contact: float
    edge: float
    salience: float
    step: float
    color_around: float
    texture_around: float
    # Means along the border; see the columns in `graph`
    chroma_step: float
    chroma_edge: float
    sharp_edge: float
    log_edge: float
    texture_edge: float
    color_beside: float
    texture_beside: float
    color_near: float
    texture_near: float
    hue_near: float
    color_within: float
    texture_within: float
    hue_within: float
    straightness: float  # How far the border reaches, for its length
    # The two regions
    hue: float  # Distance between their hue histograms
    chroma: float  # And between their mean chromas
    calmer: float  # The lower busyness of the two
    darker: float
    lighter: float
    duller: float
    brighter: float
    # The smaller region, and the larger
    small_area: float
    large_area: float
    small_frame: float  # The share of the perimeter that is the image's
    large_frame: float
    small_outline: float  # The perimeter, for the area
    large_outline: float
    small_rarity: float  # Distance from the whole image's colour histogram
    large_rarity: float
    small_variance: float  # Of lightness
    large_variance: float
    image_busyness: float


@inline
def measure(graph: Graph, roots: Array, border: int) -> Measures:
    """What is added inside a logarithm is the level below which a measure is only noise."""
    nodes, borders, at = graph.nodes, graph.borders, np.uint64(border)
    a, b = np.uint64(graph.ends[0, at]), np.uint64(graph.ends[1, at])
    if nodes[a, g.AREA] > nodes[b, g.AREA]:
        a, b = b, a
    small, large, whole = nodes[a, g.AREA], nodes[b, g.AREA], nodes[0, g.AREA]
    length = borders[at, g.LENGTH]
    each = 1 / length
    darker, lighter = _ordered_means(nodes, a, b, g.LIGHTNESS)
    calmer, busier = _ordered_means(nodes, a, b, g.BUSYNESS)
    duller, brighter = _ordered_means(nodes, a, b, g.SATURATION)
    middle = (borders[at, g.X] * each) ** 2 + (borders[at, g.Y] * each) ** 2
    reach = math.sqrt(max(borders[at, g.RADIUS_SQUARED] * each - middle, 0))
    return Measures(
        color=_log(dissimilarity(roots, a, b, g.COLOR) + 0.02),
        texture=_log(dissimilarity(roots, a, b, g.TEXTURE) + 0.01),
        lightness=_log(lighter - darker + 3),
        busyness=busier,
        size=_log(2 * small * large / (small + large) / whole),
        length=_log(length / math.sqrt(whole)),
        contact=_log(length / min(nodes[a, g.PERIMETER], nodes[b, g.PERIMETER]) + 0.05),
        edge=_log(borders[at, g.EDGE] * each + 0.5),
        salience=_log(borders[at, g.SALIENCE] * each + 0.1),
        step=_log(borders[at, g.STEP] * each + 1),
        color_around=_log(borders[at, g.COLOR_AROUND] * each + 0.01),
        texture_around=_log(borders[at, g.TEXTURE_AROUND] * each + 0.01),
        chroma_step=_log(borders[at, g.CHROMA_STEP] * each + 1),
        chroma_edge=_log(borders[at, g.CHROMA_EDGE] * each + 0.5),
        sharp_edge=_log(borders[at, g.SHARP_EDGE] * each + 0.5),
        log_edge=borders[at, g.LOG_EDGE] * each,
        texture_edge=_log(borders[at, g.TEXTURE_EDGE] * each + 0.02),
        color_beside=_log(borders[at, g.BESIDE + g.COLOR] * each + 0.02),
        texture_beside=_log(borders[at, g.BESIDE + g.TEXTURE] * each + 0.02),
        color_near=_log(borders[at, g.NEAR + g.COLOR] * each + 0.002),
        texture_near=_log(borders[at, g.NEAR + g.TEXTURE] * each + 0.002),
        hue_near=_log(borders[at, g.NEAR + g.HUE] * each + 0.002),
        color_within=_log(borders[at, g.WITHIN + g.COLOR] * each + 0.02),
        texture_within=_log(borders[at, g.WITHIN + g.TEXTURE] * each + 0.02),
        hue_within=_log(borders[at, g.WITHIN + g.HUE] * each + 0.02),
        straightness=_log(reach * each + 0.02),
        hue=_log(dissimilarity(roots, a, b, g.HUE) + 0.02),
        chroma=_log(_chroma_distance(nodes, a, b) + 3),
        calmer=calmer,
        darker=min(max(darker / 100, 0.0), 1.0),
        lighter=min(max(lighter / 100, 0.0), 1.0),
        duller=_log(min(duller, 2e4) + 25),
        brighter=_log(min(brighter, 2e4) + 25),
        small_area=_log(small / whole),
        large_area=_log(large / whole),
        small_frame=math.sqrt(nodes[a, g.FRAME] / nodes[a, g.PERIMETER]),
        large_frame=math.sqrt(nodes[b, g.FRAME] / nodes[b, g.PERIMETER]),
        small_outline=_log(nodes[a, g.PERIMETER] / math.sqrt(small)),
        large_outline=_log(nodes[b, g.PERIMETER] / math.sqrt(large)),
        small_rarity=_log(dissimilarity(roots, a, np.uint64(0), g.COLOR) + 0.05),
        large_rarity=_log(dissimilarity(roots, b, np.uint64(0), g.COLOR) + 0.05),
        small_variance=_log(_variance(nodes, a) + 4),
        large_variance=_log(_variance(nodes, b) + 4),
        image_busyness=nodes[0, g.BUSYNESS] / whole,
    )


@inline
def _log(value: float) -> float:
    """In single precision, which is quicker."""
    return np.float64(math.log(np.float32(value)))


@inline
def _ordered_means(nodes: Floats, a: np.uint64, b: np.uint64, column: int) -> tuple[float, float]:
    first, second = nodes[a, column] / nodes[a, g.AREA], nodes[b, column] / nodes[b, g.AREA]
    return min(first, second), max(first, second)


@inline
def _chroma_distance(nodes: Floats, a: np.uint64, b: np.uint64) -> float:
    squares = 0.0
    for column in range(g.CHROMA, nodes.shape[1]):
        low, high = _ordered_means(nodes, a, b, column)
        squares += (high - low) ** 2
    return math.sqrt(squares)


@inline
def _variance(nodes: Floats, node: np.uint64) -> float:
    mean = nodes[node, g.LIGHTNESS] / nodes[node, g.AREA]
    variance: float = nodes[node, g.LIGHTNESS_SQUARED] / nodes[node, g.AREA] - mean * mean
    return min(max(variance, 0.0), 2500.0)
