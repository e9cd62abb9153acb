"""The options of a cut-out: the hints, as the user gave them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

from segment.errors import OptionError
from segment.fields import option
from segment.options import PixelOptions, RunOptions

_FARTHEST = 1e9


class Box(NamedTuple):
    """As in Pillow: the right column and the bottom row lie just outside."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def view(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def holds(self, x: Any, y: Any) -> Any:
        return (self.left <= x) & (x < self.right) & (self.top <= y) & (y < self.bottom)

    def __str__(self) -> str:
        return ",".join(map(str, self))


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
        for x, y in set(keeps) & set(drops):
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
        points = []
        for item in [items] if items and isinstance(items[0], Real) else items:
            if len(numbers := _coordinates(item)) != 2:
                raise OptionError(name, f"takes a point as x and y, such as 200,150, not {item!r}")
            points.append((int(numbers[0] // 1), int(numbers[1] // 1)))
        return points


def _coordinates(value: Any) -> list[float]:
    """Numbers, or text with commas between them; nothing if any is no place in an image."""
    try:
        items = value.removeprefix("@").split(",") if isinstance(value, str) else value
        numbers = [float(item) for item in items]
    except (TypeError, ValueError, OverflowError):
        return []
    return numbers if all(abs(number) < _FARTHEST for number in numbers) else []
