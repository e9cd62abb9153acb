"""Fitting classes to a user's marks: a heavy-tailed cluster for each mode of each class."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from segment.arrays import Array, Floats, seed_of
from segment.colors.notation import to_hex
from segment.colors.palettes import label_colors
from segment.errors import InputError
from segment.features.space import SHARES, FeatureSpace
from segment.image.grid import Grid
from segment.image.sampling import Sample
from segment.model.classes import Classes
from segment.model.em import mean_values, refine, run_of
from segment.model.em_start import features_on, field_under
from segment.model.model import Fitted, FittedModel, Trace, space_display
from segment.mrf.mixtures import StudentMixture, costs_off_field
from segment.mrf.modes import OF_CELLS, OF_PIXELS, modes_of
from segment.mrf.multiscale import TextureSmoothing
from segment.mrf.seeds import Seeds
from segment.mrf.smoothing import TRUSTED_DIRECTIONS, Smoothing, SpatialPrior
from segment.mrf.whitening import noise_of, projection_for_marks
from segment.options import MAX_SMOOTHED_CLUSTERS, ImageOptions

_MARKS_WEIGHT = 0.05  # At least, against that of all the cells that have joined a cluster
_LEAST_AGREEMENT = 0.4  # Refitting stops before a class wins less of its own marks.
_MOST_MODES = 8


@dataclass(frozen=True, eq=False)
class _Taught:
    """Clusters that are tied to their examples."""

    clusters: StudentMixture
    cluster_labels: Array  # (clusters,): the index of each one's class
    examples: Array  # (d, n)
    memberships: Array  # (clusters, n): 1 in an example's own cluster

    @property
    def means(self) -> Floats:
        return self.clusters.means

    def costs(self, features: Array) -> Array:
        return self.clusters.costs(features)

    def refitted(self, features: Array, beliefs: Array) -> Self:
        weights = np.maximum(_MARKS_WEIGHT * beliefs.sum(axis=1) / self.memberships.sum(axis=1), 1)
        everything = np.hstack([features, self.examples])
        shares = np.hstack([beliefs, self.memberships * weights[:, None]])
        moved = replace(self, clusters=self.clusters.refitted(everything, shares))
        is_faithful = (moved.agreement >= np.minimum(self.agreement, _LEAST_AGREEMENT)).all()
        return moved if is_faithful else self

    def widened(self, noise: Floats) -> Self:
        """A few examples show no spread in most directions, so they borrow that of the noise."""
        shares = len(noise) / (len(noise) + self.memberships.sum(axis=1))
        covariances = self.clusters.covariances + shares[:, None, None] * noise
        return replace(self, clusters=replace(self.clusters, covariances=covariances))

    @cached_property
    def agreement(self) -> Floats:
        """For each class, the share of its examples that it wins."""
        marked = self.cluster_labels[self.memberships.argmax(axis=0)]
        found = self.cluster_labels[costs_off_field(self, self.examples).argmin(axis=0)]
        return np.bincount(marked, marked == found) / np.bincount(marked)


def fit_marks(
    windows: Sample,
    examples: Seeds,
    n_pixels: int,
    space: FeatureSpace,
    options: ImageOptions,
    grid: Grid | None = None,
) -> Fitted:
    """`windows` stand for `n_pixels`, and are from an image on `grid` if there is just one."""
    _check(examples)
    field, seed = field_under(windows), seed_of(options.rng)
    features, rng = features_on(windows, field, space), np.random.default_rng(seed)
    projection = projection_for_marks(features, field, space, rng)
    start = _start(examples, projection, space)
    if space.stride > 1:
        start = start.widened(projection @ noise_of(features, field, rng) @ projection.T)
        # Each pattern is voted on alone. Together, a class's patterns would fit any cell by chance.
        voting: Smoothing = TextureSmoothing(options.smooth or 1.0, start.clusters)
    else:
        # A stroke shows little of a pattern, but enough of a colour. Refitting colours to the
        # unmarked pixels would only draw each class towards what nobody marked.
        voting = Smoothing(options.smooth, start.clusters, start.cluster_labels)
        options = replace(options, max_iter=0)
    rounds = refine(start, features, field, voting, options)

    classes = Classes.of(examples.shown[start.cluster_labels], {})
    labels = np.append(0, start.cluster_labels + 1).astype(np.uint8)[field.labels(rounds.beliefs)]
    weight = n_pixels / np.count_nonzero(windows.included)
    means, counts = _by_id(windows, labels, examples, space.color.n_channels)
    path = np.array([each.means for each in rounds.mixtures])
    colors, palette = space_display(space, path[-1]).show(means), _palette(examples, seed)
    model = FittedModel(
        space, path[-1], np.arange(path.shape[1]), colors, palette, False, None, classes
    )
    prior = _pull(
        examples,
        grid if space.stride == 1 else None,
        len(projection) - len(space.position),
        options,
    )
    smoothings = [replace(voting, mixture=each.clusters, prior=prior) for each in rounds.mixtures]
    models = [replace(model, centers=each.mixture.means, smoothing=each) for each in smoothings]

    sizes, converged = weight * counts, rounds.converged or space.stride == 1
    run = run_of(path, features, field, weight, sizes[classes.ids - 1], converged)
    trace = Trace(replace(run, start="marks"), classes.ids, palette, [], models)
    return Fitted(models[-1], trace, means, sizes)


def _start(examples: Seeds, projection: Floats, space: FeatureSpace) -> _Taught:
    """A cluster for each mode of each class's examples."""
    features = space.features(examples.values, list(examples.positions.T), SHARES, None)
    rows = features.T @ projection.T
    splitting = OF_CELLS if space.stride > 1 else OF_PIXELS
    most = min(_MOST_MODES, MAX_SMOOTHED_CLUSTERS // len(examples.shown))
    cluster_labels, members = [], []
    for owner, number in enumerate(examples.shown):
        own = np.flatnonzero(examples.ids == number)
        modes = modes_of(rows[own], examples.strokes[own], splitting, most)
        cluster_labels += [owner] * len(modes)
        members += [own[mode] for mode in modes]
    memberships = np.zeros((len(members), len(rows)), np.float32)
    for membership, own in zip(memberships, members, strict=True):
        membership[own] = 1
    clusters = StudentMixture.of(features, memberships, projection, len(space.color))
    return _Taught(clusters, np.array(cluster_labels), features, memberships)


def _by_id(
    windows: Sample, labels: Array, examples: Seeds, n_channels: int
) -> tuple[Floats, Floats]:
    """The mean values and the count in the windows of each id from 1. A gap has zeros."""
    ids, values = examples.shown, examples.values[:, :n_channels]
    means, counts = np.zeros((ids[-1], n_channels)), np.zeros(ids[-1])
    of_marks = np.array([values[examples.ids == number].mean(axis=0) for number in ids])
    means[ids - 1] = mean_values(windows, labels, of_marks)
    counts[ids - 1] = np.bincount(labels.ravel(), minlength=len(ids) + 1)[1:]
    return means, counts


def _pull(
    examples: Seeds, grid: Grid | None, n_directions: int, options: ImageOptions
) -> SpatialPrior | None:
    if grid is None or not options.smooth or n_directions <= TRUSTED_DIRECTIONS:
        return None
    points = np.column_stack(np.unravel_index(examples.places, grid.shape))
    return SpatialPrior(points, np.searchsorted(examples.shown, examples.ids), n_directions)


def _palette(examples: Seeds, seed: int) -> Array:
    if examples.paints is not None:
        return examples.paints
    ids = examples.shown
    palette = np.zeros((ids[-1], 3), np.uint8)
    palette[ids - 1] = label_colors(len(ids), seed)
    return palette


def _check(examples: Seeds) -> None:
    if len(examples.shown) < 2:
        raise InputError("the marks show one class; mark the background too, as another")
    if len(examples.shown) > MAX_SMOOTHED_CLUSTERS:
        raise InputError(f"the marks show over {MAX_SMOOTHED_CLUSTERS} classes; use fewer values")
    if len(lost := np.setdiff1d(examples.shown, examples.ids)):
        name = lost[0] if examples.paints is None else to_hex(examples.paints)[lost[0] - 1]
        raise InputError(f"the marks of class {name} lie only on excluded pixels; move them")
