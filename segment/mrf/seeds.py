"""The pixels under a user's strokes, as examples of each class."""

from typing import NamedTuple, Self

import numpy as np

from segment.arrays import Array, Floats
from segment.errors import InputError
from segment.image.grid import Grid
from segment.image.loading import ImageLike
from segment.image.marks import SAME_PAINT, in_id_order, paint_gaps, read_marks
from segment.image.pixels import Pixels
from segment.image.sampling import relative_positions, widened
from segment.measure.components import ConnectedComponents

_MOST_PER_CLASS = 2000  # From one image


class Seeds(NamedTuple):
    ids: Array  # (n,)
    values: Array  # (n, C), of prepared pixels
    positions: Floats  # (n, coordinates), as shares of the longest side
    places: Array  # (n,): which of the prepared pixels, if all are of one whole image
    strokes: Array  # (n,): for cells, the number of the connected stroke that each is under
    shown: Array  # The ids that have strokes, even if those are all on excluded pixels
    paints: Array | None  # From a layer, the colour of each id from 1

    @classmethod
    def read(
        cls,
        source: ImageLike,
        max_pixels: int,
        pixels: Pixels,
        prepared: Pixels,
        coordinates: str,
        rng: np.random.Generator,
    ) -> Self:
        """From the marks of `pixels`. With texture, an example is a whole cell."""
        marks, grid = read_marks(source, pixels.grid, max_pixels), prepared.grid
        marked = np.flatnonzero(marks.labels > 0)
        shown = np.flatnonzero(np.bincount(marks.labels.ravel()[marked]))
        if pixels.included is not None:
            marked = marked[pixels.included.ravel()[marked]]
        ids, places = marks.labels.ravel()[marked].astype(np.int64), marked
        cell = round(grid.spacing[-1] / pixels.grid.spacing[-1])
        if cell > 1:
            *planes, y, x = np.unravel_index(marked, pixels.grid.shape)
            places = np.ravel_multi_index((*planes, y // cell, x // cell), grid.shape)
            ids, places = np.divmod(np.unique(ids * grid.size + places), grid.size)
        # Hot pixels can be taught, unless preparing the image has left them out.
        if prepared.included is not None and prepared.values is not pixels.values:
            is_left = prepared.included.ravel()[places]
            ids, places = ids[is_left], places[is_left]
        kept = _thinned(ids, _MOST_PER_CLASS, rng)
        strokes = _strokes(places, grid) if cell > 1 else np.zeros_like(ids)
        ids, places, strokes = ids[kept], places[kept], strokes[kept]
        positions = relative_positions(
            grid, np.unravel_index(places, grid.shape), coordinates, ids.shape
        )
        return cls(ids, prepared.rows[places], positions, places, strokes, shown, marks.colors)

    def joined(self, other: Self) -> Self:
        """Of two images. Their layers' classes are matched by colour."""
        if (self.paints is None) != (other.paints is None):
            raise InputError("some marks are label images and some are layers; use one kind")
        parts, paints = [self, other], None
        if self.paints is not None and other.paints is not None:
            is_new = paint_gaps(other.paints, self.paints).min(axis=1) >= SAME_PAINT
            paints = in_id_order(np.vstack([self.paints, other.paints[is_new]]))
            parts = [part._in_paints(paints) for part in parts]
        n_channels = max(part.values.shape[-1] for part in parts)
        return type(self)(
            np.concatenate([part.ids for part in parts]),
            np.concatenate([widened(part.values, n_channels) for part in parts]),
            np.concatenate([part.positions for part in parts]),
            np.concatenate([part.places for part in parts]),
            np.append(self.strokes, other.strokes + self.strokes.max(initial=0) + 1),
            np.union1d(*(part.shown for part in parts)),
            paints,
        )

    def _in_paints(self, paints: Array) -> Self:
        assert self.paints is not None
        lookup = np.append(0, paint_gaps(self.paints, paints).argmin(axis=1) + 1)
        return self._replace(ids=lookup[self.ids], shown=lookup[self.shown])


def _strokes(places: Array, grid: Grid) -> Array:
    is_marked = np.zeros(grid.shape, np.uint8)
    is_marked.flat[places] = 1
    patches = ConnectedComponents(is_marked.reshape(grid.planes))
    return patches.paint(np.arange(len(patches.sizes))).ravel()[places]


def _thinned(ids: Array, most: int, rng: np.random.Generator) -> Array:
    """The indices of at most so many of each id, at random."""
    order = np.argsort(ids, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(ids[order])) + 1)
    return np.concatenate(
        [rng.choice(each, min(len(each), most), replace=False) for each in groups]
    )
