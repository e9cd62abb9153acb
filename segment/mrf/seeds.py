"""Seeds, which are the pixels under a user's strokes, and the mixture that they start and anchor.

This is semi-supervised clustering by seeding (Basu, Banerjee and Mooney, 2002). A class may have
several modes. They are found by principal direction divisive partitioning (Boley, 1998), with each
cut at Otsu's threshold (1979).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from segment.arrays import Array, Floats
from segment.colors.notation import to_hex
from segment.errors import InputError
from segment.features.space import SHARES, FeatureSpace
from segment.filters.pca import principal_axes
from segment.image.grid import Grid
from segment.image.loading import ImageLike
from segment.image.marks import SAME_PAINT, in_id_order, note_close_paints, paint_gaps, read_marks
from segment.image.pixels import Pixels
from segment.image.sampling import relative_positions, widened
from segment.measure.components import ConnectedComponents
from segment.mrf.lattice import Lattice
from segment.mrf.mixtures import RIDGE, ClusterMoments, StudentMixture, as_float32, sample_costs
from segment.mrf.whitening import noise_covariance, projection_for_seeds
from segment.options import MAX_SMOOTHED_CLUSTERS

_MAX_PER_CLASS, _MAX_SEEDS = 2000, 64_000  # From one image
_MAX_MODES = 8  # Of one class
_SEED_WEIGHT = 0.05  # The least weight of a cluster's seeds, relative to that of its other members
_MIN_RECALL = 0.4  # EM stops before a class wins a smaller share of its own seeds.
_MIN_STROKE = 4  # In cells
_SAME_TEXTURE = 1.5  # Two strokes with a lower Fisher ratio are taken to show one texture.


class _SplitRule(NamedTuple):
    """What two halves of a mode need to become modes of their own."""

    min_fisher_ratio: float  # The halves of a Gaussian have 7.
    min_size: int


_PIXEL_SPLITS = _SplitRule(10.0, 1)
# Neighbouring cells are correlated, so a few cluster by chance.
_CELL_SPLITS = _SplitRule(20.0, 30)


class Seeds(NamedTuple):
    """The marked pixels of one or more images. With texture, a seed is a whole cell."""

    ids: Array  # (n,)
    values: Array  # (n, C), of prepared pixels
    positions: Floats  # (n, coordinates), as shares of the longest side
    places: Array  # (n,): flat indices of prepared pixels, if all are from one whole image
    strokes: Array  # (n,): for cells, the number of the connected stroke that each is under
    classes: Array  # The ids that have strokes, even if those are all on excluded pixels
    paints: Array | None  # From a layer, the colour of each id from 1

    @classmethod
    def read(
        cls,
        source: ImageLike,
        max_pixels: int,
        pixels: Pixels,
        prepared: Pixels,
        coordinates: str,
        rng: np.random.Generator,
    ) -> Self:
        """Return the seeds that the marks in `source` give for `pixels`, with `prepared` values."""
        marks, grid = read_marks(source, pixels.grid, max_pixels), prepared.grid
        marked = np.flatnonzero(marks.labels > 0)
        classes = np.flatnonzero(np.bincount(marks.labels.ravel()[marked]))
        if pixels.included is not None:
            marked = marked[pixels.included.ravel()[marked]]
        ids, places = marks.labels.ravel()[marked].astype(np.int64), marked
        cell = round(grid.spacing[-1] / pixels.grid.spacing[-1])
        if cell > 1:
            *planes, y, x = np.unravel_index(marked, pixels.grid.shape)
            places = np.ravel_multi_index((*planes, y // cell, x // cell), grid.shape)
            ids, places = np.divmod(np.unique(ids * grid.size + places), grid.size)
        # Hot pixels can be seeds, unless preparing the image has left them out.
        if prepared.included is not None and prepared.values is not pixels.values:
            is_left = prepared.included.ravel()[places]
            ids, places = ids[is_left], places[is_left]
        kept = _subsample(ids, min(_MAX_PER_CLASS, _MAX_SEEDS // len(classes)), rng)
        strokes = _strokes(places, grid) if cell > 1 else np.zeros_like(ids)
        ids, places, strokes = ids[kept], places[kept], strokes[kept]
        positions = relative_positions(
            grid, np.unravel_index(places, grid.shape), coordinates, ids.shape
        )
        return cls(ids, prepared.rows[places], positions, places, strokes, classes, marks.colors)

    def joined(self, other: Self) -> Self:
        """Return the seeds of both. The classes of painted layers are matched by colour."""
        if (self.paints is None) != (other.paints is None):
            raise InputError("some marks are label images and some are layers; use one kind")
        parts, paints = [self, other], None
        if self.paints is not None and other.paints is not None:
            is_new = paint_gaps(other.paints, self.paints).min(axis=1) >= SAME_PAINT
            note_close_paints(other.paints, self.paints)
            paints = in_id_order(np.vstack([self.paints, other.paints[is_new]]))
            parts = [part._in_paints(paints) for part in parts]
        n_channels = max(part.values.shape[-1] for part in parts)
        return type(self)(
            np.concatenate([part.ids for part in parts]),
            np.concatenate([widened(part.values, n_channels) for part in parts]),
            np.concatenate([part.positions for part in parts]),
            np.concatenate([part.places for part in parts]),
            np.append(self.strokes, other.strokes + self.strokes.max(initial=0) + 1),
            np.union1d(*(part.classes for part in parts)),
            paints,
        )

    def check(self) -> None:
        """Raise an InputError unless the classes can be fitted."""
        if len(self.classes) < 2:
            raise InputError("the marks show one class; mark the background too, as another")
        if len(self.classes) > (most := MAX_SMOOTHED_CLUSTERS):
            raise InputError(f"the marks show over {most} classes; use fewer values")
        if len(lost := np.setdiff1d(self.classes, self.ids)):
            name = lost[0] if self.paints is None else to_hex(self.paints)[lost[0] - 1]
            raise InputError(f"the marks of class {name} lie only on excluded pixels; move them")

    def _in_paints(self, paints: Array) -> Self:
        """Return the seeds with the ids of the nearest of these (classes, 3) colours."""
        assert self.paints is not None
        lookup = np.append(0, paint_gaps(self.paints, paints).argmin(axis=1) + 1)
        return self._replace(ids=lookup[self.ids], classes=lookup[self.classes])


def _strokes(places: Array, grid: Grid) -> Array:
    """Return the number of the connected component of marked cells that each lies in."""
    is_marked = np.zeros(grid.shape, np.uint8)
    is_marked.flat[places] = 1
    components = ConnectedComponents(is_marked.reshape(grid.planes))
    return components.paint(np.arange(len(components.sizes))).ravel()[places]


def _subsample(ids: Array, most: int, rng: np.random.Generator) -> Array:
    """Return the indices of at most so many seeds of each id, at random."""
    order = np.argsort(ids, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(ids[order])) + 1)
    return np.concatenate(
        [rng.choice(each, min(len(each), most), replace=False) for each in groups]
    )


@dataclass(frozen=True, eq=False)
class SeededMixture(StudentMixture):
    """A mixture in which each seed stays a member of its own cluster.

    `reordered` returns a plain `StudentMixture`, so a model does not carry the seeds.
    """

    cluster_classes: Array  # (k,): the index of each cluster's class, ascending
    seed_features: Array  # (d, n)
    memberships: Array  # (k, n): 1 in a seed's own cluster, and otherwise 0

    def m_step(self, found: ClusterMoments) -> Self:
        """Return the mixture refitted to pixels and seeds, or itself if a class would drift off."""
        weights = np.maximum(_SEED_WEIGHT * found.sizes / self.memberships.sum(axis=1), 1)
        of_seeds = self.moments_of(
            self.seed_features, self.memberships * as_float32(weights)[:, None]
        )
        refitted = super().m_step(found.joined(of_seeds))
        keeps_seeds = (refitted.recall >= np.minimum(self.recall, _MIN_RECALL)).all()
        return refitted if keeps_seeds else self

    @cached_property
    def recall(self) -> Floats:
        """For each class, the share of its seeds whose cheapest cluster is one of its own."""
        marked = self.cluster_classes[self.memberships.argmax(axis=0)]
        found = self.cluster_classes[sample_costs(self, self.seed_features).argmin(axis=0)]
        return np.bincount(marked, marked == found) / np.bincount(marked)


def seeded_mixture(
    seeds: Seeds, features: Array, lattice: Lattice, space: FeatureSpace, rng: np.random.Generator
) -> SeededMixture:
    """Return a mixture with a cluster for each mode of each class's seeds.

    The image's (d, length) `features` serve only to estimate its noise and its signal.
    """
    has_texture = space.stride > 1
    projection = projection_for_seeds(features, lattice, space, rng)
    of_seeds = space.features(seeds.values, list(seeds.positions.T), SHARES, None)
    rule = _CELL_SPLITS if has_texture else _PIXEL_SPLITS
    classes, memberships = _cluster_seeds(seeds, of_seeds.T @ projection.T, rule)
    plain = StudentMixture.from_posteriors(of_seeds, memberships, projection, len(space.color))
    mixture = SeededMixture(
        **vars(plain), cluster_classes=classes, seed_features=of_seeds, memberships=memberships
    )
    if not has_texture:
        return mixture
    # A few cells show no spread in most directions, so they borrow that of the noise.
    noise = projection @ noise_covariance(features, lattice, rng) @ projection.T
    shares = len(noise) / (len(noise) + memberships.sum(axis=1))
    return replace(mixture, covariances=mixture.covariances + shares[:, None, None] * noise)


def _cluster_seeds(seeds: Seeds, rows: Floats, rule: _SplitRule) -> tuple[Array, Array]:
    """Return the (k,) class indices and (k, n) memberships of the modes of (n, m) `rows`."""
    most = min(_MAX_MODES, MAX_SMOOTHED_CLUSTERS // len(seeds.classes))
    classes, members = [], []
    for index, number in enumerate(seeds.classes):
        own = np.flatnonzero(seeds.ids == number)
        modes = _find_modes(rows[own], seeds.strokes[own], rule, most)
        classes += [index] * len(modes)
        members += [own[mode] for mode in modes]
    memberships = np.zeros((len(members), len(rows)), np.float32)
    for membership, own in zip(memberships, members, strict=True):
        membership[own] = 1
    return np.array(classes), memberships


def _find_modes(rows: Floats, strokes: Array, rule: _SplitRule, most: int) -> list[Array]:
    """Return the row indices of each of at most so many modes of one class.

    Each stroke starts as a mode. Small and similar ones are merged, and then bimodal ones split.
    """
    groups = [np.flatnonzero(strokes == stroke) for stroke in np.unique(strokes)]
    modes = _merge_similar(rows, _merge_small(rows, groups, most))
    splits = [_best_split(rows[mode], rule) for mode in modes]
    while len(modes) < most:
        best = int(np.argmax([gain for gain, _ in splits]))
        if not splits[best][0]:
            break
        members, (_, is_above) = modes.pop(best), splits.pop(best)
        for half in members[~is_above], members[is_above]:
            modes.append(half)
            splits.append(_best_split(rows[half], rule))
    return modes


def _merge_small(rows: Floats, groups: list[Array], most: int) -> list[Array]:
    """Return the groups after the smallest join their nearest, until they are few and large."""
    means = np.array([rows[group].mean(axis=0) for group in groups])
    while len(groups) > 1:
        smallest = int(np.argmin(list(map(len, groups))))
        if len(groups) <= most and len(groups[smallest]) >= _MIN_STROKE:
            break
        group, mean, means = groups.pop(smallest), means[smallest], np.delete(means, smallest, 0)
        nearest = int(np.linalg.norm(means - mean, axis=1).argmin())
        groups[nearest] = np.append(groups[nearest], group)
        means[nearest] = rows[groups[nearest]].mean(axis=0)
    return groups


def _merge_similar(rows: Floats, groups: list[Array]) -> list[Array]:
    """Return the groups with those of one texture merged, lest EM move a spare one to another."""
    while pairs := list(combinations(range(len(groups)), 2)):
        ratios = [_fisher_ratio(rows[groups[one]], rows[groups[other]]) for one, other in pairs]
        if min(ratios) > _SAME_TEXTURE:
            break
        one, other = pairs[int(np.argmin(ratios))]
        groups[one] = np.append(groups[one], groups.pop(other))
    return groups


def _fisher_ratio(rows: Floats, others: Floats) -> float:
    """Return the squared distance of two groups' means, over their variance along that line."""
    line = rows.mean(axis=0) - others.mean(axis=0)
    within = (np.var(rows @ line) + np.var(others @ line)) / 2 + RIDGE * (line @ line)
    return float((line @ line) ** 2 / max(within, 1e-30))


def _best_split(rows: Floats, rule: _SplitRule) -> tuple[float, Array]:
    """Return the gain of Otsu's threshold on the first principal axis, and the rows above it.

    The gain is the scatter between the halves, or 0 if they do not meet the rule.
    """
    centered, count = rows - rows.mean(axis=0), len(rows)
    if count < 2:
        return 0.0, np.zeros(count, bool)
    along = centered @ principal_axes(centered, 1)[:, 0]
    ordered, n_below = np.sort(along), np.arange(1, count)
    balances = n_below * (count - n_below) / count
    gaps = -np.cumsum(ordered)[:-1] / balances
    best = int(np.argmax(balances * gaps**2))
    gain = balances[best] * gaps[best] ** 2
    within = (along @ along - gain) / count
    # The largest eigenvalue that noise alone would give so few rows (Marchenko and Pastur, 1967)
    noise = RIDGE * (1 + np.sqrt(rows.shape[1] / count)) ** 2
    is_bimodal = gaps[best] ** 2 > rule.min_fisher_ratio * (within + noise)
    is_large = min(best + 1, count - best - 1) >= rule.min_size
    return float(gain) if is_bimodal and is_large else 0.0, along > ordered[best]
