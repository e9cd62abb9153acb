"""What each cell of a miniature says about colour, texture and edges."""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Mask, frozen
from segment.cluster.rows import fit_rows, nearest_rows
from segment.filters.blur import binomial_blur
from segment.filters.lab import LAB_SPAN
from segment.jit.compiler import kernel
from segment.notices import quietly
from segment.options import ClusterOptions
from segment.regions.miniature import Miniature

_N_COLORS, _N_TEXTURES = 48, 32
_HUE_STEPS = 7  # Along each of two axes
_TRAINING_CELLS = 9000
_KNEE = 20.0  # In Lab


class Cues(NamedTuple):
    """Planes of the miniature's size."""

    lab: Array  # (planes, h, w)
    words: Array  # (3, h, w): the nearest of a few typical colours, textures and hues
    # (6, h, w): the slope of lightness, the whole slope over the usual one nearby, the slope of
    # chroma, that of lightness with no blur, the busyness, and the slope of texture
    edges: Array
    busyness: Array  # (h, w): the logarithm of the whole slope


def find_cues(small: Miniature, threads: int) -> Cues:
    lab = _without_glare(small.lab)
    fine = binomial_blur(lab, 1)
    texture = _texture(lab[:1], fine[:1])
    words = [
        _quantized(fine, _N_COLORS, small.included, threads),
        _quantized(texture, _N_TEXTURES, small.included, threads),
        _hues(fine),
    ]
    slope = _slope(fine)
    busyness = np.log(slope + 0.5)
    edges = [
        _slope(fine[:1]),
        slope / (binomial_blur(slope[None], 1, 2, 4, 8)[0] + 1),
        _slope(fine[1:]),
        _slope(lab[:1]),
        busyness,
        _slope(binomial_blur(texture, 2, 4)),
    ]
    return Cues(lab, np.stack(words), np.stack(edges), busyness)


def _without_glare(lab: Array) -> Array:
    """Values far beyond a photo's range are compressed, or their edges would use up the words."""
    if np.ptp(lab[0]) <= 2 * LAB_SPAN:
        return lab
    usual = np.median(lab[:, ::3, ::3], axis=(1, 2), keepdims=True)
    compressed = _KNEE * np.arcsinh((lab - usual) / _KNEE)
    compressed[0] += LAB_SPAN / 2
    return np.asarray(compressed)


def _texture(lightness: Array, fine: Array) -> Array:
    """How strongly lightness changes in four directions, and in spots of two sizes."""
    padded = np.pad(fine[0], 1, "edge")
    x, y = padded[1:-1, 2:] - padded[1:-1, :-2], padded[2:, 1:-1] - padded[:-2, 1:-1]
    spots = 3 * (lightness - fine)[0], 1.5 * (fine - binomial_blur(fine, 1, 2))[0]
    responses = np.stack([x, y, 0.7 * (x + y), 0.7 * (x - y), *spots])
    texture = binomial_blur(np.abs(responses, out=responses), 1)
    return np.asarray(np.sqrt(texture, out=texture))


def _hues(lab: Array) -> Array:
    """Chroma over lightness, which shading leaves alone, on a grid that fits the image."""
    words, brightness = np.zeros(lab.shape[1:], np.uint8), np.maximum(lab[0], 0) * 0.01 + 0.3
    for chroma in lab[1:3]:
        hue = chroma / brightness
        some = hue[::3, ::3]
        steps = (hue - some.mean()) / (some.std() / 2 + 2) + _HUE_STEPS / 2
        words = words * _HUE_STEPS + steps.clip(0, _HUE_STEPS - 1).astype(np.uint8)
    return words


def _slope(planes: Array) -> Array:
    slope = np.zeros(planes.shape[1:], np.float32)
    _add_squared_slopes(frozen(planes), slope)
    return np.asarray(np.sqrt(slope, out=slope))


@kernel
def _add_squared_slopes(planes: Array, sums: Array) -> None:
    n_planes, height, width = planes.shape
    for plane in range(n_planes):
        for y in range(height):
            above, below = np.uint64(max(y - 1, 0)), np.uint64(min(y + 1, height - 1))
            for x in range(width):
                down = planes[plane, below, x] - planes[plane, above, x]
                sums[y, x] += down * down
            for x in range(width - 2):
                across = planes[plane, y, np.uint64(x + 2)] - planes[plane, y, x]
                sums[y, np.uint64(x + 1)] += across * across


def _quantized(planes: Array, count: int, included: Mask | None, threads: int) -> Array:
    rows = planes.reshape(len(planes), -1).T
    seen = rows if included is None else rows[included.ravel()]
    with quietly():  # Fewer words than asked is fine.
        options = ClusterOptions(count, n_init=1, max_iter=5, threads=1)
        fit = fit_rows(seen[:: len(seen) // _TRAINING_CELLS | 1], options)
    return nearest_rows(rows, fit.centers, threads).reshape(planes.shape[1:]).astype(np.uint8)
