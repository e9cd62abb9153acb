"""What figures show, as plain data that can be made without loading matplotlib."""

from collections.abc import Callable
from typing import NamedTuple

from segment.arrays import Array


class Curve(NamedTuple):
    step_name: str
    value_name: str
    values: Array  # One for each frame


class Candidate(NamedTuple):
    """One of the results that a result was chosen from."""

    caption: str
    picture: Array  # RGB
    is_chosen: bool


class FigureContent(NamedTuple):
    title: str
    photo: Array  # RGB, of the same size as the frames
    frame: Callable[[int], Array]
    palette: Array
    mean_palette: Array
    percents: Array  # Of each id from 1, in the result
    curve: Curve | None  # None if there is just one frame to show
