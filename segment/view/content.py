"""What figures show, as plain data that can be made without loading matplotlib."""

from collections.abc import Callable
from typing import NamedTuple

from segment.arrays import Array
from segment.data.grid import Grid

Plane = tuple[int, ...]
"""An index along t and z, as far as an image has them."""


class Curve(NamedTuple):
    step_name: str
    value_name: str
    values: Array  # One for each frame


class FigureContent(NamedTuple):
    title: str
    grid: Grid
    photo: Callable[[Plane], Array]  # RGB, of the same size as the frames
    frames: Callable[[Plane], Callable[[int], Array]]
    palette: Array
    mean_palette: Array
    percents: Array  # Of each id from 1, in the result
    curve: Curve | None  # None if there is just one frame to show
