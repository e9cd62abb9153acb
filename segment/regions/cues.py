"""Colour, texture and gradient cues for each cell of a miniature.

Texture is described by textons, the k-means clusters of filter responses (Malik, Belongie, Leung
and Shi, 2001). Colour is quantised with a k-means codebook in the same way.
"""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Mask, frozen
from segment.cluster.rows import fit_codebook, nearest_rows
from segment.filters.blur import binomial_blur
from segment.filters.lab import LAB_SPAN
from segment.jit.compiler import kernel
from segment.regions.miniature import Miniature

_N_COLORS, _N_TEXTONS = 48, 32
_HUE_STEPS = 7  # Along each of two axes
_TRAINING_CELLS = 9000
_KNEE = 20.0  # In Lab


class Cues(NamedTuple):
    """The cues of a miniature of h×w cells."""

    lab: Array  # (planes, h, w)
    codes: Array  # (3, h, w) uint8: the colour codeword, the texton and the hue bin
    # (6, h, w) gradient magnitudes: of lightness, of Lab relative to its local mean, of chroma, of
    # unblurred lightness, `log_gradient`, and of the filter responses
    gradients: Array
    log_gradient: Array  # (h, w): the logarithm of the gradient magnitude of Lab


def find_cues(small: Miniature, threads: int) -> Cues:
    """Return the cues of `small`, with codebooks fitted to its included cells."""
    lab = _compress_highlights(small.lab)
    fine = binomial_blur(lab, 1)
    texture = _filter_responses(lab[:1], fine[:1])
    codes = [
        _quantize(fine, _N_COLORS, small.included, threads),
        _quantize(texture, _N_TEXTONS, small.included, threads),
        _hue_bins(fine),
    ]
    gradient = _gradient_magnitude(fine)
    log_gradient = np.log(gradient + 0.5)
    gradients = [
        _gradient_magnitude(fine[:1]),
        gradient / (binomial_blur(gradient[None], 1, 2, 4, 8)[0] + 1),
        _gradient_magnitude(fine[1:]),
        _gradient_magnitude(lab[:1]),
        log_gradient,
        _gradient_magnitude(binomial_blur(texture, 2, 4)),
    ]
    return Cues(lab, np.stack(codes), np.stack(gradients), log_gradient)


def _compress_highlights(lab: Array) -> Array:
    """Return (planes, h, w) Lab with values far beyond a photo's range compressed.

    Otherwise the edges of a few very bright objects would take up all the codewords.
    """
    if np.ptp(lab[0]) <= 2 * LAB_SPAN:
        return lab
    usual = np.median(lab[:, ::3, ::3], axis=(1, 2), keepdims=True)
    compressed = _KNEE * np.arcsinh((lab - usual) / _KNEE)
    compressed[0] += LAB_SPAN / 2
    return np.asarray(compressed)


def _filter_responses(lightness: Array, fine: Array) -> Array:
    """Return (6, h, w) texture energies: of four oriented derivatives and two spot filters."""
    padded = np.pad(fine[0], 1, "edge")
    x, y = padded[1:-1, 2:] - padded[1:-1, :-2], padded[2:, 1:-1] - padded[:-2, 1:-1]
    spots = 3 * (lightness - fine)[0], 1.5 * (fine - binomial_blur(fine, 1, 2))[0]
    responses = np.stack([x, y, 0.7 * (x + y), 0.7 * (x - y), *spots])
    texture = binomial_blur(np.abs(responses, out=responses), 1)
    return np.asarray(np.sqrt(texture, out=texture))


def _hue_bins(lab: Array) -> Array:
    """Return each cell's (h, w) bin in a grid over chroma / lightness, which ignores shading."""
    codes, brightness = np.zeros(lab.shape[1:], np.uint8), np.maximum(lab[0], 0) * 0.01 + 0.3
    for chroma in lab[1:3]:
        hue = chroma / brightness
        some = hue[::3, ::3]
        steps = (hue - some.mean()) / (some.std() / 2 + 2) + _HUE_STEPS / 2
        codes = codes * _HUE_STEPS + steps.clip(0, _HUE_STEPS - 1).astype(np.uint8)
    return codes


def _gradient_magnitude(planes: Array) -> Array:
    """Return the (h, w) gradient magnitude of (n, h, w) `planes`, by central differences."""
    gradient = np.zeros(planes.shape[1:], np.float32)
    _add_squared_gradients(frozen(planes), gradient)
    return np.asarray(np.sqrt(gradient, out=gradient))


@kernel
def _add_squared_gradients(planes: Array, sums: Array) -> None:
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


def _quantize(planes: Array, count: int, included: Mask | None, threads: int) -> Array:
    """Return each cell's (h, w) nearest codeword, in a codebook fitted to (n, h, w) `planes`."""
    rows = planes.reshape(len(planes), -1).T
    seen = rows if included is None else rows[included.ravel()]
    codebook = fit_codebook(seen, count, _TRAINING_CELLS, max_iter=5)
    return nearest_rows(rows, codebook, threads).reshape(planes.shape[1:]).astype(np.uint8)
