"""The ground of planes of cells: what is left when all that is narrower than a window is gone.

The last two axes of an array are a plane, and cells that are NaN have no say.
"""

import numpy as np

from segment.arrays import Array, Mask

_LEAST_FILLED = 0.2


class Windows:
    """The square windows over some cells.

    A window may hang over the edge of the image or of a mask, so that light which fades towards an
    edge is followed all the way. A fifth of it must be filled, or else its middle: otherwise any
    thing at an edge could hold a window, and would pass for ground.
    """

    def __init__(self, cells: Array, radius: int) -> None:
        self._radius = radius
        self._is_empty: Mask = np.isnan(cells)
        is_filled = padded(~self._is_empty, 2 * radius, False)
        counts = slid(np.add, is_filled.astype(np.uint16), radius)
        is_centered = is_filled[..., radius:-radius, radius:-radius]
        self._is_unfit: Mask = (counts < int(_LEAST_FILLED * (2 * radius + 1) ** 2)) & ~is_centered

    def without(self, cells: Array, darker: bool) -> Array:
        """The closing, which removes darker things, or the opening, which removes brighter ones."""
        first, second = (np.fmax, np.fmin) if darker else (np.fmin, np.fmax)
        extremes = slid(first, padded(cells, 2 * self._radius, np.nan), self._radius)
        np.copyto(extremes, np.nan, where=self._is_unfit)
        ground = slid(second, extremes, self._radius)
        np.copyto(ground, np.nan, where=self._is_empty)
        return ground


def blurred(cells: Array, radius: int, margin: int = 0) -> Array:
    """The mean of the filled cells within `radius`, or 0, with `margin` more cells all around."""
    is_filled = ~np.isnan(cells)
    sums = slid(np.add, padded(np.where(is_filled, cells, 0), radius + margin, 0), radius)
    counts = slid(np.add, padded(is_filled, radius + margin, 0).astype(np.uint16), radius)
    means: Array = sums / np.maximum(counts, 1)
    return means


def padded(cells: Array, margin: int, fill: float) -> Array:
    *pile, height, width = cells.shape
    result = np.full((*pile, height + 2 * margin, width + 2 * margin), fill, cells.dtype)
    result[..., margin:-margin, margin:-margin] = cells
    return result


def slid(join: np.ufunc, cells: Array, radius: int) -> Array:
    """Join the cells of each square that lies inside the plane.

    Unlike a running sum, this rounds in the same way wherever the plane starts.
    """
    width = 2 * radius + 1
    return _slid_down(join, _slid_down(join, cells, width).swapaxes(-1, -2), width).swapaxes(-1, -2)


def _slid_down(join: np.ufunc, cells: Array, width: int) -> Array:
    """Runs of rows double in length, and those that the bits of the odd `width` name are joined."""
    count = cells.shape[-2] - width + 1
    total, runs, length = cells[..., :count, :], cells, 1
    while 2 * length <= width:
        runs = join(runs[..., :-length, :], runs[..., length:, :])
        length *= 2
        if width & length:
            done = width & (length - 1)
            total = join(total, runs[..., done : done + count, :])
    return total
