"""Fitting classes to a user's marks: those start each class, and the other pixels fill it out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from segment.arrays import Array, Floats, seed_of
from segment.errors import InputError
from segment.features.marked import Examples
from segment.features.sampling import Sample
from segment.features.space import SHARES, FeatureSpace
from segment.labels.meanfield import Field
from segment.model.clustering import Refits, space_display
from segment.model.fitting import Fitted
from segment.model.model import Model
from segment.model.voting.modes import modes_of
from segment.model.voting.refining import mean_values, refine, run_of
from segment.model.voting.smoothing import Smoothing, least_by_owner
from segment.model.voting.starting import features_on
from segment.model.voting.student import StudentMixture
from segment.model.voting.surfaces import Surfaces
from segment.model.voting.whitening import projection_for_marks
from segment.options import MAX_SMOOTHED_CLUSTERS, ImageOptions
from segment.result.classes import Classes
from segment.view.colors import to_hex
from segment.view.palettes import label_colors

_MARKS_SHARE = 0.3  # Of each cluster, however many other pixels join it
_CERTAIN = 1e4  # The cost of going against a mark
_CLAMP=True
_FITS=1


@dataclass(frozen=True, eq=False)
class _Taught:
    """Clusters that neighbours vote on by class, and that are tied to their examples."""

    clusters: StudentMixture
    owners: Array  # (clusters,): the index of each one's class
    examples: Array  # (d, n)
    memberships: Array  # (clusters, n): 1 in an example's own cluster
    places: Array  # Of the examples in the field, if they are in it

    @property
    def means(self) -> Floats:
        return self.clusters.means

    def costs(self, features: Array) -> Array:
        costs = least_by_owner(self._costs_of_clusters(features), self.owners)
        if len(self.places) and _CLAMP:
            costs[self.owners[self.memberships.argmax(axis=0)], self.places] -= _CERTAIN
        return costs

    def refitted(self, features: Array, beliefs: Array) -> Self:
        """The belief in a class goes to its likeliest cluster."""
        costs = self._costs_of_clusters(features)
        shares = beliefs[self.owners] * (costs == least_by_owner(costs, self.owners)[self.owners])
        odds = _MARKS_SHARE / (1 - _MARKS_SHARE)
        weights = np.maximum(odds * shares.sum(axis=1) / self.memberships.sum(axis=1), 1)
        everything = np.hstack([features, self.examples])
        shares = np.hstack([shares, self.memberships * weights[:, None]])
        return replace(self, clusters=self.clusters.refitted(everything, shares))

    def _costs_of_clusters(self, features: Array) -> Array:
        return self.clusters.costs(features)


def fit_marks(
    windows: Sample,
    examples: Examples,
    n_pixels: int,
    space: FeatureSpace,
    options: ImageOptions,
    is_whole: bool = False,
) -> Fitted:
    """`windows` stand for `n_pixels`. If they are a whole image, the examples lie in them."""
    _check(examples)
    field = Field(windows.included, is_deep := windows.included.shape[1] > 1)
    features, seed = features_on(windows, field, space), seed_of(options.rng)
    projection = projection_for_marks(features, field, space, np.random.default_rng(seed))
    places = field.places_of(examples.places) if is_whole else examples.places[:0]
    start = _start(examples, places, projection, space)
    kind = Surfaces if space.preparation.texture else Smoothing
    voting = kind(options.smooth or _FITS, start.clusters, start.owners)
    rounds = refine(start, features, field, voting.votes(is_deep), options)

    ids, labels = np.unique(examples.ids), np.ascontiguousarray(field.labels(rounds.beliefs))
    classes, weight = Classes.of(ids[start.owners], {}), n_pixels / windows.included.sum()
    values = examples.values[:, : space.color.n_channels]
    means, sizes = np.zeros((classes.highest, values.shape[1])), np.zeros(classes.highest)
    of_marks = np.array([values[examples.ids == number].mean(axis=0) for number in ids])
    means[ids - 1] = mean_values(windows, labels, of_marks)
    sizes[ids - 1] = weight * np.bincount(labels.ravel(), minlength=len(ids) + 1)[1:]

    path = np.array([each.means for each in rounds.mixtures])
    colors, palette = space_display(space, path[-1]).show(means), _palette(examples, seed)
    voting = replace(voting, strength=options.smooth or float(options.texture))
    model = Model(space, path[-1], np.arange(path.shape[1]), colors, palette, False, None, classes)
    models = [
        replace(model, centers=each.means, smoothing=replace(voting, mixture=each.clusters))
        for each in rounds.mixtures
    ]
    run = run_of(path, features, field, weight, sizes[classes.ids - 1], rounds.converged)
    history = Refits(space, replace(run, start="marks"), classes.ids, palette, [], models)
    return Fitted(models[-1], history, means, sizes)


def _start(examples: Examples, places: Array, projection: Floats, space: FeatureSpace) -> _Taught:
    """A cluster for each mode of each class's examples."""
    features = space.features(examples.values, list(examples.positions.T), SHARES, None)
    rows, owners, members = features.T @ projection.T, [], []
    for owner, number in enumerate(np.unique(examples.ids)):
        own = np.flatnonzero(examples.ids == number)
        modes = modes_of(rows[own])
        owners += [owner] * len(modes)
        members += [own[mode] for mode in modes]
    memberships = np.zeros((len(members), len(rows)), np.float32)
    for membership, own in zip(memberships, members, strict=True):
        membership[own] = 1
    clusters = StudentMixture.of(features, memberships, projection, len(space.color))
    return _Taught(clusters, np.array(owners), features, memberships, places)


def _palette(examples: Examples, seed: int) -> Array:
    if examples.paints is not None:
        return examples.paints
    ids = examples.shown
    palette = np.zeros((ids[-1], 3), np.uint8)
    palette[ids - 1] = label_colors(len(ids), seed)
    return palette


def _check(examples: Examples) -> None:
    if len(examples.shown) < 2:
        raise InputError("the marks show one class; mark the background too, as another")
    if len(examples.shown) > MAX_SMOOTHED_CLUSTERS:
        raise InputError(f"the marks show over {MAX_SMOOTHED_CLUSTERS} classes; use fewer values")
    if len(lost := np.setdiff1d(examples.shown, examples.ids)):
        name = lost[0] if examples.paints is None else to_hex(examples.paints)[lost[0] - 1]
        raise InputError(f"the marks of class {name} lie only on excluded pixels; move them")
