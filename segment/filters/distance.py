"""The exact Euclidean distance transform, by lower envelopes of parabolas.

The method is from Felzenszwalb and Huttenlocher, "Distance transforms of sampled functions" (2012).
"""

import math
from collections.abc import Sequence

import numpy as np

from segment.arrays import Array, Mask, frozen
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import (
    WIDTH,
    bits,
    first_lane,
    first_lanes,
    load,
    maximum,
    minimum,
    square_root,
    store,
)
from segment.jit.parts import claim, run_parts

_FAR = 1e30  # Stands for an infinite squared distance
_COLUMNS_PER_PART, _ROWS_PER_PART = 1024, 16
_PIXELS_PER_THREAD = 1 << 17
_REACH = 2 * WIDTH  # In pixels. Up to here it is faster to try every pixel of a row.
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
    for axis, length in enumerate(mask.shape[1:-1], 1):
        slabs = squares.reshape(math.prod(mask.shape[:axis]), length, -1)
        parabolas = list(np.empty((threads, length, 3)))
        run_parts(_middle_axis, len(slabs), threads, slabs, weights[axis], private=parabolas)
    if mask.ndim == 1:
        return np.sqrt(squares, out=squares)
    width = mask.shape[-1]
    rows, padded = squares.reshape(-1, width), width + 2 * _REACH + WIDTH
    scratch = [(np.empty((2, padded), np.float32), np.empty((width, 3))) for _ in range(threads)]
    n_parts = -(-len(rows) // _ROWS_PER_PART)
    run_parts(_last_axis, n_parts, threads, rows, weights[-1], private=scratch)
    return squares


def typical_radius(distances: Array) -> float:
    """Return the half width of a mask's usual object, from its (..., h, w) distance transform.

    It is the median of the distances at their local maxima, weighted by the length of outline that
    each stands for. So specks count for little, and a broad band no more than a thin stroke. An
    empty mask gives 1.
    """
    planes = distances.reshape(-1, *distances.shape[-2:])
    places = np.empty(distances.size, np.min_scalar_type(max(distances.size, 1 << 16)))
    places = places[: _list_maxima(frozen(planes), places)]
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
    for row in range(depth * height):
        z, y = divmod(row, height)
        for first in range(0, width, WIDTH):
            candidates = first_lanes(min(WIDTH, width - first))
            if 0 < y < height - 1 and (row + 1) * width + first + WIDTH < planes.size:
                candidates &= _highest_in_plane(planes, z, y, first)
            while candidates:
                x = first + first_lane(candidates)
                candidates &= candidates - 1
                if planes[z, y, x] > 0 and planes[z, y, x] == _highest_around(planes, z, y, x):
                    places[count] = row * width + x
                    count += 1
    return count


@inline
def _highest_in_plane(planes: Array, z: int, y: int, first: int) -> int:
    """Return a bit for each of 64 pixels, which is set if no pixel at its sides is higher."""
    own, width = load(planes, (z, y, first)), planes.shape[2]
    down = maximum(load(planes, (z, y - 1, first)), load(planes, (z, y + 1, first)))
    across = maximum(load(planes, (z, y, first - 1)), load(planes, (z, y, first + 1)))
    is_end = np.int64(first == 0) | ~first_lanes(min(WIDTH, width - 1 - first))
    return int(bits(own > 0) & bits(down <= own) & (bits(across <= own) | is_end))


@inline
def _highest_around(planes: Array, z: int, y: int, x: int) -> float:
    depth, height, width = planes.shape
    highest: float = planes[z, y, x]
    for w in range(max(z - 1, 0), min(z + 2, depth)):
        for v in range(max(y - 1, 0), min(y + 2, height)):
            for u in max(x - 1, 0), x, min(x + 1, width - 1):
                highest = max(highest, planes[np.uint64(w), np.uint64(v), np.uint64(u)])
    return highest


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
def _middle_axis(queue: Array, slabs: Array, weight: float, parabolas: Array) -> None:
    """Extend the squared distances in (outer, length, inner) `slabs` along their middle axis."""
    for outer in claim(queue):
        for inner in range(slabs.shape[2]):
            _transform_line(slabs[outer, :, inner], weight, parabolas)


@kernel
def _last_axis(queue: Array, rows: Array, weight: float, scratch: tuple[Array, Array]) -> None:
    """Extend the squared distances along the `rows`, and take their roots."""
    padded, nearest, parabolas = scratch[0][0], scratch[0][1], scratch[1]
    for at in range(len(padded)):
        padded[at] = _FAR
    for part in claim(queue):
        for y in range(part * _ROWS_PER_PART, min((part + 1) * _ROWS_PER_PART, len(rows))):
            row = rows[y]
            for x in range(len(row)):
                padded[np.uint64(_REACH + x)] = row[x]
            if _search_nearby(padded, len(row), weight, nearest):
                for x in range(len(row)):
                    row[x] = nearest[x]
            else:
                _transform_line(row, weight, parabolas)
                for x in range(len(row)):
                    row[x] = np.sqrt(row[x])


@inline
def _search_nearby(padded: Array, width: int, weight: float, nearest: Array) -> bool:
    """Fill in a row's `nearest` distances by looking ever further to both sides, 64 at a time.

    Return False if a nearer pixel may lie beyond the reach.
    """
    for first in range(0, width, WIDTH):
        at, step = _REACH + first, 1
        best, in_row = load(padded, at), first_lanes(min(WIDTH, width - first))
        while bits(best > weight * step * step) & in_row:
            if step > _REACH:
                return False
            for offset in range(step, step + 4):
                sides = minimum(load(padded, at - offset), load(padded, at + offset))
                best = minimum(best, sides + weight * offset * offset)
            step += 4
        store(nearest, first, square_root(best))
    return True


@inline
def _transform_line(line: Array, weight: float, parabolas: Array) -> None:
    """Extend the squared distances along one line.

    Nothing beyond a pixel of the background can be nearer than it, so each run of the foreground is
    transformed by itself, together with the pixel at either end.
    """
    length, end = len(line), 0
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
