"""A downscaled copy of an image in Lab-like planes, on which superpixels and cues are computed."""

from typing import NamedTuple, Self

import numpy as np

from segment.arrays import Array, Floats, Mask, frozen
from segment.filters.block_mean import downscale
from segment.filters.blur import binomial_blur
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

CHROMA_GAIN = 2.5  # Hue separates objects better than lightness, which shading also changes.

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
    """A linear map from any image's channels to a few planes in the units of Lab.

    The planes are `(values - origin) * scale @ matrix`, and the first stands for lightness.
    """

    origin: Floats  # (C,)
    scale: float
    matrix: Floats  # (C, planes)

    @classmethod
    def of(cls, pixels: Pixels) -> Self:
        """Return the map to nearly Lab for grey and RGB, or else to principal components."""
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
        """Return (..., C) `values` as (planes, ...) float32, with 0 where excluded."""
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
    """Add one channel's contribution to 64 columns of every plane."""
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
    """Return the (n, C) values of a sample of included pixels, and of the next after each."""
    step = pixels.count // _N_PAIRS | 1
    places = np.arange(0, pixels.count, step)
    pairs = np.stack([places, np.minimum(places + 1, pixels.count - 1)])
    if pixels.included is not None:
        pairs = np.flatnonzero(pixels.included)[pairs]
    return pixels.rows[pairs[0]], pixels.rows[pairs[1]]


def _components(shares: Floats, neighbors: Floats) -> Floats:
    """Return the (C, planes) principal axes of the bands, each divided by its noise first."""
    noise = np.maximum(np.abs(shares - neighbors).mean(axis=0), shares.std(axis=0) / 1000)
    noise[noise < 1e-12] = 1  # The band is constant, as far as these rows show.
    whitened = (shares - shares.mean(axis=0)) / noise
    directions = principal_axes(whitened, _MOST_PLANES)
    directions = directions * np.where(directions.sum(axis=0) < 0, -1, 1)
    span = np.ptp(whitened @ directions[:, 0])
    gain = min(LAB_SPAN / span, _NOISIEST) if span > 1e-6 else LAB_SPAN
    return np.ascontiguousarray(directions / noise[:, None] * gain)


class Miniature(NamedTuple):
    """A downscaled image, each of whose cells is the mean of `step`×`step` pixels."""

    step: int
    values: Array  # (h, w, C), in the image's own channels and type
    lab: Array  # (planes, h, w) float32; excluded cells are filled in from around them
    included: Mask | None
    projection: Projection = OF_BYTES  # From `values` to `lab`


def shrink(
    photo: Array,
    included: Mask | None,
    n_cells: float,
    threads: int,
    projection: Projection = OF_BYTES,
) -> Miniature:
    """Return the miniature of an (H, W, C) `photo` that has about `n_cells` included cells."""
    n_pixels = photo[..., 0].size if included is None else np.count_nonzero(included)
    step = max(1, min(round((n_pixels / n_cells) ** 0.5), min(photo.shape[:2])))
    if step > 1:
        photo, included = downscale(photo, step, included, threads)
    lab = projection.planes(photo, included, threads)
    if included is not None:
        weighted = binomial_blur(np.vstack([lab, included[None]], dtype=np.float32), 1, 1, 2, 4, 8)
        lab = np.where(included, lab, weighted[:-1] / np.maximum(weighted[-1], 1e-12))
    return Miniature(step, photo, lab, included, projection)
