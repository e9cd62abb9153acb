"""Redrawing the borders between regions, pixel by pixel, once the regions are known."""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Mask, frozen
from segment.filters.blur import binomial_blur
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import (
    WIDTH,
    as_lanes,
    bits,
    count_lanes,
    gather,
    load,
    maximum,
    minimum,
    square_root,
    total,
    where,
)
from segment.regions.enlarging import enlarge
from segment.regions.miniature import Miniature


def relabeled(labels: Array, ids: Array) -> Array:
    """`ids[labels]`, for which NumPy would first widen the labels to 64 bits."""
    result = np.empty(labels.shape, ids.dtype)
    _look_up(frozen(labels).reshape(-1), ids, result.reshape(-1))
    return result


@kernel
def _look_up(labels: Array, ids: Array, result: Array) -> None:
    for pixel in range(len(labels)):
        result[pixel] = ids[labels[pixel]]


_RADIUS = 8.0  # In cells; less where the regions themselves are small
_N_ROUNDS = 6
_COLOR_NOISE = 60.0  # Squared Lab distance under which colours count as alike
_GRAIN_WEIGHT = 1.0  # Colours that differ by no more than the grain count as alike too.
_SIDES = (-1, 0), (0, 1), (1, 0), (0, -1)
_RING = (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)


class _Poll(NamedTuple):
    lab: Array
    voters: Array  # (2, 64): how far down and across each lies
    is_open: Mask  # The cells around which something has changed


def refine_borders(
    leaves: Array, owners: Array, small: Miniature, photo: Array, threads: int
) -> None:
    """Move pixels between the superpixels `leaves`, so that their `owners` have smooth borders.

    No region is split and none ends, so the hierarchy above the leaves still holds.
    """
    owners = owners.astype(leaves.dtype)
    regions = relabeled(leaves, owners)
    rows, columns = (
        np.minimum(np.arange(0, length, small.step) + small.step // 2, length - 1)
        for length in leaves.shape
    )
    cells = regions if small.step == 1 else regions[rows[:, None], columns]
    side = (np.count_nonzero(cells) / len(np.unique(owners))) ** 0.5
    wanted = _smoothed(cells, _denoised(small.lab), min(_RADIUS, side / 4))
    if small.step > 1:
        included = None if small.included is None else leaves > 0
        wanted = enlarge(wanted, small, photo, included, threads)
    _move(leaves, owners, frozen(wanted), np.flatnonzero((wanted != regions) & (wanted > 0)))


def _denoised(lab: Array) -> Array:
    """A blur that changes no cell by much more than it changes most, so corners stay sharp."""
    change = binomial_blur(lab, 1) - lab
    limit = 3 * np.median(np.abs(change[:, ::5, ::5]), axis=(1, 2), keepdims=True)
    return np.asarray(lab + change.clip(-limit, limit))


def _smoothed(cells: Array, lab: Array, radius: float) -> Array:
    """In rounds, each cell on a border takes the side of the nearby cells of like colour."""
    turns = np.arange(WIDTH // 2) + 0.5  # Of a sunflower's spiral, which is denser in the middle
    spiral = (radius * (turns / len(turns)) ** 0.6 + 0.5) * np.exp(2.39996j * turns)
    half = np.rint([spiral.real, spiral.imag]).astype(np.int32)
    poll = _Poll(frozen(lab), np.hstack([half, -half]), np.ones(cells.shape, bool))
    for _ in range(_N_ROUNDS):
        before, cells = frozen(cells), cells.copy()
        _vote(before, poll, cells)
    return cells


@kernel
def _vote(before: Array, poll: _Poll, after: Array) -> None:
    height, width = before.shape
    for y in range(height):
        above, below = np.uint64(max(y - 1, 0)), np.uint64(min(y + 1, height - 1))
        for x in range(width):
            if not poll.is_open[y, x]:
                continue
            poll.is_open[y, x] = False
            left, right = np.uint64(max(x - 1, 0)), np.uint64(min(x + 1, width - 1))
            own = rival = before[y, x]
            for other in before[above, x], before[below, x], before[y, left], before[y, right]:
                if other != own and other:
                    rival = other
            if own and rival != own and _is_outvoted(before, poll, y, x, rival):
                after[y, x] = rival
    for y in range(height):
        for x in range(width):
            if after[y, x] != before[y, x]:
                for row in range(max(y - 1, 0), min(y + 2, height)):
                    for column in range(max(x - 1, 0), min(x + 2, width)):
                        poll.is_open[row, column] = True


@inline
def _is_outvoted(labels: Array, poll: _Poll, y: int, x: int, rival: int) -> bool:
    """The grain is how far the cell is from the side that it is more like: 0 in a clean drawing."""
    height, width = labels.shape
    rows = minimum(maximum(load(poll.voters, 0) + y, 0), height - 1)
    places = rows * width + minimum(maximum(load(poll.voters, 1) + x, 0), width - 1)
    distances = as_lanes(0, np.float32)
    for plane in range(len(poll.lab)):
        gaps = gather(poll.lab, plane, places) - poll.lab[plane, y, x]
        distances += gaps * gaps
    sides = gather(labels, 0, places)
    stay, leave = bits(sides == labels[y, x]), bits(sides == rival)
    if not (stay and leave):
        return False
    lengths = square_root(distances)
    grain = min(
        total(where(stay, lengths, 0)) / count_lanes(stay),
        total(where(leave, lengths, 0)) / count_lanes(leave),
    )
    votes = 1 / (distances + (_COLOR_NOISE + _GRAIN_WEIGHT * grain * grain))
    is_outvoted: bool = total(where(leave, votes, 0)) > total(where(stay, votes, 0))
    return is_outvoted


@kernel
def _move(leaves: Array, owners: Array, wanted: Array, pending: Array) -> None:
    """Sweep the pending pixels forwards and backwards in turn, until none can move."""
    n_pending, n_before, width = len(pending), -1, leaves.shape[1]
    while n_pending != n_before:
        n_before, n_pending = n_pending, 0
        for place in range(n_before):
            y, x = divmod(pending[place], width)
            taker = 0
            for down, across in _SIDES:
                leaf = _leaf_at(leaves, y + down, x + across)
                if owners[leaf] == wanted[y, x]:
                    taker = leaf
            if taker and _is_spare(leaves, owners, y, x):
                leaves[y, x] = taker
            else:
                pending[n_pending] = pending[place]
                n_pending += 1
        for place in range(n_pending // 2):
            last = n_pending - 1 - place
            pending[place], pending[last] = pending[last], pending[place]


@inline
def _leaf_at(leaves: Array, y: int, x: int) -> int:
    is_inside = 0 <= y < leaves.shape[0] and 0 <= x < leaves.shape[1]
    return int(np.int64(leaves[y, x])) if is_inside else 0


@inline
def _is_spare(leaves: Array, owners: Array, y: int, x: int) -> bool:
    """Whether a pixel's neighbours in its region are still one piece without it (Yokoi, 1975)."""
    region, ring = owners[leaves[y, x]], 0
    for place in range(8):
        down, across = _RING[place]
        ring |= (owners[_leaf_at(leaves, y + down, x + across)] == region) << place
    ring |= ring << 8
    n_pieces = 0
    for side in range(0, 8, 2):
        n_pieces += (ring >> side & 1) - (ring >> side & 7 == 7)
    return n_pieces == 1
