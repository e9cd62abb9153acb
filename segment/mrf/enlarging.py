"""Beliefs on a coarse grid, interpolated to a finer one."""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array
from segment.image.grid import Grid
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import WIDTH, load, multiply_add, store
from segment.mrf.lattice import Lattice


class _Blend(NamedTuple):
    """For each fine pixel along an axis, the coarse one before it, and the share of the next."""

    before: Array
    shares: Array


def enlarged(layers: Array, coarse: Grid, fine: Grid, field: Lattice) -> Array:
    """(n, *coarse.shape) as (n, length) on the `field` of `fine`, which `coarse` has to cover."""
    firsts = (int(a - b) for a, b in zip(fine.origin[:-2], coarse.origin, strict=False))
    planes = [slice(at, at + length) for at, length in zip(firsts, fine.shape, strict=False)]
    (rows, down), (columns, across) = (_blend(coarse, fine, axis) for axis in (-2, -1))
    part = np.ascontiguousarray(layers[:, *planes, rows, columns])
    part = part.reshape(len(layers), -1, *part.shape[-2:])
    widened = np.zeros((part.shape[2], fine.shape[-1] + WIDTH), np.float32)
    result = field.zeros(len(layers))
    _interpolate(part, down, across, field.row_starts, field.weights, widened, result)
    return result


def _blend(coarse: Grid, fine: Grid, axis: int) -> tuple[slice, _Blend]:
    """The stretch of coarse pixels that is needed, and how to blend those."""
    factor = round(coarse.spacing[axis] / fine.spacing[axis])
    middles = (fine.origin[axis] + np.arange(fine.shape[axis]) + 0.5) / factor
    places = (middles - 0.5 - coarse.origin[axis]).clip(0, coarse.shape[axis] - 1)
    before = places.astype(np.int64)
    blend = _Blend(before - before[0], (places - before).astype(np.float32))
    return slice(before[0], before[-1] + 2), blend


@kernel
def _interpolate(
    layers: Array,
    down: _Blend,
    across: _Blend,
    row_starts: Array,
    weights: Array,
    widened: Array,
    result: Array,
) -> None:
    for layer in range(len(layers)):
        for plane in range(layers.shape[1]):
            _widen(layers[layer, plane], across, widened)
            for y in range(len(down.before)):
                upper, start = down.before[y], row_starts[plane, y]
                lower = min(upper + 1, len(widened) - 1)
                # What spills past a row's end is in a gap, or in a row that is yet to be written.
                for x in range(0, len(across.before), WIDTH):
                    above, below = load(widened, (upper, x)), load(widened, (lower, x))
                    between = multiply_add(below - above, down.shares[y], above)
                    store(result, (layer, start + x), between * load(weights, start + x))


@inline
def _widen(plane: Array, across: _Blend, widened: Array) -> None:
    for y in range(len(plane)):
        for x in range(len(across.before)):
            before = across.before[x]
            left = plane[y, np.uint64(before)]
            right = plane[y, np.uint64(min(before + 1, plane.shape[1] - 1))]
            widened[y, x] = left + (right - left) * across.shares[x]
