"""Labels and probabilities when neighbours vote, worked out a tile at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from segment.arrays import Array, aligned
from segment.features.space import FeatureSpace
from segment.image.grid import Grid, View
from segment.image.pixels import Pixels
from segment.mrf.lattice import Lattice
from segment.mrf.meanfield import PottsWeights
from segment.mrf.mixtures import Clusters, as_float32, costs_off_field
from segment.threads import for_each

_REACH, _DEEP_REACH = 24, 8  # In pixels
_PER_DIRECTION = 0.5
TRUSTED_DIRECTIONS = 3  # The evidence of a colour needs no help.


class SpatialPrior(NamedTuple):
    points: Array  # (n, axes): the index of each marked pixel
    labels: Array  # (n,), from 0
    n_directions: int  # In which classes are compared

    def on(self, grid: Grid, n_labels: int) -> Array:
        """(labels, *shape): what to take off the costs in a part of the image."""
        reach = _DEEP_REACH if grid.is_deep else _REACH
        radii = [reach * (axis in ("zyx" if grid.is_deep else "yx")) for axis in grid.axes]
        peak, prior = _peak(tuple(radii)), np.zeros((n_labels, *grid.shape), np.float32)
        corners = self.points - np.array(grid.origin, np.int64) - radii
        firsts, ends = np.maximum(corners, 0), np.minimum(corners + peak.shape, grid.shape)
        for mark in np.flatnonzero((firsts < ends).all(axis=1)):
            first, end, corner = firsts[mark], ends[mark], corners[mark]
            near = prior[self.labels[mark], *map(slice, first, end)]
            np.maximum(near, peak[*map(slice, first - corner, end - corner)], out=near)
        prior *= _PER_DIRECTION * (self.n_directions - TRUSTED_DIRECTIONS)
        return prior


@cache
def _peak(radii: tuple[int, ...]) -> Array:
    """It falls with the logarithm of the distance, to 0 at the longest radius."""
    steps = np.meshgrid(*(np.arange(-radius, radius + 1) for radius in radii), indexing="ij")
    distances = np.linalg.norm(steps, axis=0)
    return np.asarray(np.log((1 + max(radii)) / (1 + distances)).clip(0), np.float32)


Reader: TypeAlias = Callable[[Lattice, Array], Array]
"""From beliefs on a field to what is wanted of each of its pixels."""

# Fitted by gradient descent to generated blobs under noise, and for volumes to a brain scan too
_IN_A_PLANE = PottsWeights(
    cap=7.0,
    own_evidence=0.85,
    near_evidence=1.3,
    confidence=1.1,
    own_belief=-2.3,
    near_belief=5.7,
    far_belief=6.1,
    n_rounds=6,
)
_IN_A_VOLUME = _IN_A_PLANE._replace(
    confidence=2.1, own_belief=0.0, near_belief=7.5, far_belief=0.0, is_deep=True
)
_CLEAN_CAP = 14.0  # Lets a line of one pixel stand where there is little noise, but no lone pixel

_FLAT_TILE_VALUES, _DEEP_TILE_VALUES = 1 << 20, 1 << 22  # Pixels × (labels + features)


@dataclass(frozen=True, eq=False)
class Smoothing:
    """What a model needs to let neighbours vote."""

    strength: float
    mixture: Clusters
    cluster_labels: Array | None = (
        None  # The label of each cluster, from 0, if some are voted on together
    )
    prior: SpatialPrior | None = None  # Only for the image that was marked

    @property
    def n_labels(self) -> int:
        return (
            len(self.mixture.means)
            if self.cluster_labels is None
            else int(self.cluster_labels[-1]) + 1
        )

    def votes(self, is_deep: bool) -> PottsWeights:
        votes = _IN_A_VOLUME if is_deep else _IN_A_PLANE
        cap = min(max(self._least_cost_of_a_mistake, votes.cap), _CLEAN_CAP)
        return votes._replace(cap=cap).at_strength(self.strength)

    @cached_property
    def _least_cost_of_a_mistake(self) -> float:
        """Of giving a cluster's centre another id. A cap under that can make no rim."""
        if not (self.strength and self.n_labels > 1):
            return 0.0
        costs = costs_off_field(self.mixture, as_float32(self.mixture.means.T))
        least, next_least = np.sort(self._least_by_label(costs), axis=0)[:2]
        return float((next_least - least).min())

    def halo(self, grid: Grid, space: FeatureSpace) -> tuple[int, ...]:
        """How far the votes carry along each axis, in the image's pixels."""
        return reach_along(grid, *self.votes(grid.is_deep).reach)

    def labels(self, prepared: Pixels, space: FeatureSpace, threads: int) -> Array:
        an_id = np.array(0, np.min_scalar_type(self.n_labels))
        return self._read(Lattice.labels, an_id, prepared, space, threads)

    def probabilities(self, prepared: Pixels, space: FeatureSpace, threads: int) -> Array:
        beliefs = np.empty(self.n_labels, np.float32)
        return self._read(Lattice.probabilities, beliefs, prepared, space, threads)

    def _read(
        self, read: Reader, like: Array, prepared: Pixels, space: FeatureSpace, threads: int
    ) -> Array:
        """An item such as `like` for each pixel."""
        grid, votes = prepared.grid, self.votes(prepared.grid.is_deep)
        result = np.empty((*grid.shape, *like.shape), like.dtype)
        reach = reach_along(grid, *votes.reach)

        def fill(core: View) -> None:
            outer, inner = grid.around(core, reach)
            tile = prepared.sliced(outer)
            field = field_of(tile.grid, tile.included, votes.is_deep)
            costs = self._least_by_label(self.mixture.costs(field.spread(space.planes(tile))))
            if self.prior:
                costs -= field.spread(self.prior.on(tile.grid, self.n_labels))
            found = read(field, field.beliefs(costs, votes))
            result[core] = found.reshape(*tile.grid.shape, *like.shape)[inner]

        for_each(fill, tiles_for(grid, votes, sum(self.mixture.means.shape)), threads)
        return result

    def _least_by_label(self, costs: Array) -> Array:
        """A label costs as much as the cheapest of its clusters, which are listed together."""
        if self.cluster_labels is None:
            return costs
        least = aligned((self.n_labels, costs.shape[1]), costs.dtype)
        for label, own in enumerate(
            np.split(costs, np.flatnonzero(np.diff(self.cluster_labels)) + 1)
        ):
            own.min(axis=0, out=least[label])
        return least


def reach_along(grid: Grid, across: int, within: int) -> tuple[int, ...]:
    return tuple({"t": 0, "z": across}.get(axis, within) for axis in grid.axes)


def field_of(grid: Grid, included: Array | None, is_deep: bool = False) -> Lattice:
    included = np.ones(grid.shape, bool) if included is None else included
    return Lattice(included.reshape(-1, grid.depth if is_deep else 1, *grid.shape[-2:]), is_deep)


def tiles_for(grid: Grid, votes: PottsWeights, values_per_pixel: float) -> list[View]:
    """Tiles that stay in the cache, unless most of each would then be its halo."""
    across, within = votes.reach
    size = (_DEEP_TILE_VALUES if votes.is_deep else _FLAT_TILE_VALUES) / values_per_pixel
    side = max(round(size ** (1 / (3 if votes.is_deep else 2))), 6 * within, 8)
    area = math.prod(min(side, length) for length in grid.shape[-2:])
    n_planes = max(int(size / area), 2 * across, 1)
    return grid.tiles([{"t": 1, "z": n_planes}.get(axis, side) for axis in grid.axes])
