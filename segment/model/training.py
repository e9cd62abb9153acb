"""Fitting a model to one image in memory or to a pool, by the route that the options call for."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from segment.arrays import Array, seed_of
from segment.errors import InputError
from segment.features.groups import FeatureGroups
from segment.features.space import FeatureSpace
from segment.image.pixels import Pixels
from segment.model.fitting import fit_layout
from segment.model.labelling import label_prepared
from segment.model.layouts import lay_out
from segment.model.model import Fitted
from segment.notices import notify
from segment.options import ImageOptions, thread_count

if TYPE_CHECKING:
    from segment.model.pool import Pool


def fit_pixels(pixels: Pixels, options: ImageOptions) -> tuple[Fitted, Array | None]:
    """Return the fit, and the label image if it came with it. Hot pixels are not fitted."""
    threads, grid = thread_count(options.threads), pixels.grid
    groups = FeatureGroups.fit(options, pixels, grid, pixels.range)
    space = FeatureSpace.choose(
        options, pixels.n_channels, pixels.range, pixels.bands, grid.coordinates, groups
    )
    if options.n_clusters == "auto":
        options = _starting_from_inks(pixels, space, options)
    without_hot = pixels.without_hot()
    prepared = space.prepared(without_hot, threads)
    if _uses_mrf(options, space):
        fitted = _fit_mrf_to_image(pixels, without_hot, prepared, space, options)
        return fitted, label_prepared(
            fitted.model, prepared, threads
        ) if without_hot is pixels else None
    layout = lay_out(prepared, space, threads)
    fitted, labels = fit_layout(layout, space, options, prepared)
    if without_hot is not pixels:
        return fitted, None
    del layout.samples  # As large as the image, and no longer needed
    ids = fitted.trace.ids.astype(np.min_scalar_type(len(fitted.model.centers)))
    return fitted, layout.paint(labels, ids)


def fit_pool(pool: Pool) -> Fitted:
    """Return the fit to all the pixels that a pool stands for."""
    options, space = pool.settings.options, pool.space()
    if not _uses_mrf(options, space):
        return fit_layout(pool.lay_out(space), space, options)[0]
    from segment.model.em import fit_mrf

    if options.marks is None:
        return fit_mrf(pool.sample(), pool.n_pixels, space, options)
    if pool.seeds is None:
        raise InputError("no image that could be read has marks")
    return fit_mrf(pool.sample(), pool.n_pixels, space, options, pool.seeds)


def _starting_from_inks(pixels: Pixels, space: FeatureSpace, options: ImageOptions) -> ImageOptions:
    """Return the options with a centre for each ink, if the image is artwork with soft edges.

    A criterion of fit would count the blends along those edges as colours of their own.
    """
    has_8_bits = pixels.storage == "uint8" or pixels.as_bytes(pixels.range.span) is not None
    is_picture = pixels.n_channels in (1, 3) and (has_8_bits or pixels.white is not None)
    is_by_color = options.features is None and not (space.position or space.groups.n_channels)
    if not (is_picture and is_by_color) or options.flatten or options.colors is not None:
        return options
    from segment.swatches.extraction import blended_inks

    if (inks := blended_inks(pixels)) is None:
        return options
    notify(f"chose k={len(inks)}, the number of inks in this flat artwork")
    if options.init != ImageOptions.init:
        return replace(options, n_clusters=len(inks))
    return replace(options, n_clusters=len(inks), colors=inks.tolist())


def _uses_mrf(options: ImageOptions, space: FeatureSpace) -> bool:
    """Return whether labels come from a Markov random field, and not from the nearest centre."""
    return bool(options.smooth or space.stride > 1 or options.marks is not None)


def _fit_mrf_to_image(
    pixels: Pixels,
    without_hot: Pixels,
    prepared: Pixels,
    space: FeatureSpace,
    options: ImageOptions,
) -> Fitted:
    """Return the random field's fit to windows that are sampled from one image."""
    from segment.image.sampling import window_for, windows_of
    from segment.model.em import fit_mrf
    from segment.mrf.seeds import Seeds

    rng, coordinates = np.random.default_rng(seed_of(options.rng)), space.position.coordinates
    window = window_for(pixels.grid, options, space.stride)
    windows = windows_of(prepared, coordinates, window, rng)
    if options.marks is None:
        return fit_mrf(windows, without_hot.count, space, options, pixels=prepared)
    seeds = Seeds.read(options.marks, options.max_pixels, pixels, prepared, coordinates, rng)
    return fit_mrf(windows, without_hot.count, space, options, seeds, prepared)
