"""Colours for showing: an image's values as sRGB, colours by name, and a colour for each id."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from PIL import ImageColor

from segment.arrays import Array, Floats, seed_of
from segment.errors import OptionError
from segment.image.pixels import Pixels, Scale

LUMA = np.array([0.299, 0.587, 0.114])
_SAMPLED_PIXELS = 1 << 14
_WELL_SPREAD = 40  # Past this many colours, none can be far from all the rest anyway.


class Window(NamedTuple):
    """The raw values that are shown as black and as white."""

    black: float
    white: float

    @classmethod
    def of(cls, pixels: Pixels) -> "Window":
        if pixels.depth == "uint8" or (pixels.scale.span != 255 and pixels.as_bytes is not None):
            return cls(0.0, pixels.scale.span)
        sample = pixels.every(1 + int((pixels.count / _SAMPLED_PIXELS) ** 0.5))
        sample = sample if sample.count else pixels
        values = sample.values if sample.included is None else sample.values[sample.included]
        return cls.stretched(values, pixels.scale, pixels.extremes)

    @classmethod
    def stretched(cls, values: Array, scale: Scale, extremes: tuple[float, float]) -> "Window":
        """The scale's own range, unless `values` use under half of it and would look flat."""
        shown = values[..., :3].astype(np.float64)
        for ends in np.percentile(shown, [0.05, 99.95]), extremes:
            if 0 < ends[1] - ends[0] < scale.span / 2:
                return cls(float(ends[0]), float(ends[1]))
            if ends[1] > ends[0]:
                break
        return cls(scale.low, scale.low + scale.span)

    def show(self, values: Array) -> Array:
        """Raw values, with channels last, as 8-bit RGB."""
        if values.dtype == np.uint8 and self == (0, 255):
            return values if values.shape[-1] == 3 else as_rgb(values)
        levels = (values[..., :3] - self.black) * (255 / (self.white - self.black)) + 0.5
        return as_rgb(np.nan_to_num(levels, copy=False).clip(0, 255).astype(np.uint8))

    def values_of(self, colors: Array, n_channels: int) -> Floats:
        """The raw values that are shown as these 8-bit RGB colours."""
        levels = colors @ LUMA[:, None] if n_channels == 1 else colors[:, :n_channels]
        levels = np.pad(levels, ((0, 0), (0, n_channels - levels.shape[1])))
        return np.asarray(self.black + levels * ((self.white - self.black) / 255))


def as_rgb(values: Array) -> Array:
    """Grey as grey, two bands as magenta and green, and otherwise the first three bands."""
    return values.take({1: [0, 0, 0], 2: [0, 1, 0]}.get(values.shape[-1], [0, 1, 2]), axis=-1)


def to_hex(colors: Array) -> list[str]:
    return [f"#{bytes(color).hex()}" for color in colors]


def parse_color(color: Any, option: str) -> tuple[int, ...]:
    """A CSS name, a hex code, three numbers from 0 to 255, or three floats from 0 to 1."""
    try:
        if not isinstance(color, str):
            levels = np.asarray(color)
            factor = 255 if levels.dtype.kind == "f" and levels.max() <= 1 else 1
            red, green, blue = rgb = tuple(round(float(level) * factor) for level in levels)
        else:
            text = color.strip()
            red, green, blue = rgb = ImageColor.getrgb(re.sub("^(?=[0-9a-fA-F]{6}$)", "#", text))[
                :3
            ]
        if all(0 <= level <= 255 for level in (red, green, blue)):
            return rgb
    except (TypeError, ValueError, OverflowError):
        pass
    raise OptionError(option, f"has {color!r}, which is not a colour; use a name or '#rrggbb'")


def parse_colors(colors: str | Sequence[Any]) -> Array:
    items = re.split(r",(?![^()]*\))", colors) if isinstance(colors, str) else list(colors)
    if not items:
        raise OptionError("colors", "needs at least one colour")
    return np.array([parse_color(item, "colors") for item in items], np.uint8)


def label_colors(count: int, rng: int | np.random.Generator | None) -> Array:
    """Random colours that are easy to tell apart, as (count, 3) bytes."""
    return _label_colors(count, seed_of(rng)).copy()


@lru_cache(maxsize=16)
def _label_colors(count: int, seed: int) -> Array:
    rng = np.random.default_rng(seed)
    # Different, and away from the black and white that stand for excluded pixels on screen.
    codes = rng.choice(208**3, 2 * count + 512, replace=False)
    colors = np.column_stack(np.unravel_index(codes, (208,) * 3)) + 36
    colors = colors[(np.ptp(colors, axis=1) > 60) & (colors @ LUMA > 70)]
    opponents = np.array([[0.42, 0.82, 0.16], [0.7, -0.7, 0], [0.25, 0.25, -0.5]])
    points = colors[:512] @ opponents.T
    nearest, first = np.full(len(points), np.inf), [0]
    for _ in range(min(count, _WELL_SPREAD) - 1):
        nearest = np.minimum(nearest, ((points - points[first[-1]]) ** 2).sum(axis=1))
        first.append(int(nearest.argmax()))
    return np.vstack([colors[first], np.delete(colors, first, axis=0)])[:count].astype(np.uint8)
