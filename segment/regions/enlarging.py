"""The way from a miniature's labels back to full size."""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Mask, frozen
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import WIDTH, as_lanes, load, maximum, minimum, store, total, where
from segment.jit.parts import claim, run_parts
from segment.regions.miniature import Miniature
from segment.regions.projection import Projection, project

_COLOR_NOISE = 20.0  # Squared Lab distance under which colours count as alike
_GRAIN_WEIGHT = 6.0  # Colours that differ by no more than the grain count as alike too.


class _Cells(NamedTuple):
    labels: Array
    lab: Array
    step: int
    places: Array  # (2, lanes): the row and the column of each pixel within a cell
    nearness: Array  # (3, 3, lanes): of each of those pixels to each cell of a 3×3 square


class _Ballots(NamedTuple):
    """One thread's scratch space."""

    voters: Array  # (9, 4): see `_list_voters`
    colors: Array  # (planes, 64)
    distances: Array  # (9, 64)
    votes: Array  # (9, 64)
    winners: Array  # (64,)


def enlarge(
    labels: Array, small: Miniature, photo: Array, included: Mask | None, threads: int
) -> Array:
    """Labels at the photo's size. Near a border, nearby cells of like colour vote on each pixel."""
    n_lanes = -(-(small.step**2) // WIDTH) * WIDTH
    places = np.array(np.divmod(np.arange(n_lanes) % small.step**2, small.step))
    gaps = (places[:, None] + 0.5) / small.step - 0.5 - np.arange(-1, 2)[:, None]
    nearness = np.exp(-1.2 * (gaps[0, :, None] ** 2 + gaps[1] ** 2)).astype(np.float32)
    large = np.empty(photo.shape[:2], labels.dtype)
    cells = _Cells(frozen(labels), frozen(small.lab), small.step, places, nearness)
    scratch = [
        _Ballots(
            np.empty((9, 4), np.int64),
            np.empty((len(small.lab), WIDTH), np.float32),
            np.empty((9, WIDTH), np.float32),
            np.empty((9, WIDTH), np.float32),
            np.empty(WIDTH, np.int32),
        )
        for _ in range(threads)
    ]
    if included is not None:  # What is excluded must not sway the grain.
        photo = np.where(
            included[..., None], photo, _repeated(small.values, small.step, large.shape)
        )
    arguments = cells, frozen(photo).reshape(-1), small.projection, large
    run_parts(_enlarge, len(labels), threads, *arguments, private=scratch)
    if included is not None:
        large *= included
    return large


def _repeated(cells: Array, step: int, shape: tuple[int, ...]) -> Array:
    return cells.repeat(step, axis=1)[:, : shape[1]].repeat(step, axis=0)[: shape[0]]


@kernel
def _enlarge(
    queue: Array,
    cells: _Cells,
    values: Array,
    projection: Projection,
    large: Array,
    ballots: _Ballots,
) -> None:
    (height, width), step, places = large.shape, cells.step, cells.places
    for row in claim(queue):
        top = row * step
        _repeat_row(cells, row, large)
        for column in range(cells.labels.shape[1]):
            if not _is_near_border(cells.labels, row, column):
                continue
            left, n_voters = column * step, _list_voters(cells.labels, row, column, ballots.voters)
            for first in range(0, places.shape[1], WIDTH):
                ys = minimum(load(places, (0, first)) + top, height - 1)
                xs = minimum(load(places, (1, first)) + left, width - 1)
                project(values, ys * width + xs, projection, ballots.colors, 0)
                _vote(cells, row, column, first, n_voters, ballots)
                for lane in range(min(WIDTH, step * step - first)):
                    place = np.uint64(first + lane)
                    y, x = top + places[0, place], left + places[1, place]
                    if y < height and x < width:
                        large[np.uint64(y), np.uint64(x)] = ballots.winners[lane]


@inline
def _repeat_row(cells: _Cells, row: int, large: Array) -> None:
    (height, width), step = large.shape, cells.step
    top = np.uint64(row * step)
    for column in range(cells.labels.shape[1]):
        for x in range(column * step, min((column + 1) * step, width)):
            large[top, np.uint64(x)] = cells.labels[row, column]
    for y in range(row * step + 1, min((row + 1) * step, height)):
        for x in range(width):
            large[np.uint64(y), x] = large[top, x]


@inline
def _is_near_border(labels: Array, row: int, column: int) -> bool:
    is_mixed = False
    for y in max(row - 1, 0), row, min(row + 1, labels.shape[0] - 1):
        for x in max(column - 1, 0), column, min(column + 1, labels.shape[1] - 1):
            is_mixed |= labels[np.uint64(y), np.uint64(x)] != labels[row, column]
    return is_mixed


@inline
def _vote(
    cells: _Cells, row: int, column: int, first: int, n_voters: int, ballots: _Ballots
) -> None:
    """Find the winners for 64 pixels of a cell. The coarser their grain, the less colour counts."""
    voters, colors, distances, votes, winners = ballots
    nearest = as_lanes(1e12, np.float32)
    for voter in range(n_voters):
        y, x = row + voters[voter, 1] - 1, column + voters[voter, 2] - 1
        distance = as_lanes(0, np.float32)
        for plane in range(len(colors)):
            gap = load(colors, plane) - cells.lab[plane, y, x]
            distance += gap * gap
        store(distances, voter, distance)
        store(votes, voter, 0)
        nearest = minimum(distance, nearest)
    noise = _COLOR_NOISE + _GRAIN_WEIGHT * total(nearest) / WIDTH

    most, winner = as_lanes(0, np.float32), as_lanes(cells.labels[row, column], np.int32)
    for voter in range(n_voters):
        ballot = voters[voter, 3]
        nearness = load(cells.nearness, (voters[voter, 1], voters[voter, 2], first))
        summed = load(votes, ballot) + nearness / (load(distances, voter) + noise)
        store(votes, ballot, summed)
        winner, most = where(summed > most, voters[voter, 0], winner), maximum(summed, most)
    store(winners, 0, winner)


@inline
def _list_voters(labels: Array, row: int, column: int, voters: Array) -> int:
    """List a 3×3 square's included cells: label, place, and the first voter with that label."""
    count = 0
    for y in range(max(row - 1, 0), min(row + 2, labels.shape[0])):
        for x in range(max(column - 1, 0), min(column + 2, labels.shape[1])):
            if labels[y, x]:
                voters[count, 0], voters[count, 1], voters[count, 2] = (
                    labels[y, x],
                    y - row + 1,
                    x - column + 1,
                )
                ballot = 0
                while voters[ballot, 0] != labels[y, x]:
                    ballot += 1
                voters[count, 3] = ballot
                count += 1
    return count
