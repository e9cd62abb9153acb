"""Writing each id on its patches, as large as there is room for."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from segment.arrays import Array, frozen
from segment.colors.notation import LUMA
from segment.jit.compiler import inline, kernel
from segment.measure.components import ConnectedComponents
from segment.plot.outlines import apparent_diagonal

_SMALLEST = 9  # Font sizes are in pixels.
_SIZES_PER_DIAGONAL = 48
_SIZE_RATIO = 1.2  # From one size to the next
_DIGIT_WIDTH = 0.6  # Of the size
_MOST_PER_ID = 3
_MOST_WITH_BADGES = 64  # More would hide the photo.
_STRAIGHT, _DIAGONAL = 5, 7  # Chamfer distances to a cell's neighbours
_FAR = 1 << 30
_OVERSAMPLING = 4
_DARK, _WHITE = np.array([20, 20, 24], np.uint8), np.full(3, 255, np.uint8)


class _Spots(NamedTuple):
    ids: Array
    places: Array  # (n, 2): row and column
    rooms: Array  # How far the patch reaches around each
    ranks: Array  # Among those of its id, from 0 for the roomiest


def write_ids(image: Array, sketch: Array, step: int, colors: Array) -> None:
    """`sketch` has the label of every `step`-th pixel in every `step`-th row of `image`.

    Ids that are few and have room to spare are on badges of their colours, and others are white.
    """
    spots = _spots(sketch, step)
    n_digits = np.log10(spots.ids).astype(int) + 1
    largest = max(apparent_diagonal(image) / _SIZES_PER_DIAGONAL, _SMALLEST + 1)
    # A number may reach a little beyond the circle that fits in its patch.
    fitting = 2.2 * spots.rooms / np.hypot(n_digits * _DIGIT_WIDTH, 1)
    is_first = spots.ranks == 0
    are_few = np.count_nonzero(is_first) <= _MOST_WITH_BADGES
    wanted = np.clip(fitting * (0.8 if are_few else 0.55), _SMALLEST, largest)
    n_smaller = np.ceil(np.log(largest / wanted) / np.log(_SIZE_RATIO))
    sizes = np.maximum(largest / _SIZE_RATIO**n_smaller, _SMALLEST).round().astype(int)
    has_badge = are_few & (fitting >= 1.2 * sizes)
    is_shown = fitting >= np.where(is_first, _SMALLEST, 2 * largest)

    styles = np.column_stack([sizes, n_digits, has_badge])
    for size, length, is_badge in set(map(tuple, styles[is_shown].tolist())):
        alike = is_shown & (styles == (size, length, is_badge)).all(axis=1)
        ids, places = spots.ids[alike], spots.places[alike]
        _write(image, ids, places, size, length, colors[ids] if is_badge else None)


def _spots(sketch: Array, step: int) -> _Spots:
    """The innermost point of each id's roomiest patches."""
    patches = ConnectedComponents(sketch)
    padded = np.pad(patches.paint(np.arange(len(patches.labels), dtype=np.int32) + 1), 1)
    deepest = np.zeros((len(patches.labels) + 1, 3), np.int64)
    _find_deepest(padded, np.full_like(padded, _FAR), deepest)
    depths, places = deepest[1:, 0], (deepest[1:, 1:] - 1) * step
    order = np.lexsort((-depths, patches.labels))
    ids = patches.labels[order]
    ranks = np.arange(len(ids)) - np.searchsorted(ids, ids)
    is_kept = (ids > 0) & (ranks < _MOST_PER_ID)
    kept = order[is_kept]
    rooms = (depths[kept] / _STRAIGHT - 0.5) * step
    return _Spots(ids[is_kept], places[kept], rooms, ranks[is_kept])


def _write(
    image: Array, ids: Array, places: Array, size: int, length: int, badges: Array | None
) -> None:
    """Ids of one length, in one size."""

    def stamp(masks: Array, which: Array, middles: Array, inks: Array) -> None:
        corners = middles - np.array(masks.shape[1:]) // 2
        inks = np.broadcast_to(inks, (len(which), 3))
        _stamp(image, frozen(masks), frozen(which.astype(np.int64)), frozen(corners), frozen(inks))

    advance = math.ceil(size * _DIGIT_WIDTH)
    digits = (ids[:, None] // 10 ** np.arange(length)[::-1] % 10).ravel()
    shifts = np.outer((2 * np.arange(length) + 1 - length) * advance // 2, (0, 1))
    middles = (places[:, None] + shifts).reshape(-1, 2)
    if badges is None:
        stamp(_digits(size, max(1.3, size / 8)), digits, middles, _DARK)
        inks = _WHITE
    else:
        shapes = _badge(size, (length - 1) * advance)
        stamp(shapes, np.zeros_like(ids), places, _DARK)
        stamp(shapes, np.ones_like(ids), places, badges)
        inks = np.where((badges @ LUMA > 135)[:, None], _DARK, _WHITE).repeat(length, axis=0)
    stamp(_digits(size, size / 40), digits, middles, inks)


@lru_cache(maxsize=64)
def _digits(size: int, stroke: float) -> Array:
    """The opacity of 0 to 9, each thickened by `stroke` and in the middle of its own mask."""
    scale = _OVERSAMPLING if size < 40 else 1
    font, side = ImageFont.load_default(size * scale), 2 * math.ceil(0.4 * size + stroke + 1)
    masks = []
    for digit in "0123456789":
        mask = Image.new("L", (side * scale,) * 2)
        foot = side * scale / 2, (side / 2 + round(0.36 * size)) * scale
        ImageDraw.Draw(mask).text(foot, digit, 255, font, "ms", stroke_width=stroke * scale)
        masks.append(np.asarray(mask.reduce(scale)))
    return np.stack(masks)


@lru_cache(maxsize=64)
def _badge(size: int, stretch: int) -> Array:
    """The opacity of a disc that is drawn out sideways, with and without its rim."""
    radius, rim = 0.68 * size, max(1, size / 16)
    reach = math.ceil(radius + rim)
    down, across = (np.arange(-n, n) + 0.5 for n in (reach, reach + stretch // 2 + 1))
    distances = np.hypot(down[:, None], np.maximum(abs(across) - stretch / 2, 0))
    coverage = np.clip([radius + rim + 0.5 - distances, radius + 0.5 - distances], 0, 1)
    return np.asarray(255 * coverage, np.uint8)


@kernel
def _find_deepest(patches: Array, depths: Array, deepest: Array) -> None:
    """Give each patch the depth, row and column of its cell that is furthest from any other patch.

    Distances are carried down and to the right, and then back. The frame is not visited.
    """
    height, width = patches.shape
    for y in range(1, height - 1):
        _carry_from_row(patches[y - 1], depths[y - 1], patches[y], depths[y])
        _carry_along_row(patches[y], depths[y], 1, 1)
    for y in range(height - 2, 0, -1):
        _carry_from_row(patches[y + 1], depths[y + 1], patches[y], depths[y])
        _carry_along_row(patches[y], depths[y], width - 2, -1)
        for x in range(width - 2, 0, -1):
            cell = np.uint64(y), np.uint64(x)
            patch, depth = np.uint64(patches[cell]), depths[cell]
            if depth > deepest[patch, 0]:
                deepest[patch, 0], deepest[patch, 1], deepest[patch, 2] = depth, y, x


@inline
def _carry_from_row(near_patches: Array, near_depths: Array, patches: Array, depths: Array) -> None:
    for n in range(len(patches) - 2):  # Unsigned indices let this run on vectors.
        x = np.uint64(n + 1)
        depth = depths[x]
        for across in range(3):
            near = np.uint64(n + across)
            before = near_depths[near] * (near_patches[near] == patches[x])
            depth = min(depth, np.int32(before + (_STRAIGHT if across == 1 else _DIAGONAL)))
        depths[x] = depth


@inline
def _carry_along_row(patches: Array, depths: Array, first: int, way: int) -> None:
    patch = depth = 0
    for n in range(len(patches) - 2):
        x = np.uint64(first + way * n)
        depth = min(depths[x], _STRAIGHT + depth * (patches[x] == patch))
        patch, depths[x] = patches[x], depth


@kernel
def _stamp(image: Array, masks: Array, which: Array, corners: Array, inks: Array) -> None:
    for n in range(len(which)):
        top, left = corners[n, 0], corners[n, 1]
        for y in range(max(top, 0), min(top + masks.shape[1], image.shape[0])):
            for x in range(max(left, 0), min(left + masks.shape[2], image.shape[1])):
                opacity = masks[which[n], y - top, x - left]
                if opacity:
                    for channel in range(3):
                        mixed = image[y, x, channel] * (255 - opacity) + inks[n, channel] * opacity
                        image[y, x, channel] = mixed // 255
