"""Intensity normalisation: which raw values count as 0 and as 1.

A picture has a nominal range from black to white. Measurements have the range of their values,
leaving out hot pixels: isolated values far beyond any that neighbouring pixels support. A sensor's
faults stay in place from plane to plane, so only the eight neighbours within a plane count.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from segment.arrays import Array, Floats, Mask, frozen, kernel_mask, strips
from segment.errors import InputError
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import WIDTH, as_lanes, bits, first_lane, first_lanes, load
from segment.jit.parts import claim, run_parts
from segment.notices import notify

Bounds = tuple[float, float]

_MOST_HOT_SHARE = 0.01  # A larger fraction of isolated pixels is content, and not a fault.
_MOST_LISTED = 1000
_VALUES_PER_PART = 1 << 20

WHITES = {"float": (1.0, 255.0), "integer": (255.0, 65535.0)}
"""The values that may stand for white in a picture, for each kind of storage."""

# Unless the file says so, data is a picture only if its maximum exceeds this fraction of white.
# A quarter of 65,535 is past what 14-bit cameras give.
_LEAST_TOP = {1.0: 0.25, 255.0: 0.5, 65535.0: 0.25}
_LEAST_SPAN = 0.125
_OVERSHOOT = 0.25  # What resizing and sharpening add to floats
_BRIGHTEST = 16  # Floats up to this may be 0..1 with highlights, or normalised.
_LARGEST, _SMALLEST = 1e140, 1e-140  # Sums of squares have to fit in float64.


class ValueRange(NamedTuple):
    """The normalisation of raw values to features: `(value - low) / span`."""

    storage: str  # "uint8", "integer" or "float": the kind of data that the range was made for
    low: float
    span: float

    @classmethod
    def between(cls, storage: str, low: float, high: float) -> Self:
        """Return the range from `low` to `high`, with a nonzero span even if they are equal."""
        return cls(storage, float(low), float(high - low or abs(low) or 1))

    @property
    def is_nominal(self) -> bool:
        """Whether it runs from 0 to a usual white: 1, or the largest value of 8 or more bits."""
        n_bits = np.log2(self.span + 1)
        return self.low == 0 and (self.span == 1 or (n_bits >= 8 and n_bits % 1 == 0))


BYTES = ValueRange("uint8", 0.0, 255.0)


def storage_of(dtype: np.dtype[Any]) -> str:
    """Return "uint8", "integer" or "float", the kind of storage that a type is."""
    return "uint8" if dtype.char in "B?" else "float" if dtype.kind == "f" else "integer"


class Extrema(NamedTuple):
    """The lowest and highest values of an image, with possible hot pixels listed apart."""

    n_pixels: int
    supported: Bounds  # The most extreme levels that a pixel and two of its neighbours all attain
    inliers: Bounds  # The extremes of all values but the outliers
    outliers: Floats  # The values that lay beyond the fence of their own part

    @classmethod
    def of(cls, values: Array, included: Mask | None, n_pixels: int, threads: int) -> Self:
        """Return the extrema of the `n_pixels` included pixels of (..., H, W, C) `values`."""
        height, width, n_channels = values.shape[-3:]
        rows = frozen(values).reshape(-1, width * n_channels)
        found = np.empty((min(len(rows), -(-values.size // _VALUES_PER_PART)), 4))
        image = _StackedRows(rows, kernel_mask(included), height, width, n_channels)
        run_parts(_find_extrema, len(found), threads, image, found)
        lows, highs = found[:, ::2].min(axis=0).tolist(), found[:, 1::2].max(axis=0).tolist()
        whole, supported = zip(lows, highs, strict=True)
        low, high = _fence(supported)
        if not n_pixels or (low <= whole[0] and whole[1] <= high):
            return cls(n_pixels, supported, whole, np.empty(0))
        flat, inliers, outliers = values.reshape(-1, n_channels), _extremes(np.empty(0)), []
        for part in strips(*flat.shape):
            strip = flat[part] if included is None else flat[part][included.ravel()[part]]
            is_beyond = (strip < np.float64(low)) | (strip > np.float64(high))
            outliers.append(strip[is_beyond])
            inliers = _union(inliers, _extremes(strip[~is_beyond]))
        if sum(map(len, outliers)) > max(_MOST_LISTED, _MOST_HOT_SHARE * n_pixels):
            return cls(n_pixels, whole, whole, np.empty(0))
        return cls(n_pixels, supported, inliers, np.concatenate(outliers, dtype=np.float64))

    def joined(self, other: Self) -> Self:
        """Return the extrema of both parts together, in which some outliers may become inliers."""
        supported = _union(self.supported, other.supported)
        low, high = _fence(supported)
        outliers = np.concatenate([self.outliers, other.outliers])
        is_within = (low <= outliers) & (outliers <= high)
        inliers = _union(_union(self.inliers, other.inliers), _extremes(outliers[is_within]))
        return type(self)(self.n_pixels + other.n_pixels, supported, inliers, outliers[~is_within])

    @property
    def extremes(self) -> Bounds:
        """The lowest and the highest value, not counting hot pixels."""
        is_few = len(self.outliers) <= _MOST_HOT_SHARE * self.n_pixels
        # On a constant background, isolated pixels are the content.
        if is_few and self.supported[0] < self.supported[1]:
            return self.inliers
        return _union(self.inliers, _extremes(self.outliers))


@dataclass(frozen=True)
class RangeStatistics:
    """The statistics that determine a value range. Those of chunks or images can be joined."""

    storage: str
    n_channels: int
    white: float | None  # If the file says that it is a picture
    stated: Bounds | None  # By the user
    extrema: Extrema | None  # None for bytes
    byte_whites: frozenset[float]  # The whites for which the values are rescaled 8-bit levels

    @classmethod
    def of_bytes(cls, n_channels: int, stated: Bounds | None) -> Self:
        """Return the statistics of an 8-bit image, whose range does not depend on its values."""
        return cls("uint8", n_channels, None, stated, None, frozenset())

    def joined(self, other: Self) -> Self:
        """Return the statistics of both images together."""
        whites = [statistics.white for statistics in (self, other) if statistics.white]
        return replace(
            self,
            n_channels=max(self.n_channels, other.n_channels),
            white=max(whites, default=None),
            extrema=self.extrema and other.extrema and self.extrema.joined(other.extrema),
            byte_whites=self.byte_whites & other.byte_whites,
        )

    @property
    def range(self) -> ValueRange:
        """The range that the user stated, or else a picture's nominal one, or else the extremes."""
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
        """The bounds outside which a value is a hot pixel, or None if there are no hot pixels.

        The bounds always contain the range.
        """
        if self.extrema is None:
            return None
        low, high = self.extrema.extremes
        if white := self._picture_white():
            low, high = min(low, -_OVERSHOOT * white), max(high, (1 + _OVERSHOOT) * white)
        if self.stated:
            low, high = min(low, self.stated[0]), max(high, self.stated[1])
        outliers = self.extrema.outliers
        return (low, high) if ((outliers < low) | (outliers > high)).any() else None

    def range_under(self, fitted: ValueRange) -> ValueRange:
        """Return this image's range for a model fitted on pictures of another storage type."""
        low, high = self._extremes
        if self.storage == "uint8" or self.white:
            return self.range
        if self.storage == "float" and self._is_within(1.0):
            return ValueRange("float", 0.0, 1.0)
        if fitted.storage != "uint8" and fitted.span != 1:
            return fitted
        for white in WHITES[self.storage]:
            is_clear = white != 65535 or high > _LEAST_TOP[white] * white
            if self.storage == "float":  # A normalised tensor would pass for a black picture.
                is_clear = not self._is_centered and (
                    high > _BRIGHTEST or white in self.byte_whites
                )
            if is_clear and self._is_within(white):
                return ValueRange(self.storage, 0.0, white)
        raise InputError(
            f"the model is for pictures, and values from {low:g} to {high:g} do not say which is "
            "white; state it with --range (value_range), such as 0,4095"
        )

    def note_misfit(self, fitted: ValueRange) -> None:
        """Say so if the values are too negative for a picture in a model's nominal range."""
        low, high = self._extremes
        if self._is_centered and low < -_OVERSHOOT * fitted.span:
            notify(
                f"the model is for values from 0 to {fitted.span:g}, and these run from {low:g} to "
                f"{high:g}; state which are black and white with --range (value_range)"
            )

    @property
    def _is_centered(self) -> bool:
        """Whether the values go further below 0 than overshoot explains."""
        low, high = self._extremes
        return low < -_OVERSHOOT * high

    @property
    def _extremes(self) -> Bounds:
        return self.extrema.extremes if self.extrema else (0.0, 255.0)

    def _picture_white(self) -> float | None:
        """Return the value of white if the image is a picture, or None if it holds measurements."""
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
        """Return whether the values lie from 0 to `white`, allowing floats some overshoot."""
        low, high = self._extremes
        margin = _OVERSHOOT * white if self.storage == "float" else 0
        return -margin <= low and high <= white + margin


def _fence(supported: Bounds) -> Bounds:
    """Return the bounds outside which a value is an outlier: one whole span beyond either end."""
    span = max(supported[1] - supported[0], 0)
    return supported[0] - span, supported[1] + span


def _union(a: Bounds, b: Bounds) -> Bounds:
    return min(a[0], b[0]), max(a[1], b[1])


def _extremes(values: Array) -> Bounds:
    return (float(values.min()), float(values.max())) if values.size else (np.inf, -np.inf)


class _StackedRows(NamedTuple):
    rows: Array  # (planes × height, width × channels)
    included: Mask
    height: int
    width: int
    n_channels: int


@kernel
def _find_extrema(queue: Array, image: _StackedRows, found: Floats) -> None:
    """Fill the (parts, 4) `found` with the minimum, the maximum and the two supported extremes.

    A row covers all the parts that its thread has done so far.
    """
    n_rows, length = image.rows.shape
    lowest, highest, low, high = np.inf, -np.inf, np.inf, -np.inf
    for part in claim(queue):
        for row in range(part * n_rows // len(found), (part + 1) * n_rows // len(found)):
            for first in range(0, length, WIDTH):
                beyond = first_lanes(min(WIDTH, length - first))
                if beyond == -1:  # Soon nearly all values lie within the supported ones.
                    lanes = as_lanes(load(image.rows, (row, first)), np.float64)
                    beyond = bits(lanes < low) | bits(lanes > high)
                while beyond:
                    place = first + first_lane(beyond)
                    beyond &= beyond - 1
                    x, value = place // image.n_channels, np.float64(image.rows[row, place])
                    if not low <= value <= high and _is_included(image, row, x):
                        floor, ceiling = _second_extremes(image, row, x, place)
                        lowest, highest = min(lowest, value), max(highest, value)
                        low, high = min(low, max(value, floor)), max(high, min(value, ceiling))
        found[part, 0], found[part, 1], found[part, 2], found[part, 3] = lowest, highest, low, high


@inline
def _is_included(image: _StackedRows, row: int, x: int) -> bool:
    return len(image.included) == 0 or image.included[row * image.width + x] != 0


@inline
def _second_extremes(image: _StackedRows, row: int, x: int, place: int) -> tuple[float, float]:
    """Return the second lowest and second highest of a value's neighbours in the same channel.

    With fewer than two included neighbours, return −inf and inf.
    """
    least = second_least = np.inf
    most = second_most = -np.inf
    y = row % image.height
    for down in range(-min(y, 1), min(image.height - y, 2)):
        for right in range(-min(x, 1), min(image.width - x, 2)):
            if (down or right) and _is_included(image, row + down, x + right):
                value = np.float64(image.rows[row + down, place + right * image.n_channels])
                least, second_least = min(least, value), min(second_least, max(least, value))
                most, second_most = max(most, value), max(second_most, min(most, value))
    if second_least == np.inf:
        return -np.inf, np.inf
    return second_least, second_most
