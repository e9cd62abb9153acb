"""Smooth outlines: lines and cubic Bézier curves, fitted to each border between two regions.

The true edge passes within half a pixel of the middle of every pixel side on a contour. So curves
are fitted to those middles by least squares, and split in two until they are that close. This
follows Schneider, "An algorithm for automatically fitting digitized curves" (1990).
"""

import math
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, Mask
from segment.jit.compiler import inline, kernel
from segment.measure.contours import Outlines, SharedBorders, ranges, shared_borders, starts_of

_PASSES = 5  # Of smoothing, which gives the curves their joints and directions
_MOST_SHIFT = 0.3  # How far smoothing may move a sample. It is in pixels, as are the tolerances.
# A long curve may stray further than a short one, or it would follow the stairs of a gentle slope.
_TOLERANCE, _TOLERANCE_PER_STEP, _MOST_TOLERANCE = 0.36, 0.015, 0.9
_LINE_FACTOR = 1.3  # A line's ends are corners of pixels, and so off the true edge themselves.
_LEAST_COSINE = -0.2  # A curve that turned further would cut the tips off thin shapes.
_TANGENT_STEPS = 16


class Curves(NamedTuple):
    """Rings of Bézier segments. Two neighbours have the same segments, in opposite directions."""

    segments: Floats  # (n, 4, 2): start, two control points and end
    is_line: Mask
    ring_starts: Array  # Into the segments, and then their end


class _FitPoints(NamedTuple):
    """The points that one border is fitted to: its ends, and the middles of its steps."""

    raw: Floats  # (n, 2)
    smooth: Floats  # The same, after Taubin smoothing
    arc_lengths: Floats  # Along the smoothed polyline, up to each sample
    tangents: Floats  # Unit vectors, set only where two segments join


def smooth_outlines(labels: Array, outlines: Outlines) -> tuple[Curves, Mask]:
    """Return the curves of (y, x) `labels`, and which segments are shared with a later ring.

    The `outlines` must have been traced with `every_step`.
    """
    borders = shared_borders(labels, outlines)
    segments, is_line, starts = _fitted(borders)
    counts, uses = np.diff(starts)[borders.uses], borders.uses
    is_back = np.repeat(borders.is_reversed, counts)
    # Counting up from minus the last index runs through a border backwards.
    firsts = np.where(borders.is_reversed, 1 - starts[uses + 1], starts[uses])
    order = np.abs(ranges(firsts, counts))
    drawn = segments[order].clip(0, labels.shape[::-1])
    drawn[is_back] = drawn[is_back, ::-1]
    is_seam = np.repeat((np.bincount(uses) > 1)[uses], counts) & ~is_back
    return Curves(drawn, is_line[order], starts_of(counts)[borders.ring_starts]), is_seam


def _fitted(borders: SharedBorders) -> tuple[Floats, Mask, Array]:
    """Return the (n, 4, 2) segments of all borders, which are lines, and each border's first."""
    n_points, room = len(borders.points), int(np.diff(borders.starts).max(initial=0)) + 1
    most = n_points + len(borders.is_loop)
    curves = Curves(np.empty((most, 4, 2)), np.empty(most, bool), np.zeros_like(borders.starts))
    raw, smooth, tangents = np.empty((3, room, 2))
    samples, ends = _FitPoints(raw, smooth, np.empty(room), tangents), np.empty(room, np.int64)
    _fit(borders.points, borders.starts, borders.is_loop, samples, ends, curves)
    return curves


@kernel
def _fit(
    points: Array, starts: Array, loops: Mask, samples: _FitPoints, ends: Array, curves: Curves
) -> None:
    """Fill `curves` with each border's segments. `ends` is a stack of the joints still ahead."""
    count = 0
    for border in range(len(loops)):
        is_loop = loops[border]
        last = _sample(points[starts[border] : starts[border + 1]], is_loop, samples)
        _smooth(samples, last, is_loop)
        _set_tangent(samples, 0, last // 8, last, is_loop)
        _set_tangent(samples, last, last // 8, last, is_loop)
        first, n_ends, ends[0] = 0, 1, last
        while n_ends:
            end, segment = ends[n_ends - 1], curves.segments[count]
            curves.is_line[count] = not is_loop and _fits_line(samples, first, end, last, segment)
            if curves.is_line[count] or _fits_cubic(samples, first, end, segment):
                first, n_ends, count = end, n_ends - 1, count + 1
            else:
                ends[n_ends] = (first + end) // 2
                _set_tangent(samples, ends[n_ends], (end - first) // 6, last, is_loop)
                n_ends += 1
        curves.ring_starts[border + 1] = count


@inline
def _sample(points: Array, is_loop: bool, samples: _FitPoints) -> int:
    """Fill in a border's raw samples, and return the last index. A loop repeats its first."""
    n_steps, raw, lead = len(points) - 1, samples.raw, 0 if is_loop else 1
    for axis in range(2):
        raw[0, axis] = points[0, axis]
        for step in range(n_steps):
            raw[lead + step, axis] = (points[step, axis] + points[step + 1, axis]) / 2
        raw[lead + n_steps, axis] = raw[0, axis] if is_loop else points[n_steps, axis]
    return lead + n_steps


@inline
def _laplacian_step(line: Floats, last: int, is_loop: bool, share: float) -> None:
    """Move each point by a `share` of the way to the middle of its two neighbours."""
    before = line[0]
    if is_loop:
        line[0] += share * ((line[last - 1] + line[1]) / 2 - before)
    for at in range(1, last):
        own = line[at]
        line[at] += share * ((before + line[at + 1]) / 2 - own)
        before = own
    if is_loop:
        line[last] = line[0]


@inline
def _smooth(samples: _FitPoints, last: int, is_loop: bool) -> None:
    """Fill in the smooth samples and arc lengths, without shrinking the shape (Taubin, 1995)."""
    most = min(_MOST_SHIFT, last / 50)  # A speck has no stairs, and would all but vanish.
    for axis in range(2):
        raw, line = samples.raw[:, axis], samples.smooth[:, axis]
        for at in range(last + 1):
            line[at] = raw[at]
        for _ in range(_PASSES):
            _laplacian_step(line, last, is_loop, 0.5)
            _laplacian_step(line, last, is_loop, 0.5)
            _laplacian_step(line, last, is_loop, -1.0)
        for at in range(last + 1):
            line[at] = min(max(line[at], raw[at] - most), raw[at] + most)
    samples.arc_lengths[0] = 0.0
    for at in range(last):
        x, y = _offset(samples.smooth, at, at + 1)
        samples.arc_lengths[at + 1] = samples.arc_lengths[at] + math.sqrt(x * x + y * y) + 1e-9


@inline
def _offset(points: Floats, start: int, end: int) -> tuple[float, float]:
    return points[end, 0] - points[start, 0], points[end, 1] - points[start, 1]


@inline
def _set_tangent(samples: _FitPoints, at: int, span: int, last: int, is_loop: bool) -> None:
    """Set the tangent at a sample, from the chord over about `span` samples to either side."""
    span = min(max(span, 1), _TANGENT_STEPS)
    before, after = max(at - span, 0), min(at + span, last)
    if is_loop:
        before, after = (at - span) % last, (at + span) % last
    x, y = _offset(samples.smooth, before, after)
    length = math.sqrt(x * x + y * y) + 1e-9
    samples.tangents[at, 0], samples.tangents[at, 1] = x / length, y / length


@inline
def _cosine(samples: _FitPoints, first: int, end: int) -> float:
    """Return the cosine of the angle between the tangents at two samples."""
    start, finish = samples.tangents[first], samples.tangents[end]
    return float(start[0] * finish[0] + start[1] * finish[1])


@inline
def _tolerance(n_steps: int) -> float:
    """Return how many pixels a segment of `n_steps` may lie from its samples."""
    return min(_TOLERANCE + _TOLERANCE_PER_STEP * n_steps, _MOST_TOLERANCE)


@inline
def _set_controls(
    samples: _FitPoints, first: int, end: int, out: float, back: float, into: Floats
) -> None:
    """Fill the (4, 2) `into` with a cubic whose handles have the lengths `out` and `back`."""
    for axis in range(2):
        into[0, axis], into[3, axis] = samples.smooth[first, axis], samples.smooth[end, axis]
        into[1, axis] = into[0, axis] + out * samples.tangents[first, axis]
        into[2, axis] = into[3, axis] - back * samples.tangents[end, axis]


@inline
def _fits_line(samples: _FitPoints, first: int, end: int, last: int, segment: Floats) -> bool:
    """Return whether a line fits the samples, and if so write it to `segment`.

    Only a whole border becomes a line, as a part would make kinks at its joints.
    """
    x, y = _offset(samples.smooth, first, end)
    if end - first < last or x == y == 0:
        return False
    limit = _LINE_FACTOR * _tolerance(last) * math.sqrt(x * x + y * y)
    for at in range(first, end):
        u, v = _offset(samples.raw, first, at)
        if abs(x * v - y * u) > limit:
            return False
    _set_controls(samples, first, end, 0.0, 0.0, segment)
    return True


@inline
def _fits_cubic(samples: _FitPoints, first: int, end: int, segment: Floats) -> bool:
    """Write the best cubic to `segment`, and return whether it fits the samples."""
    arc_lengths, length = samples.arc_lengths, samples.arc_lengths[end] - samples.arc_lengths[first]
    out, back = _handles(samples, first, end)
    if not (length / 10 < out < length and length / 10 < back < length):
        out = back = length / 3
    _set_controls(samples, first, end, out, back, segment)
    if _cosine(samples, first, end) < _LEAST_COSINE and end - first > 1:
        return False
    for at in range(first + 1, end):
        share = (arc_lengths[at] - arc_lengths[first]) / length
        if _distance(segment, share, samples.raw[at]) > _tolerance(end - first):
            return False
    return True


@inline
def _handles(samples: _FitPoints, first: int, end: int) -> tuple[float, float]:
    """Return the lengths of the two handles that fit the samples best, by least squares."""
    arc_lengths, start, finish = samples.arc_lengths, samples.tangents[first], samples.tangents[end]
    cosine = _cosine(samples, first, end)
    x, y = _offset(samples.smooth, first, end)
    outs = mixed = backs = pull_out = pull_back = 0.0
    for at in range(first + 1, end):
        t = (arc_lengths[at] - arc_lengths[first]) / (arc_lengths[end] - arc_lengths[first])
        out, back = 3 * t * (1 - t) * (1 - t), 3 * t * t * (1 - t)
        u, v = _offset(samples.smooth, first, at)
        u, v = u - (back + t * t * t) * x, v - (back + t * t * t) * y
        outs, mixed, backs = outs + out * out, mixed - out * back * cosine, backs + back * back
        pull_out += out * (u * start[0] + v * start[1])
        pull_back -= back * (u * finish[0] + v * finish[1])
    determinant = outs * backs - mixed * mixed + 1e-12
    return (
        (pull_out * backs - pull_back * mixed) / determinant,
        (pull_back * outs - pull_out * mixed) / determinant,
    )


@inline
def _evaluate(controls: Floats, t: float) -> tuple[float, float]:
    """Return one coordinate of a cubic Bézier curve at `t`, and its derivative."""
    a, b, c, d, s = controls[0], controls[1], controls[2], controls[3], 1 - t
    near, far = s * s * a + 2 * s * t * b + t * t * c, s * s * b + 2 * s * t * c + t * t * d
    return s * near + t * far, 3 * (far - near)


@inline
def _distance(segment: Floats, t: float, point: Floats) -> float:
    """Return the distance from a point to the curve, after one Newton step from `t` towards it."""
    (x, dx), (y, dy) = _evaluate(segment[:, 0], t), _evaluate(segment[:, 1], t)
    t += ((point[0] - x) * dx + (point[1] - y) * dy) / (dx * dx + dy * dy + 1e-12)
    t = min(max(t, 0.0), 1.0)
    x, y = _evaluate(segment[:, 0], t)[0] - point[0], _evaluate(segment[:, 1], t)[0] - point[1]
    return math.sqrt(x * x + y * y)
