"""The feature group of a pixel's own values: its channels as they are, or as Lab."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from segment.arrays import Array, Floats
from segment.errors import InputError
from segment.filters.lab import LAB_SPAN, lab_blocks, to_lab, to_rgb
from segment.image.chunks import Image
from segment.image.grid import Grid
from segment.image.ranges import ValueRange
from segment.notices import counted


@dataclass(frozen=True)
class Color:
    n_channels: int  # Of the image
    space: str
    channels: tuple[int, ...]  # Those picked, of the image or of Lab
    range: ValueRange
    bands: tuple[int, ...] | None = None  # The numbers of those read, unless all were

    def __len__(self) -> int:
        return len(self.channels)

    @property
    def is_lab(self) -> bool:
        return self.space == "lab"

    @property
    def is_plain(self) -> bool:
        """Whether the features are all the image's channels, unconverted."""
        return not self.is_lab and len(self) == self.n_channels

    def units(self, grid: Grid) -> tuple[list[float], list[float]]:
        low, span = (0.0, LAB_SPAN) if self.is_lab else (self.range.low, self.range.span)
        return [low] * len(self), [span] * len(self)

    def blocks(self, cut: Callable[[Sequence[int]], Array], threads: int) -> Array:
        """The raw features as (blocks, features, 64), from a way to `cut` channels into blocks."""
        if not (self.is_lab and self.channels):
            return cut(self.channels)
        lab = lab_blocks(cut(range(self.n_channels)), self.range, threads)
        return lab if len(self) == 3 else np.ascontiguousarray(lab[:, self.channels])

    def values_of(self, raw: Floats, elsewhere: Floats) -> Floats:
        """The pixel values with these raw features. What is not picked is as in `elsewhere`."""
        rest = to_lab(elsewhere, self.range) if self.is_lab else elsewhere
        values = np.tile(rest.astype(np.float64), (len(raw), 1))
        values[:, self.channels] = raw
        return to_rgb(values, self.range)[:, : self.n_channels] if self.is_lab else values

    def adapted_to(self, image: Image) -> Self:
        """The same features for another image, which may store its colours another way."""
        if image.n_channels != self.n_channels:
            have, need = (counted(n, "channel") for n in (image.n_channels, self.n_channels))
            raise InputError(f"the image has {have}, but the model needs {need}; convert the image")
        if image.stated_range:
            return replace(self, range=ValueRange.between(image.storage, *image.stated_range))
        if image.storage == self.range.storage or not self.range.is_nominal:
            return self
        return replace(self, range=image.range_statistics.range_under(self.range))
