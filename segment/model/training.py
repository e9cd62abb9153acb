"""Fitting a model to one image in memory or to a pool, by the route that the options call for."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from segment.arrays import Array, seed_of
from segment.data.pixels import Pixels
from segment.features.layouts import lay_out
from segment.features.preparing import Preparation
from segment.features.space import FeatureSpace
from segment.model.fitting import Fitted, fit_layout
from segment.options import ImageOptions, thread_count

if TYPE_CHECKING:
    from segment.features.pool import Pool


def fit_pixels(pixels: Pixels, options: ImageOptions) -> tuple[Fitted, Array | None]:
    """The fit, and the image's labels if it gave them on the way. Hot pixels have no say."""
    threads, grid = thread_count(options.threads), pixels.grid
    preparation = Preparation.choose(options, grid, pixels, pixels.range)
    space = FeatureSpace.choose(
        options, pixels.n_channels, pixels.range, pixels.bands, grid.coordinates, preparation
    )
    sound = pixels.without_hot()
    prepared = space.prepared(sound, threads)
    if options.smooth or options.texture:
        from segment.features.sampling import window_for, windows_of
        from segment.model.voting.refining import fit_windows

        rng = np.random.default_rng(seed_of(options.rng))
        windows = windows_of(prepared, space.position.coordinates, window_for(grid, options), rng)
        fitted = fit_windows(windows, sound.count, space, options, prepared)
        model = fitted.model
        assert model.smoothing
        is_whole = sound is pixels
        return fitted, model.smoothing.labels(prepared, model.space, threads) if is_whole else None
    layout = lay_out(prepared, space, threads)
    fitted, labels = fit_layout(layout, space, options, prepared)
    if sound is not pixels:
        return fitted, None
    del layout.samples  # As large as the image, and no longer needed
    ids = fitted.history.ids.astype(np.min_scalar_type(len(fitted.model.centers)))
    return fitted, layout.paint(labels, ids)


def fit_pool(pool: Pool) -> Fitted:
    options, space = pool.request.options, pool.space()
    if not (options.smooth or options.texture):
        return fit_layout(pool.lay_out(space), space, options)[0]
    from segment.model.voting.refining import fit_windows

    return fit_windows(pool.sample(), pool.n_pixels, space, options)
