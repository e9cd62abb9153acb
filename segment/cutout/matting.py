"""Alpha matting of a cut's edge at the photo's full size.

By the compositing equation, an edge pixel is a mix of the local foreground and background colours,
and its projection on the line between them is its alpha. That estimate is blended with the smoothed
cut, by their inverse variances.
"""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Mask, frozen
from segment.cutout.cells import CellGrid
from segment.filters.blur import binomial_blur
from segment.filters.resize import sample_bilinear
from segment.jit.compiler import inline, kernel
from segment.jit.parts import claim, run_parts

_TILE = 4  # Cells along each side of a square that shares its estimate of the two colours
_NOISE = 2.0  # In levels
_PRIOR_VARIANCE = 0.1  # The variance of the opacity on the cut itself, before colours are seen
_MISFIT = 2.0  # How much less a colour is trusted for lying off the line
_SETTLED = 0.01  # The wide ramp is within this of 0 or 1 away from the edge.
_FOREGROUND, _BACKGROUND, _FOREGROUND_SIGMA, _BACKGROUND_SIGMA = 0, 3, 6, 7  # Columns of a tile
_PAIRS = tuple(combinations_with_replacement(range(3), 2))


class _MatteInputs(NamedTuple):
    ramps: Array  # (h, w, 2): the cut, blurred a little and a lot
    tiles: Array  # (h / _TILE, w / _TILE, 8)
    left: int
    top: int
    step: int
    sharpness: float  # Of the first ramp, where it alone decides


def matte_cutout(photo: Array, grid: CellGrid, is_kept: Mask, threads: int) -> Array:
    """Return the (H, W, 4) RGBA cut-out, which is 0 in every channel where nothing is kept."""
    narrow = binomial_blur(is_kept[None].astype(np.float32), 1, 1)
    wide = binomial_blur(narrow, 2, 4)
    tiles = _local_colors(grid.cells, is_kept, wide[0], grid.included)
    sharpness = 2.0 if grid.step == 1 else 3.0
    edge = _MatteInputs(np.dstack([*narrow, *wide]), tiles, *grid.crop[:2], grid.step, sharpness)
    rgba = np.zeros((*photo.shape[:2], 4), np.uint8)
    scratch = [np.empty(tiles.shape[-1], np.float32) for _ in range(threads)]
    run_parts(_matte, len(is_kept), threads, frozen(photo), edge, rgba, private=scratch)
    return rgba


def _local_colors(cells: Array, is_kept: Mask, wide: Array, included: Mask | None) -> Array:
    """Return (tiles down, tiles across, 8): each side's mean colour and its deviation in alpha."""
    shape = [-(-length // _TILE) for length in is_kept.shape]
    sums = np.zeros((2, 4 + len(_PAIRS), *shape), np.float32)
    seen = np.ones_like(is_kept) if included is None else included
    _sum_moments(frozen(cells), frozen(is_kept), frozen(seen), wide, sums)
    sums = binomial_blur(sums.reshape(-1, *shape), 1, 1).reshape(sums.shape)
    moments = sums[:, 1:] / (sums[:, :1] + 1e-12)
    means, line = moments[:, :3], moments[0, :3] - moments[1, :3]
    scatter = sum(
        (1 + (a != b)) * line[a] * line[b] * (moments[:, 3 + pair] - means[:, a] * means[:, b])
        for pair, (a, b) in enumerate(_PAIRS)
    )
    square = (line * line).sum(axis=0) + 1e-3
    sigmas = np.sqrt((np.maximum(scatter, 0) / square + _NOISE**2) / square).clip(0, 2)
    return np.dstack([*means[0], *means[1], *sigmas]).astype(np.float32, copy=False)


@kernel
def _sum_moments(cells: Array, is_kept: Mask, seen: Mask, wide: Array, sums: Array) -> None:
    """Add the cells' colour moments to the `sums` of their side and tile.

    Cells near the edge are mixed, so they weigh little; but in thin parts they are all there is.
    """
    for y in range(cells.shape[0]):
        for x in range(cells.shape[1]):
            side, row, column = 0 if is_kept[y, x] else 1, y // _TILE, x // _TILE
            depth = wide[y, x] if is_kept[y, x] else 1 - wide[y, x]
            weight = (depth**16 + 1e-4) * seen[y, x]
            if depth > 1 - _SETTLED:  # Deep inside, a quarter of the cells are enough.
                if (x | y) & 1:
                    continue
                weight *= 4
            sums[side, 0, row, column] += weight
            place = 4
            for a in range(3):
                sums[side, 1 + a, row, column] += weight * cells[y, x, a]
                for b in range(a, 3):
                    sums[side, place, row, column] += weight * cells[y, x, a] * cells[y, x, b]
                    place += 1


@kernel
def _matte(queue: Array, photo: Array, edge: _MatteInputs, rgba: Array, local: Array) -> None:
    for row in claim(queue):
        top = edge.top + row * edge.step
        for column in range(edge.ramps.shape[1]):
            left, wide = edge.left + column * edge.step, edge.ramps[row, column, 1]
            if wide < _SETTLED:
                continue
            for y in range(top, min(top + edge.step, photo.shape[0])):
                for x in range(left, min(left + edge.step, photo.shape[1])):
                    rgba[y, x, 3] = 255
                    for channel in range(3):
                        rgba[y, x, channel] = photo[y, x, channel]
                    if wide < 1 - _SETTLED:
                        _unmix(edge, y, x, local, rgba)


@inline
def _unmix(edge: _MatteInputs, y: int, x: int, local: Array, rgba: Array) -> None:
    """Set one pixel's alpha, and take the background's colour out of it."""
    down, across = (y - edge.top + 0.5) / edge.step, (x - edge.left + 0.5) / edge.step
    sample_bilinear(edge.ramps, down, across, local)
    by_cut, wide = _clipped(0.5 + (local[0] - 0.5) * edge.sharpness, 1), local[1]
    sample_bilinear(edge.tiles, down / _TILE, across / _TILE, local)
    along, square, distance = 0.0, 1e-3, 0.0
    for channel in range(3):
        line = local[_FOREGROUND + channel] - local[_BACKGROUND + channel]
        offset = rgba[y, x, channel] - local[_BACKGROUND + channel]
        along += line * offset
        square += line * line
        distance += offset * offset
    share = _clipped(along / square, 1)
    misfit = max(distance - along * along / square, 0.0) / square  # A third colour is no mix.

    # What lies within a side's own scatter belongs to it wholly.
    high, low = local[_FOREGROUND_SIGMA], local[_BACKGROUND_SIGMA]
    clear, opaque = min(2 * low, 0.35), 1 - min(1.5 * high, 0.3)
    by_color = _clipped((share - clear) / (opaque - clear), 1)
    prior_variance = _PRIOR_VARIANCE * (4 * wide * (1 - wide)) ** 3
    trust = prior_variance / (prior_variance + high * high + low * low + _MISFIT * misfit)
    alpha = _clipped(1.04 * (by_cut + trust * (by_color - by_cut)) - 0.02, 1)
    rgba[y, x, 3] = level = int(255 * alpha + 0.5)
    for channel in range(3 if level < 255 else 0):
        own, behind = local[_FOREGROUND + channel], local[_BACKGROUND + channel]
        detail = rgba[y, x, channel] - (behind + max(share, alpha) * (own - behind))
        rgba[y, x, channel] = _clipped(own + alpha * detail + 0.5, 255) if level else 0


@inline
def _clipped(value: float, most: float) -> float:
    return min(max(value, 0.0), most)
