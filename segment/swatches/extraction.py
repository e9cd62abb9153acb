"""From an image to its palette and labels, by the route for artwork or for photos."""

import numpy as np

from segment.arrays import Array, Mask, consecutive_ids
from segment.cluster.histogram import colors_of, count_colors, paint_colors
from segment.cluster.rows import nearest_rows
from segment.colors.notation import LUMA
from segment.image.pixels import Pixels
from segment.image.rgb import Display
from segment.measure.coverage import half_covered
from segment.measure.small_components import merge_small
from segment.options import DEFAULT_SWATCHES
from segment.swatches.blends import unmix_edges
from segment.swatches.choice import choose, perceptual, photo_swatches
from segment.swatches.inks import MOST_INKS, Inks, find_inks
from segment.swatches.sample import Picture, Sample, draw_sample, without_blends

_SPECK_PIXELS = 6  # In artwork with noise, a smaller patch is an artefact.
_DRAWN_QUANTILES = 0.35, 0.8  # So many pixels of a drawing are constant, and so many are calm.
_MOST_TOLERANCE = 12  # With more noise than this allows for, close colours may pass for one ink.


def extract_palette(
    pixels: Pixels, count: int | None, seed: int, threads: int
) -> tuple[Array, Array]:
    """Return the (k, 3) uint8 palette from dark to light, and the labels, which count from 1."""
    picture, sample = _sampled(pixels, seed)
    if inks := find_inks(picture, sample):
        colors = _dark_to_light(inks.colors)
        labels = _ink_labels(picture, pixels.included, inks._replace(colors=colors), threads)
        if count and count < len(colors):
            areas = np.bincount(labels.ravel()[sample.places], minlength=len(colors) + 1)[1:]
            kept = colors[sorted(choose(colors, areas + 1, count))]
            ids = nearest_rows(perceptual(colors), perceptual(kept), 1) + 1
            colors, labels = kept, np.append(0, ids).astype(labels.dtype)[labels]
    elif _is_drawn(sample) and (count or 0) <= MOST_INKS:
        pure = without_blends(picture, sample)
        colors = _dark_to_light(photo_swatches(pure, count or DEFAULT_SWATCHES, seed))
        inks = Inks(colors, is_exact=True, has_blends=True, tolerance=_MOST_TOLERANCE)
        labels = _ink_labels(picture, pixels.included, inks, threads)
    else:
        colors = _dark_to_light(photo_swatches(sample, count or DEFAULT_SWATCHES, seed))
        labels = _nearest_labels(picture, pixels.included, colors, True, threads)
    return colors, labels.reshape(pixels.grid.shape)


def blended_inks(pixels: Pixels) -> Array | None:
    """Return the (k, 3) inks, dark to light, of artwork with soft edges; or else None."""
    inks = find_inks(*_sampled(pixels, 0))
    if not inks or inks.tolerance > _MOST_TOLERANCE:
        return None
    fades_out = pixels.alpha is not None and bool((pixels.alpha % 255).any())
    return _dark_to_light(inks.colors) if inks.has_blends or fades_out else None


def _sampled(pixels: Pixels, seed: int) -> tuple[Picture, Sample]:
    """Return the image as it is shown, without its faintest pixels, and a sample of it."""
    included = pixels.included
    if pixels.alpha is not None:
        included = half_covered(pixels.alpha, included)
    picture = Picture.of(Display(pixels.range).show(pixels.values), included)
    return picture, draw_sample(picture, np.random.default_rng(seed))


def _is_drawn(sample: Sample) -> bool:
    """Return whether a picture is constant in places and has no texture, as with gradient fills."""
    lowest, usual = np.quantile(sample.spreads, _DRAWN_QUANTILES)
    return bool(lowest == 0 and usual <= _MOST_TOLERANCE)


def _dark_to_light(colors: Array) -> Array:
    ordered: Array = colors[np.argsort(colors @ LUMA, kind="stable")]
    return ordered


def _ink_labels(picture: Picture, included: Mask | None, inks: Inks, threads: int) -> Array:
    """Return the (H, W) label of the ink that covers most of each pixel."""
    labels = _nearest_labels(picture, included, inks.colors, False, threads)
    if inks.has_blends and len(inks.colors) > 2:
        labels = unmix_edges(picture, labels, inks.colors, inks.tolerance, threads)
    if not inks.is_exact:
        labels = merge_small(labels, _SPECK_PIXELS, picture.rgb, inks.colors.astype(float))
    return labels


def _nearest_labels(
    picture: Picture, included: Mask | None, colors: Array, is_perceptual: bool, threads: int
) -> Array:
    """Return the (H, W) label of each pixel's nearest colour, in perception or else in RGB."""
    codes = count_colors(picture.rgb, included, threads).codes
    points, centers = colors_of(codes, picture.rgb.dtype, 3), colors
    if is_perceptual:
        points, centers = perceptual(points), perceptual(centers)
    nearest = nearest_rows(points, centers, threads)
    return paint_colors(
        picture.rgb, included, codes, nearest, consecutive_ids(len(colors)), threads
    )
