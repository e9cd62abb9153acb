"""Which values count as 0 and 1: a picture's nominal range, or what a measurement holds."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from segment.errors import InputError
from segment.image.extent import Bounds, Extent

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
class Survey:
    """All that the range is decided from. It adds up over chunks and images."""

    storage: str
    n_channels: int
    white: float | None  # If the file says that it is a picture
    stated: Bounds | None  # By the user
    extent: Extent | None  # None for bytes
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
