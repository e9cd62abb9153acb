"""The basins of a watershed by steepest ascent, and the saddles between them.

Arrays are (depth, height, width), and a pixel is in the mask if its distance is over 0.
"""

import itertools
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import WIDTH, bits, first_lane, first_lanes, load
from segment.jit.parts import claim, run_parts
from segment.measure.components import ConnectedComponents, Runs, run_starts

_ROWS_PER_PART = 32
# The steps to the 13 neighbours that come earlier: through sides, then corners within the plane
_EARLIER = tuple(
    sorted(
        (step for step in itertools.product((-1, 0, 1), repeat=3) if step < (0, 0, 0)),
        key=lambda step: (step.count(0) < 2, -step[0]),
    )
)


class Basins(NamedTuple):
    """A forest of basins. The rows of a root describe its whole tree."""

    parents: Array
    heights: Floats  # Of the peak
    peaks: Floats  # (n, 3): where that is
    moments: Floats  # (n, 4, 4): the sums of the products of 1, z, y and x, in the upper triangle


class Saddles(NamedTuple):
    """The pairs of pixels that touch across a border between basins."""

    basins: Array  # (n, 2)
    heights: Array  # Of the lower of the two
    distances: Array  # From that to the outline


class _Field(NamedTuple):
    """The flat images of a watershed."""

    shape: tuple[int, ...]
    heights: Array
    distances: Array
    tops: Array  # 1 + the flat index of a pixel uphill, and at last of the peak; 0 outside the mask


class Watershed:
    """The basins of `heights` within the mask, for pixels whose sides are the three `steps`.

    They are numbered as the `components`, among which those of the background have the label 0.
    `widths` holds the largest distance in each.
    """

    def __init__(self, heights: Array, distances: Array, steps: Floats, threads: int) -> None:
        shape = heights.shape
        tops = np.empty(shape, np.uint32)
        field = _Field(shape, heights.reshape(-1), distances.reshape(-1), tops.reshape(-1))
        n_parts = -(-shape[0] * shape[1] // _ROWS_PER_PART)
        slopes = tuple((1 / steps).astype(np.float32))
        lines = list(np.empty((threads, shape[2]), np.float32))
        run_parts(_point_uphill, n_parts, threads, field, slopes, private=lines)
        _follow_to_peaks(run_starts(tops > 0), field.tops)
        self.components = components = ConnectedComponents(tops)

        count, peaks = len(components.labels), np.maximum(components.labels.view(np.uint32), 1) - 1
        places = np.column_stack(np.unravel_index(peaks, tops.shape)) * steps
        highest = heights.ravel()[peaks].astype(float)
        self.basins = Basins(np.arange(count), highest, places, np.zeros((count, 4, 4)))
        self.widths = np.zeros(count)
        _describe(components.runs, field, steps, self.basins.moments, self.widths)

        room = len(components.runs.starts)  # A guess, which is put right if it was too low
        for _ in range(2):
            saddles = Saddles(np.empty((room, 2), np.uint32), *np.empty((2, room), np.float32))
            if (count := _list_saddles(components.runs, field, saddles)) <= room:
                break
            room = count
        self.saddles = Saddles(*(column[:count] for column in saddles))


@kernel
def _point_uphill(
    queue: Array, field: _Field, slopes: tuple[np.float32, ...], steepest: Array
) -> None:
    """Make each pixel point to its steepest neighbour uphill, or at a peak to itself.

    On a plateau the way leads backwards, so that no path is a loop.
    """
    (depth, height, width), heights, distances, tops = field
    for part in claim(queue):
        for row in range(part * _ROWS_PER_PART, min((part + 1) * _ROWS_PER_PART, depth * height)):
            z, y = divmod(row, height)
            start, line = row * width, tops[row * width :]
            for x in range(width):
                line[x], steepest[x] = 1 + start + x, 0
            for axis, way in (0, -1), (1, -1), (2, -1), (2, 1), (1, 1), (0, 1):
                if not (0 <= z + way * (axis == 0) < depth and 0 <= y + way * (axis == 1) < height):
                    continue
                first = 1 if axis == 2 and way < 0 else 0
                own = start + first
                other = own + way * (height * width, width, 1)[axis]
                for n in range(width - (axis == 2)):
                    to, at = np.uint64(first + n), np.uint64(other + n)
                    slope = (heights[at] - heights[np.uint64(own + n)]) * slopes[axis]
                    best, top = steepest[to], line[to]
                    is_steeper = (distances[at] > 0) & (
                        (slope > best) | ((slope == best) & (way < 0))
                    )
                    steepest[to] = slope if is_steeper else best
                    line[to] = np.uint32(at + np.uint64(1)) if is_steeper else top
            for x in range(width):
                line[x] = line[x] if distances[np.uint64(start + x)] > 0 else np.uint32(0)


@kernel
def _follow_to_peaks(starts: Array, tops: Array) -> None:
    """Make each pixel point to its peak. `starts` are those of the runs of the mask and the rest.

    Two sweeps of pointer jumping leave few steps for the last, whose branches are costly.
    """
    for run in range(len(starts) - 1):
        for pixel in range(starts[run], starts[run + 1] if tops[starts[run]] else 0):
            tops[np.uint64(pixel)] = _next(tops, _next(tops, tops[np.uint64(pixel)]))
    for run in range(len(starts) - 2, -1, -1):
        for pixel in range(starts[run + 1] - 1 if tops[starts[run]] else -1, starts[run] - 1, -1):
            top = _next(tops, _next(tops, tops[np.uint64(pixel)]))
            while _next(tops, top) != top:
                top = _next(tops, top)
            tops[np.uint64(pixel)] = top


@inline
def _next(tops: Array, top: np.uint32) -> np.uint32:
    return np.uint32(tops[np.uint64(top) - np.uint64(1)])


@kernel
def _describe(runs: Runs, field: _Field, steps: Floats, moments: Floats, widths: Floats) -> None:
    """Fill in the basins' moments, and in `widths` their largest distances."""
    (_, height, width), distances, row = field.shape, field.distances, 0
    for run in range(len(runs.components)):
        start, end, own = runs.starts[run], runs.starts[run + 1], runs.components[run]
        row += start == (row + 1) * width
        if not distances[start]:
            continue
        (z, y), count = divmod(row, height), end - start
        middle = 1.0, z * steps[0], y * steps[1], (start - row * width + (count - 1) / 2) * steps[2]
        for i in range(4):
            for j in range(i, 4):
                moments[own, i, j] += count * middle[i] * middle[j]
        moments[own, 3, 3] += count * (count * count - 1) / 12 * steps[2] ** 2
        widest = distances[start]
        for pixel in range(start, end):
            widest = max(widest, distances[np.uint64(pixel)])
        widths[own] = max(widths[own], widest)


@kernel
def _list_saddles(runs: Runs, field: _Field, saddles: Saddles) -> int:
    """Fill in as many saddles as there is room for, and return how many there are.

    Pixels touch through their sides, and on the outline through their corners too.
    """
    (depth, height, width), heights, distances, tops = field
    count = 0
    for step in range(5 if depth == 1 else len(_EARLIER)):
        deep, down, across = _EARLIER[step]
        offset, near, far = (deep * height + down) * width + across, 0, 0
        for row in range(-deep * height, depth * height):
            if not 0 <= row % height + down < height:
                continue
            end = (row + 1) * width - max(across, 0)
            for first in range(row * width + max(-across, 0), end, WIDTH):
                candidates = first_lanes(min(WIDTH, end - first))
                if first + WIDTH <= len(tops):
                    one, other = load(tops, first), load(tops, first + offset)
                    candidates &= ~(bits(one == other) | bits(one == 0) | bits(other == 0))
                while candidates:
                    own = first + first_lane(candidates)
                    at = own + offset
                    candidates &= candidates - 1
                    is_border = tops[own] != tops[at] and tops[own] and tops[at]
                    if not is_border or (step >= 3 and distances[own] > 1):
                        continue
                    near, far = _run_of(runs, own, near), _run_of(runs, at, far)
                    if count < len(saddles.heights):
                        saddles.basins[count, 0] = runs.components[near]
                        saddles.basins[count, 1] = runs.components[far]
                        saddles.heights[count] = min(heights[own], heights[at])
                        saddles.distances[count] = min(distances[own], distances[at])
                    count += 1
    return count


@inline
def _run_of(runs: Runs, pixel: int, run: int) -> int:
    """Return the run that a pixel lies in, which is `run` or a later one."""
    while runs.starts[np.uint64(run + 1)] <= pixel:
        run += 1
    return run
