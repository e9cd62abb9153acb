"""Millions of points as text, which Python's own formatting is too slow for."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from segment.arrays import Array, frozen
from segment.jit.compiler import inline, kernel

_ZERO, _MINUS, _POINT, _COMMA = b"0-.,"


def spell_points(
    points: Array, decimals: int, prefixes: Sequence[str], choices: Array, cuts: Array
) -> list[str]:
    """The text of the points from each of `cuts` to the next. Each is its prefix and then "x,y".

    `points` are whole numbers of the last decimal place, and `choices` index the `prefixes`.
    """
    table = np.array([prefix.encode() for prefix in prefixes], bytes)
    letters = table.view(np.uint8).reshape(len(prefixes), -1)
    n_digits = max(len(str(np.abs(points).max(initial=0))), decimals + 1)
    text = np.empty(len(points) * (table.itemsize + 2 * n_digits + 5), np.uint8)
    ends = np.zeros(len(points) + 1, np.int64)
    _spell(frozen(points.astype(np.int64, copy=False)), decimals, letters, choices, text, ends)
    whole, places = str(text[: ends[-1]].data, "ascii"), ends[cuts].tolist()
    return [whole[start:end] for start, end in pairwise(places)]


@inline
def _spell_number(number: int, decimals: int, text: Array, start: int) -> int:
    """Write it with no needless zeros, and give where it ends."""
    if number < 0:
        text[start] = _MINUS
        start += 1
    rest = abs(number)
    while decimals > 0 and rest % 10 == 0:
        rest, decimals = rest // 10, decimals - 1
    n_digits, power = 1, 10
    while power <= rest or n_digits <= decimals:
        n_digits, power = n_digits + 1, power * 10
    end = start + n_digits + (decimals > 0)
    for place in range(end - 1, start - 1, -1):
        if decimals > 0 and place == end - 1 - decimals:
            text[place] = _POINT
        else:
            text[place] = _ZERO + rest % 10
            rest //= 10
    return end


@kernel
def _spell(
    points: Array, decimals: int, letters: Array, choices: Array, text: Array, ends: Array
) -> None:
    end = 0
    for point in range(len(points)):
        for place in range(letters.shape[1]):
            letter = letters[choices[point], place]
            if letter:
                text[end] = letter
                end += 1
        end = _spell_number(points[point, 0], decimals, text, end)
        text[end] = _COMMA
        end = _spell_number(points[point, 1], decimals, text, end + 1)
        ends[point + 1] = end
