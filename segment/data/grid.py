"""The geometry of an image: its axes, the size of its pixels, and where it lies in a larger one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from segment.arrays import Array


@dataclass(frozen=True)
class Grid:
    """Tuples here are in array order. Coordinates, wherever they are listed, run x, y, z."""

    shape: tuple[int, ...]
    axes: str  # "yx" or "zyx"
    spacing: tuple[float, ...]
    origin: tuple[float, ...]  # The index, in the whole image, of this grid's first pixel
    longest_side: float  # Of the whole image, in the units of `spacing`

    @classmethod
    def of(cls, shape: Sequence[int]) -> Self:
        """The grid of a whole image."""
        n_axes = len(shape)
        return cls(tuple(shape), "zyx"[-n_axes:], (1.0,) * n_axes, (0,) * n_axes, max(shape))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def coordinates(self) -> str:
        return "xyz" if "z" in self.axes else "xy"

    @property
    def depth(self) -> int:
        return self.shape[-3] if "z" in self.axes else 1

    @property
    def planes(self) -> tuple[int, int, int]:
        """The shape as kernels see it: a pile of planes, their height and their width."""
        return math.prod(self.shape[:-2]), self.shape[-2], self.shape[-1]

    def offsets(self, coordinates: str) -> list[float]:
        """What to add to each coordinate of a pixel to get that in the whole image."""
        return [float(self.origin[self.axes.index(letter)]) for letter in coordinates]

    def pixels_per_side(self, coordinates: str) -> list[float]:
        """How many pixels along each coordinate span the longest side."""
        return [self.longest_side / self.spacing[self.axes.index(letter)] for letter in coordinates]

    def locate(self, indices: Array, coordinates: str) -> Array:
        """(n, coordinates) for pixels that are counted in array order."""
        along = np.stack(np.unravel_index(indices, self.shape), axis=1)
        return along[:, [self.axes.index(letter) for letter in coordinates]]

    def window(self, corner: Sequence[int], shape: Sequence[int]) -> Self:
        """The part of this grid that starts at the index `corner`."""
        origin = tuple(start + shift for start, shift in zip(self.origin, corner, strict=True))
        return replace(self, shape=tuple(shape), origin=origin)

    def every(self, step: int) -> Self:
        """The grid of every `step`-th pixel of every `step`-th row, in each plane."""
        return replace(
            self,
            shape=(*self.shape[:-2], *(-(-length // step) for length in self.shape[-2:])),
            spacing=(*self.spacing[:-2], *(length * step for length in self.spacing[-2:])),
            origin=(*self.origin[:-2], *(start / step for start in self.origin[-2:])),
        )

    def step_for(self, longest_side: int | None) -> int:
        """The smallest step for `every` at which a plane fits within `longest_side` pixels."""
        return -(-max(self.shape[-2:]) // longest_side) if longest_side else 1

    def __str__(self) -> str:
        return "×".join(f"{length:,}" for length in reversed(self.shape))
