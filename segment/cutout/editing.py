"""The state behind the cut window: the hints with their history, and a preview of their cut."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from segment.arrays import Array
from segment.cutout.cutter import Cutter
from segment.cutout.hints import DROP, KEEP, Box, Hints

_BRUSH = 1 / 100  # Its width, as a share of the photo's longer side
_LEAST_BOX = 3  # Pixels along each side


class Editor:
    """Edits hints. `places` are (n, 2) x and y in the photo, whose first pixel spans 0 to 1."""

    def __init__(self, cutter: Cutter, hints: Hints) -> None:
        self.photo = cutter.photo
        self.brush = max(1, round(_BRUSH * max(self.photo.shape[:2])))
        self._cutter, self._history = cutter, [hints]

    @property
    def hints(self) -> Hints:
        return self._history[-1]

    @property
    def box(self) -> Sequence[int] | None:
        return self.hints.box

    def set_box(self, places: Array) -> None:
        """Set the box to the bounding box of `places`, and remove the strokes outside it."""
        box = self._box_around(places)
        if min(box.shape) >= _LEAST_BOX:
            self._history.append(self.hints.within(box)._replace(box=box))

    def paint(self, places: Array, is_kept: bool) -> None:
        """Draw a line through some places. The box grows to hold what is kept."""
        radius = (self.brush - 1) / 2
        area = self._box_around(np.vstack([places - radius - 1, places + radius + 1]))
        canvas = Image.new("1", area.shape[::-1])
        pen, points = ImageDraw.Draw(canvas), np.floor(places - area[:2])
        pen.line(points.ravel().tolist(), 1, self.brush)
        for x, y in points:
            pen.ellipse((x - radius, y - radius, x + radius, y + radius), 1)
            pen.point((x, y), 1)
        y, x = np.nonzero(np.asarray(canvas))
        x, y, hints = x + area.left, y + area.top, self.hints
        if is_kept and hints.box and not hints.box.holds(x, y).all():
            hints = hints._replace(box=self._box_around(np.reshape([hints.box, area], (4, 2))))
        self._history.append(hints.with_pixels(x, y, KEEP if is_kept else DROP))

    def undo(self) -> None:
        if len(self._history) > 1:
            self._history.pop()

    def preview(self, shape: tuple[int, int]) -> tuple[Array, Array]:
        """Return the opacity from 0 to 255 and the strokes (KEEP, DROP or 0), both of `shape`."""
        hints = self.hints
        rag, is_kept = self._cutter.cut(hints)
        zoom = np.divide(shape, self.photo.shape[:2])[::-1]
        place = Box(*np.rint(np.tile(zoom, 2) * rag.crop).astype(int).tolist())
        opacity, strokes = np.zeros((2, *shape), np.uint8)
        if min(place.shape):
            cells = Image.fromarray(is_kept * np.uint8(255))
            extent = (0, 0, rag.crop.shape[1] / rag.step, rag.crop.shape[0] / rag.step)
            cells = cells.resize(place.shape[::-1], Image.Resampling.BILINEAR, extent)
            opacity[place.view] = np.asarray(cells)
        strokes[(hints.y * zoom[1]).astype(int), (hints.x * zoom[0]).astype(int)] = hints.sides
        return opacity, strokes

    def _box_around(self, places: Array) -> Box:
        corners = np.append(np.floor(places.min(axis=0)), np.ceil(places.max(axis=0)))
        return Box(*map(int, corners)).clipped_to(self._cutter.whole)
