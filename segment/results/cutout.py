"""An object cut out of a photo, and the files that it is saved as."""

import os
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from segment.arrays import Array, Mask
from segment.cutout.cutter import Cutter
from segment.cutout.hints import KEEP, Hints
from segment.cutout.matting import matte_cutout
from segment.image.pixels import Pixels
from segment.io.folder import ResultFolder
from segment.io.pictures import png, png_writer, with_dpi
from segment.results.statistics import coverage

_PREVIEW_SIDE = 500


class Cutout:
    """The result of `cut_out`.

    Attributes
    ----------
    mask : (H, W) bool
        The object: the pixels of which it covers at least half.
    alpha : (H, W) uint8
        How opaque each pixel is, from 0 to 255. It includes the image's own transparency.
    rgba : (H, W, 4) uint8
        The picture in cutout.png. Along the edge, the background's colour is taken out of each
        pixel. What is wholly cut away is black as well as transparent.
    """

    def __init__(self, pixels: Pixels, cutter: Cutter, hints: Hints) -> None:
        self._pixels, self._cutter, self._hints = pixels, cutter, hints
        self.rgba = matte_cutout(cutter.photo, *cutter.cut(hints), cutter.threads)
        self._obey_hints()
        self.mask: Mask = self.rgba[..., 3] >= 128
        if (own := pixels.alpha) is not None:
            self.rgba[..., 3] = (self.rgba[..., 3] * own.astype(np.uint16) + 254) // 255

    @cached_property
    def alpha(self) -> Array:
        """How opaque each pixel is, from 0 to 255."""
        return self.rgba[..., 3].copy()

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write what the command writes: cutout.png, and the mask as selection.png.

        Parameters
        ----------
        folder : path
            Made if it is missing. An earlier result in it is replaced, but never an input, a file
            that was changed since, or any other file.

        Returns
        -------
        pathlib.Path
            The folder.
        """
        save_cutout(self, ResultFolder(Path(folder)), {})
        return Path(folder)

    def show(
        self, title: str = "", on_save: "Callable[[Cutout], object] | None" = None
    ) -> "Cutout":
        """Open a window in which to drag a box and to paint what to keep and what to drop.

        Parameters
        ----------
        title : str
            The window's name.
        on_save : callable, optional
            Gives the window a Save button, which calls this with the cut-out as it then is.

        Returns
        -------
        Cutout
            What the window showed when it was closed. This one does not change.
        """
        from segment.cutout.editing import Editor
        from segment.plot.cut_window import show

        def cutout() -> Cutout:
            if editor.hints is self._hints:
                return self
            return Cutout(self._pixels, self._cutter, editor.hints)

        editor = Editor(self._cutter, self._hints)
        show(editor, title, (lambda: on_save(cutout())) if on_save else None)
        return cutout()

    def _obey_hints(self) -> None:
        """Make every hinted or excluded pixel exactly kept or dropped, whatever its cell became."""
        box, x, y, sides = self._hints
        packed = self.rgba.view(np.uint32)[..., 0]  # Each pixel's four channels as one number
        is_kept = (sides == KEEP)[:, None]
        self.rgba[y, x] = is_kept * np.insert(self._cutter.photo[y, x], 3, 255, axis=1)
        if box:
            packed[: box.top] = packed[box.bottom :] = 0
            packed[:, : box.left] = packed[:, box.right :] = 0
        if (included := self._pixels.included) is not None:
            packed *= included

    def _repr_png_(self) -> bytes:
        step = self._pixels.grid.step_for(_PREVIEW_SIDE)
        photo = np.insert(self._cutter.photo[::step, ::step], 3, 255, axis=2)
        if (own := self._pixels.alpha) is not None:
            photo[..., 3] = own[::step, ::step]
        return png(np.hstack([photo, self.rgba[::step, ::step]]))

    def __repr__(self) -> str:
        return f"<Cutout of {self._pixels.grid} pixels, {self.mask.mean():.1%} kept>"


def save_cutout(
    cutout: Cutout, folder: ResultFolder, settings: Mapping[str, Any]
) -> dict[str, Any]:
    """Write the files into `folder`, and return what --json prints, without the input's name."""
    pixels = cutout._pixels
    x, y = (np.flatnonzero(cutout.mask.any(axis=axis)).tolist() for axis in (0, 1))
    report = {
        "width": pixels.grid.shape[1],
        "height": pixels.grid.shape[0],
        "excluded": pixels.grid.size - pixels.count,
        "selected": coverage(cutout.mask, pixels),
        "bounds": [x[0], y[0], x[-1] + 1, y[-1] + 1] if x else None,
    }
    files = {
        "cutout.png": png_writer(lambda: cutout.rgba),
        "selection.png": png_writer(lambda: cutout.mask),
    }
    files = with_dpi(files, pixels.geometry, pixels.grid.shape)
    folder.write(files, settings, report, cutout._cutter.threads, pixels.inputs)
    return report
