"""The library's entry point for cut-outs."""

from collections.abc import Sequence

import numpy as np

from segment.arrays import Array
from segment.cutout.cutter import Cutter
from segment.cutout.editing import Draft
from segment.cutout.hints import CutOptions, hints_of
from segment.errors import InputError
from segment.image.chunks import Image, open_image
from segment.image.loading import ImageLike
from segment.image.pixels import Pixels
from segment.image.rgb import Display
from segment.keywords import gather, public_api
from segment.notices import notify
from segment.options import DEFAULT_MAX_PIXELS, ChannelAxis, thread_count
from segment.results.cutout import Cutout
from segment.semantic.patches import require_picture

_N_SAMPLES = 4096


@public_api
def cut_out(
    image: ImageLike,
    box: Sequence[float] | None = None,
    *,
    keep: Sequence[Sequence[float]] | Sequence[float] = (),
    drop: Sequence[Sequence[float]] | Sequence[float] = (),
    marks: ImageLike | None = None,
    semantic: bool = False,
    mask: ImageLike | None = None,
    channel_axis: ChannelAxis = "auto",
    stack_axis: str | None = None,
    bands: str | Sequence[int] | None = None,
    value_range: str | Sequence[float] | None = None,
    nodata: float | None = None,
    spacing: float | Sequence[float] | None = None,
    unit: str | None = None,
    alpha: bool | None = None,
    max_pixels: int = DEFAULT_MAX_PIXELS,
    threads: int | None = None,
) -> Cutout:
    """Cut an object out of a photo. Hints combine, and with none it takes the main subject.

    Parameters
    ----------
    image : array, Pillow image or path
        One picture, with or without channels. It is never modified.
    box : (left, top, right, bottom), optional
        A box around the object, as in Pillow. All outside it is dropped.
    keep, drop : list of (x, y)
        Points on the object, and points off it.
    marks : array, Pillow image or path, optional
        Strokes, at the image's size: a label image in which 1 keeps and 2 drops, or a transparent
        layer on which green keeps and red drops.
    mask : array, Pillow image or path, optional
        Use only the pixels where this is set. The others are dropped.

    Returns
    -------
    Cutout

    Examples
    --------
    >>> import numpy as np
    >>> image = np.zeros((60, 90), np.uint8)
    >>> image[20:40, 30:70] = 200
    >>> int(cut_out(image, box=(25, 15, 75, 45)).mask.sum())
    800
    """
    options = gather(CutOptions, locals())
    return cut_image(open_image(image, options, thread_count(threads), "a cut-out"), options)


def cut_image(image: Image, options: CutOptions) -> Cutout:
    """Return the cut-out of an opened image."""
    pixels = image.whole("a cut-out")
    if pixels.grid.is_stack:
        raise InputError(
            f"a cut-out is made from one picture, and this is a stack of {pixels.grid}; "
            "pass one slice, or cluster the stack and select from that"
        )
    if options.semantic:
        require_picture(pixels.grid, pixels.n_channels)
    threads = thread_count(options.threads)
    cutter = Cutter(_as_srgb(pixels), pixels.included, threads, options.semantic)
    hints = hints_of(options, pixels)
    cutout = Cutout(pixels, cutter, Draft(hints, cutter.cut(hints)))
    if not cutout.mask.any():
        notify("no object stands out, so nothing is kept; give a point on it to keep")
    return cutout


def _as_srgb(pixels: Pixels) -> Array:
    """Return the image as the (H, W, 3) 8-bit sRGB that is both cut and saved."""
    sample = pixels.rows[:0]
    if pixels.n_channels > 3:  # The bands are reduced to three principal components of a sample.
        included = pixels.without_hot().included
        rows = np.arange(pixels.grid.size) if included is None else np.flatnonzero(included)
        sample = pixels.rows[rows[:: len(rows) // _N_SAMPLES | 1]]
    return Display.of(pixels.range, sample).show(pixels.values)
