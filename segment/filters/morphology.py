"""Grey-scale erosion, dilation, opening and closing by a square (Serra, 1982).

Arrays are (..., h, w), results are float32, and a square of radius r has 2r + 1 pixels a side. NaN
stays NaN, and like the outside of the image it has no effect on other pixels. The cost grows only
with the logarithm of the radius, as each pass doubles the length of the window.
"""

import numpy as np

from segment.arrays import Array, Mask
from segment.filters.blur import box_counts, overlaps
from segment.filters.lines import Lines, filter_axis, read_line, write_line
from segment.jit.compiler import kernel
from segment.jit.lanes import WIDTH, load, maximum, store
from segment.jit.parts import claim

_MAXIMUM, _MINIMUM = 1.0, -1.0  # The sign by which each becomes a maximum
_LEAST_FILLED = 0.15  # The share of an overhanging window that has to lie on the image


def dilation(planes: Array, radius: int, threads: int = 1) -> Array:
    """Return the maximum of the square around each pixel."""
    return _in_turn(planes, radius, [_MAXIMUM], threads)


def erosion(planes: Array, radius: int, threads: int = 1) -> Array:
    """Return the minimum of the square around each pixel."""
    return _in_turn(planes, radius, [_MINIMUM], threads)


def opening(planes: Array, radius: int, threads: int = 1) -> Array:
    """Return the planes without the bright details that are narrower than the square."""
    return _in_turn(planes, radius, [_MINIMUM, _MAXIMUM], threads)


def closing(planes: Array, radius: int, threads: int = 1) -> Array:
    """Return the planes without the dark details that are narrower than the square."""
    return _in_turn(planes, radius, [_MAXIMUM, _MINIMUM], threads)


class OverhangingSquare:
    """A square footprint that may hang over the edge of the image, or of its mask.

    A plain opening or closing levels off a slope near an edge. This one follows it all the way,
    which suits an estimate of uneven lighting. A position of the square counts if its middle or
    enough of its area is on the image. Otherwise any object at an edge would pass for background.

    With `follows_margins`, a position counts too if it holds a whole band along the frame.
    It serves all planes that are NaN in the same places as those that it was made for.
    """

    def __init__(
        self, planes: Array, radius: int, threads: int = 1, follows_margins: bool = False
    ) -> None:
        self.radius, self._threads = radius, threads
        self._is_missing: Mask = np.isnan(planes)
        counts = box_counts(self._is_missing, radius, radius, threads)
        is_sparse = counts < int(_LEAST_FILLED * (2 * radius + 1) ** 2)
        *others, height, width = planes.shape
        if follows_margins:
            down, across = (overlaps(length, radius, radius) for length in (height, width))
            is_band = (down == down.max())[:, None] | (across == across.max())
            if self._is_missing.any():
                is_band = is_band & (counts == np.outer(down, across))
            is_sparse &= ~is_band
        self._is_unfit: Mask = np.empty((*others, *counts.shape[-2:]), bool)
        self._is_unfit[...] = is_sparse
        self._is_unfit[..., radius : radius + height, radius : radius + width] &= self._is_missing

    def opening(self, planes: Array) -> Array:
        """Return the planes without the bright details that are narrower than the square."""
        return self._there_and_back(planes, _MINIMUM)

    def closing(self, planes: Array) -> Array:
        """Return the planes without the dark details that are narrower than the square."""
        return self._there_and_back(planes, _MAXIMUM)

    def _there_and_back(self, planes: Array, sign: float) -> Array:
        wider = _extremes(planes, self.radius, sign, self.radius, False, self._threads)
        wider[self._is_unfit] = np.nan
        result = _extremes(wider, self.radius, -sign, -self.radius, True, self._threads)
        result[self._is_missing] = np.nan
        return result


def _in_turn(planes: Array, radius: int, signs: list[float], threads: int) -> Array:
    """Return the planes after a maximum or a minimum filter for each of the `signs`."""
    is_missing = np.isnan(planes)
    radius = min(radius, max(planes.shape[-2:]))
    for turn, sign in enumerate(signs):
        planes = _extremes(planes, radius, sign, 0, turn > 0, threads)
        planes[is_missing] = np.nan
    return planes


def _extremes(
    planes: Array, radius: int, sign: float, margin: int, overwrite: bool, threads: int
) -> Array:
    """Return the maximum or minimum of each square, with `margin` more pixels on every side."""
    for axis, may_overwrite in (-1, overwrite), (-2, True):
        arguments = planes, axis, radius, 2 * radius + 1, sign
        planes = filter_axis(
            _extreme_lines, *arguments, margin=margin, overwrite=may_overwrite, threads=threads
        )
    return planes


@kernel
def _extreme_lines(queue: Array, lines: Lines, size: int, sign: float, buffer: Array) -> None:
    for number in claim(queue):
        read_line(lines, number, sign, -np.inf, buffer)
        covered = 1
        while covered < size:
            step = min(covered, size - covered)  # The last two halves may overlap.
            covered += step
            for at in range(0, lines.n_filled - (covered - 1) * lines.spacing, WIDTH):
                ahead = load(buffer, at + step * lines.spacing)
                store(buffer, at, maximum(load(buffer, at), ahead))
        write_line(lines, number, sign, buffer)
