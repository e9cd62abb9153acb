"""Writing each id on its connected components, as large as there is room for.

A number goes at its component's pole of inaccessibility: the maximum of a two-pass 5-7 chamfer
distance transform (Borgefors, 1986, "Distance transformations in digital images").
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from segment.arrays import Array, frozen
from segment.colors.notation import LUMA
from segment.jit.compiler import inline, kernel
from segment.measure.components import ConnectedComponents

_MIN_SIZE = 9  # Font sizes are in pixels.
_SIZES_PER_DIAGONAL = 48
_SIZE_RATIO = 1.2  # From one size to the next
_DIGIT_WIDTH, _DIGIT_HEIGHT = 0.6, 0.72  # As fractions of the font size
_CLEARANCE = 2  # In pixels, for a number's dark rim and an outline
_MAX_PER_ID = 3
_MAX_WITH_BADGES = 64  # More would hide the photo.
_STRAIGHT, _DIAGONAL = 5, 7  # Chamfer distances to a pixel's neighbours
_FAR = 1 << 30
_OVERSAMPLING = 4
_DARK, _WHITE = np.array([20, 20, 24], np.uint8), np.full(3, 255, np.uint8)


class _Anchors(NamedTuple):
    """The points at which ids may be written."""

    ids: Array
    positions: Array  # (n, 2): row and column
    radii: Array  # Of the largest circle around each that stays in its connected component
    ranks: Array  # Among the anchors of the same id, from 0 for the largest radius


def write_ids(image: Array, coarse: Array, step: int, colors: Array, diagonal: float) -> None:
    """Write the ids into the (H, W, 3) `image`, in sizes that scale with `diagonal`.

    `coarse` has the label of every `step`-th pixel in every `step`-th row. Ids that are few and
    have room to spare go on badges of their `colors`, and the others are white. Among many ids,
    a number is left out unless it fits inside its outline.
    """
    anchors = _anchors(coarse, step)
    n_digits = np.log10(anchors.ids).astype(int) + 1
    largest = max(diagonal / _SIZES_PER_DIAGONAL, _MIN_SIZE + 1)
    # A number may extend a little beyond the inscribed circle.
    fitting = 2.2 * anchors.radii / np.hypot(n_digits * _DIGIT_WIDTH, 1)
    is_first = anchors.ranks == 0
    are_few = np.count_nonzero(is_first) <= _MAX_WITH_BADGES
    wanted = np.clip(fitting * (0.8 if are_few else 0.55), _MIN_SIZE, largest)
    n_smaller = np.ceil(np.log(largest / wanted) / np.log(_SIZE_RATIO))
    sizes = np.maximum(largest / _SIZE_RATIO**n_smaller, _MIN_SIZE).round().astype(int)
    has_badge = are_few & (fitting >= 1.2 * sizes)
    is_shown = fitting >= np.where(is_first, _MIN_SIZE, 2 * largest)
    # Objects are outlined to be checked, so their numbers give way.
    reach = np.hypot(n_digits * _DIGIT_WIDTH, _DIGIT_HEIGHT) * sizes / 2
    if not are_few:
        is_shown &= reach + _CLEARANCE <= anchors.radii
    if not coarse.all():
        has_badge &= 2 * reach <= anchors.radii

    styles = np.column_stack([sizes, n_digits, has_badge])
    for size, length, is_badge in set(map(tuple, styles[is_shown].tolist())):
        alike = is_shown & (styles == (size, length, is_badge)).all(axis=1)
        ids, positions = anchors.ids[alike], anchors.positions[alike]
        _write(image, ids, positions, size, length, colors[ids] if is_badge else None)


def write_badges(image: Array, ids: Array, positions: Array, size: int, colors: Array) -> None:
    """Write ids on badges of their `colors`, at (n, 2) rows and columns of the RGB `image`."""
    n_digits = np.log10(ids).astype(int) + 1
    for length in set(n_digits.tolist()):
        alike = n_digits == length
        _write(image, ids[alike], positions[alike], size, length, colors[ids[alike]])


def _anchors(coarse: Array, step: int) -> _Anchors:
    """Return the innermost point of each id's widest connected components, in image pixels."""
    components = ConnectedComponents(coarse)
    padded = np.pad(components.paint(np.arange(len(components.labels), dtype=np.int32) + 1), 1)
    deepest = np.zeros((len(components.labels) + 1, 3), np.int64)
    _find_deepest(padded, np.full_like(padded, _FAR), deepest)
    depths, positions = deepest[1:, 0], (deepest[1:, 1:] - 1) * step
    order = np.lexsort((-depths, components.labels))
    ids = components.labels[order]
    ranks = np.arange(len(ids)) - np.searchsorted(ids, ids)
    is_kept = (ids > 0) & (ranks < _MAX_PER_ID)
    kept = order[is_kept]
    radii = (depths[kept] / _STRAIGHT - 0.5) * step
    return _Anchors(ids[is_kept], positions[kept], radii, ranks[is_kept])


def _write(
    image: Array, ids: Array, positions: Array, size: int, length: int, badges: Array | None
) -> None:
    """Write ids of `length` digits in one font size: on badges of (n, 3) colours, or in white."""

    def stamp(masks: Array, which: Array, centers: Array, inks: Array) -> None:
        corners = centers - np.array(masks.shape[1:]) // 2
        inks = np.broadcast_to(inks, (len(which), 3))
        _stamp(image, frozen(masks), frozen(which.astype(np.int64)), frozen(corners), frozen(inks))

    advance = math.ceil(size * _DIGIT_WIDTH)
    digits = (ids[:, None] // 10 ** np.arange(length)[::-1] % 10).ravel()
    shifts = np.outer((2 * np.arange(length) + 1 - length) * advance // 2, (0, 1))
    centers = (positions[:, None] + shifts).reshape(-1, 2)
    if badges is None:
        stamp(_digits(size, max(1.3, size / 8)), digits, centers, _DARK)
        inks = _WHITE
    else:
        shapes = _badge(size, (length - 1) * advance)
        stamp(shapes, np.zeros_like(ids), positions, _DARK)
        stamp(shapes, np.ones_like(ids), positions, badges)
        inks = np.where((badges @ LUMA > 135)[:, None], _DARK, _WHITE).repeat(length, axis=0)
    stamp(_digits(size, size / 40), digits, centers, inks)


@lru_cache(maxsize=64)
def _digits(size: int, stroke: float) -> Array:
    """Return (10, side, side) uint8 opacities of the centred digits, thickened by `stroke`."""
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
    """Return (2, H, W) uint8 opacities of a disc widened by `stretch`, with and without rim."""
    radius, rim = 0.68 * size, max(1, size / 16)
    extent = math.ceil(radius + rim)
    down, across = (np.arange(-n, n) + 0.5 for n in (extent, extent + stretch // 2 + 1))
    distances = np.hypot(down[:, None], np.maximum(abs(across) - stretch / 2, 0))
    coverage = np.clip([radius + rim + 0.5 - distances, radius + 0.5 - distances], 0, 1)
    return np.asarray(255 * coverage, np.uint8)


@kernel
def _find_deepest(components: Array, depths: Array, deepest: Array) -> None:
    """Set `deepest[c]` to the depth, row and column of component c's innermost pixel.

    Depth is the chamfer distance to any other component. `components` has a one-pixel frame, which
    is not visited.
    """
    height, width = components.shape
    for y in range(1, height - 1):
        _propagate_from_row(components[y - 1], depths[y - 1], components[y], depths[y])
        _propagate_along_row(components[y], depths[y], 1, 1)
    for y in range(height - 2, 0, -1):
        _propagate_from_row(components[y + 1], depths[y + 1], components[y], depths[y])
        _propagate_along_row(components[y], depths[y], width - 2, -1)
        for x in range(width - 2, 0, -1):
            cell = np.uint64(y), np.uint64(x)
            component, depth = np.uint64(components[cell]), depths[cell]
            if depth > deepest[component, 0]:
                deepest[component, 0], deepest[component, 1], deepest[component, 2] = depth, y, x


@inline
def _propagate_from_row(
    near_components: Array, near_depths: Array, components: Array, depths: Array
) -> None:
    """Lower a row's depths to those that can be had through the adjacent row."""
    for n in range(len(components) - 2):  # Unsigned indices let this run on vectors.
        x = np.uint64(n + 1)
        depth = depths[x]
        for across in range(3):
            near = np.uint64(n + across)
            before = near_depths[near] * (near_components[near] == components[x])
            depth = min(depth, np.int32(before + (_STRAIGHT if across == 1 else _DIAGONAL)))
        depths[x] = depth


@inline
def _propagate_along_row(components: Array, depths: Array, first: int, direction: int) -> None:
    """Lower a row's depths to those that can be had along it, in one direction."""
    component = depth = 0
    for n in range(len(components) - 2):
        x = np.uint64(first + direction * n)
        depth = min(depths[x], _STRAIGHT + depth * (components[x] == component))
        component, depths[x] = components[x], depth


@kernel
def _stamp(image: Array, masks: Array, which: Array, corners: Array, inks: Array) -> None:
    """Alpha-blend `inks[n]` into the image through `masks[which[n]]`, placed at `corners[n]`."""
    for n in range(len(which)):
        top, left = corners[n, 0], corners[n, 1]
        for y in range(max(top, 0), min(top + masks.shape[1], image.shape[0])):
            for x in range(max(left, 0), min(left + masks.shape[2], image.shape[1])):
                opacity = masks[which[n], y - top, x - left]
                if opacity:
                    for channel in range(3):
                        mixed = image[y, x, channel] * (255 - opacity) + inks[n, channel] * opacity
                        image[y, x, channel] = mixed // 255
