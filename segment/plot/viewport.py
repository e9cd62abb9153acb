"""Which part of a photo a panel shows, as it is zoomed and panned."""

import numpy as np
from PIL import Image

from segment.arrays import Array

_MOST_SCALE = 16.0  # Screen pixels to a pixel of the photo


class Viewport:
    """A view of a photo. Places and sizes are x and y, from the top left."""

    def __init__(self, photo_size: tuple[int, ...], room: Array) -> None:
        self._photo_size = np.array(photo_size)
        self.room = room  # The screen pixels that the view may fill
        self._zoom, self._middle = 1.0, self._photo_size / 2

    @property
    def scale(self) -> float:
        """The screen pixels to a pixel of the photo."""
        return self._zoom * float((self.room / self._photo_size).min())

    @property
    def size(self) -> Array:
        """The view's width and height on the screen."""
        return np.asarray(np.minimum(self.room, self._photo_size * self.scale).clip(1), int)

    @property
    def origin(self) -> Array:
        """The place in the photo of the view's top left corner."""
        return np.asarray(self._middle - self._extent / 2).clip(0, self._photo_size - self._extent)

    @property
    def _extent(self) -> Array:
        return np.asarray(np.minimum(self.size / self.scale, self._photo_size))

    def zoom(self, factor: float, pivot: Array | None = None) -> None:
        """Zoom about a place in the photo, by default the middle, and no farther out than all."""
        before, middle = self._zoom, self.origin + self._extent / 2
        self._zoom = max(1.0, before * min(factor, _MOST_SCALE / self.scale))
        pivot = middle if pivot is None else pivot
        self._middle = pivot + (middle - pivot) * before / self._zoom

    def pan(self, shift: Array) -> None:
        """Move the photo by `shift` screen pixels."""
        self._middle = self.origin + self._extent / 2 - shift / self.scale

    def of(self, image: Image.Image) -> Image.Image:
        """Return what the view shows of an image of the photo's size."""
        left, top = self.origin
        right, bottom = np.minimum(self.origin + self._extent, self._photo_size)
        how = Image.Resampling.NEAREST if self.scale > 2 else Image.Resampling.BILINEAR
        return image.resize(tuple(self.size), how, (left, top, right, bottom), reducing_gap=2)
