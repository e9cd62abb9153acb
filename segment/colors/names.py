"""Colour names: the eleven basic terms of Berlin and Kay (1969), and their shades.

A multinomial logistic regression in Oklab picks the term. `benchmarks/tune_names.py` fits it to the
xkcd colour survey (Randall Munroe, 2010, CC0), and writes names.txt.
"""

from collections.abc import Container, Iterable
from functools import cache
from pathlib import Path

import numpy as np

from segment.arrays import Array, Floats

COLOR_WORDS = tuple("red orange yellow green blue purple pink brown black grey white".split())
WEIGHTS_FILE = Path(__file__).with_name("names.txt")

_NEARLY_GREY = 0.02  # The chroma under which hue fades from a colour's features
# Oklab (Ottosson, 2020), in which hues keep their names as they get darker or paler
_TO_LMS = [[0.41222, 0.53633, 0.05145], [0.21190, 0.68070, 0.10740], [0.08830, 0.28172, 0.62998]]
_TO_OKLAB = [
    [0.21045, 0.79362, -0.00407],
    [1.97800, -2.42859, 0.45059],
    [0.02590, 0.78277, -0.80867],
]

# For each term, the Oklab lightness under which it is very dark, dark, plain, and light; then pale
_SHADE_LIMITS = {
    "red": (0.30, 0.48, 0.68, 0.78),
    "orange": (0.00, 0.64, 0.79, 0.86),
    "yellow": (0.00, 0.80, 0.97, 0.98),
    "green": (0.30, 0.50, 0.76, 0.89),
    "blue": (0.24, 0.42, 0.70, 0.87),
    "purple": (0.24, 0.40, 0.64, 0.81),
    "pink": (0.00, 0.64, 0.82, 0.90),
    "brown": (0.27, 0.42, 0.60, 0.77),
    "grey": (0.33, 0.50, 0.72, 0.85),
}
_SHADES = "very dark {}", "dark {}", "{}", "light {}", "pale {}"
_DULL_CHROMA = 0.06  # Under this, a hue of middling lightness is greyish.
_PURE_WHITE = 0.975, 0.012  # The least lightness and the most chroma


def color_names(colors: Array) -> Array:
    """Return the (n,) basic names, such as "green", of (n, 3) colours in 8-bit RGB."""
    names: Array = np.array(COLOR_WORDS)[
        (features_of(to_oklab(colors)) @ _weights()).argmax(axis=1)
    ]
    return names


def shade_names(names: Iterable[str], colors: Array, given: Container[str] = ()) -> Array:
    """Return the (n,) `names`, with its shade before each that is its colour's: "dark brown".

    The names in `given` are those of classes, and stay as they are.
    """
    lightness, a, b = to_oklab(colors).T
    each = zip(map(str, names), color_names(colors), lightness, np.hypot(a, b), strict=True)
    return np.array(
        [
            _shade(name, *tone) if name == own and name not in given else name
            for name, own, *tone in each
        ]
    )


def _shade(word: str, lightness: float, chroma: float) -> str:
    if word == "white" and (lightness < _PURE_WHITE[0] or chroma > _PURE_WHITE[1]):
        return "off-white"
    if word not in _SHADE_LIMITS:
        return word
    shade = _SHADES[sum(lightness >= limit for limit in _SHADE_LIMITS[word])].format(word)
    is_dull = shade == word != "grey" and chroma < _DULL_CHROMA
    return f"greyish {word}" if is_dull else shade


def to_oklab(colors: Array) -> Floats:
    """Return (n, 3) colours in 8-bit sRGB as Oklab."""
    encoded = colors / 255
    linear = np.where(encoded > 0.04045, ((encoded + 0.055) / 1.055) ** 2.4, encoded / 12.92)
    oklab: Floats = np.cbrt(linear @ np.transpose(_TO_LMS)) @ np.transpose(_TO_OKLAB)
    return oklab


def features_of(oklab: Floats) -> Floats:
    """Return the (n, 15) terms of a quadratic in lightness, the direction of hue and log chroma.

    Hue stands apart from chroma, so that a muted colour keeps its hue's name. Each is scaled to a
    spread of about 1.
    """
    lightness, a, b = oklab.T
    chroma = np.hypot(a, b) + _NEARLY_GREY
    linear = np.array(
        [
            np.ones_like(a),
            5 * lightness - 3,
            2 * a / chroma,
            2 * b / chroma,
            1.5 * np.log(chroma) + 3,
        ]
    )
    first, second = np.triu_indices(len(linear))
    terms: Floats = (linear[first] * linear[second]).T
    return terms


@cache
def _weights() -> Floats:
    """Return the (15, words) weights of the regression."""
    rows = [line.split() for line in WEIGHTS_FILE.read_text().splitlines()]
    return np.array([row[1:] for row in rows], float).T
