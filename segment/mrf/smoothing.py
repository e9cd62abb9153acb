"""Labelling an image with a fitted hidden Markov random field, one tile at a time."""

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
from segment.mrf.meanfield import PottsWeights, mean_field, to_labels, to_probabilities
from segment.mrf.mixtures import Mixture, as_float32, sample_costs
from segment.mrf.weights import PIXEL_WEIGHTS, FieldWeights
from segment.threads import for_each

# The highest `max_cost`, for clean images. A line one pixel wide survives it, but no lone pixel.
_CLEAN_MAX_COST = 14.0

N_SUFFICIENT_DIRECTIONS = 3  # Up to this many, as for a colour, seeds give no spatial prior.
_PRIOR_PER_DIRECTION = 0.5  # For each further one
_PRIOR_RADIUS, _DEEP_PRIOR_RADIUS = 24, 8  # In pixels

_FLAT_TILE_VALUES, _DEEP_TILE_VALUES = 1 << 20, 1 << 22  # Pixels × (labels + features)
_BLOCK_VALUES = 1 << 23  # Pixels × labels

Readout: TypeAlias = Callable[[Lattice, Array], Array]
"""Turns (labels, length) posteriors into a result for each pixel, as `to_labels` does."""


class SpatialPrior(NamedTuple):
    """A preference for each seed's label near that seed.

    A few seeds fit a cluster poorly in many dimensions, so the prior grows with their number.
    """

    points: Array  # (n, axes): the index of each seed's pixel
    labels: Array  # (n,), from 0
    n_directions: int  # In which clusters are compared

    def log_odds(self, grid: Grid, n_labels: int) -> Array:
        """Return the (labels, *grid.shape) amounts to take off the unary costs of a tile."""
        radius = _DEEP_PRIOR_RADIUS if grid.is_deep else _PRIOR_RADIUS
        radii = [radius * (axis in ("zyx" if grid.is_deep else "yx")) for axis in grid.axes]
        falloff, odds = _falloff(tuple(radii)), np.zeros((n_labels, *grid.shape), np.float32)
        corners = self.points - np.array(grid.origin, np.int64) - radii
        firsts, ends = np.maximum(corners, 0), np.minimum(corners + falloff.shape, grid.shape)
        for seed in np.flatnonzero((firsts < ends).all(axis=1)):
            first, end, corner = firsts[seed], ends[seed], corners[seed]
            near = odds[self.labels[seed], *map(slice, first, end)]
            np.maximum(near, falloff[*map(slice, first - corner, end - corner)], out=near)
        odds *= _PRIOR_PER_DIRECTION * (self.n_directions - N_SUFFICIENT_DIRECTIONS)
        return odds


@cache
def _falloff(radii: tuple[int, ...]) -> Array:
    """Return a footprint that falls with the log of the distance, to 0 at the longest radius."""
    steps = np.meshgrid(*(np.arange(-radius, radius + 1) for radius in radii), indexing="ij")
    distances = np.linalg.norm(steps, axis=0)
    return np.asarray(np.log((1 + max(radii)) / (1 + distances)).clip(0), np.float32)


@dataclass(frozen=True, eq=False)
class Smoothing:
    """A hidden Markov random field: a mixture for the unary costs, and a Potts prior."""

    strength: float  # The value of `smooth`. At 0, neighbours do not count.
    mixture: Mixture
    # (k,): each cluster's label, ascending from 0. Without it, each is a label of its own.
    cluster_labels: Array | None = None
    prior: SpatialPrior | None = None  # Only for the image that the seeds are from
    weights: FieldWeights = PIXEL_WEIGHTS

    @property
    def n_labels(self) -> int:
        labels = self.cluster_labels
        return len(self.mixture.means) if labels is None else int(labels[-1]) + 1

    def potts_weights(self, is_deep: bool) -> PottsWeights:
        """Return the weights for a volume or a plane. Cleaner images truncate their costs later."""
        weights = self.weights.volume if is_deep else self.weights.plane
        max_cost = min(max(self._separation, weights.max_cost), _CLEAN_MAX_COST)
        return weights._replace(max_cost=max_cost).at_strength(self.strength)

    def halo(self, grid: Grid, space: FeatureSpace) -> tuple[int, ...]:
        """Return how many of the image's pixels away a label depends on others, along each axis."""
        return halo_by_axis(grid, *self.potts_weights(grid.is_deep).halo)

    def labels(self, prepared: Pixels, space: FeatureSpace, threads: int) -> Array:
        """Return the image's labels, from 1. Excluded pixels get 0."""
        a_label, everything = np.array(0, np.min_scalar_type(self.n_labels)), prepared.grid.view()
        return self._infer(to_labels, a_label, prepared, everything, space, threads)

    def blocks(self, grid: Grid) -> list[View]:
        """Return views that cover an image, in each of which `probabilities` take little memory."""
        return blocks_for(grid, self.potts_weights(grid.is_deep), self.n_labels)

    def probabilities(
        self, prepared: Pixels, view: View, space: FeatureSpace, threads: int
    ) -> Array:
        """Return the (*shape, labels) float32 posteriors in a view. Excluded pixels get 0."""
        a_posterior = np.empty(self.n_labels, np.float32)
        return self._infer(to_probabilities, a_posterior, prepared, view, space, threads)

    def _infer(
        self,
        readout: Readout,
        like: Array,
        prepared: Pixels,
        view: View,
        space: FeatureSpace,
        threads: int,
    ) -> Array:
        """Return the readout of the posteriors in a view, with an item like `like` per pixel."""
        grid, weights = prepared.grid, self.potts_weights(prepared.grid.is_deep)
        block = grid.sliced(view)
        result = np.empty((*block.shape, *like.shape), like.dtype)
        halo = halo_by_axis(grid, *weights.halo)

        def infer_tile(core: View) -> None:
            outer, inner = grid.around(shifted(core, view), halo)
            tile = prepared.sliced(outer, contiguous=False)
            lattice = Lattice.on(tile.grid, tile.included, weights.is_deep)
            costs = self._label_costs(self.mixture.costs(lattice.pack(space.planes(tile))))
            if self.prior:
                costs -= lattice.pack(self.prior.log_odds(tile.grid, self.n_labels))
            found = readout(lattice, mean_field(lattice, costs, weights))
            result[core] = found.reshape(*tile.grid.shape, *like.shape)[inner]

        for_each(infer_tile, tiles_for(block, weights, sum(self.mixture.means.shape)), threads)
        return result

    def _label_costs(self, costs: Array) -> Array:
        """Return (labels, n) costs from (k, n): a label costs what its cheapest cluster does."""
        if self.cluster_labels is None:
            return costs
        least = aligned((self.n_labels, costs.shape[1]), costs.dtype)
        firsts = np.flatnonzero(np.diff(self.cluster_labels)) + 1
        for label, own in enumerate(np.split(costs, firsts)):
            own.min(axis=0, out=least[label])
        return least

    @cached_property
    def _separation(self) -> float:
        """The least extra cost of giving any cluster's mean its second-best label.

        With costs truncated at or below this, a pixel at one mean finds all other labels equally
        bad. So no third label can form a rim along an edge.
        """
        if not (self.strength and self.n_labels > 1):
            return 0.0
        costs = sample_costs(self.mixture, as_float32(self.mixture.means.T))
        best, second_best = np.sort(self._label_costs(costs), axis=0)[:2]
        return float((second_best - best).min())


def halo_by_axis(grid: Grid, across: int, within: int) -> tuple[int, ...]:
    """Return a halo for each axis of a grid, from those across planes and within them."""
    return tuple({"t": 0, "z": across}.get(axis, within) for axis in grid.axes)


def shifted(view: View, outer: View) -> View:
    """Return a view within the part `outer` of a grid as a view of that grid."""
    return tuple(
        slice(own.start + (part.start or 0), own.stop + (part.start or 0))
        for own, part in zip(view, outer, strict=True)
    )


def tiles_for(grid: Grid, weights: PottsWeights, values_per_pixel: float) -> list[View]:
    """Return tiles that fit the processor's cache, unless most of each would then be its halo."""
    n_values = _DEEP_TILE_VALUES if weights.is_deep else _FLAT_TILE_VALUES
    return _tiles_of(n_values / values_per_pixel, grid, weights)


def blocks_for(grid: Grid, weights: PottsWeights, values_per_pixel: float) -> list[View]:
    """Return large tiles whose posteriors take little memory, however many labels there are."""
    return _tiles_of(_BLOCK_VALUES / values_per_pixel, grid, weights)


def _tiles_of(size: float, grid: Grid, weights: PottsWeights) -> list[View]:
    """Return tiles of about `size` pixels, or larger ones if their halo calls for that."""
    across, within = weights.halo
    side = max(round(size ** (1 / (3 if weights.is_deep else 2))), 6 * within, 8)
    area = math.prod(min(side, length) for length in grid.shape[-2:])
    n_planes = max(int(size / area), 2 * across, 1)
    n_times = max(int(size / (area * grid.depth)), 1)
    return grid.tiles([{"t": n_times, "z": n_planes}.get(axis, side) for axis in grid.axes])
