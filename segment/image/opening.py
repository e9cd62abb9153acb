"""The one way in for whatever a caller passes as an image."""

from typing import TypeAlias

from segment.errors import InputError
from segment.image.chunks import Chunks, is_dask_array
from segment.image.loading import ImageLike, is_path, load_pixels
from segment.image.pixels import Pixels
from segment.options import PixelOptions

Image: TypeAlias = Pixels | Chunks


def open_image(image: ImageLike, options: PixelOptions, threads: int) -> Image:
    """Read `image` unless it is a Dask array. An error has the file's name in it."""
    if is_dask_array(image):
        return Chunks(image, options)
    try:
        return load_pixels(image, options, threads)
    except InputError as error:
        if is_path(image):
            raise InputError(f"{image}: {error}") from error
        raise
