"""Contours of connected components along the sides of their pixels, and the borders they share.

Contours are traced by crack following. They are then cut at junctions and corners into borders, so
that a border can be smoothed once for both of its neighbours, which leaves no gap between them.
"""

import math
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Mask, frozen
from segment.errors import InputError
from segment.jit.compiler import inline, kernel
from segment.measure.components import ConnectedComponents

_SPECK_PIXELS = 8
_MOST_SPECKS = 100_000

# A corner is where two straight arms meet. Along a circle, arms that are short enough to pass for
# straight meet at a small angle, so the shorter the arms, the sharper the turn that is asked for.
_ARMS = (6, 12, 24, 48)  # In steps
_MOST_COSINES = (0.1, 0.35, 0.7, 0.88)
_MOST_DEVIATIONS = (0.65, 0.95, 1.25, 1.25)  # Of the middle of a step from an arm, in pixels
_RIGHT_ANGLE_ARM = 3  # Enough where both arms run along the pixels' sides
_SUPPRESSION_RADIUS = 5  # In steps. Only right angles may lie closer to another corner.
_RIGHT_ANGLE = 4.0  # Its sharpness, above that of any other corner, which is 1 − its cosine


def refuse_specks(sizes: Array) -> None:
    """Raise an error if too many of the components to be written, of these `sizes`, are tiny."""
    if (count := np.count_nonzero(sizes < _SPECK_PIXELS)) > _MOST_SPECKS:
        raise too_speckled(
            f"{count:,} patches have under {_SPECK_PIXELS} pixels, "
            f"and the limit is {_MOST_SPECKS:,}"
        )


def too_speckled(problem: str) -> InputError:
    """Return the error for a result with too much detail to write, which says how to clean it."""
    return InputError(
        f"the result is too speckled: {problem}; "
        "clean it with --smooth 1 or --min-size 50 or more (smooth, min_size), "
        "or use a smaller image"
    )


class Outlines(NamedTuple):
    """Closed rings, by label and then by component, with each exterior before its holes.

    A component lies to the right of its rings as an image is shown. No ring touches itself.
    """

    points: Array  # (n, 2): x and y of corners of pixels. A ring's last point repeats its first.
    ring_starts: Array  # Into `points`, and then their end
    component_starts: Array  # Into the rings, and then their end
    labels: Array  # Of each component
    planes: Array  # Of each component, counted in array order
    sizes: Array  # Of each component, in pixels
    numbers: Array  # Of each component in `components`
    components: Array  # (planes, H, W): a number from 1 for each component, and 0 elsewhere


def trace(labels: Array, most_sides: int, every_step: bool = False) -> Outlines:
    """Return the contours of all labels but 0, within each plane of (..., y, x) `labels`.

    A ring has a point wherever it turns, or with `every_step` at each pixel corner that it passes.
    An error is raised if the contours are longer in all than `most_sides` pixel sides.
    """
    height, width = labels.shape[-2:]
    # With a frame around each, the planes can lie below one another as one image.
    framed = np.pad(labels.reshape(-1, height, width), [(0, 0), (1, 1), (1, 1)])
    framed = framed.reshape(-1, width + 2)
    n_sides = _border_length(framed, most_sides)
    components = ConnectedComponents(framed)
    refuse_specks(components.sizes[components.labels > 0])
    numbers = np.arange(len(components.labels), dtype=np.int32) * (components.labels > 0)

    # A side is in two rings at most, and a ring has four sides or more.
    corners, rings = np.empty(5 * n_sides // 2, np.int64), np.empty((n_sides // 2, 3), np.int64)
    owners, is_traced = components.paint(numbers).ravel(), np.zeros(framed.size, bool)
    n_rings = _trace(owners, width + 2, every_step, is_traced, corners, rings)

    rings = rings[:n_rings]
    owner, first, length = rings[np.lexsort((rings[:, 0], components.labels[rings[:, 0]]))].T
    rows, x = np.divmod(corners[ranges(first, length)], width + 2)
    points = np.stack([x - 1, rows % (height + 2) - 1], axis=1, dtype=np.int32)
    ring_starts, outer = starts_of(length), np.flatnonzero(np.diff(owner, prepend=0))
    return Outlines(
        points,
        ring_starts,
        np.append(outer, n_rings),
        components.labels[owner[outer]],
        rows[ring_starts[outer]] // (height + 2),
        components.sizes[owner[outer]],
        owner[outer],
        owners.reshape(-1, height + 2, width + 2)[:, 1:-1, 1:-1],
    )


def starts_of(lengths: Array) -> Array:
    """Return the (n + 1,) offsets of n concatenated pieces of these `lengths`, and their end."""
    return np.append(0, np.cumsum(lengths))


def ranges(firsts: Array, lengths: Array) -> Array:
    """Return the concatenation of `range(first, first + length)` for each first and length."""
    starts = starts_of(lengths)
    indices: Array = np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], lengths)
    return indices


def _border_length(framed: Array, most: int) -> int:
    """Return how many pixel sides lie between different labels, unless that is over `most`."""
    across = np.count_nonzero(framed[:, 1:] != framed[:, :-1])
    length = int(across + np.count_nonzero(framed[1:] != framed[:-1]))
    if length > most:
        raise too_speckled(f"its outlines are {length:,} pixels long, and the limit is {most:,}")
    return length


@kernel
def _trace(
    owners: Array, width: int, every_step: bool, is_traced: Mask, corners: Array, rings: Array
) -> int:
    """Fill `rings` with the component, first point and length of each, and return their number.

    A corner has the index of the pixel to its lower right. Headings run east, south, west, north.
    """
    steps = (1, width, -1, -width)
    ahead_right = (0, -1, -width - 1, -width)  # The pixel ahead and to the left is the one before.
    n_rings = n_points = 0
    for start in range(width, len(owners)):
        component = owners[np.uint64(start)]
        if component == owners[np.uint64(start - width)] or component == 0 or is_traced[start]:
            continue
        first, corner, heading = n_points, start, 0
        corners[n_points] = start
        n_points += 1
        while True:
            if heading == 0:
                is_traced[corner] = True
            corner += steps[heading]
            # Preferring a left turn keeps a ring from touching itself at a corner.
            turn = 1
            if owners[corner + ahead_right[(heading + 3) & 3]] == component:
                turn = 3
            elif owners[corner + ahead_right[heading]] == component:
                turn = 0
            heading = (heading + turn) & 3
            if turn or every_step:
                corners[n_points] = corner
                n_points += 1
            if corner == start:
                break
        rings[n_rings, 0], rings[n_rings, 1], rings[n_rings, 2] = component, first, n_points - first
        n_rings += 1
    return n_rings


class SharedBorders(NamedTuple):
    """Contours as arcs between fixed points, each stored once for the two rings that share it."""

    points: Array  # (n, 2): every step of each border, with both ends
    starts: Array  # Into `points`, and then their end
    is_loop: Mask  # A loop has no fixed point, and so no end that has to stay in place.
    uses: Array  # The borders that make up the rings, in order
    is_reversed: Mask  # Whether each use runs through its border backwards
    ring_starts: Array  # Into the uses, and then their end


def shared_borders(labels: Array, outlines: Outlines) -> SharedBorders:
    """Return the borders of (y, x) `labels`, whose `outlines` were traced with `every_step`.

    The fixed points at which borders end are junctions and corners.
    """
    points, ring_starts = outlines.points, outlines.ring_starts
    places = points[:, 1].astype(np.int64) * (labels.shape[1] + 1) + points[:, 0]
    is_junction = _junctions(labels).ravel()[places]
    is_fixed, sharpness = is_junction.copy(), np.zeros(len(points))
    _mark_corners(frozen(points), places, ring_starts, is_junction, sharpness, is_fixed)

    order = _from_fixed_points(ring_starts, is_fixed)
    points, places, is_fixed = points[order], places[order], is_fixed[order]
    is_first = is_fixed.copy()
    is_first[ring_starts[:-1]], is_first[ring_starts[1:] - 1] = True, False
    firsts = np.flatnonzero(is_first)
    ring_uses = np.searchsorted(firsts, ring_starts)
    lengths = np.diff(firsts, append=len(points)) + 1
    lengths[ring_uses[1:] - 1] -= 1

    # A step has the same key from either side, and a border is known by the least of its keys.
    keys = 2 * np.minimum(places[:-1], places[1:]) + (points[:-1, 0] == points[1:, 0])
    keys[ring_starts[1:-1] - 1] = np.iinfo(np.int64).max
    _, own, uses = np.unique(
        np.minimum.reduceat(keys, firsts), return_index=True, return_inverse=True
    )
    return SharedBorders(
        points[ranges(firsts[own], lengths[own])],
        starts_of(lengths[own]),
        ~is_fixed[firsts[own]],
        uses,
        own[uses] != np.arange(len(uses)),
        ring_uses,
    )


def _junctions(labels: Array) -> Mask:
    """Return the (h + 1, w + 1) mask of where 3 or 4 borders meet, and of the image's corners."""
    framed = np.pad(labels, 1)
    upright, level = framed[:, 1:] != framed[:, :-1], framed[1:] != framed[:-1]
    is_junction: Mask = upright[1:].view(np.uint8) + upright[:-1] + level[:, 1:] + level[:, :-1] > 2
    height, width = labels.shape
    is_junction[::height, ::width] = True
    is_junction[::height] |= upright[[1, -2]]  # Where what is left out meets the image's edge
    is_junction[:, ::width] |= level[:, [1, -2]]
    return is_junction


def _from_fixed_points(ring_starts: Array, is_fixed: Mask) -> Array:
    """Return the order of points in which each ring starts and ends at a fixed one, if any."""
    firsts, lengths = ring_starts[:-1], np.diff(ring_starts)
    fixed = np.append(np.flatnonzero(is_fixed), len(is_fixed))
    shifts = fixed[np.searchsorted(fixed, firsts)] - firsts  # Any will do for a ring with none.
    order: Array = ranges(shifts, lengths) % np.repeat(lengths - 1, lengths)
    order += np.repeat(firsts, lengths)
    return order


@kernel
def _mark_corners(
    points: Array, places: Array, starts: Array, is_junction: Mask, sharpness: Array, is_fixed: Mask
) -> None:
    """Set `is_fixed` at each corner, after non-maximum suppression of the points' sharpness.

    The test never looks past a junction and is the same in both directions, so the two rings that
    share a border find the same corners.
    """
    for number in range(len(starts) - 1):
        first, end = starts[number], starts[number + 1] - 1
        ring, junctions = points[first:end], is_junction[first:end]
        own = sharpness[first:end]
        most = len(ring) // 3  # Where no junction junctions them, arms must not meet again.
        for at in range(len(ring)):
            most = len(ring) if junctions[at] else most
        for at in range(len(ring)):
            if not junctions[at]:
                own[at] = _sharpness(ring, junctions, at, min(most, _ARMS[-1]))
        for at in range(len(ring)):
            if own[at] and _is_sharpest(
                own, places[first:end], junctions, at, min(most, _SUPPRESSION_RADIUS)
            ):
                is_fixed[first + at] = True


@inline
def _wrapped(at: int, steps: int, length: int) -> int:
    """Return the index that lies `steps` after `at`, around a ring of `length` points."""
    at += steps
    return at + length if at < 0 else at - length if at >= length else at


@inline
def _steps_to_junction(junctions: Mask, at: int, way: int, most: int) -> int:
    """Return the number of steps to the next junction in the direction `way`, up to `most`."""
    for steps in range(1, most):
        if junctions[_wrapped(at, way * steps, len(junctions))]:
            return steps
    return most


@inline
def _chord(ring: Array, at: int, steps: int) -> tuple[int, int]:
    """Return the x and y offset from a point to the one that lies `steps` further along."""
    other = _wrapped(at, steps, len(ring))
    return ring[other, 0] - ring[at, 0], ring[other, 1] - ring[at, 1]


@inline
def _is_straight(ring: Array, at: int, way: int, size: int) -> bool:
    """Return whether the arm of `_ARMS[size]` steps in the direction `way` stays near its chord."""
    steps = _ARMS[size]
    x, y = _chord(ring, at, way * steps)
    limit, last = 2 * _MOST_DEVIATIONS[size] * math.sqrt(x * x + y * y), 0
    for step in range(1, steps + 1):
        u, v = _chord(ring, at, way * step)
        if abs(last + x * v - y * u) > limit:
            return False
        last = x * v - y * u
    return 4 * (abs(x) + abs(y)) >= 3 * steps  # Or else it doubles back.


@inline
def _sharpness(ring: Array, junctions: Mask, at: int, most: int) -> float:
    """Return how sharply a ring turns between two straight arms at a point, or 0 if it does not."""
    (x, y), (u, v) = _chord(ring, at, -1), _chord(ring, at, 1)
    if x * u + y * v:
        return 0.0
    back = _steps_to_junction(junctions, at, -1, most)
    ahead = _steps_to_junction(junctions, at, 1, most)
    if min(back, ahead) < _RIGHT_ANGLE_ARM:
        return 0.0
    (x, y), (u, v) = _chord(ring, at, -_RIGHT_ANGLE_ARM), _chord(ring, at, _RIGHT_ANGLE_ARM)
    if max(abs(x), abs(y)) == _RIGHT_ANGLE_ARM and max(abs(u), abs(v)) == _RIGHT_ANGLE_ARM:
        return _RIGHT_ANGLE
    sharpness = 0.0
    for size in range(len(_ARMS)):
        arm = _ARMS[size]
        if arm > min(back, ahead):
            break
        (x, y), (u, v) = _chord(ring, at, -arm), _chord(ring, at, arm)
        cosine = -(x * u + y * v) / math.sqrt((x * x + y * y) * (u * u + v * v))
        is_sharp = cosine < _MOST_COSINES[size]
        if is_sharp and _is_straight(ring, at, -1, size) and _is_straight(ring, at, 1, size):
            sharpness = max(sharpness, 1 - cosine)
    return sharpness


@inline
def _is_sharpest(sharpness: Array, places: Array, junctions: Mask, at: int, most: int) -> bool:
    """Return whether no point within `most` steps is sharper. Ties go by raster order."""
    if sharpness[at] == _RIGHT_ANGLE:
        return True
    for way in range(-1, 2, 2):
        for steps in range(1, _steps_to_junction(junctions, at, way, most) + 1):
            other = _wrapped(at, way * steps, len(junctions))
            is_tie = sharpness[other] == sharpness[at]
            if sharpness[other] > sharpness[at] or (is_tie and places[other] < places[at]):
                return False
    return True
