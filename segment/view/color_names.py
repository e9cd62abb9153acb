"""The plain word for a colour, by a vote of the surveyed colours near it."""

from functools import cache

import numpy as np

from segment.arrays import Array, Floats
from segment.view.color_survey import SURVEY

COLOR_WORDS = tuple(SURVEY)

_LIGHTNESS_WEIGHT = 0.3  # Shade changes lightness, and a leaf in the shade is still green.
_BATCH = 1024
# Oklab (Ottosson, 2020), in which hues keep their names as they get darker or paler
_TO_CONES = [[0.41222, 0.53633, 0.05145], [0.21190, 0.68070, 0.10740], [0.08830, 0.28172, 0.62998]]
_TO_OKLAB = [
    [0.21045, 0.79362, -0.00407],
    [1.97800, -2.42859, 0.45059],
    [0.02590, 0.78277, -0.80867],
]


def color_names(colors: Array) -> Array:
    """The word for each row of 8-bit RGB."""
    surveyed, ballots = _voters()
    winners = []
    for first in range(0, len(colors), _BATCH):
        gaps = _oklab(colors[first : first + _BATCH])[:, None] - surveyed
        votes = 1 / np.square(np.square(np.einsum("ijk,ijk->ij", gaps, gaps) + 1e-7))
        winners.append((votes @ ballots).argmax(axis=1))
    names: Array = np.array(COLOR_WORDS)[np.concatenate(winners)]
    return names


@cache
def _voters() -> tuple[Floats, Floats]:
    """Each surveyed colour, and a row with 1 under its word."""
    colors = [np.frombuffer(bytes.fromhex(codes), np.uint8) for codes in SURVEY.values()]
    ballots = np.eye(len(colors)).repeat([len(levels) // 3 for levels in colors], axis=0)
    return _oklab(np.concatenate(colors).reshape(-1, 3)), ballots


def _oklab(colors: Array) -> Floats:
    encoded = colors / 255
    light = np.where(encoded > 0.04045, ((encoded + 0.055) / 1.055) ** 2.4, encoded / 12.92)
    oklab: Floats = np.cbrt(light @ np.transpose(_TO_CONES)) @ np.transpose(_TO_OKLAB)
    return oklab * [_LIGHTNESS_WEIGHT, 1, 1]
