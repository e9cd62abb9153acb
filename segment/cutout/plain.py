"""Cuts from a plain backdrop: the hints choose among the silhouettes, and mend them."""

from functools import cached_property

import numpy as np

from segment.arrays import Array, Mask
from segment.cutout.cells import CoarseCut, cell_grid, holding
from segment.cutout.hints import DROP, KEEP, Box, Hints
from segment.cutout.mending import mended
from segment.cutout.silhouette import object_ids, silhouette

_LEAST_BOXED = 0.8  # The share of an object that has to lie in a box around it


class PlainScene:
    """An (H, W, 3) photo that may have a plain backdrop. It is looked at once."""

    def __init__(self, photo: Array, included: Mask | None) -> None:
        self._photo, self._included = photo, included

    def cut(self, hints: Hints) -> CoarseCut | None:
        """Return the cut, or None if the backdrop is not plain or the hints ask for less.

        A box through an object asks for a part of it, and keeps that miss them all ask for another.
        """
        if self._everything is None:
            return None
        grid, is_object = self._everything
        sides, ids = grid.sides(hints), object_ids(is_object)
        keeps, drops = sides == KEEP, grid.sides(hints._replace(box=None)) == DROP
        if hints.box:
            is_boxed = grid.sides(Hints(hints.box)) != DROP
            shares = np.bincount(
                ids[is_object], is_boxed[is_object] - _LEAST_BOXED, int(ids.max()) + 1
            )
            is_chosen = is_object & (shares > 0)[ids]
            if is_chosen.sum() <= _LEAST_BOXED * (is_object & is_boxed).sum():
                return None
            is_object = is_chosen & is_boxed
        elif keeps.any():
            is_object = is_object & holding(ids, keeps)
        if (rest := is_object & ~(holding(ids, drops) & ~holding(ids, keeps))).any():
            is_object = rest
        if not is_object.any():
            return None
        return mended(mended(CoarseCut(grid, is_object), keeps, KEEP, sides), drops, DROP, sides)

    @cached_property
    def _everything(self) -> CoarseCut | None:
        if self._included is not None:  # Its backdrop is gone, or the user has said what counts.
            return None
        grid = cell_grid(self._photo, None, Box.filling(self._photo.shape[:2]))
        is_object = silhouette(grid.cells)
        return None if is_object is None else CoarseCut(grid, is_object)
