"""Refining a cut from superpixels to cells, by a graph cut in a narrow band along its outline.

The pairwise term is the contrast-sensitive Potts model of Boykov and Jolly (2001).
"""

import numpy as np

from segment.arrays import Array, Floats, Mask
from segment.cutout.colors import lab_of, log_odds
from segment.cutout.graph import arc_graph, min_cut, sum_with_neighbors
from segment.cutout.hints import DROP, KEEP
from segment.cutout.superpixels import SuperpixelGraph
from segment.filters.blur import binomial_blur
from segment.measure.components import ConnectedComponents

_BAND_BLUR = 1, 2, 4, 7  # The dilations of the blur whose ramp is the unknown band
_SETTLED = 0.05  # A cell's blurred mask is within this of 0 or 1 outside the band.
_PRIOR, _NEAR_COLOR, _ANY_COLOR = 0.6, 0.8, 0.6  # Weights in a cell's unary term
_SMOOTHNESS, _LEAST_COST = 4.0, 0.1
_LEAST_PART = 0.02  # Of the largest; smaller ones go, unless they hold a keep.
_SMALL_HOLE = 0.005  # Of the object
_SEEN_THROUGH = -1.0  # The log-odds below which a hole's colours are the background's


def refine_outline(rag: SuperpixelGraph, probability: Floats, sides: Array) -> Mask:
    """Return the (h, w) foreground mask, from the superpixels' (n,) `probability`.

    `sides` is KEEP, DROP or 0 for each cell.
    """
    shares = probability.astype(np.float32)[rag.labels]
    np.putmask(shares, sides > 0, sides == KEEP)
    is_kept = shares > 0.5
    ramp = binomial_blur(is_kept[None].astype(np.float32), *_BAND_BLUR)[0]
    is_unknown = (np.abs(ramp - is_kept) > _SETTLED) & (sides == 0)
    if is_unknown.any():
        # Hinted and settled cells next to the band join it, with their side fixed.
        band = np.flatnonzero(_dilated(is_unknown))
        lab = lab_of(rag.cells.reshape(-1, 3).take(band, axis=0))
        odds = _color_odds(rag, probability)[rag.labels.ravel()[band], rag.codebook.nearest(lab)]
        gains = _PRIOR * (ramp.ravel()[band] + shares.ravel()[band] - 1) + odds
        gains = np.where(is_unknown.ravel()[band], gains, (is_kept.ravel()[band] - 0.5) * np.inf)
        ends, gaps = _neighbors(band, is_kept.shape)
        graph, costs = arc_graph(ends, len(band)), _potts_weights(lab, ends, gaps)
        is_kept.ravel()[band] = min_cut(graph, gains, costs)
    return _fill_small_holes(rag, _remove_small_components(is_kept, sides == KEEP), sides == DROP)


def _dilated(mask: Mask) -> Mask:
    """Return an (h, w) mask dilated by one cell to the four sides."""
    grown = mask.copy()
    for target, source in (grown, mask), (grown.T, mask.T):
        target[1:] |= source[:-1]
        target[:-1] |= source[1:]
    return grown


def _color_odds(rag: SuperpixelGraph, probability: Floats) -> Array:
    """Return the (n, k) log-odds of each codeword in each superpixel, local plus global."""
    nodes = rag.nodes
    near, far = [], []
    for shares in probability, 1 - probability:
        counts = nodes.smooth_colors * (shares * nodes.areas).astype(np.float32)[:, None]
        near.append(sum_with_neighbors(rag.arcs, sum_with_neighbors(rag.arcs, counts)))
        far.append(counts.sum(axis=0))
        near[-1] += far[-1] / (far[-1].sum() + 1)  # For where this side has no superpixel near
    return _NEAR_COLOR * log_odds(*near) + _ANY_COLOR * log_odds(*far)


def _neighbors(band: Array, shape: tuple[int, ...]) -> tuple[Array, Floats]:
    """Return the (2, edges) 8-connected pairs as indices into `band`, and their distances."""
    height, width = shape
    padded = band + band // width  # With a spare column, so that rows do not wrap around
    places = np.full((height + 2) * (width + 1), -1, np.int32)
    places[padded] = np.arange(len(band))
    fars = (places[padded + offset] for offset in (1, width + 1, width, width + 2))
    pairs = [(np.flatnonzero(far >= 0), far[far >= 0]) for far in fars]
    return np.hstack(pairs), np.repeat([1, 1, 2**0.5, 2**0.5], [len(near) for near, _ in pairs])


def _potts_weights(lab: Array, ends: Array, gaps: Floats) -> Floats:
    """Return the cost of cutting each edge, which falls as its colour contrast grows."""
    squares = sum((channel.take(ends[0]) - channel.take(ends[1])) ** 2 for channel in lab.T)
    usual = np.mean(squares) + 1 if ends.size else 1
    return np.asarray((_LEAST_COST + _SMOOTHNESS / (1 + 4 * squares / usual)) / gaps)


def _remove_small_components(is_kept: Mask, is_marked: Mask) -> Mask:
    """Return the mask without its small connected components, except for marked ones."""
    components = ConnectedComponents(is_kept)
    sizes = components.sizes * components.labels
    is_wanted = sizes > _LEAST_PART * sizes.max()
    is_wanted[_components_at(components, np.flatnonzero(is_marked))] = True
    return components.paint(is_wanted)


def _fill_small_holes(rag: SuperpixelGraph, is_kept: Mask, is_dropped: Mask) -> Mask:
    """Return the mask with small holes filled, unless they hold a drop or background colours."""
    components = ConnectedComponents(is_kept)
    is_hole = (components.labels == 0) & (
        components.sizes < _SMALL_HOLE * np.count_nonzero(is_kept)
    )
    cells = np.flatnonzero(components.paint(is_hole))
    if not cells.size:
        return is_kept
    holes = _components_at(components, cells)
    is_hole[holes[is_dropped.ravel()[cells]]] = False
    is_inside = is_kept | components.paint(is_hole)
    labels, colors = rag.labels[::2, ::2], rag.nodes.smooth_colors
    inner, outer = (
        np.bincount(labels[side[::2, ::2]], minlength=len(colors)).astype(np.float32) @ colors
        for side in (is_inside, ~is_inside)
    )
    codebook = rag.codebook.nearest(lab_of(rag.cells.reshape(-1, 3)[cells]))
    odds = np.bincount(holes, log_odds(inner, outer)[codebook], len(is_hole)) / components.sizes
    return is_kept | components.paint(is_hole & (odds > _SEEN_THROUGH))


def _components_at(components: ConnectedComponents, cells: Array) -> Array:
    """Return the connected component at each flat index in `cells`."""
    runs = np.searchsorted(components.runs.starts, cells, side="right") - 1
    return np.asarray(components.runs.components[runs])
