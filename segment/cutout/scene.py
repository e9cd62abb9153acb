"""All that a cut needs to know about a photo, whatever the hints: superpixels and their borders."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from segment.arrays import Array, Floats, Mask
from segment.cutout.colors import ColorWords, lab_of
from segment.cutout.graph import Network, network_of
from segment.cutout.hints import Box
from segment.cutout.weights import Contrast
from segment.regions.cues import find_cues
from segment.regions.graph import (
    COLOR_AROUND,
    LENGTH,
    SALIENCE,
    TEXTURE,
    Graph,
    build_graph,
)
from segment.regions.merging import Hierarchy, merge_all
from segment.regions.miniature import shrink
from segment.regions.slic import superpixels_of_photo
from segment.regions.weights import WEIGHTS

_CELLS = 200_000  # About this many are each kept or dropped.
_SKETCH_PIXELS = 45_000  # Superpixels are found in a copy of this size.
_N_NODES, _LEAST_NODE_SIZE = 750, 25
_LEVELS = 4, 10, 25, 60  # Numbers of regions


class Nodes(NamedTuple):
    """A row for each superpixel."""

    areas: Array  # Over the mean one
    places: Floats  # x and y, in cells
    colors: Array  # The share of each colour word
    smooth_colors: Array  # The same, spread over similar words
    textures: Array  # The share of each texture word
    busyness: Floats
    on_frame: Mask  # Whether it touches the left, the top, the right and the bottom
    regions: list[Array]  # Its region, at each of a few levels of merging


class Borders(NamedTuple):
    """An entry for each two superpixels that touch."""

    ends: Array  # (2, n)
    lengths: Floats  # Over the side of a mean superpixel
    contrasts: Floats  # (n, the fields of `Contrast`)


@dataclass(frozen=True, eq=False)
class Scene:
    """The part `crop` of a photo, in cells of `step`×`step` pixels."""

    crop: Box
    step: int
    cells: Array  # (h, w, 3) uint8
    included: Mask | None
    owners: Array  # (h, w): the superpixel of each cell, from 0
    words: ColorWords
    nodes: Nodes
    borders: Borders
    network: Network

    @classmethod
    def of(cls, photo: Array, included: Mask | None, crop: Box, threads: int) -> "Scene":
        photo = photo[crop.view]
        if included is not None:
            included = included[crop.view]
            photo = photo * included[..., None]  # So that hidden colours have no say
        step = max(1, round((photo[..., 0].size / _CELLS) ** 0.5))
        cells = np.ascontiguousarray(photo if step == 1 else Image.fromarray(photo).reduce(step))
        if included is not None:
            included = _any_in_squares(included, step)
        sketch = shrink(_sketched(cells), None, _SKETCH_PIXELS, threads)
        n_pixels = sketch.values[..., 0].size
        wanted = min(_N_NODES, max(n_pixels // _LEAST_NODE_SIZE, min(n_pixels, 64)))
        labels, count = superpixels_of_photo(sketch.values, None, sketch, wanted, threads)
        cues = find_cues(sketch, threads)
        graph = build_graph(labels, count, cues, 1)
        hierarchy = merge_all(graph, WEIGHTS)

        labels, lab = labels.astype(np.int32) - 1, lab_of(sketch.values)
        words, shape = ColorWords.of(lab), cells.shape[:2]
        colors = words.shares(lab, labels, count)
        nodes = _nodes(labels, shape, colors, words, cues.busyness, graph, hierarchy)
        borders = _borders(graph, hierarchy, nodes, colors @ words.centers, n_pixels / count)
        owners = np.asarray(Image.fromarray(labels).resize(shape[::-1], Image.Resampling.NEAREST))
        network = network_of(borders.ends, count)
        return cls(crop, step, cells, included, owners, words, nodes, borders, network)


def _any_in_squares(mask: Mask, step: int) -> Mask:
    for axis in 0, 1:
        mask = np.logical_or.reduceat(mask, np.arange(0, mask.shape[axis], step), axis)
    return mask


def _sketched(cells: Array) -> Array:
    zoom = min(1, (_SKETCH_PIXELS / cells[..., 0].size) ** 0.5)
    height, width = (min(max(1, round(side * zoom)), _SKETCH_PIXELS) for side in cells.shape[:2])
    return np.asarray(Image.fromarray(cells).resize((width, height), Image.Resampling.HAMMING))


def _nodes(
    labels: Array,
    shape: tuple[int, ...],
    colors: Array,
    words: ColorWords,
    busyness: Array,
    graph: Graph,
    hierarchy: Hierarchy,
) -> Nodes:
    flat = labels.ravel().astype(np.intp)
    sizes = np.bincount(flat)
    y, x, busy = (
        np.bincount(flat, plane.ravel()) / sizes for plane in (*np.indices(labels.shape), busyness)
    )
    on_frame = np.zeros((len(sizes), 4), bool)
    for side, line in enumerate([labels[:, 0], labels[0], labels[:, -1], labels[-1]]):
        on_frame[line, side] = True
    textures = graph.histograms[1:, TEXTURE]
    textures = textures[:, textures.any(axis=0)]
    return Nodes(
        areas=(sizes / sizes.mean()).astype(np.float32),
        places=(np.column_stack([x, y]) + 0.5) * np.divide(shape, labels.shape)[::-1],
        colors=colors,
        smooth_colors=colors @ words.similarity,
        textures=textures / textures.sum(axis=1, keepdims=True),
        busyness=busy - busy.mean(),
        on_frame=on_frame,
        regions=[hierarchy.owners(min(level, len(sizes)))[1:] for level in _LEVELS],
    )


def _borders(graph: Graph, hierarchy: Hierarchy, nodes: Nodes, lab: Array, size: float) -> Borders:
    is_border = graph.ends[0] > 0
    ends, sums = graph.ends[:, is_border], graph.borders[is_border]
    (a, b), lengths = ends - 1, sums[:, LENGTH]
    textures, steps = np.sqrt(nodes.textures), lab[a] - lab[b]
    # What is added inside a logarithm is noise, and what divides it is a usual value.
    contrasts = Contrast(
        base=np.ones(len(a)),
        lasting=np.log(100 / _regions_left(hierarchy, ends)),
        salience=np.log(sums[:, SALIENCE] / lengths + 0.1),
        color=np.log((sums[:, COLOR_AROUND] / lengths + 0.01) / 0.1),
        texture=np.log((1.01 - (textures[a] * textures[b]).sum(axis=1)) / 0.3),
        lightness=np.log((abs(steps[:, 0]) + 2) / 6),
        hue=np.log((np.hypot(steps[:, 1], steps[:, 2]) + 2) / 8),
        busyness=(nodes.busyness[a] + nodes.busyness[b]) / 2,
    )
    return Borders(
        np.stack([a, b]).astype(np.intp), lengths / size**0.5, np.column_stack(contrasts)
    )


def _regions_left(hierarchy: Hierarchy, ends: Array) -> Array:
    """How many regions there are just before the two ends of each border come into one."""
    count = hierarchy.n_leaves
    parents, ends_at = np.arange(count + 1), np.full(count + 1, count)
    kept, ended = hierarchy.merges.T
    parents[ended], ends_at[ended] = kept, np.arange(len(ended))
    (a, b), joined_at = ends, np.zeros(ends.shape[1], int)
    # Of the two, the one whose region ends first moves on to the region that took it in.
    while (is_apart := (a != b) & (joined_at < count - 1)).any():
        joined_at = np.where(is_apart, np.minimum(ends_at[a], ends_at[b]), joined_at)
        a, b = (np.where(is_apart & (ends_at[n] == joined_at), parents[n], n) for n in (a, b))
    return np.asarray(np.maximum(count - joined_at, 1))
