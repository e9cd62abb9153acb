"""The round field of view of a Petri dish, a well or an eyepiece.

It is a Hough transform for circles that uses the gradient's direction (Kimme, Ballard and Sklansky,
1975). The normals of long edges meet at the centre, and a rim is a radius at which such edges go
most of the way round.
"""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, Mask
from segment.filters.blur import gaussian_blur
from segment.measure.thresholds import quantile_of, sample_of

_LEAST_RADIUS = 0.3  # Of the image's shorter side
_LEAST_COHERENCE = 0.8  # Of the structure tensor, which is 1 along a straight edge
_OVER_NOISE = 3.0  # Times the median gradient magnitude
_STEP = 2  # Between the pixels that are looked at. A blurred edge is wider than that.
_N_ANGLES = 72
_RING_WIDTH = 0.01  # As a share of its radius
_N_RINGS = 100
_MOST_SLANT = 0.15  # The sine of the angle between an edge's normal and the way to the centre
_RIM_COVERAGE, _WALL_COVERAGE = 0.6, 0.35  # Shares of the whole circle
_WALL_RINGS = 20  # The wall and the meniscus lie within so many rings inside the rim.
# A dish that is seen from up to 25° off its axis is an ellipse. These are the shapes to try.
_STRETCHES = [0, *(size * 1j ** (turn / 2) for size in (0.02, 0.045) for turn in range(8))]


class Dish(NamedTuple):
    """An ellipse in pixel coordinates, written as complex numbers x + iy."""

    center: complex
    radius: float
    stretch: complex  # Its magnitude is the ellipse's departure from a circle.

    def scaled(self, factor: float) -> "Dish":
        """Return the dish in an image that is `factor` times as large."""
        return Dish(self.center * factor, self.radius * factor, self.stretch)

    def contains(self, x: Array, y: Array) -> Mask:
        """Return the mask of the inside, given the `x` of each column and the `y` of each row."""
        # Along a row, the squared distance from the centre is a parabola in x.
        slope = 1 + self.stretch
        starts = _rounded(1j * y - self.center, self.stretch) / slope
        squares = (self.radius / abs(slope)) ** 2 - starts.imag**2
        half_widths, middles = np.sqrt(squares.clip(0))[:, None], -starts.real[:, None]
        return np.asarray((middles - half_widths < x) & (x < middles + half_widths))


def find_dish(plane: Array) -> Dish | None:
    """Return the inside of the wall of a dish that fills much of an (h, w) image, if there is one.

    The image should be 200 to 400 pixels a side. NaN is left out.
    """
    side = min(plane.shape)
    if side < _N_ANGLES:
        return None
    points, normals = _long_edges(plane)
    if len(points) < side / _STEP**2:
        return None
    center = _meeting_point(points, normals, complex(*plane.shape[::-1]) / 2)
    offsets = points - center
    offsets = offsets[(np.abs(_sines(offsets, normals)) < _MOST_SLANT)]
    if len(offsets) < side / _STEP**2:
        return None
    coverages = _coverages(offsets.astype(np.complex64) / side)
    shape, rim = np.unravel_index(coverages.argmax(), coverages.shape)
    if coverages[shape, rim] < _RIM_COVERAGE:
        return None
    first = max(int(rim) - _WALL_RINGS, 0)
    innermost = first + np.argmax(coverages[shape, first:] > _WALL_COVERAGE) - 1  # Clear of it
    radius = _LEAST_RADIUS * side * np.exp(_RING_WIDTH * innermost)
    return Dish(center, float(radius), complex(_STRETCHES[shape]))


def _long_edges(plane: Array) -> tuple[Array, Array]:
    """Return the places and the unit normals of the pixels on long edges, as complex numbers."""
    blurred = gaussian_blur(plane, 1.0)
    across = blurred[1:-1:_STEP, 2::_STEP] - blurred[1:-1:_STEP, :-2:_STEP]
    down = blurred[2::_STEP, 1:-1:_STEP] - blurred[:-2:_STEP, 1:-1:_STEP]
    tensor = np.stack([across * across - down * down, 2 * across * down, across**2 + down**2])
    is_long = tensor[2] > _OVER_NOISE**2 * quantile_of(sample_of(tensor[2]), 0.5)
    cosines, sines, energies = gaussian_blur(tensor, 2.0 / _STEP)
    is_long &= cosines**2 + sines**2 > (_LEAST_COHERENCE * energies) ** 2
    y, x = np.divmod(np.flatnonzero(is_long), is_long.shape[1])
    angles = np.arctan2(sines[y, x], cosines[y, x]) / 2
    return _STEP * (x + 1j * y) + (1.5 + 1.5j), np.cos(angles) + 1j * np.sin(angles)


def _meeting_point(points: Array, normals: Array, center: complex) -> complex:
    """Return the point that most normals pass through, by reweighted least squares."""
    tangents = np.stack([-normals.imag, normals.real])
    reaches = tangents[0] * points.real + tangents[1] * points.imag
    for tolerance in 0.4, 0.2, 0.1, 0.05, 0.05:
        weighted = tangents / (1 + (_sines(points - center, normals) / tolerance) ** 2) ** 2
        ((xx, xy), (_, yy)), (x, y) = (weighted @ tangents.T).tolist(), weighted @ reaches
        if determinant := xx * yy - xy * xy:  # Otherwise all edges are parallel.
            center = complex(yy * x - xy * y, xx * y - xy * x) / determinant
    return center


def _sines(offsets: Array, normals: Array) -> Floats:
    return np.asarray((offsets * normals.conj()).imag / (np.abs(offsets) + 1))


def _rounded(offsets: Array, stretch: complex | Array) -> Array:
    """Return offsets from an ellipse's centre after the linear map that makes it a circle."""
    return np.asarray(offsets + stretch * offsets.conj())


def _coverages(offsets: Array) -> Floats:
    """Return (stretches, rings): the share of angles at which a ring or a neighbour has an edge."""
    lengths = np.abs(_rounded(offsets, np.array(_STRETCHES, offsets.dtype)[:, None]))
    rings = np.log(lengths / _LEAST_RADIUS + 1e-9) / _RING_WIDTH + 2
    angles = ((np.angle(offsets) / (2 * np.pi) + 1) * _N_ANGLES).astype(int) % _N_ANGLES
    # Two rings at either end lie outside the range, and the outer one takes all that is beyond.
    has_edge = np.zeros((len(_STRETCHES), _N_RINGS + 4, _N_ANGLES), bool)
    places = rings.clip(0, _N_RINGS + 3).astype(int) * _N_ANGLES + angles
    np.put_along_axis(has_edge.reshape(len(_STRETCHES), -1), places, True, axis=1)
    is_near = has_edge[:, 1:-3] | has_edge[:, 2:-2] | has_edge[:, 3:-1]
    return np.asarray(is_near.sum(axis=2, dtype=np.uint8) / _N_ANGLES)
