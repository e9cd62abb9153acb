"""What the user says about the object: a box around it, and pixels to keep and to drop."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from segment.arrays import Array
from segment.colors.notation import parse_color
from segment.errors import InputError, OptionError
from segment.image.marks import read_marks
from segment.image.pixels import Pixels
from segment.keywords import as_numbers, option, require_whole
from segment.options import PixelOptions, RunOptions, semantic_option


class Box(NamedTuple):
    """A rectangle as in Pillow: the right column and the bottom row lie just outside."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def filling(cls, shape: tuple[int, ...]) -> Self:
        height, width = shape
        return cls(0, 0, width, height)

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def view(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def holds(self, x: Any, y: Any) -> Any:
        return (self.left <= x) & (x < self.right) & (self.top <= y) & (y < self.bottom)

    def widened(self, margin: int) -> "Box":
        return Box(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def clipped_to(self, frame: "Box") -> "Box":
        left, right = (min(max(x, frame.left), frame.right) for x in (self.left, self.right))
        top, bottom = (min(max(y, frame.top), frame.bottom) for y in (self.top, self.bottom))
        return Box(left, top, right, bottom)

    def relative_to(self, frame: "Box") -> "Box":
        """Return the box as measured from the top left corner of `frame`."""
        x, y = frame.left, frame.top
        return Box(self.left - x, self.top - y, self.right - x, self.bottom - y)

    def __str__(self) -> str:
        return ",".join(map(str, self))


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
    semantic: bool = semantic_option()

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
        """Return the (x, y) points of "keep" or "drop". One point may stand for a list."""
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


@dataclass(frozen=True)
class CutOutputs:
    """Options for the picture that a cut-out is saved as."""

    crop: int | None = option(
        None, "--crop", int, "Trim cutout.png to the object, plus this many pixels around it."
    )
    background: Any = option(
        None, "--background", "color", "Put the object on this colour, such as white or '#f4f4f4'."
    )

    def __post_init__(self) -> None:
        if self.crop is not None:
            require_whole("crop", self.crop, 0)
        if self.background is not None:
            parse_color(self.background, "background")


def _coordinates(value: Any) -> list[float]:
    """Return the numbers in a sequence or comma-separated text, or none if any is out of range."""
    numbers = as_numbers(value.removeprefix("@") if isinstance(value, str) else value)
    return numbers if all(abs(number) < _FARTHEST for number in numbers) else []


KEEP, DROP = 1, 2
_LEAD = 32  # Levels by which a paint's green, or its red, exceeds its other channels
_NO_PIXELS = np.empty(0, np.int32)


class Hints(NamedTuple):
    """A box and the marked pixels. If a pixel is listed twice, the later entry counts."""

    box: Box | None = None
    x: Array = _NO_PIXELS
    y: Array = _NO_PIXELS
    sides: Array = _NO_PIXELS  # KEEP or DROP

    def with_pixels(self, x: Array, y: Array, sides: Array | int) -> Self:
        """Return the hints with more marked pixels."""
        return self._replace(
            x=np.append(self.x, x.astype(np.int32)),
            y=np.append(self.y, y.astype(np.int32)),
            sides=np.append(self.sides, np.full(x.shape, sides, np.int32)),
        )

    def within(self, box: Box) -> Self:
        """Return the hints without the pixels outside `box`."""
        inside = box.holds(self.x, self.y)
        return self._replace(x=self.x[inside], y=self.y[inside], sides=self.sides[inside])

    def cells(self, crop: Box, step: int) -> tuple[Array, Array]:
        """Return the row and column of each marked pixel's cell in `crop`."""
        return (self.y - crop.top) // step, (self.x - crop.left) // step

    def drawn(self, crop: Box, step: int) -> Array:
        """Return KEEP, DROP or 0 for the (h, w) cells of `crop`. Outside the box is DROP."""
        sides = np.zeros([-(-length // step) for length in crop.shape], np.uint8)
        if self.box:
            left, top, right, bottom = self.box.relative_to(crop)
            sides[:] = DROP
            sides[top // step : -(-bottom // step), left // step : -(-right // step)] = 0
        seen = self.within(crop)
        sides[seen.cells(crop, step)] = seen.sides
        return sides


def hints_of(options: CutOptions, pixels: Pixels) -> Hints:
    """Return the options' hints, and refuse any outside the image or that contradict another."""
    grid, box = pixels.grid, options.corners
    whole = Box.filling(grid.shape)
    if box and box.clipped_to(whole) != box:
        raise InputError(f"the box {box} reaches outside the image, which is {grid} pixels")
    hints = Hints(box)
    marks = None if options.marks is None else _sides_marked(options, pixels)
    if marks is not None:
        y, x = np.divmod(np.flatnonzero(marks > 0), whole.right)
        hints = hints.with_pixels(x, y, marks[y, x])
        if box and ((hints.sides == KEEP) & ~box.holds(x, y)).any():
            raise InputError(f"the marks keep pixels outside the box {box}; widen the box")

    for name, side, other in ("keep", KEEP, DROP), ("drop", DROP, KEEP):
        points = options.points(name)
        for column, row in points:
            refusal = f"cannot {name} the point {column},{row}"
            if not whole.holds(column, row):
                raise InputError(f"{refusal}: it is outside the image, which is {grid} pixels")
            if marks is not None and marks[row, column] == other:
                raise InputError(f"{refusal}: the marks say the opposite there")
            if side == KEEP and pixels.included is not None and not pixels.included[row, column]:
                raise InputError(f"{refusal}: that pixel is excluded")
        x, y = np.reshape(points, (-1, 2)).T
        hints = hints.with_pixels(x, y, side)
    return hints


def _sides_marked(options: CutOptions, pixels: Pixels) -> Array:
    """Return the marks as (H, W) KEEP, DROP or 0."""
    marks = read_marks(options.marks, pixels.grid, options.max_pixels)
    if marks.colors is None:
        if (highest := marks.labels.max()) > DROP:
            raise InputError(
                f"the marks hold the value {highest}; use 1 to keep, 2 to drop and 0 elsewhere, "
                "or paint green and red on a transparent layer"
            )
        return marks.labels
    return np.array([0, *map(_side_of_paint, marks.colors.tolist())], np.uint8)[marks.labels]


def _side_of_paint(color: list[int]) -> int:
    red, green, blue = color
    if green >= max(red, blue) + _LEAD:
        return KEEP
    if red >= max(green, blue) + _LEAD:
        return DROP
    raise InputError(
        f"the marks have strokes in #{bytes(color).hex()}; paint green to keep and red to drop"
    )
