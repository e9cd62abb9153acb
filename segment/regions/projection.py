"""Any image's values as a few planes in the units of Lab, by one linear map."""

from typing import NamedTuple, Self

import numpy as np

from segment.arrays import Array, Floats, Mask, frozen
from segment.filters.lab import LAB_SPAN
from segment.filters.pca import principal_axes
from segment.image.pixels import Pixels
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import (
    WIDTH,
    Lanes,
    as_lanes,
    gather,
    load,
    load_third,
    minimum,
    multiply_add,
    store,
)
from segment.jit.parts import claim, run_parts

CHROMA_GAIN = 2.5  # Hue tells things apart better than lightness, which shading also changes.

# The slope of Lab at mid grey. Lab's cube root nearly undoes sRGB's gamma, so it holds widely.
_RGB_TO_LAB = np.array([[21.3, 95.0, 34.0], [71.5, -146.0, 104.0], [7.2, 51.0, -138.0]])
_RGB_TO_PLANES = _RGB_TO_LAB * [1, CHROMA_GAIN, CHROMA_GAIN]
_MOST_PLANES = 8
_N_PAIRS = 8192
_FAINTEST, _NOISIEST = 1.0, 3.0  # Steps between neighbours, in Lab, as ordinary photos have them
_MOST_GAIN = 256.0
_PIXELS_PER_PART = 1 << 18
_LANES = np.arange(WIDTH)


class Projection(NamedTuple):
    """The planes are `(values - origin) * scale @ matrix`. The first stands for lightness."""

    origin: Floats  # (C,)
    scale: float
    matrix: Floats  # (C, planes)

    @classmethod
    def of(cls, pixels: Pixels) -> Self:
        """Grey and RGB become Lab, and other bands their principal components."""
        n_channels, scale = pixels.n_channels, 1 / pixels.range.span
        origin = np.full(n_channels, pixels.range.low)
        matrix = _RGB_TO_PLANES if n_channels == 3 else np.array([[LAB_SPAN]])
        if n_channels in (1, 3) and (
            pixels.storage == "uint8" or pixels.range_statistics.byte_whites
        ):
            return cls(origin, scale, matrix)
        shares, neighbors = ((rows - origin) * scale for rows in _neighboring_rows(pixels))
        if n_channels not in (1, 3):
            matrix = _components(shares, neighbors)
        # One bright object may squeeze all else in a deep image into a sliver of its range.
        step = np.quantile(np.abs((shares - neighbors) @ matrix[:, 0]), 0.9)
        gain = np.clip(_FAINTEST / step, 1, _MOST_GAIN) if step else 1
        return cls(origin, scale, matrix * gain)

    def planes(self, values: Array, included: Mask | None, threads: int) -> Array:
        """`values` with channels last, as (planes, ...) float32 that is 0 where excluded."""
        size = values[..., 0].size
        planes = np.empty((self.matrix.shape[1], max(size, WIDTH)), np.float32)
        n_parts = max(1, size // _PIXELS_PER_PART)
        run_parts(_project, n_parts, threads, frozen(values).reshape(-1), self, _LANES, planes)
        planes = np.ascontiguousarray(planes[:, :size]).reshape(-1, *values.shape[:-1])
        if included is not None:
            np.copyto(planes, 0, where=~included)
        return planes


OF_BYTES = Projection(np.zeros(3), 1 / 255, _RGB_TO_PLANES)


@inline
def project(values: Array, pixels: Lanes, projection: Projection, planes: Array, at: int) -> None:
    """Write the planes of 64 `pixels` of the flat `values`, from column `at` on."""
    n_channels = len(projection.origin)
    starts = pixels * n_channels
    for channel in range(n_channels):
        _add_channel(gather(values, channel, starts), channel, projection, planes, at)


@inline
def _add_channel(raw: Lanes, channel: int, projection: Projection, planes: Array, at: int) -> None:
    gaps = as_lanes(raw, np.float64) - projection.origin[channel]
    shares = as_lanes(gaps * projection.scale, np.float32)
    for plane in range(len(planes)):
        so_far = load(planes, (plane, at)) if channel else as_lanes(0, np.float32)
        store(planes, (plane, at), multiply_add(shares, projection.matrix[channel, plane], so_far))


@kernel
def _project(
    queue: Array, values: Array, projection: Projection, lanes: Array, planes: Array
) -> None:
    last, size = len(values) // len(projection.origin) - 1, planes.shape[1]
    for part in claim(queue):
        start = part * _PIXELS_PER_PART
        stop = size if start + 2 * _PIXELS_PER_PART > size else start + _PIXELS_PER_PART
        for first in range(start, stop, WIDTH):
            at = min(first, stop - WIDTH)
            if len(projection.origin) == 3 and last >= WIDTH:  # Far quicker than gathering
                _add_channel(load_third(values, 3 * at, 0), 0, projection, planes, at)
                _add_channel(load_third(values, 3 * at, 1), 1, projection, planes, at)
                _add_channel(load_third(values, 3 * at, 2), 2, projection, planes, at)
            else:
                project(values, minimum(load(lanes, 0) + at, last), projection, planes, at)


def _neighboring_rows(pixels: Pixels) -> tuple[Array, Array]:
    """The values of included pixels from all over the image, and of the next one after each."""
    step = pixels.count // _N_PAIRS | 1
    places = np.arange(0, pixels.count, step)
    pairs = np.stack([places, np.minimum(places + 1, pixels.count - 1)])
    if pixels.included is not None:
        pairs = np.flatnonzero(pixels.included)[pairs]
    return pixels.rows[pairs[0]], pixels.rows[pairs[1]]


def _components(shares: Floats, neighbors: Floats) -> Floats:
    """Each band counts by how far it varies beyond its own noise, whatever its unit."""
    noise = np.maximum(np.abs(shares - neighbors).mean(axis=0), shares.std(axis=0) / 1000)
    noise[noise < 1e-12] = 1  # The band is constant, as far as these rows show.
    whitened = (shares - shares.mean(axis=0)) / noise
    directions = principal_axes(whitened, _MOST_PLANES)
    directions = directions * np.where(directions.sum(axis=0) < 0, -1, 1)
    span = np.ptp(whitened @ directions[:, 0])
    gain = min(LAB_SPAN / span, _NOISIEST) if span > 1e-6 else LAB_SPAN
    return np.ascontiguousarray(directions / noise[:, None] * gain)
