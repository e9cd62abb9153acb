"""The library's entry point for palettes."""

from collections.abc import Sequence

from segment.arrays import Seed, seed_of
from segment.image.chunks import Image, open_image
from segment.image.loading import ImageLike
from segment.keywords import gather, public_api
from segment.notices import counted, notify
from segment.options import (
    DEFAULT_MAX_PIXELS,
    ChannelAxis,
    PaletteOptions,
    thread_count,
)
from segment.results.palettes import Palette
from segment.swatches.extraction import extract_palette


@public_api
def palette(
    image: ImageLike,
    n_colors: int | None = None,
    *,
    min_size: int = 0,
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
    rng: Seed = 0,
    threads: int | None = None,
) -> Palette:
    """Find the colours of a picture: the exact inks of flat artwork, or the swatches of a photo.

    Parameters
    ----------
    image : array, Pillow image or path
        With or without channels. It is never modified.
    n_colors : int, optional
        By default, flat artwork gets its own number of inks and a photo gets six. There are fewer
        if more would look alike.

    Returns
    -------
    Palette

    Examples
    --------
    >>> import numpy as np
    >>> flag = np.full((60, 90, 3), 255, np.uint8)
    >>> flag[20:40, 30:60] = 188, 0, 45
    >>> palette(flag).stats()["color"].tolist()
    ['#bc002d', '#ffffff']
    """
    options = gather(PaletteOptions, locals())
    return palette_of(open_image(image, options, thread_count(threads), "a palette"), options)


def palette_of(image: Image, options: PaletteOptions) -> Palette:
    """Return the palette of an opened image."""
    pixels, threads = image.whole("a palette"), thread_count(options.threads)
    found = extract_palette(pixels, options.n_colors, seed_of(options.rng), threads)
    if options.n_colors and len(found.colors) < options.n_colors:
        made = counted(len(found.colors), "colour")
        notify(f"found {made}, not {options.n_colors}: any others are blends or look alike")
    return Palette.of(pixels, found, options)
