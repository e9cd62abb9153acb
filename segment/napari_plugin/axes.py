"""What a layer's axes mean, and the way between their order and the library's."""

from collections.abc import Sequence
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

_LETTERS = {
    name: letter
    for letter, names in {
        "t": "t time frame frames",
        "z": "z depth plane slice",
        "y": "y row",
        "x": "x col column",
        "c": "c ch channel channels band bands",
    }.items()
    for name in names.split()
}


def possible_axes(names: Sequence[str], is_rgb: bool) -> list[str]:
    """The letters that axes with these names may have. The first has the fewest time and channels.

    A name that says what its axis is rules the other letters out.
    """
    if len(names) < 2:
        return []
    stated = [_LETTERS.get(name.lower()) for name in names]
    piles = ["".join(pile) for pile in permutations("tz" if is_rgb else "tzc", len(names) - 2)]
    piles.sort(key=lambda pile: ("c" in pile, "t" in pile))
    usual = [pile + "yx" for pile in piles]
    usual += [pile[:-1] + "yxc" for pile in piles if pile.endswith("c")]
    others = ["".join(order) for axes in usual for order in permutations(axes)]

    def agrees(axes: str) -> bool:
        return all(letter in (own, None) for own, letter in zip(axes, stated, strict=True))

    return list(dict.fromkeys(filter(agrees, usual))) or list(dict.fromkeys(filter(agrees, others)))


class Axes(NamedTuple):
    """The arrays that these methods take may be NumPy's or Dask's, and are never copied."""

    letters: str  # One for each of the layer's dimensions, of which RGB is none
    is_rgb: bool

    @property
    def _places(self) -> str:
        """The axes of the library's labels. It knows time by its place, before z."""
        return "tzyx" if "t" in self.letters else "zyx" if "z" in self.letters else "yx"

    def image(self, data: Any) -> Any:
        """A layer's data in the library's order, with a last axis of channels."""
        return _arranged(data, self.letters + "c" * self.is_rgb, self._places + "c")

    def marks(self, painted: Any) -> Any:
        """Strokes in the library's order. They count on whichever channel they were painted."""
        marks = _arranged(painted, self.letters, self._places + "c")
        return marks.max(axis=-1) if "c" in self.letters else marks[..., 0]

    def spacing(self, scale: Sequence[float]) -> list[float]:
        lengths = dict(zip(self.letters, np.abs(scale).tolist(), strict=True))
        return [lengths.get(letter, lengths["x"]) for letter in self._places.removeprefix("t")]

    def over_layer(self, labels: Any, shape: Sequence[int]) -> Any:
        """The library's labels in the layer's order and shape, and so alike on every channel."""
        labels = _arranged(labels, self._places, self.letters)
        return np.broadcast_to(labels, tuple(shape)) if "c" in self.letters else labels


def _arranged(array: Any, own: str, wanted: str) -> Any:
    """An axis that only one of the two orders has is of length 1."""
    array = array[tuple(slice(None) if letter in wanted else 0 for letter in own)]
    kept = [letter for letter in own if letter in wanted]
    array = array.transpose([kept.index(letter) for letter in wanted if letter in kept])
    return array[tuple(slice(None) if letter in kept else None for letter in wanted)]
