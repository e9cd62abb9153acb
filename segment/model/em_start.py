"""What voting starts from: k-means on denoised pixels."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats
from segment.cluster.fit import Run
from segment.errors import OptionError
from segment.features.space import SHARES, FeatureSpace
from segment.image.pixels import Pixels
from segment.image.sampling import Sample
from segment.model.fitting import fit_layout
from segment.model.layouts import WeightedPixels
from segment.model.model import FittedModel
from segment.mrf.lattice import Lattice
from segment.mrf.mixtures import GaussianMixture, Scatter, squared_distances
from segment.mrf.smoothing import Smoothing
from segment.options import MAX_SMOOTHED_CLUSTERS, ImageOptions, thread_count

_NOISE_SPAN = 3  # A pixel this many deviations of the noise from its surroundings is detail.
_MEDIAN_DEVIATION = 0.6745  # Of a Gaussian, in its standard deviations


class Start(NamedTuple):
    model: FittedModel  # With a smoothing
    features: Array  # (d, n), on the field
    means: Floats  # Of each cluster, in the values of the images
    run: Run  # Of k-means
    others: list[FittedModel]  # As in `Trace.candidates`


def start_on_pixels(
    windows: Sample,
    field: Lattice,
    weight: float,
    space: FeatureSpace,
    options: ImageOptions,
    pixels: Pixels | None,
) -> Start:
    """Each pixel of the `windows` stands for `weight` of them."""
    check_count(options.n_clusters, "smooth")
    values, positions = _denoised(windows, field, space), windows.positions[windows.included]
    weights, threads = np.full(len(values), weight), thread_count(options.threads)
    layout = WeightedPixels(values, weights, space, threads, positions)
    (model, trace, means, _), _ = fit_layout(layout, space, options, pixels)
    check_count(len(model.centers), "smooth")

    # The variance is what is left if every pixel belongs to its nearest centre.
    features = features_on(windows, field, model.space)
    nearest = squared_distances(features, model.centers).argmin(axis=0)
    sizes = np.bincount(nearest, field.weights, len(model.centers))
    mixture = GaussianMixture.about(model.centers, sizes, Scatter.of(features, field.weights))
    model = replace(model, smoothing=Smoothing(options.smooth, mixture))
    return Start(model, features, means, trace.run, [*trace.candidates])


def check_count(n_clusters: object, option: str) -> None:
    if isinstance(n_clusters, int | np.integer) and n_clusters > MAX_SMOOTHED_CLUSTERS:
        raise OptionError(option, f"takes at most {MAX_SMOOTHED_CLUSTERS} clusters")


def field_under(windows: Sample) -> Lattice:
    return Lattice(windows.included, is_deep=windows.included.shape[1] > 1)


def features_on(windows: Sample, field: Lattice, space: FeatureSpace) -> Array:
    places = list(np.moveaxis(windows.positions, -1, 0))
    return field.spread(space.features(windows.values, places, SHARES, windows.included))


def _denoised(windows: Sample, field: Lattice, space: FeatureSpace) -> Array:
    """The included pixels' values, blurred wherever that changes them no more than noise would."""
    low, span = space.channel_units
    values = np.where(windows.included[..., None], (windows.values - low) / span, 0)
    layers = field.spread(np.moveaxis(values, -1, 0))
    steps = (1,) if field.is_deep else (1, 1, 1)
    blurred = field.blurred(np.vstack([layers, field.weights]), steps)
    is_included = field.weights > 0
    own, blurred = layers.compress(is_included, axis=1), blurred.compress(is_included, axis=1)
    blurred = blurred[:-1] / blurred[-1]
    changes = np.linalg.norm(own - blurred, axis=0)
    deviation = np.median(changes) / _MEDIAN_DEVIATION
    shares = np.where(changes <= _NOISE_SPAN * deviation, blurred, own)
    return np.asarray(shares.T.astype(np.float64) * span + low)
