"""Joint bilateral upsampling (Kopf and others, 2007) for labels.

A pixel gets the label with the most weight among nearby cells, weighted by similarity in colour.
"""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Mask, frozen
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import (
    WIDTH,
    as_lanes,
    load,
    maximum,
    minimum,
    store,
    total,
    where,
)
from segment.jit.parts import claim, run_parts
from segment.regions.miniature import Miniature, Projection, project

_UPSAMPLING_VARIANCE = 20.0  # Squared Lab distance under which colours count as alike
_UPSAMPLING_NOISE_GAIN = 6.0  # How much the image's own noise adds to that variance


class _CoarseLabels(NamedTuple):
    labels: Array
    lab: Array
    step: int
    places: Array  # (2, lanes): the row and the column of each pixel within a cell
    spatial_weights: Array  # (3, 3, lanes): of each of those pixels to each cell of a 3×3 square


class _UpsamplingScratch(NamedTuple):
    """One thread's scratch space."""

    neighbors: Array  # (9, 4): see `_list_neighbors`
    colors: Array  # (planes, 64)
    distances: Array  # (9, 64)
    scores: Array  # (9, 64)
    winners: Array  # (64,)


def upsample_labels(
    labels: Array, small: Miniature, photo: Array, included: Mask | None, threads: int
) -> Array:
    """Return the miniature's (h, w) `labels` at the (H, W) size of `photo`."""
    n_lanes = -(-(small.step**2) // WIDTH) * WIDTH
    places = np.array(np.divmod(np.arange(n_lanes) % small.step**2, small.step))
    gaps = (places[:, None] + 0.5) / small.step - 0.5 - np.arange(-1, 2)[:, None]
    spatial_weights = np.exp(-1.2 * (gaps[0, :, None] ** 2 + gaps[1] ** 2)).astype(np.float32)
    large = np.empty(photo.shape[:2], labels.dtype)
    cells = _CoarseLabels(frozen(labels), frozen(small.lab), small.step, places, spatial_weights)
    scratch = [
        _UpsamplingScratch(
            np.empty((9, 4), np.int64),
            np.empty((len(small.lab), WIDTH), np.float32),
            np.empty((9, WIDTH), np.float32),
            np.empty((9, WIDTH), np.float32),
            np.empty(WIDTH, np.int32),
        )
        for _ in range(threads)
    ]
    if included is not None:  # What is excluded must not sway the noise.
        photo = np.where(
            included[..., None], photo, _repeated(small.values, small.step, large.shape)
        )
    arguments = cells, frozen(photo).reshape(-1), small.projection, large
    run_parts(_upsample, len(labels), threads, *arguments, private=scratch)
    if included is not None:
        large *= included
    return large


def _repeated(cells: Array, step: int, shape: tuple[int, ...]) -> Array:
    return cells.repeat(step, axis=1)[:, : shape[1]].repeat(step, axis=0)[: shape[0]]


@kernel
def _upsample(
    queue: Array,
    cells: _CoarseLabels,
    values: Array,
    projection: Projection,
    large: Array,
    scratch: _UpsamplingScratch,
) -> None:
    (height, width), step, places = large.shape, cells.step, cells.places
    for row in claim(queue):
        top = row * step
        _repeat_row(cells, row, large)
        for column in range(cells.labels.shape[1]):
            if not _is_near_border(cells.labels, row, column):
                continue
            left = column * step
            n_neighbors = _list_neighbors(cells.labels, row, column, scratch.neighbors)
            for first in range(0, places.shape[1], WIDTH):
                ys = minimum(load(places, (0, first)) + top, height - 1)
                xs = minimum(load(places, (1, first)) + left, width - 1)
                project(values, ys * width + xs, projection, scratch.colors, 0)
                _choose_labels(cells, row, column, first, n_neighbors, scratch)
                for lane in range(min(WIDTH, step * step - first)):
                    place = np.uint64(first + lane)
                    y, x = top + places[0, place], left + places[1, place]
                    if y < height and x < width:
                        large[np.uint64(y), np.uint64(x)] = scratch.winners[lane]


@inline
def _repeat_row(cells: _CoarseLabels, row: int, large: Array) -> None:
    """Fill the pixels of one row of cells by nearest-neighbour upsampling."""
    (height, width), step = large.shape, cells.step
    top = np.uint64(row * step)
    for column in range(cells.labels.shape[1]):
        for x in range(column * step, min((column + 1) * step, width)):
            large[top, np.uint64(x)] = cells.labels[row, column]
    for y in range(row * step + 1, min((row + 1) * step, height)):
        for x in range(width):
            large[np.uint64(y), x] = large[top, x]


@inline
def _is_near_border(labels: Array, row: int, column: int) -> bool:
    is_mixed = False
    for y in max(row - 1, 0), row, min(row + 1, labels.shape[0] - 1):
        for x in max(column - 1, 0), column, min(column + 1, labels.shape[1] - 1):
            is_mixed |= labels[np.uint64(y), np.uint64(x)] != labels[row, column]
    return is_mixed


@inline
def _choose_labels(
    cells: _CoarseLabels,
    row: int,
    column: int,
    first: int,
    n_neighbors: int,
    scratch: _UpsamplingScratch,
) -> None:
    """Write the labels of 64 pixels of a cell into `scratch.winners`.

    The noisier the pixels are, the less their colour counts against their position.
    """
    neighbors, colors, distances, scores, winners = scratch
    nearest = as_lanes(1e12, np.float32)
    for neighbor in range(n_neighbors):
        y, x = row + neighbors[neighbor, 1] - 1, column + neighbors[neighbor, 2] - 1
        distance = as_lanes(0, np.float32)
        for plane in range(len(colors)):
            gap = load(colors, plane) - cells.lab[plane, y, x]
            distance += gap * gap
        store(distances, neighbor, distance)
        store(scores, neighbor, 0)
        nearest = minimum(distance, nearest)
    noise = _UPSAMPLING_VARIANCE + _UPSAMPLING_NOISE_GAIN * total(nearest) / WIDTH

    most, winner = as_lanes(0, np.float32), as_lanes(cells.labels[row, column], np.int32)
    for neighbor in range(n_neighbors):
        slot = neighbors[neighbor, 3]
        spatial_weights = load(
            cells.spatial_weights, (neighbors[neighbor, 1], neighbors[neighbor, 2], first)
        )
        summed = load(scores, slot) + spatial_weights / (load(distances, neighbor) + noise)
        store(scores, slot, summed)
        winner, most = where(summed > most, neighbors[neighbor, 0], winner), maximum(summed, most)
    store(winners, 0, winner)


@inline
def _list_neighbors(labels: Array, row: int, column: int, neighbors: Array) -> int:
    """List the included cells of a 3×3 square in `neighbors`, and return their number.

    A row holds the label, the row and column in the square, and the first entry with that label.
    """
    count = 0
    for y in range(max(row - 1, 0), min(row + 2, labels.shape[0])):
        for x in range(max(column - 1, 0), min(column + 2, labels.shape[1])):
            if labels[y, x]:
                neighbors[count, 0] = labels[y, x]
                neighbors[count, 1] = y - row + 1
                neighbors[count, 2] = x - column + 1
                slot = 0
                while neighbors[slot, 0] != labels[y, x]:
                    slot += 1
                neighbors[count, 3] = slot
                count += 1
    return count
