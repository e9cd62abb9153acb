"""The sheets that sum a result up: a stack's sections, and the candidates that it beat."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from segment.arrays import Array
from segment.data.grid import Grid
from segment.data.pixels import Pixels
from segment.result.history import Candidate
from segment.view import render
from segment.view.sheet import Panel, contact_sheet

if TYPE_CHECKING:
    from segment.result.segmentation import Segmentation

_CANDIDATE_SIDE = 420


def stack_preview(result: Segmentation, pixels: Pixels, is_upside_down: bool) -> Array:
    """The image above its labels, in three sections through the middle or at three times."""
    photos, maps = [], []
    for caption, index in _sections(pixels.grid):
        kept = [axis for axis, part in enumerate(index) if isinstance(part, slice)]
        pixel = pixels.grid.spacing[kept[0]], pixels.grid.spacing[kept[1]]
        rows = slice(None, None, -1 if is_upside_down else 1)
        photo = result.display.show(pixels.values[index][rows])
        labels = render.fill(result.labels[index][rows], result.palette)
        photos.append(Panel(caption, photo, pixel=pixel))
        maps.append(Panel("labels", labels, pixel=pixel))
    return contact_sheet(photos + maps, len(photos))


def candidates_sheet(result: Segmentation, pixels: Pixels, candidates: list[Candidate]) -> Array:
    step, plane = pixels.grid.step_for(_CANDIDATE_SIDE), pixels.grid.middle
    photo, view = result.photo(step, plane), pixels.grid.view(step, plane)
    others = [
        Panel(caption, picture(pixels, view).reshape(photo.shape), is_chosen)
        for caption, picture, is_chosen in candidates
    ]
    return contact_sheet([Panel("original", photo), *others])


def _sections(grid: Grid) -> Iterator[tuple[str, tuple[Any, ...]]]:
    whole = slice(None)
    if "z" not in grid.axes:
        for time in dict.fromkeys(np.linspace(0, grid.shape[0] - 1, 3).round().astype(int)):
            yield f"t = {time}", (time, whole, whole)
        return
    time = grid.middle[:-1]
    for axis, length in enumerate(grid.shape[-3:]):
        index = *time, *[whole] * axis, length // 2, *[whole] * (2 - axis)
        yield f"{'zyx'[axis]} = {length // 2}" + "".join(f", t = {t}" for t in time), index
