"""What figures show, as plain data that can be made without loading matplotlib."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats
from segment.image.grid import Grid

Plane = tuple[int, ...]
"""An index along t and z, as far as an image has them."""


class Curve(NamedTuple):
    step_name: str
    value_name: str
    values: Array  # One for each frame


class FeaturePlot(NamedTuple):
    """Some pixels in feature space, and the centres that they were clustered around."""

    caption: str  # Names the start and the features
    names: list[str]
    samples: Floats  # (n, features)
    path: Floats  # (frames, centres, features)
    ids: Array  # Of each centre
    places: Floats | None  # (frames, centres, 2): x and y in the image, if both are features


class FigureContent(NamedTuple):
    title: str
    grid: Grid
    step: int  # Pictures have every `step`-th pixel of every `step`-th row.
    is_upside_down: bool
    photo: Callable[[Plane], Array]  # RGB, of the same size as the frames
    frames: Callable[[Plane], Callable[[int], Array]]
    palette: Array
    mean_palette: Array
    names: Array  # Of each id from 1
    percents: Array  # Of each id from 1, in the result
    ids: Array  # Those in use
    curve: Curve | None  # None if there is just one frame to show
    features: FeaturePlot | None


def largest_ids(ids: Array, sizes: Array, most: int) -> Array:
    """Those that a legend has room for, in order. `sizes` has an entry for each id from 1."""
    return np.sort(ids[np.argsort(-sizes[ids - 1], kind="stable")[:most]])
