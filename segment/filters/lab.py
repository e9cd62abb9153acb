"""sRGB to CIELAB (D65), with the constants that scikit-image uses."""

import numpy as np

from segment.arrays import Array, Floats, aligned
from segment.cluster.packing import pack, unpack
from segment.image.ranges import ValueRange
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import Lanes, as_lanes, load, maximum, minimum, square_root, store, where
from segment.jit.parts import claim, run_parts

LAB_SPAN = 100.0
_BLOCKS_PER_PART = 512


def lab_blocks(values: Array, levels: ValueRange, threads: int) -> Array:
    """Blocks of RGB or grey, whose `levels` run from black to white, as float32 Lab."""
    lab = aligned((len(values), 3, values.shape[2]), np.float32)
    n_parts = -(-len(values) // _BLOCKS_PER_PART)
    run_parts(_convert, n_parts, threads, values, levels.low, levels.span, lab)
    return lab


def to_lab(colors: Array, levels: ValueRange, threads: int = 1) -> Array:
    """RGB or grey of any shape, with channels last, as float32 Lab."""
    rows = colors.reshape(-1, colors.shape[-1])
    lab = lab_blocks(pack(rows, range(rows.shape[1]), threads), levels, threads)
    return np.moveaxis(unpack(lab, len(rows)).reshape(3, *colors.shape[:-1]), 0, -1)


def to_rgb(lab: Floats, levels: ValueRange) -> Floats:
    """Rows of Lab as the nearest rows of RGB."""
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


# Neither power has a vector instruction. Square roots give a near one, and Halley's method, which
# triples the correct digits at each step, does the rest.


@inline
def _linear(raw: Lanes, low: float, span: float) -> Lanes:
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
    quarter = square_root(square_root(as_lanes(maximum(light, 0.008), np.float32)))
    root = as_lanes(quarter * (0.6 + 0.42 * quarter), np.float64)  # Towards the cube root
    for _ in range(2):
        cube = root * root * root
        root = root * (cube + 2 * light) / (2 * cube + light)
    return where(light > 0.008856, root, 7.787 * light + 16 / 116)
