"""Fitting clusters whose neighbours vote: k-means for a start, and then rounds of refitting."""

from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from segment.arrays import Array, Floats, consecutive_ids
from segment.cluster.fit import Run
from segment.features.space import FeatureSpace
from segment.image.pixels import Pixels
from segment.image.sampling import Sample
from segment.measure.properties import mean_by_label
from segment.model.em_start import field_under, start_on_pixels
from segment.model.fitting import dark_to_light
from segment.model.model import Fitted, Trace, space_display
from segment.mrf.lattice import Lattice
from segment.mrf.mixtures import Refittable, squared_distances
from segment.mrf.smoothing import Smoothing
from segment.options import ImageOptions

_MOST_REFITS = 8
_LOOSENESS = 10  # Times `tol`: votes keep a few pixels wavering long after the rest has settled.
_THINNING = 7  # Every so many pixels are enough to scale `tol` by.

Refined = TypeVar("Refined", bound=Refittable)


class Rounds(NamedTuple, Generic[Refined]):
    mixtures: list[Refined]
    beliefs: Array  # Under the last of them
    converged: bool


def fit_windows(
    windows: Sample,
    n_pixels: int,
    space: FeatureSpace,
    options: ImageOptions,
    pixels: Pixels | None = None,
) -> Fitted:
    """`windows` stand for `n_pixels`, and are from `pixels` if there is just one whole image."""
    field = field_under(windows)
    weight = n_pixels / np.count_nonzero(windows.included)
    if space.stride > 1:
        from segment.model.texture_start import start_on_cells

        start = start_on_cells(windows, field, space, options)
    else:
        start = start_on_pixels(windows, field, weight, space, options, pixels)
    model, space, smoothing = start.model, start.model.space, start.model.smoothing
    assert smoothing
    rounds = refine(smoothing.mixture, start.features, field, smoothing, options)

    labels = np.ascontiguousarray(field.labels(rounds.beliefs))
    means = mean_values(windows, labels, start.means)
    order = np.arange(len(means))
    if isinstance(options.init, str) and options.colors is None:
        order = dark_to_light(rounds.mixtures[-1].means, means)
    mixtures, means = [mixture.reordered(order) for mixture in rounds.mixtures], means[order]
    path = np.array([mixture.means for mixture in mixtures])
    if not model.has_fixed_colors:
        model = replace(model, colors=space_display(space, path[-1]).show(means))
    models = [
        replace(model, centers=mixture.means, smoothing=replace(smoothing, mixture=mixture))
        for mixture in mixtures
    ]
    sizes = weight * np.bincount(labels.ravel(), minlength=len(order) + 1)[1:][order]
    run = run_of(path, start.features, field, weight, sizes, rounds.converged)
    run = replace(
        run, candidates=start.run.candidates, start=start.run.start, rivals=start.run.rivals
    )
    ids = consecutive_ids(len(order))
    trace = Trace(run, ids, model.label_colors, start.others, models)
    return Fitted(models[-1], trace, means, sizes)


def refine(
    mixture: Refined, features: Array, field: Lattice, smoothing: Smoothing, options: ImageOptions
) -> Rounds[Refined]:
    """Neighbours vote and the clusters follow, until those hardly move."""
    spread = features.take(np.flatnonzero(field.weights)[::_THINNING], axis=1).var(axis=1).mean()
    mixtures, converged, votes = [mixture], False, smoothing.votes(field.is_deep)
    while True:
        beliefs = field.beliefs(mixtures[-1].costs(features), votes)
        if converged or len(mixtures) > min(options.max_iter, _MOST_REFITS):
            return Rounds(mixtures, beliefs, converged)
        mixtures.append(mixtures[-1].refitted(features, beliefs))
        movement = ((mixtures[-1].means - mixtures[-2].means) ** 2).mean(axis=1).sum()
        converged = bool(movement <= _LOOSENESS * options.tol * spread)


def run_of(
    path: Floats, features: Array, field: Lattice, weight: float, sizes: Floats, converged: bool
) -> Run:
    """The rounds as a run of k-means. Each pixel of the field stands for `weight` of them."""
    inertias = weight * np.array([_inertia(features, field, centers) for centers in path])
    return Run(path, inertias, sizes, path[-1], np.arange(len(sizes)), converged)


def _inertia(features: Array, field: Lattice, centers: Floats) -> float:
    nearest = squared_distances(features, centers).min(axis=0)
    return float(np.sum(nearest * field.weights, dtype=np.float64))


def mean_values(windows: Sample, labels: Array, otherwise: Floats) -> Floats:
    """Of each label from 1. One that no pixel has keeps its row of `otherwise`."""
    means = mean_by_label(windows.values[..., : otherwise.shape[1]], labels, len(otherwise), 1)
    return np.where(np.isnan(means), otherwise, means)
