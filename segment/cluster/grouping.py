"""Choosing which pixels share a block: neighbours in the image, or pixels of similar colour.

The tighter a block's bounding box in feature space, the more centres can be ruled out for it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from segment.arrays import Array, Mask, aligned, frozen, kernel_mask
from segment.cluster import morton
from segment.cluster.morton import as_byte, principal_bytes
from segment.image.grid import Grid
from segment.image.ranges import ValueRange
from segment.jit.compiler import inline, kernel, unrolled
from segment.jit.lanes import (
    WIDTH,
    Lanes,
    as_lanes,
    as_real,
    first_lanes,
    gather,
    load,
    store,
    where,
)
from segment.jit.parts import claim, run_parts

SQUARE_SIDES = 256, 128, 64  # Steps are bytes, and a smaller square would not fill a group.
CUBE = 16, 16  # The depth and side of the cubes that replace squares in a volume
_SIDE = 8


class BlockPixels(NamedTuple):
    """The pixels in each block: lane i holds the pixel at the block's corner plus its step i."""

    corners: Array  # (blocks, 3) int32: x, y and the plane
    # Offsets in x, y and any z. If all blocks have the same ones, they are stored once.
    steps: Array  # (blocks or 1, 2 or 3, 64) uint8
    used: Array  # (blocks,) int64, a bit for each lane that holds a pixel
    covers_all: bool


class _SortKey(NamedTuple):
    """The parameters that turn a pixel into its sort key, the top bits of its Morton code."""

    low: float
    factor: float
    shift: int
    pixel: Sequence[int]  # One item for each channel: 1 or 3


class _SortScratch(NamedTuple):
    """One thread's working memory. The first three have an item for each pixel of a square."""

    keys: Array
    places: Array  # In the sorted order
    order: Array  # The sorted pixels, as row × 256 + column
    firsts: Array  # Each key's count, and then its first place. The last is that of the excluded.


def by_position(grid: Grid, included: Mask | None) -> BlockPixels:
    """Return blocks that are tiles of 8×8 pixels, or of another shape if the image is thin."""
    n_planes, height, width = grid.planes
    tile_width = min(_power_of_two(width), max(_SIDE, WIDTH // _power_of_two(height)))
    tile_height = WIDTH // tile_width
    n_tiles = n_planes * -(-height // tile_height) * -(-width // tile_width)
    corners, used = np.empty((n_tiles, 3), np.int32), np.empty(n_tiles, np.int64)
    tile = tile_height, tile_width
    n_blocks = _list_tiles(grid.planes, tile, kernel_mask(included), corners, used)
    steps = np.array([np.divmod(np.arange(WIDTH), tile_width)[::-1]], np.uint8)
    return BlockPixels(corners[:n_blocks], steps, used[:n_blocks], included is None)


def by_color(
    values: Array,
    grid: Grid,
    included: Mask | None,
    square: tuple[int, int],
    levels: ValueRange,
    threads: int,
) -> BlockPixels:
    """Return blocks made by sorting the pixels of each square of the image by colour.

    `values` is (*grid.shape, C). Unless C is 1 or 3, its principal components serve as the colour.
    `square` is the number of planes and the side of a square, whose product is at most 256.

    When position has little weight, it is texture that makes a tile's bounding box large. Sorting
    costs as much as a few iterations, and saves most distance computations in each of them.
    """
    thickness, side = square
    fronts = np.flatnonzero(np.arange(grid.planes[0]) % grid.depth % thickness == 0)
    counts = np.add.reduceat(_count_in_squares(grid, included, side), fronts)
    # Whole squares go first, so that no group of blocks straddles two of them.
    order = np.argsort(counts.ravel() < thickness * side**2, kind="stable")
    starts = np.append(0, np.cumsum(-(-counts.ravel()[order] // WIDTH)))
    slabs, rows, columns = np.unravel_index(order, counts.shape)
    n_planes = np.diff(fronts, append=grid.planes[0])[slabs]
    squares = np.column_stack([columns * side, rows * side, fronts[slabs], starts[:-1], n_planes])

    if values.shape[-1] not in (1, 3):
        values = principal_bytes(values.reshape(grid.size, -1), included, threads)
    n_blocks, n_pixels = int(starts[-1]), thickness * side * side
    members = BlockPixels(
        np.empty((n_blocks, 3), np.int32),
        aligned((n_blocks, 2 + (thickness > 1), WIDTH), np.uint8),
        np.empty(n_blocks, np.int64),
        included is None,
    )
    key_bits = n_pixels.bit_length() - 2  # Half as many keys as pixels
    pixel = unrolled(range(values.shape[-1]), True)
    sort_key = _SortKey(levels.low, 256 / levels.span, morton.CODE_BITS - key_bits, pixel)
    scratch = [
        _SortScratch(keys, places, order, np.empty(2**key_bits + 1, np.uint32))
        for keys, places, order in np.empty((threads, 3, n_pixels + WIDTH), np.uint16)
    ]
    image = frozen(values).reshape(-1), grid.planes, kernel_mask(included)
    run_parts(
        _sort, len(squares), threads, *image, sort_key, side, squares, members, private=scratch
    )
    return members


def _count_in_squares(grid: Grid, included: Mask | None, side: int) -> Array:
    """Return the (planes, rows, columns) count of included pixels in each square."""
    n_planes, height, width = grid.planes
    tops, lefts = np.arange(0, height, side), np.arange(0, width, side)
    if included is None:
        counts = np.outer(np.diff(tops, append=height), np.diff(lefts, append=width))
        return np.tile(counts, (n_planes, 1, 1))
    planes = included.reshape(grid.planes)
    bands = [planes[:, top : top + side].sum(axis=1, dtype=np.uint16) for top in tops]
    return np.add.reduceat(np.stack(bands, axis=1), lefts, axis=2, dtype=np.int64)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


@kernel
def _list_tiles(
    shape: tuple[int, int, int], tile: tuple[int, int], included: Mask, corners: Array, used: Array
) -> int:
    """Fill `corners` and `used` for the tiles that include any pixel, and return their number.

    The tiles snake through bands eight tiles high, so that each group of 64 covers a square.
    """
    (n_planes, height, width), (tile_height, tile_width) = shape, tile
    n_blocks, band_height = 0, _SIDE * tile_height
    n_bands, n_columns = (height - 1) // band_height + 1, (width - 1) // tile_width + 1
    for band in range(n_planes * n_bands):
        plane, band_top = band // n_bands, band % n_bands * band_height
        for step in range(n_columns):
            left = (n_columns - 1 - step if band % 2 else step) * tile_width
            for top in range(band_top, min(band_top + band_height, height), tile_height):
                rows, columns = min(tile_height, height - top), min(tile_width, width - left)
                lanes = -1
                if len(included) or rows * columns < WIDTH:
                    lanes = 0
                    for row in range(rows):
                        first = (plane * height + top + row) * width + left
                        for column in range(columns):
                            is_used = included[np.uint64(first + column)] if len(included) else True
                            lanes |= is_used << (row * tile_width + column)
                corners[n_blocks, 0], corners[n_blocks, 1], corners[n_blocks, 2] = left, top, plane
                used[n_blocks] = lanes
                n_blocks += lanes != 0
    return n_blocks


@kernel
def _sort(
    queue: Array,
    image: Array,
    shape: tuple[int, int, int],
    included: Mask,
    sort_key: _SortKey,
    side: int,
    squares: Array,
    members: BlockPixels,
    scratch: _SortScratch,
) -> None:
    """Fill in `members` by a counting sort of each square's pixels.

    A row of `squares` holds a square's x, y, first plane, first block and number of planes.
    """
    keys, places, order, firsts = scratch
    _, height, width = shape
    for square in claim(queue):
        left, top, plane = squares[square, 0], squares[square, 1], squares[square, 2]
        per_plane, columns = min(side, height - top), min(side, width - left)
        rows = squares[square, 4] * per_plane  # Those of all its planes, one after another
        for row in range(rows):
            first = ((plane + row // per_plane) * height + top + row % per_plane) * width + left
            for column in range(columns):
                key = _key(image, (first + column) * len(sort_key.pixel), sort_key)
                keys[np.uint64(row * columns + column)] = key
            for column in range(columns if included.shape[0] else 0):
                if not included[np.uint64(first + column)]:
                    keys[np.uint64(row * columns + column)] = len(firsts) - 1
        _find_places(rows * columns, scratch)
        for row in range(rows):
            for column in range(columns):
                order[places[np.uint64(row * columns + column)]] = row * 256 + column

        count = int(np.int64(firsts[-1]))
        for start in range(0, count, WIDTH):
            block = squares[square, 3] + start // WIDTH
            members.used[block] = used = first_lanes(min(count - start, WIDTH))
            members.corners[block, 0], members.corners[block, 1] = left, top
            members.corners[block, 2] = plane
            _set_steps(
                members.steps, block, where(used, load(order, start), order[start]), per_plane
            )


@inline
def _find_places(n_pixels: int, scratch: _SortScratch) -> None:
    """Set each pixel's place in the sorted order, and turn `firsts` into each key's first place.

    Only the counting loop depends on its own earlier stores, so the last loop can be vectorised.
    """
    keys, places, _, firsts = scratch
    for key in range(len(firsts)):
        firsts[key] = 0
    for pixel in range(n_pixels):
        own = keys[pixel]
        earlier = firsts[own]
        firsts[own], places[pixel] = earlier + 1, earlier
    count = 0
    for key in range(len(firsts)):
        firsts[key], count = count, count + firsts[key]
    store(keys, n_pixels, 0)
    for pixel in range(0, n_pixels, WIDTH):
        store(places, pixel, load(places, pixel) + gather(firsts, 0, load(keys, pixel)))


@inline
def _set_steps(steps: Array, block: int, pixels: Lanes, rows_per_plane: int) -> None:
    """Store a block's x, y and any z steps, from `pixels` encoded as row × 256 + column."""
    store(steps, (block, 0), pixels)
    down = as_lanes(as_real(pixels) * (1 / 256), np.int32)
    if steps.shape[1] > 2:
        deep = as_lanes((as_real(down) + 0.5) * (1 / rows_per_plane), np.int32)
        store(steps, (block, 2), deep)
        down -= deep * rows_per_plane
    store(steps, (block, 1), down)


@inline
def _key(image: Array, start: int, sort_key: _SortKey) -> np.uint32:
    """Return the sort key of the pixel whose channels begin at `start` in the flat image."""
    first = _level(image, start, sort_key)
    if len(sort_key.pixel) == 1:
        return np.uint32(first)
    second, third = _level(image, start + 1, sort_key), _level(image, start + 2, sort_key)
    return np.uint32(morton.encode(first, second, third) >> np.uint32(sort_key.shift))


@inline
def _level(image: Array, index: int, sort_key: _SortKey) -> Any:
    """Return one value of the flat image, scaled to a byte."""
    value = image[np.uint64(index)]
    if isinstance(value, np.uint8):
        return value
    return as_byte((value - sort_key.low) * sort_key.factor)
