"""What voting on texture starts from: k-means on whitened cells, and the choice of k."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, seed_of
from segment.cluster.assign.assignment import nearest_labels
from segment.cluster.fit import Run, fit
from segment.cluster.samples.packing import pack, row_blocks
from segment.cluster.samples.samples import Samples
from segment.cluster.starts.strategies import Order
from segment.errors import OptionError
from segment.features.sampling import Sample
from segment.features.space import FeatureSpace
from segment.jit.lanes import WIDTH
from segment.labels.meanfield import Field
from segment.model.clustering import space_display
from segment.model.model import Model
from segment.model.starting import Start, check_count, features_on
from segment.model.student import StudentMixture
from segment.model.surfaces import Surfaces
from segment.model.whitening import whitened
from segment.notices import listener, listening, notify
from segment.options import AUTO_CLUSTERS, ImageOptions
from segment.view.palettes import label_colors

_MORE_STARTS = 3  # They are cheap here, and a poor one joins two surfaces for good.
_LEAST_GAIN = 0.17  # In log-likelihood for each cell, that a further cluster has to bring


class _Candidate(NamedTuple):
    run: Run
    model: Model
    means: Floats
    score: float


def start_on_cells(
    windows: Sample, field: Field, space: FeatureSpace, options: ImageOptions
) -> Start:
    _check(options)
    seed, features = seed_of(options.rng), features_on(windows, field, space)
    options = replace(options, rng=seed, n_init=_MORE_STARTS * options.n_init)
    places, blurred, projection = whitened(features, field, space, np.random.default_rng(seed))
    inner, values = features.take(places, axis=1), _values_at(places, windows, field, space)
    rows, n_columns = blurred @ projection.T, len(projection)
    units = np.zeros(n_columns), np.ones(n_columns)
    samples = Samples(row_blocks(pack(rows, range(n_columns)), len(rows), *units), 1)

    def candidate(options: ImageOptions) -> _Candidate:
        run, _ = fit(samples, options, Order(len(rows), rows.__getitem__))
        labels = nearest_labels(samples, run.centers).ravel()[: len(rows)]
        beliefs = (labels == np.unique(labels)[:, None]).astype(np.float32)
        means = beliefs @ values / beliefs.sum(axis=1, keepdims=True)
        mixture = StudentMixture.of(inner, beliefs, projection, len(space.color))
        colors, k = space_display(space, mixture.means).show(means), len(means)
        surfaces, palette = Surfaces(options.smooth or 1.0, mixture), label_colors(k, seed)
        model = Model(space, mixture.means, np.arange(k), colors, palette, False, surfaces)
        return _Candidate(run, model, means, _score(mixture, inner, beliefs))

    if options.n_clusters != "auto":
        best = candidate(options)
        return Start(best.model, features, best.means, {}, {})
    tried: dict[int, _Candidate] = {}
    with listening(listener()._replace(notice=lambda _: None)):  # Too few values are no news.
        for k in AUTO_CLUSTERS:
            found = candidate(replace(options, n_clusters=k))
            tried.setdefault(len(found.means), found)
    best = max(tried.values(), key=lambda found: found.score)
    notify(f"chose k={len(best.means)}, the best of {min(tried)} to {max(tried)} by likelihood")
    runs = {k: (found.score, found.run) for k, found in tried.items()}
    others = {k: found.model for k, found in tried.items()}
    return Start(best.model, features, best.means, runs, others)


def _check(options: ImageOptions) -> None:
    check_count(options.n_clusters, "texture")
    if options.colors is not None or not isinstance(options.init, str):
        given = "init" if options.colors is None else "colors"
        raise OptionError(given, "cannot give a pattern to start from; leave out that or texture")


def _score(mixture: StudentMixture, features: Array, beliefs: Array) -> float:
    """The cells' mean log-likelihood, less what fitting gains by chance and a price a cluster."""
    (n_clusters, n_cells), size = beliefs.shape, len(mixture.projection)
    costs = mixture.costs(np.pad(features, ((0, 0), (0, -n_cells % WIDTH))))[:, :n_cells]
    by_chance = size * (size + 3) / 4 / n_cells
    cost = float(np.sum(costs * beliefs, dtype=np.float64)) / n_cells
    return -cost - n_clusters * (by_chance + _LEAST_GAIN)


def _values_at(places: Array, windows: Sample, field: Field, space: FeatureSpace) -> Floats:
    """The image's own channels at some included places of the field."""
    ranks = np.searchsorted(np.flatnonzero(field.weights), places)
    rows = windows.values.reshape(-1, windows.values.shape[-1])
    chosen = rows[np.flatnonzero(windows.included)[ranks], : space.color.n_channels]
    return np.asarray(chosen, np.float64)
