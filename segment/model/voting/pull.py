"""The say that marks have over the pixels near them, in the image that they were drawn on.

Many bands overstate their evidence, since a whole field strays from its class in the same way. A
mark in that field is then a better guide than the spectrum.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from segment.arrays import Array
from segment.data.grid import Grid

_REACH, _DEEP_REACH = 24, 8  # In pixels
_PER_DIRECTION = 0.5
TRUSTED_DIRECTIONS = 3  # The evidence of a colour needs no help.


class Pull(NamedTuple):
    points: Array  # (n, axes): the index of each marked pixel
    labels: Array  # (n,), from 0
    n_directions: int  # In which classes are compared

    def on(self, grid: Grid, n_labels: int) -> Array:
        """(labels, *shape): what to take off the costs in a part of the image."""
        reach = _DEEP_REACH if grid.is_deep else _REACH
        radii = [reach * (axis in ("zyx" if grid.is_deep else "yx")) for axis in grid.axes]
        peak, pull = _peak(tuple(radii)), np.zeros((n_labels, *grid.shape), np.float32)
        corners = self.points - np.array(grid.origin, np.int64) - radii
        firsts, ends = np.maximum(corners, 0), np.minimum(corners + peak.shape, grid.shape)
        for mark in np.flatnonzero((firsts < ends).all(axis=1)):
            first, end, corner = firsts[mark], ends[mark], corners[mark]
            near = pull[self.labels[mark], *map(slice, first, end)]
            np.maximum(near, peak[*map(slice, first - corner, end - corner)], out=near)
        pull *= _PER_DIRECTION * (self.n_directions - TRUSTED_DIRECTIONS)
        return pull


@cache
def _peak(radii: tuple[int, ...]) -> Array:
    """It falls with the logarithm of the distance, to 0 at the longest radius."""
    steps = np.meshgrid(*(np.arange(-radius, radius + 1) for radius in radii), indexing="ij")
    distances = np.linalg.norm(steps, axis=0)
    return np.asarray(np.log((1 + max(radii)) / (1 + distances)).clip(0), np.float32)
