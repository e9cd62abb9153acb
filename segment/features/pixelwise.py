"""The features that a pixel has by itself, colour and position, and how the options pick them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np

from segment.arrays import Array, Floats
from segment.errors import InputError, OptionError
from segment.filters.lab import LAB_SPAN, lab_blocks, to_lab, to_rgb
from segment.image.chunks import Image
from segment.image.grid import Grid
from segment.image.ranges import ValueRange
from segment.notices import counted
from segment.options import DEFAULT_POSITION_WEIGHT, ImageOptions


@dataclass(frozen=True)
class Color:
    """The image's own channels as features, as they are or in CIELAB. There may be none."""

    n_channels: int  # Of the image
    space: str
    channels: tuple[int, ...]  # Those picked, of the image or of Lab
    range: ValueRange
    bands: tuple[int, ...] | None = None  # The numbers of those read, unless all were

    @classmethod
    def choose(
        cls,
        options: ImageOptions,
        n_channels: int,
        value_range: ValueRange,
        bands: tuple[int, ...] | None,
        coordinates: str,
    ) -> Self:
        """Return the channels that the options pick, of an image that has these `coordinates`."""
        if options.color_space == "lab" and n_channels not in (1, 3):
            raise InputError(f"Lab needs a colour or grey image, and this has {n_channels} bands")
        channels, _ = _picked_features(options, n_channels, coordinates)
        return cls(n_channels, options.color_space, channels, value_range, bands)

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
        """Return each column's offset and divisor, which bring its raw values to about 0..1."""
        low, span = (0.0, LAB_SPAN) if self.is_lab else (self.range.low, self.range.span)
        return [low] * len(self), [span] * len(self)

    def blocks(self, cut: Callable[[Sequence[int]], Array], threads: int) -> Array:
        """Return the (blocks, features, 64) raw features. `cut` gives any channels in that form."""
        if not (self.is_lab and self.channels):
            return cut(self.channels)
        lab = lab_blocks(cut(range(self.n_channels)), self.range, threads)
        return lab if len(self) == 3 else np.ascontiguousarray(lab[:, self.channels])

    def values_of(self, raw: Floats, elsewhere: Floats) -> Floats:
        """Return the (n, C) values with these raw features, and `elsewhere`'s other channels."""
        rest = to_lab(elsewhere, self.range) if self.is_lab else elsewhere
        values = np.tile(rest.astype(np.float64), (len(raw), 1))
        values[:, self.channels] = raw
        return to_rgb(values, self.range)[:, : self.n_channels] if self.is_lab else values

    def adapted_to(self, image: Image) -> Self:
        """Return the same features for another image, which may be stored in another range."""
        if image.n_channels != self.n_channels:
            have, need = (counted(n, "channel") for n in (image.n_channels, self.n_channels))
            raise InputError(f"the image has {have}, but the model needs {need}; convert the image")
        if image.stated_range:
            return replace(self, range=ValueRange.between(image.storage, *image.stated_range))
        if image.storage == self.range.storage or not self.range.is_nominal:
            return self
        return replace(self, range=image.range_statistics.range_under(self.range))


@dataclass(frozen=True)
class Position:
    """A coordinate's feature is index × spacing × `weight` / the image's longest side."""

    coordinates: str  # Those picked, in the order x, y, z
    weight: float

    @classmethod
    def choose(cls, options: ImageOptions, n_channels: int, coordinates: str) -> Self:
        """Return those of an image's `coordinates` that the options pick."""
        _, picked = _picked_features(options, n_channels, coordinates)
        weight = options.position_weight
        return cls(picked, DEFAULT_POSITION_WEIGHT if weight is None else float(weight))

    def __len__(self) -> int:
        return len(self.coordinates)

    def units(self, grid: Grid) -> tuple[list[float], list[float]]:
        """Return each column's offset and divisor, for indices on `grid`."""
        sides = grid.pixels_per_side(self.coordinates)
        return (
            [-offset for offset in grid.offsets(self.coordinates)],
            [side / self.weight if self.weight else math.inf for side in sides],
        )


def _picked_features(
    options: ImageOptions, n_channels: int, coordinates: str
) -> tuple[tuple[int, ...], str]:
    """Return the indices of the picked channels of the colour space, and the picked coordinates."""
    features = options.features
    if features is None:
        return tuple(range(n_channels)), "" if options.position_weight is None else coordinates
    if isinstance(features, str) and not set(features) <= set("01"):
        colors, places = _letter_flags(features, options.color_space, n_channels)
    else:
        colors, places = _mask_flags(features, n_channels, coordinates)
    if n_channels == 1:  # Grey stands for each of r, g and b, but only for L.
        colors = [colors[0] if options.color_space == "lab" else any(colors)]
    picked = "".join(compress("xyz", places))
    if "z" in picked and "z" not in coordinates:
        raise InputError("a flat image has no z; leave it out of the features")
    return tuple(compress(range(n_channels), colors)), picked


def _letter_flags(features: str, colors: str, n_channels: int) -> tuple[list[bool], list[bool]]:
    """Return which channels and which of x, y and z are in letters such as "rgxy"."""
    letters = features.lower().replace(",", "")
    if not letters or not set(letters) <= set(f"{colors}xyz"):
        hint = "; l and a need the lab colour space" if set(letters) <= set("labxyz") else ""
        problem = f"takes letters from {colors}xyz or 0/1, not {features!r}{hint}"
        raise OptionError("features", problem)
    if n_channels == 2 and "b" in letters:
        raise InputError("an image of 2 bands has no b; pick features with a mask such as 1100")
    return [letter in letters for letter in colors], [letter in letters for letter in "xyz"]


def _mask_flags(
    features: str | Sequence[bool], n_channels: int, coordinates: str
) -> tuple[list[bool], list[bool]]:
    """Return which channels and which coordinates are set in a mask such as "11100"."""
    given = np.array([int(digit) for digit in features] if isinstance(features, str) else features)
    if given.ndim != 1 or not np.isin(given, (0, 1)).all() or not given.any():
        raise OptionError("features", f"must be 0/1 flags with at least one 1, not {features!r}")
    flags = [bool(flag) for flag in given]
    n_colors = 3 if n_channels == 1 and len(flags) >= 5 else n_channels
    if not 2 <= len(flags) - n_colors <= len(coordinates):
        raise InputError(
            f"the feature mask has {len(flags)} flags, but an image of "
            f"{counted(n_channels, 'channel')} needs {n_channels + len(coordinates)}: "
            f"the channels, then {', '.join(coordinates)}"
        )
    return flags[:n_colors], flags[n_colors:]
