"""The k-means that voting starts from: on denoised pixels, or on whitened cells of texture."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, seed_of
from segment.cluster.assign.assignment import nearest_labels
from segment.cluster.fit import Run, fit
from segment.cluster.samples.packing import pack, row_blocks
from segment.cluster.samples.samples import Samples
from segment.cluster.starts.strategies import Order
from segment.data.pixels import Pixels
from segment.errors import OptionError
from segment.features.layouts import WeightedPixels
from segment.features.sampling import Sample
from segment.features.space import SHARES, FeatureSpace
from segment.labels.meanfield import Field
from segment.model.clustering import space_display
from segment.model.fitting import fit_layout
from segment.model.mixture import Mixture, Scatter, squared_distances
from segment.model.model import Model
from segment.model.smoothing import Smoothing
from segment.options import MAX_SMOOTHED_CLUSTERS, ImageOptions, thread_count
from segment.view.palettes import label_colors

_NOISE_SPAN = 3  # A pixel this many deviations of the noise from its surroundings is detail.
_MORE_STARTS = 3  # For texture, where they are cheap and a poor one joins two surfaces


class Start(NamedTuple):
    model: Model  # With a smoothing
    features: Array  # (d, n), on the field
    means: Floats  # Of each cluster, in the values of the images
    tried: dict[int, tuple[float, Run]]  # The score and run of each k that "auto" tried
    others: dict[int, Model]  # And their models


def start_on_pixels(
    windows: Sample,
    field: Field,
    weight: float,
    space: FeatureSpace,
    options: ImageOptions,
    pixels: Pixels | None,
) -> Start:
    """Each pixel of the `windows` stands for `weight` of them."""
    _check_count(options.n_clusters, "smooth")
    values, positions = _denoised(windows, field, space), windows.positions[windows.included]
    weights, threads = np.full(len(values), weight), thread_count(options.threads)
    layout = WeightedPixels(values, weights, space, threads, positions)
    (model, history, means), _ = fit_layout(layout, space, options, pixels)
    _check_count(len(model.centers), "smooth")

    # The variance is what is left if every pixel belongs to its nearest centre.
    features = _features(windows, field, model.space)
    nearest = squared_distances(features, model.centers).argmin(axis=0)
    sizes = np.bincount(nearest, field.weights, len(model.centers))
    mixture = Mixture.about(model.centers, sizes, Scatter.of(features, field.weights))
    model = replace(model, smoothing=Smoothing(options.smooth, mixture))
    return Start(model, features, means, history.run.candidates, history.others)


def start_on_cells(
    windows: Sample, field: Field, space: FeatureSpace, options: ImageOptions
) -> Start:
    from segment.model.student import StudentMixture
    from segment.model.surfaces import Surfaces
    from segment.model.whitening import whitened

    _check_count(options.n_clusters, "texture")
    if options.colors is not None or not isinstance(options.init, str):
        given = "init" if options.colors is None else "colors"
        raise OptionError(given, "cannot give a pattern to start from; leave out that or texture")
    options = replace(options, rng=(seed := seed_of(options.rng)))
    features = _features(windows, field, space)
    places, blurred, projection = whitened(features, field, space, np.random.default_rng(seed))
    rows, n_columns = blurred @ projection.T, len(projection)
    units = np.zeros(n_columns), np.ones(n_columns)
    samples = Samples(row_blocks(pack(rows, range(n_columns)), len(rows), *units), 1)
    more_starts = replace(options, n_init=_MORE_STARTS * options.n_init)
    best, _ = fit(samples, more_starts, Order(len(rows), rows.__getitem__))
    inner, values = features.take(places, axis=1), _values_at(places, windows, field, space)
    palette = label_colors(len(best.centers), seed)

    def model_of(run: Run) -> tuple[Model, Floats]:
        labels = nearest_labels(samples, run.centers).ravel()[: len(rows)]
        beliefs = (labels == np.unique(labels)[:, None]).astype(np.float32)
        means = beliefs @ values / beliefs.sum(axis=1, keepdims=True)
        unfitted = np.zeros((len(means), len(features)))
        mixture = StudentMixture.about(unfitted, projection, len(space.color))
        mixture = mixture.refitted(inner, beliefs)
        colors, order = space_display(space, mixture.means).show(means), np.arange(len(means))
        surfaces = Surfaces(options.smooth or 1.0, mixture)
        return Model(space, mixture.means, order, colors, palette[order], False, surfaces), means

    others = {k: model_of(run)[0] for k, (_, run) in best.candidates.items()}
    model, means = model_of(best)
    return Start(model, features, means, best.candidates, others)


def _check_count(n_clusters: object, option: str) -> None:
    if isinstance(n_clusters, int | np.integer) and n_clusters > MAX_SMOOTHED_CLUSTERS:
        raise OptionError(option, f"takes at most {MAX_SMOOTHED_CLUSTERS} clusters")


def _features(windows: Sample, field: Field, space: FeatureSpace) -> Array:
    places = list(np.moveaxis(windows.positions, -1, 0))
    return field.spread(space.features(windows.values, places, SHARES, windows.included))


def _values_at(places: Array, windows: Sample, field: Field, space: FeatureSpace) -> Floats:
    """The image's own channels at some included places of the field."""
    ranks = np.searchsorted(np.flatnonzero(field.weights), places)
    rows = windows.values.reshape(-1, windows.values.shape[-1])
    return rows[np.flatnonzero(windows.included)[ranks], : space.color.n_channels].astype(
        np.float64
    )


def _denoised(windows: Sample, field: Field, space: FeatureSpace) -> Array:
    """The included pixels' values, blurred wherever that changes them no more than noise would."""
    _, low, span = space.color.range
    values = np.where(windows.included[..., None], (windows.values - np.float64(low)) / span, 0)
    layers = field.spread(np.moveaxis(values, -1, 0))
    blurred = field.blurred(np.vstack([layers, field.weights]), (1,) if field.plane else (1, 1, 1))
    is_included = field.weights > 0
    own, blurred = layers[:, is_included], blurred[:-1, is_included] / blurred[-1, is_included]
    changes = np.linalg.norm(own - blurred, axis=0)
    deviation = np.median(changes) / 0.6745
    shares = np.where(changes <= _NOISE_SPAN * deviation, blurred, own)
    return np.asarray(shares.T.astype(np.float64) * span + low)
