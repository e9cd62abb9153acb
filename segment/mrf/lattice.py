"""The lattice of a Markov random field: pixels in a flat, padded array, and filters on it.

A site is an index into that array, and a layer is one float32 value for each site. The padding
holds zeros, so kernels reach any neighbour by a fixed offset and need no test for an edge.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from segment.arrays import Array, Mask, aligned
from segment.image.grid import Grid
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import WIDTH, Lanes, load, multiply_add, store

_PADDING = 4  # Pixels after each row, and rows after each plane: the longest step of any blur


class Strides(NamedTuple):
    """The distances between neighbouring sites."""

    row: int
    plane: int  # 0 if planes are not neighbours
    margin: int  # The padding at either end of a layer


class Lattice:
    """Volumes of one shape, laid end to end with padding between their rows and planes.

    Attributes
    ----------
    shape : (volumes, depth, height, width)
    is_deep : bool
        Whether the planes of a volume are neighbours.
    length : int
        The number of sites, which is a multiple of the vector width.
    mask : (length,) float32
        1 at included pixels, and 0 at excluded ones and in the padding.
    """

    def __init__(self, included: Mask, is_deep: bool) -> None:
        self.shape = n_volumes, depth, height, width = included.shape
        self.is_deep = is_deep
        self._padded = n_volumes, depth + is_deep, height + _PADDING, width + _PADDING
        row = width + _PADDING
        plane = (height + _PADDING) * row if is_deep else 0
        self.strides = Strides(row, plane, _whole_vectors(plane + _PADDING * (row + 1)) + WIDTH)
        self.length = _whole_vectors(math.prod(self._padded)) + 2 * self.strides.margin
        self.mask = self.pack(included[None])[0]

    @classmethod
    def on(cls, grid: Grid, included: Mask | None, is_deep: bool = False) -> Self:
        """Return the lattice of an image. Unless `is_deep`, each plane is a volume of its own."""
        included = np.ones(grid.shape, bool) if included is None else included
        return cls(included.reshape(-1, grid.depth if is_deep else 1, *grid.shape[-2:]), is_deep)

    def zeros(self, n_layers: int) -> Array:
        layers = aligned((n_layers, self.length), np.float32)
        layers.fill(0)
        return layers

    def pack(self, images: Array) -> Array:
        """Return n images, in any shape that has the lattice's pixels, as (n, length) layers."""
        layers = self.zeros(len(images))
        self.unpack(layers)[...] = images.reshape(len(images), *self.shape)
        return layers

    def unpack(self, layers: Array) -> Array:
        """Return a (..., *shape) view of (..., length) layers, without the padding."""
        inner = layers[..., self.strides.margin :][..., : math.prod(self._padded)]
        _, depth, height, width = self.shape
        return inner.reshape(*layers.shape[:-1], *self._padded)[..., :depth, :height, :width]

    def indices(self, sites: Array) -> tuple[Array, ...]:
        """Return the (n,) indices of some sites along each axis of `shape`."""
        return np.unravel_index(sites - self.strides.margin, self._padded)

    def offsets(self, distance: int) -> tuple[int, int]:
        """Return what to add to a site to go this many pixels to the right, and down."""
        assert distance <= _PADDING
        return distance, distance * self.strides.row

    def blur(self, layers: Array, steps: Sequence[int], across_planes: bool = True) -> Array:
        """Return (n, length) layers after a 1-2-1 filter with its taps each of `steps` apart.

        The result is 0 outside the mask. For a mean of the included pixels alone, divide it by
        the blurred mask.
        """
        scratch, blurred = self.zeros(1), self.zeros(len(layers))
        strides = self.strides if across_planes else self.strides._replace(plane=0)
        for step in steps:
            _blur(layers, self.mask, strides, step, scratch, blurred)
            layers = blurred
        return blurred

    def upsample(self, images: Array, coarse: Grid, fine: Grid) -> Array:
        """Return (n, *coarse.shape) images as (n, length) layers, by bilinear interpolation.

        This lattice is that of `fine`, which `coarse` has to cover. Either grid may be a tile of
        a larger one. The result is 0 outside the mask.
        """
        firsts = (int(a - b) for a, b in zip(fine.origin[:-2], coarse.origin, strict=False))
        planes = [slice(at, at + length) for at, length in zip(firsts, fine.shape, strict=False)]
        (rows, down), (columns, across) = (_linear_taps(coarse, fine, axis) for axis in (-2, -1))
        part = np.ascontiguousarray(images[:, *planes, rows, columns])
        part = part.reshape(len(images), -1, *part.shape[-2:])
        scratch = np.zeros((part.shape[2], fine.shape[-1] + WIDTH), np.float32)
        layers = self.zeros(len(images))
        _upsample(part, down, across, self._row_starts(), self.mask, scratch, layers)
        return layers

    def _row_starts(self) -> Array:
        """Return the (planes, height) first sites of the rows."""
        n_volumes, depth, height, _ = self.shape
        starts = self.strides.margin + self.strides.row * np.arange(math.prod(self._padded[:3]))
        starts = starts.reshape(self._padded[:3])[:, :depth, :height]
        return np.ascontiguousarray(starts).reshape(n_volumes * depth, height)


def _whole_vectors(count: int) -> int:
    return -(-count // WIDTH) * WIDTH


@kernel
def _blur(
    layers: Array, mask: Array, strides: Strides, step: int, scratch: Array, blurred: Array
) -> None:
    edge = (step * (strides.row + 1) + WIDTH - 1) // WIDTH * WIDTH
    for layer in range(len(layers)):
        for at in range(edge, len(mask) - edge, WIDTH):
            store(scratch, (0, at), blur_in_plane(layers, layer, at, step, step * strides.row))
        for at in range(strides.margin, len(mask) - strides.margin, WIDTH):
            across = blur_across_planes(scratch, 0, at, strides)
            store(blurred, (layer, at), across * load(mask, at))


@inline
def blur_in_plane(layers: Array, layer: int, at: int, right: int, down: int) -> Lanes:
    """Return one vector of a layer under a 3×3 binomial filter, whose taps have these offsets."""
    above = _one_two_one(layers, layer, at - down, right)
    below = _one_two_one(layers, layer, at + down, right)
    return multiply_add(_one_two_one(layers, layer, at, right), 2, above + below) * (1 / 16)


@inline
def blur_across_planes(layers: Array, layer: int, at: int, strides: Strides) -> Lanes:
    """Return one vector of a layer under a 1-2-1 filter along z, if planes are neighbours."""
    if strides.plane:
        return _one_two_one(layers, layer, at, strides.plane) * (1 / 4)
    return load(layers, (layer, at))


@inline
def _one_two_one(layers: Array, layer: int, at: int, offset: int) -> Lanes:
    ends = load(layers, (layer, at - offset)) + load(layers, (layer, at + offset))
    return multiply_add(load(layers, (layer, at)), 2, ends)


class _LinearTaps(NamedTuple):
    """The two coarse pixels between which each fine pixel of an axis lies."""

    before: Array  # The index of the first
    fractions: Array  # The weight of the second


def _linear_taps(coarse: Grid, fine: Grid, axis: int) -> tuple[slice, _LinearTaps]:
    """Return the slice of coarse pixels that `fine` needs along an axis, and the taps within it."""
    factor = round(coarse.spacing[axis] / fine.spacing[axis])
    middles = (fine.origin[axis] + np.arange(fine.shape[axis]) + 0.5) / factor
    places = (middles - 0.5 - coarse.origin[axis]).clip(0, coarse.shape[axis] - 1)
    before = places.astype(np.int64)
    taps = _LinearTaps(before - before[0], (places - before).astype(np.float32))
    return slice(before[0], before[-1] + 2), taps


@kernel
def _upsample(
    images: Array,
    down: _LinearTaps,
    across: _LinearTaps,
    row_starts: Array,
    mask: Array,
    widened: Array,
    layers: Array,
) -> None:
    for layer in range(len(images)):
        for plane in range(images.shape[1]):
            _upsample_rows(images[layer, plane], across, widened)
            for y in range(len(down.before)):
                upper, start = down.before[y], row_starts[plane, y]
                lower = min(upper + 1, len(widened) - 1)
                # A vector that overruns its row lands in padding, or in a row yet to be written.
                for x in range(0, len(across.before), WIDTH):
                    above, below = load(widened, (upper, x)), load(widened, (lower, x))
                    between = multiply_add(below - above, down.fractions[y], above)
                    store(layers, (layer, start + x), between * load(mask, start + x))


@inline
def _upsample_rows(plane: Array, across: _LinearTaps, widened: Array) -> None:
    for y in range(len(plane)):
        for x in range(len(across.before)):
            before = across.before[x]
            left = plane[y, np.uint64(before)]
            right = plane[y, np.uint64(min(before + 1, plane.shape[1] - 1))]
            widened[y, x] = left + (right - left) * across.fractions[x]
