"""How figures look, and how users' own text is put into them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.textpath import text_to_path

from segment.colors.notation import FAINT, INK, MUTED
from segment.fields import UNPRINTABLE

FONT_SIZE = 9.0

_PIXELS_PER_POINT = 100 / 72
_LONGEST = 300
# For the scripts that matplotlib's own font lacks, on Linux, macOS and Windows
_OTHER_FONTS = (
    "Noto Sans CJK JP,Noto Sans CJK SC,Noto Sans Devanagari,Noto Sans Thai,Droid Sans Fallback,"
    "Arial Unicode MS,Microsoft YaHei,Malgun Gothic,Nirmala UI,Leelawadee UI"
).split(",")
_SETTINGS: dict[str, Any] = {
    "font.size": FONT_SIZE,
    "text.parse_math": False,
    "text.color": INK,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.labelcolor": MUTED,
    "axes.edgecolor": FAINT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    # The toolbar would take the keys that step through the frames.
    "keymap.back": ["backspace"],
    "keymap.forward": [],
    "keymap.home": ["h", "r"],
}


@contextmanager
def style() -> Iterator[None]:
    """It sets aside the user's matplotlibrc, which could turn on TeX or move things about."""
    installed = {font.name for font in fontManager.ttflist}
    fonts = ["DejaVu Sans", *(name for name in _OTHER_FONTS if name in installed)]
    with matplotlib.style.context(["default", {**_SETTINGS, "font.family": fonts}]):
        yield


def legible(text: str) -> str:
    """On one line, and without what no font can draw: control codes and undecodable bytes."""
    return re.sub(UNPRINTABLE, "�", " ".join(text.splitlines()))


def shortened(text: str, pixels: float, size: float = FONT_SIZE) -> str:
    """The text, legible, and with its middle left out if it is wider than so many pixels."""
    shown = text = legible(text)
    n_kept = min(len(text), _LONGEST)
    while n_kept:
        if n_kept < len(text):
            shown = text[: (n_kept + 1) // 2] + "…" + text[len(text) - n_kept // 2 :]
        if (width := text_width(shown, size)) <= pixels:
            break
        n_kept = min(n_kept - 1, int(n_kept * max(pixels, 0) / width))
    return shown if n_kept or not text else "…"


def text_width(text: str, size: float = FONT_SIZE) -> float:
    """In pixels."""
    points = text_to_path.get_text_width_height_descent(text, FontProperties(size=size), False)[0]
    return points * _PIXELS_PER_POINT
