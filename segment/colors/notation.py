"""Colours as people write them: CSS names, hex codes and RGB triples."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import ImageColor

from segment.arrays import Array
from segment.errors import OptionError

LUMA = np.array([0.299, 0.587, 0.114])  # ITU-R BT.601
INK, MUTED, FAINT, ACCENT = "#22252a", "#6b7079", "#d5d8dd", "#d1410c"  # The theme of figures
PALE = "#f3f4f6"  # Behind a window's controls


def to_hex(colors: Array) -> list[str]:
    """Return the "#rrggbb" code of each of (n, 3) uint8 colours."""
    return [f"#{bytes(color).hex()}" for color in colors]


def parse_color(color: Any, option: str) -> tuple[int, ...]:
    """Return a colour as 8-bit RGB, or raise an OptionError that names `option`.

    It may be a CSS name, a hex code, three numbers from 0 to 255, or three floats from 0 to 1.
    """
    try:
        if isinstance(color, str):
            code = re.sub("^(?=[0-9a-fA-F]{6}$)", "#", color.strip())  # The # may be left out.
            rgb: tuple[int, ...] = ImageColor.getrgb(code)[:3]
        else:
            levels = np.asarray(color)
            factor = 255 if levels.dtype.kind == "f" and levels.max() <= 1 else 1
            rgb = tuple(round(float(level) * factor) for level in levels)
        if len(rgb) == 3 and all(0 <= level <= 255 for level in rgb):
            return rgb
    except (TypeError, ValueError, OverflowError):
        pass
    raise OptionError(option, f"has {color!r}, which is not a colour; use a name or '#rrggbb'")


def parse_colors(colors: str | Sequence[Any]) -> Array:
    """Return a list of colours, or a text with commas between them, as (n, 3) uint8."""
    items = re.split(r",(?![^()]*\))", colors) if isinstance(colors, str) else list(colors)
    if not items:
        raise OptionError("colors", "needs at least one colour")
    return np.array([parse_color(item, "colors") for item in items], np.uint8)
