"""Reading every frame of an animated GIF, PNG, WebP or AVIF."""

from pathlib import Path

from PIL import UnidentifiedImageError

from segment.io.photos import from_pillow, open_picture
from segment.io.raster import DecodeOptions, Raster
from segment.io.stacking import joined
from segment.notices import quietly


def read_frames(path: Path, options: DecodeOptions) -> Raster | None:
    """Return an animation's frames along `options.stack_axis`, or None for any other file."""
    try:
        with quietly():  # It would say that only the first frame is used.
            image = open_picture(path, options)
    except UnidentifiedImageError:  # Other decoders may still take it.
        return None
    with image:
        n_frames, durations = getattr(image, "n_frames", 1), set()
        if n_frames == 1 or image.format == "MPO":  # A phone's further frames are previews.
            return None

        def read(number: int) -> Raster:
            image.seek(number)
            raster = from_pillow(image, options)
            durations.add(image.info.get("duration"))
            return raster

        raster = joined([f"frame {number}" for number in range(n_frames)], read, options)
    if options.stack_axis == "time" and len(durations) == 1 and (duration := durations.pop()):
        return raster._replace(geometry=raster.geometry._replace(interval=duration / 1000))
    return raster
