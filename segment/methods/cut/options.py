"""The options of a cut-out: the hints, as the user gave them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from segment.errors import OptionError
from segment.fields import as_numbers, option
from segment.methods.cut.box import Box
from segment.options import PixelOptions, RunOptions

_FARTHEST = 1e9


@dataclass(frozen=True, eq=False)
class CutOptions(PixelOptions, RunOptions):
    """Options for cutting an object out of a photo."""

    box: str | Sequence[float] | None = option(
        None, "--box", "box", "A box around the object: left, top, right and bottom, in pixels."
    )
    keep: Sequence[Any] = option((), "--keep", "points", "A point on the object; repeatable.")
    drop: Sequence[Any] = option((), "--drop", "points", "A point off the object; repeatable.")
    marks: Any = option(
        None, "--marks", "file", "Strokes: 1 keeps and 2 drops, or green and red on a clear layer."
    )

    def __post_init__(self) -> None:
        RunOptions.__post_init__(self)
        PixelOptions.__post_init__(self)
        keeps, drops = self.points("keep"), self.points("drop")
        if contested := set(keeps) & set(drops):
            x, y = min(contested)
            raise OptionError("drop", f"{x},{y} is also a point to keep; give it just once")
        if box := self.corners:
            for x, y in keeps:
                if not box.holds(x, y):
                    raise OptionError("keep", f"{x},{y} lies outside the box {box}; widen the box")

    @property
    def corners(self) -> Box | None:
        if self.box is None:
            return None
        if len(numbers := _coordinates(self.box)) != 4:
            problem = f"must be left, top, right and bottom, as in 40,30,410,290, not {self.box!r}"
            raise OptionError("box", problem)
        box = Box(*map(round, numbers))
        if min(box.shape) < 1:
            problem = f"{box} is empty; it is left, top, right and bottom, not a width and height"
            raise OptionError("box", problem)
        return box

    def points(self, name: str) -> list[tuple[int, int]]:
        """The pixels of "keep" or "drop", each as x and y. One point may stand for a list."""
        given = getattr(self, name)
        if given is None:
            return []
        is_one = isinstance(given, str) or not isinstance(given, Iterable)
        items = [given] if is_one else list(given)
        if items and isinstance(items[0], Real):  # The x and y of one point
            items = [items]
        points = []
        for item in items:
            if len(numbers := _coordinates(item)) != 2:
                raise OptionError(name, f"takes a point as x and y, such as 200,150, not {item!r}")
            points.append((math.floor(numbers[0]), math.floor(numbers[1])))
        return points


def _coordinates(value: Any) -> list[float]:
    """Numbers, or text with commas between them; nothing if any is no place in an image."""
    numbers = as_numbers(value.removeprefix("@") if isinstance(value, str) else value)
    return numbers if all(abs(number) < _FARTHEST for number in numbers) else []
