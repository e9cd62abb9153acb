"""The outlines of patches, exactly along the sides of their pixels."""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Mask
from segment.errors import InputError
from segment.jit.compiler import kernel
from segment.measure.components import ConnectedComponents

_SPECK_PIXELS = 8
_MOST_SPECKS = 100_000


def refuse_specks(sizes: Array) -> None:
    """`sizes` are the pixel counts of all the patches that are to be written."""
    if (count := np.count_nonzero(sizes < _SPECK_PIXELS)) > _MOST_SPECKS:
        raise too_speckled(
            f"{count:,} patches have under {_SPECK_PIXELS} pixels, "
            f"and the limit is {_MOST_SPECKS:,}"
        )


def too_speckled(problem: str) -> InputError:
    return InputError(
        f"the result is too speckled: {problem}; "
        "clean it with --smooth 1 or --min-size 50 or more (smooth, min_size), "
        "or use a smaller image"
    )


class Outlines(NamedTuple):
    """Closed rings, listed by label and then by patch, with each patch's holes after its outside.

    A patch lies to the right of its rings as an image is shown. No ring touches itself.
    """

    points: Array  # (n, 2): x and y of corners of pixels. A ring's last point repeats its first.
    ring_starts: Array  # Into `points`, and then their end
    component_starts: Array  # Into the rings, and then their end
    labels: Array  # Of each patch
    planes: Array  # Of each patch, counted in array order


def trace(labels: Array, most_sides: int, every_step: bool = False) -> Outlines:
    """Outline all but label 0, in each plane apart. Points are where a ring turns, or every step.

    Borders that are longer in all than `most_sides` sides of a pixel are refused.
    """
    height, width = labels.shape[-2:]
    # With a frame around each, the planes can lie below one another as one image.
    framed = np.pad(labels.reshape(-1, height, width), [(0, 0), (1, 1), (1, 1)])
    framed = framed.reshape(-1, width + 2)
    n_sides = _border_length(framed, most_sides)
    patches = ConnectedComponents(framed)
    refuse_specks(patches.sizes[patches.labels > 0])
    numbers = np.arange(len(patches.labels), dtype=np.int32) * (patches.labels > 0)

    # A side is in two rings at most, and a ring has four sides or more.
    corners, rings = np.empty(5 * n_sides // 2, np.int64), np.empty((n_sides // 2, 3), np.int64)
    owners, is_traced = patches.paint(numbers).ravel(), np.zeros(framed.size, bool)
    n_rings = _trace(owners, width + 2, every_step, is_traced, corners, rings)

    rings = rings[:n_rings]
    owner, first, length = rings[np.lexsort((rings[:, 0], patches.labels[rings[:, 0]]))].T
    rows, x = np.divmod(corners[ranges(first, length)], width + 2)
    points = np.stack([x - 1, rows % (height + 2) - 1], axis=1, dtype=np.int32)
    ring_starts, outer = starts_of(length), np.flatnonzero(np.diff(owner, prepend=0))
    return Outlines(
        points,
        ring_starts,
        np.append(outer, n_rings),
        patches.labels[owner[outer]],
        rows[ring_starts[outer]] // (height + 2),
    )


def starts_of(lengths: Array) -> Array:
    """Where stretches of these lengths start when they are joined, and then where they end."""
    return np.append(0, np.cumsum(lengths))


def ranges(firsts: Array, lengths: Array) -> Array:
    """`range(first, first + length)` for each pair, joined."""
    starts = starts_of(lengths)
    indices: Array = np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], lengths)
    return indices


def _border_length(framed: Array, most: int) -> int:
    across = np.count_nonzero(framed[:, 1:] != framed[:, :-1])
    length = int(across + np.count_nonzero(framed[1:] != framed[:-1]))
    if length > most:
        raise too_speckled(f"its outlines are {length:,} pixels long, and the limit is {most:,}")
    return length


@kernel
def _trace(
    owners: Array, width: int, every_step: bool, is_traced: Mask, corners: Array, rings: Array
) -> int:
    """Fill `rings` with the patch, first point and length of each, and give their number.

    A corner has the index of the pixel to its lower right. Headings run east, south, west, north.
    """
    steps = (1, width, -1, -width)
    ahead_right = (0, -1, -width - 1, -width)  # The pixel ahead and to the left is the one before.
    n_rings = n_points = 0
    for start in range(width, len(owners)):
        patch = owners[np.uint64(start)]
        if patch == owners[np.uint64(start - width)] or patch == 0 or is_traced[start]:
            continue
        first, corner, heading = n_points, start, 0
        corners[n_points] = start
        n_points += 1
        while True:
            if heading == 0:
                is_traced[corner] = True
            corner += steps[heading]
            # Left goes first, so where a patch meets itself at a corner, each side has its ring.
            turn = 1
            if owners[corner + ahead_right[(heading + 3) & 3]] == patch:
                turn = 3
            elif owners[corner + ahead_right[heading]] == patch:
                turn = 0
            heading = (heading + turn) & 3
            if turn or every_step:
                corners[n_points] = corner
                n_points += 1
            if corner == start:
                break
        rings[n_rings, 0], rings[n_rings, 1], rings[n_rings, 2] = patch, first, n_points - first
        n_rings += 1
    return n_rings
