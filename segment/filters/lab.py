"""Conversion between sRGB and CIELAB (D65), with the constants that scikit-image uses."""

import numpy as np

from segment.arrays import Array, Floats, aligned
from segment.image.ranges import ValueRange
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import (
    WIDTH,
    Lanes,
    as_lanes,
    load,
    maximum,
    minimum,
    square_root,
    store,
    where,
)
from segment.jit.parts import claim, run_parts

LAB_SPAN = 100.0
_BLOCKS_PER_PART = 512


def lab_blocks(values: Array, levels: ValueRange, threads: int) -> Array:
    """Return the (n, 3, 64) float32 Lab of (n, 3, 64) RGB or (n, 1, 64) grey `values`.

    `levels` is the range of values from black to white.
    """
    lab = aligned((len(values), 3, values.shape[2]), np.float32)
    n_parts = -(-len(values) // _BLOCKS_PER_PART)
    run_parts(_convert, n_parts, threads, values, levels.low, levels.span, lab)
    return lab


def to_lab(colors: Array, levels: ValueRange) -> Array:
    """Return the (..., 3) float32 Lab of (..., 3) RGB or (..., 1) grey `colors`."""
    rows = colors.reshape(-1, colors.shape[-1])
    blocks = np.zeros((-(-len(rows) // WIDTH), WIDTH, rows.shape[1]), rows.dtype)
    blocks.reshape(-1, rows.shape[1])[: len(rows)] = rows
    lab = lab_blocks(blocks.swapaxes(1, 2).copy(), levels, 1)
    planes = lab.swapaxes(0, 1).reshape(3, -1)[:, : len(rows)]
    return np.moveaxis(planes.reshape(3, *colors.shape[:-1]), 0, -1)


def to_rgb(lab: Floats, levels: ValueRange) -> Floats:
    """Return the (n, 3) RGB of (n, 3) `lab`, clipped to the gamut and scaled to `levels`."""
    from skimage.color import lab2rgb

    lab = lab.copy()
    lab[:, 2] = np.minimum(lab[:, 2], (lab[:, 0] + 16) / 116 * 199)  # Keeps Z above 0.
    rgb: Floats = lab2rgb(lab)
    return rgb * levels.span + levels.low


@kernel
def _convert(queue: Array, values: Array, low: float, span: float, lab: Array) -> None:
    last = values.shape[1] - 1
    for part in claim(queue):
        for block in range(part * _BLOCKS_PER_PART, min((part + 1) * _BLOCKS_PER_PART, len(lab))):
            red = _linear(load(values, (block, 0)), low, span)
            green = _linear(load(values, (block, min(1, last))), low, span)
            blue = _linear(load(values, (block, last)), low, span)
            x = _compress((0.412453 * red + 0.357580 * green + 0.180423 * blue) * (1 / 0.95047))
            y = _compress(0.212671 * red + 0.715160 * green + 0.072169 * blue)
            z = _compress((0.019334 * red + 0.119193 * green + 0.950227 * blue) * (1 / 1.08883))
            store(lab, (block, 0), 116 * y - 16)
            store(lab, (block, 1), 500 * (x - y))
            store(lab, (block, 2), 200 * (y - z))


# Powers have no vector instruction. Square roots give a first guess at each root, and two steps of
# Halley's method, each of which triples the correct digits, refine it.


@inline
def _linear(raw: Lanes, low: float, span: float) -> Lanes:
    """Return the linear intensity, from 0 to 1, of gamma-encoded sRGB values."""
    encoded = minimum(maximum((as_lanes(raw, np.float64) - low) * (1 / span), 0), 1)
    base = (encoded + 0.055) * (1 / 1.055)
    square = base * base
    quarter = square_root(square_root(as_lanes(base, np.float32)))
    root = as_lanes(quarter * square_root(quarter), np.float64)  # Towards the fifth root of square
    for _ in range(2):
        fifth = root * root * root * root * root
        root = root * (2 * fifth + 3 * square) / (3 * fifth + 2 * square)
    return where(encoded > 0.04045, square * root, encoded * (1 / 12.92))


@inline
def _compress(light: Lanes) -> Lanes:
    """Return CIELAB's f(t): the cube root, with a linear part near black."""
    quarter = square_root(square_root(as_lanes(maximum(light, 0.008), np.float32)))
    root = as_lanes(quarter * (0.6 + 0.42 * quarter), np.float64)  # Towards the cube root
    for _ in range(2):
        cube = root * root * root
        root = root * (cube + 2 * light) / (2 * cube + light)
    return where(light > 0.008856, root, 7.787 * light + 16 / 116)
