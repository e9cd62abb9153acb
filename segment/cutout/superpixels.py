"""The graph that is cut: a photo's superpixels and their boundaries, whatever the hints."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from segment.arrays import Array, Floats, Mask
from segment.cutout.cells import CellGrid, cell_grid
from segment.cutout.colors import ColorCodebook, lab_of
from segment.cutout.graph import ArcGraph, arc_graph
from segment.cutout.hints import Box
from segment.cutout.kinds import Kinds
from segment.cutout.weights import BoundaryFeatures, columns
from segment.image.ranges import BYTES
from segment.regions.oversegmentation import Oversegmentation
from segment.semantic.patches import patches_of

_CELLS = 200_000  # About this many are each kept or dropped.
_SLIC_PIXELS = 45_000  # Superpixels are found in a copy of this size.
_N_NODES, _LEAST_NODE_SIZE = 750, 25
_LEVELS = 4, 10, 25, 60  # Numbers of regions


class SuperpixelNodes(NamedTuple):
    """The superpixels, with a row for each."""

    areas: Array  # Over the mean one
    places: Floats  # x and y, in cells
    colors: Array  # (n, k) histograms over the codebook
    smooth_colors: Array  # The same, smoothed over similar colours
    textures: Array  # (n, textons) histograms
    gradient: Floats  # The mean log gradient magnitude, less the photo's
    on_frame: Mask  # Whether it touches the left, the top, the right and the bottom
    regions: list[Array]  # Its region, at each of a few levels of merging
    kinds: Kinds | None  # If the cut is semantic


class SuperpixelEdges(NamedTuple):
    """The boundaries, with an entry for each two superpixels that touch."""

    ends: Array  # (2, n)
    lengths: Floats  # Over the side of a mean superpixel
    features: Floats  # (n, the fields of `BoundaryFeatures`)


@dataclass(frozen=True, eq=False)
class SuperpixelGraph(CellGrid):
    """The superpixels of the part `crop` of a photo, in cells of `step`×`step` pixels."""

    labels: Array  # (h, w): the superpixel of each cell, from 0
    codebook: ColorCodebook
    nodes: SuperpixelNodes
    edges: SuperpixelEdges
    arcs: ArcGraph

    @classmethod
    def of(
        cls, photo: Array, included: Mask | None, crop: Box, threads: int, semantic: bool = False
    ) -> "SuperpixelGraph":
        """Return the graph of the part `crop` of an (H, W, 3) 8-bit sRGB photo."""
        grid = cell_grid(photo, included, crop, _CELLS)
        step, cells, included = grid.step, grid.cells, grid.included
        small = _resized(cells)
        n_pixels = small[..., 0].size
        wanted = min(_N_NODES, max(n_pixels // _LEAST_NODE_SIZE, min(n_pixels, 64)))
        patches = patches_of(cells, included, BYTES, threads) if semantic else None
        found = Oversegmentation(small, None, wanted, n_pixels, threads, patches=patches)

        labels, lab, count = found.labels.astype(np.int32) - 1, lab_of(small), found.count
        codebook, shape = ColorCodebook.of(lab), cells.shape[:2]
        colors = codebook.histograms(lab, labels, count)
        nodes = _nodes(found, shape, colors, codebook)
        edges = _edges(found, nodes, colors @ codebook.centers)
        labels = np.asarray(Image.fromarray(labels).resize(shape[::-1], Image.Resampling.NEAREST))
        arcs = arc_graph(edges.ends, count)
        return cls(crop, step, cells, included, labels, codebook, nodes, edges, arcs)


def _resized(cells: Array) -> Array:
    """Return (h, w, 3) `cells` reduced to the size at which superpixels are found."""
    zoom = min(1, (_SLIC_PIXELS / cells[..., 0].size) ** 0.5)
    height, width = (min(max(1, round(side * zoom)), _SLIC_PIXELS) for side in cells.shape[:2])
    return np.asarray(Image.fromarray(cells).resize((width, height), Image.Resampling.HAMMING))


def _nodes(
    found: Oversegmentation, shape: tuple[int, ...], colors: Array, codebook: ColorCodebook
) -> SuperpixelNodes:
    """Return the nodes, given their (n, k) `colors`, with places scaled to cells of `shape`."""
    labels, gradient = found.labels.astype(np.intp) - 1, found.cues.log_gradient
    flat = labels.ravel()
    sizes = np.bincount(flat)
    y, x, mean_gradient = (
        np.bincount(flat, plane.ravel()) / sizes for plane in (*np.indices(labels.shape), gradient)
    )
    on_frame = np.zeros((len(sizes), 4), bool)
    for side, line in enumerate([labels[:, 0], labels[0], labels[:, -1], labels[-1]]):
        on_frame[line, side] = True
    return SuperpixelNodes(
        areas=(sizes / sizes.mean()).astype(np.float32),
        places=(np.column_stack([x, y]) + 0.5) * np.divide(shape, labels.shape)[::-1],
        colors=colors,
        smooth_colors=colors @ codebook.similarity,
        textures=found.graph.texton_histograms(),
        gradient=mean_gradient - mean_gradient.mean(),
        on_frame=on_frame,
        regions=[found.tree.region_of(min(level, len(sizes)))[1:] for level in _LEVELS],
        kinds=found.semantics and Kinds.of(found.semantics),
    )


def _edges(found: Oversegmentation, nodes: SuperpixelNodes, lab: Array) -> SuperpixelEdges:
    """Return the edges with their features, given each superpixel's (n, 3) mean colour."""
    boundaries, side = found.graph.boundaries(), (found.labels.size / found.count) ** 0.5
    a, b = ends = (boundaries.ends - 1).astype(np.intp)
    textures, steps = np.sqrt(nodes.textures), lab[a] - lab[b]
    # Inside a logarithm, what is added is a noise floor, and the divisor is a typical value.
    features = BoundaryFeatures(
        base=np.ones(len(a)),
        persistence=np.log(100 / found.tree.count_before_joining(boundaries.ends)),
        relative_gradient=np.log(boundaries.relative_gradient + 0.1),
        color=np.log((boundaries.color_distance + 0.01) / 0.1),
        texture=np.log((1.01 - (textures[a] * textures[b]).sum(axis=1)) / 0.3),
        lightness=np.log((abs(steps[:, 0]) + 2) / 6),
        hue=np.log((np.hypot(steps[:, 1], steps[:, 2]) + 2) / 8),
        gradient=(nodes.gradient[a] + nodes.gradient[b]) / 2,
    )
    if kinds := nodes.kinds:
        gaps = kinds.discriminants[a] - kinds.discriminants[b]
        features = features._replace(
            semantic=np.log((1.01 - kinds.cosines[a, b]) / 0.1),
            discriminant=np.log((np.vecdot(gaps, gaps) + 0.02) / 0.2),
        )
    return SuperpixelEdges(ends, boundaries.lengths / side, columns(features))
