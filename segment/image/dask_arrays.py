"""A video, an OME-Zarr or a slide as a Dask array."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from segment.arrays import Array
from segment.errors import InputError
from segment.io.raster import Geometry, Raster
from segment.io.stacking import with_stack_axis
from segment.io.stored import StoredImage
from segment.options import PixelOptions


def dask_array_of(
    stored: StoredImage, chunks: Sequence[Sequence[int]] = (), halo: Sequence[int] = ()
) -> Any:
    """Return a stored image as a Dask array, each of whose chunks is read with any `halo`.

    Dask's own overlap would read all the neighbouring chunks to make that.
    """
    import dask.array as da

    *shape, n_channels = stored.shape
    chunks = chunks or da.core.normalize_chunks(stored.chunk_shape, tuple(shape))
    spans = [
        np.column_stack([np.subtract(at[:-1], extra), np.add(at[1:], extra)]).clip(0, at[-1])
        for at, extra in zip(chunk_starts(chunks), halo or [0] * len(shape), strict=True)
    ]
    sizes = (tuple(np.diff(along)[:, 0].tolist()) for along in spans)
    meta = np.empty((0,) * len(stored.shape), stored.dtype)
    return da.map_blocks(partial(_read, stored, spans), chunks=(*sizes, (n_channels,)), meta=meta)


def _read(stored: StoredImage, spans: list[Array], block_id: tuple[int, ...] = ()) -> Array:
    places = zip(spans, block_id, strict=False)
    return stored.read(tuple(slice(*along[number].tolist()) for along, number in places))


def geometry_of(stored: StoredImage, options: PixelOptions) -> Geometry:
    """Return a stored image's geometry, with its planes as the user says that they are."""
    is_fixed = options.stack_axis == "bands" or (stored.is_video and options.stack_axis == "z")
    if is_fixed and stored.geometry.axes != "yx":
        raise InputError(f"the planes of {stored.kind} cannot be {options.stack_axis}")
    raster = Raster(np.empty(0), geometry=stored.geometry)
    return with_stack_axis(raster, options.stack_axis).geometry


def chunk_starts(chunks: Sequence[Sequence[int]]) -> list[list[int]]:
    """Return, for each axis, the index at which each chunk starts and then the axis's length."""
    return [np.cumsum((0, *sizes)).tolist() for sizes in chunks]
