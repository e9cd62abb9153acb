"""How much of a named colour each pixel has.

The amount is the pixel's chroma in the direction of the word's hue, as in the excess green index
(Woebbecke et al., 1995), with an allowance for shade. It falls to 0 at the limits of the
word's hue, chroma and lightness. Hues are angles on the colour wheel: red is 0°, and green 120°.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from segment.arrays import Array
from segment.jit.compiler import kernel
from segment.measure.thresholds import sample_indices

_STEEPNESS = 3.0  # By which the amount falls towards a limit
_NEUTRAL_AMOUNT = 0.3  # Of black, grey or white, which have no hue to measure
_SHADE = 0.7  # A colour in the shade is weaker, so it is divided by √(lightness + this).
_GAIN = 1.5
_MOST = 0.6  # Amounts are cut off here, so that a few vivid pixels do not set the threshold.

# A bright field is a slide or a page: much of it has nearly the colour of its brightest part.
_BRIGHTEST_SHARE = 0.15
_FIELD_SHARE, _FIELD_LIGHTNESS = 0.4, 0.85
_MOST_TINT = 0.2  # The chroma of the white, as a share of its brightest channel
_DIMMEST_WHITE = 0.5


class _Word(NamedTuple):
    """The colours that a word covers. Chroma and lightness run from 0 to 1."""

    hue: float = math.nan
    hues: tuple[float, float] = (0, 0)
    chromas: tuple[float, float] = (-1, 2)
    lightnesses: tuple[float, float] = (-1, 2)
    # In a bright field, dense DAB is nearly black, and pale haematoxylin is nearly grey.
    of_black: float = 0.0
    of_grey: float = 0.0


_WORDS = {
    "red": _Word(0, (-25, 22), (0.12, 2), (-1, 0.8)),
    "orange": _Word(28, (10, 48), (0.35, 2), (0.3, 2)),
    "yellow": _Word(55, (38, 75), (0.15, 2), (0.4, 2)),
    "green": _Word(130, (55, 195)),
    "blue": _Word(215, (168, 268), of_grey=0.1),
    "purple": _Word(282, (248, 325)),
    "pink": _Word(332, (295, 378), lightnesses=(0.42, 2)),
    "brown": _Word(30, (-15, 65), (-1, 0.6), of_black=0.6),
    "black": _Word(chromas=(-1, 0.18), lightnesses=(-1, 0.28)),
    "grey": _Word(chromas=(-1, 0.15), lightnesses=(0.17, 0.88)),
    "white": _Word(chromas=(-1, 0.2), lightnesses=(0.72, 9)),
}


def has_hue(word: str) -> bool:
    """Return whether a colour word is any but black, grey and white."""
    return not math.isnan(_WORDS[word].hue)


def bright_field_white(rgb: Array) -> tuple[float, ...] | None:
    """Return the colour of the light if (3, ...) `rgb` on 0..1 shows a slide or a page."""
    pixels = rgb.reshape(3, -1)
    pixels = pixels.take(sample_indices(pixels.shape[1], 1 << 12), axis=1)
    pixels = pixels.compress(~np.isnan(pixels[0]), axis=1)
    if not pixels.size:
        return None
    lightnesses = pixels.mean(axis=0)
    brightest = np.argsort(lightnesses)[int((1 - _BRIGHTEST_SHARE) * len(lightnesses)) :]
    white = np.sort(pixels[:, brightest])[:, len(brightest) // 2]
    is_pale = white.max() > _DIMMEST_WHITE and np.ptp(white) < _MOST_TINT * white.max()
    is_wide = np.mean(lightnesses > _FIELD_LIGHTNESS * white.mean()) > _FIELD_SHARE
    return tuple(white.tolist()) if is_pale and is_wide else None


def color_amounts(rgb: Array, words: Sequence[str], white: Sequence[float] | None) -> Array:
    """Return the (words, ...) float32 amounts in (3, ...) `rgb`, which is on 0..1 or NaN.

    A pixel has an amount of just one of the words, which is the one that it has most of. `white` is
    the colour of the light in a bright field.
    """
    amounts = np.empty((len(words), *rgb.shape[1:]), np.float32)
    gains = (1 / np.array(white or (1, 1, 1))).astype(np.float32)
    for word, amount in zip((_WORDS[name] for name in words), amounts, strict=True):
        is_neutral = math.isnan(word.hue)
        angles = np.radians([word.hue, word.hues[0] + 90, word.hues[1] - 90])
        axes = np.zeros((3, 2)) if is_neutral else np.column_stack([np.cos(angles), np.sin(angles)])
        extras = (
            _NEUTRAL_AMOUNT * is_neutral,
            word.of_black * bool(white),
            word.of_grey * bool(white),
        )
        numbers = np.array([*axes.ravel(), *word.chromas, *word.lightnesses, *extras], np.float32)
        _measure(rgb.reshape(3, -1), gains, tuple(numbers), amount.reshape(-1))
    if len(words) > 1:
        amounts *= amounts == amounts.max(axis=0)
    return amounts


@kernel
def _measure(rgb: Array, gains: Array, word: tuple[np.float32, ...], amounts: Array) -> None:
    along_x, along_y, first_x, first_y, last_x, last_y = word[:6]
    least_chroma, most_chroma, darkest, lightest, neutral, of_black, of_grey = word[6:]
    zero, half, one = np.float32(0), np.float32(0.5), np.float32(1)
    for pixel in range(len(amounts)):
        red, green = rgb[0, pixel] * gains[0], rgb[1, pixel] * gains[1]
        blue = rgb[2, pixel] * gains[2]
        x, y = red - half * (green + blue), np.float32(0.75**0.5) * (green - blue)
        chroma, lightness = np.sqrt(x * x + y * y), (red + green + blue) * np.float32(1 / 3)
        darkness = max(one - max(red, green, blue), zero)
        extra = of_black * darkness * darkness * darkness + of_grey * (one - lightness) + neutral
        gain = (
            one
            if neutral
            else np.float32(_GAIN) / np.sqrt(max(lightness, zero) + np.float32(_SHADE))
        )
        within_hues = gain * (min(x * first_x + y * first_y, x * last_x + y * last_y) + extra)
        within = min(chroma - least_chroma, most_chroma - chroma, within_hues)
        within = min(within, lightness - darkest, lightest - lightness)
        amount = min(gain * (x * along_x + y * along_y + extra), np.float32(_STEEPNESS) * within)
        amounts[pixel] = min(max(amount, zero), np.float32(_MOST)) if red == red else red
