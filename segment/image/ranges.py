"""Which values count as 0 and 1: a picture's nominal range, or what a measurement holds."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from segment.arrays import Array, Floats, Mask, frozen, kernel_mask, strips
from segment.errors import InputError
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import WIDTH, as_lanes, bits, first_lane, first_lanes, load
from segment.jit.parts import claim, run_parts

Bounds = tuple[float, float]

_MOST_HOT_SHARE = 0.01  # More lone pixels than this are what the image shows.
_MOST_LISTED = 1000
_VALUES_PER_PART = 1 << 20


class Extrema(NamedTuple):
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


WHITES = {"float": (1.0, 255.0), "integer": (255.0, 65535.0)}
"""The values that are white in pictures, by the way that they are stored."""

# Unless the file says so, only data whose top reaches this share of a white is a picture.
# A quarter of 65,535 is past what 14-bit cameras give.
_LEAST_TOP = {1.0: 0.25, 255.0: 0.5, 65535.0: 0.25}
_LEAST_SPAN = 0.125
_OVERSHOOT = 0.25  # What resizing and sharpening add to floats
_LARGEST, _SMALLEST = 1e140, 1e-140  # Sums of squares have to fit in float64.


class ValueRange(NamedTuple):
    """How raw values become features: `(value - low) / span`."""

    storage: str  # "uint8", "integer" or "float": the kind of data that the range was made for
    low: float
    span: float

    @classmethod
    def between(cls, storage: str, low: float, high: float) -> Self:
        return cls(storage, float(low), float(high - low or abs(low) or 1))

    @property
    def is_nominal(self) -> bool:
        """Whether it runs from black to a white: to 1, or to the top of 8 or more bits."""
        n_bits = np.log2(self.span + 1)
        return self.low == 0 and (self.span == 1 or (n_bits >= 8 and n_bits % 1 == 0))


BYTES = ValueRange("uint8", 0.0, 255.0)


def storage_of(dtype: np.dtype[Any]) -> str:
    return "uint8" if dtype.char in "B?" else "float" if dtype.kind == "f" else "integer"


@dataclass(frozen=True)
class RangeStatistics:
    """All that the range is decided from. It adds up over chunks and images."""

    storage: str
    n_channels: int
    white: float | None  # If the file says that it is a picture
    stated: Bounds | None  # By the user
    extent: Extrema | None  # None for bytes
    byte_whites: frozenset[float]  # The whites on which all values are levels of an 8-bit picture

    def joined(self, other: Self) -> Self:
        whites = [survey.white for survey in (self, other) if survey.white]
        return replace(
            self,
            n_channels=max(self.n_channels, other.n_channels),
            white=max(whites, default=None),
            extent=self.extent and other.extent and self.extent.joined(other.extent),
            byte_whites=self.byte_whites & other.byte_whites,
        )

    @property
    def range(self) -> ValueRange:
        if self.stated:
            return ValueRange.between(self.storage, *self.stated)
        if white := self._picture_white():
            return ValueRange(self.storage, 0.0, white)
        low, high = self._extremes
        if max(-low, high) > _LARGEST or 0 < high - low < _SMALLEST:
            raise InputError(f"values from {low:g} to {high:g} cannot be squared; rescale them")
        return ValueRange.between(self.storage, low, high)

    @property
    def hot_beyond(self) -> Bounds | None:
        """The bounds beyond which a value is a hot pixel's, if any is. None in the range is."""
        if self.extent is None:
            return None
        low, high = self.extent.extremes
        if white := self._picture_white():
            low, high = min(low, -_OVERSHOOT * white), max(high, (1 + _OVERSHOOT) * white)
        if self.stated:
            low, high = min(low, self.stated[0]), max(high, self.stated[1])
        outliers = self.extent.outliers
        return (low, high) if ((outliers < low) | (outliers > high)).any() else None

    def range_under(self, fitted: ValueRange) -> ValueRange:
        """The range to use with a model of pictures that were stored another way."""
        low, high = self._extremes
        if self.storage == "uint8" or self.white:
            return self.range
        if self.storage == "float" and self._is_within(1.0):
            return ValueRange("float", 0.0, 1.0)
        if fitted.storage != "uint8" and fitted.span != 1:
            return fitted
        for white in WHITES[self.storage]:
            is_clear = white != 65535 or high > _LEAST_TOP[white] * white
            if is_clear and self._is_within(white):
                return ValueRange(self.storage, 0.0, white)
        raise InputError(
            f"the model is for pictures, and values from {low:g} to {high:g} do not say which is "
            "white; state it with --range (value_range), such as 0,4095"
        )

    @property
    def _extremes(self) -> Bounds:
        return self.extent.extremes if self.extent else (0.0, 255.0)

    def _picture_white(self) -> float | None:
        if self.storage == "uint8" or self.white:
            return self.white or 255.0
        if self.n_channels != 3 and (self.n_channels, self.storage) != (1, "float"):
            return None
        low, high = self._extremes
        for white in WHITES[self.storage]:
            fills = high > _LEAST_TOP[white] * white and high - low >= _LEAST_SPAN * white
            is_copy = self.n_channels == 3 and white in self.byte_whites
            if is_copy or (fills and self._is_within(white)):
                return white
        return None

    def _is_within(self, white: float) -> bool:
        low, high = self._extremes
        margin = _OVERSHOOT * white if self.storage == "float" else 0
        return -margin <= low and high <= white + margin
