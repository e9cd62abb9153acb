"""Outlines cut into borders, which two neighbours share from one fixed point to the next."""

import math
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Mask, frozen
from segment.jit.compiler import inline, kernel
from segment.measure.contours import Outlines, ranges, starts_of

# A corner is where two straight arms meet. Along a circle, arms that are short enough to pass for
# straight meet at a small angle, so the shorter the arms, the sharper the turn that is asked for.
_ARMS = (6, 12, 24, 48)  # In steps
_MOST_COSINES = (0.1, 0.35, 0.7, 0.88)
_MOST_STRAYS = (0.65, 0.95, 1.25, 1.25)  # Of the middle of a step from an arm, in pixels
_SQUARE_ARM = 3  # Enough where both arms run along the pixels' sides
_RIVALS = 5  # Within so many steps of a corner there is no other, unless that is square
_SQUARE = 4.0  # Sharper than any angle, whose sharpness is 1 − its cosine


class Borders(NamedTuple):
    points: Array  # (n, 2): every step of each border, with both ends
    starts: Array  # Into `points`, and then their end
    is_loop: Mask  # A loop has no fixed point, and so no end that has to stay in place.
    # Rings are made of uses of borders.
    uses: Array
    is_reversed: Mask
    ring_starts: Array  # Into the uses, and then their end


def shared_borders(labels: Array, outlines: Outlines) -> Borders:
    """`outlines` has every step. Junctions and corners are the fixed points."""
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
    return Borders(
        points[ranges(firsts[own], lengths[own])],
        starts_of(lengths[own]),
        ~is_fixed[firsts[own]],
        uses,
        own[uses] != np.arange(len(uses)),
        ring_uses,
    )


def _junctions(labels: Array) -> Mask:
    """The corners of pixels at which three or four borders meet, and those of the image."""
    framed = np.pad(labels, 1)
    upright, level = framed[:, 1:] != framed[:, :-1], framed[1:] != framed[:-1]
    is_junction: Mask = upright[1:].view(np.uint8) + upright[:-1] + level[:, 1:] + level[:, :-1] > 2
    height, width = labels.shape
    is_junction[::height, ::width] = True
    is_junction[::height] |= upright[[1, -2]]  # Where what is left out meets the image's edge
    is_junction[:, ::width] |= level[:, [1, -2]]
    return is_junction


def _from_fixed_points(ring_starts: Array, is_fixed: Mask) -> Array:
    """The order of points in which each ring starts and ends at a fixed one, if it has any."""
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
    """Nothing here looks past a junction or minds the direction, so both neighbours agree."""
    for number in range(len(starts) - 1):
        first, end = starts[number], starts[number + 1] - 1
        ring, stops, own = points[first:end], is_junction[first:end], sharpness[first:end]
        most = len(ring) // 3  # Where no junction stops them, arms must not meet again.
        for at in range(len(ring)):
            most = len(ring) if stops[at] else most
        for at in range(len(ring)):
            if not stops[at]:
                own[at] = _sharpness(ring, stops, at, min(most, _ARMS[-1]))
        for at in range(len(ring)):
            if own[at] and _is_sharpest(own, places[first:end], stops, at, min(most, _RIVALS)):
                is_fixed[first + at] = True


@inline
def _moved(at: int, steps: int, length: int) -> int:
    at += steps
    return at + length if at < 0 else at - length if at >= length else at


@inline
def _reach(stops: Mask, at: int, way: int, most: int) -> int:
    """How many steps there are to the next junction, up to `most`."""
    for steps in range(1, most):
        if stops[_moved(at, way * steps, len(stops))]:
            return steps
    return most


@inline
def _chord(ring: Array, at: int, steps: int) -> tuple[int, int]:
    other = _moved(at, steps, len(ring))
    return ring[other, 0] - ring[at, 0], ring[other, 1] - ring[at, 1]


@inline
def _is_straight(ring: Array, at: int, way: int, size: int) -> bool:
    steps = _ARMS[size]
    x, y = _chord(ring, at, way * steps)
    limit, last = 2 * _MOST_STRAYS[size] * math.sqrt(x * x + y * y), 0
    for step in range(1, steps + 1):
        u, v = _chord(ring, at, way * step)
        if abs(last + x * v - y * u) > limit:
            return False
        last = x * v - y * u
    return 4 * (abs(x) + abs(y)) >= 3 * steps  # Or else it doubles back.


@inline
def _sharpness(ring: Array, stops: Mask, at: int, most: int) -> float:
    """0 for a point that is no corner."""
    (x, y), (u, v) = _chord(ring, at, -1), _chord(ring, at, 1)
    if x * u + y * v:
        return 0.0
    back, ahead = _reach(stops, at, -1, most), _reach(stops, at, 1, most)
    if min(back, ahead) < _SQUARE_ARM:
        return 0.0
    (x, y), (u, v) = _chord(ring, at, -_SQUARE_ARM), _chord(ring, at, _SQUARE_ARM)
    if max(abs(x), abs(y)) == _SQUARE_ARM and max(abs(u), abs(v)) == _SQUARE_ARM:
        return _SQUARE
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
def _is_sharpest(sharpness: Array, places: Array, stops: Mask, at: int, most: int) -> bool:
    if sharpness[at] == _SQUARE:
        return True
    for way in range(-1, 2, 2):
        for steps in range(1, _reach(stops, at, way, most) + 1):
            other = _moved(at, way * steps, len(stops))
            is_tie = sharpness[other] == sharpness[at]
            if sharpness[other] > sharpness[at] or (is_tie and places[other] < places[at]):
                return False
    return True
