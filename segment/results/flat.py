"""The picture that flattening writes: the image under even, white light."""

import math
from dataclasses import replace
from functools import reduce

import numpy as np

from segment.arrays import Array
from segment.features.background import MAX_RADIUS, Lighting
from segment.features.space import FeatureSpace
from segment.filters.blur import gaussian_blur
from segment.image.pixels import Pixels
from segment.image.ranges import ValueRange
from segment.io.pictures import png_writer
from segment.io.placed import stack_suffix, write_stack
from segment.io.writing import Writer
from segment.measure.thresholds import otsu_threshold, quantile_of, sample_of
from segment.results.labelled import LabelledImage

# Paper is made white up to the greatest of these contrasts.
_OVER_NOISE = 4.0  # In standard deviations of the paper
_UNDER_INK = 0.35  # As a share of Otsu's threshold
_FAINTEST = 0.025  # As a share of the range
_RAMP = 0.7  # Ink is whole at this share more.
_BLUR = 1.0  # In pixels
_MOST_CELLS = 1 << 20


def flat_file(labelled: LabelledImage, space: FeatureSpace) -> tuple[str, Writer]:
    """Return the name and writer of the flattened image: a PNG, or a stack in its own type."""
    pixels = labelled.image.whole("saving")
    lighting = next(group for group in space.groups if isinstance(group, Lighting))
    value_range = space.color.adapted_to(pixels).range

    def values() -> Array:
        return evenly_lit(pixels, lighting, value_range, labelled.threads)

    def picture() -> Array:
        rgb = labelled.display.show(values())
        return rgb if pixels.included is None else np.dstack([rgb, pixels.included * np.uint8(255)])

    if not pixels.grid.is_stack:
        return "flat.png", png_writer(picture)
    name = "flat" + stack_suffix(pixels.geometry)
    return name, lambda file: write_stack(file, values(), pixels.geometry)


def evenly_lit(pixels: Pixels, lighting: Lighting, value_range: ValueRange, threads: int) -> Array:
    """Return the (*shape, channels) values under even light. Excluded pixels keep theirs.

    Behind dark objects the background becomes clean white. Any other keeps its typical level.
    """
    zeros, ones = (0.0,) * pixels.n_channels, (1.0,) * pixels.n_channels
    lighting = lighting.for_channels(pixels.n_channels)
    lighting = replace(lighting, grain_starts=zeros, grain_ends=zeros)
    if lighting.radius and all(lighting.darker) and not lighting.mixed and pixels.n_channels <= 3:
        lighting = _on_finer_cells(lighting, math.prod(pixels.grid.shape[-2:]))
        # The ratio to the background has the inks' colours. The difference has even noise, so it
        # tells ink from paper.
        ratios, differences = (
            replace(lighting, levels=ones, slopes=slopes).correct(pixels, value_range, threads)
            for slopes in (ones, zeros)
        )
        values, shape = ratios.values, (*pixels.grid.planes, -1)
        included = np.broadcast_to(pixels.included is None or pixels.included, pixels.grid.shape)
        planes = (each.reshape(shape) for each in (values, differences.values, included))
        for plane, difference, is_included in zip(*planes, strict=True):
            contrast = _darkness(difference, value_range)
            contrast[~is_included[..., 0]] = np.nan
            _whiten(plane, _ink_shares(contrast, threads), value_range)
    else:
        values = lighting.correct(pixels, value_range, threads).values
    if pixels.included is None:
        return values
    return np.where(pixels.included[..., None], values, pixels.values)


def _on_finer_cells(lighting: Lighting, n_pixels: int) -> Lighting:
    """Return the same window on smaller cells, which follow the edge of a shadow more closely."""
    reach = lighting.cell * lighting.radius
    cell = min(lighting.cell, math.ceil(max(reach / MAX_RADIUS, math.sqrt(n_pixels / _MOST_CELLS))))
    return replace(lighting, cell=cell, radius=round(reach / cell))


def _darkness(plane: Array, value_range: ValueRange) -> Array:
    """Return how far the darkest channel of an (h, w, channels) plane is from white, on 0..1."""
    darkest = reduce(np.minimum, np.moveaxis(plane, -1, 0))
    darkest = darkest.astype(np.promote_types(plane.dtype, np.float32))
    return np.asarray(np.fmax(1 - (darkest - value_range.low) / value_range.span, 0), np.float32)


def _ink_shares(contrast: Array, threads: int) -> Array:
    """Return (h, w) weights from 0 on paper to 1 on ink, from the contrast with the background."""
    contrast = gaussian_blur(contrast, _BLUR, threads)
    sample = sample_of(contrast)
    # Ink only adds to the upper side. For a Gaussian, these two quantiles are one σ apart.
    paper = quantile_of(sample, 0.3)
    noise = paper - quantile_of(sample, 0.06)
    onset = max(_OVER_NOISE * noise, _UNDER_INK * (otsu_threshold(sample) - paper), _FAINTEST)
    contrast -= paper + onset
    contrast /= _RAMP * onset
    return np.asarray(np.fmax(contrast, 0).clip(max=1))


def _whiten(plane: Array, shares: Array, value_range: ValueRange) -> None:
    """Keep only these (h, w) shares of how far an (h, w, channels) plane is from white."""
    white = np.promote_types(plane.dtype, np.float32).type(value_range.low + value_range.span)
    is_whole = plane.dtype.kind != "f"
    white = min(white, type(white)(np.iinfo(plane.dtype).max)) if is_whole else white
    for channel in np.moveaxis(plane, -1, 0):
        blend = white - shares * (white - channel)
        channel[...] = np.rint(blend) if is_whole else blend
