"""What values an image holds, in a form that adds up over chunks and images.

A hot pixel is one far beyond all the values that neighbours share. A sensor's faults stay in the
same place from plane to plane, so only the eight neighbours within a plane count.
"""

from typing import NamedTuple, Self

import numpy as np

from segment.arrays import Array, Floats, Mask, frozen, kernel_mask, strips
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import WIDTH, as_lanes, bits, first_lane, first_lanes, load
from segment.jit.parts import claim, run_parts

Bounds = tuple[float, float]

_MOST_HOT_SHARE = 0.01  # More lone pixels than this are what the image shows.
_MOST_LISTED = 1000
_VALUES_PER_PART = 1 << 20


class Extent(NamedTuple):
    n_pixels: int
    shared: Bounds  # The extremes that some pixel reaches together with two of its neighbours
    usual: Bounds  # The extremes of all values but the outliers
    outliers: Floats  # The values that lay beyond the fence of their own part

    @classmethod
    def of(cls, values: Array, included: Mask | None, n_pixels: int, threads: int) -> Self:
        height, width, n_channels = values.shape[-3:]
        rows = frozen(values).reshape(-1, width * n_channels)
        found = np.empty((min(len(rows), -(-values.size // _VALUES_PER_PART)), 4))
        image = _Image(rows, kernel_mask(included), height, width, n_channels)
        run_parts(_survey, len(found), threads, image, found)
        lows, highs = found[:, ::2].min(axis=0).tolist(), found[:, 1::2].max(axis=0).tolist()
        whole, shared = zip(lows, highs, strict=True)
        low, high = _fence(shared)
        if not n_pixels or (low <= whole[0] and whole[1] <= high):
            return cls(n_pixels, shared, whole, np.empty(0))
        flat, usual, outliers = values.reshape(-1, n_channels), _extremes(np.empty(0)), []
        for part in strips(*flat.shape):
            strip = flat[part] if included is None else flat[part][included.ravel()[part]]
            is_beyond = (strip < np.float64(low)) | (strip > np.float64(high))
            outliers.append(strip[is_beyond])
            usual = _around(usual, _extremes(strip[~is_beyond]))
        if sum(map(len, outliers)) > max(_MOST_LISTED, _MOST_HOT_SHARE * n_pixels):
            return cls(n_pixels, whole, whole, np.empty(0))
        return cls(n_pixels, shared, usual, np.concatenate(outliers, dtype=np.float64))

    def joined(self, other: Self) -> Self:
        """The extent of both parts together. The fence can only widen."""
        shared = _around(self.shared, other.shared)
        low, high = _fence(shared)
        outliers = np.concatenate([self.outliers, other.outliers])
        is_within = (low <= outliers) & (outliers <= high)
        usual = _around(_around(self.usual, other.usual), _extremes(outliers[is_within]))
        return type(self)(self.n_pixels + other.n_pixels, shared, usual, outliers[~is_within])

    @property
    def extremes(self) -> Bounds:
        """The lowest and the highest value that is no hot pixel's."""
        is_few = len(self.outliers) <= _MOST_HOT_SHARE * self.n_pixels
        # On a flat ground, lone pixels are all that there is to see.
        if is_few and self.shared[0] < self.shared[1]:
            return self.usual
        return _around(self.usual, _extremes(self.outliers))


def _fence(shared: Bounds) -> Bounds:
    span = max(shared[1] - shared[0], 0)
    return shared[0] - span, shared[1] + span


def _around(a: Bounds, b: Bounds) -> Bounds:
    return min(a[0], b[0]), max(a[1], b[1])


def _extremes(values: Array) -> Bounds:
    return (float(values.min()), float(values.max())) if values.size else (np.inf, -np.inf)


class _Image(NamedTuple):
    rows: Array  # Of all planes, each with its pixels' channels side by side
    included: Mask
    height: int
    width: int
    n_channels: int


@kernel
def _survey(queue: Array, image: _Image, found: Floats) -> None:
    """After each part: the extremes that this thread has met, and the extreme shared values."""
    n_rows, length = image.rows.shape
    lowest, highest, low, high = np.inf, -np.inf, np.inf, -np.inf
    for part in claim(queue):
        for row in range(part * n_rows // len(found), (part + 1) * n_rows // len(found)):
            for first in range(0, length, WIDTH):
                beyond = first_lanes(min(WIDTH, length - first))
                if beyond == -1:  # Soon nearly all values lie within the shared ones.
                    lanes = as_lanes(load(image.rows, (row, first)), np.float64)
                    beyond = bits(lanes < low) | bits(lanes > high)
                while beyond:
                    place = first + first_lane(beyond)
                    beyond &= beyond - 1
                    x, value = place // image.n_channels, np.float64(image.rows[row, place])
                    if not low <= value <= high and _counts(image, row, x):
                        floor, ceiling = _second_extremes(image, row, x, place)
                        lowest, highest = min(lowest, value), max(highest, value)
                        low, high = min(low, max(value, floor)), max(high, min(value, ceiling))
        found[part, 0], found[part, 1], found[part, 2], found[part, 3] = lowest, highest, low, high


@inline
def _counts(image: _Image, row: int, x: int) -> bool:
    return len(image.included) == 0 or image.included[row * image.width + x] != 0


@inline
def _second_extremes(image: _Image, row: int, x: int, place: int) -> tuple[float, float]:
    """The second lowest and second highest of a value's neighbours: infinite if it lacks two."""
    least = second_least = np.inf
    most = second_most = -np.inf
    y = row % image.height
    for down in range(-min(y, 1), min(image.height - y, 2)):
        for right in range(-min(x, 1), min(image.width - x, 2)):
            if (down or right) and _counts(image, row + down, x + right):
                value = np.float64(image.rows[row + down, place + right * image.n_channels])
                least, second_least = min(least, value), min(second_least, max(least, value))
                most, second_most = max(most, value), max(second_most, min(most, value))
    if second_least == np.inf:
        return -np.inf, np.inf
    return second_least, second_most
