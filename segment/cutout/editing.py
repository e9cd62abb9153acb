"""A cut as it is edited: its hints, the history of both, and its picture at full size."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from segment.arrays import Array, Mask
from segment.cutout.cells import CellGrid, CoarseCut, cell_grid, on_grid
from segment.cutout.cutter import Cutter
from segment.cutout.hints import DROP, KEEP, Box, Hints
from segment.cutout.matting import matte_cutout
from segment.cutout.mending import mended

_LEAST_BOX = 3  # Pixels along each side
_ROOM = 0.05  # What a box leaves around a stroke that it grows for, as a share of the photo's side


class Draft(NamedTuple):
    """One state of a cut. After strokes in the window, the hints alone would not give it."""

    hints: Hints
    cut: CoarseCut


def draft_of(cutter: Cutter, mask: Mask) -> Draft:
    """Return a draft that keeps an (H, W) mask, such as one that was saved earlier."""
    pixels = CellGrid(cutter.whole, 1, cutter.photo, cutter.included)
    grid = cell_grid(cutter.photo, cutter.included, cutter.whole)
    return Draft(Hints(), on_grid(CoarseCut(pixels, mask), grid))


def rgba_of(cutter: Cutter, draft: Draft) -> Array:
    """Return the (H, W, 4) cut-out. Hinted and excluded pixels are exactly kept or dropped."""
    rgba = matte_cutout(cutter.photo, *draft.cut, cutter.threads)
    box, x, y, sides = draft.hints
    packed = rgba.view(np.uint32)[..., 0]  # Each pixel's four channels as one number
    rgba[y, x] = (sides == KEEP)[:, None] * np.insert(cutter.photo[y, x], 3, 255, axis=1)
    if box:
        packed[: box.top] = packed[box.bottom :] = 0
        packed[:, : box.left] = packed[:, box.right :] = 0
    if cutter.included is not None:
        packed *= cutter.included
    return rgba


class Editor:
    """Edits a cut. `places` are (n, 2) x and y in the photo, whose first pixel spans 0 to 1."""

    def __init__(self, cutter: Cutter, history: list[Draft]) -> None:
        self.photo, self._cutter, self._history = cutter.photo, cutter, history

    @property
    def draft(self) -> Draft:
        return self._history[-1]

    @property
    def box(self) -> Sequence[int] | None:
        return self.draft.hints.box

    def set_box(self, places: Array) -> None:
        """Cut afresh from the bounding box of `places`, and from the strokes within it."""
        box = self._box_around(places)
        if min(box.shape) >= _LEAST_BOX:
            hints = self.draft.hints.within(box)._replace(box=box)
            self._history.append(Draft(hints, self._cutter.cut(hints)))

    def paint(self, places: Array, is_kept: bool, width: int) -> None:
        """Add a line through `places` to the cut or take it away, with what belongs to it."""
        (hints, cut), side = self.draft, KEEP if is_kept else DROP
        x, y = self._pixels_along(places, width)
        if is_kept and hints.box and not hints.box.holds(x, y).all():
            stroke = self._box_around(np.column_stack([x, y]))
            room = stroke.widened(1 + int(_ROOM * max(self.photo.shape)))
            box = self._box_around(np.reshape([hints.box, room], (4, 2)))
            hints, cut = hints._replace(box=box), self._covering(cut, box)
        hints = hints.with_pixels(x, y, side)
        # Only the middle of a stroke spreads, since its rim may stray over an edge.
        middle = Hints().with_pixels(*self._pixels_along(places, 1), side)
        sides = cut.grid.sides(hints)
        cut = mended(cut, (cut.grid.sides(middle) == side) & (sides == side), side, sides)
        is_now_kept = np.where(sides > 0, sides == KEEP, cut.is_kept)
        self._history.append(Draft(hints, cut._replace(is_kept=is_now_kept)))

    def undo(self) -> None:
        if len(self._history) > 1:
            self._history.pop()

    def pictures(self) -> tuple[Array, Array]:
        """Return the (H, W, 4) cut-out, and the (H, W) strokes as KEEP, DROP or 0."""
        strokes = self.draft.hints._replace(box=None).drawn(self._cutter.whole, 1)
        return rgba_of(self._cutter, self.draft), strokes

    def _pixels_along(self, places: Array, width: int) -> tuple[Array, Array]:
        """Return the x and y of the photo's pixels under a line with round ends."""
        radius = (width - 1) / 2
        area = self._box_around(np.vstack([places - radius - 1, places + radius + 1]))
        canvas = Image.new("1", area.shape[::-1])
        pen, points = ImageDraw.Draw(canvas), np.floor(places - area[:2])
        pen.line(points.ravel().tolist(), 1, width)
        for x, y in points:
            pen.ellipse((x - radius, y - radius, x + radius, y + radius), 1)
            pen.point((x, y), 1)
        y, x = np.nonzero(np.asarray(canvas))
        return x + area.left, y + area.top

    def _covering(self, cut: CoarseCut, box: Box) -> CoarseCut:
        """Return the same cut, on a grid that reaches over `box`."""
        if box.clipped_to(cut.grid.crop) == box:
            return cut
        crop = self._box_around(np.reshape([cut.grid.crop, box], (4, 2)))
        return on_grid(cut, cell_grid(self.photo, self._cutter.included, crop))

    def _box_around(self, places: Array) -> Box:
        corners = np.append(np.floor(places.min(axis=0)), np.ceil(places.max(axis=0)))
        return Box(*map(int, corners)).clipped_to(self._cutter.whole)
