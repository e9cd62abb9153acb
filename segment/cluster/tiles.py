"""Cutting an H×W×C array into blocks, and putting the blocks' labels back in place.

A table is an array that is one column wide.
"""

from collections.abc import Callable, Sequence

import numpy as np

from segment.arrays import Array, Floats, Mask, aligned, frozen
from segment.cluster.blocks import Blocks, step_lanes
from segment.cluster.places import Places, by_position
from segment.jit.compiler import inline, kernel, unrolled
from segment.jit.lanes import WIDTH, as_lanes, first_lane, load, store, where
from segment.jit.parts import claim, spread

_VECTORS_PER_PART = 2048


class Tiling:
    """Blocks that cover the included part of an image: square tiles, unless `places` are given."""

    def __init__(
        self,
        shape: tuple[int, ...],
        included: Mask | None,
        threads: int,
        places: Places | None = None,
    ) -> None:
        self.shape, self.threads = (shape[0], shape[1]), threads
        self._places = places or by_position(*self.shape, included)
        self._is_full = included is None

    def cut(self, image: Array, channels: Sequence[int]) -> Array:
        """These channels of an H×W×C image, as (blocks, channels, 64)."""
        values = aligned((len(self._places.used), len(channels), WIDTH), image.dtype)
        flat = frozen(image).reshape(-1)
        self._each_block(
            _cut,
            len(channels),
            flat,
            image.shape[2],
            unrolled(channels, len(channels) == 3),
            values,
        )
        return values

    def blocks(
        self,
        values: Array,
        axes: Sequence[int] = (),
        *,
        offset: Floats | None = None,
        divisor: Floats | None = None,
        weights: Array | None = None,
    ) -> Blocks:
        """Blocks of values from `cut`, then of the positions in `axes`: 0 is x and 1 is y."""
        n_features = values.shape[1] + len(axes)
        lane_weights = np.empty((0, WIDTH))
        if weights is not None:
            lane_weights = self.cut(weights.reshape(*self.shape, 1), [0]).reshape(-1, WIDTH)
        corners, steps, used = self._places
        if len(axes) < 2:
            corners, steps = corners[:, list(axes)].copy(), steps[:, list(axes)].copy()
        return Blocks(
            np.ascontiguousarray(values),
            used,
            lane_weights,
            corners,
            steps,
            np.zeros(n_features) if offset is None else offset,
            np.ones(n_features) if divisor is None else divisor,
        )

    def paint(self, labels: Array, ids: Array) -> Array:
        """The image of `ids[label]` for the blocks' labels, with 0 where a pixel is excluded."""
        image = (np.empty if self._is_full else np.zeros)(self.shape, ids.dtype)
        self._each_block(_paint, 1, labels, frozen(ids), image.reshape(-1))
        return image

    def _each_block(self, kernel: Callable[..., None], depth: int, *arguments: object) -> None:
        per_part = max(1, _VECTORS_PER_PART // max(depth, 1))
        n_parts = -(-len(self._places.used) // per_part)
        threads = max(1, min(self.threads, n_parts // 2))
        scratch = list(np.empty((threads, WIDTH), np.uint64))
        spread(
            kernel,
            n_parts,
            threads,
            per_part,
            self._places,
            self.shape[1],
            *arguments,
            private=scratch,
        )


@inline
def _find_pixels(places: Places, block: int, width: int, depth: int, indices: Array) -> None:
    """Where each lane's pixel starts in the flat image. An unused lane repeats a used one."""
    x = as_lanes(step_lanes(places.steps, block, 0), np.int64) + places.corners[block, 0]
    y = as_lanes(step_lanes(places.steps, block, 1), np.int64) + places.corners[block, 1]
    store(indices, 0, (y * width + x) * depth)
    used = places.used[block]
    if used != -1:
        store(indices, 0, where(used, load(indices, 0), indices[first_lane(used)]))


@kernel
def _cut(
    queue: Array,
    per_part: int,
    places: Places,
    width: int,
    image: Array,
    depth: int,
    channels: Sequence[int],
    values: Array,
    indices: Array,
) -> None:
    for part in claim(queue):
        for block in range(part * per_part, min((part + 1) * per_part, len(values))):
            _find_pixels(places, block, width, depth, indices)
            for lane in range(WIDTH):
                for feature in range(len(channels)):
                    index = indices[lane] + np.uint64(channels[feature])
                    values[np.uint64(block), feature, lane] = image[index]


@kernel
def _paint(
    queue: Array,
    per_part: int,
    places: Places,
    width: int,
    labels: Array,
    ids: Array,
    image: Array,
    indices: Array,
) -> None:
    for part in claim(queue):
        for block in range(part * per_part, min((part + 1) * per_part, len(labels))):
            _find_pixels(places, block, width, 1, indices)
            used = places.used[block]
            for lane in range(WIDTH):
                if used == -1 or used >> lane & 1:
                    image[indices[lane]] = ids[labels[np.uint64(block), lane]]
