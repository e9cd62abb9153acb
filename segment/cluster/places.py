"""Deciding which pixels share a block. The tighter a block's box, the less work it needs."""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Mask, aligned, frozen
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import WIDTH, store
from segment.jit.threads import claim, spread

SQUARE = 64
_SIDE = 8
_N_SHADES = 256
_NO_MASK = frozen(np.empty((0, 0), bool))


class Places(NamedTuple):
    """Lane i of a block is the pixel at its corner plus its step i."""

    corners: Array  # (blocks, 2) int32, x and y
    steps: Array  # (blocks, 2, 64) uint8, or (1, 2, 64) if all blocks have the same
    used: Array  # (blocks,) int64, a bit for each lane that holds a pixel


def by_position(height: int, width: int, included: Mask | None) -> Places:
    """Tiles of 8×8 pixels, or flatter ones for a thin image. One column fills the lanes in order."""
    tile_width = min(_power_of_two(width), max(_SIDE, WIDTH // _power_of_two(height)))
    tile_height = WIDTH // tile_width
    n_tiles = -(-height // tile_height) * -(-width // tile_width)
    corners, used = np.empty((n_tiles, 2), np.int32), np.empty(n_tiles, np.int64)
    mask = _NO_MASK if included is None else frozen(included)
    n_blocks = _list_tiles(height, width, tile_height, tile_width, mask, corners, used)
    steps = np.array([np.divmod(np.arange(WIDTH), tile_width)[::-1]], np.uint8)
    return Places(corners[:n_blocks], steps, used[:n_blocks])


def by_shade(image: Array, included: Mask | None, low: float, span: float, threads: int) -> Places:
    """The pixels of each 64×64 square, sorted from dark to light.

    Where position counts for little, texture is what makes a tile's box large. Sorting costs as
    much as a few iterations, and leaves a quarter to a sixth of the distances to compute in each.
    """
    tops, lefts = (np.arange(0, side, SQUARE) for side in image.shape[:2])
    if included is None:
        counts = np.outer(
            np.diff(tops, append=image.shape[0]), np.diff(lefts, append=image.shape[1])
        )
    else:
        bands = np.array([included[top : top + SQUARE].sum(axis=0, dtype=np.uint8) for top in tops])
        counts = np.add.reduceat(bands, lefts, axis=1, dtype=np.int64)
    # Whole squares go first, so that each is exactly one group of blocks.
    order = np.argsort(counts.ravel() < SQUARE * SQUARE, kind="stable")
    starts = np.append(0, np.cumsum(-(-counts.ravel()[order] // WIDTH)))
    squares = np.column_stack([lefts[order % len(lefts)], tops[order // len(lefts)], starts[:-1]])

    n_blocks = int(starts[-1])
    places = Places(
        np.empty((n_blocks, 2), np.int32),
        aligned((n_blocks, 2, WIDTH), np.uint8),
        np.empty(n_blocks, np.int64),
    )
    n_channels = min(3, image.shape[2])
    shading = low * n_channels, _N_SHADES / (span * n_channels)
    scratch = [
        (np.empty((SQUARE, SQUARE), np.uint16), np.empty(_N_SHADES + 1, np.uint32))
        for _ in range(threads)
    ]
    mask = _NO_MASK if included is None else frozen(included)
    spread(
        _sort,
        -(-len(squares) // _SIDE),
        threads,
        frozen(image),
        mask,
        shading,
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
    included: Mask,
    shading: tuple[float, float],
    squares: Array,
    places: Places,
    scratch: tuple[Array, Array],
) -> None:
    """A counting sort of each square. Excluded pixels get the shade past the last."""
    shades, slots = scratch
    for part in claim(queue):
        for square in range(part * _SIDE, min((part + 1) * _SIDE, len(squares))):
            left, top, first = squares[square, 0], squares[square, 1], squares[square, 2]
            rows, columns = min(SQUARE, image.shape[0] - top), min(SQUARE, image.shape[1] - left)
            for row in range(rows):
                _shade_row(
                    image,
                    included,
                    shading,
                    np.uint64(top + row),
                    np.uint64(left),
                    columns,
                    shades,
                    row,
                )
            for shade in range(_N_SHADES + 1):
                slots[shade] = 0
            for row in range(rows):
                for column in range(columns):
                    slots[shades[row, column]] += 1
            count = 0
            for shade in range(_N_SHADES):
                slots[shade], count = count, count + slots[shade]

            for block in range(first, first + (count + WIDTH - 1) // WIDTH):
                spare = max(0, (block - first + 1) * WIDTH - count)
                places.used[block] = np.uint64(-1) >> np.uint64(spare)
                places.corners[block, 0], places.corners[block, 1] = left, top
                store(places.steps, (block, 0), 0)
                store(places.steps, (block, 1), 0)
            for row in range(rows):
                for column in range(columns):
                    shade = shades[row, column]
                    if shade < _N_SHADES:
                        slot = slots[shade]
                        slots[shade] = slot + 1
                        block, lane = np.uint64(first + (slot >> 6)), slot & 63
                        places.steps[block, 0, lane], places.steps[block, 1, lane] = column, row


@inline
def _shade_row(
    image: Array,
    included: Mask,
    shading: tuple[float, float],
    y: np.uint64,
    left: np.uint64,
    columns: int,
    shades: Array,
    row: int,
) -> None:
    darkest, factor = np.float32(shading[0]), np.float32(shading[1])
    for column in range(columns):
        x = left + np.uint64(column)
        light = np.float32(image[y, x, 0])
        if image.shape[2] > 2:
            light = np.float32(image[y, x, 0] + image[y, x, 1] + image[y, x, 2])
        elif image.shape[2] == 2:
            light = np.float32(image[y, x, 0] + image[y, x, 1])
        shade = (light - darkest) * factor
        shade = min(shade, np.float32(_N_SHADES - 1)) if shade > 0 else np.float32(0)  # NaN too
        shades[row, column] = np.int32(shade)
    if included.shape[0]:
        for column in range(columns):
            if not included[y, left + np.uint64(column)]:
                shades[row, column] = _N_SHADES
