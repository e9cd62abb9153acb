"""The sheets that sum a result up: its image and labels, and the candidates that it beat."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from segment.arrays import Array
from segment.image.grid import Grid
from segment.image.pixels import Pixels
from segment.image.rgb import Display
from segment.plot import render
from segment.plot.sheet import Thumbnail, contact_sheet, with_legend
from segment.results.history import Candidate

if TYPE_CHECKING:
    from segment.results.segmentation import Segmentation

_CANDIDATE_SIDE, _MOST_READ_SIDE = 420, 1500
_THINNEST = 1 / 15  # Of a stack's width. Sections across a thinner one would be mere lines.


def preview(result: Segmentation, pixels: Pixels) -> Array:
    """The image and its labels, with a key to their colours."""
    sheet = side_by_side(result.display, pixels, result.labels, result.palette, "labels")
    return with_legend(sheet, result.legend, result.palette)


def side_by_side(
    display: Display, pixels: Pixels, labels: Array, palette: Array, name: str
) -> Array:
    """The image beside some labels, or three sections of a stack above theirs."""
    photos, maps, rows, grid = [], [], _upright_rows(pixels), pixels.grid
    for caption, index in _sections(grid):
        kept = [axis for axis, part in enumerate(index) if isinstance(part, slice)]
        pixel = grid.spacing[kept[0]], grid.spacing[kept[1]]
        photo = display.photo(pixels, index)[rows]
        photos.append(Thumbnail(caption, photo, spacing=pixel))
        maps.append(Thumbnail(name, render.fill(labels[index][rows], palette), spacing=pixel))
    return contact_sheet(photos + maps, len(photos) if grid.is_stack else 2)


def candidates_sheet(result: Segmentation, pixels: Pixels, candidates: list[Candidate]) -> Array:
    step, plane = pixels.grid.step_for(_CANDIDATE_SIDE), pixels.grid.middle
    photo, view = result.photo(step, plane), pixels.grid.view(step, plane)
    pixel = pixels.grid.spacing[-2], pixels.grid.spacing[-1]
    rows = _upright_rows(pixels)
    others = [
        Thumbnail(
            caption, picture(pixels, view).reshape(photo.shape)[rows], is_chosen, pixel, curve
        )
        for caption, picture, is_chosen, curve in candidates
    ]
    return contact_sheet([Thumbnail("original", photo[rows], spacing=pixel), *others])


def _upright_rows(pixels: Pixels) -> slice:
    """In an anatomical volume, y and z run upwards."""
    return slice(None, None, -1 if pixels.geometry.nifti else 1)


def _sections(grid: Grid) -> Iterator[tuple[str, tuple[Any, ...]]]:
    if not grid.is_stack:
        yield "image", (slice(None, None, grid.step_for(_MOST_READ_SIDE)),) * 2
        return
    whole = slice(None)
    time = grid.middle[:-1]
    when = "".join(f", t = {t}" for t in time)
    depth, *sides = np.multiply(grid.shape[-3:], grid.spacing[-3:])
    if "z" not in grid.axes or depth < _THINNEST * max(sides):
        for place in dict.fromkeys(np.linspace(0, grid.shape[-3] - 1, 3).round().astype(int)):
            yield f"{grid.axes[-3]} = {place}{when}", (*time, place, whole, whole)
        return
    for axis, length in enumerate(grid.shape[-3:]):
        index = *time, *[whole] * axis, length // 2, *[whole] * (2 - axis)
        yield f"{'zyx'[axis]} = {length // 2}{when}", index
