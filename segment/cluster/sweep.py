"""Labelling an image once, straight from its rows.

For a single assignment to few centres, laying out blocks and boxes costs more than they save.
"""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, Mask, frozen, kernel_mask
from segment.cluster.blocks import NO_WEIGHTS, Blocks
from segment.cluster.scoring import Scratch, label_block, new_scratch, set_terms
from segment.image.grid import Grid
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import WIDTH, first_lanes, load_third, store
from segment.jit.parts import claim, run_parts

_MOST_CENTERS = 64
_RUNS_PER_PART = 2048
_ALONG_A_ROW = np.arange(WIDTH, dtype=np.uint8).reshape(1, 1, WIDTH)


class _Rows(NamedTuple):
    """A flat image. Without position, all of it counts as one row."""

    values: Array
    included: Mask
    depth: int
    height: int
    width: int


def can_sweep(coordinates: str, n_centers: int) -> bool:
    """Return whether `sweep` takes these coordinates, and is faster than pruning would be."""
    return "xyz".startswith(coordinates) and n_centers <= _MOST_CENTERS


def sweep(
    values: Array,
    grid: Grid,
    included: Mask | None,
    units: tuple[Floats, Floats],
    centers: Floats,
    tie_order: Array,
    threads: int,
) -> Array:
    """Return the uint8 image of 1 + the index of each pixel's nearest centre; 0 where excluded.

    The features are all channels of the (*shape, C) `values`, and then as many of x, y and z as
    the (k, d) `centers` have columns for. `units` are their offsets and divisors.
    """
    (offset, divisor), n_channels = units, values.shape[-1]
    n_coordinates = len(offset) - n_channels
    shape = (grid.depth, *grid.shape[-2:]) if n_coordinates else (1, 1, grid.size)
    rows = _Rows(frozen(values).reshape(-1), kernel_mask(included), *shape)
    n_parts = -(-(grid.size // rows.width) * -(-rows.width // WIDTH) // _RUNS_PER_PART)

    def workspace() -> tuple[Blocks, Scratch, Floats]:
        stored = np.zeros((1, n_channels, WIDTH), values.dtype)
        used, corner = np.empty(1, np.int64), np.empty((1, n_coordinates), np.int32)
        run = Blocks(stored, used, NO_WEIGHTS, corner, _ALONG_A_ROW, offset, divisor)
        return run, new_scratch(run, len(centers)), np.empty(len(offset))

    labels = np.empty(grid.shape, np.uint8)
    arguments = rows, frozen(centers), tie_order.astype(np.int32), labels.reshape(-1)
    workspaces = [workspace() for _ in range(min(threads, n_parts))]
    run_parts(_sweep, n_parts, threads, *arguments, private=workspaces)
    return labels


@kernel
def _sweep(
    queue: Array,
    rows: _Rows,
    centers: Floats,
    candidates: Array,
    labels: Array,
    workspace: tuple[Blocks, Scratch, Floats],
) -> None:
    """Write the label of each pixel, taking runs of 64 pixels along a row as blocks."""
    run, scratch, anchor = workspace
    # Any point near the data will do, if float32 holds it and its position is whole.
    for feature in range(len(anchor)):
        raw = centers[len(centers) // 2, feature] * run.divisor[feature] + run.offset[feature]
        near = np.float32(raw if abs(raw) < 1e30 else 0)
        anchor[feature] = near if feature < len(scratch.channels) else np.floor(near)
    set_terms(run, anchor, centers, candidates, scratch)
    width, per_row = rows.width, (rows.width + WIDTH - 1) // WIDTH
    n_coordinates = len(scratch.features) - len(scratch.channels)
    for part in claim(queue):
        row, x = part * _RUNS_PER_PART // per_row, part * _RUNS_PER_PART % per_row * WIDTH
        y, z = row % rows.height, row // rows.height % rows.depth
        for _ in range(min(_RUNS_PER_PART, len(labels) // width * per_row - part * _RUNS_PER_PART)):
            first, count = row * width + x, min(WIDTH, width - x)
            for axis in range(n_coordinates):
                run.corners[0, axis] = x if axis == 0 else y if axis == 1 else z
            _read_run(rows.values, rows.included, first, count, run, scratch)
            slots = scratch.every_center
            ids = label_block(run, 0, anchor, centers, candidates, slots, scratch) + 1
            if run.used[0] == -1:
                store(labels, first, ids)
            else:
                store(scratch.chosen, 0, ids)
                for lane in range(count):
                    labels[first + lane] = scratch.chosen[lane] * (run.used[0] >> lane & 1)
            x += WIDTH
            if x >= width:
                row, x = row + 1, 0
                y, z = row % rows.height, row // rows.height % rows.depth


@inline
def _read_run(
    image: Array, included: Mask, first: int, count: int, run: Blocks, scratch: Scratch
) -> None:
    """Copy `count` pixels from `first` on into the one block of `run`, and mark the included."""
    depth = len(scratch.channels)
    if count == WIDTH and depth == 3:
        store(run.values, (0, 0), load_third(image, first * 3, 0))
        store(run.values, (0, 1), load_third(image, first * 3, 1))
        store(run.values, (0, 2), load_third(image, first * 3, 2))
    else:
        for channel in range(depth):
            for lane in range(count):
                run.values[0, channel, lane] = image[np.uint64((first + lane) * depth + channel)]
    run.used[0] = first_lanes(count)
    if len(included):
        used = 0
        for lane in range(count):
            used |= included[np.uint64(first + lane)] << lane
        run.used[0] = used
