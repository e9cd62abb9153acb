"""From an image to its palette and labels, by the route for artwork or for photos."""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Mask, consecutive_ids
from segment.cluster.histogram import colors_of, count_colors, paint_colors
from segment.cluster.rows import nearest_rows
from segment.colors.notation import LUMA
from segment.image.pixels import Pixels
from segment.image.rgb import Display
from segment.measure.coverage import covered
from segment.measure.small_components import merge_small
from segment.options import DEFAULT_SWATCHES
from segment.swatches.blends import unmix_edges
from segment.swatches.choice import choose, perceptual, photo_swatches
from segment.swatches.inks import MOST_INKS, Inks, find_inks, hides_colors
from segment.swatches.sample import Picture, Sample, draw_sample, without_blends

_SPECK_PIXELS = 6  # In artwork with noise, a smaller patch is an artefact.
_NEARLY_FULL = 0.9  # With less cover, a pixel's colour may be mixed with that of a shadow.
_DRAWN_QUANTILES = 0.35, 0.8  # So many pixels of a drawing are constant, and so many are calm.
_CALM_SPREAD = 12  # In levels of RGB


class Extraction(NamedTuple):
    """A palette, and the image in it."""

    colors: Array  # (k, 3) uint8, from dark to light
    labels: Array  # From 1, in the shape of the image's grid
    has_blended_edges: bool = False  # Whether the colours are all the inks of anti-aliased artwork


def extract_palette(pixels: Pixels, count: int | None, seed: int, threads: int) -> Extraction:
    """Return the palette of `count` colours or fewer. With None, the image says how many."""
    picture, sample = _sampled(pixels, seed)
    included, shape, is_soft = pixels.included, pixels.grid.shape, False
    if inks := find_inks(picture, sample):
        colors = _dark_to_light(inks.colors)
        labels = _ink_labels(picture, included, inks._replace(colors=colors), threads)
        if count and count < len(colors):
            colors, labels = _fewer_inks(colors, labels, sample, count)
        else:  # A mask's edge is hard, whatever the picture's are.
            is_soft = _is_soft(inks, pixels) and (included is None or pixels.alpha is not None)
    elif _is_drawn(sample) and (count or 0) <= MOST_INKS:
        pure = without_blends(picture, sample)
        colors = _dark_to_light(photo_swatches(pure, count or DEFAULT_SWATCHES, seed))
        inks = Inks(colors, is_exact=True, has_blends=True, tolerance=_CALM_SPREAD)
        labels = _ink_labels(picture, included, inks, threads)
    else:
        colors = _dark_to_light(photo_swatches(sample, count or DEFAULT_SWATCHES, seed))
        labels = _nearest_labels(picture, included, colors, True, threads)
    return Extraction(colors, labels.reshape(shape), is_soft)


def blended_inks(pixels: Pixels) -> Array | None:
    """Return the (k, 3) inks, dark to light, of artwork with soft edges; or else None."""
    sampled = _sampled(pixels, 0)
    inks = find_inks(*sampled)
    if inks and _is_soft(inks, pixels) and not hides_colors(inks, *sampled):
        return _dark_to_light(inks.colors)
    return None


def _is_soft(inks: Inks, pixels: Pixels) -> bool:
    """Return whether artwork is anti-aliased, between its inks or in its alpha."""
    return inks.has_blends or (pixels.alpha is not None and bool((pixels.alpha % 255).any()))


def _fewer_inks(inks: Array, labels: Array, sample: Sample, count: int) -> tuple[Array, Array]:
    """Return `count` of the (k, 3) inks, and the labels with each other ink as the nearest."""
    areas = np.bincount(labels.ravel()[sample.places], minlength=len(inks) + 1)[1:]
    kept = inks[sorted(choose(inks, areas + 1, count))]
    ids = nearest_rows(perceptual(inks), perceptual(kept), 1) + 1
    return kept, np.append(0, ids).astype(labels.dtype)[labels]


def _sampled(pixels: Pixels, seed: int) -> tuple[Picture, Sample]:
    """Return the image as it is shown, without its partly covered pixels, and a sample of it."""
    included = pixels.included
    if pixels.alpha is not None:
        included = covered(pixels.alpha, included, _NEARLY_FULL)
    picture = Picture.of(Display(pixels.range).show(pixels.values), included)
    return picture, draw_sample(picture, np.random.default_rng(seed))


def _is_drawn(sample: Sample) -> bool:
    """Return whether a picture is constant in places and has no texture, as with gradient fills."""
    lowest, usual = np.quantile(sample.spreads, _DRAWN_QUANTILES)
    return bool(lowest == 0 and usual <= _CALM_SPREAD)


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
