"""Cutting an H×W×C array into blocks, and putting the blocks' labels back in place.

A table is an array that is one column wide; its rows fill the lanes in order.
"""

from collections.abc import Sequence

import numpy as np

from segment.arrays import Array, Floats, Mask, frozen
from segment.cluster.blocks import Blocks
from segment.jit.compiler import kernel
from segment.jit.lanes import WIDTH, first_lane
from segment.jit.threads import claim, spread

_SIDE = 8
_BLOCKS_PER_PART = 1024
_NO_MASK = frozen(np.empty((0, 0), bool))


class Tiling:
    """Tiles of 64 pixels that cover the included part of an image."""

    def __init__(self, shape: tuple[int, ...], included: Mask | None, threads: int) -> None:
        self.shape = height, width = shape[:2]
        self.threads = threads
        # Square tiles, unless the image is too thin for them.
        tile_width = min(_power_of_two(width), max(_SIDE, WIDTH // _power_of_two(height)))
        self._tile = WIDTH // tile_width, tile_width
        n_tiles = -(-height // self._tile[0]) * -(-width // tile_width)
        corners, used = np.empty((n_tiles, 2), np.int32), np.empty(n_tiles, np.int64)
        mask = _NO_MASK if included is None else frozen(included)
        n_blocks = _lay_out(height, width, *self._tile, mask, corners, used)
        self._corners, self._used = corners[:n_blocks], used[:n_blocks]
        self._n_parts = -(-n_blocks // _BLOCKS_PER_PART)
        self._is_full = included is None

    def cut(self, image: Array, channels: Sequence[int]) -> Array:
        """These channels of an H×W×C image, as (blocks, channels, 64)."""
        values = np.empty((len(self._used), len(channels), WIDTH), image.dtype)
        rows, columns = np.divmod(np.arange(WIDTH), self._tile[1])
        places = (rows * self.shape[1] + columns) * image.shape[2]
        arguments = self._corners, self._used, places, np.array(channels, np.int64), values
        flat = frozen(image).reshape(-1)
        spread(_cut, self._n_parts, self.threads, flat, *image.shape[1:], *arguments)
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
        steps = np.array(np.divmod(np.arange(WIDTH), self._tile[1])[::-1], np.float32)
        lane_weights = np.empty((0, WIDTH))
        if weights is not None:
            lane_weights = self.cut(weights.reshape(*self.shape, 1), [0]).reshape(-1, WIDTH)
        return Blocks(
            np.ascontiguousarray(values),
            self._used,
            lane_weights,
            self._corners if list(axes) == [0, 1] else self._corners[:, list(axes)].copy(),
            steps[list(axes)],
            np.zeros(n_features) if offset is None else offset,
            np.ones(n_features) if divisor is None else divisor,
        )

    def paint(self, labels: Array, ids: Array) -> Array:
        """The image of `ids[label]` for the blocks' labels, with 0 where a pixel is excluded."""
        image = (np.empty if self._is_full else np.zeros)(self.shape, ids.dtype)
        rows, columns = np.divmod(np.arange(WIDTH), self._tile[1])
        arguments = self._corners, self._used, rows * self.shape[1] + columns, labels, frozen(ids)
        spread(_paint, self._n_parts, self.threads, image.reshape(-1), self.shape[1], *arguments)
        return image


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


@kernel
def _lay_out(
    height: int,
    width: int,
    tile_height: int,
    tile_width: int,
    included: Mask,
    corners: Array,
    used: Array,
) -> int:
    """List the tiles that hold a pixel. They snake through bands, so 64 in a row form a square."""
    n_blocks = 0
    n_columns = (width + tile_width - 1) // tile_width
    for band, band_top in enumerate(range(0, height, _SIDE * tile_height)):
        for step in range(n_columns):
            left = (n_columns - 1 - step if band % 2 else step) * tile_width
            for top in range(band_top, min(band_top + _SIDE * tile_height, height), tile_height):
                rows, columns = min(tile_height, height - top), min(tile_width, width - left)
                lanes = -1
                if included.shape[0] or rows * columns < WIDTH:
                    lanes = 0
                    for row in range(rows):
                        for column in range(columns):
                            is_used = (
                                included[top + row, left + column] if included.shape[0] else True
                            )
                            lanes |= is_used << (row * tile_width + column)
                corners[n_blocks, 0], corners[n_blocks, 1], used[n_blocks] = left, top, lanes
                n_blocks += lanes != 0
    return n_blocks


@kernel
def _cut(
    queue: Array,
    image: Array,
    width: int,
    depth: int,
    corners: Array,
    used: Array,
    places: Array,
    channels: Array,
    values: Array,
) -> None:
    for part in claim(queue):
        for block in range(part * _BLOCKS_PER_PART, min((part + 1) * _BLOCKS_PER_PART, len(used))):
            corner, lanes = (corners[block, 1] * width + corners[block, 0]) * depth, used[block]
            for feature in range(len(channels)):
                start = corner + channels[feature]
                if lanes == -1:
                    for lane in range(WIDTH):
                        values[block, feature, lane] = image[np.uint64(start + places[lane])]
                else:
                    for lane in range(WIDTH):
                        source = lane if lanes >> lane & 1 else first_lane(lanes)
                        values[block, feature, lane] = image[start + places[source]]


@kernel
def _paint(
    queue: Array,
    image: Array,
    width: int,
    corners: Array,
    used: Array,
    places: Array,
    labels: Array,
    ids: Array,
) -> None:
    for part in claim(queue):
        for block in range(part * _BLOCKS_PER_PART, min((part + 1) * _BLOCKS_PER_PART, len(used))):
            corner, lanes = corners[block, 1] * width + corners[block, 0], used[block]
            for lane in range(WIDTH):
                if lanes >> lane & 1:
                    image[np.uint64(corner + places[lane])] = ids[labels[block, lane]]
