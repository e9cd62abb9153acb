"""What the viewer shows, as plain data that can be made without loading matplotlib."""

from collections.abc import Callable
from typing import NamedTuple

from segment.arrays import Array


class Curve(NamedTuple):
    step_name: str
    value_name: str
    values: Array  # One for each frame


class Story(NamedTuple):
    title: str
    photo: Array  # RGB, of the same size as the frames
    frame: Callable[[int], Array]
    palette: Array
    mean_palette: Array
    percents: Array  # Of each id from 1, in the result
    curve: Curve
