"""The features of two adjacent regions, from which the cost of merging them is predicted.

To add one, give it a field in `EdgeFeatures` and a value in `edge_features`, and refit the cost.
"""

import math
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats
from segment.jit.compiler import inline
from segment.regions import rag
from segment.regions.rag import RegionGraph, cosine_distance, dot, histogram_distance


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
    a, b = _smaller_first(graph, edge)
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


class SemanticFeatures(NamedTuple):
    """The further features that a pretrained network gives, at its layers 6, 9 and 12."""

    # The cosine distance between the regions' mean embeddings
    distance_6: float
    distance_9: float
    distance_12: float
    # Means along the boundary; see the columns in `rag`
    beside_6: float
    beside_9: float
    beside_12: float
    around_6: float
    around_9: float
    around_12: float
    within_6: float
    within_9: float
    within_12: float
    # The smaller region, and the larger
    small_spread: float  # The variance of its embeddings
    large_spread: float
    small_novelty: float  # Their distance from the whole image's
    large_novelty: float
    # The lower and the higher of their mean log attentions
    low_attention: float
    high_attention: float


@inline
def semantic_features(graph: RegionGraph, edge: int) -> SemanticFeatures:
    """Return the semantic features of an edge, in a graph that has embeddings."""
    nodes, embeddings = graph.nodes, graph.embeddings
    a, b = _smaller_first(graph, edge)
    low_attention, high_attention = _ordered_means(nodes, a, b, rag.ATTENTION)
    return SemanticFeatures(
        distance_6=_log(cosine_distance(embeddings, a, b, 0) + 0.01),
        distance_9=_log(cosine_distance(embeddings, a, b, 1) + 0.01),
        distance_12=_log(cosine_distance(embeddings, a, b, 2) + 0.01),
        beside_6=_log_mean(graph.edges, edge, rag.SEMANTIC_BESIDE),
        beside_9=_log_mean(graph.edges, edge, rag.SEMANTIC_BESIDE + 1),
        beside_12=_log_mean(graph.edges, edge, rag.SEMANTIC_BESIDE + 2),
        around_6=_log_mean(graph.edges, edge, rag.SEMANTIC_AROUND),
        around_9=_log_mean(graph.edges, edge, rag.SEMANTIC_AROUND + 1),
        around_12=_log_mean(graph.edges, edge, rag.SEMANTIC_AROUND + 2),
        within_6=_log_mean(graph.edges, edge, rag.SEMANTIC_WITHIN),
        within_9=_log_mean(graph.edges, edge, rag.SEMANTIC_WITHIN + 1),
        within_12=_log_mean(graph.edges, edge, rag.SEMANTIC_WITHIN + 2),
        small_spread=1 - dot(embeddings, a, a, 2) / nodes[a, rag.AREA] ** 2,
        large_spread=1 - dot(embeddings, b, b, 2) / nodes[b, rag.AREA] ** 2,
        small_novelty=cosine_distance(embeddings, a, np.uint64(0), 2),
        large_novelty=cosine_distance(embeddings, b, np.uint64(0), 2),
        low_attention=low_attention,
        high_attention=high_attention,
    )


@inline
def _smaller_first(graph: RegionGraph, edge: int) -> tuple[np.uint64, np.uint64]:
    """Return the two nodes of an edge, in the order of their areas."""
    a, b = np.uint64(graph.ends[0, np.uint64(edge)]), np.uint64(graph.ends[1, np.uint64(edge)])
    return (b, a) if graph.nodes[a, rag.AREA] > graph.nodes[b, rag.AREA] else (a, b)


@inline
def _log_mean(edges: Floats, edge: int, column: int) -> float:
    return _log(edges[edge, column] / edges[edge, rag.LENGTH] + 0.002)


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
