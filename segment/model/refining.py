"""Fitting clusters whose neighbours vote: k-means for a start, and then rounds of refitting."""

from dataclasses import replace

import numpy as np

from segment.arrays import Array, Floats, consecutive_ids
from segment.cluster.fit import Run
from segment.data.pixels import Pixels
from segment.errors import OptionError
from segment.features.layouts import WeightedPixels
from segment.features.sampling import Sample
from segment.features.space import SHARES, FeatureSpace
from segment.labels.meanfield import Field
from segment.labels.sums import mean_by_label
from segment.model.clustering import Refits, space_display
from segment.model.fitting import Fitted, dark_to_light, fit_layout
from segment.model.mixture import Mixture, Scatter
from segment.model.smoothing import Smoothing
from segment.options import MAX_SMOOTHED_CLUSTERS, ImageOptions, thread_count

_MOST_REFITS = 8
_NOISE_SPAN = 3  # A pixel this many deviations of the noise from its surroundings is detail.


def fit_windows(
    windows: Sample,
    n_pixels: int,
    space: FeatureSpace,
    options: ImageOptions,
    pixels: Pixels | None = None,
) -> Fitted:
    """`windows` stand for `n_pixels`, and are from `pixels` if there is just one whole image."""
    field = Field(windows.included, is_deep := windows.included.shape[1] > 1)
    weight = n_pixels / np.count_nonzero(windows.included)
    values, positions = _denoised(windows, field, space), windows.positions[windows.included]
    weights, threads = np.full(len(values), weight), thread_count(options.threads)
    layout = WeightedPixels(values, weights, space, threads, positions)
    start, _ = fit_layout(layout, space, options, pixels)
    model, space = start.model, start.model.space
    if len(model.centers) > MAX_SMOOTHED_CLUSTERS:
        raise OptionError("smooth", f"takes at most {MAX_SMOOTHED_CLUSTERS} clusters")

    places = list(np.moveaxis(windows.positions, -1, 0))
    features = field.spread(space.features(windows.values, places, SHARES, windows.included))
    scatter = Scatter.of(features, field.weights)
    mixtures, inertias = [_start(model.centers, features, field, scatter)], []
    votes, converged = Smoothing(options.smooth, 0).votes(is_deep), False
    while True:
        costs = mixtures[-1].costs(features)
        nearest = np.sum(costs.min(axis=0) * field.weights, dtype=np.float64)
        inertias.append(2 * mixtures[-1].variance * weight * nearest)
        beliefs = field.beliefs(costs, votes)
        moved, sizes = mixtures[-1].refitted(features, beliefs, scatter)
        if converged or len(mixtures) > min(options.max_iter, _MOST_REFITS):
            break
        movement = ((moved.means - mixtures[-1].means) ** 2).sum()
        converged = bool(movement <= options.tol * np.diag(scatter.covariance).mean())
        mixtures.append(moved)

    means = _mean_values(windows, field.labels(beliefs), start.means)
    path = np.array([mixture.means for mixture in mixtures])
    order = np.arange(len(means))
    if isinstance(options.init, str) and options.colors is None:
        order = dark_to_light(path[-1], means)
    path, means = path[:, order], means[order]
    if not model.has_fixed_colors:
        model = replace(model, colors=space_display(space, path[-1]).show(means))
    models = [
        replace(model, centers=centers, smoothing=Smoothing(options.smooth, mixture.variance))
        for centers, mixture in zip(path, mixtures, strict=True)
    ]
    kept, tried = np.arange(len(order)), start.history.run.candidates
    run = Run(path, np.array(inertias), weight * sizes[order], path[-1], kept, converged, tried)
    run = replace(run, start=start.history.run.start)
    ids, others = consecutive_ids(len(order)), start.history.others
    history = Refits(space, run, ids, model.label_colors, others, models)
    return Fitted(models[-1], history, means)


def _denoised(windows: Sample, field: Field, space: FeatureSpace) -> Array:
    """The included pixels' values, blurred wherever that changes them no more than noise would."""
    _, low, span = space.color.range
    values = np.where(windows.included[..., None], (windows.values - np.float64(low)) / span, 0)
    layers = field.spread(np.moveaxis(values, -1, 0))
    blurred = np.vstack([layers, field.weights])
    for _ in range(1 if field.plane else 3):
        blurred = field.blurred(blurred) * field.weights
    is_included = field.weights > 0
    own, blurred = layers[:, is_included], blurred[:-1, is_included] / blurred[-1, is_included]
    changes = np.linalg.norm(own - blurred, axis=0)
    deviation = np.median(changes) / 0.6745
    shares = np.where(changes <= _NOISE_SPAN * deviation, blurred, own)
    return np.asarray(shares.T.astype(np.float64) * span + low)


def _start(centers: Floats, features: Array, field: Field, scatter: Scatter) -> Mixture:
    """With the variance that is left if every pixel belongs to its nearest centre."""
    nearest = Mixture(centers, 1.0).costs(features).argmin(axis=0)
    return Mixture.about(centers, np.bincount(nearest, field.weights, len(centers)), scatter)


def _mean_values(windows: Sample, labels: Array, otherwise: Floats) -> Floats:
    means = mean_by_label(windows.values, np.ascontiguousarray(labels), len(otherwise), 1)
    return np.where(np.isnan(means), otherwise, means)
