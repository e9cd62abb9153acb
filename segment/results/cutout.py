"""An object cut out of a photo, and the files that it is saved as."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from segment.arrays import Array, Mask
from segment.colors.notation import parse_color
from segment.cutout.cutter import Cutter
from segment.cutout.editing import Draft, draft_of, rgba_of
from segment.cutout.hints import Box, CutOutputs
from segment.image.pixels import Pixels
from segment.io.folder import ResultFolder
from segment.io.pictures import png, png_writer, with_dpi
from segment.results.album import Album, Page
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

    def __init__(self, pixels: Pixels, cutter: Cutter, draft: Draft) -> None:
        self._pixels, self._cutter, self._draft = pixels, cutter, draft
        self.rgba = rgba_of(cutter, draft)
        self.mask: Mask = self.rgba[..., 3] >= 128
        if (own := pixels.alpha) is not None:
            self.rgba[..., 3] = (self.rgba[..., 3] * own.astype(np.uint16) + 254) // 255

    @cached_property
    def alpha(self) -> Array:
        """How opaque each pixel is, from 0 to 255."""
        return self.rgba[..., 3].copy()

    def save(
        self,
        folder: str | os.PathLike[str],
        *,
        crop: int | None = None,
        background: str | Sequence[float] | None = None,
    ) -> Path:
        """Write what the command writes: cutout.png, and the mask as selection.png.

        Parameters
        ----------
        folder : path
            Made if it is missing. An earlier result in it is replaced, but never an input, a file
            that was changed since, or any other file.
        crop : int, optional
            Trim cutout.png to the object, plus this many pixels around it, as far as the photo
            goes. selection.png keeps the photo's size.
        background : colour, optional
            Put the object on this colour, such as "white" or (244, 244, 244), in an opaque picture.

        Returns
        -------
        pathlib.Path
            The folder.
        """
        save_cutout(self, ResultFolder(Path(folder)), CutOutputs(crop, background), {})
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
        album = Album([title], lambda _: page_of(self, on_save))
        album.show(title)
        return self._with(album.editor.draft)

    def _with(self, draft: Draft) -> "Cutout":
        return self if draft is self._draft else Cutout(self._pixels, self._cutter, draft)

    def _repr_png_(self) -> bytes:
        step = self._pixels.grid.step_for(_PREVIEW_SIDE)
        photo = np.insert(self._cutter.photo[::step, ::step], 3, 255, axis=2)
        if (own := self._pixels.alpha) is not None:
            photo[..., 3] = own[::step, ::step]
        return png(np.hstack([photo, self.rgba[::step, ::step]]))

    def __repr__(self) -> str:
        return f"<Cutout of {self._pixels.grid} pixels, {self.mask.mean():.1%} kept>"


def page_of(
    cutout: Cutout, on_save: Callable[[Cutout], object] | None, mask: Mask | None = None
) -> Page:
    """Return a page for the window, which starts from the cut-out or else from an (H, W) `mask`."""
    draft = cutout._draft if mask is None else draft_of(cutout._cutter, mask)
    save = (lambda edited: on_save(cutout._with(edited))) if on_save else None
    return Page(cutout._cutter, draft, save)


def save_cutout(
    cutout: Cutout, folder: ResultFolder, outputs: CutOutputs, settings: Mapping[str, Any]
) -> dict[str, Any]:
    """Write the files into `folder`, and return what --json prints, without the input's name."""
    pixels = cutout._pixels
    x, y = (np.flatnonzero(cutout.mask.any(axis=axis)).tolist() for axis in (0, 1))
    bounds = Box(x[0], y[0], x[-1] + 1, y[-1] + 1) if x else None
    shown = whole = Box.filling(cutout.mask.shape)
    if bounds and outputs.crop is not None:
        shown = bounds.widened(int(outputs.crop)).clipped_to(whole)
    report = {
        "width": pixels.grid.shape[1],
        "height": pixels.grid.shape[0],
        "excluded": pixels.grid.size - pixels.count,
        "selected": coverage(cutout.mask, int(cutout.mask.sum()), pixels.count, pixels.grid),
        "bounds": list(bounds) if bounds else None,
        **({} if outputs.crop is None else {"crop": list(shown)}),
    }
    picture = png_writer(lambda: _on_background(cutout.rgba[shown.view], outputs.background))
    selection = png_writer(lambda: cutout.mask)
    files = with_dpi({"cutout.png": picture}, pixels.geometry, shown.shape)
    files |= with_dpi({"selection.png": selection}, pixels.geometry, whole.shape)
    folder.write(files, settings, report, cutout._cutter.threads, pixels.inputs)
    return report


def _on_background(rgba: Array, color: Any) -> Array:
    """Return (h, w, 4) RGBA as (h, w, 3) RGB over a colour, or as it is if there is none."""
    if color is None:
        return rgba
    cutout = Image.fromarray(rgba)
    picture = Image.new("RGB", cutout.size, parse_color(color, "background"))
    picture.paste(cutout, mask=cutout)
    return np.asarray(picture)
