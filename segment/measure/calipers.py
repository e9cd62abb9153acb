"""The length and width of objects, as a caliper reads them.

In a plane they are the sides of the narrowest enclosing rectangle. As in the rotating calipers, one
side of that lies along an edge of the convex hull, which Andrew's monotone chain (1979) finds. In a
volume they are the longest and shortest side of the enclosing box along the principal axes.

The jaws close on the pixels' centres, and a margin is added for how far the true border lies beyond
those: a pixel in all along the grid, and less on a slant, where some centre comes close to it.
Closing on the pixels' corners would make a slanted rod up to 1.4 pixels too wide.
"""

import math
from collections.abc import Sequence

import numpy as np

from segment.arrays import Array, Floats
from segment.jit.compiler import inline, kernel
from segment.measure.properties import Shapes


def caliper_sizes(runs: Array, shape: Sequence[int], shapes: Shapes, bases: Floats) -> Floats:
    """Return the (n, 2) length and width of the ids, from the `object_runs` of labels of `shape`.

    `bases` are as for `measure_shapes`.
    """
    n_ids = len(shapes.times)
    firsts = np.searchsorted(runs[:, 0], np.arange(1, n_ids + 2))
    if bases.shape[-1] == 2:
        sides = np.empty((n_ids, 2))
        hull = np.empty((2 * np.diff(firsts).max(initial=0) + 4, 2), np.int64)
        _narrowest_rectangles(runs, firsts, bases, hull, sides)
    else:
        sides = _principal_boxes(runs, firsts, shape[-2], shapes, bases)
    return np.column_stack([sides.max(axis=1), sides.min(axis=1)])


def _principal_boxes(
    runs: Array, firsts: Array, height: int, shapes: Shapes, bases: Floats
) -> Floats:
    """Return the (n, 3) extents of solids along their principal axes."""
    # Rounding keeps a cube, whose axes could be any, on those of the grid.
    shortest = bases.diagonal(axis1=1, axis2=2).min(axis=1)
    scales = (np.trace(shapes.covariances, axis1=1, axis2=2) + shortest**2)[:, None, None]
    axes = np.linalg.eigh((shapes.covariances / scales).round(9)).eigenvectors.mT
    steps = np.ascontiguousarray(axes @ bases)  # (ids, axes, xyz): how far a voxel's step leads
    extents = np.empty((len(steps), 3))
    _project(runs, firsts, height, steps, extents)
    # The margin is one step, less what the slant across the whole object has already covered.
    slants = np.abs(steps) * (shapes.highs - shapes.lows - 1)[:, None]
    margins = (np.abs(steps) + slants - slants.sum(axis=2, keepdims=True)).max(axis=2).clip(0)
    return np.asarray(np.maximum(extents + margins, np.abs(steps).max(axis=2)))


@kernel
def _project(runs: Array, firsts: Array, height: int, steps: Floats, extents: Floats) -> None:
    """Fill in how far each object's voxel centres spread along each of its three axes."""
    for number in range(len(extents)):
        for axis in range(3):
            step, low, high = steps[number, axis], np.inf, -np.inf
            for run in range(firsts[number], firsts[number + 1]):
                row = runs[run, 1] % height * step[1] + runs[run, 1] // height * step[2]
                for x in runs[run, 2], runs[run, 3] - 1:
                    low, high = min(low, row + x * step[0]), max(high, row + x * step[0])
            extents[number, axis] = high - low


@kernel
def _narrowest_rectangles(
    runs: Array, firsts: Array, bases: Floats, hull: Array, sides: Floats
) -> None:
    """Fill in the two sides of each object's narrowest rectangle. `hull` is scratch space."""
    for number in range(len(sides)):
        n_points = _convex_hull(runs[firsts[number] : firsts[number + 1]], hull)
        basis = bases[number]
        sides[number, 0], sides[number, 1] = basis[0, 0], basis[1, 1]  # For a single pixel
        narrowest = np.inf
        for edge in range(n_points - 1):
            x, y = hull[edge + 1, 0] - hull[edge, 0], hull[edge + 1, 1] - hull[edge, 1]
            if x or y:
                along, across = _rectangle(hull[:n_points], x, y, basis)
                if across < narrowest:
                    narrowest, sides[number, 0], sides[number, 1] = across, along, across


@inline
def _convex_hull(runs: Array, hull: Array) -> int:
    """Fill `hull` with a closed ring of x and y around the runs, and return its length."""
    count = 0
    for is_left in range(2):  # Down the right side, and then up the left
        fixed = max(count, 1)
        for n in range(len(runs) + 1):
            # Each side starts from the far end of the outermost run.
            run = len(runs) - max(n, 1) if is_left else max(n - 1, 0)
            x, y = runs[run, 2] if (n > 0) == is_left else runs[run, 3] - 1, runs[run, 1]
            while count > fixed:
                u, v = hull[count - 2, 0], hull[count - 2, 1]
                if (hull[count - 1, 0] - u) * (y - v) > (hull[count - 1, 1] - v) * (x - u):
                    break
                count -= 1
            hull[count, 0], hull[count, 1] = x, y
            count += 1
    return count


@inline
def _rectangle(hull: Array, x: int, y: int, basis: Floats) -> tuple[float, float]:
    """Return the hull's extent along and across the step (x, y), each with its margin."""
    divisor, rest = abs(x), abs(y)
    while rest:
        divisor, rest = rest, divisor % rest
    x, y = x // divisor, y // divisor
    width, skew, height = basis[0, 0], basis[0, 1], basis[1, 1]
    u, v = x * width + y * skew, y * height
    back, front, low, high = np.inf, -np.inf, np.inf, -np.inf
    for point in range(len(hull)):
        a, b = hull[point, 0] * width + hull[point, 1] * skew, hull[point, 1] * height
        back, front = min(back, a * u + b * v), max(front, a * u + b * v)
        low, high = min(low, a * v - b * u), max(high, a * v - b * u)
    # A margin is the distance between neighbouring lines of pixel centres in that direction.
    step = math.sqrt(u * u + v * v)
    along = (front - back) / step + step / (x * x + y * y)
    return along, (high - low + width * height) / step
