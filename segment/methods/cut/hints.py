"""What the user says about the object: a box around it, and pixels to keep and to drop."""

from typing import NamedTuple, Self

import numpy as np

from segment.arrays import Array
from segment.data.marks import read_marks
from segment.data.pixels import Pixels
from segment.errors import InputError
from segment.methods.cut.box import Box
from segment.methods.cut.options import CutOptions

KEEP, DROP = 1, 2
_LEAD = 32  # Levels by which a paint's green, or its red, exceeds its other channels
_NO_PIXELS = np.empty(0, np.int32)


class Hints(NamedTuple):
    """If a pixel is listed twice, the later entry counts."""

    box: Box | None = None
    x: Array = _NO_PIXELS
    y: Array = _NO_PIXELS
    sides: Array = _NO_PIXELS  # KEEP or DROP

    def with_pixels(self, x: Array, y: Array, sides: Array | int) -> Self:
        return self._replace(
            x=np.append(self.x, x.astype(np.int32)),
            y=np.append(self.y, y.astype(np.int32)),
            sides=np.append(self.sides, np.full(x.shape, sides, np.int32)),
        )

    def within(self, box: Box) -> Self:
        """Without the pixels that lie outside `box`."""
        inside = box.holds(self.x, self.y)
        return self._replace(x=self.x[inside], y=self.y[inside], sides=self.sides[inside])

    def cells(self, crop: Box, step: int) -> tuple[Array, Array]:
        """The row and the column of each pixel's square in `crop`."""
        return (self.y - crop.top) // step, (self.x - crop.left) // step

    def drawn(self, crop: Box, step: int) -> Array:
        """KEEP, DROP or 0 for each square of `step`×`step` pixels. Outside the box is DROP."""
        sides = np.zeros([-(-length // step) for length in crop.shape], np.uint8)
        if self.box:
            left, top, right, bottom = self.box.relative_to(crop)
            sides[:] = DROP
            sides[top // step : -(-bottom // step), left // step : -(-right // step)] = 0
        seen = self.within(crop)
        sides[seen.cells(crop, step)] = seen.sides
        return sides


def hints_of(options: CutOptions, pixels: Pixels) -> Hints:
    """Refuses those that lie outside the image, or contradict each other."""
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
