"""Distances between colours in RGB, and the mode of a list of them."""

import numpy as np

from segment.arrays import Array, Mask


def distances_to(colors: Array, inks: Array) -> Array:
    """Return the (k, n) distances from (k, 3) inks to (n, 3) colours."""
    planes = colors.T.astype(np.float32, order="C")
    squares = [np.square(planes - ink[:, None]).sum(axis=0) for ink in inks.astype(np.float32)]
    distances: Array = np.sqrt(squares)
    return distances


def cell_codes(colors: Array, cell: float = 1) -> Array:
    """Return an (n,) integer for the cube of side `cell` that each of (n, 3) colours is in."""
    red, green, blue = (colors.T / np.float32(cell)).astype(np.int64)
    codes: Array = red << 16 | green << 8 | blue
    return codes


def fullest_cell(colors: Array, weights: Array, cell: float) -> Mask:
    """Return which of the (n, 3) colours lie in the cube of side `cell` with the most weight."""
    cells = np.unique(cell_codes(colors, cell), return_inverse=True)[1]
    is_in: Mask = cells == np.bincount(cells, weights).argmax()
    return is_in
