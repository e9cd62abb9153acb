"""Deciding which pixels share a block. The tighter a block's box, the less work it needs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from segment.arrays import Array, Mask, aligned, frozen, kernel_mask
from segment.cluster import morton
from segment.jit.compiler import inline, kernel, unrolled
from segment.jit.lanes import WIDTH, as_real, first_lanes, load, store, where
from segment.jit.parts import claim, spread

SQUARE_SIDES = 256, 128, 64  # Steps are bytes, and a smaller square would not fill a group.
_SIDE = 8


class Places(NamedTuple):
    """Lane i of a block is the pixel at its corner plus its step i."""

    corners: Array  # (blocks, 2) int32, x and y
    steps: Array  # (blocks, 2, 64) uint8, or (1, 2, 64) if all blocks have the same
    used: Array  # (blocks,) int64, a bit for each lane that holds a pixel


class Keying(NamedTuple):
    """How a pixel becomes its sort key: each channel to a byte, and the bytes to a Morton code."""

    low: float
    factor: float
    shift: int
    pixel: Sequence[int]  # As long as a pixel has channels


def by_position(height: int, width: int, included: Mask | None) -> Places:
    """Tiles of 8×8 pixels, or flatter for a thin image. One column fills the lanes in order."""
    tile_width = min(_power_of_two(width), max(_SIDE, WIDTH // _power_of_two(height)))
    tile_height = WIDTH // tile_width
    n_tiles = -(-height // tile_height) * -(-width // tile_width)
    corners, used = np.empty((n_tiles, 2), np.int32), np.empty(n_tiles, np.int64)
    mask = kernel_mask(included)
    n_blocks = _list_tiles(height, width, tile_height, tile_width, mask, corners, used)
    steps = np.array([np.divmod(np.arange(WIDTH), tile_width)[::-1]], np.uint8)
    return Places(corners[:n_blocks], steps, used[:n_blocks])


def by_color(
    image: Array, included: Mask | None, side: int, low: float, span: float, threads: int
) -> Places:
    """The pixels of each square of `side`, sorted by their first three channels.

    Where position counts for little, texture is what makes a tile's box large. Sorting costs as
    much as a few iterations, and leaves a fraction of the distances to compute in each of them.
    """
    tops, lefts = (np.arange(0, length, side) for length in image.shape[:2])
    if included is None:
        counts = np.outer(
            np.diff(tops, append=image.shape[0]), np.diff(lefts, append=image.shape[1])
        )
    else:
        bands = np.array([included[top : top + side].sum(axis=0, dtype=np.uint16) for top in tops])
        counts = np.add.reduceat(bands, lefts, axis=1, dtype=np.int64)
    # Whole squares go first, so that no group of blocks straddles two of them.
    order = np.argsort(counts.ravel() < side * side, kind="stable")
    starts = np.append(0, np.cumsum(-(-counts.ravel()[order] // WIDTH)))
    squares = np.column_stack([lefts[order % len(lefts)], tops[order // len(lefts)], starts[:-1]])

    n_blocks = int(starts[-1])
    places = Places(
        np.empty((n_blocks, 2), np.int32),
        aligned((n_blocks, 2, WIDTH), np.uint8),
        np.empty(n_blocks, np.int64),
    )
    key_bits = 2 * side.bit_length() - 3  # Half as many keys as pixels
    keying = Keying(
        low,
        256 / span,
        morton.CODE_BITS - key_bits,
        unrolled(range(image.shape[2]), image.shape[2] == 3),
    )
    scratch = [
        (
            np.empty((side, side), np.uint16),
            np.empty(2**key_bits + 1, np.uint32),
            np.empty(side * side + WIDTH, np.uint16),
        )
        for _ in range(threads)
    ]
    mask = kernel_mask(included)
    spread(
        _sort,
        len(squares),
        threads,
        frozen(image).reshape(-1),
        *image.shape[:2],
        mask,
        keying,
        squares,
        places,
        private=scratch,
    )
    return places


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


@kernel
def _list_tiles(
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
def _sort(
    queue: Array,
    image: Array,
    height: int,
    width: int,
    included: Mask,
    keying: Keying,
    squares: Array,
    places: Places,
    scratch: tuple[Array, Array, Array],
) -> None:
    """A counting sort of each square. Excluded pixels get the key past the last."""
    keys, slots, order = scratch
    excluded = len(slots) - 1
    for square in claim(queue):
        left, top, first = squares[square, 0], squares[square, 1], squares[square, 2]
        rows, columns = min(len(keys), height - top), min(len(keys), width - left)
        for key in range(len(slots)):
            slots[key] = 0
        for row in range(rows):
            y = np.uint64(top + row)
            start = (np.int64(y) * width + left) * len(keying.pixel)
            for column in range(columns):
                keys[row, column] = _key(image, start + column * len(keying.pixel), keying)
            for column in range(columns if included.shape[0] else 0):
                if not included[y, np.uint64(left + column)]:
                    keys[row, column] = excluded
            for column in range(columns):
                slots[keys[row, column]] += 1
        count = 0
        for key in range(excluded):
            slots[key], count = count, count + slots[key]
        slots[excluded] = count
        for row in range(rows):
            for column in range(columns):
                slot = slots[keys[row, column]]
                slots[keys[row, column]], order[slot] = slot + 1, row * 256 + column

        for start in range(0, count, WIDTH):
            block = first + start // WIDTH
            places.used[block] = used = first_lanes(min(count - start, WIDTH))
            places.corners[block, 0], places.corners[block, 1] = left, top
            packed = where(used, load(order, start), order[start])
            store(places.steps, (block, 0), packed)
            store(places.steps, (block, 1), as_real(packed) * (1 / 256))


@inline
def _key(image: Array, start: int, keying: Keying) -> np.uint32:
    first, last = _level(image, start, keying), len(keying.pixel) - 1
    if last == 0:
        return np.uint32(first)
    second, third = _level(image, start + 1, keying), _level(image, start + min(last, 2), keying)
    return np.uint32(morton.encode(first, second, third) >> np.uint32(keying.shift))


@inline
def _level(image: Array, index: int, keying: Keying) -> Any:
    value = image[np.uint64(index)]
    if isinstance(value, np.uint8):
        return value
    level = (value - keying.low) * keying.factor
    return np.uint8(min(level, 255.0) if level > 0 else 0.0)  # NaN is 0 too.
