"""Gathering an image's pixels into blocks, and scattering their labels back into an image."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, aligned, frozen
from segment.cluster.blocks import NO_WEIGHTS, Blocks, step_lanes
from segment.cluster.grouping import BlockPixels
from segment.image.grid import Grid
from segment.jit.compiler import inline, kernel, unrolled
from segment.jit.lanes import WIDTH, as_lanes, first_lane, gather, load, store, where
from segment.jit.parts import claim, run_parts

_VECTORS_PER_PART = 2048


class Tiling(NamedTuple):
    """A division of the included pixels of a grid into blocks."""

    grid: Grid
    members: BlockPixels
    threads: int

    def cut(self, image: Array, channels: Sequence[int]) -> Array:
        """Return these channels of a (*grid.shape, C) image, as (blocks, channels, 64)."""
        values = aligned((len(self.members.used), len(channels), WIDTH), image.dtype)
        picked = unrolled(channels, len(channels) in (1, 3))
        arguments = frozen(image).reshape(-1), image.shape[-1], picked, values
        self._each_block(_cut, len(channels), *arguments)
        return values

    def blocks(self, values: Array, coordinates: str, offset: Floats, divisor: Floats) -> Blocks:
        """Return `Blocks` whose features are `values` from `cut`, then `coordinates` like "xy"."""
        corners = self.members.corners.take(["xyz".index(letter) for letter in coordinates], axis=1)
        if "z" in coordinates:
            corners[:, -1] %= self.grid.depth
        steps = self.members.steps
        if not coordinates.startswith(stepping := "xyz"[: steps.shape[1]]):
            steps = steps.take(
                [n for n, axis in enumerate(stepping) if axis in coordinates], axis=1
            )
        return Blocks(values, self.members.used, NO_WEIGHTS, corners, steps, offset, divisor)

    def paint(self, labels: Array, ids: Array) -> Array:
        """Return the image of `ids[label]` for (blocks, 64) labels, with 0 at excluded pixels."""
        image = (np.empty if self.members.covers_all else np.zeros)(self.grid.shape, ids.dtype)
        self._each_block(_paint, 1, labels, frozen(ids), image.reshape(-1))
        return image

    def _each_block(self, kernel: Callable[..., None], depth: int, *arguments: object) -> None:
        """Run `kernel` over all blocks in parallel. It handles `depth` vectors for each block."""
        per_part = max(1, _VECTORS_PER_PART // max(depth, 1))
        n_parts = -(-len(self.members.used) // per_part)
        threads = max(1, min(self.threads, n_parts // 2))
        scratch = list(np.empty((threads, WIDTH), np.uint64))
        arguments = per_part, self.members, self.grid.planes, *arguments
        run_parts(kernel, n_parts, threads, *arguments, private=scratch)


@inline
def _find_pixels(
    members: BlockPixels, block: int, shape: tuple[int, int, int], depth: int, indices: Array
) -> None:
    """Fill `indices` with each lane's offset in a flat image of `depth` channels.

    An unused lane repeats a used one.
    """
    _, height, width = shape
    top = members.corners[block, 2] * height + members.corners[block, 1]
    starts = as_lanes((top * width + members.corners[block, 0]) * depth, np.int64)
    stride = depth
    for axis in range(members.steps.shape[1]):
        starts += as_lanes(step_lanes(members.steps, block, axis), np.int64) * stride
        stride *= height if axis else width
    store(indices, 0, starts)
    used = members.used[block]
    if used != -1:
        store(indices, 0, where(used, load(indices, 0), indices[first_lane(used)]))


@kernel
def _cut(
    queue: Array,
    per_part: int,
    members: BlockPixels,
    shape: tuple[int, int, int],
    image: Array,
    depth: int,
    channels: Sequence[int],
    values: Array,
    indices: Array,
) -> None:
    for part in claim(queue):
        for block in range(part * per_part, min((part + 1) * per_part, len(values))):
            _find_pixels(members, block, shape, depth, indices)
            for feature in range(len(channels)):
                store(values, (block, feature), gather(image, channels[feature], load(indices, 0)))


@kernel
def _paint(
    queue: Array,
    per_part: int,
    members: BlockPixels,
    shape: tuple[int, int, int],
    labels: Array,
    ids: Array,
    image: Array,
    indices: Array,
) -> None:
    for part in claim(queue):
        for block in range(part * per_part, min((part + 1) * per_part, len(labels))):
            _find_pixels(members, block, shape, 1, indices)
            used = members.used[block]
            for lane in range(WIDTH):
                if used == -1 or used >> lane & 1:
                    image[indices[lane]] = ids[labels[np.uint64(block), lane]]
