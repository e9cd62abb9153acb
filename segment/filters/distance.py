"""The exact Euclidean distance transform, by lower envelopes of parabolas.

The method is from Felzenszwalb and Huttenlocher, "Distance transforms of sampled functions" (2012).
"""

import math
from collections.abc import Sequence

import numpy as np

from segment.arrays import Array, Mask, frozen
from segment.jit.compiler import inline, kernel
from segment.jit.parts import claim, run_parts

_FAR = 1e30  # Stands for an infinite squared distance
_COLUMNS_PER_PART = 1024
_PIXELS_PER_THREAD = 1 << 17
_PLACE, _HEIGHT, _START = range(3)  # Of a parabola: its vertex, and where it becomes the lowest


def distance_transform(
    mask: Mask, spacing: Sequence[float] | Array | None = None, threads: int = 1
) -> Array:
    """Return the float32 distance from each pixel to the nearest one outside the mask.

    `spacing` is the size of a pixel along each axis. The edge of the image does not count as
    outside, so a mask that covers everything gives 1e15 everywhere.
    """
    weights = [1.0] * mask.ndim if spacing is None else [float(step) ** 2 for step in spacing]
    threads = min(threads, 1 + mask.size // _PIXELS_PER_THREAD)
    squares = np.empty(mask.shape, np.float32)
    rows = squares.reshape(len(mask), -1)
    n_parts = -(-rows.shape[1] // _COLUMNS_PER_PART)
    run_parts(_first_axis, n_parts, threads, frozen(mask).reshape(rows.shape), weights[0], rows)
    for axis, length in enumerate(mask.shape[1:], 1):
        slabs = squares.reshape(math.prod(mask.shape[:axis]), length, -1)
        parabolas = list(np.empty((threads, length, 3)))
        run_parts(_later_axis, len(slabs), threads, slabs, weights[axis], private=parabolas)
    return np.sqrt(squares, out=squares)


def typical_radius(distances: Array) -> float:
    """Return the half width of a mask's usual object, from its (..., h, w) distance transform.

    It is the median of the distances at their local maxima, weighted by the length of outline that
    each stands for. So specks count for little, and a broad band no more than a thin stroke. An
    empty mask gives 1.
    """
    planes = distances.reshape(-1, *distances.shape[-2:])
    places = np.empty(np.count_nonzero(distances), np.int64)
    places = places[: _list_maxima(planes, places)]
    if not len(places):
        return 1.0
    # Along a ridge, one maximum is kept in each square that is about as wide as the object.
    radii = np.minimum(planes.ravel()[places], max(planes.shape))
    octaves = np.frexp(np.maximum(radii, 1))[1].astype(np.int64)
    squares = [along >> (octaves + 1) for along in np.unravel_index(places, planes.shape)]
    keys = np.ravel_multi_index(squares, planes.shape) * 64 + octaves
    radii = np.sort(radii[np.unique(keys, return_index=True)[1]])
    weights = np.cumsum(radii, dtype=np.float64)
    return float(radii[np.searchsorted(weights, weights[-1] / 2)])


@kernel
def _list_maxima(planes: Array, places: Array) -> int:
    """Fill `places` with the flat indices of the local maxima over 0, and return how many."""
    depth, height, width = planes.shape
    count = 0
    for z in range(depth):
        for y in range(height):
            row = planes[z, y]
            for x in range(width):
                own = row[x]
                if own == 0 or own < row[max(x - 1, 0)] or own < row[min(x + 1, width - 1)]:
                    continue
                highest = own
                for w in range(max(z - 1, 0), min(z + 2, depth)):
                    for v in range(max(y - 1, 0), min(y + 2, height)):
                        for u in range(max(x - 1, 0), min(x + 2, width)):
                            highest = max(highest, planes[w, v, u])
                places[count] = (z * height + y) * width + x
                count += highest == own
    return count


@kernel
def _first_axis(queue: Array, mask: Mask, weight: float, squares: Array) -> None:
    """Fill `squares` with squared distances within each column, counting steps down and then up."""
    one, far = np.float32(1), np.float32(_FAR)
    for part in claim(queue):
        left = part * _COLUMNS_PER_PART
        right = left + _COLUMNS_PER_PART
        for y in range(len(mask)):
            is_inside = mask[y][left:right]
            above, row = squares[max(y - 1, 0)][left:right], squares[y][left:right]
            for x in range(len(row)):
                steps = above[x] + one if y else far
                row[x] = steps if is_inside[x] else np.float32(0)
        for y in range(len(mask) - 1, -1, -1):
            row = squares[y][left:right]
            if y:
                above = squares[y - 1][left:right]
                for x in range(len(row)):
                    above[x] = min(above[x], row[x] + one)
            for x in range(len(row)):
                row[x] = min(weight * np.float64(row[x]) * np.float64(row[x]), _FAR)


@kernel
def _later_axis(queue: Array, slabs: Array, weight: float, parabolas: Array) -> None:
    """Extend the squared distances in (outer, length, inner) `slabs` along their middle axis.

    Nothing beyond a pixel of the background can be nearer than it, so each run of the foreground is
    transformed by itself, together with the pixel at either end.
    """
    length = slabs.shape[1]
    for outer in claim(queue):
        for inner in range(slabs.shape[2]):
            line, end = slabs[outer, :, inner], 0
            while end < length:
                start = end
                while start < length and line[np.uint64(start)] == 0:
                    start += 1
                end = start
                while end < length and line[np.uint64(end)] != 0:
                    end += 1
                _lower_envelope(line, max(start - 1, 0), min(end + 1, length), weight, parabolas)


@inline
def _lower_envelope(line: Array, first: int, end: int, weight: float, parabolas: Array) -> None:
    """Replace each value from `first` to `end` by the lowest of the parabolas rooted at them."""
    count = 0
    for place in range(first, end):
        if line[np.uint64(place)] < _FAR / 2:
            count = _add_parabola(parabolas, count, place, line[np.uint64(place)] / weight)
    lowest = 0
    for place in range(first, end if count else first):
        while lowest + 1 < count and parabolas[np.uint64(lowest + 1), _START] < place:
            lowest += 1
        offset = place - parabolas[np.uint64(lowest), _PLACE]
        line[np.uint64(place)] = weight * (offset * offset + parabolas[np.uint64(lowest), _HEIGHT])


@inline
def _add_parabola(parabolas: Array, count: int, place: int, height: float) -> int:
    """Add a parabola to the envelope, drop those that it hides, and return how many are left."""
    start = -_FAR
    while count:
        last = parabolas[np.uint64(count - 1)]
        start = ((height - last[_HEIGHT]) / (place - last[_PLACE]) + place + last[_PLACE]) / 2
        if start > last[_START]:
            break
        count -= 1
    added = parabolas[np.uint64(count)]
    added[_PLACE], added[_HEIGHT], added[_START] = place, height, start
    return count + 1
